//! Tenants that several brokers serve at once.

use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;

use tokio::task::JoinSet;
use tokio_postgres::IsolationLevel;

use crate::harness::*;

const SECOND: Duration = Duration::from_secs(1);

/// The message `a1` is the first of tenant `a`, and is alone in its group.
fn of_tenant(name: &str) -> Message {
    Message::new(name.to_owned()).group(name).tenant(&name[..1])
}

async fn flood(queue: &Queue, tenant: &str, count: u32) -> Result<()> {
    let messages = (1..=count).map(|number| of_tenant(&format!("{tenant}{number}")));
    queue.send_batch(messages).await?.all_ok()?;
    Ok(())
}

async fn at_once(queue: &Queue, most: usize) -> Result<Vec<Delivery>> {
    queue.receive_batch_with(most, ReceiveOptions::new().wait(Duration::ZERO)).await
}

/// The brokers never poll, so a place or a wake-up that is lost leaves the case hanging.
async fn max_in_flight_holds_and_nothing_is_stranded_while_brokers_send_and_ack() -> Outcome {
    const EACH: u32 = 150;
    let config = QueueConfig::fifo().tenant_defaults(TenantConfig::new().max_in_flight(2));
    let (schema, mut receivers) = (Schema::new(), JoinSet::new());
    let busy = Arc::new([const { AtomicU32::new(0) }; 3]);
    let (done, mut acks) = tokio::sync::mpsc::unbounded_channel();
    for _ in 0..4 {
        let queue = schema.queue(config.clone()).await?;
        for queue in [queue.clone(), queue] {
            let (busy, done) = (busy.clone(), done.clone());
            receivers.spawn(async move {
                loop {
                    let delivery = queue.receive().await.unwrap();
                    let of_tenant = &busy[usize::from(delivery.body()[0] - b'a')];
                    let others = of_tenant.fetch_add(1, SeqCst);
                    tokio::time::sleep(Duration::from_millis(2)).await;
                    of_tenant.fetch_sub(1, SeqCst);
                    delivery.ack().await.unwrap();
                    done.send(others + 1).unwrap();
                }
            });
        }
    }
    let queue = schema.queue(config).await?;
    for number in 0..EACH {
        queue.send(of_tenant(&format!("a{number}"))).await?;
        queue.send(of_tenant(&format!("b{number}"))).await?;
        queue.send(Message::new("c").group(number.to_string())).await?;
    }
    for _ in 0..3 * EACH {
        assert!(acks.recv().await.unwrap() <= 2);
    }
    let totals = queue.totals().await?;
    assert_eq!((totals.received, totals.acked), (450, 450));
    assert_eq!(queue.tenants(TenantQuery::new()).await?, []);
    Ok(())
}

async fn a_tenant_that_empties_while_others_send_to_it_keeps_its_place() -> Outcome {
    let (schema, mut processes) = (Schema::new(), JoinSet::new());
    for process in 0..4 {
        let queue = schema.queue(QueueConfig::standard()).await?;
        processes.spawn(async move {
            for round in 0..150 {
                queue.send(message(["A", "B"][(process + round) % 2])).await?;
                queue.receive().await?.ack().await?;
            }
            Ok::<(), Error>(())
        });
    }
    processes.join_all().await.into_iter().collect::<Result<()>>()?;
    assert_eq!(schema.queue(QueueConfig::standard()).await?.totals().await?.acked, 600);
    Ok(())
}

