//! Several brokers on one schema.

use tokio::task::JoinSet;

use crate::harness::*;

async fn a_send_an_ack_and_a_resume_wake_a_receiver_in_another_process() -> Outcome {
    let schema = Schema::new();
    let (here, there) =
        (schema.queue(QueueConfig::fifo()).await?, schema.queue(QueueConfig::fifo()).await?);
    let receiver = waiting_receiver(&there).await;
    here.send_batch(["A1", "A2", "A3"].map(message)).await?.all_ok()?;
    let first = receiver.await?;

    let receiver = waiting_receiver(&there).await;
    here.ack(first.receipt()).await?;
    let second = receiver.await?;

    here.pause().await?;
    second.ack().await?;
    let receiver = waiting_receiver(&there).await;
    here.resume().await?;
    assert_eq!(receiver.await?.body(), "A3");
    Ok(())
}

async fn a_change_of_settings_and_a_deletion_reach_every_process() -> Outcome {
    let schema = Schema::new();
    let (here, there) =
        (schema.queue(QueueConfig::fifo()).await?, schema.queue(QueueConfig::fifo()).await?);
    here.reconfigure(QueueConfig::fifo().content_dedup(true)).await?;
    there.send(message("A1")).await?;
    assert!(there.send(message("A1")).await?.is_duplicate());
    let _in_flight = there.receive().await?;
    here.set_tenant("acme", TenantConfig::new().weight(2)).await?;
    here.send(message("A2").tenant("acme")).await?;
    assert_eq!(there.tenant("acme").await?.config.get_weight(), 2);
    let receiver = waiting_receiver(&there).await;
    here.broker().delete_queue("jobs").await?;
    assert_eq!(receiver.await.unwrap_err(), Error::QueueDeleted);
    let tables = ["catalog", "groups", "messages", "keys", "counters", "floors"];
    let tables = tables.iter().chain(&["tenants", "tenant_sizes", "places"]);
    let rows = Vec::from_iter(
        tables.map(|table| format!("(SELECT count(*) FROM {}.{table})", schema.name)),
    );
    assert_eq!(cluster::shared().sql(&format!("SELECT {}", rows.join(" + "))), "0");
    Ok(())
}

async fn an_update_keeps_what_another_process_changes_meanwhile() -> Outcome {
    let schema = Schema::new();
    let (here, there) =
        (schema.queue(QueueConfig::fifo()).await?, schema.queue(QueueConfig::fifo()).await?);
    let update = here.update_config(|config| {
        blocking::wait(there.update_config(|config| config.label("by", "another"))).unwrap();
        config.hold_after(3)
    });
    update.await?;
    assert_eq!(there.config().await?, QueueConfig::fifo().hold_after(3).label("by", "another"));
    Ok(())
}

async fn of_one_key_sent_to_many_groups_at_once_exactly_one_is_enqueued() -> Outcome {
    let (schema, mut senders) = (Schema::new(), JoinSet::new());
    for process in 0..4 {
        let queue = schema.queue(QueueConfig::fifo()).await?;
        senders.spawn(async move {
            let mut ids = Vec::new();
            for key in 0..200 {
                let message = Message::new("").group(process.to_string()).dedup_id(key.to_string());
                ids.push(queue.send(message).await.unwrap().id());
            }
            ids
        });
    }
    let answers = senders.join_all().await;
    assert!(answers.iter().all(|ids| *ids == answers[0]));
    let stats = schema.queue(QueueConfig::fifo()).await?.stats().await?;
    assert_eq!((stats.visible, stats.window_keys, stats.totals.duplicates), (200, 200, 600));
    Ok(())
}

async fn batches_that_cross_groups_in_any_order_never_deadlock() -> Outcome {
    // It finds a deadlock before the broker's wait for a lock ends, and so counts it.
    let server = Cluster::start("fsync = off\ndeadlock_timeout = 1ms");
    let (schema, mut processes) = (Schema::new(), JoinSet::new());
    let broker = schema.broker_at(&server.url()).await?;
    broker.create_queue("left", QueueConfig::fifo()).await?;
    broker.create_queue("right", QueueConfig::fifo().dead_letter_after(1, "left")).await?;
    broker.create_queue("left", QueueConfig::fifo().dead_letter_after(1, "right")).await?;
    for (seed, name) in (0..4).zip(["left", "right", "left", "right"]) {
        let queue = schema.broker_at(&server.url()).await?.queue(name).await?;
        processes.spawn(async move {
            let (mut random, mut numbers) = (fastrand::Rng::with_seed(seed), Vec::from_iter(0..12));
            for round in 0..40 {
                random.shuffle(&mut numbers);
                let group = |n: &u64| Message::new("").group(((n + seed) % 12).to_string());
                let batch = numbers.iter().map(|n| group(n).dedup_id(format!("{round} {n}")));
                queue.send_batch(batch).await?.all_ok()?;
                let options = ReceiveOptions::new().wait(Duration::ZERO);
                let mut received = queue.receive_batch_with(6, options).await?;
                random.shuffle(&mut received);
                queue.nack_batch(received, Nack::new()).await?.all_ok()?;
            }
            Ok::<_, Error>(())
        });
    }
    processes.join_all().await.into_iter().collect::<Result<()>>()?;
    let report = broker.close().await?;
    assert_eq!(report.messages(), 2 * 40 * 12);
    assert!(report.queues.values().all(|stats| stats.totals.dead_lettered > 100), "{report:?}");
    assert!(!std::fs::read_to_string(server.file("log"))?.contains("deadlock"));
    Ok(())
}

