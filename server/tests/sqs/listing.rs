//! `ListQueues` and `ListDeadLetterSourceQueues`.

use laneq::QueueConfig;

use crate::harness::*;

fn names(urls: &Value) -> String {
    let name = |url: &Value| text(url).rsplit('/').next().unwrap().to_owned();
    Vec::from_iter(items(urls).iter().map(name)).join(" ")
}

fn queues_are_listed_by_name_and_by_prefix(t: &Fixture) {
    assert_eq!(t.call("ListQueues", json!({})).ok(), json!({}));
    ["b", "ab.fifo", "Aa", "aa"].into_iter().for_each(|name| _ = t.create(name, json!({})));
    let list = |prefix| t.call("ListQueues", json!({ "QueueNamePrefix": prefix })).ok();
    assert_eq!(names(&list("")["QueueUrls"]), "Aa aa ab.fifo b");
    assert_eq!(names(&list("a")["QueueUrls"]), "aa ab.fifo");
    assert_eq!(list("c"), json!({}));
}

fn pages_miss_no_queue_while_others_come_and_go(t: &Fixture) {
    let [_, b, ..] = ["a", "b", "c", "d"].map(|name| t.create(name, json!({})));
    let first = t.call("ListQueues", json!({ "MaxResults": 2 })).ok();
    assert_eq!(names(&first["QueueUrls"]), "a b");
    b.call("DeleteQueue", json!({})).ok();
    let next = json!({ "MaxResults": 2, "NextToken": first["NextToken"] });
    let last = t.call("ListQueues", next).ok();
    assert_eq!((names(&last["QueueUrls"]), last.get("NextToken")), ("c d".into(), None));
}

fn a_page_has_1000_at_most_and_a_token_only_if_its_size_was_given(t: &Fixture) {
    let broker = t.broker();
    let create = |number| broker.create_queue(format!("q{number:04}"), QueueConfig::standard());
    wait(futures_util::future::try_join_all((0..=1000).map(create))).unwrap();
    let list = |input| t.call("ListQueues", input);
    let unasked = list(json!({})).ok();
    assert_eq!((items(&unasked["QueueUrls"]).len(), unasked.get("NextToken")), (1000, None));
    let token = list(json!({ "MaxResults": 1000 })).ok()["NextToken"].take();
    let last = list(json!({ "MaxResults": 1, "NextToken": token })).ok();
    assert_eq!(names(&last["QueueUrls"]), "q1000");

    list(json!({ "MaxResults": 0 })).refused(INVALID, "MaxResults");
    list(json!({ "MaxResults": 1001 })).refused(INVALID, "MaxResults");
    list(json!({ "MaxResults": 1, "NextToken": "?" })).refused(INVALID, "NextToken");
}

fn the_sources_of_a_dead_letter_queue_come_in_pages(t: &Fixture) {
    let (dead, other) = (t.create("dead", json!({})), t.create("other", json!({})));
    let list = |input| dead.call("ListDeadLetterSourceQueues", input).ok();
    assert_eq!(names(&list(json!({}))["queueUrls"]), "");
    let [_, _, b] = ["c", "a", "b"].map(|name| t.create(name, dead.as_target(1)));
    t.create("aa", other.as_target(1));

    let first = list(json!({ "MaxResults": 2 }));
    assert_eq!(names(&first["queueUrls"]), "a b");
    let last = list(json!({ "MaxResults": 2, "NextToken": first["NextToken"] }));
    assert_eq!((names(&last["queueUrls"]), last.get("NextToken")), ("c".into(), None));
    b.set(json!({ "RedrivePolicy": "" })).ok();
    assert_eq!(names(&list(json!({}))["queueUrls"]), "a c");
}

cases! {
    queues_are_listed_by_name_and_by_prefix,
    pages_miss_no_queue_while_others_come_and_go,
    a_page_has_1000_at_most_and_a_token_only_if_its_size_was_given,
    the_sources_of_a_dead_letter_queue_come_in_pages,
}
