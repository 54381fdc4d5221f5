//! An ack, a fact and sends inside the user's own transaction.

use futures_lite::future::{poll_once, zip};
use tokio_postgres::{Client, IsolationLevel};

use crate::harness::*;

struct Shop {
    schema: Schema,
    queue: Queue,
    client: Client,
}

impl Shop {
    async fn open() -> Result<Self, Box<dyn std::error::Error>> {
        let (schema, client) = (Schema::new(), client(&cluster::shared().url()).await?);
        let queue = schema.queue(QueueConfig::fifo()).await?;
        client.batch_execute("CREATE TEMPORARY TABLE effects (name text)").await?;
        Ok(Self { schema, queue, client })
    }
}

const EFFECT: &str = "INSERT INTO effects VALUES ('done')";

async fn effects(client: &Client) -> Result<i64, tokio_postgres::Error> {
    Ok(client.query_one("SELECT count(*) FROM effects", &[]).await?.get(0))
}

async fn all_of_it_commits_or_rolls_back_with_the_users_sql() -> Outcome {
    let Shop { queue, mut client, .. } = Shop::open().await?;
    let facts = queue.broker().create_fact_store("done", FactConfig::new()).await?;
    queue.send(message("A1")).await?;
    let delivery = queue.receive().await?;
    let ClaimOutcome::Claimed(claim) = facts.claim("k", Duration::from_secs(30)).await? else {
        panic!()
    };
    let work = queue.broker().transaction().ack(&queue, &delivery).complete(&claim, "receipt");
    let work = work.send(&queue, message("B1").dedup_id("x"));

    for (commits, left) in [(false, "A1"), (true, "B1")] {
        let mut database = client.transaction().await?;
        database.execute(EFFECT, &[]).await?;
        assert!(!work.apply_in(&mut database).await?[0].is_duplicate());
        assert_eq!(contents(&queue).await?, "A1");
        if commits {
            database.commit().await?
        } else {
            database.rollback().await?
        }
        assert_eq!(contents(&queue).await?, left);
        assert_eq!(
            (effects(&client).await?, facts.get("k").await?.is_some()),
            (commits.into(), commits)
        );
        assert_eq!(queue.totals().await?.acked, u64::from(commits));
    }
    Ok(())
}

async fn its_commit_wakes_receivers_in_every_process() -> Outcome {
    let Shop { schema, queue, mut client } = Shop::open().await?;
    let elsewhere = schema.queue(QueueConfig::fifo()).await?;
    for (receiving, name) in [(&queue, "A1"), (&elsewhere, "B1")] {
        let mut database = client.transaction().await?;
        queue.broker().transaction().send(&queue, message(name)).apply_in(&mut database).await?;
        let receiver = waiting_receiver(receiving).await;
        database.commit().await?;
        assert_eq!(receiver.await?.body(), name);
    }
    Ok(())
}

async fn a_refusal_changes_nothing_and_leaves_the_transaction_usable() -> Outcome {
    let Shop { schema, queue, mut client } = Shop::open().await?;
    queue.send(message("A1")).await?;
    let stalled = queue.receive().await?;
    schema.clock.advance(Duration::from_secs(30));
    let mut database = client.transaction().await?;
    let late = queue.broker().transaction().send(&queue, message("B1")).ack(&queue, &stalled);
    assert!(matches!(late.apply_in(&mut database).await, Err(Error::LeaseLost { .. })));
    // Its locks are gone too.
    queue.receive().await?.ack().await?;
    database.execute(EFFECT, &[]).await?;
    database.commit().await?;
    assert_eq!((effects(&client).await?, contents(&queue).await?), (1, String::new()));
    Ok(())
}

async fn a_call_that_is_dropped_at_any_point_leaves_nothing() -> Outcome {
    let Shop { queue, mut client, .. } = Shop::open().await?;
    let work = queue.broker().transaction().send(&queue, message("A1")).send(&queue, message("B1"));
    let mut outcomes = std::collections::BTreeSet::new();
    for polls in 1.. {
        let mut database = client.transaction().await?;
        let mut call = Box::pin(work.apply_in(&mut database));
        let mut is_done = false;
        for _ in 0..polls {
            is_done = is_done || poll_once(&mut call).await.transpose()?.is_some();
            queue.totals().await?;
        }
        drop(call);
        database.commit().await?;
        outcomes.insert(contents(&queue).await?);
        assert_eq!(queue.stats().await?.backlog == 0, queue.purge().await? == 0);
        if is_done {
            break;
        }
    }
    assert_eq!(Vec::from_iter(outcomes), ["", "A1 B1"]);
    Ok(())
}

