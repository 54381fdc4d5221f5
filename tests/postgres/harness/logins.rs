//! Logs in with laneq and with psql, and makes certificates.

use std::sync::OnceLock;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

pub use Verdict::*;

use super::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Plain,
    Encrypted,
    /// For good, with an error that has these words.
    Refused(&'static str),
}

pub async fn refusal(url: &str) -> Error {
    Broker::builder().schema(cluster::new_schema()).connect(url).await.unwrap_err()
}

/// Runs a shell script as the server's user, beside its data directory.
pub fn shell(server: &Cluster, script: &str) {
    server.run("sh", &["-ec", script]);
}

/// Makes `NAME.key`, and `NAME.crt` with one of `extensions` to a line, signed by `issuer`.
/// `NAME.chain` also has the authorities above it, but not the root.
pub fn issue(server: &Cluster, name: &str, subject: &str, issuer: &str, extensions: &str) {
    issue_with(server, name, subject, issuer, extensions, "-days 1");
}

pub fn issue_with(
    server: &Cluster,
    name: &str,
    subject: &str,
    issuer: &str,
    extensions: &str,
    flags: &str,
) {
    let (signer, chain) = match name == issuer {
        true => (format!("-signkey {name}.key"), String::new()),
        false => (
            format!("-CA {issuer}.crt -CAkey {issuer}.key -CAcreateserial"),
            format!("{name}.crt {issuer}.chain"),
        ),
    };
    // With no extensions, OpenSSL before 3.2 makes a certificate of version 1.
    let file = if extensions.is_empty() { String::new() } else { format!("-extfile {name}.ext") };
    let script = format!(
        "echo '{extensions}' >{name}.ext
         openssl req -new -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout {name}.key \
             -subj '/CN={subject}' -out {name}.csr
         openssl x509 -req -in {name}.csr {signer} {file} {flags} -out {name}.crt
         cat /dev/null {chain} >{name}.chain"
    );
    shell(server, &script);
}

/// Makes the server show the certificates in `file`, whose key is beside it.
pub fn show(server: &Cluster, file: &str) {
    let key = server.file(file).with_extension("key");
    let files = format!("ssl_cert_file = '../{file}'\nssl_key_file = '{}'", key.display());
    server.configure(&format!("ssl = on\n{files}"));
    server.control(&["reload"]);
}

/// In `parameters`, which have the keyword form, `./` is the directory of the server's files.
pub fn keywords(server: &Cluster, parameters: &str) -> String {
    let parameters = parameters.replace("./", &server.file("").to_string_lossy());
    let host = if parameters.contains("host") { "" } else { "host=localhost" };
    format!("port={} user=laneq dbname=postgres {host} {parameters}", server.port)
}

pub async fn expect_of_laneq(server: &Cluster, parameters: &str, expected: Verdict) {
    static LAST: AtomicU32 = AtomicU32::new(0);
    let name = format!("login_{}", LAST.fetch_add(1, Relaxed));
    let url = format!("application_name={name} {}", keywords(server, parameters));
    match (Broker::builder().schema("logins").connect(url).await, expected) {
        (Err(error), Refused(words)) => {
            assert!(
                error.to_string().contains(words) && !error.is_outage(),
                "{parameters}: {error}"
            );
        }
        (Err(error), _) => panic!("{parameters}: {error}"),
        (Ok(_broker), _) => {
            let query = "SELECT bool_and(ssl) FROM pg_stat_ssl JOIN pg_stat_activity USING (pid)
                         WHERE application_name = $1";
            let row = client(&server.url()).await.unwrap().query_one(query, &[&name]).await;
            let verdict = if row.unwrap().get(0) { Encrypted } else { Plain };
            assert_eq!(verdict, expected, "{parameters}");
        }
    }
}

/// Checks that laneq comes to the verdict, and that psql 15 or later does too.
pub async fn expect(server: &Cluster, parameters: &str, expected: Verdict) {
    expect_of_laneq(server, parameters, expected).await;
    // Before 15, libpq lacks some parameters and does not match a certificate's IP addresses.
    static PSQL_IS_OLD: OnceLock<bool> = OnceLock::new();
    let is_old = |version: String| [") 13.", ") 14."].iter().any(|old| version.contains(old));
    if *PSQL_IS_OLD.get_or_init(|| is_old(server.run("psql", &["--version"]))) {
        return;
    }
    let query = "SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()";
    let url = keywords(server, parameters);
    let psql = server.command("psql").args(["-XAtw", "-d", &url, "-c", query]).output().unwrap();
    assert!(
        matches!(
            (&*psql.stdout, expected),
            (b"t\n", Encrypted) | (b"f\n", Plain) | (b"", Refused(_))
        ),
        "{parameters}: psql was not {expected:?}: {psql:?}",
    );
}
