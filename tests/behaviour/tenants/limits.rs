//! A tenant's limits.

use super::{TENANT_SIZE, of_tenant, tenant};
use crate::harness::*;

async fn a_tenant_at_its_limit_is_passed_over_at_no_cost(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo().hold_after(1)).await?;
    queue.set_tenant("a", tenant().max_in_flight(2)).await?;
    queue.put_for_tenants("a1 a2 a3 a4").await?;
    let busy = queue.receive_batch(10).await?;
    assert_eq!(bodies(&busy), "a1 a2");
    assert_eq!(queue.blocked("a3").await?, Some(Blocked::TenantLimited));
    let blocked = queue.groups(GroupQuery::new().blocked_only()).await?.groups;
    assert_eq!(blocked.len(), 4);
    queue.put_for_tenants("b1 b2 b3").await?;
    assert_eq!(queue.consume().await?, "b1 b2 b3");
    busy[1].ack().await?;
    assert_eq!(queue.blocked("a4").await?, None);
    assert_eq!(queue.consume().await?, "a3 a4");
    let totals = queue.totals().await?;
    assert_eq!((totals.received, totals.redelivered), (7, 0));
    Ok(())
}

async fn each_way_that_a_lease_ends_frees_its_slot_and_wakes_a_receiver(t: &Fixture) -> Outcome {
    let dead = t.broker().create_queue("dead", fifo()).await?;
    let config = fifo().dead_letter_queue(dead.name()).visibility_timeout(secs(10));
    let queue = t.queue(config.tenant_defaults(tenant().max_in_flight(1))).await?;
    queue.flood("a", 9).await?;
    let mut busy = queue.take("a1").await?;
    for way in 0..8 {
        let (waiting, group) = (t.waiting(queue.receive()).await, busy.group().to_owned());
        match way {
            0 => busy.ack().await?,
            1 => busy.nack_after(secs(1000)).await?,
            2 => t.advance(secs(10)).await,
            3 => _ = queue.revoke_lease(&group).await?,
            4 => _ = queue.purge_head(&group).await?,
            5 => _ = queue.purge_group(&group).await?,
            6 => _ = queue.dead_letter_head(&group).await?,
            _ => _ = t.transaction().ack(&queue, &busy).commit().await?,
        }
        busy = waiting.woken().await?;
        assert_eq!(text(&busy), format!("a{}", way + 2));
        assert_eq!(queue.offers().await?, "");
    }
    Ok(())
}

async fn a_late_extension_takes_no_tenant_past_its_limit(t: &Fixture) -> Outcome {
    let queue = t.queue(standard().tenant_defaults(tenant().max_in_flight(1))).await?;
    queue.flood("a", 2).await?;
    let late = queue.take("a1").await?;
    late.nack_after(secs(1000)).await?;
    let _busy = queue.take("a2").await?;
    assert!(matches!(late.extend(secs(10)).await, Err(Error::LeaseLost { .. })));
    assert_eq!(queue.tenant("a").await?.in_flight, 1);
    late.ack().await?;
    Ok(())
}

async fn a_leading_run_is_cut_to_the_limit(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo().tenant_defaults(tenant().max_in_flight(3))).await?;
    queue.put("A1 A2 A3 A4 B1 B2").await?;
    let run = queue.take_runs().await?;
    assert_eq!(bodies(&run), "A1 A2 A3", "messages with no tenant have the defaults too");
    run[1].ack().await?;
    assert_eq!(queue.offers().await?, "B1");
    assert_eq!(queue.tenant("").await?.in_flight, 3);
    Ok(())
}

async fn a_new_limit_counts_the_leases_that_there_are(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    queue.flood("a", 5).await?;
    let busy = queue.receive_batch(3).await?;
    queue.set_tenant("a", tenant().max_in_flight(2)).await?;
    busy[0].ack().await?;
    assert_eq!(queue.offers().await?, "");
    busy[1].ack().await?;
    assert_eq!(queue.offers().await?, "a4");
    Ok(())
}

async fn lifting_a_limit_wakes_a_receiver(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo().tenant_defaults(tenant().max_in_flight(1))).await?;
    queue.flood("a", 4).await?;
    drop(queue.take("a1").await?);
    let waiting = t.waiting(queue.receive()).await;
    queue.set_tenant("a", tenant().max_in_flight(2)).await?;
    assert_eq!(text(&*waiting.woken().await?), "a2");
    queue.set_tenant("a", None).await?;
    let waiting = t.waiting(queue.ready()).await;
    queue.update_config(|config| config.tenant_defaults(tenant())).await?;
    waiting.woken().await?;
    assert_eq!(queue.offers().await?, "a3 a4");
    Ok(())
}

async fn no_period_has_more_deliveries_than_the_rate(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    queue.set_tenant("a", tenant().rate(3, secs(10))).await?;
    queue.put_for_tenants("a1").await?;
    assert_eq!(queue.consume().await?, "a1");
    t.advance(secs(6)).await;
    queue.put_for_tenants("a2 a3 a4 a5 a6 a7").await?;
    assert_eq!(queue.consume().await?, "a2 a3");
    assert!(queue.tenant("a").await?.limited);
    let mut waiting = t.waiting(queue.receive()).await;
    t.advance(secs(4) - millis(1)).await;
    assert!(waiting.still_waits().await);
    t.advance(millis(1)).await;
    assert_eq!(text(&*waiting.woken().await?), "a4");
    assert_eq!(queue.consume().await?, "");
    t.advance(secs(6)).await;
    assert_eq!(queue.consume().await?, "a5 a6");
    Ok(())
}

