//! Timers and expiry. Any process that is alive runs them for all the queues of the schema.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use tokio::time::sleep;

use super::database::{Abort, Number, Timeout, TxnResult};
use super::executor::{LocalFuture, Reply};
use super::expiry::{FACTS, HISTORY, KEYS};
use super::store::PgStore;
use super::txn::{Lane, LockSet, Txn};
use crate::error::{Error, Result};
use crate::rules::fingerprint::Fingerprint;
use crate::sys::time::{Millis, Time};

/// The most time between two rounds, which bounds the delay after a missed notification, and after
/// the death of the process that set a deadline.
const POLL: Millis = Millis::from_millis(1000);
/// The wait before another try at a due row that another transaction has locked.
const RETRY: Millis = Millis::from_millis(20);
/// The most groups that one transaction wakes.
const GROUPS: u64 = 500;
/// The whole schema is compacted in about one round of this many.
const COMPACT_ALL_EVERY: u64 = 60;
/// A search for all that is due passes every dead row that an old snapshot keeps. So the next waits
/// this many times as long as the last took, up to a limit, and rounds in between look back only
/// `RECENT`. That misses only what a transaction commits later than that after it fell due.
const FULL_SCAN_PAUSE: u32 = 50;
const LONGEST_FULL_SCAN_PAUSE: Duration = Duration::from_secs(600);
/// A full scan that fails may have been too slow, so rounds that look back less come in between.
const FAILED_FULL_SCAN_PAUSE: Duration = Duration::from_secs(2);
const RECENT: Millis = Millis::from_millis(10_000);
/// So few handles are never worth a search for deleted queues.
const FEW_QUEUES: usize = 32;

/// What the latest rounds have left for the next.
pub(super) struct Rounds {
    progressed_at: Instant,
    failure: Option<Error>,
    next_full_scan: Instant,
    /// The timeout of a full scan is raised after one that was slow.
    full_scan_timeout: Timeout,
    /// Nothing older was due at the last round that succeeded.
    recent: Option<Time>,
    /// How many queues were left after the last search for deleted ones.
    live_queues: usize,
}

impl Rounds {
    pub(super) fn new() -> Self {
        let now = Instant::now();
        Self {
            progressed_at: now,
            failure: None,
            next_full_scan: now,
            full_scan_timeout: Timeout::Usual,
            recent: None,
            live_queues: 0,
        }
    }

    /// How long ago a round last got somewhere, and why none has since, if that is known.
    pub(super) fn last_progress(&self) -> (Duration, Option<Error>) {
        (self.progressed_at.elapsed(), self.failure.clone())
    }

    /// `took` is the server's own time for the scan, so no wait for a connection or a reply counts.
    fn note_full_scan(&mut self, took: Duration) {
        self.plan_full_scan(took, (took * FULL_SCAN_PAUSE).min(LONGEST_FULL_SCAN_PAUSE));
    }

    /// An outage looks like a scan that was too slow, so the next gets more time, but comes soon.
    fn note_failed_full_scan(&mut self, waited: Duration) {
        self.plan_full_scan(waited, FAILED_FULL_SCAN_PAUSE);
    }

    fn plan_full_scan(&mut self, last_took: Duration, pause: Duration) {
        let is_slow = last_took > Timeout::Usual.length() / 2;
        self.full_scan_timeout = if is_slow { Timeout::Scan } else { Timeout::Usual };
        self.next_full_scan = Instant::now() + pause;
    }

    fn note_progress(&mut self) {
        (self.progressed_at, self.failure) = (Instant::now(), None);
    }
}

/// When the next group and the next tenant's rate are due, and when the next row expires.
#[derive(Clone, Copy)]
struct Deadlines {
    now: Time,
    group: Time,
    rate: Time,
    expiry: Time,
    /// How long the server took to find these.
    took: Duration,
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
    /// Starts a round every second, in real time, until the broker closes.
    pub(super) async fn poll(&self) {
        while self.timers.polls() {
            sleep(Duration::from_micros(POLL.micros())).await;
            self.pool.close_unneeded();
            // A round handles its own errors.
            _ = self.start_maintenance().await;
        }
    }

    pub(super) fn start_maintenance(&self) -> Reply<()> {
        self.call(async |store| {
            store.run_maintenance().await;
            Ok(())
        })
    }

