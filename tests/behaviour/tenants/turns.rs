//! Whose turn it is.

use super::{of_tenant, tenant};
use crate::harness::*;

/// The bodies in `served` that belong to one tenant.
fn share<'a>(served: &'a str, tenant: &str) -> Vec<&'a str> {
    served.split(' ').filter(|name| name.starts_with(tenant)).collect()
}

/// Receives one batch, so that no reopening falls between its turns.
async fn next(queue: &Queue, count: usize) -> Outcome<String> {
    Ok(bodies(&queue.receive_batch(count).await?))
}

async fn a_tenant_with_many_groups_does_not_crowd_out_the_others(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    queue.flood("a", 200).await?;
    queue.put_for_tenants("b1 b2 c1 c2").await?;
    let served = next(&queue, 6).await?;
    for (tenant, expected) in [("a", ["a1", "a2"]), ("b", ["b1", "b2"]), ("c", ["c1", "c2"])] {
        assert_eq!(share(&served, tenant), expected, "{served}");
    }
    assert_eq!(next(&queue, 3).await?, "a3 a4 a5");
    Ok(())
}

async fn single_receives_take_turns_too(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    queue.put_for_tenants("a1 a2 a3 a4 b1 b2").await?;
    assert_eq!(queue.consume().await?, "a1 b1 a2 b2 a3 a4");
    Ok(())
}

async fn turns_follow_the_weights(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo().tenant_defaults(tenant().weight(2))).await?;
    queue.set_tenant("a", tenant().weight(5)).await?;
    queue.set_tenant("c", tenant()).await?;
    for name in ["a", "b", "c"] {
        queue.flood(name, 40).await?;
    }
    let served = next(&queue, 32).await?;
    assert_eq!(["a", "b", "c"].map(|name| share(&served, name).len()), [20, 8, 4], "{served}");
    Ok(())
}

async fn messages_with_no_tenant_share_one(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    queue.put("V1 W1 X1 Y1 Z1").await?;
    queue.flood("a", 5).await?;
    let served = next(&queue, 4).await?;
    assert_eq!(share(&served, "a"), ["a1", "a2"], "{served}");
    assert!(served.contains("V1") && served.contains("W1"), "{served}");
    Ok(())
}

async fn an_idle_tenant_saves_up_nothing(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    queue.set_tenant("b", tenant()).await?;
    queue.put_for_tenants("b0").await?;
    queue.flood("a", 40).await?;
    next(&queue, 21).await?;
    queue.flood("b", 20).await?;
    let served = next(&queue, 10).await?;
    assert_eq!(share(&served, "b").len(), 5, "{served}");
    Ok(())
}

async fn on_a_standard_queue_the_group_is_the_tenant_unless_one_is_named(t: &Fixture) -> Outcome {
    let queue = t.queue(standard()).await?;
    queue.put("A1 A2 A3 B1 B2").await?;
    queue.send(message("B3").tenant("A")).await?;
    assert_eq!(queue.tenant("A").await?.depth, 4);
    assert_eq!(queue.consume().await?, "A1 B1 A2 B2 A3 B3");
    Ok(())
}

async fn a_group_belongs_to_the_tenant_of_its_head(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    queue.set_tenant("a", tenant().max_in_flight(1)).await?;
    queue.put_for_tenants("a1").await?;
    let _busy = queue.take("a1").await?;
    let first = queue.send(message("G1").tenant("a")).await?;
    for (name, tenant) in [("G2", "b"), ("G3", "b"), ("G4", "a")] {
        queue.send(message(name).tenant(tenant)).await?;
    }
    assert_eq!(queue.offers().await?, "");
    assert!(queue.cancel(first.id()).await?);
    assert_eq!(queue.group("G").await?.unwrap().head.unwrap().tenant.as_deref(), Some("b"));
    let run = queue.take_runs().await?;
    assert_eq!(bodies(&run), "G2 G3", "a run ends at another tenant's message");
    queue.ack_batch(&run).await?.all_ok()?;
    assert_eq!(queue.blocked("G").await?, Some(Blocked::TenantLimited));
    Ok(())
}

async fn a_tenant_stays_with_its_message_through_a_move_and_a_replay(t: &Fixture) -> Outcome {
    let (queue, dead) = t.with_dead_letters(1).await?;
    queue.update_config(|config| config.keep_history(secs(60))).await?;
    queue.send(of_tenant("a1")).await?;
    queue.fail("a1").await?;
    assert_eq!((queue.tenant("a").await?.depth, dead.tenant("a").await?.depth), (0, 1));
    dead.redrive(Redrive::all()).await?;
    let delivery = queue.take("a1").await?;
    assert_eq!(delivery.tenant(), Some("a"));
    delivery.ack().await?;
    queue.replay_into(ReplayQuery::new(), &queue).await?;
    assert_eq!(queue.take("a1").await?.tenant(), Some("a"));
    Ok(())
}

cases! {
    a_tenant_with_many_groups_does_not_crowd_out_the_others,
    single_receives_take_turns_too,
    turns_follow_the_weights,
    messages_with_no_tenant_share_one,
    an_idle_tenant_saves_up_nothing,
    on_a_standard_queue_the_group_is_the_tenant_unless_one_is_named,
    a_group_belongs_to_the_tenant_of_its_head,
    a_tenant_stays_with_its_message_through_a_move_and_a_replay,
}
