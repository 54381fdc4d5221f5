//! Moving the messages of a dead-letter queue to other queues.

use super::turn::Turn;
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
        self.for_each_lane(group, |lane| {
            let head = lane.visit(|turn| turn.backlog().head().map(|head| head.sequence));
            lanes.extend(head.map(|head| (head, lane.clone())));
        })?;
        lanes.sort_unstable_by_key(|&(head, _)| head);

        let mut progress = RedriveProgress::default();
        for (_, lane) in lanes {
            // Returns whether the lane has more to move.
            let mut slice = |turn: &mut Turn<'_, P>, bytes: &mut u64| {
                for _ in 0..SLICE {
                    let head = turn
                        .head()
                        .filter(|head| head.sequence() <= newest && progress.moved < limit);
                    let Some(head) = head else { return false };
                    if let Err(obstacle) = redrive_head(turn, &head, &accept) {
                        let depth = turn.core.backlog.census(&self.rules, turn.now()).depth;
                        let later = turn.backlog().after(newest).len() as u64;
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
                has_more = lane.visit(|turn| slice(turn, &mut bytes));
                pacer.add_bytes(bytes);
            }
        }
        progress.finish()
    }
}

fn redrive_head<P: Payload>(
    turn: &mut Turn<'_, P>,
    head: &View<P>,
    accept: impl Fn(&View<P>, Time) -> Result<Arrival<P>>,
) -> Result<()> {
    check_movable(head.node.lease.load(), head.group())?;
    let together = head.engine().together();
    turn.moved_out(head, accept(head, turn.now())?, Counter::Redriven);
    drop(together);
    // As after a receive. Otherwise its place would depend on where the slices happen to end.
    turn.leave_ready_queue();
    turn.catch_up();
    Ok(())
}
