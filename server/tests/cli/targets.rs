//! Choosing and reaching a server, a directory or a database.

use std::io::Read;
use std::net::TcpListener;
use std::process::Command;

use crate::harness::{Cli, LANEQ};

const TLS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/serve/tls");

#[test]
fn a_flag_overrides_the_variables_and_is_repeated_in_advice() {
    let cli = Cli::server();
    cli.ok("create jobs --data 'my data'");
    cli.ok("pause jobs --data 'my data'");
    cli.ok("send jobs A1 --group A --data 'my data'");
    cli.fails("stats jobs", 4, "no queue named");
    assert!(
        cli.run("doctor --data 'my data'").out.contains("  $ laneq resume jobs --data 'my data'\n")
    );
    cli.fails("queues --data a --postgres b", 2, "only one of");
    cli.fails("purge jobs --postgres-schema staging --yes", 2, "needs --postgres");
}

#[test]
fn only_create_makes_a_store() {
    let cli = Cli::directory();
    cli.fails("doctor", 4, "there is no store in");
    cli.fails("verify data", 4, "there is no store in");
    assert!(!cli.path("data").exists());
}

#[cfg(unix)]
mod postgres {
    #[test]
    #[ignore = "needs PostgreSQL: cargo test -- --ignored ::postgres::"]
    fn only_create_makes_a_schema() {
        let cli = crate::harness::Cli::postgres();
        for _twice in 0..2 {
            cli.fails("queues", 4, "there is no store in");
        }
        cli.ok("create jobs");
        cli.fails("backup copy", 2, "the database's own tools");
    }

    #[test]
    #[ignore = "needs PostgreSQL: cargo test -- --ignored ::postgres::"]
    fn a_refusal_by_the_database_has_the_status_of_its_cause() {
        let (cli, server) = (crate::harness::Cli::postgres(), crate::cluster::shared());
        server.sql("CREATE ROLE guarded LOGIN PASSWORD 'right'");
        for (user, database, status, cause) in [
            ("guarded:wrong", "postgres", 6, "password authentication failed"),
            ("guarded", "postgres", 6, "password missing"),
            ("guarded:right", "postgres", 6, "permission denied"),
            ("guarded:right", "none", 4, "does not exist"),
        ] {
            let url = format!("postgres://{user}@127.0.0.1:{}/{database}", server.port);
            cli.fails(
                &format!("create jobs --postgres {url} --postgres-schema own"),
                status,
                cause,
            );
        }
    }
}

#[test]
fn a_server_is_reached_over_https_with_its_key() {
    let mut serve = Command::new(LANEQ);
    serve.args(["serve", "--listen=127.0.0.1:0", "--memory", "--access-key=ops:a:secret"]);
    serve.args([format!("--tls-cert={TLS}/cert.pem"), format!("--tls-key={TLS}/key.pem")]);
    let mut cli = Cli::serving(&mut serve);
    assert_ne!(cli.run("queues --access-key ops:a:secret").status, 0, "a stranger's certificate");
    cli.variables.push(("LANEQ_CA_CERT", format!("{TLS}/cert.pem")));
    cli.fails("queues", 6, "LANEQ_ACCESS_KEY");
    cli.fails("queues --access-key ops:wrong", 6, "missing or wrong");
    cli.variables.push(("LANEQ_ACCESS_KEY", "ops:a:secret".into()));
    cli.ok("create jobs");
    cli.stop_server();
    cli.fails("queues", 5, "cannot connect to 127.0.0.1");
}

#[test]
fn a_broken_connection_leaves_only_a_change_in_doubt() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut cli = Cli::directory();
    cli.variables = vec![("LANEQ_SERVER", format!("http://{}", listener.local_addr().unwrap()))];
    std::thread::spawn(move || {
        for connection in listener.incoming() {
            connection.unwrap().read_exact(&mut [0]).unwrap();
        }
    });
    for read_only in ["doctor", "groups jobs", "peek jobs", "replay jobs", "configure jobs"] {
        cli.fails(read_only, 5, "try again");
    }
    for change in ["create jobs", "receive jobs", "purge jobs --yes"] {
        cli.fails(change, 1, "may or may not have been made");
    }
}

#[test]
fn a_url_with_a_password_is_refused_and_not_shown() {
    let cli = Cli::directory();
    for url in ["http://ops:hunter2@127.0.0.1:1", "postgres://ops:hunter2@127.0.0.1:1", "hunter2"] {
        let ran = cli.run(&format!("queues --server {url}"));
        assert!(ran.status == 2 && !ran.err.contains("hunter2"), "{}", ran.err);
    }
}

#[test]
fn completions_know_the_commands_and_their_flags() {
    for shell in ["bash", "zsh", "fish", "powershell", "elvish"] {
        let script = Cli::directory().ok(&format!("completions {shell}"));
        assert!(script.contains("redrive") && script.contains("forget-keys"), "{shell}");
        assert!(!script.contains("\\t\\t"), "{shell}");
    }
}