async fn a_transaction_that_stays_open_stops_only_its_own_groups() -> Outcome {
    let Shop { queue, mut client, .. } = Shop::open().await?;
    let mut database = client.transaction().await?;
    queue.broker().transaction().send(&queue, message("A1")).apply_in(&mut database).await?;
    // More than share one transaction, or the pool has connections.
    let mut blocked = tokio::task::JoinSet::new();
    for queue in std::iter::repeat_n(queue.clone(), 40) {
        blocked.spawn(async move { queue.send(message("A2")).await.unwrap() });
    }
    for _ in 0..5 {
        queue.send(message("B1")).await?;
        queue.receive().await?.ack().await?;
    }
    assert!(blocked.try_join_next().is_none());
    database.commit().await?;
    blocked.join_all().await;
    assert_eq!(contents(&queue).await?, format!("A1{}", " A2".repeat(40)));
    Ok(())
}

async fn an_old_snapshot_is_told_to_try_again_and_breaks_no_rule() -> Outcome {
    let Shop { queue, mut client, .. } = Shop::open().await?;
    for (earlier, later) in [("A1", "A2"), ("B1", "C1")] {
        let builder = client.build_transaction().isolation_level(IsolationLevel::RepeatableRead);
        let mut database = builder.start().await?;
        database.execute(EFFECT, &[]).await?;
        queue.send(message(earlier).dedup_id(earlier)).await?;
        let repeat = queue.broker().transaction().send(&queue, message(later).dedup_id(earlier));
        let error = repeat.apply_in(&mut database).await.unwrap_err();
        assert!(matches!(error, Error::Unavailable { .. }), "{error}");
        database.commit().await?;
    }
    assert_eq!(contents(&queue).await?, "A1 B1");
    Ok(())
}

async fn an_old_snapshot_revives_no_group_and_no_queue() -> Outcome {
    let Shop { queue, mut client, .. } = Shop::open().await?;
    let send = queue.broker().transaction().send(&queue, message("A2"));
    queue.send(message("A1")).await?;
    for deletes_the_queue in [false, true] {
        let builder = client.build_transaction().isolation_level(IsolationLevel::RepeatableRead);
        let mut database = builder.start().await?;
        database.execute(EFFECT, &[]).await?;
        match deletes_the_queue {
            false => queue.receive().await?.ack().await?,
            true => queue.broker().delete_queue("jobs").await?,
        }
        match send.apply_in(&mut database).await {
            Err(error) => assert!(matches!(error, Error::Unavailable { .. }), "{error}"),
            // The server may come upon the group's new row first, and never see the old one.
            Ok(_) => {
                database.commit().await?;
                assert_eq!(queue.group("A").await?.unwrap().depth, 1);
            }
        }
    }
    Ok(())
}

async fn an_old_snapshot_waits_for_a_queue_without_locking_its_row() -> Outcome {
    let Shop { schema, queue, client: mut own } = Shop::open().await?;
    let (server, name) = (cluster::shared(), &schema.name);
    // A change of the queue takes the exclusive form of the advisory lock that a send shares.
    let send = queue.broker().transaction().send(&queue, message("A1"));
    let mut database = own.transaction().await?;
    send.apply_in(&mut database).await?;
    let key = "SELECT format('%s, %s', classid::int4, objid::int4) FROM pg_locks
               WHERE locktype = 'advisory' AND objsubid = 2 AND pid = pg_backend_pid()";
    let key: String = database.query_one(key, &[]).await?.get(0);
    database.rollback().await?;
    let change = client(&server.url()).await?;
    change.batch_execute(&format!("BEGIN; SELECT pg_advisory_xact_lock({key})")).await?;

    let builder = own.build_transaction().isolation_level(IsolationLevel::RepeatableRead);
    let mut database = builder.start().await?;
    let lock_the_row = async {
        let waiting = format!(
            "SELECT count(*) FROM pg_locks WHERE NOT granted AND (classid::int4, objid::int4) = ({key})"
        );
        eventually(async || server.sql(&waiting) == "1").await;
        let locked =
            change.batch_execute(&format!("SELECT FROM {name}.catalog FOR UPDATE NOWAIT")).await;
        locked.and(change.batch_execute("ROLLBACK").await)
    };
    let (sent, locked) =
        futures_lite::future::zip(send.apply_in(&mut database), lock_the_row).await;
    locked?;
    assert_eq!(sent?.len(), 1);
    Ok(())
}

