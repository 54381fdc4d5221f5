//! Commits that are slow, and queues that stay locked.

use std::time::SystemTime;

use tokio::task::JoinSet;

use crate::harness::*;

async fn a_receive_whose_commit_is_slow_gives_the_whole_lease_at_no_cost() -> Outcome {
    let (server, name) = (cluster::shared(), cluster::new_schema());
    let broker = Broker::builder().schema(&name).connect(server.url()).await?;
    let lease = Duration::from_secs(20);
    let config = QueueConfig::fifo().visibility_timeout(lease).hold_after(1);
    let queue = broker.create_queue("jobs", config).await?;
    queue.send(message("A1")).await?;
    server.sql(&format!(
        "CREATE FUNCTION {name}.slow() RETURNS trigger LANGUAGE plpgsql
         AS 'BEGIN PERFORM pg_sleep(0.8); RETURN NULL; END';
         CREATE CONSTRAINT TRIGGER slow AFTER UPDATE ON {name}.groups INITIALLY DEFERRED
         FOR EACH ROW EXECUTE FUNCTION {name}.slow()"
    ));
    let asked_at = SystemTime::now();
    let delivery = queue.receive().await?;
    let earliest_return = asked_at + Duration::from_millis(800);
    assert!(delivery.deadline().unwrap() >= earliest_return + lease);
    assert_eq!((delivery.receive_count(), delivery.attempts()), (1, 1));
    Ok(())
}

async fn calls_on_a_locked_queue_leave_connections_for_the_others() -> Outcome {
    let (server, schema) = (cluster::shared(), Schema::new());
    let url = format!("{}?application_name={}", server.url(), schema.name);
    let broker = Broker::builder().schema(&schema.name).connections(4).connect(url).await?;
    let locked = broker.create_queue("locked", QueueConfig::fifo()).await?;
    let other = broker.create_queue("other", QueueConfig::fifo()).await?;
    locked.send(message("A1")).await?;
    let blocker = client(&server.url()).await?;
    blocker.batch_execute(&format!("BEGIN; SELECT FROM {}.groups FOR UPDATE", schema.name)).await?;

    let pause = |queue: Queue| async move { queue.pause_group("A").await };
    let calls = JoinSet::from_iter(vec![locked; 50].into_iter().map(pause));
    let waiting = format!(
        "SELECT count(*) FROM pg_stat_activity
         WHERE application_name = '{}' AND wait_event_type = 'Lock'",
        schema.name
    );
    let mut most = 0;
    for _ in 0..20 {
        other.send(message("B1")).await?;
        most = server.sql(&waiting).parse::<u32>()?.max(most);
    }
    assert_eq!(most, 3);
    blocker.batch_execute("ROLLBACK").await?;
    Ok(calls.join_all().await.into_iter().collect::<Result<()>>()?)
}

cases! {
    a_receive_whose_commit_is_slow_gives_the_whole_lease_at_no_cost,
    calls_on_a_locked_queue_leave_connections_for_the_others,
}
