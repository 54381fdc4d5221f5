//! `TagQueue`, `UntagQueue` and `ListQueueTags`.

use crate::harness::*;

fn tags_are_given_overwritten_and_removed(t: &Fixture) {
    t.call("CreateQueue", json!({ "QueueName": "jobs", "tags": { "team": "a" } })).ok();
    let queue = t.queue("jobs");
    assert_eq!(queue.tags(), json!({ "team": "a" }));
    let more = json!({ "team": "b", "Team": "<é&>", "no value": "" });
    queue.call("TagQueue", json!({ "Tags": more })).ok();
    assert_eq!(queue.tags(), more);
    queue.call("UntagQueue", json!({ "TagKeys": ["Team", "no value", "unknown"] })).ok();
    assert_eq!(queue.tags(), json!({ "team": "b" }));
    queue.call("UntagQueue", json!({ "TagKeys": ["team"] })).ok();
    assert_eq!(queue.call("ListQueueTags", json!({})).ok(), json!({}));
}

fn the_limits_on_tags_are_exact(t: &Fixture) {
    let queue = t.standard();
    let tag = |tags: Value| queue.call("TagQueue", json!({ "Tags": tags }));
    let bad = [("k".repeat(129), "v".into()), ("k".into(), "v".repeat(257)), Default::default()];
    for (key, value) in bad {
        tag(json!({ key: value, "good": "v" })).refused(INVALID, "Tags");
    }
    tag(json!({})).refused(MISSING, "Tags");
    queue.call("UntagQueue", json!({})).refused(MISSING, "TagKeys");
    assert_eq!(queue.tags(), Value::Null);

    let longest = |number| (format!("{number:é>128}"), "é".repeat(256));
    tag((0..500).map(longest).collect()).ok();
    tag(json!({ "one more": "v" })).refused(INVALID, "Too many tags");
}

fn tagging_disturbs_no_attribute_key_or_lease(t: &Fixture) {
    let queue = t.fifo();
    queue.put("A1");
    let [message] = queue.take("A1");
    let before = queue.attributes();
    t.advance(1);
    queue.call("TagQueue", json!({ "Tags": { "Policy": "{}", "CreatedTimestamp": "1" } })).ok();
    queue.put("A1");
    assert_eq!(queue.attributes(), before);
    queue.delete(&message).ok();
}

cases! {
    tags_are_given_overwritten_and_removed,
    the_limits_on_tags_are_exact,
    tagging_disturbs_no_attribute_key_or_lease,
}
