//! When a group may yield: in order, to one receiver at a time, and not while it is paused.

use std::collections::HashSet;

use super::Checked;
use super::leases::Stay;
use crate::history::{History, Lease};

fn sorted<'a>(stays: &'a [Stay<'a>]) -> Vec<&'a Stay<'a>> {
    let mut stays: Vec<_> = stays.iter().collect();
    stays.sort_unstable_by_key(|stay| (stay.lane, stay.sequence));
    stays
}

/// When a message is delivered, each earlier one of its group has left, or is ahead of it in the
/// same batch. That is both the order and the rule of one lease, or one leading run, per group.
pub fn groups_are_delivered_in_order(stays: &[Stay]) -> Checked {
    let mut numbers = HashSet::new();
    for stay in stays {
        let fresh = numbers.insert((stay.lane.queue, stay.sequence));
        ensure!(fresh, "a sequence number was used twice: {stay:#?}");
    }
    for lane in sorted(stays).chunk_by(|a, b| a.lane == b.lane) {
        // For each position, the last stamp at which it or any before it was still there.
        let mut any_present_at = Vec::with_capacity(lane.len());
        for (position, stay) in lane.iter().enumerate() {
            for lease in &stay.leases {
                let returned = lease.call.returned.stamp;
                let suspects = (0..position).rev().take_while(|&i| any_present_at[i] > returned);
                for earlier in suspects.map(|i| lane[i]) {
                    ensure!(
                        earlier.present_at < returned || leads(earlier, lease),
                        "reordered, or two leases in a group: {lease:#?} came before the end of \
                         {earlier:#?}"
                    );
                }
                let behind = lane[..position].last().is_some_and(|earlier| trails(earlier, lease));
                ensure!(!behind, "reordered within a batch: {lease:#?}");
            }
            any_present_at.push(stay.present_at.max(any_present_at.last().copied().unwrap_or(0)));
        }
    }
    Ok(())
}

fn in_batch_of<'a>(stay: &'a Stay, lease: &Lease) -> impl Iterator<Item = usize> + use<'a> {
    let batch = lease.call.invoked.stamp;
    stay.leases.iter().filter(move |it| it.call.invoked.stamp == batch).map(|it| it.index)
}

fn leads(earlier: &Stay, lease: &Lease) -> bool {
    in_batch_of(earlier, lease).any(|index| index < lease.index)
}

fn trails(earlier: &Stay, lease: &Lease) -> bool {
    in_batch_of(earlier, lease).next().is_some() && !leads(earlier, lease)
}

pub fn dead_letters_keep_their_order(stays: &[Stay]) -> Checked {
    let mut moved = sorted(stays);
    moved.retain(|stay| stay.moved_to.is_some());
    for pair in moved.windows(2).filter(|pair| pair[0].lane == pair[1].lane) {
        ensure!(pair[0].moved_to < pair[1].moved_to, "dead letters were reordered: {pair:#?}");
    }
    Ok(())
}

pub fn pauses_are_respected(history: &History) -> Checked {
    let mut leases: Vec<_> = history.leases.iter().collect();
    leases.sort_unstable_by_key(|lease| lease.call.invoked.stamp);
    for pause in &history.pauses {
        let before = |stamp| leases.partition_point(|lease| lease.call.invoked.stamp < stamp);
        let leak = leases[before(pause.from)..before(pause.until)].iter().find(|lease| {
            lease.call.returned.stamp < pause.until
                && lease.lane.queue == pause.queue
                && pause.group.is_none_or(|group| group == lease.lane.group)
        });
        ensure!(leak.is_none(), "delivered while paused: {leak:#?} during {pause:#?}");
    }
    Ok(())
}