async fn another_process_ends_the_lease_and_sweeps_the_keys_of_one_that_died() -> Outcome {
    let (name, url) = (cluster::new_schema(), cluster::shared().url());
    let connect = || Broker::builder().schema(&name).connect(&url);
    let (dying, survivor) = (connect().await?, connect().await?);
    let dead = survivor.create_queue("dead", QueueConfig::fifo()).await?;
    let short = Duration::from_millis(300);
    let config = QueueConfig::fifo().visibility_timeout(short).dedup_window(short);
    let queue = dying.create_queue("jobs", config.dead_letter_after(1, "dead")).await?;
    let keyed = |n: u32| message("A1").dedup_id(n.to_string());
    queue.send_batch((0..6000).map(keyed)).await?.all_ok()?;
    drop(queue.receive().await?);
    dying.close().await?;

    let letter = dead.receive().await?.dead_letter().cloned().unwrap();
    assert_eq!(letter.reason.as_deref(), Some("the lease expired"));
    while survivor.queue("jobs").await?.stats().await?.window_keys > 0 {
        tokio::task::yield_now().await;
    }
    assert_eq!(cluster::shared().sql(&format!("SELECT count(*) FROM {name}.keys")), "0");
    Ok(())
}

async fn settings_that_a_restore_has_taken_back_are_learnt_again() -> Outcome {
    let (schema, server) = (Schema::new(), cluster::shared());
    let queue = schema.queue(QueueConfig::fifo()).await?;
    let catalog = format!("{}.catalog", schema.name);
    server.sql(&format!("CREATE TABLE {catalog}_backup AS TABLE {catalog}"));
    queue.reconfigure(QueueConfig::fifo().require_dedup_id(true)).await?;
    assert!(queue.send(message("A1")).await.is_err());
    server.sql(&format!("UPDATE {catalog} SET (version, settings) = (SELECT version, settings FROM {catalog}_backup)"));
    queue.send(message("A1")).await?;
    Ok(())
}

async fn a_lower_limit_trims_a_busy_history_only_once() -> Outcome {
    let (schema, mut busy) = (Schema::new(), JoinSet::new());
    let config = QueueConfig::standard().keep_history(Duration::from_secs(60));
    let queue = schema.queue(config.clone()).await?;
    queue.send_batch(vec![message("A1"); 3000]).await?.all_ok()?;
    queue.ack_batch(queue.receive_batch(3000).await?).await?.all_ok()?;
    for queue in std::iter::repeat_n(queue.clone(), 6) {
        busy.spawn(async move { while queue.try_receive().await.is_ok() {} });
    }
    let two_thirds = queue.stats().await?.history_bytes / 3 * 2;
    queue.reconfigure(config.max_history_bytes(two_thirds)).await?;
    assert_eq!(queue.stats().await?.history, 2000);
    Ok(())
}

async fn time_is_the_databases() -> Outcome {
    let (name, server) = (cluster::new_schema(), cluster::shared());
    // A function of this schema hides the real one, for connections that search there first.
    server.sql(&format!(
        "CREATE SCHEMA {name}; CREATE FUNCTION {name}.clock_timestamp() RETURNS timestamptz
         LANGUAGE sql AS 'SELECT pg_catalog.clock_timestamp() + interval ''1 day'''"
    ));
    let url = format!("{}?options=-c%20search_path%3D{name},pg_catalog", server.url());
    let broker = Broker::builder().schema(&name).connect(url).await?;
    let queue = broker.create_queue("jobs", QueueConfig::fifo()).await?;
    queue.send(message("A1").delay(Duration::from_millis(50))).await?;
    let almost_a_day = std::time::SystemTime::now() + Duration::from_secs(23 * 3600);
    assert!(queue.receive().await?.sent_at() > almost_a_day && broker.now()? > almost_a_day);
    assert!(queue.receive_timeout(Duration::from_millis(20)).await?.is_none());
    Ok(())
}

