//! Which certificates are accepted, beside psql's verdict.

use crate::harness::logins::*;
use crate::harness::*;

const AUTHORITY: &str = "basicConstraints=critical,CA:TRUE";
const LEAF: &str = "basicConstraints=CA:FALSE";
const UNKNOWN: Verdict = Refused("no trusted authority");
const MISNAMED: Verdict = Refused("does not name this host");

/// Follows "Creating Certificates" in PostgreSQL's manual, for a server or a client called `name`.
/// It makes `alone.crt`, `direct.crt` under `root.crt`, and `chained.crt` through an intermediate.
fn follow_the_manual(server: &Cluster, name: &str) {
    let script = format!(
        r#"config=$(openssl version -d | cut -d '"' -f 2)/openssl.cnf
        authority="-extfile $config -extensions v3_ca"
        request() {{ openssl req -new -nodes -text -out $1.csr -keyout $1.key -subj /CN=$2; }}
        sign() {{ openssl x509 -req -in $1.csr -text -days 365 $2 -out $1.crt; }}
        by() {{ echo "-CA $1.crt -CAkey $1.key -CAcreateserial"; }}
        openssl req -new -x509 -days 365 -nodes -text -out alone.crt -keyout alone.key \
            -subj /CN={name}
        request root root.example; sign root "$authority -signkey root.key"
        request direct {name}; sign direct "$(by root)"
        request middle middle.example; sign middle "$authority $(by root)"
        request chained {name}; sign chained "$(by middle)"
        cat middle.crt >>chained.crt"#
    );
    shell(server, &script);
}

const RECIPES: [(&str, &str); 3] = [("alone", "alone"), ("direct", "root"), ("chained", "root")];

async fn a_server_can_have_any_certificate_of_the_manual() -> Outcome {
    let server = Cluster::start("fsync = off");
    follow_the_manual(&server, "localhost");
    issue(&server, "other", "other", "other", AUTHORITY);
    for (name, root) in RECIPES {
        show(&server, &format!("{name}.crt"));
        let trust = format!("sslrootcert=./{root}.crt");
        for (parameters, verdict) in [
            (String::new(), Encrypted),
            ("sslmode=require".into(), Encrypted),
            ("sslmode=require ssl_max_protocol_version=TLSv1.2".into(), Encrypted),
            (format!("sslmode=require {trust}"), Encrypted),
            (format!("sslmode=verify-ca {trust} host=127.0.0.1"), Encrypted),
            (format!("sslmode=verify-full {trust}"), Encrypted),
            (format!("sslmode=verify-full {trust} host=127.0.0.1"), MISNAMED),
            ("sslmode=require sslrootcert=./other.crt".into(), UNKNOWN),
            ("sslmode=verify-ca sslrootcert=./other.crt".into(), UNKNOWN),
            ("sslmode=verify-full".into(), Refused("certificate")),
        ] {
            expect(&server, &parameters, verdict).await;
        }
    }
    Ok(())
}

async fn a_client_can_have_any_certificate_of_the_manual() -> Outcome {
    let server = Cluster::start("fsync = off");
    server.sql("CREATE ROLE certified LOGIN SUPERUSER");
    follow_the_manual(&server, "certified");
    issue(&server, "stranger", "certified", "stranger", LEAF);
    shell(
        &server,
        "cat alone.crt root.crt >clients.crt
         openssl pkey -in direct.key -aes128 -passout pass:secret -out locked.key
         openssl pkey -in direct.key -outform DER -out der.key; chmod 600 der.key
         cp direct.key open.key; chmod 644 open.key",
    );
    server.configure("ssl_ca_file = '../clients.crt'");
    show(&server, "alone.crt");
    server.admit("hostssl all certified 127.0.0.1/32 cert");
    let using = |certificate: &str, key: &str| {
        format!("user=certified sslmode=require sslcert=./{certificate}.crt sslkey=./{key}.key")
    };
    for (name, _) in RECIPES {
        expect(&server, &using(name, name), Encrypted).await;
    }
    for (parameters, verdict) in [
        (using("direct", "der"), Encrypted),
        (using("missing", "direct"), Refused("requires a valid client certificate")),
        (using("direct", "missing"), Refused("invalid sslkey")),
        (using("direct", "alone"), Refused("not the key of sslcert")),
        (using("direct", "open"), Refused("chmod 600")),
    ] {
        expect(&server, &parameters, verdict).await;
    }
    let withheld = using("direct", "direct") + " sslcertmode=disable";
    expect_of_laneq(&server, &withheld, Refused("requires a valid client certificate")).await;
    let locked = using("direct", "locked") + " sslpassword=secret";
    expect_of_laneq(&server, &locked, Refused("decrypt the key")).await;
    // The server closes the connection as it refuses, so its reason does not always arrive.
    let error = refusal(&keywords(&server, &using("stranger", "stranger"))).await;
    assert!(error.to_string().contains(&format!("localhost:{}", server.port)), "{error}");

    // A broker that is running takes up a certificate that replaces its own.
    let url = keywords(&server, &using("alone", "alone"));
    let broker = Schema::new().broker_at(&url).await?;
    shell(&server, "cp direct.crt alone.crt; cp direct.key alone.key");
    server
        .sql("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = 'certified'");
    while server.sql("SELECT count(*) FROM pg_stat_ssl WHERE issuer_dn = '/CN=root.example'") == "0"
    {
        let _may_meet_a_broken_connection = broker.create_queue("jobs", QueueConfig::fifo()).await;
    }
    Ok(())
}

