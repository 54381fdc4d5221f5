//! Signs requests to the admin API of a server, and sends each on a connection of its own.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use bytes::Bytes;
use hyper::header::HOST;
use hyper::{Request, StatusCode, Uri};
use laneq_server::{api, read_settings_file};
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::crypto::ring;
use tokio_rustls::rustls::pki_types::CertificateDer;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::{ClientConfig, RootCertStore};

use crate::connection::Connection;
use crate::exit::Exit;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

pub(crate) struct Remote {
    url: Uri,
    authority: String,
    /// An ID, and a secret that only signs and is never sent.
    key: Option<(String, String)>,
    tls: Option<TlsConnector>,
}

impl Remote {
    pub(crate) fn new(url: &str, key: Option<&str>, ca_cert: Option<&Path>) -> Result<Self> {
        // The error does not quote the URL, because the URL may hold a password.
        let invalid = "invalid server; use a URL such as http://127.0.0.1:9324, and put a key in \
                       LANEQ_ACCESS_KEY";
        let url: Uri = url.parse().context(invalid)?;
        let authority = url.authority().filter(|authority| !authority.as_str().contains('@'));
        let authority = authority.context(invalid)?.to_string();
        ensure!(matches!(url.scheme_str(), Some("http" | "https")), invalid);
        let key = key.map(|key| key.split_once(':').context("invalid access-key; use ID:SECRET"));
        let key = key.transpose()?.map(|(id, secret)| (id.to_owned(), secret.to_owned()));
        let tls = (url.scheme_str() == Some("https")).then(|| connector(ca_cert)).transpose()?;
        Ok(Self { url, authority, key, tls })
    }

    pub(crate) async fn exchange(
        &self,
        request: Request<Vec<u8>>,
        is_read_only: bool,
    ) -> Result<(StatusCode, Bytes)> {
        let (mut head, body) = request.into_parts();
        if let Some((id, secret)) = &self.key {
            api::sign(&mut head, &body, id, secret)
                .map_err(|remedy| Exit::Usage.because(format!("invalid access-key; {remedy}")))?;
        }
        // The path of the mount is added after the signing, because the router does not see it.
        head.uri = format!("{}{}", self.url.path().trim_end_matches('/'), head.uri).parse()?;
        head.headers.insert(HOST, self.authority.parse()?);
        let connected = tokio::time::timeout(CONNECT_TIMEOUT, self.connect()).await;
        let mut connection =
            connected.unwrap_or_else(|late| Err(late.into())).map_err(|cause| {
                Exit::Unavailable.because(format!(
                "cannot connect to {}: {cause}; start `laneq serve`, or say where the queues are \
                 with --server, --data or --postgres",
                self.authority
            ))
            })?;
        let broken = |cause| {
            if is_read_only {
                Exit::Unavailable.because(format!("the connection broke: {cause}; try again"))
            } else {
                anyhow::Error::new(cause)
                    .context("the connection broke, so a change may or may not have been made")
            }
        };
        connection.send(Request::from_parts(head, body)).await.map_err(broken)
    }

    async fn connect(&self) -> Result<Connection> {
        let host = self.url.host().unwrap_or_default().trim_matches(['[', ']']);
        let port = self.url.port_u16().unwrap_or(if self.tls.is_some() { 443 } else { 80 });
        Connection::open(host, port, self.tls.as_ref()).await
    }
}

fn read_certificates(file: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let pem = read_settings_file(file)
        .map_err(|cause| anyhow!("cannot read the certificates in {file:?}: {cause}"))?;
    Ok(CertificateDer::pem_slice_iter(&pem).flatten().collect())
}

fn connector(ca_cert: Option<&Path>) -> Result<TlsConnector> {
    let certificates = match ca_cert {
        Some(file) => read_certificates(file)?,
        None => {
            // The loader would read this file however large it is, so its size is checked first.
            if let Some(file) = std::env::var_os("SSL_CERT_FILE").filter(|f| Path::new(f).exists())
            {
                read_certificates(file.as_ref())?;
            }
            rustls_native_certs::load_native_certs().certs
        }
    };
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(certificates);
    ensure!(!roots.is_empty(), "there is no certificate to trust; give a PEM file to --ca-cert");
    #[allow(deprecated, reason = "as the server's")]
    let config = ClientConfig::builder_with_provider(Arc::new(ring::default_provider()));
    let config = config.with_safe_default_protocol_versions()?.with_root_certificates(roots);
    Ok(Arc::new(config.with_no_client_auth()).into())
}
