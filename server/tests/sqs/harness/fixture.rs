//! A server, its broker and their clock, made afresh for each case.

use std::cell::{Ref, RefCell};
use std::time::{Duration, Instant};

use laneq::{Broker, ManualClock};
use laneq_server::{Running, Server};
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use super::client::{Client, Pending, Protocol};
use super::http::WAIT_TIMEOUT;
use super::{Queue, Reply, Store, text};

/// What a manual clock shows at first, in seconds since 1970.
pub const START: u64 = 1_704_067_200;

pub struct Fixture {
    run: RefCell<Option<Run>>,
    runtime: Runtime,
    protocol: Protocol,
    clock: ManualClock,
    store: Store,
}

struct Run {
    client: Client,
    server: Running,
    broker: Broker,
}

impl Fixture {
    pub fn run(protocol: Protocol, store: Store, case: fn(&Self)) {
        let t = Self::start(protocol, store);
        case(&t);
        t.stop();
    }

    pub fn start(protocol: Protocol, store: Store) -> Self {
        // With one thread, the server takes requests up in the order in which they arrive.
        let mut runtime = tokio::runtime::Builder::new_multi_thread();
        let runtime = runtime.worker_threads(1).enable_all().build().unwrap();
        let t = Self { run: None.into(), runtime, protocol, clock: ManualClock::new(), store };
        t.serve(Server::new(), t.store.open(&t.clock));
        t
    }

    fn serve(&self, settings: Server, broker: Broker) {
        // However slow the machine, it must not close the client's connection as idle.
        let settings = settings.request_timeout(Duration::from_secs(3600));
        let server = self.runtime.block_on(settings.start(broker.clone())).unwrap();
        let client = Client::new(server.address(), self.protocol);
        self.run.replace(Some(Run { client, server, broker }));
    }

    fn stop(&self) -> Broker {
        let Run { server, broker, .. } = self.run.take().unwrap();
        self.runtime.block_on(server.shutdown());
        broker
    }

    pub fn restart(&self) {
        self.restart_as(Server::new());
    }

    pub fn restart_as(&self, settings: Server) {
        self.serve(settings, self.store.reopen(self.stop(), &self.clock));
    }

    pub fn broker(&self) -> Broker {
        self.run.borrow().as_ref().unwrap().broker.clone()
    }

    pub fn client(&self) -> Ref<'_, Client> {
        Ref::map(self.run.borrow(), |run| &run.as_ref().unwrap().client)
    }

    pub fn advance(&self, seconds: u64) {
        self.clock.advance(Duration::from_secs(seconds));
    }

    pub fn call(&self, action: &str, input: Value) -> Reply {
        self.client().call(action, &input)
    }

    /// Sends a request on a connection of its own, and does not wait for the reply.
    pub fn begin(&self, action: &str, input: Value) -> Pending {
        self.client().begin(action, &input)
    }

    /// Returns once the server has seen all that was sent or closed before.
    pub fn catch_up(&self) {
        // It can take one turn to accept a connection, and one to read from it.
        // With a database, each call on the broker takes one more.
        for _ in 0..if self.broker().is_shared() { 16 } else { 3 } {
            self.begin("ListQueues", json!({})).finish().ok();
            laneq::blocking::wait(laneq::simulation::quiesce(&self.broker()));
        }
    }

    /// A name that ends in `.fifo` makes a FIFO queue.
    #[track_caller]
    pub fn create(&self, name: &str, mut attributes: Value) -> Queue<'_> {
        if name.ends_with(".fifo") {
            attributes["FifoQueue"] = json!("true");
        }
        self.call("CreateQueue", json!({ "QueueName": name, "Attributes": attributes })).ok();
        self.queue(name)
    }

    #[track_caller]
    pub fn queue(&self, name: &str) -> Queue<'_> {
        let found = self.call("GetQueueUrl", json!({ "QueueName": name })).ok();
        let arn = format!("arn:aws:sqs:us-east-1:000000000000:{name}");
        Queue { t: self, url: text(&found["QueueUrl"]).to_owned(), arn }
    }

    pub fn fifo(&self) -> Queue<'_> {
        self.create("jobs.fifo", json!({}))
    }

    pub fn standard(&self) -> Queue<'_> {
        self.create("jobs", json!({}))
    }

    /// `jobs` and `dead`, with `suffix`. The first gives up on a message after `receives`.
    pub fn with_dead_letters(&self, suffix: &str, receives: u32) -> (Queue<'_>, Queue<'_>) {
        let dead = self.create(&format!("dead{suffix}"), json!({}));
        (self.create(&format!("jobs{suffix}"), dead.as_target(receives)), dead)
    }
}

/// For what the server does in the background, which no clock can hurry.
#[track_caller]
pub fn eventually(mut is_so: impl FnMut() -> bool) {
    let began = Instant::now();
    while !is_so() {
        assert!(began.elapsed() < WAIT_TIMEOUT, "it never happened");
        std::thread::sleep(Duration::from_millis(5));
    }
}
