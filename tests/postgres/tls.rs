//! When a connection is encrypted, beside psql's verdict.

use crate::harness::logins::*;
use crate::harness::*;

fn server_with_tls() -> Cluster {
    let server = Cluster::start("fsync = off\npassword_encryption = 'scram-sha-256'");
    issue(&server, "own", "localhost", "own", "basicConstraints=CA:FALSE");
    show(&server, "own.crt");
    server
}

async fn a_server_without_tls_serves_only_the_modes_that_can_do_without() -> Outcome {
    for mode in ["disable", "allow", "prefer"] {
        expect(cluster::shared(), &format!("sslmode={mode}"), Plain).await;
    }
    expect(cluster::shared(), "sslmode=require", Refused("does not offer TLS")).await;
    Ok(())
}

async fn allow_and_prefer_fall_back_to_the_other_way() -> Outcome {
    let server = server_with_tls();
    server.sql("CREATE ROLE secure LOGIN SUPERUSER; CREATE ROLE open LOGIN SUPERUSER");
    server.admit("hostnossl all secure,shut all reject\nhostssl all open,shut all reject");
    issue(&server, "other", "other", "other", "basicConstraints=CA:TRUE");
    for (parameters, verdict) in [
        ("sslmode=disable", Plain),
        ("sslmode=allow", Plain),
        ("sslmode=prefer", Encrypted),
        ("sslmode=disable user=secure", Refused("pg_hba.conf")),
        ("sslmode=allow user=secure", Encrypted),
        ("sslmode=prefer user=open", Plain),
        ("sslmode=require user=open", Refused("pg_hba.conf")),
        ("sslmode=prefer user=shut", Refused("without TLS")),
        ("sslmode=prefer sslrootcert=./other.crt", Plain),
        ("sslmode=prefer sslrootcert=./other.crt user=secure", Refused("no trusted authority")),
        ("sslmode=require sslsni=0", Encrypted),
        ("sslmode=require hostaddr=127.0.0.1", Encrypted),
    ] {
        expect(&server, parameters, verdict).await;
    }
    server.configure("ssl_max_protocol_version = 'TLSv1.2'");
    server.control(&["reload"]);
    expect(&server, "ssl_min_protocol_version=TLSv1.3", Plain).await;
    expect(&server, "ssl_min_protocol_version=TLSv1.3 sslmode=require", Refused("TLS failed"))
        .await;
    Ok(())
}

async fn scram_is_bound_to_the_servers_certificate() -> Outcome {
    let server = server_with_tls();
    server.sql("CREATE ROLE guarded LOGIN SUPERUSER PASSWORD 'hunter2'");
    let bound = "user=guarded password=hunter2 channel_binding=require";
    for digest in ["sha256", "sha384", "sha512"] {
        issue_with(&server, "own", "localhost", "own", "", &format!("-days 1 -{digest}"));
        show(&server, "own.crt");
        expect(&server, bound, Encrypted).await;
    }
    let unbound = Refused("channel_binding=require");
    expect(&server, &format!("{bound} sslmode=disable"), unbound).await;
    expect(&server, "channel_binding=require", unbound).await;
    expect(&server, &bound.replace("require", "disable"), Encrypted).await;
    Ok(())
}

/// Its name keeps it out of the run of `::postgres::`, which any version must pass.
#[test]
#[ignore = "needs PostgreSQL 17 or later: cargo test -- --ignored direct_tls"]
fn direct_tls_needs_no_request() {
    run(Box::pin(async {
        let server = server_with_tls();
        let direct = "sslnegotiation=direct sslmode=verify-full sslrootcert=./own.crt";
        expect(&server, direct, Encrypted).await;
        // These bytes start the request for TLS.
        let proxy = Proxy::to(server.port);
        proxy.cut_at("\0\0\0\x08\x04", Cut::BeforeRequest);
        expect(&server, &format!("{direct} port={}", proxy.port), Encrypted).await;
        assert!(!proxy.has_cut());
        Ok(())
    }));
}

cases! {
    a_server_without_tls_serves_only_the_modes_that_can_do_without,
    allow_and_prefer_fall_back_to_the_other_way,
    scram_is_bound_to_the_servers_certificate,
}
