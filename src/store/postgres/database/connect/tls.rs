//! Which of the database's certificates are accepted.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{self, WebPkiSupportedAlgorithms};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::error::{Error, Result};
use crate::limits::CERTIFICATE_FILE_BYTES;

pub(super) enum Trust {
    /// The connection is encrypted, and the server's identity is not checked, as in libpq.
    Any,
    System,
    File(PathBuf),
}

pub(super) fn connector(trust: Trust) -> Result<MakeRustlsConnect> {
    // The provider is named, so that it does not depend on the features that other crates turn on.
    #[allow(deprecated, reason = "no post-quantum key exchange, but it builds in seconds")]
    let provider = crypto::ring::default_provider();
    let algorithms = provider.signature_verification_algorithms;
    let builder = ClientConfig::builder_with_provider(Arc::new(provider))
        .with_safe_default_protocol_versions()
        .map_err(|cause| Error::refused_by_system("set up TLS", cause))?;
    let builder = match roots(trust)? {
        Some(roots) => builder.with_root_certificates(roots),
        None => builder.dangerous().with_custom_certificate_verifier(Arc::new(Any(algorithms))),
    };
    Ok(MakeRustlsConnect::new(builder.with_no_client_auth()))
}

fn roots(trust: Trust) -> Result<Option<RootCertStore>> {
    let (certificates, source) = match trust {
        Trust::Any => return Ok(None),
        Trust::System => {
            // The loader reads the file that this variable names, however large it is.
            if let Some(file) = std::env::var_os("SSL_CERT_FILE") {
                read_pem("SSL_CERT_FILE", file.as_ref())?;
            }
            (rustls_native_certs::load_native_certs().certs, "system".to_owned())
        }
        Trust::File(file) => {
            let pem = read_pem("sslrootcert", &file)?;
            (CertificateDer::pem_slice_iter(&pem).flatten().collect(), format!("{file:?}"))
        }
    };
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(certificates);
    if roots.is_empty() {
        let remedy =
            "no certificate can be read there, so name a PEM file that has the authority's";
        return Err(Error::invalid("sslrootcert", source, remedy));
    }
    Ok(Some(roots))
}

/// A file that cannot be read counts as empty, since the remedy is the same.
fn read_pem(setting: &'static str, path: &Path) -> Result<Vec<u8>> {
    let mut pem = Vec::new();
    let read = |file: File| file.take(CERTIFICATE_FILE_BYTES + 1).read_to_end(&mut pem);
    if File::open(path).and_then(read).unwrap_or(0) as u64 > CERTIFICATE_FILE_BYTES {
        let remedy =
            format!("it is over {CERTIFICATE_FILE_BYTES} bytes, so name a smaller PEM file");
        return Err(Error::invalid(setting, format!("{path:?}"), remedy));
    }
    Ok(pem)
}

/// Checks only that the server has the key of the certificate that it shows.
#[derive(Debug)]
struct Any(WebPkiSupportedAlgorithms);

type Checked<T> = Result<T, rustls::Error>;

impl ServerCertVerifier for Any {
    fn verify_server_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Checked<ServerCertVerified> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Checked<HandshakeSignatureValid> {
        crypto::verify_tls12_signature(message, certificate, signature, &self.0)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Checked<HandshakeSignatureValid> {
        crypto::verify_tls13_signature(message, certificate, signature, &self.0)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_schemes()
    }
}
