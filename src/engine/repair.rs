//! An operator's tools: pause, resume, purge, revoke, dead-letter and redrive.

use std::sync::Arc;

use super::counters::Count;
use super::lane::Lane;
use super::turn::Turn;
use super::{Arrival, Engine, Payload, View};
use crate::config::{QueueKind, no_dead_letter_queue};
use crate::error::{Error, Result};
use crate::head_version::HeadVersion;
use crate::id::MessageId;
use crate::sizes::SLICE;
use crate::sync::Ordering::Relaxed;
use crate::time::Time;

impl<P: Payload> Engine<P> {
    /// Refuses an operation on groups by name, which a standard queue does not have.
    pub(super) fn check_has_groups(&self) -> Result<()> {
        self.kind().check_has_groups(self.name())
    }

    pub(super) fn find_lane(&self, group: &str) -> Result<Option<Arc<Lane<P>>>> {
        self.check_has_groups()?;
        Ok(self.directory.get(self.lane_key(group)?))
    }

    /// Runs `action` on the group's lane. Without a lane, or without the `only` head that the caller
    /// named, there is nothing to repair.
    fn repair<R: Default>(
        &self,
        group: &str,
        only: Option<HeadVersion>,
        action: impl FnOnce(&mut Turn<'_, P>) -> R,
    ) -> Result<R> {
        self.check_alive()?;
        let repair = |turn: &mut Turn<'_, P>| {
            let head = turn.head().map(|head| head.version());
            HeadVersion::allows(only, head).then(|| action(turn))
        };
        Ok(self.find_lane(group)?.and_then(|lane| lane.visit(repair)).unwrap_or_default())
    }

    /// A group that has no messages yet can be paused too. Its lane stays until it is resumed.
    pub(crate) fn pause_group(self: &Arc<Self>, group: &str) -> Result<()> {
        self.check_has_groups()?;
        let key = self.lane_key(group)?;
        loop {
            let lane = self.directory.part(key).update(key, |existing, created| {
                // With the entry locked, so that no lane is made behind `dismantle`.
                self.check_alive()?;
                Ok::<_, Error>(
                    existing.unwrap_or_else(|| created.insert(Lane::new(self, key, group))).clone(),
                )
            })?;
            let reclaimed_first = lane.visit(|turn| {
                turn.set_paused(true);
                turn.core.retired
            });
            if !reclaimed_first {
                return Ok(());
            }
        }
    }

    /// Returns whether the group was paused or held.
    pub(crate) fn resume_group(&self, group: &str, only: Option<HeadVersion>) -> Result<bool> {
        let _together = self.together();
        self.repair(group, only, |turn| turn.set_paused(false) | turn.release_hold())
    }

    pub(crate) fn resume_held(&self) -> Result<u64> {
        self.check_alive()?;
        let (mut resumed, _together) = (0, self.together());
        self.directory
            .for_each(|lane| resumed += u64::from(lane.visit(|turn| turn.release_hold())));
        Ok(resumed)
    }

    pub(crate) fn revoke_leases(&self, group: &str, only: Option<HeadVersion>) -> Result<u64> {
        let _together = self.together();
        self.repair(group, only, |turn| turn.revoke_leases())
    }

    pub(crate) fn dead_letter_head(
        &self,
        group: &str,
        only: Option<HeadVersion>,
    ) -> Result<MessageId> {
        self.check_has_groups()?;
        if self.rules.dead_letter_queue().is_none() {
            return Err(no_dead_letter_queue());
        }
        let moved = self.repair(group, only, |turn| {
            loop {
                let head = turn.head().filter(|head| head.version().is_meant_by(only))?;
                head.node.lease.revoke();
                // An ack may have won against the revocation.
                if !head.node.lease.load().is_final() {
                    return Some(turn.dead_letter_head().map(|()| head.id()));
                }
                turn.catch_up();
            }
        })?;
        moved
            .ok_or_else(|| Error::GroupNotFound { group: group.to_owned() })?
            .map_err(|reason| Error::DeadLetterRefused { reason })
    }

    pub(crate) fn purge_head(&self, group: &str, only: Option<HeadVersion>) -> Result<MessageId> {
        self.repair(group, only, |turn| turn.purge_head(only))?
            .ok_or_else(|| Error::GroupNotFound { group: group.to_owned() })
    }

