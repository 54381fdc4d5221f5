//! Three processes at work while they, their connections and their database fail.
//!
//! `LANEQ_FAULT_ROUNDS` sets how often each fault strikes.

mod history;
mod process;

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};

use self::history::{History, Order};
use crate::harness::*;

fn rounds(default: u64) -> u64 {
    std::env::var("LANEQ_FAULT_ROUNDS").map_or(default, |rounds| rounds.parse().unwrap())
}

struct Process(Child, Option<JoinHandle<()>>);

impl Drop for Process {
    fn drop(&mut self) {
        self.0.kill().unwrap();
        self.0.wait().unwrap();
        self.1.take().unwrap().join().unwrap();
    }
}

struct Trial {
    url: String,
    history: Arc<Mutex<History>>,
    processes: Vec<Process>,
}

impl Trial {
    /// The processes reach `server` at `url`.
    async fn start(server: &Cluster, url: String) -> Result<Self> {
        let broker = Broker::connect(server.url()).await?;
        let config = QueueConfig::fifo().dedup_window(Duration::from_secs(24 * 3600));
        let config =
            config.visibility_timeout(Duration::from_millis(700)).max_backlog_bytes(20_000);
        broker.create_queue("orders", config).await?;
        broker.create_queue("audit", QueueConfig::fifo()).await?;
        server.sql("CREATE TABLE effects (name bytea)");
        let mut trial = Self { url, history: Arc::default(), processes: Vec::new() };
        (0..3).for_each(|_| trial.add_process());
        trial.progress().await;
        Ok(trial)
    }

    fn add_process(&mut self) {
        let starts = self.history.lock().unwrap().starts().map(|start| start.to_string());
        let mut command = Command::new(std::env::current_exe().unwrap());
        command.args(["--exact", "faults::process::child", "--ignored", "--nocapture"]);
        command.env("LANEQ_URL", &self.url).env("LANEQ_STARTS", starts.join(" "));
        let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
        let (output, history) =
            (BufReader::new(child.stdout.take().unwrap()), self.history.clone());
        let read =
            move || output.lines().for_each(|line| history.lock().unwrap().note(&line.unwrap()));
        self.processes.push(Process(child, Some(thread::spawn(read))));
    }

    /// Waits until some more orders have been acked.
    async fn progress(&mut self) {
        let acks = || self.history.lock().unwrap().acks();
        let goal = acks() + 60;
        while acks() < goal {
            for process in &mut self.processes {
                assert_eq!(process.0.try_wait().unwrap(), None, "a process has failed");
            }
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    }

    async fn check(mut self, server: &Cluster) -> Result<History, Box<dyn std::error::Error>> {
        self.processes.clear();
        while server.sql("SELECT count(*) FROM pg_stat_activity WHERE datname = 'postgres' AND usename = 'laneq'") != "1" {}
        let (broker, history) =
            (Broker::connect(server.url()).await?, self.history.lock().unwrap().clone());
        let all =
            async |name| broker.queue(name).await?.peek(PeekQuery::new().limit(usize::MAX)).await;
        let (done, waiting) = (all("audit").await?, all("orders").await?);
        let text = |message: &Peeked| String::from_utf8_lossy(message.body()).into_owned();
        let order = |message: &Peeked| -> Order {
            let text = text(message);
            let (stream, number) = text.split_once(' ').unwrap();
            (stream.parse().unwrap(), number.parse().unwrap())
        };
        history.check(
            &Vec::from_iter(done.iter().map(order)),
            &Vec::from_iter(waiting.iter().map(order)),
        )?;

        let with_sql = done.iter().filter(|copy| copy.attribute("with_sql") == Some(&true.into()));
        let mut expected = Vec::from_iter(with_sql.map(text));
        expected.sort();
        let effects = server.sql("SELECT convert_from(name, 'UTF8') FROM effects ORDER BY name");
        assert!(
            !expected.is_empty() && effects == expected.join("\n"),
            "an effect is lost or repeated"
        );

        let stats = broker.queue("orders").await?.stats().await?;
        let (done, waiting) = (done.len() as u64, waiting.len() as u64);
        assert_eq!((stats.totals.acked, stats.messages()), (done, waiting));
        assert_eq!((stats.totals.sent, stats.window_keys), (done + waiting, done + waiting));
        println!(
            "{done} done once, {} redeliveries, {} outages, {} of them with an unknown outcome",
            history.redeliveries(),
            history.outages,
            history.unknown_outcomes,
        );
        Ok(history)
    }
}

async fn processes_are_killed() -> Outcome {
    let (server, mut random) = (Cluster::start(""), fastrand::Rng::with_seed(1));
    let mut trial = Trial::start(&server, server.url()).await?;
    for _ in 0..rounds(8) {
        drop(trial.processes.remove(random.usize(..3)));
        trial.add_process();
        trial.progress().await;
    }
    trial.progress().await;
    assert_eq!(trial.check(&server).await?.outages, 0);
    Ok(())
}

async fn connections_are_cut() -> Outcome {
    let server = Cluster::start("");
    let proxy = Proxy::to(server.port);
    let mut trial = Trial::start(&server, proxy.url()).await?;
    for round in 0..rounds(8) {
        match round % 4 {
            0 => proxy.cut_all(),
            1 => drop(server.sql(
                "SELECT pg_terminate_backend(pid) FROM pg_stat_activity
                 WHERE datname = 'postgres' AND pid <> pg_backend_pid()",
            )),
            // The name of an attribute, which only the commit of an order carries.
            kind => {
                let unknown = || trial.history.lock().unwrap().unknown_outcomes;
                let before = unknown();
                while unknown() == before {
                    proxy.cut_at(
                        "with_sql",
                        if kind == 2 { Cut::BeforeRequest } else { Cut::BeforeReply },
                    );
                    tokio::time::sleep(Duration::from_millis(50)).await;
                }
            }
        }
        trial.progress().await;
    }
    trial.check(&server).await.map(drop)
}

async fn the_database_crashes_and_restarts() -> Outcome {
    let server = Cluster::start("");
    let mut trial = Trial::start(&server, server.url()).await?;
    for round in 0..rounds(2) {
        if round % 2 == 0 {
            server.crash()
        } else {
            server.control(&["stop", "-m", "fast"])
        }
        server.resume();
        trial.progress().await;
    }
    assert!(trial.check(&server).await?.outages > 0);
    Ok(())
}

async fn a_synchronous_standby_is_promoted() -> Outcome {
    let primary = Cluster::start("");
    let standby = primary.synchronous_standby();
    let url =
        format!("postgres://laneq@127.0.0.1:{},127.0.0.1:{}/postgres", standby.port, primary.port);
    let mut trial = Trial::start(&primary, url).await?;
    primary.crash();
    standby.control(&["promote"]);
    trial.progress().await;
    trial.progress().await;
    assert!(trial.check(&standby).await?.outages > 0);
    Ok(())
}

cases! {
    processes_are_killed,
    connections_are_cut,
    the_database_crashes_and_restarts,
    a_synchronous_standby_is_promoted,
}
