//! What a caller is told when the connection or the server goes.

use std::sync::Arc;

use tokio::sync::{Semaphore, mpsc};

use crate::harness::*;

async fn behind_a_proxy() -> Result<(Proxy, Queue)> {
    let proxy = Proxy::to(cluster::shared().port);
    let broker = Schema::new().broker_at(&proxy.url()).await?;
    Ok((proxy, broker.create_queue("jobs", QueueConfig::fifo()).await?))
}

async fn a_connection_that_breaks_before_the_commit_costs_the_caller_nothing() -> Outcome {
    let (proxy, queue) = behind_a_proxy().await?;
    // As a transaction begins, and as a new connection prepares its second statement.
    for (marker, name) in [("BEGIN", "A1"), (".write(", "A2")] {
        proxy.cut_at(marker, Cut::BeforeRequest);
        queue.send(message(name).dedup_id(name)).await?;
        assert!(proxy.has_cut());
        proxy.cut_all();
    }
    assert_eq!(contents(&queue).await?, "A1 A2");
    Ok(())
}

async fn a_commit_with_no_reply_is_unknown_and_safe_to_repeat() -> Outcome {
    let (proxy, queue) = behind_a_proxy().await?;
    for (name, cut) in
        [("A: lost request", Cut::BeforeRequest), ("B: lost reply", Cut::BeforeReply)]
    {
        proxy.cut_at(name, cut);
        let (error, back) =
            queue.send(message(name).dedup_id(name)).await.unwrap_err().into_parts();
        assert!(matches!(error, Error::OutcomeUnknown { .. }) && error.is_outage(), "{error}");
        assert!(
            error.to_string().contains("stored, so repeat it, a send with the same"),
            "{error}"
        );
        queue.send(back).await?;
    }
    assert_eq!(contents(&queue).await?, "A: lost request B: lost reply");
    Ok(())
}

async fn a_worker_counts_a_commit_whose_reply_was_lost_as_a_success() -> Outcome {
    let (proxy, queue) = behind_a_proxy().await?;
    let next = queue.broker().create_queue("next", QueueConfig::fifo()).await?;
    queue.send(message("A1")).await?;
    queue.close().await?;
    proxy.cut_at("A: follow-up", Cut::BeforeReply);
    let target = next.clone();
    let handler = async move |job: Job| {
        job.send_on_ack(&target, message("A: follow-up"));
        Ok::<(), Failure>(())
    };
    let report = Worker::new(queue, handler).run_until_drained().await?;
    assert_eq!((proxy.has_cut(), report.succeeded, report.lost), (true, 1, 0));
    assert_eq!(contents(&next).await?, "A: follow-up");
    Ok(())
}

async fn a_wake_up_that_is_missed_while_disconnected_is_made_up_for() -> Outcome {
    let (schema, proxy) = (Schema::new(), Proxy::to(cluster::shared().port));
    let queue = schema.queue(QueueConfig::fifo()).await?;
    let cut_off = schema.broker_at(&proxy.url()).await?.queue("jobs").await?;
    let receiver = waiting_receiver(&cut_off).await;
    proxy.cut_all();
    queue.send(message("A1")).await?;
    assert_eq!(receiver.await?.body(), "A1");
    Ok(())
}

async fn a_receive_that_is_dropped_during_an_outage_is_undone_after_it() -> Outcome {
    let (schema, server) = (Schema::new(), Cluster::start("fsync = off"));
    let broker = schema.broker_at(&server.url()).await?;
    let queue = broker.create_queue("jobs", QueueConfig::fifo()).await?;
    queue.send(message("A1")).await?;
    // The lock keeps the receive from finishing within its first poll.
    let locker = client(&server.url()).await?;
    locker.batch_execute(&format!("BEGIN; LOCK TABLE {}.groups", schema.name)).await?;
    let mut receive = Box::pin(queue.receive());
    assert!(futures_lite::future::poll_once(&mut receive).await.is_none());
    locker.batch_execute("ROLLBACK").await?;
    simulation::quiesce(&broker).await;
    assert_eq!(queue.counts().await?.in_flight, 1);

    server.crash();
    drop(receive);
    assert!(matches!(queue.try_receive().await, Err(Error::Unavailable { .. })));
    server.resume();
    // The clock stands still, so only the undo can end the lease.
    let delivery = queue.receive().await?;
    assert_eq!((delivery.receive_count(), delivery.attempts()), (1, 1));
    Ok(())
}