    /// Does all that is due, and schedules a round for what falls due before the next poll.
    pub(super) fn run_maintenance(&self) -> LocalFuture<'_, ()> {
        Box::pin(async move {
            let Deadlines { now, group, rate, expiry, .. } = match self.catch_up().await {
                Ok(deadlines) => deadlines,
                Err(cause) => {
                    tracing::debug!(target: "laneq", %cause, "timers wait until the database is back");
                    self.rounds.lock().failure = Some(cause);
                    return;
                }
            };
            let (timer, mut rounds) = (group.min(rate), self.rounds.lock());
            rounds.note_progress();
            rounds.recent = Some(now.min(timer).min(expiry));
            drop(rounds);
            // On the real clock, the next poll is soon enough for what expires.
            let next = if self.timers.is_real() { timer } else { timer.min(expiry) };
            self.timers.schedule_maintenance(if next <= now { now.after(RETRY) } else { next });
        })
    }

    fn start_of_scans(&self) -> (Time, Timeout) {
        let rounds = self.rounds.lock();
        if !self.timers.is_real() || rounds.next_full_scan <= Instant::now() {
            return (Time::ZERO, rounds.full_scan_timeout);
        }
        let recent = rounds.recent.unwrap_or_else(|| self.timers.now());
        (recent.shifted(-RECENT.micros().cast_signed()), Timeout::Usual)
    }

    async fn catch_up(&self) -> Result<Deadlines> {
        let (since, timeout) = self.start_of_scans();
        let read_deadlines = async |txn: &mut Txn<'_>| {
            txn.conn.timeout = timeout;
            read_deadlines(txn, since).await
        };
        let sweep = async |txn: &mut Txn<'_>| sweep(txn, since).await;

        let began = Instant::now();
        let deadlines = self.retry_transaction(&[], &read_deadlines).await;
        match &deadlines {
            _ if since != Time::ZERO => {}
            Ok(deadlines) => self.rounds.lock().note_full_scan(deadlines.took),
            Err(_) => self.rounds.lock().note_failed_full_scan(began.elapsed()),
        }
        let deadlines = deadlines?;
        let [mut wakes, mut fires, mut sweeps] =
            [deadlines.group, deadlines.rate, deadlines.expiry].map(|due| due <= deadlines.now);
        let was_due = wakes || fires || sweeps;
        while (wakes || fires || sweeps) && !self.is_closed() {
            wakes = wakes && self.wake_due_groups(since).await?;
            fires = fires && self.fire_rate_timers(since).await?;
            sweeps = sweeps && self.try_transaction(&[], &sweep).await? == Some(true);
            self.rounds.lock().note_progress();
        }
        self.save_counts().await?;
        self.forget_deleted_queues().await?;
        let round = deadlines.now.millis() / POLL.millis();
        self.compact_changed(round.is_multiple_of(COMPACT_ALL_EVERY)).await?;
        if was_due { self.retry_transaction(&[], &read_deadlines).await } else { Ok(deadlines) }
    }

    /// Returns whether more groups may be due. A lock that another transaction holds, on a queue or
    /// on a dead letter's group, must not stop the timers of other groups.
    async fn wake_due_groups(&self, oldest: Time) -> Result<bool> {
        let wake = async |selection: Selection| {
            let wake = async |txn: &mut Txn<'_>| wake_groups(txn, &selection).await;
            let woken = self.try_transaction(&[], &wake).await;
            woken.inspect(|_| self.rounds.lock().note_progress())
        };
        let since = self.timers.now().shifted(-POLL.micros().cast_signed());
        if let Some(unfinished) = wake(Selection { since: oldest, ..Selection::default() }).await? {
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

    /// Only a call finds out that another process has deleted a queue, and one may never come. So
    /// the catalog is asked each time that the handles have doubled.
    async fn forget_deleted_queues(&self) -> Result<()> {
        let live_queues = self.rounds.lock().live_queues;
        if self.queues.lock().len() <= FEW_QUEUES.max(2 * live_queues) {
            return Ok(());
        }
        // A handle is made only for a committed queue, so these numbers are read before the catalog.
        let known = Vec::from_iter(self.queues.lock().keys().copied());
        let find = async |txn: &mut Txn<'_>| {
            let gone = "SELECT unnest($1::int4[]) EXCEPT SELECT number FROM laneq.catalog";
            txn.rows(query!(gone, known.clone())).await?.iter().map(|row| row.get(0)).collect()
        };
        let deleted: Vec<i32> = self.retry_transaction(&[], find).await?;
        self.rounds.lock().live_queues = known.len() - deleted.len();
        deleted.into_iter().for_each(|number| self.forget_queue(number));
        Ok(())
    }

    /// Saves the counts of empty receives and refused sends.
    pub(super) async fn save_counts(&self) -> Result<()> {
        let queues = self.known_queues().into_iter();
        let counts = queues.map(|queue| (queue.number, queue.unsaved.take()));
        let counts =
            Vec::from_iter(counts.filter(|(_, amounts)| amounts.iter().any(|&amount| amount > 0)));
        if counts.is_empty() {
            return Ok(());
        }
        let report = async |txn: &mut Txn<'_>| {
            for &(queue, amounts) in &counts {
                txn.changes.counts.add_each(queue, amounts);
            }
            Ok(())
        };
        self.retry_transaction(&[], report).await
    }
}

