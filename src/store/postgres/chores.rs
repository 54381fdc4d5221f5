//! What time does to the queues. Any process that is alive does it for all of them.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering::Relaxed;

use super::counters::Counts;
use super::database::{Attempt, Number};
use super::expiry::{FACTS, HISTORY, KEYS};
use super::store::Store;
use super::work::{Needs, Work};
use crate::error::Result;
use crate::rules::counters::Counter;
use crate::rules::fingerprint::Fingerprint;
use crate::sys::time::{Span, Time};

/// The most time between two rounds, which bounds the delay after a missed notification, and after
/// the death of the process that set a deadline.
const POLL: Span = Span::from_millis(1000);
/// The wait before another try at what is due, and locked by another transaction.
const RETRY: Span = Span::from_millis(20);
/// The most groups that one transaction wakes.
const GROUPS: u64 = 500;
/// Counters are folded in about one round of this many.
const FOLD_EVERY: u64 = 60;

/// When the next group is due, and when the next row expires.
#[derive(Clone, Copy)]
struct Agenda {
    now: Time,
    group: Time,
    expiry: Time,
}

/// Which of the due groups to wake. By default, all.
#[derive(Default)]
struct Selection {
    queue: Option<i32>,
    lane: Option<Fingerprint>,
    /// Only those that fell due then or later.
    since: Time,
    /// None of these queues.
    except: Vec<i32>,
}

impl Store {
    /// Does all that is due, and books the next round.
    pub(super) async fn do_chores(&self) {
        let agenda = self.catch_up().await;
        if let Err(cause) = &agenda {
            tracing::debug!(target: "laneq", %cause, "timers wait until the database is back");
        }
        let never = Agenda { now: self.timers.now(), group: Time::NEVER, expiry: Time::NEVER };
        let Agenda { now, group, expiry } = agenda.unwrap_or(never);
        // A test clock may be advanced by years, and nobody else acts on its queues meanwhile.
        let next = group.min(if self.timers.is_real() { now.after(POLL) } else { expiry });
        self.timers.expect_chores(if next <= now { now.after(RETRY) } else { next });
        if self.timers.is_real() {
            self.poll_queues();
        }
    }

    async fn catch_up(&self) -> Result<Agenda> {
        let agenda = self.transact(&[], read_agenda).await?;
        let (mut wakes, mut sweeps) = (agenda.group <= agenda.now, agenda.expiry <= agenda.now);
        let has_work = wakes || sweeps;
        while (wakes || sweeps) && !self.is_closed() {
            wakes = wakes && self.wake_due_groups().await?;
            sweeps = sweeps && self.try_transact(&[], &sweep).await? == Some(true);
        }
        self.report_empty_receives().await?;
        if (agenda.now.millis() / POLL.millis()).is_multiple_of(FOLD_EVERY) {
            self.try_transact(&[], &fold_counters).await?;
        }
        if has_work { self.transact(&[], read_agenda).await } else { Ok(agenda) }
    }

    /// Says whether there may be more. A lock that is kept, on a queue or on a dead letter's group,
    /// must not stop the timers of other groups.
    async fn wake_due_groups(&self) -> Result<bool> {
        let wake = async |selection: Selection| {
            let wake = async |work: &mut Work<'_>| wake_groups(work, &selection).await;
            self.try_transact(&[], &wake).await
        };
        let since = self.timers.now().shifted(-POLL.micros().cast_signed());
        if let Some(unfinished) = wake(Selection::default()).await? {
            let Some(except) = unfinished else { return Ok(false) };
            // One queue can have a million groups due, and the timers of the others must not wait.
            wake(Selection { since, except, ..Selection::default() }).await?;
            return Ok(true);
        }
        for (queue, lanes) in self.transact(&[], list_due_groups).await? {
            let open = async |work: &mut Work<'_>| work.open_queues([queue]).await;
            let of_queue = |lane| Selection { queue: Some(queue), lane, ..Selection::default() };
            if self.try_transact(&[], &open).await?.is_some()
                && wake(of_queue(None)).await?.is_none()
            {
                for lane in lanes {
                    wake(of_queue(Some(lane))).await?;
                }
            }
        }
        Ok(false)
    }

