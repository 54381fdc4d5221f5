//! Fair queues, and the attribute that names a tenant.

use laneq::TenantConfig;

use crate::harness::*;

fn attribute(value: Value) -> Value {
    json!({ "MessageAttributes": { "laneq.tenant": value } })
}

fn of(tenant: &str) -> Value {
    attribute(json!({ "DataType": "String", "StringValue": tenant }))
}

fn set_tenant(t: &Fixture, queue: &str, tenant: &str, config: TenantConfig) {
    wait(wait(t.broker().queue(queue)).unwrap().set_tenant(tenant, config)).unwrap();
}

fn a_quiet_group_of_a_standard_queue_does_not_wait_behind_a_noisy_one(t: &Fixture) {
    let queue = t.standard();
    queue.put("N1 N2 N3 N4 N5 N6 Q1 Q2");
    assert_eq!(queue.offers(), "N1 Q1 N2 Q2 N3 N4 N5 N6");
}

fn the_attribute_names_the_tenant_whatever_the_group(t: &Fixture) {
    for queue in [t.fifo(), t.standard()] {
        for (name, tenant) in [("A1", "busy"), ("B1", "busy"), ("C1", "busy"), ("D1", "quiet")] {
            queue.send(name, of(tenant)).ok();
        }
        let [_, quiet, _, _] = queue.take("A1 D1 B1 C1");
        assert_eq!(quiet["MessageAttributes"], of("quiet")["MessageAttributes"]);
    }
}

fn a_tenant_at_its_limit_is_passed_over(t: &Fixture) {
    let queue = t.fifo();
    set_tenant(t, "jobs.fifo", "acme", TenantConfig::new().max_in_flight(1));
    for name in ["A1", "A2", "B1"] {
        queue.send(name, of("acme")).ok();
    }
    let [first] = queue.take("A1");
    queue.put("C1");
    assert_eq!(queue.offers(), "C1");
    queue.delete(&first).ok();
    assert_eq!(queue.offers(), "B1");
}

fn a_bad_tenant_is_refused(t: &Fixture) {
    let queue = t.fifo();
    for bad in [
        of(&"x".repeat(1025)),
        attribute(json!({ "DataType": "Number", "StringValue": "7" })),
        attribute(json!({ "DataType": "Binary", "BinaryValue": "YQ==" })),
    ] {
        queue.send("A1", bad).refused(INVALID, "must be a String of 1 to 1024 bytes");
    }
    queue.send("A1", of("")).refused(INVALID, "non-empty");
    queue.send("A1", of(&"x".repeat(1024))).ok();
    assert_eq!(queue.counts(), [1, 0, 0]);
}

fn a_full_tenant_is_refused_alone(t: &Fixture) {
    let queue = t.standard();
    set_tenant(t, "jobs", "A", TenantConfig::new().max_backlog_bytes(300));
    queue.put("A1");
    queue.send("A2", json!({})).refused("OverLimit", "`laneq tenant`");
    let entries = ["A2", "B1"]
        .map(|name| json!({ "Id": name, "MessageBody": name, "MessageGroupId": name[..1] }));
    let batch = queue.call("SendMessageBatch", json!({ "Entries": entries })).ok();
    assert_eq!([&batch["Failed"][0]["Code"], &batch["Successful"][0]["Id"]], ["OverLimit", "B1"]);
    assert_eq!(batch["Failed"][0]["SenderFault"], false);
}

cases! {
    a_quiet_group_of_a_standard_queue_does_not_wait_behind_a_noisy_one,
    the_attribute_names_the_tenant_whatever_the_group,
    a_tenant_at_its_limit_is_passed_over,
    a_bad_tenant_is_refused,
    a_full_tenant_is_refused_alone,
}