/// Reads the first deadlines from `since` on, and wakes any receiver that has missed a notification.
async fn read_deadlines(txn: &mut Txn<'_>, since: Time) -> TxnResult<Deadlines> {
    let timers = &txn.store.timers;
    // A test clock may be advanced by years at once.
    let until = if timers.is_real() { txn.now.after(POLL).after(POLL) } else { Time::NEVER };
    let next = query!(
        "SELECT (extract(epoch FROM clock_timestamp()) * 1e6)::int8,
                (SELECT min(due_at) FROM laneq.groups WHERE due_at BETWEEN $2 AND $3),
                least((SELECT min(expires_at) FROM laneq.keys WHERE expires_at BETWEEN $2 AND $3),
                      (SELECT min(expires_at) FROM laneq.history
                       WHERE expires_at BETWEEN $2 - $1 AND $3) + $1,
                      (SELECT min(expires_at) FROM laneq.facts WHERE expires_at BETWEEN $2 AND $3)),
                (SELECT min(due_at) FROM laneq.tenants WHERE due_at BETWEEN $2 AND $3),
                greatest(extract(epoch FROM clock_timestamp() - statement_timestamp()) * 1e6, 0)::int8,
                seen_at, timeline
         FROM laneq.clock",
        txn.downtime(),
        since,
        until,
    );
    let awaited = timers.polls().then(|| txn.store.find_work_for_waiters()).flatten();
    let [awaited, next] = txn.exchange([awaited, Some(next)]).await?;
    let next = next.first().ok_or_else(|| Abort::unreadable("clock"))?;
    let time = |column: usize| next.get::<Option<Time>>(column).map(|t| t.unwrap_or(Time::NEVER));
    txn.observe(time(0)?)?;
    txn.heartbeat(next)?;
    txn.store.wake_found(&awaited)?;
    let took = Duration::from_micros(next.get::<Number>(4)?.0);
    Ok(Deadlines { now: txn.now, group: time(1)?, expiry: time(2)?, rate: time(3)?, took })
}

async fn list_due_groups(txn: &mut Txn<'_>) -> TxnResult<Vec<(i32, Vec<Fingerprint>)>> {
    let due = query!(
        "SELECT owner, (array_agg(lane ORDER BY due_at, turn))[1:$2::int8]
         FROM laneq.groups WHERE due_at <= $1 GROUP BY owner",
        txn.now,
        Number(GROUPS),
    );
    txn.rows(due).await?.iter().map(|row| Ok((row.get(0)?, row.get(1)?))).collect()
}

/// Applies the rules to due groups. If more may be due, it returns the queues that it has served.
async fn wake_groups(txn: &mut Txn<'_>, selection: &Selection) -> TxnResult<Option<Vec<i32>>> {
    txn.open(LockSet::default()).await?;
    let due = query!(
        concat!(
            "SELECT",
            packed_group!(),
            "FROM laneq.groups
         WHERE due_at BETWEEN $5 AND $1 AND coalesce(owner <> ALL ($6), true)
           AND coalesce(owner = $3, true) AND coalesce(lane = $4, true)
         ORDER BY due_at, turn LIMIT $2 FOR UPDATE SKIP LOCKED"
        ),
        txn.now,
        Number(GROUPS),
        selection.queue,
        selection.lane,
        selection.since,
        selection.except.clone(),
    );
    let due = txn.rows(due).await?;
    let due = due.iter().map(|row| Ok(txn.take_in(Lane::read(row)?)));
    let due = due.collect::<TxnResult<Vec<_>>>()?;
    let queues = BTreeSet::from_iter(due.iter().map(|lane| lane.queue));
    txn.open_queues(queues.iter().copied()).await?;
    let is_finished = txn.advance().await?;
    Ok((!is_finished || due.len() as u64 == GROUPS).then(|| Vec::from_iter(queues)))
}

/// Removes some expired rows, and returns whether there may be more.
async fn sweep(txn: &mut Txn<'_>, since: Time) -> TxnResult<bool> {
    txn.open(LockSet::default()).await?;
    Ok(KEYS.sweep(txn, since).await?
        | HISTORY.sweep(txn, since).await?
        | FACTS.sweep(txn, since).await?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_full_scan_that_was_slow_puts_the_next_off_for_long() {
        let (mut rounds, minute) = (Rounds::new(), Duration::from_secs(60));
        rounds.note_failed_full_scan(minute);
        assert!(rounds.next_full_scan <= Instant::now() + FAILED_FULL_SCAN_PAUSE);
        assert_eq!(rounds.full_scan_timeout.length(), Timeout::Scan.length());
        rounds.note_full_scan(minute);
        assert!(rounds.next_full_scan > Instant::now() + LONGEST_FULL_SCAN_PAUSE - minute);
    }
}
