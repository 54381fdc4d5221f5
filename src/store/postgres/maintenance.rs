//! Timers and expiry. Any process that is alive runs them for all the queues of the schema.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering::Relaxed;

use super::counters::Counts;
use super::database::{Number, TxnResult};
use super::executor::LocalFuture;
use super::expiry::{FACTS, HISTORY, KEYS};
use super::store::PgStore;
use super::txn::{LockSet, Txn};
use crate::error::Result;
use crate::rules::counters::Counter;
use crate::rules::fingerprint::Fingerprint;
use crate::sys::time::{Millis, Time};

/// The most time between two rounds, which bounds the delay after a missed notification, and after
/// the death of the process that set a deadline.
const POLL: Millis = Millis::from_millis(1000);
/// The wait before another try at a due row that another transaction has locked.
const RETRY: Millis = Millis::from_millis(20);
/// The most groups that one transaction wakes.
const GROUPS: u64 = 500;
/// Counters are folded in about one round of this many.
const FOLD_EVERY: u64 = 60;

/// When the next group is due, and when the next row expires.
#[derive(Clone, Copy)]
struct Deadlines {
    now: Time,
    group: Time,
    expiry: Time,
}

/// Which of the due groups to wake. By default, all.
#[derive(Default)]
struct Selection {
    queue: Option<i32>,
    lane: Option<Fingerprint>,
    /// Only groups that fell due at this time or later are selected.
    since: Time,
    /// The groups of these queues are left out.
    except: Vec<i32>,
}

impl PgStore {
    /// Does all that is due, and schedules the next round.
    pub(super) fn run_maintenance(&self) -> LocalFuture<'_, ()> {
        Box::pin(async move {
            let deadlines = self.catch_up().await;
            if let Err(cause) = &deadlines {
                tracing::debug!(target: "laneq", %cause, "timers wait until the database is back");
            }
            let never =
                Deadlines { now: self.timers.now(), group: Time::NEVER, expiry: Time::NEVER };
            let Deadlines { now, group, expiry } = deadlines.unwrap_or(never);
            // A test clock may be advanced by years, and nobody else acts on its queues meanwhile.
            let next = group.min(if self.timers.is_real() { now.after(POLL) } else { expiry });
            self.timers.schedule_maintenance(if next <= now { now.after(RETRY) } else { next });
            if self.timers.is_real() {
                self.poll_queues();
            }
        })
    }

    async fn catch_up(&self) -> Result<Deadlines> {
        let deadlines = self.retry_transaction(&[], read_deadlines).await?;
        let (mut wakes, mut sweeps) =
            (deadlines.group <= deadlines.now, deadlines.expiry <= deadlines.now);
        let was_due = wakes || sweeps;
        while (wakes || sweeps) && !self.is_closed() {
            wakes = wakes && self.wake_due_groups().await?;
            sweeps = sweeps && self.try_transaction(&[], &sweep).await? == Some(true);
        }
        self.report_empty_receives().await?;
        if (deadlines.now.millis() / POLL.millis()).is_multiple_of(FOLD_EVERY) {
            self.try_transaction(&[], &fold_counters).await?;
        }
        if was_due { self.retry_transaction(&[], read_deadlines).await } else { Ok(deadlines) }
    }

    /// Returns whether more groups may be due. A lock that another transaction holds, on a queue or
    /// on a dead letter's group, must not stop the timers of other groups.
    async fn wake_due_groups(&self) -> Result<bool> {
        let wake = async |selection: Selection| {
            let wake = async |txn: &mut Txn<'_>| wake_groups(txn, &selection).await;
            self.try_transaction(&[], &wake).await
        };
        let since = self.timers.now().shifted(-POLL.micros().cast_signed());
        if let Some(unfinished) = wake(Selection::default()).await? {
            let Some(except) = unfinished else { return Ok(false) };
            // One queue can have a million groups due, and the timers of the others must not wait.
            wake(Selection { since, except, ..Selection::default() }).await?;
            return Ok(true);
        }
        for (queue, lanes) in self.retry_transaction(&[], list_due_groups).await? {
            let open = async |txn: &mut Txn<'_>| txn.open_queues([queue]).await;
            let of_queue = |lane| Selection { queue: Some(queue), lane, ..Selection::default() };
            if self.try_transaction(&[], &open).await?.is_some()
                && wake(of_queue(None)).await?.is_none()
            {
                for lane in lanes {
                    wake(of_queue(Some(lane))).await?;
                }
            }
        }
        Ok(false)
    }

    /// Saves the counts of empty receives. They are kept in memory at first, so that a receive that
    /// finds nothing writes nothing.
    pub(super) async fn report_empty_receives(&self) -> Result<()> {
        let queues = self.known_queues().into_iter();
        let counts = queues.map(|queue| (queue.number, queue.empty_receives.swap(0, Relaxed)));
        let counts = Vec::from_iter(counts.filter(|&(_, count)| count > 0));
        if counts.is_empty() {
            return Ok(());
        }
        let report = async |txn: &mut Txn<'_>| {
            for &(queue, count) in &counts {
                txn.changes.counts.add(queue, Counter::EmptyReceives, count);
            }
            Ok(())
        };
        self.retry_transaction(&[], report).await
    }
}

