//! Behind a real PgBouncer.

use crate::harness::*;

/// Every client gets the same session of the server.
const ONE_SESSION: &str = "default_pool_size = 1";

const SESSION_STATE: &str = "
    SELECT (SELECT string_agg(name || '=' || setting, ' ' ORDER BY name) FROM pg_settings
            WHERE name NOT IN ('application_name', 'TimeZone')),
           (SELECT count(*) FROM pg_prepared_statements), (SELECT count(*) FROM pg_cursors),
           (SELECT count(*) FROM pg_listening_channels()),
           (SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid())";

fn session_state(pooler: &Pooler) -> String {
    cluster::shared().run("psql", &["-XAtq", "-d", &pooler.url(), "-c", SESSION_STATE])
}

async fn the_next_client_of_a_session_finds_nothing_of_ours() -> Outcome {
    let (schema, pooler) = (Schema::new(), Pooler::start(cluster::shared(), ONE_SESSION));
    // This loads the language, and with it some settings.
    cluster::shared().run("psql", &["-Xq", "-d", &pooler.url(), "-c", "DO 'BEGIN END'"]);
    let before = session_state(&pooler);
    let broker = schema.broker_at(&pooler.url()).await?;
    let queue = broker.create_queue("jobs", QueueConfig::fifo()).await?;
    let receiver = waiting_receiver(&queue).await;
    schema.queue(QueueConfig::fifo()).await?.send(message("A1")).await?;
    let delivery = receiver.await?;

    let mut client = client(&pooler.url()).await?;
    let mut own = client.transaction().await?;
    broker
        .transaction()
        .ack(&queue, &delivery)
        .send(&queue, message("B1"))
        .apply_in(&mut own)
        .await?;
    own.commit().await?;
    let options =
        pooler.url().parse::<sqlx::postgres::PgConnectOptions>()?.extra_float_digits(None);
    let mut own = sqlx::PgPool::connect_with(options).await?.begin().await?;
    broker.transaction().send(&queue, message("B2")).apply_in_sqlx(&mut own).await?;
    own.commit().await?;
    assert_eq!(broker.report().await?.queues[0].stats.visible, 2);
    assert_eq!(session_state(&pooler), before);
    Ok(())
}

async fn callers_that_change_sessions_keep_every_group_in_order() -> Outcome {
    let settings = "default_pool_size = 3\nserver_round_robin = 1";
    let (schema, pooler) = (Schema::new(), Pooler::start(cluster::shared(), settings));
    let mut processes = tokio::task::JoinSet::new();
    for name in ["a", "b", "c", "d", "e", "f"] {
        let queue =
            schema.broker_at(&pooler.url()).await?.create_queue(name, QueueConfig::fifo()).await?;
        processes.spawn(async move {
            let sent = (0..100).map(|number| Message::new(number.to_string()).group("A"));
            queue.send_batch(sent).await?.all_ok()?;
            for number in 0..100 {
                let delivery = queue.receive().await?;
                assert_eq!(delivery.body(), &number.to_string());
                delivery.ack().await?;
            }
            queue.totals().await.map(|totals| totals.acked)
        });
    }
    assert_eq!(processes.join_all().await.into_iter().sum::<Result<u64>>()?, 600);
    Ok(())
}

async fn a_crash_loses_no_send_even_if_commits_are_asynchronous_by_default() -> Outcome {
    let server = Cluster::start("synchronous_commit = off\nwal_writer_delay = 10s");
    let (schema, pooler) = (Schema::new(), Pooler::start(&server, ""));
    let queue =
        schema.broker_at(&pooler.url()).await?.create_queue("jobs", QueueConfig::fifo()).await?;
    for _ in 0..200 {
        queue.send(message("A1")).await?;
    }
    server.crash();
    server.resume();
    let queue = schema.broker_at(&server.url()).await?.queue("jobs").await?;
    assert_eq!(queue.stats().await?.visible, 200);
    Ok(())
}

async fn a_direct_url_is_listened_on_and_one_that_is_wrong_is_refused() -> Outcome {
    let (schema, server) = (Schema::new(), cluster::shared());
    let pooler = Pooler::start(server, "");
    let builder = || Broker::builder().schema(&schema.name).clock(&schema.clock);
    let direct = format!("{}?application_name={}", server.url(), schema.name);
    let broker = builder().listen_url(direct).connect(pooler.url()).await?;
    let receiver = waiting_receiver(&broker.create_queue("jobs", QueueConfig::fifo()).await?).await;
    let listens = format!(
        "SELECT count(*) FROM pg_stat_activity WHERE application_name = '{}' AND query LIKE 'LISTEN%'",
        schema.name
    );
    eventually(async || server.sql(&listens) == "1").await;
    schema.queue(QueueConfig::fifo()).await?.send(message("A1")).await?;
    assert_eq!(receiver.await?.body(), "A1");

    let wrong = builder().listen_url(format!("{}_none", server.url()));
    assert!(!format!("{wrong:?}").contains("_none"));
    let error = wrong.connect(pooler.url()).await.unwrap_err();
    assert!(error.to_string().contains("does not exist") && !error.is_outage(), "{error}");
    server.sql("CREATE DATABASE postgres_elsewhere");
    let rotating = Pooler::start(server, "server_round_robin = 1\nmin_pool_size = 3");
    for (url, cause) in [
        (format!("{}_elsewhere", server.url()), "another database"),
        (pooler.url(), "transaction mode"),
        (rotating.url(), "transaction mode"),
    ] {
        let error = builder().listen_url(url).connect(pooler.url()).await.unwrap_err();
        assert!(error.to_string().contains(cause) && !error.is_outage(), "{error}");
    }
    let by_session = Pooler::start(server, "pool_mode = session");
    builder().listen_url(by_session.url()).connect(pooler.url()).await?;
    Ok(())
}

async fn a_pooler_in_session_mode_may_have_fewer_sessions_than_the_pool() -> Outcome {
    let pooler = Pooler::start(cluster::shared(), "pool_mode = session\ndefault_pool_size = 2");
    let broker = Schema::new().broker_at(&format!("{}?connect_timeout=1", pooler.url())).await?;
    let mut callers = tokio::task::JoinSet::new();
    for name in 0..12 {
        let queue = broker.create_queue(name.to_string(), QueueConfig::fifo()).await?;
        callers.spawn(async move {
            for _ in 0..50 {
                queue.send(message("A1")).await?;
            }
            queue.totals().await.map(|totals| totals.sent)
        });
    }
    assert_eq!(callers.join_all().await.into_iter().sum::<Result<u64>>()?, 600);
    Ok(())
}

async fn statement_mode_is_refused_at_the_start() -> Outcome {
    let pooler = Pooler::start(cluster::shared(), "pool_mode = statement");
    let error = Schema::new().broker_at(&pooler.url()).await.unwrap_err();
    assert!(error.to_string().contains("set the pooler to transaction or session"), "{error}");
    assert!(!error.is_outage());
    Ok(())
}

cases! {
    the_next_client_of_a_session_finds_nothing_of_ours,
    callers_that_change_sessions_keep_every_group_in_order,
    a_crash_loses_no_send_even_if_commits_are_asynchronous_by_default,
    a_direct_url_is_listened_on_and_one_that_is_wrong_is_refused,
    a_pooler_in_session_mode_may_have_fewer_sessions_than_the_pool,
    statement_mode_is_refused_at_the_start,
}