async fn a_server_that_is_down_is_an_outage_and_the_same_broker_goes_on_after_it() -> Outcome {
    let server = Cluster::start("");
    let queue =
        Broker::connect(server.url()).await?.create_queue("jobs", QueueConfig::fifo()).await?;
    queue.send(message("A1").dedup_id("x")).await?;
    let delivery = queue.receive().await?;
    server.crash();
    let refused = queue.send(message("A2")).await.unwrap_err();
    assert!(matches!(refused.error(), Error::Unavailable { .. }), "{refused}");
    assert!(refused.to_string().contains("nothing changed, so it is safe to try again"));
    assert!(delivery.ack().await.unwrap_err().is_outage());
    assert!(Broker::connect(server.url()).await.unwrap_err().is_outage());

    server.resume();
    assert!(queue.send(message("A1").dedup_id("x")).await?.is_duplicate());
    queue.send(refused.into_message()).await?;
    delivery.ack().await?;
    assert_eq!(contents(&queue).await?, "A2");
    Ok(())
}

async fn a_worker_rides_out_a_restart_and_repeats_no_job() -> Outcome {
    let server = Cluster::start("");
    let broker = Broker::connect(server.url()).await?;
    let queue = broker.create_queue("jobs", QueueConfig::fifo()).await?;
    let facts = broker.create_fact_store("done", FactConfig::new()).await?;
    let ((started, mut starts), may_finish) =
        (mpsc::unbounded_channel(), Arc::new(Semaphore::new(0)));
    let permits = may_finish.clone();
    let handler = async move |job: Job| {
        started.send(job.body().clone()).unwrap();
        permits.acquire().await.unwrap().forget();
        Ok::<(), Failure>(())
    };
    queue.send_batch(["A1", "A2"].map(message)).await?.all_ok()?;
    let worker = Worker::new(queue.clone(), handler).concurrency(2).facts(facts);
    let worker = tokio::spawn(worker.run_until_drained());
    assert_eq!(starts.recv().await.unwrap(), "A1");

    server.crash();
    may_finish.add_permits(2);
    // For the idle task to poll, and for the ack to be tried.
    tokio::time::sleep(Duration::from_millis(1500)).await;
    server.resume();
    queue.close().await?;
    assert_eq!(worker.await??.succeeded, 2);
    assert_eq!((starts.recv().await.unwrap(), starts.recv().await), ("A2".into(), None));
    Ok(())
}

/// From the `nth` update of a group on, each fails as in an outage.
fn fail_from(schema: &Schema, nth: u32) {
    cluster::shared().sql(&format!(
        "CREATE SEQUENCE {0}.writes;
         CREATE FUNCTION {0}.fail() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
             IF nextval('{0}.writes') >= {nth} THEN RAISE 'out of disk' USING ERRCODE = '53100'; END IF;
             RETURN NULL; END $$;
         CREATE TRIGGER fail AFTER UPDATE ON {0}.groups FOR EACH ROW EXECUTE FUNCTION {0}.fail()",
        schema.name
    ));
}

async fn a_redrive_or_a_resume_that_stops_partway_says_how_far_it_got() -> Outcome {
    let groups = || (0..1200).map(|group| Message::new("").group(group.to_string()));
    let schema = Schema::new();
    let queue = schema.queue(QueueConfig::fifo()).await?;
    let target = queue.broker().create_queue("target", QueueConfig::fifo()).await?;
    queue.send_batch(groups()).await?.all_ok()?;
    fail_from(&schema, 501);
    let error = queue.redrive(Redrive::all().to("target")).await.unwrap_err();
    assert!(
        matches!(error, Error::RedriveIncomplete { moved: 500, remaining: 700, .. }),
        "{error}"
    );
    assert!(!error.to_string().contains("nothing changed"), "{error}");
    assert_eq!((queue.stats().await?.visible, target.stats().await?.visible), (700, 500));

    let schema = Schema::new();
    let queue = schema.queue(QueueConfig::fifo().hold_after(1)).await?;
    queue.send_batch(groups()).await?.all_ok()?;
    queue.nack_batch(queue.receive_batch(1200).await?, Nack::new()).await?.all_ok()?;
    fail_from(&schema, 1001);
    let error = queue.resume_held().await.unwrap_err();
    assert!(
        matches!(error, Error::ResumeIncomplete { resumed: 1000, remaining: 200, .. }),
        "{error}"
    );
    assert!(!error.to_string().contains("nothing changed"), "{error}");
    assert_eq!(queue.stats().await?.held_groups, 200);
    Ok(())
}