async fn a_dead_letter_that_waits_for_a_lock_stops_no_other_timer() -> Outcome {
    let Shop { schema, queue: dead, mut client } = Shop::open().await?;
    let config = QueueConfig::fifo().dead_letter_after(1, "jobs");
    let source = dead.broker().create_queue("source", config).await?;
    source.send_batch(["A1", "B1"].map(message)).await?.all_ok()?;
    drop(source.receive_batch(2).await?);
    let mut database = client.transaction().await?;
    dead.broker().transaction().send(&dead, message("A0")).apply_in(&mut database).await?;
    schema.clock.advance(Duration::from_secs(30));
    assert_eq!(contents(&dead).await?, "B1");
    database.commit().await?;
    schema.clock.advance(Duration::from_secs(1));
    assert_eq!(contents(&dead).await?, "A0 B1 A1");
    Ok(())
}

async fn a_transaction_on_another_database_is_refused() -> Outcome {
    let (Shop { schema, queue, .. }, server) = (Shop::open().await?, cluster::shared());
    server.sql("CREATE DATABASE postgres_other");
    let url = format!("{}_other", server.url());
    let (mut client, send) =
        (client(&url).await?, queue.broker().transaction().send(&queue, message("A1")));
    let error = send.apply_in(&mut client.transaction().await?).await.unwrap_err().to_string();
    assert!(error.contains("use the database and the schema that the broker"), "{error}");
    // Even one that has a schema and a queue of the same names.
    schema.broker_at(&url).await?.create_queue("jobs", QueueConfig::fifo()).await?;
    let error = send.apply_in(&mut client.transaction().await?).await.unwrap_err().to_string();
    assert!(error.contains("not the schema that the broker connected to"), "{error}");

    let in_memory = Broker::memory().transaction();
    let error = in_memory.apply_in(&mut client.transaction().await?).await.unwrap_err();
    assert!(error.to_string().contains("not on PostgreSQL"), "{error}");
    Ok(())
}

async fn many_calls_in_one_transaction_take_no_more_locks_than_one() -> Outcome {
    let Shop { queue, mut client, .. } = Shop::open().await?;
    let (mut database, mut locks) = (client.transaction().await?, Vec::new());
    let count =
        "SELECT count(*) FROM pg_locks WHERE pid = pg_backend_pid() AND locktype = 'advisory'";
    for _ in 0..20 {
        queue.broker().transaction().send(&queue, message("A1")).apply_in(&mut database).await?;
        locks.push(database.query_one(count, &[]).await?.get::<_, i64>(0));
    }
    database.commit().await?;
    assert_eq!((locks, queue.stats().await?.visible), (vec![2; 20], 20));
    Ok(())
}

async fn a_group_that_is_made_while_a_repeated_ack_waits_is_received_with_it() -> Outcome {
    let Shop { schema, queue, client } = Shop::open().await?;
    let other = schema.queue(QueueConfig::fifo()).await?;
    // Groups are locked in the order of their keys, so each of the two is the one to wait for once.
    for (gone, kept) in [("A1", "B1"), ("B1", "A1")] {
        queue.send_batch([gone, kept].map(message)).await?.all_ok()?;
        let receipts = Vec::from_iter(queue.receive_batch(2).await?.iter().map(Delivery::receipt));
        queue.ack(&receipts[0]).await?;
        client
            .batch_execute(&format!("BEGIN; SELECT FROM {}.groups FOR UPDATE", schema.name))
            .await?;
        let options = ReceiveOptions::new().leading_run();
        let calls = zip(queue.ack_batch(&receipts), queue.receive_batch_with(5, options));
        let meanwhile = async {
            tokio::time::sleep(Duration::from_millis(50)).await;
            other.send_batch([gone, gone].map(message)).await.unwrap().all_ok().unwrap();
            client.batch_execute("ROLLBACK").await.unwrap();
        };
        let ((acked, received), ()) = zip(calls, meanwhile).await;
        acked?.all_ok()?;
        assert_eq!(queue.ack_batch(received?).await?.all_ok()?.len(), 2);
    }
    Ok(())
}

cases! {
    an_old_snapshot_waits_for_a_queue_without_locking_its_row,
    many_calls_in_one_transaction_take_no_more_locks_than_one,
    a_group_that_is_made_while_a_repeated_ack_waits_is_received_with_it,
    all_of_it_commits_or_rolls_back_with_the_users_sql,
    its_commit_wakes_receivers_in_every_process,
    a_refusal_changes_nothing_and_leaves_the_transaction_usable,
    a_call_that_is_dropped_at_any_point_leaves_nothing,
    a_transaction_that_stays_open_stops_only_its_own_groups,
    an_old_snapshot_is_told_to_try_again_and_breaks_no_rule,
    an_old_snapshot_revives_no_group_and_no_queue,
    a_dead_letter_that_waits_for_a_lock_stops_no_other_timer,
    a_transaction_on_another_database_is_refused,
}
