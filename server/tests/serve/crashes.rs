//! `kill -9` under load, again and again on one directory.
//!
//! Each queue has producers that number the messages of their groups, and one consumer. A call that
//! a kill leaves unanswered may or may not have happened: a producer repeats it, with the same
//! deduplication IDs, and the consumer accepts both outcomes.
//!
//! `LANEQ_KILLS=500 cargo test -p laneq-server --test serve crashes -- --nocapture` runs more.

use std::collections::BTreeMap;
use std::io;
use std::net::SocketAddr;
use std::thread::{scope, sleep};
use std::time::Duration;

use serde_json::{Value, json};

use crate::client::{Connection, Request};
use crate::servers::{Home, wait_until};

const QUEUES: [&str; 2] = ["a.fifo", "b.fifo"];
const PRODUCERS_PER_QUEUE: usize = 2;
/// Many, because the leases of a killed receive block their groups for a second.
const GROUPS_PER_PRODUCER: usize = 24;
const CONFIG: &str = "queues = [
    { name = 'a.fifo', VisibilityTimeout = 1 },
    { name = 'b.fifo', VisibilityTimeout = 1 },
]";

struct Producer {
    queue: &'static str,
    /// Each with the count of its messages that the server has acknowledged.
    groups: Vec<(String, u64)>,
    /// Counts the batches that were acknowledged, and decides what the next one holds.
    turn: u64,
}

impl Producer {
    fn new(queue: &'static str, number: usize) -> Self {
        let groups = (0..GROUPS_PER_PRODUCER).map(|group| (format!("{number}-{group}"), 0));
        Self { queue, groups: groups.collect(), turn: 0 }
    }

    fn send(&mut self, connection: &mut Connection) -> io::Result<()> {
        let mut random = fastrand::Rng::with_seed(self.turn);
        let (group, sent) = &mut self.groups[random.usize(..GROUPS_PER_PRODUCER)];
        let count = random.u64(1..=3);
        let entries = (*sent + 1..=*sent + count).map(|number| {
            let (id, body) = (format!("{group}-{number}"), body(group, number));
            json!({ "Id": id, "MessageDeduplicationId": id, "MessageGroupId": group, "MessageBody": body })
        });
        let input = json!({ "QueueUrl": self.queue, "Entries": Value::from_iter(entries) });
        let reply = connection.call(&Request::json("SendMessageBatch", input))?.json();
        assert!(reply["Failed"].is_null(), "{reply}");
        *sent += count;
        self.turn += 1;
        Ok(())
    }
}

fn body(group: &str, number: u64) -> String {
    format!("{group} {number} {}", "x".repeat(number as usize * 97 % 2000))
}

#[derive(Default)]
struct Progress {
    /// The highest number that the consumer has asked to delete.
    handled: u64,
    /// The highest whose deletion was acknowledged.
    deleted: u64,
}

struct Consumer {
    queue: &'static str,
    groups: BTreeMap<String, Progress>,
}

impl Consumer {
    fn consume(&mut self, connection: &mut Connection) -> io::Result<()> {
        let input =
            json!({ "QueueUrl": self.queue, "MaxNumberOfMessages": 10, "WaitTimeSeconds": 1 });
        let reply = connection.call(&Request::json("ReceiveMessage", input))?.json();
        let Some(messages) = reply["Messages"].as_array() else { return Ok(()) };
        let places = self.check(messages);

        let entry = |(id, message): (usize, &Value)| json!({ "Id": id.to_string(), "ReceiptHandle": message["ReceiptHandle"] });
        let entries = Value::from_iter(messages.iter().enumerate().map(entry));
        let input = json!({ "QueueUrl": self.queue, "Entries": entries });
        let reply = connection.call(&Request::json("DeleteMessageBatch", input))?.json();
        // On a busy machine a lease can run out, and its delete is then refused.
        for entry in reply["Successful"].as_array().into_iter().flatten() {
            let (group, number) = places[entry["Id"].as_str().unwrap().parse::<usize>().unwrap()];
            let progress = self.groups.get_mut(group).unwrap();
            progress.deleted = progress.deleted.max(number);
        }
        Ok(())
    }

