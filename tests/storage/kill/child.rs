//! The process that is killed: a producer for each group, and a few consumers.
//!
//! It prints `sent`, `duplicate`, `received` or `acked` after each reply, with the message's name
//! and its sequence number or receive count. A line is one short write, so it is never torn.

use std::ffi::OsString;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, panic, process, thread};

use laneq::blocking::Queue;
use laneq::{Broker, ManualClock, Message, QueueConfig};

use crate::harness::{name_of, sized, wait};

pub const GROUPS: [char; 8] = ['A', 'B', 'C', 'D', 'E', 'F', 'G', 'H'];
pub const OPENING: &str = "opening";
const CONSUMERS: usize = 6;

const DIRECTORY: &str = "LANEQ_KILL_CHILD_DIRECTORY";
const SYNCS_LAZILY: &str = "LANEQ_KILL_CHILD_SYNCS_LAZILY";
const FIRST_SENDS: &str = "LANEQ_KILL_CHILD_FIRST_SENDS";

pub struct Orders {
    pub directory: PathBuf,
    pub syncs_lazily: bool,
    /// The number at which each group's producer begins.
    pub first_sends: Vec<usize>,
}

impl Orders {
    pub fn to_environment(&self) -> [(&'static str, OsString); 3] {
        let first_sends = Vec::from_iter(self.first_sends.iter().map(usize::to_string));
        [
            (DIRECTORY, self.directory.clone().into()),
            (SYNCS_LAZILY, self.syncs_lazily.to_string().into()),
            (FIRST_SENDS, first_sends.join(" ").into()),
        ]
    }

    pub fn from_environment() -> Option<Self> {
        let first_sends = env::var(FIRST_SENDS).ok()?;
        Some(Self {
            directory: env::var_os(DIRECTORY)?.into(),
            syncs_lazily: env::var(SYNCS_LAZILY).ok()? == "true",
            first_sends: first_sends.split(' ').map(|number| number.parse().unwrap()).collect(),
        })
    }
}

/// Of many sizes, so that some bodies are in memory and some on disk.
pub fn numbered(group: char, number: usize) -> Message {
    sized(&format!("{group}{number}"), 20 + number * 397 % 1500)
}

/// Its clock stands still, so no lease or key runs out, however slow the machine is.
pub fn open(directory: &Path, sync_every: Option<Duration>) -> Queue {
    let settings = Broker::builder().clock(ManualClock::new()).sync_every(sync_every);
    let broker = wait(settings.segment_bytes(32 << 10).body_cache_bytes(16 << 10).open(directory));
    let config = QueueConfig::fifo().max_body_bytes(2000).max_backlog_bytes(200_000);
    wait(broker.unwrap().create_queue("jobs", config)).unwrap().into()
}

pub fn work_until_killed(orders: &Orders) -> ! {
    panic::set_hook(Box::new(|panic| {
        eprintln!("in the child: {panic}");
        process::exit(1);
    }));
    // On a line of its own, whatever the test runner has printed.
    println!("\n{OPENING}");
    let jobs = &open(&orders.directory, orders.syncs_lazily.then_some(Duration::from_millis(20)));
    thread::scope(|scope| {
        for (&group, &first) in GROUPS.iter().zip(&orders.first_sends) {
            scope.spawn(move || produce(jobs, group, first));
        }
        (0..CONSUMERS).for_each(|_| _ = scope.spawn(|| consume(jobs)));
        let _parent_has_gone = io::stdin().read(&mut [0]);
        process::exit(1)
    })
}

fn produce(jobs: &Queue, group: char, first: usize) {
    for number in first.. {
        let sent = jobs.send_wait(numbered(group, number)).unwrap();
        let event = if sent.is_duplicate() { "duplicate" } else { "sent" };
        report(event, &format!("{group}{number}"), sent.sequence());
    }
}

fn consume(jobs: &Queue) {
    loop {
        let delivery = jobs.receive().unwrap();
        let name = name_of(&delivery);
        report("received", &name, delivery.receive_count().into());
        delivery.ack().unwrap();
        report("acked", &name, delivery.sequence());
    }
}

fn report(event: &str, name: &str, figure: u64) {
    let line = format!("{event} {name} {figure}\n");
    print!("{line}");
}
