//! The workload.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures_util::FutureExt;
use tokio::task::JoinSet;

use super::Options;
use super::client::Client;
use super::verifier::Verifier;

/// Messages and calls per second.
#[derive(Clone, Copy)]
pub(super) struct Rates {
    pub(super) messages: f64,
    /// Receives that found nothing are not counted.
    pub(super) calls: f64,
}

struct Caller<C> {
    client: C,
    verifier: Arc<Verifier>,
    /// The groups that only this caller sends to.
    groups: std::iter::Cycle<std::iter::StepBy<std::ops::Range<usize>>>,
    messages: u64,
    calls: u64,
}

pub(super) async fn run<C: Client>(
    options: &Options,
    connect: impl AsyncFn() -> Result<C>,
) -> Result<Rates> {
    let verifier = Arc::new(Verifier::new(options.groups, options.body_bytes));
    let (count, batch) = (options.connections as usize, options.batch as usize);
    let mut callers = Vec::new();
    for number in 0..count {
        let groups = (number..options.groups as usize).step_by(count).cycle();
        callers.push(Caller {
            client: connect().await?,
            verifier: verifier.clone(),
            groups,
            messages: 0,
            calls: 0,
        });
    }
    let share = options.backlog.div_ceil(count as u64);
    let callers = run_concurrently(callers, |caller| caller.fill(share, batch)).await?;

    let began = Instant::now();
    let until = began + Duration::from_secs_f64(options.seconds);
    let callers = run_concurrently(callers, |caller| caller.cycle(until, batch)).await?;
    let rate = |count: u64| count as f64 / began.elapsed().as_secs_f64();
    let messages = rate(callers.iter().map(|caller| caller.messages).sum());
    let calls = rate(callers.iter().map(|caller| caller.calls).sum());

    if C::KEEPS_MESSAGES {
        run_concurrently(callers, Caller::drain).await?;
        ensure!(verifier.outstanding() == 0, "{} messages were lost", verifier.outstanding());
    }
    Ok(Rates { messages, calls })
}

async fn run_concurrently<C: Client, F>(
    callers: Vec<Caller<C>>,
    work: impl Fn(Caller<C>) -> F,
) -> Result<Vec<Caller<C>>>
where
    F: Future<Output = Result<Caller<C>>> + Send + 'static,
{
    // The futures are boxed so that all phases share one instance of tokio's task code.
    let tasks = callers.into_iter().map(|caller| work(caller).boxed());
    JoinSet::from_iter(tasks).join_all().await.into_iter().collect()
}

impl<C: Client> Caller<C> {
    async fn fill(mut self, messages: u64, batch: usize) -> Result<Self> {
        for _ in 0..messages.div_ceil(batch as u64) {
            self.send(batch).await?;
        }
        Ok(Self { calls: 0, ..self })
    }

    /// Sends and receives equal numbers of messages, so that the backlog keeps its size.
    async fn cycle(mut self, until: Instant, batch: usize) -> Result<Self> {
        while Instant::now() < until {
            self.send(batch).await?;
            let mut owed = batch;
            while owed > 0 && Instant::now() < until {
                owed -= self.take(owed, true).await?;
            }
            // In memory, nothing else would let the other callers run.
            tokio::task::coop::consume_budget().await;
        }
        Ok(self)
    }

    /// Receives until nothing is ready. A caller that frees a group receives again, so no message
    /// is left behind.
    async fn drain(mut self) -> Result<Self> {
        while self.take(10, false).await? > 0 {}
        Ok(self)
    }

    async fn send(&mut self, batch: usize) -> Result<()> {
        let messages =
            self.groups.by_ref().take(batch).map(|group| self.verifier.next_message(group));
        let messages = messages.collect();
        self.calls += 1;
        self.client.send(messages).await
    }

    async fn take(&mut self, max: usize, waits: bool) -> Result<usize> {
        let received = self.client.receive(max, waits).await?;
        let count = received.len();
        if C::KEEPS_MESSAGES {
            received.iter().try_for_each(|message| self.verifier.check(C::body(message)))?;
        }
        if count > 0 {
            self.client.delete(received).await?;
            self.messages += count as u64;
            self.calls += 2;
        }
        Ok(count)
    }
}
