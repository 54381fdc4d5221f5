//! Scheduling, superseding, following, cancelling and retrying one message.

use serde_json::json;

use crate::harness::Cli;

const UUID: &str = "3f2b8c1e-7a44-4d0b-9c55-0e6f1a2b3c4d";

/// Returns the ID of the message.
fn send(cli: &Cli, flags: &str) -> String {
    cli.json(&format!("send jobs {flags}"))[0]["id"].as_str().unwrap().to_owned()
}

fn state(cli: &Cli, id: &str) -> String {
    let status = cli.run(&format!("status jobs {id} --json")).json();
    status["state"].as_str().unwrap().to_owned()
}

fn status_follows_a_message_through_its_states(cli: &Cli) {
    cli.ok("create dead");
    cli.ok("create jobs --hold-after 2 --dead-letter-queue dead --keep-history 1h");
    let first = send(cli, "A1 --group A");
    let second = send(cli, "A2 --group A --dedup-id second");
    let waiting = format!("waiting  group \"A\"  1 ahead\n  ID           {second}\n");
    for id in [&second, "second", "second --group A"] {
        assert_eq!(cli.ok(&format!("status jobs {id}")), waiting);
    }
    assert!(cli.ok("peek jobs").contains(&format!("  ID           {second}\n")));
    cli.run(&format!("status jobs {second} --group B")).ends(4).says("gone\n");
    cli.run(&format!("status jobs {second} --group B")).ends(4).says("leave out --group");
    cli.fails(&format!("cancel jobs {second} --group B -y"), 4, "is not in group \"B\"");
    cli.run("status jobs unknown").ends(4).says("was never sent");
    cli.fails("status jobs ''", 2, "1 to 1024 bytes");

    let receipt = cli.take("A1");
    assert_eq!(state(cli, &first), "in_flight");
    cli.ok(&format!("nack jobs {receipt} --delay 1h --reason refused"));
    cli.run(&format!("status jobs {first}")).says("backing off  until 2").says("error   refused");
    cli.ok("retry jobs --group A");
    cli.ok(&format!("nack jobs {}", cli.take("A1")));
    assert_eq!(state(cli, &first), "held");
    cli.ok("dead-letter jobs --group A -y");
    cli.ok("receive jobs --ack");
    assert_eq!([state(cli, &first), state(cli, "second")], ["dead_lettered", "acked"]);
    cli.fails(&format!("cancel jobs {first} -y"), 4, "is in the dead-letter queue");
    cli.fails("cancel jobs second -y", 4, "has been acked");
}

fn cancel_removes_one_message_that_is_not_in_flight(cli: &Cli) {
    cli.ok("create jobs");
    let [head, second] = ["A1", "A2"].map(|name| send(cli, &format!("{name} --group A")));
    let third = send(cli, &format!("A3 --group A --dedup-id {UUID}"));
    cli.put("A4");
    cli.take("A1");
    cli.fails(&format!("cancel jobs {head} -y"), 1, "is in flight");
    cli.fails(&format!("cancel jobs {second}"), 7, "for good? It is waiting.");
    assert_eq!(cli.json(&format!("cancel jobs {second} --group A -y")), [json!({ "count": 1 })]);
    cli.fails(&format!("cancel jobs {second} -y"), 4, "is not in the queue");

    assert_eq!(cli.json(&format!("status jobs {UUID}"))[0]["id"], third);
    let said = format!("Removed message {third} from group \"A\" of \"jobs\".\n");
    assert_eq!(cli.ok(&format!("cancel jobs {UUID} -y")), said);
    assert_eq!(cli.bodies("peek jobs"), "A1 A4");
}

fn a_standard_queue_has_status_and_cancel_but_no_retry(cli: &Cli) {
    cli.ok("create jobs --standard");
    for flags in ["plain", "labelled --group A", "later --at 1h"] {
        cli.ok(&format!("cancel jobs {} -y", send(cli, flags)));
    }
    assert_eq!(cli.bodies("peek jobs"), "");
    cli.fails("retry jobs --group A", 2, "only a FIFO queue has groups");
}

fn retry_ends_a_delay_once(cli: &Cli) {
    cli.ok("create jobs");
    let id = send(cli, "A1 --group A --delay 1h");
    assert_eq!(state(cli, &id), "delayed");
    assert_eq!(cli.json("retry jobs --group A"), [json!({ "count": 1 })]);
    assert!(cli.ok("retry jobs --group A").starts_with("Nothing changed"));
    cli.fails("retry jobs --group B", 4, "has no messages");
    cli.take("A1");
}

fn a_scheduled_message_blocks_nothing_and_is_counted(cli: &Cli) {
    cli.ok("create jobs");
    let id = send(cli, "A1 --group A --at 2h");
    send(cli, "A2 --group A --at 2020-01-01T00:00:00+02:00");
    assert_eq!(cli.bodies("receive jobs --ack -n 2"), "A2");
    assert_eq!([&cli.json("peek jobs")[0]["state"], &json!(state(cli, &id))], ["scheduled"; 2]);
    assert_eq!(cli.json("queues")[0]["queues"][0]["stats"]["scheduled"], 1);
    assert!(cli.ok("stats jobs").contains("  scheduled           1 message\n"));
    assert!(["queues", "stats"].iter().all(|line| cli.ok(line).contains("SCHEDULED")));
    cli.fails("delete jobs", 7, "with 1 message");
    cli.fails("purge jobs", 7, "Remove 1 message");
    cli.fails("purge jobs --group A", 7, "and any that are scheduled");
    assert_eq!(cli.json("purge jobs --group A -y"), [json!({ "count": 1 })]);
}

fn an_expired_message_can_go_to_the_dead_letter_queue(cli: &Cli) {
    cli.ok("create dead");
    cli.fails("create jobs --dead-letter-expired", 2, "--dead-letter-queue");
    let created = cli.json("create jobs --dead-letter-expired --dead-letter-queue dead");
    assert_eq!(created[0]["dead_letter_expired"], true);
    assert!(cli.ok("stats jobs").contains("  on expiry           dead-letter\n"));
    cli.ok("pause jobs");
    let id = send(cli, "A1 --group A --expires-after 1ms");
    // A directory's time passes only while it is open, which this wait keeps it.
    assert_eq!(cli.bodies("receive dead --wait 15s"), "A1");
    assert_eq!(state(cli, &id), "dead_lettered");
    let changed = cli.json("configure jobs --dead-letter-expired=false");
    assert_eq!(changed[0]["dead_letter_expired"], false);
}

cases! {
    status_follows_a_message_through_its_states,
    cancel_removes_one_message_that_is_not_in_flight,
    a_standard_queue_has_status_and_cancel_but_no_retry,
    retry_ends_a_delay_once,
    a_scheduled_message_blocks_nothing_and_is_counted,
    an_expired_message_can_go_to_the_dead_letter_queue,
}
