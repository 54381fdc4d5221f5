//! Moving the messages of a dead-letter queue to other queues.

use super::guard::LaneGuard;
use super::{Arrival, Engine, Pacer, Payload, View};
use crate::error::Result;
use crate::rules::counters::Counter;
use crate::rules::moves::{RedriveProgress, check_movable};
use crate::sys::sizes::SLICE;
use crate::sys::time::Time;

impl<P: Payload> Engine<P> {
    /// Offers up to `limit` messages to `accept`, which enqueues a copy elsewhere, and removes
    /// those that it takes. Groups go oldest first, each in order and only up to its first refusal.
    /// Those after `newest`, which may have failed again and come back, are left for the next time.
    pub(crate) fn redrive(
        &self,
        group: Option<&str>,
        limit: u64,
        newest: u64,
        pacer: &mut Pacer<'_>,
        accept: impl Fn(&View<P>, Time) -> Result<Arrival<P>>,
    ) -> Result<u64> {
        self.check_alive()?;
        let mut lanes = Vec::new();
        for lane in self.lanes_of(group)?.filter(|lane| lane.has_label(group)) {
            let head = lane.with_lane(|guard| guard.backlog().head().map(|head| head.sequence));
            lanes.extend(head.map(|head| (head, lane)));
        }
        lanes.sort_unstable_by_key(|&(head, _)| head);

        let mut progress = RedriveProgress::default();
        for (_, lane) in lanes {
            // Returns whether the lane has more to move.
            let mut slice = |guard: &mut LaneGuard<'_, P>, bytes: &mut u64| {
                for _ in 0..SLICE {
                    let head = guard
                        .head()
                        .filter(|head| head.sequence() <= newest && progress.moved < limit);
                    let Some(head) = head else { return false };
                    if let Err(obstacle) = redrive_head(guard, &head, &accept) {
                        let depth = guard.core.backlog.counts(&self.rules, guard.now()).depth;
                        let later = guard.backlog().count_after(newest) as u64;
                        progress.stop_group(depth.saturating_sub(later), obstacle);
                        return false;
                    }
                    progress.moved += 1;
                    *bytes += u64::from(head.node.weight);
                    if *bytes >= Pacer::BYTES {
                        break;
                    }
                }
                true
            };
            let mut has_more = true;
            while has_more {
                let mut bytes = 0;
                has_more = lane.with_lane(|guard| slice(guard, &mut bytes));
                pacer.add_bytes(bytes);
            }
        }
        progress.finish()
    }
}

fn redrive_head<P: Payload>(
    guard: &mut LaneGuard<'_, P>,
    head: &View<P>,
    accept: impl Fn(&View<P>, Time) -> Result<Arrival<P>>,
) -> Result<()> {
    check_movable(head.node.lease.load(), head.group())?;
    let atomic_batch = head.engine().atomic_batch();
    guard.moved_out(head, accept(head, guard.now())?, Counter::Redriven);
    drop(atomic_batch);
    // The lane goes to the back, as after a receive. Otherwise its place would depend on where the
    // slices happen to end.
    guard.leave_ready_queue();
    guard.catch_up();
    Ok(())
}
