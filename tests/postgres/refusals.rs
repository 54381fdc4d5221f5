//! What the error says when no connection can be had.

use std::io::ErrorKind::{self, NotFound, Other, PermissionDenied};

use crate::harness::logins::*;
use crate::harness::*;

async fn expect_lasting(port: u16, parameters: &str, expected: ErrorKind, remedy: &str) {
    let url = format!("host=127.0.0.1 port={port} user=laneq dbname=postgres {parameters}");
    let error = refusal(&url).await;
    assert!(matches!(error, Error::Database { kind, .. } if kind == expected), "{url}: {error:?}");
    let text = error.to_string();
    assert!(text.contains(&format!("127.0.0.1:{port}: ")) && text.contains(remedy), "{text}");
}

async fn no_error_shows_the_password() -> Outcome {
    let (server, port) = (cluster::shared(), cluster::shared().port);
    server.sql(
        "SET password_encryption = 'scram-sha-256';
         CREATE ROLE guarded LOGIN SUPERUSER PASSWORD 'hunter2'",
    );
    let url = format!("postgres://guarded:hunter2@127.0.0.1:{port}/postgres");
    let broker = Schema::new().broker_at(&url).await?;
    assert!(!format!("{broker:?}").contains("hunter2"));
    for (url, expected) in [
        (url.replace("hunter2", "hunter2x"), "password authentication failed"),
        (format!("{url}_none"), "does not exist"),
        (format!("{url}?hunter2=1"), "invalid PostgreSQL URL"),
        ("postgres://guarded:hunter2/postgres".to_owned(), "invalid PostgreSQL URL"),
        ("mysql://guarded:hunter2@127.0.0.1/postgres".to_owned(), "invalid PostgreSQL URL"),
        // All up to the last `@` may be the password.
        (format!("postgres://laneq:a@127.0.0.1:{port}/hunter2@127.0.0.1"), "host 1 of the URL"),
    ] {
        let error = refusal(&url).await;
        let shown = format!("{error} {error:?}");
        assert!(shown.contains(expected) && !shown.contains("hunter2"), "{shown}");
        assert!(!error.is_outage(), "{shown}");
    }
    Ok(())
}

async fn a_wrong_login_lasts_with_or_without_a_pooler() -> Outcome {
    let server = Cluster::start("fsync = off\npassword_encryption = 'scram-sha-256'");
    server.sql("CREATE ROLE guarded LOGIN SUPERUSER PASSWORD 'hunter2'");
    let [scram, md5, trust] = ["scram-sha-256", "md5", "trust"]
        .map(|method| Pooler::start(&server, &format!("auth_type = {method}")));
    for port in [server.port, scram.port, md5.port] {
        expect_lasting(port, "user=guarded password=x", PermissionDenied, "the password").await;
        expect_lasting(port, "user=guarded", PermissionDenied, "PGPASSWORD").await;
        expect_lasting(port, "user=none password=x", PermissionDenied, "check the user").await;
        expect_lasting(port, "user=guarded password=hunter2 dbname=none", NotFound, "create it")
            .await;
    }
    expect_lasting(trust.port, "user=none", PermissionDenied, "check the user").await;
    expect_lasting(trust.port, "options=-cjit=off", Other, "ALTER ROLE").await;
    Ok(())
}

async fn a_lack_of_connections_passes() -> Outcome {
    let server = cluster::shared();
    server.sql("CREATE ROLE rationed LOGIN CONNECTION LIMIT 0");
    let pooler = Pooler::start(server, "max_client_conn = 1");
    // For a moment the pooler still counts the connection that showed it to be up.
    let _only_client = loop {
        if let Ok(client) = client(&pooler.url()).await {
            break client;
        }
    };
    // Each waits for a connection to come free before it gives up.
    let (direct, pooled) = (server.url().replace("laneq@", "rationed@"), pooler.url());
    for error in
        <[Error; 2]>::from(futures_lite::future::zip(refusal(&direct), refusal(&pooled)).await)
    {
        assert!(matches!(error, Error::Unavailable { .. }), "{error}");
        assert!(error.to_string().contains("use fewer connections"), "{error}");
    }
    Ok(())
}

async fn the_error_says_what_each_host_did() -> Outcome {
    let (server, closed) = (cluster::shared(), cluster::free_port());
    let error = refusal(&format!(
        "host=127.0.0.1,localhost port={closed},{} user=laneq dbname=postgres \
         options=-cdefault_transaction_read_only=on",
        server.port,
    ))
    .await;
    let text = error.to_string();
    assert!(error.is_outage() && text.contains(&format!("127.0.0.1:{closed}: ")), "{text}");
    assert!(text.contains(&format!("localhost:{}: it is read-only", server.port)), "{text}");
    Ok(())
}

cases! {
    no_error_shows_the_password,
    a_wrong_login_lasts_with_or_without_a_pooler,
    a_lack_of_connections_passes,
    the_error_says_what_each_host_did,
}
