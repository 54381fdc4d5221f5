//! HTTPS. The certificate in `tls/` is self-signed, for `localhost`, and lasts a century.

use std::io::BufReader;
use std::net::{SocketAddr, TcpStream};
use std::sync::Arc;
use std::time::Duration;

use laneq_server::Server;
use tokio_rustls::rustls::crypto::ring;
use tokio_rustls::rustls::pki_types::CertificateDer;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::version::{TLS12, TLS13};
use tokio_rustls::rustls::{
    ClientConfig, ClientConnection, RootCertStore, StreamOwned, SupportedProtocolVersion,
};

use crate::client::{Connection, Request, socket};
use crate::servers::{Embedded, Home};

const CERTIFICATE: &str = include_str!("tls/cert.pem");
const KEY: &str = include_str!("tls/key.pem");

fn home() -> Home {
    let home = Home::new();
    home.write("tls/cert.pem", CERTIFICATE);
    home.write("tls/key.pem", KEY);
    home
}

fn connect(
    address: SocketAddr,
    version: &'static SupportedProtocolVersion,
) -> Connection<StreamOwned<ClientConnection, TcpStream>> {
    let mut roots = RootCertStore::empty();
    roots.add(CertificateDer::from_pem_slice(CERTIFICATE.as_bytes()).unwrap()).unwrap();
    #[allow(deprecated, reason = "the server's own provider")]
    let provider = Arc::new(ring::default_provider());
    let config = ClientConfig::builder_with_provider(provider);
    let config = config.with_protocol_versions(&[version]).unwrap();
    let config = config.with_root_certificates(roots).with_no_client_auth();
    let client = ClientConnection::new(Arc::new(config), "localhost".try_into().unwrap()).unwrap();
    Connection(BufReader::new(StreamOwned::new(client, socket(address).unwrap())))
}

#[test]
fn it_serves_https_and_hands_out_https_urls() {
    let home = home();
    home.write("tls/c.toml", "tls-cert = 'cert.pem'\ntls-key = 'key.pem'");
    let body = "x".repeat(1 << 20);
    for (line, version) in [
        ("--tls-cert tls/cert.pem --tls-key tls/key.pem", &TLS13),
        ("LANEQ_TLS_CERT=tls/cert.pem LANEQ_TLS_KEY=tls/key.pem", &TLS12),
        ("--config tls/c.toml", &TLS13),
    ] {
        let server = home.serve(&format!("--memory {line}"));
        assert!(server.greeting.contains("https://"));
        let mut connection = connect(server.address, version);
        let mut call = |request| connection.call(&request).unwrap().json();
        assert_eq!(
            call(Request::create_queue("q"))["QueueUrl"],
            "https://localhost/000000000000/q"
        );
        call(Request::send("q", &body));
        assert!(call(Request::receive("q", 0))["Messages"][0]["Body"] == body);
    }
}

#[test]
fn plain_http_and_a_stalled_handshake_are_closed() {
    let home = home();
    let server = Server::new().tls(home.path("tls/cert.pem"), home.path("tls/key.pem"));
    let server = Embedded::start(server.request_timeout(Duration::from_millis(300)));
    let plain = Connection::begin(server.address, &Request::list_queues().bytes()).rest();
    assert!(!plain.starts_with(b"HTTP"));
    assert_eq!(Connection::begin(server.address, b"\x16\x03").rest(), b"");
}

#[test]
fn a_file_that_cannot_be_used_is_named_and_not_quoted() {
    let home = home();
    home.write("other-key.pem", include_str!("tls/other-key.pem"));
    home.write("one-line.pem", KEY.split_once('\n').unwrap().1.replace('\n', " "));
    for (certificate, key, cause) in [
        ("missing.pem", "tls/key.pem", "invalid tls-cert: \"missing.pem\""),
        ("tls/key.pem", "tls/cert.pem", "use a PEM file with a certificate"),
        ("tls/cert.pem", "tls/cert.pem", "use a PEM file with a private key"),
        ("tls/cert.pem", "one-line.pem", "use a PEM file with a private key"),
        ("tls/cert.pem", "other-key.pem", "give the key of the first certificate"),
    ] {
        let error = home.refuses(&format!("--tls-cert {certificate} --tls-key {key}"), cause);
        assert!(KEY.lines().all(|line| !error.contains(line)), "{error}");
        assert!(!home.path("laneq-data").exists());
    }
}
