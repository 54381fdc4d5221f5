//! All that can be seen of a store, as text that depends on no `Debug` of a struct.

use std::time::{SystemTime, UNIX_EPOCH};

use laneq::{FactStats, MessageState, Peeked, Queue, Replayed, TenantInfo, TenantQuery};

use crate::harness::{Store, name_in, name_of};

pub fn list(store: &Store) -> String {
    let mut lines = Vec::new();
    for queue in store.ok(store.broker.list_queues()) {
        let stats = store.ok(queue.stats());
        let (name, keys, groups) = (queue.name(), stats.window_keys, stats.paused_groups);
        lines.push(format!("{name}: {keys} keys, paused {}, {groups} paused groups", stats.paused));
        for message in store.peek(name) {
            lines.push(format!("  {}", name_of(&message)));
            lines
                .extend(describe(store, &queue, &message).iter().map(|fact| format!("    {fact}")));
        }
        let tenants = store.ok(queue.tenants(TenantQuery::new()));
        if tenants.iter().any(|tenant| tenant.has_own_config) {
            lines.extend(tenants.iter().map(describe_tenant));
        }
        if stats.history > 0 {
            lines.extend(store.replay(name).iter().flat_map(describe_acked));
        }
    }
    for facts in store.ok(store.broker.list_fact_stores()) {
        let FactStats { completed, in_progress, unfinished, .. } = store.ok(facts.stats());
        let name = facts.name();
        lines.push(format!(
            "{name}: {completed} completed, {in_progress} in progress, {unfinished} unfinished"
        ));
        for key in super::scene::COMPLETED {
            let fact = store.ok(facts.get(key)).unwrap();
            let (result, time) = (String::from_utf8_lossy(&fact.result), fact.completed_at);
            lines.push(format!("  {key}: {result:?}, completed {}", seconds(time)));
        }
    }
    lines.join("\n") + "\n"
}

fn describe_tenant(tenant: &TenantInfo) -> String {
    let TenantInfo { name, has_own_config, depth, backlog, limited, .. } = tenant;
    format!(
        "  tenant {name:?}: {depth} messages of {backlog} bytes, own settings {has_own_config}, limited {limited}"
    )
}

fn describe_acked(message: &Replayed) -> Vec<String> {
    let (id, sequence) = (message.id(), message.sequence());
    let (sent, acked) = (seconds(message.sent_at()), seconds(message.acked_at()));
    let (group, key, bytes) = (message.group(), message.dedup_id(), message.body().len());
    let mut lines = vec![
        format!("  {}, in the history", name_in(message.body())),
        format!("    {id}, sequence {sequence}, sent {sent}, acked {acked}"),
        format!("    group {group:?}, dedup ID {key:?}, {bytes} bytes"),
    ];
    lines.extend(message.tenant().map(|tenant| format!("    tenant {tenant:?}")));
    lines.extend(message.attributes().map(|(name, value)| format!("    {name} = {value:?}")));
    lines
}

fn seconds(time: SystemTime) -> u64 {
    time.duration_since(UNIX_EPOCH).unwrap().as_secs()
}

fn describe(store: &Store, queue: &Queue, message: &Peeked) -> Vec<String> {
    let (id, sequence, sent) = (message.id(), message.sequence(), seconds(message.sent_at()));
    let (group, key, bytes) = (message.group(), message.dedup_id(), message.body().len());
    let (count, attempts) = (message.receive_count(), message.attempts());
    let first = message.first_received_at().map(seconds);
    let mut facts = vec![
        format!("{id}, sequence {sequence}, sent {sent}"),
        format!("group {group:?}, dedup ID {key:?}, {bytes} bytes"),
        format!("{:?}, {count} receives, {attempts} attempts, first {first:?}", message.state()),
    ];
    facts.extend(message.tenant().map(|tenant| format!("tenant {tenant:?}")));
    if message.state() == MessageState::Scheduled {
        facts.push(format!("joins {:?}", store.ok(queue.status(id)).until.map(seconds)));
    }
    facts.extend(message.attributes().map(|(name, value)| format!("{name} = {value:?}")));
    // Only that there is one, unless it is the consumer's own, since the wording may change.
    facts.extend(message.last_error().map(|error| match error.contains("no stock") {
        true => "last failure: no stock".into(),
        false => "last failure: not the consumer's".into(),
    }));
    facts.extend(message.dead_letter().map(|letter| {
        let (source, count) = (&letter.source, letter.receive_count);
        let (sent, moved) = (seconds(letter.sent_at), seconds(letter.moved_at));
        let reason = letter.reason.as_ref().map(|reason| reason.contains("no stock"));
        format!("from {source} after {count} receives, sent {sent}, moved {moved}, {reason:?}")
    }));
    if let Ok(Some(group)) = store.run(queue.group(group))
        && let Some(head) = group.head.filter(|head| head.id == id)
    {
        let (blocked, age, retry) =
            (group.blocked, head.lease_age, head.blocked_until.map(seconds));
        facts.push(format!("head: blocked {blocked:?}, lease age {age:?}, retry {retry:?}"));
    }
    facts
}
