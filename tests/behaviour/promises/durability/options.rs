//! Tenants, schedules and removals of single messages survive a crash.

use crate::harness::*;

async fn a_tenant_keeps_its_settings_and_its_rate(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    let config =
        TenantConfig::new().weight(3).max_in_flight(4).rate(2, secs(60)).max_backlog_bytes(5000);
    queue.set_tenant("a", config.clone()).await?;
    queue.set_tenant("b", config.clone()).await?;
    queue.set_tenant("b", None).await?;
    queue.send_batch(["A1", "A2", "A3"].map(|name| message(name).tenant("a"))).await?.all_ok()?;
    assert_eq!(queue.consume().await?, "A1 A2");
    t.cut_power();
    let listed = queue.tenants(TenantQuery::new()).await?;
    assert_matches!(&listed[..], [a] if (&a.config, a.depth, a.limited) == (&config, 1, true));
    t.advance(secs(60)).await;
    assert_eq!(queue.consume().await?, "A3");
    Ok(())
}

async fn a_scheduled_message_joins_once(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    let sent = queue.send(message("A2").enqueue_at(t.now() + secs(10))).await?;
    queue.put("A1").await?;
    for _ in 0..3 {
        t.cut_power();
        t.advance(secs(5)).await;
    }
    let run = queue.take_runs().await?;
    assert_eq!((bodies(&run), run[1].id()), ("A1 A2".into(), sent.id()));
    Ok(())
}

async fn what_was_cancelled_superseded_or_retried_stays_so(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    let messages = [message("A1").delay(secs(60)), message("A2"), message("A3").supersede()];
    let sent = queue.send_batch(messages).await?.all_ok()?;
    queue.cancel(sent[1].id()).await?;
    queue.retry_now("A").await?;
    t.cut_power();
    queue.send(message("A4").supersede()).await?;
    t.cut_power();
    assert_eq!(queue.consume().await?, "A1 A4");
    Ok(())
}

cases! {
    needs a durable store:
    a_tenant_keeps_its_settings_and_its_rate,
    a_scheduled_message_joins_once,
    what_was_cancelled_superseded_or_retried_stays_so,
}