async fn brokers_that_race_get_exactly_the_rate_between_them() -> Outcome {
    let (schema, mut queues) = (Schema::new(), Vec::new());
    for _ in 0..4 {
        queues.push(schema.queue(QueueConfig::fifo()).await?);
    }
    queues[0].set_tenant("a", TenantConfig::new().rate(25, SECOND)).await?;
    flood(&queues[1], "a", 200).await?;
    for _ in 0..4 {
        let take_all = async |queue: Queue| {
            let mut taken = 0;
            while let batch @ [_, ..] = &at_once(&queue, 2).await.unwrap()[..] {
                taken += queue.ack_batch(batch).await.unwrap().all_ok().unwrap().len();
            }
            taken
        };
        let taken = JoinSet::from_iter(queues.iter().cloned().map(take_all)).join_all().await;
        assert_eq!(taken.iter().sum::<usize>(), 25, "{taken:?}");
        schema.clock.advance(SECOND);
    }
    Ok(())
}

async fn whatever_lifts_a_limit_wakes_a_receiver_in_another_process() -> Outcome {
    let schema = Schema::new();
    let (here, there) =
        (schema.queue(QueueConfig::fifo()).await?, schema.queue(QueueConfig::fifo()).await?);
    here.set_tenant("a", TenantConfig::new().max_in_flight(1).rate(2, SECOND)).await?;
    flood(&here, "a", 4).await?;
    let first = here.receive().await?;

    let receiver = waiting_receiver(&there).await;
    first.ack().await?;
    receiver.await?.ack().await?;

    let receiver = waiting_receiver(&there).await;
    schema.clock.advance(SECOND);
    assert_eq!(receiver.await?.body(), "a3");

    let receiver = waiting_receiver(&there).await;
    here.set_tenant("a", None).await?;
    assert_eq!(receiver.await?.body(), "a4");
    Ok(())
}

async fn those_who_wait_for_a_limited_tenant_ask_the_database_nothing() -> Outcome {
    let (schema, proxy) = (Schema::new(), Proxy::to(cluster::shared().port));
    let config = QueueConfig::fifo().tenant_defaults(TenantConfig::new().max_in_flight(1));
    let queue = schema.broker_at(&proxy.url()).await?.create_queue("jobs", config).await?;
    let messages = [of_tenant("a1"), of_tenant("a2"), message("X1"), message("Y1")];
    queue.send_batch(messages).await?.all_ok()?;
    let busy = at_once(&queue, 4).await?;
    assert_eq!(busy.len(), 2);
    let (one, other) = (queue.clone(), queue.clone());
    let ready = tokio::spawn(async move { one.ready().await });
    let receiver = tokio::spawn(async move { other.receive().await });
    eventually(async || {
        proxy.take_round_trips();
        tokio::time::sleep(SECOND / 2).await;
        proxy.take_round_trips() == 0
    })
    .await;
    assert!(!ready.is_finished() && !receiver.is_finished());
    queue.ack_batch(&busy).await?.all_ok()?;
    let _busy = receiver.await??;
    Ok(ready.await??)
}

async fn a_transaction_of_the_users_blocks_no_other_group_of_its_tenant() -> Outcome {
    let (schema, mut client) = (Schema::new(), client(&cluster::shared().url()).await?);
    let queue = schema.queue(QueueConfig::fifo()).await?;
    queue.set_tenant("a", TenantConfig::new().max_in_flight(1)).await?;
    for level in [IsolationLevel::ReadCommitted, IsolationLevel::RepeatableRead] {
        queue.send(of_tenant("a1")).await?;
        let mut own = client.build_transaction().isolation_level(level).start().await?;
        let late = of_tenant("a2").enqueue_at(schema.clock.now());
        queue.broker().transaction().send(&queue, late).apply_in(&mut own).await?;
        queue.send(of_tenant("a3")).await?;
        for name in ["a1", "a3"] {
            let delivery = queue.try_receive().await?.unwrap();
            assert_eq!(delivery.body(), name);
            delivery.ack().await?;
        }
        let receiver = waiting_receiver(&queue).await;
        own.commit().await?;
        receiver.await?.ack().await?;
    }
    assert_eq!((queue.totals().await?.acked, queue.tenant("a").await?.backlog), (6, 0));
    Ok(())
}