async fn a_role_with_few_connections_is_waited_for() -> Outcome {
    let (schema, server) = (Schema::new(), cluster::shared());
    server.sql(
        "CREATE ROLE five LOGIN CONNECTION LIMIT 5; GRANT CREATE ON DATABASE postgres TO five",
    );
    let broker = schema.broker_at(&server.url().replace("laneq@", "five@")).await?;
    let mut callers = tokio::task::JoinSet::new();
    for name in 0..20 {
        let queue = broker.create_queue(name.to_string(), QueueConfig::fifo()).await?;
        callers.spawn(async move {
            for _ in 0..10 {
                queue.send(message("A1")).await?;
                queue.receive().await?.ack().await?;
            }
            queue.totals().await.map(|totals| totals.acked)
        });
    }
    assert_eq!(callers.join_all().await.into_iter().sum::<Result<u64>>()?, 200);
    let log = std::fs::read_to_string(server.file("log"))?;
    assert!(log.contains("too many connections for role \"five\""));
    Ok(())
}

async fn the_listener_gives_its_connection_up_to_calls() -> Outcome {
    let (schema, server) = (Schema::new(), cluster::shared());
    server
        .sql("CREATE ROLE two LOGIN CONNECTION LIMIT 2; GRANT CREATE ON DATABASE postgres TO two");
    let builder = Broker::builder().schema(&schema.name).clock(&schema.clock).connections(1);
    let broker = builder.connect(server.url().replace("laneq@", "two@")).await?;
    let queue = broker.create_queue("jobs", QueueConfig::fifo()).await?;
    let receiver = waiting_receiver(&queue).await;
    let sessions = "FROM pg_stat_activity WHERE usename = 'two' AND query";
    eventually(async || server.sql(&format!("SELECT count(*) {sessions} LIKE 'LISTEN%'")) == "1")
        .await;
    server.sql("ALTER ROLE two CONNECTION LIMIT 1");
    server.sql(&format!("SELECT pg_terminate_backend(pid) {sessions} NOT LIKE 'LISTEN%'"));
    queue.send(message("A1")).await?;
    assert_eq!(receiver.await?.body(), "A1");
    Ok(())
}

async fn a_roles_own_defaults_weaken_no_commit_and_stop_no_statement() -> Outcome {
    let (schema, server) = (Schema::new(), cluster::shared());
    server.sql(
        "CREATE ROLE hasty LOGIN SUPERUSER; ALTER ROLE hasty SET synchronous_commit = off;
         ALTER ROLE hasty SET statement_timeout = '300ms';
         ALTER ROLE hasty SET default_transaction_isolation = serializable",
    );
    let broker = schema.broker_at(&server.url().replace("laneq@", "hasty@")).await?;
    let tables = ["catalog", "messages", "facts"].map(|table| {
        format!(
            "CREATE CONSTRAINT TRIGGER note AFTER INSERT ON {0}.{table} INITIALLY DEFERRED
             FOR EACH ROW EXECUTE FUNCTION {0}.note()",
            schema.name
        )
    });
    server.sql(&format!(
        "CREATE TABLE {0}.noted (setting text);
         CREATE FUNCTION {0}.note() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
             INSERT INTO {0}.noted SELECT current_setting('synchronous_commit') FROM pg_sleep(0.35);
             RETURN NULL; END $$;
         CREATE TRIGGER slow AFTER INSERT ON {0}.keys EXECUTE FUNCTION {0}.note(); {1}",
        schema.name,
        tables.join(";"),
    ));
    let queue = broker.create_queue("jobs", QueueConfig::fifo()).await?;
    queue.send(message("A1").dedup_id("x")).await?;
    let facts = broker.create_fact_store("done", FactConfig::new()).await?;
    drop(facts.claim("k", Duration::from_secs(1)).await?);
    let noted = format!("SELECT string_agg(setting, ' ') FROM {}.noted", schema.name);
    assert_eq!(server.sql(&noted), "on on on on on");
    Ok(())
}

cases! {
    a_receive_that_is_dropped_during_an_outage_is_undone_after_it,
    a_redrive_or_a_resume_that_stops_partway_says_how_far_it_got,
    a_role_with_few_connections_is_waited_for,
    the_listener_gives_its_connection_up_to_calls,
    a_roles_own_defaults_weaken_no_commit_and_stop_no_statement,
    a_connection_that_breaks_before_the_commit_costs_the_caller_nothing,
    a_commit_with_no_reply_is_unknown_and_safe_to_repeat,
    a_worker_counts_a_commit_whose_reply_was_lost_as_a_success,
    a_wake_up_that_is_missed_while_disconnected_is_made_up_for,
    a_server_that_is_down_is_an_outage_and_the_same_broker_goes_on_after_it,
    a_worker_rides_out_a_restart_and_repeats_no_job,
}
