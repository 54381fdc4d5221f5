//! The database's CPU time for a message, while an old snapshot keeps every dead row.

use std::fs;

use laneq::tokio_postgres::{self, NoTls};
use laneq::{Broker, Message, Queue};
use laneq_benches::subjects::roomy_config;

use crate::cluster::{Cluster, new_schema};

const BEFORE: u64 = 20_000;
const MEASURED: u64 = 4000;
const ROUNDS: u64 = 8;

struct Case {
    server: Cluster,
    queue: Queue,
    groups: u64,
    sent: u64,
    _holder: tokio_postgres::Client,
}

impl Case {
    async fn start(groups: u64, has_old_snapshot: bool) -> Self {
        let server = crate::new_server();
        let broker = Broker::builder().schema(new_schema()).connect(server.url()).await.unwrap();
        let queue = broker.create_queue("bench", roomy_config()).await.unwrap();
        let (holder, connection) = tokio_postgres::connect(&server.url(), NoTls).await.unwrap();
        tokio::spawn(connection);
        if has_old_snapshot {
            holder.batch_execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1").await.unwrap();
        }
        let mut case = Self { server, queue, groups, sent: 0, _holder: holder };
        case.pass(BEFORE).await;
        case
    }

    /// Sends, receives and acks one message at a time. Returns the server's CPU time in seconds.
    async fn pass(&mut self, count: u64) -> f64 {
        let before = self.cpu_seconds();
        for number in self.sent..self.sent + count {
            let message = Message::new(vec![b'.'; 100]).group((number % self.groups).to_string());
            self.queue.send(message.dedup_id(number.to_string())).await.unwrap();
            self.queue.receive().await.unwrap().ack().await.unwrap();
        }
        self.sent += count;
        self.cpu_seconds() - before
    }

    /// Sums the main process, its children that have ended, and those that have not.
    fn cpu_seconds(&self) -> f64 {
        let pid = fs::read_to_string(self.server.file("data/postmaster.pid")).unwrap();
        let pid = pid.lines().next().unwrap();
        let ticks = |process: fs::DirEntry| {
            let stat = fs::read_to_string(process.path().join("stat")).ok()?;
            let fields = Vec::from_iter(stat.rsplit_once(") ")?.1.split(' '));
            let is_ours = process.file_name() == pid || fields[1] == pid;
            is_ours.then(|| {
                fields[11..15].iter().map(|ticks| ticks.parse::<f64>().unwrap()).sum::<f64>()
            })
        };
        fs::read_dir("/proc").unwrap().flatten().filter_map(ticks).sum::<f64>() / 100.0
    }
}

pub fn report() {
    crate::runtime().block_on(async {
        println!(
            "| Database CPU for a message, after {BEFORE} | No old snapshot | With one | Ratio |"
        );
        println!("|---|--:|--:|--:|");
        for groups in [1000, 10] {
            let mut cases = [Case::start(groups, false).await, Case::start(groups, true).await];
            let mut micros = [0.0; 2];
            for _ in 0..ROUNDS {
                for (case, micros) in cases.iter_mut().zip(&mut micros) {
                    *micros += case.pass(MEASURED / ROUNDS).await * 1e6 / MEASURED as f64;
                }
            }
            let [none, old] = micros;
            println!("| {groups} groups | {none:.0} µs | {old:.0} µs | {:.2}x |", old / none);
        }
    });
}