async fn a_retry_counts_against_the_rate(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo().tenant_defaults(tenant().rate(2, secs(10)))).await?;
    queue.put_for_tenants("a1").await?;
    queue.fail("a1 a1").await?;
    assert_eq!(queue.blocked("a1").await?, Some(Blocked::TenantLimited));
    t.advance(secs(10)).await;
    assert_eq!(queue.consume().await?, "a1");
    Ok(())
}

async fn a_tenant_that_runs_empty_keeps_to_its_rate(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo().tenant_defaults(tenant().rate(1, secs(10)))).await?;
    queue.put_for_tenants("a1").await?;
    assert_eq!(queue.consume().await?, "a1");
    t.advance(secs(9)).await;
    queue.put_for_tenants("a2 b1").await?;
    assert_eq!(queue.consume().await?, "b1");
    t.advance(secs(1)).await;
    assert_eq!(queue.consume().await?, "a2");
    Ok(())
}

async fn a_full_tenant_refuses_only_its_own_sends(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    queue.set_tenant("a", tenant().max_backlog_bytes(2 * TENANT_SIZE)).await?;
    queue.put_for_tenants("a1 a2 b1 b2 b3").await?;
    let refusal = (Limit::TenantBacklog("a".into()), 2 * TENANT_SIZE);
    assert_eq!(full(queue.send(of_tenant("a3")).await), refusal);
    let too_large = Message::new(vec![0; 1000]).group("G").tenant("a");
    assert!(invalid(queue.send(too_large).await).contains("tenant \"a\" has room for at most"));

    let mut waiting = t.waiting(queue.send_wait(of_tenant("a3"))).await;
    queue.purge_group("b1").await?;
    assert!(waiting.still_waits().await);
    queue.purge_group("a2").await?;
    waiting.woken().await?;
    assert_eq!(queue.tenant("a").await?.backlog, 2 * TENANT_SIZE);
    Ok(())
}

async fn the_shared_tenant_can_be_full_too(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    queue.put("A1").await?;
    queue.set_tenant("", tenant().max_backlog_bytes(2 * SIZE)).await?;
    queue.put_for_tenants("a1 a2").await?;
    queue.put("B1").await?;
    assert_eq!(full(queue.send(message("C1")).await).0, Limit::TenantBacklog("".into()));
    let waiting = t.waiting(queue.send_wait(message("C1"))).await;
    queue.purge_group("A").await?;
    waiting.woken().await?;
    Ok(())
}

async fn a_transaction_that_a_tenant_refuses_counts_nothing(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo().tenant_defaults(tenant().max_backlog_bytes(TENANT_SIZE))).await?;
    let sends = t.transaction().send(&queue, of_tenant("b1")).send(&queue, of_tenant("a1"));
    let refused = sends.send(&queue, of_tenant("a2")).commit().await;
    assert_eq!(full(refused).0, Limit::TenantBacklog("a".into()));
    assert_eq!(queue.tenants(TenantQuery::new()).await?, []);
    queue.put_for_tenants("a1 b1").await?;
    Ok(())
}

async fn bad_values_are_refused_by_name(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    for (config, expected) in [
        (tenant().weight(0), "weight"),
        (tenant().weight(limits::TENANT_WEIGHT + 1), "1 to 1000"),
        (tenant().max_in_flight(0), "max_in_flight"),
        (tenant().max_backlog_bytes(0), "max_backlog_bytes"),
        (tenant().rate(0, secs(1)), "deliveries of the rate"),
        (tenant().rate(1, secs(0)), "period of the rate"),
        (tenant().rate(1, Duration::MAX), "3650 days"),
    ] {
        assert!(invalid(queue.set_tenant("a", config.clone()).await).contains(expected));
        assert!(
            invalid(queue.reconfigure(fifo().tenant_defaults(config)).await).contains(expected)
        );
    }
    let long = "a".repeat(limits::TENANT_BYTES + 1);
    assert!(invalid(queue.set_tenant(&long, tenant()).await).contains("1 to 1024 bytes"));
    assert!(invalid(queue.tenants(TenantQuery::new().limit(0)).await).contains("limit"));
    for name in ["", &long] {
        let refused = queue.send(message("A1").tenant(name)).await.unwrap_err();
        assert!(refused.to_string().contains("tenant"));
        assert_eq!(refused.into_message().get_tenant(), Some(name));
    }
    queue.send(message("A1").tenant(&long[1..])).await?;
    assert_eq!(queue.take("A1").await?.tenant(), Some(&long[1..]));
    Ok(())
}

cases! {
    a_tenant_at_its_limit_is_passed_over_at_no_cost,
    each_way_that_a_lease_ends_frees_its_slot_and_wakes_a_receiver,
    a_late_extension_takes_no_tenant_past_its_limit,
    a_leading_run_is_cut_to_the_limit,
    a_new_limit_counts_the_leases_that_there_are,
    lifting_a_limit_wakes_a_receiver,
    no_period_has_more_deliveries_than_the_rate,
    a_retry_counts_against_the_rate,
    a_tenant_that_runs_empty_keeps_to_its_rate,
    a_full_tenant_refuses_only_its_own_sends,
    the_shared_tenant_can_be_full_too,
    a_transaction_that_a_tenant_refuses_counts_nothing,
    bad_values_are_refused_by_name,
}