async fn a_receive_reads_no_backlog() -> Outcome {
    let (schema, server) = (Schema::new(), Cluster::start("fsync = off\nautovacuum = off"));
    let queue = async || {
        schema.broker_at(&server.url()).await?.create_queue("jobs", QueueConfig::fifo()).await
    };
    let sum = "SELECT (SELECT sum(seq_tup_read) FROM pg_stat_user_tables)
                    + (SELECT sum(idx_tup_fetch) FROM pg_stat_user_indexes)";
    let rows_read = |queue| reads_so_far(&server, queue, sum);
    let filled = queue().await?;
    filled.send_batch(std::iter::repeat_n(message("A1"), 20_000)).await?.all_ok()?;
    filled.send_batch((0..5000).map(|n| Message::new("").group(n.to_string()))).await?.all_ok()?;
    drop(filled.receive_batch(2500).await?);
    let before = rows_read(filled);

    let queue = queue().await?;
    for _ in 0..10 {
        queue.receive().await?.ack().await?;
    }
    let read = rows_read(queue) - before;
    assert!((10..1000).contains(&read), "{read} rows");
    Ok(())
}

async fn a_broker_on_tokios_clock_ends_the_lease_of_one_that_died() -> Outcome {
    let (name, url, clock) =
        (cluster::new_schema(), cluster::shared().url(), TokioClock::current()?);
    let connect = || Broker::builder().schema(&name).clock(clock.clone()).connect(&url);
    let (dying, survivor) = (connect().await?, connect().await?);
    let config = QueueConfig::fifo().visibility_timeout(Duration::from_millis(500));
    let queue = dying.create_queue("jobs", config).await?;
    queue.send(message("A1")).await?;
    drop(queue.receive().await?);
    dying.close().await?;
    assert_eq!(survivor.queue("jobs").await?.receive().await?.receive_count(), 2);
    Ok(())
}

async fn an_ack_in_another_process_makes_room_and_drains_a_closed_queue() -> Outcome {
    let (schema, config) = (Schema::new(), QueueConfig::standard().max_backlog_bytes(1024));
    let (here, there) = (schema.queue(config.clone()).await?, schema.queue(config).await?);
    let large = || Message::new(vec![0; 600]);
    here.send(large()).await?;
    let sender = here.clone();
    let sender = tokio::spawn(async move { sender.send_wait(large()).await });
    tokio::time::sleep(Duration::from_millis(100)).await;
    there.receive().await?.ack().await?;
    sender.await??;

    let last = there.receive().await?;
    here.close().await?;
    let receiver = waiting_receiver(&here).await;
    last.ack().await?;
    assert_eq!(receiver.await.unwrap_err(), Error::Drained);
    Ok(())
}

async fn a_sync_waits_for_the_wake_ups_of_other_processes() -> Outcome {
    let (schema, proxy) = (Schema::new(), Proxy::to(cluster::shared().port));
    let queue =
        schema.broker_at(&proxy.url()).await?.create_queue("jobs", QueueConfig::fifo()).await?;
    proxy.cut_at("pg_notify", Cut::BeforeReply);
    queue.send(message("A1")).await?;
    queue.broker().sync().await?;
    assert!(proxy.has_cut());
    Ok(())
}

async fn a_call_that_assumes_old_settings_does_nothing() -> Outcome {
    let schema = Schema::new();
    let (here, there) =
        (schema.queue(QueueConfig::fifo()).await?, schema.queue(QueueConfig::fifo()).await?);
    here.send(message("A1")).await?;
    there.update_config(|config| config.hold_after(3)).await?;
    let (stale, config) = here.assume_config().await?;
    assert_eq!(config, QueueConfig::fifo());
    assert_eq!(stale.send(message("B1")).await.unwrap_err().error(), &Error::ConfigChanged);
    assert_eq!(stale.send_batch([message("B1")]).await.unwrap_err(), Error::ConfigChanged);
    assert_eq!(stale.try_receive().await.unwrap_err(), Error::ConfigChanged);
    let (current, config) = here.assume_config().await?;
    assert_eq!(config, QueueConfig::fifo().hold_after(3));
    assert_eq!(
        (current.receive().await?.receive_count(), contents(&here).await?),
        (1, "A1".into())
    );
    Ok(())
}

cases! {
    a_broker_on_tokios_clock_ends_the_lease_of_one_that_died,
    an_ack_in_another_process_makes_room_and_drains_a_closed_queue,
    a_sync_waits_for_the_wake_ups_of_other_processes,
    a_call_that_assumes_old_settings_does_nothing,
    an_update_keeps_what_another_process_changes_meanwhile,
    a_send_an_ack_and_a_resume_wake_a_receiver_in_another_process,
    a_change_of_settings_and_a_deletion_reach_every_process,
    of_one_key_sent_to_many_groups_at_once_exactly_one_is_enqueued,
    batches_that_cross_groups_in_any_order_never_deadlock,
    another_process_ends_the_lease_and_sweeps_the_keys_of_one_that_died,
    settings_that_a_restore_has_taken_back_are_learnt_again,
    a_lower_limit_trims_a_busy_history_only_once,
    time_is_the_databases,
    a_receive_reads_no_backlog,
}
