//! What samples hold from format 2 on: tenants, their rates, and every option of a message.

use laneq::{ManualClock, MessageQuery, QueueConfig, Status, TenantConfig};

use crate::harness::{Machine, Store, large, message, name_of, secs};

fn config() -> QueueConfig {
    QueueConfig::fifo()
        .dead_letter_queue("expired")
        .dead_letter_expired(true)
        .dedup_window(secs(9000))
        .keep_history(secs(40_000))
        .tenant_defaults(TenantConfig::new().weight(2).rate(1, secs(3000)))
}

fn acme() -> TenantConfig {
    TenantConfig::new().weight(3).max_in_flight(4).rate(50, secs(60)).max_backlog_bytes(6000)
}

/// Two messages join at once, and J1 is then acked. The tenant `busy` uses up its rate.
pub fn fill(machine: &Machine, store: &Store) {
    store.create("expired", QueueConfig::fifo());
    let (queue, now) = (store.create("shared", config()), machine.clock.now());
    store.ok(queue.set_tenant("acme", acme()));
    let first = [message("J1").tenant("acme").enqueue_at(now), message("B1").tenant("busy")];
    store.ok(queue.send_batch(first)).all_ok().unwrap();
    (0..2).for_each(|_| store.ok(store.ok(queue.receive()).ack()));
    let rest = [
        message("B2").tenant("busy"),
        message("J2").tenant("acme").enqueue_at(now),
        large("S1").tenant("acme").enqueue_at(now + secs(2000)),
        message("U1").tenant("acme").supersede(),
        message("B3").tenant("busy").expires_after(secs(1000)),
    ];
    store.ok(queue.send_batch(rest)).all_ok().unwrap();
}

/// Each option still does what it was set for.
pub fn check(store: &Store, clock: &ManualClock) {
    let queue = store.queue("shared");
    let drain = || {
        let deliveries = std::iter::from_fn(|| store.ok(queue.try_receive()));
        Vec::from_iter(deliveries.inspect(|one| store.ok(one.ack())).map(|one| name_of(&one)))
    };
    let status = |name| store.ok(queue.status(MessageQuery::dedup_id(name))).status;
    assert_eq!(store.ok(queue.config()), config());
    assert_eq!(store.ok(queue.tenant("acme")).config, acme());
    let joined = store.ok(queue.send(message("J1"))).id();
    assert_eq!(store.ok(queue.status(joined)).status, Status::Acked, "by the ID of its send");

    store.ok(queue.send(message("U2").tenant("acme").supersede()));
    assert_eq!(drain(), ["J2", "U2"]);
    clock.advance(secs(990));
    assert_eq!(status("B3"), Status::Waiting);
    clock.advance(secs(10));
    assert_eq!(status("B3"), Status::DeadLettered);
    // The first waits for its time, and the second for its tenant's rate.
    for due in ["S1", "B2"] {
        clock.advance(secs(990));
        assert!(drain().is_empty());
        clock.advance(secs(10));
        assert_eq!(drain(), [due]);
    }
}