    /// They are counted in memory first, so that a receive that finds nothing writes nothing.
    pub(super) async fn report_empty_receives(&self) -> Result<()> {
        let queues = self.known_queues().into_iter();
        let counts = queues.map(|queue| (queue.number, queue.empty_receives.swap(0, Relaxed)));
        let counts = Vec::from_iter(counts.filter(|&(_, count)| count > 0));
        if counts.is_empty() {
            return Ok(());
        }
        let report = async |work: &mut Work<'_>| {
            for &(queue, count) in &counts {
                work.changes.counts.add(queue, Counter::EmptyReceives, count);
            }
            Ok(())
        };
        self.transact(&[], report).await
    }
}

async fn read_agenda(work: &mut Work<'_>) -> Attempt<Agenda> {
    let next = query!(
        "SELECT (extract(epoch FROM clock_timestamp()) * 1e6)::int8,
                (SELECT min(due_at) FROM laneq.groups WHERE due_at IS NOT NULL),
                least((SELECT min(expires_at) FROM laneq.keys),
                      (SELECT min(expires_at) FROM laneq.history) + $1,
                      (SELECT min(expires_at) FROM laneq.facts)),
                seen_at, timeline
         FROM laneq.clock",
        work.downtime(),
    );
    let next = work.row(next).await?;
    let time = |column| next.try_get::<_, Option<Time>>(column).map(|t| t.unwrap_or(Time::NEVER));
    work.observe(time(0)?)?;
    work.heartbeat(&next)?;
    Ok(Agenda { now: work.now, group: time(1)?, expiry: time(2)? })
}

async fn list_due_groups(work: &mut Work<'_>) -> Attempt<Vec<(i32, Vec<Fingerprint>)>> {
    let due = query!(
        "SELECT owner, (array_agg(lane ORDER BY due_at, turn))[1:$2::int8]
         FROM laneq.groups WHERE due_at <= $1 GROUP BY owner",
        work.now,
        Number(GROUPS),
    );
    work.rows(due).await?.iter().map(|row| Ok((row.try_get(0)?, row.try_get(1)?))).collect()
}

/// Applies the rules to due groups. If there may be more, it returns the queues of those.
async fn wake_groups(work: &mut Work<'_>, selection: &Selection) -> Attempt<Option<Vec<i32>>> {
    work.open(Needs::default()).await?;
    let due = query!(
        "SELECT * FROM laneq.groups
         WHERE due_at BETWEEN $5 AND $1 AND owner <> ALL ($6)
           AND coalesce(owner = $3, true) AND coalesce(lane = $4, true)
         ORDER BY due_at, turn LIMIT $2 FOR UPDATE SKIP LOCKED",
        work.now,
        Number(GROUPS),
        selection.queue,
        selection.lane,
        selection.since,
        selection.except.clone(),
    );
    let due = work.rows(due).await?;
    let due = work.take_in(&due)?;
    let queues = BTreeSet::from_iter(due.iter().map(|lane| lane.queue));
    work.open_queues(queues.iter().copied()).await?;
    let is_finished = work.advance().await?;
    Ok((!is_finished || due.len() as u64 == GROUPS).then(|| Vec::from_iter(queues)))
}

async fn fold_counters(work: &mut Work<'_>) -> Attempt<()> {
    work.write(Counts::fold());
    Ok(())
}

/// Says whether there may be more.
async fn sweep(work: &mut Work<'_>) -> Attempt<bool> {
    work.open(Needs::default()).await?;
    Ok(KEYS.sweep(work).await? | HISTORY.sweep(work).await? | FACTS.sweep(work).await?)
}
