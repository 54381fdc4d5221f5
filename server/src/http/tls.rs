//! The server's certificate.

use std::path::Path;
use std::sync::Arc;

use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::ring;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};

use crate::error::Error;
use crate::files::read_settings_file;

pub(crate) fn acceptor(chain_file: &Path, key_file: &Path) -> Result<TlsAcceptor, Error> {
    let chain = read_pem("tls-cert", chain_file, "a certificate", |pem| {
        let chain = CertificateDer::pem_slice_iter(pem).collect::<Result<Vec<_>, _>>();
        chain.ok().filter(|chain| !chain.is_empty())
    })?;
    let key = read_pem("tls-key", key_file, "a private key that is not encrypted", |pem| {
        PrivateKeyDer::from_pem_slice(pem).ok()
    })?;
    // The provider is explicit, so that it does not depend on the features that other crates
    // enable.
    #[allow(deprecated, reason = "no post-quantum key exchange, but it builds in seconds")]
    let provider = Arc::new(ring::default_provider());
    ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key))
        .map(|config| Arc::new(config).into())
        .map_err(|cause| {
            let remedy =
                format!("{cause}; give the key of the first certificate in {chain_file:?}");
            Error::setting("tls-key", format!("{key_file:?}"), &remedy)
        })
}

/// `parse` gives no error, because the parser's own can quote a line of the key.
fn read_pem<T>(
    setting: &'static str,
    file: &Path,
    content: &str,
    parse: impl FnOnce(&[u8]) -> Option<T>,
) -> Result<T, Error> {
    let invalid = |remedy: String| Error::setting(setting, format!("{file:?}"), &remedy);
    let pem = read_settings_file(file).map_err(|cause| invalid(cause.to_string()))?;
    parse(&pem).ok_or_else(|| invalid(format!("use a PEM file with {content}")))
}