async fn a_chain_with_any_flaw_is_refused() -> Outcome {
    let server = Cluster::start("fsync = off");
    let make =
        |name: &str, issuer, extensions: &str| issue(&server, name, name, issuer, extensions);
    let expire = |name: &str, subject, issuer, extensions: &str| {
        issue_with(&server, name, subject, issuer, extensions, "-days 0");
    };
    make("root", "root", AUTHORITY);
    expire("old_root", "old_root", "old_root", AUTHORITY);
    expire("old", "old", "root", AUTHORITY);
    expire("old_alone", "localhost", "old_alone", AUTHORITY);
    make("sound", "root", AUTHORITY);
    make("leaf", "root", LEAF);
    make("bare", "root", "");
    make("leaf_root", "leaf_root", LEAF);
    make("short_root", "short_root", &format!("{AUTHORITY},pathlen:0"));
    make("too_deep", "short_root", AUTHORITY);
    make("no_signing", "root", &format!("{AUTHORITY}\nkeyUsage=digitalSignature"));
    make("odd", "root", &format!("{AUTHORITY}\n1.2.3.4=critical,ASN1:NULL"));
    make("bound", "root", &format!("{AUTHORITY}\nnameConstraints=permitted;DNS:example"));
    issue(&server, "forger", "root", "forger", AUTHORITY);
    shell(
        &server,
        "cat root.crt old_root.crt leaf_root.crt short_root.crt old_alone.crt >roots.crt",
    );
    let trust = "host=db.test hostaddr=127.0.0.1 sslmode=verify-full sslrootcert=./roots.crt";
    let (out_of_date, no_authority) = (Refused("expired"), Refused("may not sign"));

    // webpki judges the first kind, and laneq itself the others.
    for kind in [LEAF, "", AUTHORITY] {
        expire("expired", "db.test", "root", kind);
        let expiry = tokio::time::sleep(Duration::from_millis(1100));
        let check = async |issuer, more: &str, verdict| {
            issue(&server, "own", "db.test", issuer, format!("{kind}\n{more}").trim());
            show(&server, "own.chain");
            expect(&server, trust, verdict).await;
        };
        check("sound", "", Encrypted).await;
        check("short_root", "", Encrypted).await;
        for issuer in ["leaf", "bare", "leaf_root", "too_deep", "no_signing"] {
            check(issuer, "", no_authority).await;
        }
        check("forger", "", Refused("signature is wrong")).await;
        check("odd", "", Refused("critical extension")).await;
        check("root", "1.2.3.4=critical,ASN1:NULL", Refused("critical extension")).await;
        check("root", "extendedKeyUsage=clientAuth", Refused("not meant for a server")).await;
        check("root", "keyUsage=cRLSign", Refused("not meant for a server")).await;
        check("bound", "", Refused("name")).await;
        check("bound", "subjectAltName=DNS:db.test", Refused("name constraints")).await;
        expiry.await;
        check("old", "", out_of_date).await;
        check("old_root", "", out_of_date).await;
        show(&server, "expired.crt");
        expect(&server, trust, out_of_date).await;
    }
    show(&server, "old_alone.crt");
    expect(&server, "sslmode=verify-full sslrootcert=./roots.crt", out_of_date).await;
    issue(&server, "own", "db", "bound", "subjectAltName=DNS:db.example");
    show(&server, "own.chain");
    expect(&server, &trust.replace("db.test", "db.example"), Encrypted).await;
    Ok(())
}

async fn the_common_name_counts_only_without_an_alternative_name_of_its_kind() -> Outcome {
    let server = Cluster::start("fsync = off");
    for (subject, alternatives, hosts) in [
        ("a.test", "DNS:b.test", &[("a.test", MISNAMED), ("B.test", Encrypted)][..]),
        ("a.test", "IP:127.0.0.1", &[("A.test", Encrypted), ("127.0.0.1", Encrypted)]),
        ("127.0.0.1", "DNS:b.test", &[("127.0.0.1", Encrypted)]),
        ("127.0.0.1", "IP:127.0.0.2", &[("127.0.0.1", MISNAMED)]),
        ("x", "DNS:127.0.0.1", &[("127.0.0.1", Encrypted)]),
        ("x", "DNS:*.a.test", &[("b.a.test", Encrypted), ("a.test", MISNAMED)]),
        ("*.a.test", "email:x@a.test", &[("b.a.test", Encrypted), ("c.b.a.test", MISNAMED)]),
    ] {
        issue(&server, "own", subject, "own", &format!("{LEAF}\nsubjectAltName={alternatives}"));
        show(&server, "own.crt");
        for (host, verdict) in hosts {
            let trust = "hostaddr=127.0.0.1 sslmode=verify-full sslrootcert=./own.crt";
            expect(&server, &format!("host={host} {trust}"), *verdict).await;
        }
    }
    Ok(())
}

cases! {
    a_server_can_have_any_certificate_of_the_manual,
    a_client_can_have_any_certificate_of_the_manual,
    a_chain_with_any_flaw_is_refused,
    the_common_name_counts_only_without_an_alternative_name_of_its_kind,
}
