//! Schemas, rights and migrations.

use std::sync::Barrier;

use laneq::blocking::wait;

use crate::harness::*;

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
    only_a_plain_name_can_be_a_schema,
    many_processes_can_start_at_once_on_a_new_schema,
    a_newer_schema_is_refused_by_name,
    a_role_needs_only_to_read_and_write_a_schema_that_is_up_to_date,
    dropping_the_last_handle_closes_every_connection,
}
