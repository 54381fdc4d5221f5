//! URLs, passwords, TLS, rights and migrations.

use std::sync::Barrier;

use laneq::blocking::wait;

use crate::harness::*;

async fn refusal(url: &str) -> Error {
    Broker::builder().schema(cluster::new_schema()).connect(url).await.unwrap_err()
}

async fn no_error_shows_the_password() -> Outcome {
    let (server, port) = (cluster::shared(), cluster::shared().port);
    server.sql("CREATE ROLE guarded LOGIN SUPERUSER PASSWORD 'hunter2'");
    let url = format!("postgres://guarded:hunter2@127.0.0.1:{port}/postgres");
    let broker = Schema::new().broker_at(&url).await?;
    assert!(!format!("{broker:?}").contains("hunter2"));
    for (url, expected) in [
        (url.replace("hunter2", "hunter2x"), "password authentication failed"),
        (format!("{url}_none"), "does not exist"),
        (format!("{url}?hunter2=1"), "invalid PostgreSQL URL"),
        ("postgres://guarded:hunter2/postgres".to_owned(), "invalid PostgreSQL URL"),
        ("mysql://guarded:hunter2@127.0.0.1/postgres".to_owned(), "invalid PostgreSQL URL"),
    ] {
        let error = refusal(&url).await;
        let shown = format!("{error} {error:?}");
        assert!(shown.contains(expected) && !shown.contains("hunter2"), "{shown}");
        assert!(!error.is_outage(), "{shown}");
    }
    Ok(())
}

async fn only_a_plain_name_can_be_a_schema() -> Outcome {
    for name in ["", "Jobs", "a\"; DROP TABLE x; --", "a'b", "é", &"x".repeat(64)] {
        let error = Broker::builder().schema(name).connect(cluster::shared().url()).await;
        assert!(matches!(error, Err(Error::Invalid { field: "schema", .. })), "{name}");
    }
    // A keyword, and the name that statements are written with.
    for name in ["select", "laneq"] {
        let broker = Broker::builder().schema(name).connect(cluster::shared().url()).await?;
        let queue = broker.create_queue("laneq.'; --", QueueConfig::fifo()).await?;
        queue.send(Message::new("laneq.").group("laneq.\0'")).await?;
        assert_eq!(queue.receive().await?.group(), "laneq.\0'");
    }
    Ok(())
}

async fn many_processes_can_start_at_once_on_a_new_schema() -> Outcome {
    let (schema, start) = (Schema::new(), Barrier::new(8));
    std::thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| {
                start.wait();
                wait(wait(schema.queue(QueueConfig::fifo())).unwrap().send(message("A1"))).unwrap();
            });
        }
    });
    assert_eq!(schema.queue(QueueConfig::fifo()).await?.stats().await?.visible, 8);
    let versions =
        format!("SELECT array_agg(version ORDER BY version) FROM {}.migrations", schema.name);
    assert_eq!(cluster::shared().sql(&versions), "{1,2}");
    Ok(())
}

async fn a_newer_schema_is_refused_by_name() -> Outcome {
    let schema = Schema::new();
    drop(schema.broker().await?);
    cluster::shared().sql(&format!("INSERT INTO {}.migrations VALUES (99)", schema.name));
    let error = schema.broker().await.unwrap_err();
    assert!(matches!(error, Error::NewerFormat { version: 99, .. }), "{error}");
    Ok(())
}

