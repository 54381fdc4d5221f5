//! The list of tenants.

use super::{TENANT_SIZE, tenant};
use crate::harness::*;

async fn names(queue: &Queue, query: TenantQuery) -> Outcome<Vec<String>> {
    Ok(queue.tenants(query).await?.into_iter().map(|tenant| tenant.name).collect())
}

async fn a_tenant_shows_its_settings_depth_leases_and_age(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo().tenant_defaults(tenant().weight(2))).await?;
    queue.set_tenant("b", tenant().max_in_flight(7)).await?;
    queue.put_for_tenants("a1").await?;
    t.advance(secs(3)).await;
    queue.put_for_tenants("a2 a3").await?;
    drop(queue.take("a1").await?);
    let listed = queue.tenants(TenantQuery::new()).await?;
    let [a, b] = &listed[..] else { panic!("{listed:?}") };
    assert_eq!((a.depth, a.backlog, a.in_flight), (3, 3 * TENANT_SIZE, 1));
    assert_eq!((a.oldest_age, a.limited), (Some(secs(3)), false));
    assert_eq!((&a.config, a.has_own_config), (&tenant().weight(2), false));
    assert_eq!((b.depth, b.oldest_age), (0, None));
    assert_eq!((&b.config, b.has_own_config), (&tenant().max_in_flight(7), true));
    assert_eq!(queue.tenant("a").await?, *a);
    assert_eq!(queue.tenant("unknown").await?.config, tenant().weight(2));
    Ok(())
}

async fn pages_follow_the_names(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    queue.put_for_tenants("d1 b1 e1 a1").await?;
    queue.set_tenant("c", tenant()).await?;
    queue.put("X1").await?;
    let page = || TenantQuery::new().limit(2);
    assert_eq!(names(&queue, page()).await?, ["", "a"]);
    assert_eq!(names(&queue, page().after("a")).await?, ["b", "c"]);
    assert_eq!(names(&queue, page().after("d")).await?, ["e"]);
    assert_eq!(queue.tenant("").await?.backlog, SIZE);
    Ok(())
}

async fn a_tenant_with_no_messages_and_no_settings_is_forgotten(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo().retention(secs(60))).await?;
    queue.put_for_tenants("a1 b1 c1 d1").await?;
    queue.set_tenant("e", tenant()).await?;
    queue.take("a1").await?.ack().await?;
    queue.purge_group("b1").await?;
    assert_eq!(names(&queue, TenantQuery::new()).await?, ["c", "d", "e"]);
    queue.set_tenant("e", None).await?;
    t.advance(secs(60)).await;
    assert_eq!(queue.tenants(TenantQuery::new()).await?, []);
    Ok(())
}

async fn a_purge_keeps_the_settings_and_a_deletion_does_not(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    queue.set_tenant("a", tenant().max_in_flight(1)).await?;
    queue.put_for_tenants("a1 a2 b1").await?;
    drop(queue.take("a1").await?);
    queue.purge().await?;
    assert_eq!(names(&queue, TenantQuery::new()).await?, ["a"]);
    queue.put_for_tenants("a3 a4").await?;
    assert_eq!(queue.offers().await?, "a3");
    t.broker().delete_queue("jobs").await?;
    assert_eq!(t.queue(fifo()).await?.tenants(TenantQuery::new()).await?, []);
    Ok(())
}

cases! {
    a_tenant_shows_its_settings_depth_leases_and_age,
    pages_follow_the_names,
    a_tenant_with_no_messages_and_no_settings_is_forgotten,
    a_purge_keeps_the_settings_and_a_deletion_does_not,
}
