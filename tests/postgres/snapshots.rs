//! Old snapshots, and the floors that keep scans short beside them.

use crate::harness::*;

/// Passes enough messages for the floors to be raised several times.
async fn churn(queue: &Queue, rounds: u32) -> Result<()> {
    for round in 0..rounds {
        let batch = (0..100).map(|group| Message::new("").group(format!("{round} {group}")));
        queue.send_batch(batch).await?.all_ok()?;
        queue.ack_batch(queue.receive_batch(100).await?).await?.all_ok()?;
    }
    simulation::quiesce(queue.broker()).await;
    Ok(())
}

fn ready_floor(server: &Cluster, schema: &Schema) -> u64 {
    server
        .sql(&format!("SELECT coalesce(max(ready), 0) FROM {}.floors", schema.name))
        .parse()
        .unwrap()
}

async fn a_receive_passes_few_of_the_dead_rows_that_an_old_snapshot_keeps() -> Outcome {
    let (schema, server) = (Schema::new(), Cluster::start("fsync = off\nautovacuum = off"));
    let queue = async || {
        schema.broker_at(&server.url()).await?.create_queue("jobs", QueueConfig::fifo()).await
    };
    let holder = client(&server.url()).await?;
    holder.batch_execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT txid_current()").await?;
    let sum = "SELECT sum(idx_tup_read) FROM pg_stat_user_indexes
               WHERE indexrelname IN ('groups_ready', 'counters_pkey')";
    let entries_read = |queue| reads_so_far(&server, queue, sum);
    let busy = queue().await?;
    churn(&busy, 100).await?;
    let before = entries_read(busy);

    let queue = queue().await?;
    for _ in 0..10 {
        queue.send(message("A1")).await?;
        queue.receive().await?.ack().await?;
    }
    assert_eq!(queue.totals().await?.acked, 10_010);
    let read = entries_read(queue) - before;
    assert!((10..10_000).contains(&read), "{read} entries, where each receive could read 10,000");
    Ok(())
}

async fn a_send_that_commits_long_after_its_turn_is_received_and_counted() -> Outcome {
    let (schema, server) = (Schema::new(), cluster::shared());
    let (queue, mut client) =
        (schema.queue(QueueConfig::fifo()).await?, client(&server.url()).await?);
    churn(&queue, 10).await?;
    let mut own = client.transaction().await?;
    queue.broker().transaction().send(&queue, message("A1")).apply_in(&mut own).await?;
    churn(&queue, 20).await?;
    let held_at = ready_floor(server, &schema);
    own.commit().await?;
    assert_eq!(queue.try_receive().await?.unwrap().body(), "A1");
    churn(&queue, 10).await?;
    assert_eq!(queue.totals().await?.sent, 4001);
    assert!(held_at > 0 && ready_floor(server, &schema) > held_at + 2000);
    Ok(())
}

async fn a_group_that_is_locked_or_waits_holds_the_floor_down() -> Outcome {
    let (schema, server) = (Schema::new(), cluster::shared());
    let (queue, locker) = (schema.queue(QueueConfig::fifo()).await?, client(&server.url()).await?);
    queue.send(message("A1")).await?;
    locker.batch_execute(&format!("BEGIN; SELECT FROM {}.groups FOR UPDATE", schema.name)).await?;
    churn(&queue, 20).await?;
    locker.batch_execute("ROLLBACK").await?;
    assert!(ready_floor(server, &schema) > 0);
    assert_eq!(queue.try_receive().await?.unwrap().body(), "A1");
    Ok(())
}

async fn busy_groups_get_new_keys_and_keep_all_their_state() -> Outcome {
    let (schema, server) = (Schema::new(), Cluster::start("fsync = off"));
    let queue = async || {
        schema.broker_at(&server.url()).await?.create_queue("jobs", QueueConfig::fifo()).await
    };
    let (idle, mut holder) = (queue().await?, client(&server.url()).await?);
    idle.send_batch(["F1", "F2"].map(message)).await?.all_ok()?;
    let in_flight = idle.receive().await?;
    idle.pause_group("P").await?;
    let builder =
        holder.build_transaction().isolation_level(tokio_postgres::IsolationLevel::RepeatableRead);
    let mut old = builder.start().await?;
    old.batch_execute("SELECT 1").await?;

    let epoch = || server.sql(&format!("SELECT epoch FROM {}.catalog", schema.name));
    let mut processes = tokio::task::JoinSet::new();
    for name in ["A1", "B1"] {
        let queue = queue().await?;
        processes.spawn(async move {
            for _ in 0..400 {
                queue.send(message(name)).await?;
                queue.receive().await?.ack().await?;
            }
            simulation::quiesce(queue.broker()).await;
            Ok::<(), Error>(())
        });
    }
    processes.join_all().await.into_iter().collect::<Result<()>>()?;
    assert_ne!(epoch(), "0");

    // The old snapshot shows the old keys, under which this would make a second row for a group.
    let send = idle.broker().transaction().send(&idle, message("Z1"));
    assert!(send.apply_in(&mut old).await.unwrap_err().is_outage());
    old.commit().await?;
    idle.send_batch(["F3", "P1"].map(message)).await?.all_ok()?;
    assert!(idle.try_receive().await?.is_none());
    in_flight.ack().await?;
    assert_eq!(idle.receive().await?.body(), "F2");
    assert_eq!((idle.purge().await?, idle.totals().await?.acked), (3, 801));
    idle.send(message("P2")).await?;
    assert_eq!((idle.try_receive().await?.is_none(), idle.stats().await?.groups), (true, 1));
    Ok(())
}

async fn the_doctor_names_an_old_snapshot() -> Outcome {
    let (schema, server) = (Schema::new(), Cluster::start("fsync = off"));
    // This role cannot see when another's transaction began, so the case need not wait a minute.
    server.sql("CREATE ROLE modest LOGIN; GRANT CREATE ON DATABASE postgres TO modest");
    let broker = schema.broker_at(&server.url().replace("laneq@", "modest@")).await?;
    let holder = client(&format!("{}?application_name=pg_dump", server.url())).await?;
    holder.batch_execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1").await?;
    assert_eq!(broker.report().await?.findings, []);
    server
        .sql("DO $$ BEGIN FOR n IN 1..10000 LOOP PERFORM txid_current(); COMMIT; END LOOP; END $$");
    let report = broker.report().await?;
    assert_eq!(
        Vec::from_iter(report.findings.iter().map(|one| one.kind)),
        [FindingKind::OldSnapshot]
    );
    assert!(report.findings[0].problem.contains("pg_dump"), "{}", report.findings[0]);
    assert!(report.to_prometheus().contains("laneq_findings{kind=\"old_snapshot\"} 1"));
    // A role that sees how young it is finds nothing wrong.
    assert_eq!(schema.broker_at(&server.url()).await?.report().await?.findings, []);
    holder.batch_execute("COMMIT").await?;
    assert_eq!(broker.report().await?.findings, []);
    Ok(())
}

cases! {
    a_receive_passes_few_of_the_dead_rows_that_an_old_snapshot_keeps,
    a_send_that_commits_long_after_its_turn_is_received_and_counted,
    a_group_that_is_locked_or_waits_holds_the_floor_down,
    busy_groups_get_new_keys_and_keep_all_their_state,
    the_doctor_names_an_old_snapshot,
}