async fn a_role_needs_only_to_read_and_write_a_schema_that_is_up_to_date() -> Outcome {
    let (schema, server) = (Schema::new(), cluster::shared());
    server.sql("CREATE ROLE modest LOGIN");
    let url = server.url().replace("laneq@", "modest@");
    let error = schema.broker_at(&url).await.unwrap_err().to_string();
    assert!(error.contains("permission denied") && error.contains("grant the role"), "{error}");
    drop(schema.broker().await?);
    server.sql(&format!(
        "GRANT USAGE ON SCHEMA {0} TO modest; GRANT USAGE ON ALL SEQUENCES IN SCHEMA {0} TO modest;
         GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA {0} TO modest",
        schema.name,
    ));
    let queue = schema.broker_at(&url).await?.create_queue("jobs", QueueConfig::fifo()).await?;
    queue.send(message("A1").dedup_id("x")).await?;
    queue.receive().await?.ack().await?;
    schema.clock.advance(Duration::from_secs(300));
    assert_eq!(queue.stats().await?.window_keys, 0);
    Ok(())
}

async fn tls_is_used_and_a_certificate_is_checked_if_the_url_says_so() -> Outcome {
    let server = Cluster::start("fsync = off");
    let url = |parameters: &str| format!("{}?{parameters}", server.url());
    assert!(refusal(&url("sslmode=require")).await.to_string().contains("TLS"));
    for name in ["own", "other"] {
        let make = format!(
            "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 -subj /CN={name} \
             -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE \
             -keyout {name}.key -out {name}.pem"
        );
        server.run("openssl", &Vec::from_iter(make.split_whitespace()));
    }
    server.configure("ssl = on\nssl_cert_file = '../own.pem'\nssl_key_file = '../own.key'");
    server.control(&["restart", "-l", "log"]);
    let trusting =
        |name: &str| format!("sslmode=verify-full&sslrootcert={}", server.file(name).display());

    for parameters in ["", "sslmode=require", &trusting("own.pem")] {
        let _broker = Schema::new().broker_at(&url(parameters)).await?;
        let plain = "SELECT bool_and(ssl) FROM pg_stat_ssl JOIN pg_stat_activity USING (pid)
                     WHERE application_name = 'laneq'";
        assert_eq!(server.sql(plain), "t");
    }
    for (url, expected) in [
        (url("sslmode=verify-full"), "certificate"),
        (url(&trusting("other.pem")), "certificate"),
        (url(&trusting("own.pem")).replace("127.0.0.1", "localhost"), "not valid for name"),
        (url(&trusting("missing.pem")), "invalid sslrootcert"),
    ] {
        let error = refusal(&url).await;
        assert!(error.to_string().contains(expected) && !error.is_outage(), "{error}");
    }
    Ok(())
}

async fn dropping_the_last_handle_closes_every_connection() -> Outcome {
    let url = format!("{}?application_name=dropped", cluster::shared().url());
    let queue =
        Schema::new().broker_at(&url).await?.create_queue("jobs", QueueConfig::fifo()).await?;
    queue.send(message("A1")).await?;
    let delivery = queue.receive().await?;
    let open = || {
        cluster::shared()
            .sql("SELECT count(*) FROM pg_stat_activity WHERE application_name = 'dropped'")
    };
    assert_ne!(open(), "0");
    drop(queue);
    while open() != "0" {
        tokio::task::yield_now().await;
    }
    assert_eq!(delivery.ack().await, Err(Error::BrokerClosed));
    Ok(())
}

async fn plain_threads_can_connect() -> Outcome {
    let server = Cluster::start("fsync = off");
    let broker = laneq::blocking::Broker::connect(server.url())?;
    let jobs = broker.create_queue("jobs", QueueConfig::fifo())?;
    jobs.send(message("A1"))?;
    assert!(broker.is_shared());
    assert_eq!(jobs.receive()?.body(), "A1");
    Ok(())
}

cases! {
    plain_threads_can_connect,
    no_error_shows_the_password,
    only_a_plain_name_can_be_a_schema,
    many_processes_can_start_at_once_on_a_new_schema,
    a_newer_schema_is_refused_by_name,
    a_role_needs_only_to_read_and_write_a_schema_that_is_up_to_date,
    tls_is_used_and_a_certificate_is_checked_if_the_url_says_so,
    dropping_the_last_handle_closes_every_connection,
}
