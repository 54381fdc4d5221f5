//! The `PG` variables and the files in the home directory, in a process of their own.

use std::process::Command;

use crate::harness::logins::*;
use crate::harness::*;

const CHILD_URL: &str = "LANEQ_TEST_CHILD_URL";
const CASE: &str = "variables::postgres::variables_and_default_files_are_honoured";

/// Connects in a child that has only `variables`, in which `./` is the directory of the server's
/// files. Returns its error, or else the server's log.
fn connect(server: &Cluster, url: &str, variables: &str) -> Result<String, String> {
    let log = || std::fs::read_to_string(server.file("log")).unwrap();
    let earlier = log().len();
    let variables = format!("HOME=./home PGHOST=localhost PGPORT={} {variables}", server.port)
        .replace("./", &server.file("").to_string_lossy());
    let mut child = Command::new(std::env::current_exe().unwrap());
    child.args(["--ignored", "--exact", CASE]).env_clear().env(CHILD_URL, url);
    let child = child.envs(variables.split(' ').filter_map(|one| one.split_once('='))).output();
    let child = child.unwrap();
    let output = String::from_utf8(child.stdout).unwrap();
    assert!(output.contains("running 1 test"), "{output}");
    if child.status.success() { Ok(log().split_off(earlier)) } else { Err(output) }
}

async fn variables_and_default_files_are_honoured() -> Outcome {
    if let Ok(url) = std::env::var(CHILD_URL) {
        return Ok(Broker::connect(url).await.map(drop)?);
    }
    let server =
        Cluster::start("fsync = off\nlog_connections = on\npassword_encryption = 'scram-sha-256'");
    server.sql(
        "CREATE ROLE guarded LOGIN SUPERUSER PASSWORD 'a:b'; CREATE ROLE certified LOGIN SUPERUSER",
    );
    let admits = |url, variables, words| {
        let log = connect(&server, url, variables).unwrap();
        assert!(log.contains(words), "{variables}: {log}");
    };
    let refuses = |url, variables, words| {
        let error = connect(&server, url, variables).unwrap_err();
        assert!(error.contains(words), "{variables}: {error}");
    };
    let (own, guarded) = ("postgres://laneq@/postgres", "postgres://guarded@/postgres");
    admits("", "PGUSER=laneq PGDATABASE=postgres", "database=postgres application_name=laneq");
    admits(own, "PGUSER=none PGAPPNAME=shop", "user=laneq database=postgres application_name=shop");
    admits(own, "PGHOST=db.test PGHOSTADDR=127.0.0.1", "user=laneq");
    refuses(own, "PGOPTIONS=-cwork_mem=x", "work_mem");
    refuses(own, "PGSSLMODE=require", "does not offer TLS");
    refuses(own, "PGREQUIRESSL=1", "does not offer TLS");
    refuses(own, "PGGSSENCMODE=require", "invalid PGGSSENCMODE");

    admits(guarded, "PGPASSWORD=a:b", "user=guarded");
    shell(
        &server,
        &format!(
            r"mkdir -p home/.postgresql; cd home
              printf '%s\n' '127.0.0.1:*:*:*:wrong' 'localhost:{}:*:guarded:a\:b' >.pgpass
              printf '[shop]\nuser=guarded\ndbname=postgres\n' >.pg_service.conf
              chmod 644 .pgpass; cp .pgpass private; chmod 600 private",
            server.port,
        ),
    );
    refuses(guarded, "", "chmod 600");
    admits(guarded, "PGPASSFILE=./home/private", "user=guarded");
    shell(&server, "chmod 600 home/.pgpass");
    admits("", "PGSERVICE=shop", "user=guarded");
    refuses(guarded, "PGPASSWORD=wrong", "password authentication failed");
    refuses(guarded, "PGHOST=127.0.0.1", "password authentication failed");
    admits(guarded, "PGHOST=127.0.0.1,localhost", "connection authorized: user=guarded");

    issue(&server, "root", "root", "root", "basicConstraints=CA:TRUE");
    issue(&server, "other", "other", "other", "basicConstraints=CA:TRUE");
    issue(&server, "own", "localhost", "root", "subjectAltName=DNS:localhost");
    issue(&server, "client", "certified", "root", "");
    server.configure("ssl_ca_file = '../root.crt'");
    show(&server, "own.crt");
    server.admit("hostssl all certified all cert\nhostnossl all certified all reject");
    refuses(own, "PGSSLMODE=verify-full SSL_CERT_FILE=./other.crt", "no trusted authority");
    admits(own, "PGSSLMODE=verify-full PGSSLROOTCERT=./root.crt", "SSL enabled");
    admits(own, "PGSSLROOTCERT=system SSL_CERT_FILE=./root.crt", "SSL enabled");
    refuses(own, "PGSSLROOTCERT=system SSL_CERT_FILE=./root.crt PGHOST=127.0.0.1", "does not name");
    refuses(own, "PGSSLMODE=verify-ca SSL_CERT_FILE=./root.crt PGHOST=127.0.0.1", "does not name");
    let certified = "postgres://certified@/postgres";
    refuses(certified, "", "requires a valid client certificate");
    admits(certified, "PGSSLCERT=./client.crt PGSSLKEY=./client.key", "authorized: user=certified");

    shell(&server, "cp other.crt home/.postgresql/root.crt");
    refuses(own, "PGSSLMODE=require", "no trusted authority");
    shell(
        &server,
        "cd home/.postgresql; cp ../../root.crt .
         cp ../../client.crt postgresql.crt; cp ../../client.key postgresql.key",
    );
    admits(certified, "PGSSLMODE=verify-full", "authorized: user=certified");
    shell(&server, "touch home/.postgresql/root.crl");
    refuses(certified, "PGSSLMODE=verify-full", "revocation");
    Ok(())
}

cases! {
    variables_and_default_files_are_honoured,
}
