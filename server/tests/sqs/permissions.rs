//! `AddPermission`, `RemovePermission` and the `Policy` that they edit.

use crate::harness::*;

const ONE: &str = "111111111111";

fn add(queue: &Queue, label: &str, accounts: &[&str], actions: &[&str]) -> Reply {
    queue.call(
        "AddPermission",
        json!({ "Label": label, "AWSAccountIds": accounts, "Actions": actions }),
    )
}

fn remove(queue: &Queue, label: &str) -> Reply {
    queue.call("RemovePermission", json!({ "Label": label }))
}

fn each_permission_is_a_statement_of_the_policy(t: &Fixture) {
    let queue = t.standard();
    add(&queue, "one", &[ONE], &["SendMessage"]).ok();
    add(&queue, "two", &[ONE, "222222222222"], &["ReceiveMessage", "DeleteMessage"]).ok();
    let statement = |label, principals: Value, actions: Value| {
        json!({
            "Sid": label,
            "Effect": "Allow",
            "Principal": { "AWS": principals },
            "Action": actions,
            "Resource": queue.arn,
        })
    };
    let roots = ["arn:aws:iam::111111111111:root", "arn:aws:iam::222222222222:root"];
    let one = statement("one", json!(roots[0]), json!("SQS:SendMessage"));
    let two = statement("two", json!(roots), json!(["SQS:ReceiveMessage", "SQS:DeleteMessage"]));
    assert_eq!(queue.policy("Policy")["Version"], "2008-10-17");
    assert_eq!(queue.policy("Policy")["Statement"], json!([one, two]));

    remove(&queue, "one").ok();
    assert_eq!(queue.policy("Policy")["Statement"], json!([two]));
    remove(&queue, "two").ok();
    assert_eq!(queue.attributes().get("Policy"), None);
}

fn a_bad_permission_is_refused(t: &Fixture) {
    let queue = t.standard();
    add(&queue, "one", &[ONE], &["*"; 7]).ok();
    add(&queue, "one", &[ONE], &["*"]).refused(INVALID, "Already exists");
    add(&queue, "a b", &[ONE], &["*"]).refused(INVALID, "Label");
    add(&queue, "two", &["1"], &["*"]).refused(INVALID, "AWSAccountIds");
    add(&queue, "two", &[ONE], &[]).refused(MISSING, "Actions");
    add(&queue, "two", &[ONE], &["*"; 8]).refused("OverLimit", "7 actions");
    remove(&queue, "two").refused(INVALID, "can't find label");
}

fn a_policy_that_was_set_whole_keeps_its_own_statements(t: &Fixture) {
    let own = json!({ "Version": "2012-10-17", "Statement": { "Effect": "Deny" } });
    let queue = t.create("jobs", json!({ "Policy": own.to_string() }));
    t.create("jobs", json!({ "Policy": format!("{own:#}") }));
    assert_eq!(queue.policy("Policy"), own);
    add(&queue, "one", &[ONE], &["*"]).ok();
    remove(&queue, "one").ok();
    let kept = json!({ "Version": "2012-10-17", "Statement": [{ "Effect": "Deny" }] });
    assert_eq!(queue.policy("Policy"), kept);

    queue.set(json!({ "Policy": "[]" })).refused("InvalidAttributeValue", "Policy");
    queue.set(json!({ "Policy": "" })).ok();
    assert_eq!(queue.attributes().get("Policy"), None);
}

cases! {
    each_permission_is_a_statement_of_the_policy,
    a_bad_permission_is_refused,
    a_policy_that_was_set_whole_keeps_its_own_statements,
}
