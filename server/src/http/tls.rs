//! The server's certificate.

use std::path::Path;
use std::sync::Arc;

use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::ring;
use tokio_rustls::rustls::pki_types::pem::{self, PemObject};
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};

use crate::error::Error;

pub(crate) fn acceptor(chain_file: &Path, key_file: &Path) -> Result<TlsAcceptor, Error> {
    let chain = CertificateDer::pem_file_iter(chain_file)
        .and_then(Iterator::collect::<Result<Vec<_>, _>>)
        .and_then(|chain| if chain.is_empty() { Err(pem::Error::NoItemsFound) } else { Ok(chain) })
        .map_err(|cause| unreadable("tls-cert", chain_file, cause, "a certificate"))?;
    let key = PrivateKeyDer::from_pem_file(key_file).map_err(|cause| {
        unreadable("tls-key", key_file, cause, "a private key that is not encrypted")
    })?;
    // Named, so that it does not depend on what other crates of the program turn on.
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

/// The parser's own errors can quote a line of the key.
fn unreadable(setting: &'static str, file: &Path, cause: pem::Error, content: &str) -> Error {
    let remedy = match cause {
        pem::Error::Io(cause) => cause.to_string(),
        _ => format!("use a PEM file with {content}"),
    };
    Error::setting(setting, format!("{file:?}"), &remedy)
}