async fn read_deadlines(txn: &mut Txn<'_>) -> TxnResult<Deadlines> {
    let next = query!(
        "SELECT (extract(epoch FROM clock_timestamp()) * 1e6)::int8,
                (SELECT min(due_at) FROM laneq.groups WHERE due_at IS NOT NULL),
                least((SELECT min(expires_at) FROM laneq.keys),
                      (SELECT min(expires_at) FROM laneq.history) + $1,
                      (SELECT min(expires_at) FROM laneq.facts)),
                seen_at, timeline
         FROM laneq.clock",
        txn.downtime(),
    );
    let next = txn.row(next).await?;
    let time = |column| next.try_get::<_, Option<Time>>(column).map(|t| t.unwrap_or(Time::NEVER));
    txn.observe(time(0)?)?;
    txn.heartbeat(&next)?;
    Ok(Deadlines { now: txn.now, group: time(1)?, expiry: time(2)? })
}

async fn list_due_groups(txn: &mut Txn<'_>) -> TxnResult<Vec<(i32, Vec<Fingerprint>)>> {
    let due = query!(
        "SELECT owner, (array_agg(lane ORDER BY due_at, turn))[1:$2::int8]
         FROM laneq.groups WHERE due_at <= $1 GROUP BY owner",
        txn.now,
        Number(GROUPS),
    );
    txn.rows(due).await?.iter().map(|row| Ok((row.try_get(0)?, row.try_get(1)?))).collect()
}

/// Applies the rules to due groups. If more may be due, it returns the queues that it has served.
async fn wake_groups(txn: &mut Txn<'_>, selection: &Selection) -> TxnResult<Option<Vec<i32>>> {
    txn.open(LockSet::default()).await?;
    let due = query!(
        "SELECT * FROM laneq.groups
         WHERE due_at BETWEEN $5 AND $1 AND owner <> ALL ($6)
           AND coalesce(owner = $3, true) AND coalesce(lane = $4, true)
         ORDER BY due_at, turn LIMIT $2 FOR UPDATE SKIP LOCKED",
        txn.now,
        Number(GROUPS),
        selection.queue,
        selection.lane,
        selection.since,
        selection.except.clone(),
    );
    let due = txn.rows(due).await?;
    let due = txn.take_in(&due)?;
    let queues = BTreeSet::from_iter(due.iter().map(|lane| lane.queue));
    txn.open_queues(queues.iter().copied()).await?;
    let is_finished = txn.advance().await?;
    Ok((!is_finished || due.len() as u64 == GROUPS).then(|| Vec::from_iter(queues)))
}

async fn fold_counters(txn: &mut Txn<'_>) -> TxnResult<()> {
    txn.write(Counts::fold());
    Ok(())
}

/// Removes some expired rows, and returns whether there may be more.
async fn sweep(txn: &mut Txn<'_>) -> TxnResult<bool> {
    txn.open(LockSet::default()).await?;
    Ok(KEYS.sweep(txn).await? | HISTORY.sweep(txn).await? | FACTS.sweep(txn).await?)
}
