//! A queue named `q` behind the admin router, and a directory for files.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use axum::extract::Request;
use axum::middleware::{Next, from_fn};
use futures_util::FutureExt;
use laneq::{Broker, ManualClock, PeekQuery, Queue, QueueConfig};
use laneq_server::Admin;
use serde_json::Value;
use tokio::runtime::Runtime;

use crate::harness::{Cli, LANEQ, Ran};

/// What becomes of the reply to a send that has been carried out.
pub enum Reply {
    Arrives,
    IsLost,
}

type Hook = Box<dyn FnMut(u32) -> Reply + Send>;

pub struct Rig {
    pub queue: Queue,
    pub clock: ManualClock,
    pub cli: Cli,
    hook: Arc<Mutex<(u32, Hook)>>,
    _runtime: Runtime,
}

/// In memory, nothing has to wait.
pub fn now<T>(future: impl Future<Output = T>) -> T {
    future.now_or_never().unwrap()
}

impl Rig {
    pub fn fifo() -> Self {
        Self::new(QueueConfig::fifo())
    }

    pub fn new(config: QueueConfig) -> Self {
        let clock = ManualClock::new();
        let broker = Broker::builder().clock(&clock).memory();
        let queue = now(broker.create_queue("q", config)).unwrap();
        let hook = Arc::new(Mutex::new((0, Box::new(|_| Reply::Arrives) as Hook)));
        let shared = hook.clone();
        let step_between = from_fn(move |request: Request, next: Next| {
            let hook = request.uri().path().ends_with("/send").then(|| shared.clone());
            next.run(request).inspect(|_| {
                let reply = hook.map(|hook| {
                    let (calls, hook) = &mut *hook.lock().unwrap();
                    *calls += 1;
                    hook(*calls)
                });
                if let Some(Reply::IsLost) = reply {
                    // This ends the task, and its connection with it.
                    std::panic::resume_unwind(Box::new(()));
                }
            })
        });
        let router = axum::Router::new()
            .fallback_service(Admin::new(broker).allow_anonymous())
            .layer(step_between);
        let runtime = Runtime::new().unwrap();
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        runtime.spawn(async { axum::serve(listener, router).await });
        let mut cli = Cli::directory();
        cli.variables = vec![("LANEQ_SERVER", url), ("TMPDIR", cli.path("").display().to_string())];
        Self { queue, clock, cli, hook, _runtime: runtime }
    }

    /// `hook` gets the number of the call, from 1.
    pub fn after_each_send(&self, hook: impl FnMut(u32) -> Reply + Send + 'static) {
        *self.hook.lock().unwrap() = (0, Box::new(hook));
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.cli.path(name);
        std::fs::write(&path, content).unwrap();
        path
    }

    pub fn send(&self, flags: &str) -> Ran {
        self.send_piped("", flags)
    }

    pub fn send_file(&self, name: &str, content: impl AsRef<[u8]>, flags: &str) -> Ran {
        self.write(name, content);
        self.send(&format!("--file {name} {flags}"))
    }

    pub fn send_piped(&self, content: &str, flags: &str) -> Ran {
        let arguments = ["send", "q"].into_iter().chain(flags.split_whitespace());
        Ran::of(self.cli.command(LANEQ).args(arguments), content.as_bytes())
    }

    /// Each as `GROUP ID BODY`, in the order of their sends.
    pub fn messages(&self) -> Vec<String> {
        let (mut all, mut after) = (Vec::new(), PeekQuery::new());
        loop {
            let page = now(self.queue.peek(after.limit(1000))).unwrap();
            let Some(last) = page.last() else { return all };
            after = PeekQuery::new().after(last.sequence());
            all.extend(page.iter().map(|message| {
                let (group, id) = (message.group(), message.dedup_id().unwrap_or("-"));
                format!("{group} {id} {}", str::from_utf8(message.body()).unwrap())
            }));
        }
    }
}

impl Ran {
    #[track_caller]
    pub fn ends(self, status: i32) -> Self {
        assert_eq!(self.status, status, "{}{}", self.out, self.err);
        self
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        let said = format!("{}{}", self.out, self.err);
        assert!(said.contains(text), "no {text:?} in {said}");
        self
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.out).unwrap()
    }
}