    /// Returns the group and the number of each message.
    fn check<'a>(&mut self, messages: &'a [Value]) -> Vec<(&'a str, u64)> {
        let mut places = Vec::new();
        for text in messages.iter().map(|message| message["Body"].as_str().unwrap()) {
            let mut words = text.split(' ');
            let (group, number) = (words.next().unwrap(), words.next().unwrap().parse().unwrap());
            assert_eq!(text, body(group, number));
            let Progress { handled, deleted } = self.groups.entry(group.into()).or_default();
            assert!(number > *deleted, "{group}: {number} came after {deleted} was deleted");
            assert!(number <= *handled + 1, "{group}: {number} came next after {handled}");
            let previous = places.iter().rfind(|(other, _)| *other == group);
            assert!(previous.is_none_or(|&(_, n)| number == n + 1), "{number} after {previous:?}");
            *handled = number.max(*handled);
            places.push((group, number));
        }
        places
    }
}

fn until_killed(address: SocketAddr, mut step: impl FnMut(&mut Connection) -> io::Result<()>) {
    if let Ok(mut connection) = Connection::open(address) {
        while step(&mut connection).is_ok() {}
    }
}

#[test]
fn nothing_acknowledged_is_lost_repeated_or_reordered() {
    let kills = std::env::var("LANEQ_KILLS").map_or(8, |kills| kills.parse().unwrap());
    let home = Home::new();
    home.write("c.toml", CONFIG);
    let numbers = 0..PRODUCERS_PER_QUEUE * QUEUES.len();
    let mut producers = Vec::from_iter(numbers.map(|n| Producer::new(QUEUES[n % QUEUES.len()], n)));
    let mut consumers = QUEUES.map(|queue| Consumer { queue, groups: BTreeMap::new() });

    for kill in 0..kills {
        let mut random = fastrand::Rng::with_seed(kill);
        // One kill in four is followed by another, around the time of the recovery.
        if kill % 4 == 3 {
            let mut recovering = home.command("--config c.toml").spawn().unwrap();
            sleep(Duration::from_micros(random.u64(..20_000)));
            recovering.kill().unwrap();
            recovering.wait().unwrap();
        }
        let server = home.serve("--config c.toml");
        let address = server.address;
        scope(|scope| {
            for producer in &mut producers {
                scope.spawn(move || until_killed(address, |c| producer.send(c)));
            }
            for consumer in &mut consumers {
                scope.spawn(move || until_killed(address, |c| consumer.consume(c)));
            }
            sleep(Duration::from_millis(random.u64(20..250)));
            drop(server);
        });
    }
    let deleted: u64 = consumers.iter().flat_map(|c| c.groups.values()).map(|g| g.deleted).sum();
    assert!(deleted > 0, "the kills met no load");

    let server = home.serve("--config c.toml");
    let connection = &mut Connection::open(server.address).unwrap();
    // This settles each one's batch that was in doubt.
    producers.iter_mut().for_each(|producer| producer.send(connection).unwrap());
    for consumer in &mut consumers {
        drain(consumer, connection);
        let sent = producers.iter().filter(|p| p.queue == consumer.queue).flat_map(|p| &p.groups);
        for (group, sent) in sent {
            assert_eq!(consumer.groups.get(group).map_or(0, |g| g.handled), *sent, "{group}");
        }
    }
    let sent: u64 = producers.iter().flat_map(|p| &p.groups).map(|(_, sent)| sent).sum();
    println!(
        "{kills} kills under load; {sent} messages, {deleted} of them deleted before the last"
    );
}

fn drain(consumer: &mut Consumer, connection: &mut Connection) {
    let mut left = u64::MAX;
    while left > 0 {
        wait_until("the queue shrinks", || {
            let counts = connection.call(&Request::attributes(consumer.queue)).unwrap().json();
            let count = |name| counts["Attributes"][name].as_str().unwrap().parse::<u64>().unwrap();
            let now = count("ApproximateNumberOfMessages")
                + count("ApproximateNumberOfMessagesNotVisible");
            if now > 0 {
                consumer.consume(connection).unwrap();
            }
            now < std::mem::replace(&mut left, now)
        });
    }
}
