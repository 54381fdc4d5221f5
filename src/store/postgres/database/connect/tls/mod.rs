//! TLS, as libpq's `sslmode` and its companions mean it.

mod certificate;
mod chain;
mod identity;
mod names;
mod roots;
mod verifier;

use std::io;
use std::net::IpAddr;
use std::sync::Arc;

use rustls::client::Resumption;
use rustls::pki_types::ServerName;
use rustls::version::{TLS12, TLS13};
use rustls::{CertificateError, ClientConfig, SupportedProtocolVersion};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio_rustls::TlsConnector;

use self::certificate::Certificate;
use self::identity::Identity;
use self::roots::Roots;
use self::verifier::Verifier;
use super::hosts::Host;
use super::refusal::Failure;
use super::settings::{Environment, Settings};
use super::wire::Wire;
use crate::error::{Error, Result};

/// The message `SSLRequest`: its length, and the code 1234.5679 in place of a version.
const REQUEST: [u8; 8] = [0, 0, 0, 8, 0x04, 0xd2, 0x16, 0x2f];
const ALPN: &[u8] = b"postgresql";

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Mode {
    Disable,
    Allow,
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

const MODES: [(&str, Mode); 6] = [
    ("disable", Mode::Disable),
    ("allow", Mode::Allow),
    ("prefer", Mode::Prefer),
    ("require", Mode::Require),
    ("verify-ca", Mode::VerifyCa),
    ("verify-full", Mode::VerifyFull),
];

pub(super) struct Tls {
    pub(super) mode: Mode,
    /// The handshake starts at once, with no `SSLRequest`.
    is_direct: bool,
    connector: TlsConnector,
}

impl Tls {
    /// Returns `None`, and reads no file, if no connection will be encrypted.
    pub(super) fn new(
        settings: &Settings,
        environment: Environment<'_>,
        uses_tcp: bool,
    ) -> Result<Option<Self>> {
        let mut mode = settings.choice("sslmode", &MODES)?.unwrap_or(Mode::Prefer);
        let negotiations = [("postgres", false), ("direct", true)];
        let is_direct = settings.choice("sslnegotiation", &negotiations)?.unwrap_or(false);
        if !uses_tcp || (mode == Mode::Disable && !roots::names_system(settings)) {
            return Ok(None);
        }
        let roots = Roots::find(settings, environment, mode >= Mode::VerifyCa)?;
        // Anyone can get a certificate from a public authority, so only its name proves anything.
        if roots.as_ref().is_some_and(|roots| roots.are_public) {
            mode = Mode::VerifyFull;
        }
        if is_direct && mode < Mode::Require {
            return Err(settings.refuse("sslnegotiation", "add sslmode=require or verify-full"));
        }

        // The provider is named, so that it does not depend on features that other crates turn on.
        #[allow(deprecated, reason = "no post-quantum key exchange, but it builds in seconds")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let algorithms = provider.signature_verification_algorithms;
        let verifier = Verifier { roots, checks_name: mode == Mode::VerifyFull, algorithms };
        let identity = Identity::find(settings, environment, provider.key_provider)?;
        let builder = ClientConfig::builder_with_provider(provider)
            .with_protocol_versions(&versions(settings)?)
            .map_err(|cause| Error::refused_by_system("set up TLS", cause))?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier));
        let mut config = match identity {
            Some(identity) => builder.with_client_cert_resolver(Arc::new(identity)),
            None => builder.with_no_client_auth(),
        };
        config.alpn_protocols = vec![ALPN.to_vec()];
        config.enable_sni = settings.flag("sslsni")?.unwrap_or(true);
        // PostgreSQL resumes no session, so there is no use in keeping any.
        config.resumption = Resumption::disabled();
        Ok(Some(Self { mode, is_direct, connector: Arc::new(config).into() }))
    }

    pub(super) async fn is_offered(&self, wire: &mut Wire) -> Result<bool, Failure> {
        if self.is_direct {
            return Ok(true);
        }
        wire.write_all(&REQUEST).await?;
        // No more than this byte is read, or plain text could pass for a part of the TLS stream.
        match wire.read_u8().await? {
            b'S' => Ok(true),
            b'N' => Ok(false),
            // Anyone could have written the error's text, so libpq does not show it either.
            b'E' => Err(Failure::transient("the server sent an error before TLS; see its log")),
            _ => {
                Err(Failure::lasting("what answers is not PostgreSQL; check the host and the port"))
            }
        }
    }

    pub(super) async fn encrypt(
        &self,
        wire: Wire,
        host: &Host,
        address: IpAddr,
    ) -> Result<Wire, Failure> {
        let name = match ServerName::try_from(host.name.clone()) {
            Ok(name) => name,
            Err(_) if self.mode < Mode::VerifyFull => address.into(),
            Err(_) => {
                let cause = "no certificate can have this name; give the server's DNS name as host";
                return Err(Failure::lasting(cause));
            }
        };
        let traffic = wire.traffic.clone();
        let stream =
            self.connector.connect(name, wire).await.map_err(|error| self.explain(error))?;
        let connection = stream.get_ref().1;
        // With no `SSLRequest`, only this shows that the peer is not some other service.
        if self.is_direct && connection.alpn_protocol() != Some(ALPN) {
            let cause = "the server did not agree to ALPN postgresql; remove sslnegotiation=direct";
            return Err(Failure::lasting(cause));
        }
        let certificate = connection.peer_certificates().and_then(<[_]>::first);
        let hash = certificate.and_then(|der| Certificate::parse(der).ok()?.hash_for_scram());
        Ok(Wire::encrypted(stream, traffic, hash))
    }

    fn explain(&self, error: io::Error) -> Failure {
        let hint = if self.is_direct { "; sslnegotiation=direct needs PostgreSQL 17" } else { "" };
        let failure = match error.get_ref().and_then(|inner| inner.downcast_ref()) {
            Some(rustls::Error::InvalidCertificate(CertificateError::Other(fault))) => {
                Failure::lasting(format!("the server's certificate is refused: {fault}"))
            }
            Some(fault) => {
                Failure::lasting(format!("TLS failed: {fault}; see the server's log{hint}"))
            }
            None => Failure::transient(format!("TLS was cut off: {error}{hint}")),
        };
        failure.caused_by(error)
    }
}

fn versions(settings: &Settings) -> Result<Vec<&'static SupportedProtocolVersion>> {
    let minors = [("TLSv1", 0), ("TLSv1.1", 1), ("TLSv1.2", 2), ("TLSv1.3", 3)];
    let least = settings.choice("ssl_min_protocol_version", &minors)?.unwrap_or(2);
    let most = settings.choice("ssl_max_protocol_version", &minors)?.unwrap_or(3);
    if most < least.max(2) {
        let remedy = "use TLSv1.2 or later, and no less than ssl_min_protocol_version";
        return Err(settings.refuse("ssl_max_protocol_version", remedy));
    }
    let allowed = [(3, &TLS13), (2, &TLS12)].into_iter();
    Ok(allowed.filter(|(minor, _)| (least..=most).contains(minor)).map(|(_, it)| it).collect())
}