    pub(crate) fn purge_group(&self, group: &str) -> Result<u64> {
        self.check_alive()?;
        let _together = self.together();
        Ok(self.find_lane(group)?.map_or(0, |lane| self.purge_lane(&lane)))
    }

    pub(crate) fn purge(&self) -> Result<u64> {
        self.check_alive()?;
        let (mut purged, _together) = (0, self.together());
        self.directory.for_each(|lane| purged += self.purge_lane(lane));
        Ok(purged)
    }

    pub(crate) fn purge_and_forget(&self) -> Result<u64> {
        self.check_alive()?;
        let _together = self.together();
        // The keys first: a send in between must not lose its key and keep its message.
        self.forget_keys();
        self.purge()
    }

    /// The caller keeps changes [`together`](Self::together), so these can be recorded after the turn.
    fn purge_lane(&self, lane: &Arc<Lane<P>>) -> u64 {
        let messages = lane.visit(|turn| turn.take_all());
        self.record_removals(&messages);
        self.counters.add(Count::Purged, messages.len() as u64);
        lane.remove_weight(messages.iter().map(|message| u64::from(message.weight)).sum());
        self.announce_room(lane.key);
        messages.len() as u64
    }

    /// Offers up to `limit` messages to `accept`, which enqueues a copy elsewhere, and removes
    /// those that it takes. Groups go oldest first, each in order and only up to its first refusal.
    pub(crate) fn redrive(
        &self,
        group: Option<&str>,
        limit: u64,
        accept: impl Fn(&View<P>, Time) -> Result<Arrival<P>>,
    ) -> Result<u64> {
        self.check_alive()?;
        // Messages that fail again and come back meanwhile are left for the next redrive.
        let newest = self.admission.last_sequence.load(Relaxed);
        let mut lanes = Vec::new();
        self.for_each_lane(group, |lane| {
            let head = lane.visit(|turn| turn.backlog().head().map(|head| head.sequence));
            lanes.extend(head.map(|head| (head, lane.clone())));
        })?;
        lanes.sort_unstable_by_key(|&(head, _)| head);

        let (mut moved, mut remaining, mut first_obstacle) = (0, 0, None);
        for (_, lane) in lanes {
            let mut slice = |turn: &mut Turn<'_, P>| {
                for _ in 0..SLICE {
                    let head =
                        turn.head().filter(|head| head.sequence() <= newest && moved < limit)?;
                    if let Err(obstacle) = redrive_head(turn, &head, &accept) {
                        let depth = turn.core.backlog.census(&self.rules, turn.now()).depth;
                        remaining +=
                            depth.saturating_sub(turn.backlog().after(newest).len() as u64);
                        first_obstacle.get_or_insert(obstacle);
                        return None;
                    }
                    moved += 1;
                }
                Some(())
            };
            while lane.visit(&mut slice).is_some() {}
        }
        match first_obstacle {
            None => Ok(moved),
            Some(cause) => {
                Err(Error::RedriveIncomplete { moved, remaining, cause: Box::new(cause) })
            }
        }
    }

    /// Every lane, or those of one group. On a standard queue a group is a label on many lanes.
    pub(super) fn for_each_lane(
        &self,
        group: Option<&str>,
        mut action: impl FnMut(&Arc<Lane<P>>),
    ) -> Result<()> {
        match (group, self.kind()) {
            (Some(group), QueueKind::Fifo) => self.find_lane(group)?.iter().for_each(action),
            _ => self.directory.for_each(|lane| {
                if group.is_none_or(|label| *lane.name == *label) {
                    action(lane);
                }
            }),
        }
        Ok(())
    }
}

fn redrive_head<P: Payload>(
    turn: &mut Turn<'_, P>,
    head: &View<P>,
    accept: impl Fn(&View<P>, Time) -> Result<Arrival<P>>,
) -> Result<()> {
    let word = head.node.lease.load();
    // A final word means that its receiver acked it an instant ago.
    if word.is_leased() || word.is_final() {
        return Err(Error::InFlight { group: head.group().to_owned() });
    }
    let together = head.engine().together();
    turn.moved_out(head, accept(head, turn.now())?, Count::Redriven);
    drop(together);
    // As after a receive. Otherwise its place would depend on where the slices happen to end.
    turn.leave_ready_queue();
    turn.catch_up();
    Ok(())
}
