//! The pipeline: a reader, producers, one queue and consumers.
//!
//! ```text
//! rows ─▶ reader ─▶ producers ─▶ queue ─▶ consumers
//!           │       (retry some)          (fail and abandon some)
//!           └──── expects ─▶ checker ◀─ completed ────┘
//! ```

use std::fmt;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::time::{Duration, Instant};

use laneq::{Broker, DedupScope, Error, Message, Nack, Queue, QueueConfig};
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use crate::Result;
use crate::check::Checker;
use crate::input::Row;
use crate::report::{Faults, Report};

const RETRY_ONE_IN: u64 = 20;
const FAIL_ONE_IN: u64 = 100;
const ABANDON_ONE_IN: u64 = 2_000;

#[derive(Clone, Copy)]
pub struct Plan {
    pub producers: u16,
    pub consumers: u16,
    pub seed: u64,
    /// IDs come from the data, so a repeat can be anywhere in it.
    pub natural_ids: bool,
}

impl Plan {
    fn config(self) -> QueueConfig {
        let config = QueueConfig::fifo()
            // Very short, because a group waits this long each time that a row is abandoned.
            .visibility_timeout(Duration::from_millis(20))
            // However large the file, producers wait rather than queue more than this.
            .max_backlog_bytes(8 << 20)
            .dedup_scope(DedupScope::Group);
        if self.natural_ids {
            config.dedup_window(laneq::limits::DURATION).max_window_bytes(u64::MAX)
        } else {
            config
        }
    }

    /// A number below `sides`, always the same for one seed and subject.
    fn roll(self, sides: u64, subject: impl Hash) -> u64 {
        let mut hasher = DefaultHasher::new();
        (self.seed, sides, subject).hash(&mut hasher);
        hasher.finish() % sides
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} producers, {} consumers", self.producers, self.consumers)
    }
}

pub async fn run(rows: impl Iterator<Item = Result<Row>>, plan: Plan) -> Result<Report> {
    let broker = Broker::memory();
    let queue = broker.create_queue("events", plan.config()).await?;
    let checker = Arc::new(Checker::default());
    let started = Instant::now();

    let mut consumers = JoinSet::new();
    for _ in 0..plan.consumers {
        consumers.spawn(consume(queue.clone(), checker.clone(), plan));
    }
    let mut producers = JoinSet::new();
    let mut inboxes = Vec::new();
    for _ in 0..plan.producers {
        let (inbox, messages) = mpsc::channel(256);
        producers.spawn(produce(queue.clone(), messages, plan));
        inboxes.push(inbox);
    }

    for row in rows {
        let row = row?;
        let id = row.id.clone().unwrap_or_else(|| row.line.to_string());
        let message = Message::new(checker.expect(&row)).group(&row.group).dedup_id(id);
        // A queue keeps the order in which sends arrive, so a group must have a single producer.
        let producer = plan.roll(plan.producers.into(), &row.group) as usize;
        if inboxes[producer].send((row.line, message)).await.is_err() {
            break; // The producer has failed, and says why below.
        }
    }
    drop(inboxes);

    let mut faults = Faults::default();
    for retries in producers.join_all().await {
        faults.retries += retries?;
    }
    // Consumers finish what is left, and then get `Error::Drained`.
    queue.close().await?;
    for consumer in consumers.join_all().await {
        faults += consumer?;
    }

    let elapsed = started.elapsed();
    Ok(Report { verdict: checker.verdict(), faults, totals: queue.totals().await?, elapsed })
}

/// Sends its messages in order, and returns how many it sent twice.
async fn produce(
    queue: Queue,
    mut messages: mpsc::Receiver<(u64, Message)>,
    plan: Plan,
) -> Result<u64> {
    let mut retries = 0;
    while let Some((line, message)) = messages.recv().await {
        // As if the reply were lost. The ID makes it safe to send again.
        let retry = (plan.roll(RETRY_ONE_IN, message.body()) == 0).then(|| message.clone());
        retries += u64::from(retry.is_some());
        for message in std::iter::once(message).chain(retry) {
            queue.send_wait(message).await.map_err(|error| format!("line {line}: {error}"))?;
        }
    }
    Ok(retries)
}

async fn consume(queue: Queue, checker: Arc<Checker>, plan: Plan) -> Result<Faults> {
    let mut faults = Faults::default();
    loop {
        let delivery = match queue.receive().await {
            Err(Error::Drained) => return Ok(faults),
            delivery => delivery?,
        };
        let attempt = (delivery.body(), delivery.receive_count());

        let settled = if plan.roll(ABANDON_ONE_IN, attempt) == 0 {
            // As if the consumer crashed. The row comes back when its lease ends.
            faults.abandoned += 1;
            continue;
        } else if plan.roll(FAIL_ONE_IN, attempt) == 0 {
            // The row keeps its place, and the rest of its group waits behind it.
            faults.nacks += 1;
            delivery.nack_with(Nack::new().reason("simulated failure")).await
        } else {
            // The work happens before the ack, but only counts if the ack succeeds.
            let turn = checker.take_turn();
            let acked = delivery.ack().await;
            acked.map(|()| checker.complete(delivery.group(), delivery.body(), turn))
        };

        match settled {
            // This task stalled for longer than its lease, so the row is delivered again.
            Err(Error::LeaseLost { .. }) => faults.too_slow += 1,
            settled => settled?,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::input::generate;

    const PLAN: Plan = Plan { producers: 3, consumers: 5, seed: 7, natural_ids: false };

    fn row(line: u64, group: &str, id: Option<&str>) -> Result<Row> {
        Ok(Row { line, group: group.into(), id: id.map(Into::into), cells: b"x".into() })
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn every_kind_of_fault_happens_and_the_check_passes() {
        let report = run(generate(20_000, 7).map(Ok), PLAN).await.unwrap();
        let Report { verdict, faults, totals, .. } = &report;
        assert!(verdict.passed(), "{report}");
        assert!(faults.retries > 0 && faults.nacks > 0 && faults.abandoned > 0, "{report}");
        assert_eq!((verdict.completed, totals.duplicates), (20_000, faults.retries));
        assert!(totals.redelivered >= faults.nacks + faults.abandoned);
    }

    #[tokio::test]
    async fn an_id_repeated_in_its_group_is_dropped() {
        let rows = [row(2, "a", Some("1")), row(3, "b", Some("1")), row(4, "a", Some("1"))];
        let report = run(rows.into_iter(), Plan { natural_ids: true, ..PLAN }).await.unwrap();
        assert!(report.verdict.passed(), "{report}");
        assert_eq!((report.verdict.completed, report.verdict.repeats), (2, 1));
    }

    #[tokio::test]
    async fn a_row_that_the_queue_refuses_is_reported_with_its_line() {
        let rows = [row(2, "a", None), row(3, &"g".repeat(2_000), None)];
        let error = run(rows.into_iter(), PLAN).await.err().unwrap().to_string();
        assert!(error.starts_with("line 3: invalid group"), "{error}");
    }
}