/// Each send under an old snapshot adds a place in the ring, since it cannot trust those that it sees.
async fn sends_under_old_snapshots_earn_a_tenant_no_more_turns() -> Outcome {
    let (schema, mut client) = (Schema::new(), client(&cluster::shared().url()).await?);
    let queue = schema.queue(QueueConfig::fifo()).await?;
    for name in ["a1", "a2", "a3", "a4"] {
        let builder = client.build_transaction().isolation_level(IsolationLevel::RepeatableRead);
        let mut own = builder.start().await?;
        queue.broker().transaction().send(&queue, of_tenant(name)).apply_in(&mut own).await?;
        own.commit().await?;
    }
    flood(&queue, "b", 2).await?;
    for name in ["a1", "b1", "a2", "b2", "a3", "a4"] {
        assert_eq!(queue.try_receive().await?.unwrap().body(), name);
    }
    Ok(())
}

async fn a_tenant_with_no_messages_and_no_settings_soon_has_no_rows() -> Outcome {
    let (server, name) = (cluster::shared(), cluster::new_schema());
    let broker = Broker::builder().schema(&name).connect(server.url()).await?;
    let config = QueueConfig::standard().tenant_defaults(TenantConfig::new().rate(9, SECOND));
    let queue = broker.create_queue("jobs", config).await?;
    let messages = (0..300).map(|number| Message::new("").group(number.to_string()));
    queue.send_batch(messages).await?.all_ok()?;
    let tables = ["tenants", "tenant_sizes", "places"];
    let rows = tables.map(|table| format!("(SELECT count(*) FROM {name}.{table})")).join(" + ");
    assert_ne!(server.sql(&format!("SELECT {rows}")), "0");
    assert_eq!(queue.ack_batch(queue.receive_batch(300).await?).await?.all_ok()?.len(), 300);
    eventually(async || server.sql(&format!("SELECT {rows}")) == "0").await;
    Ok(())
}

async fn a_turn_reads_few_rows_however_many_tenants_and_groups_there_are() -> Outcome {
    let (schema, server) = (Schema::new(), Cluster::start("fsync = off\nautovacuum = off"));
    let config = QueueConfig::fifo().tenant_defaults(TenantConfig::new().max_in_flight(5));
    let connect =
        async || schema.broker_at(&server.url()).await?.create_queue("jobs", config.clone()).await;
    let sum = "SELECT sum(idx_tup_read) FROM pg_stat_user_indexes";
    let queue = connect().await?;
    flood(&queue, "a", 5000).await?;
    let small = |number: u32| Message::new("").group(number.to_string()).tenant(number.to_string());
    queue.send_batch((0..5000).map(small)).await?.all_ok()?;
    simulation::quiesce(queue.broker()).await;
    let before = reads_so_far(&server, queue, sum);

    let queue = connect().await?;
    for number in 0..10 {
        queue.send(small(number * 500)).await?;
        let delivery = queue.receive().await?;
        assert_eq!(delivery.tenant() == Some("a"), number == 0);
        delivery.ack().await?;
    }
    let read = reads_so_far(&server, queue, sum) - before;
    assert!((10..2500).contains(&read), "{read} entries, where one scan would read 5,000");
    Ok(())
}

cases! {
    max_in_flight_holds_and_nothing_is_stranded_while_brokers_send_and_ack,
    a_tenant_that_empties_while_others_send_to_it_keeps_its_place,
    brokers_that_race_get_exactly_the_rate_between_them,
    whatever_lifts_a_limit_wakes_a_receiver_in_another_process,
    those_who_wait_for_a_limited_tenant_ask_the_database_nothing,
    a_transaction_of_the_users_blocks_no_other_group_of_its_tenant,
    sends_under_old_snapshots_earn_a_tenant_no_more_turns,
    a_tenant_with_no_messages_and_no_settings_soon_has_no_rows,
    a_turn_reads_few_rows_however_many_tenants_and_groups_there_are,
}
