//! What sends returned: deduplication and sequence numbers.

use std::collections::HashMap;

use super::Checked;
use crate::history::{Outcome, Send};

pub fn one_original_for_each_key(sends: &[Send]) -> Checked {
    let mut originals = HashMap::new();
    for send in sends.iter().filter(|send| matches!(send.outcome, Outcome::Original(_))) {
        let rival = send.key.and_then(|key| originals.insert((send.lane.queue, key), send));
        ensure!(rival.is_none(), "two originals for one key: {send:#?} and {rival:#?}");
    }
    for (index, send) in sends.iter().enumerate() {
        let original = send.key.and_then(|key| originals.get(&(send.lane.queue, key)));
        match (send.outcome, original) {
            (Outcome::Duplicate(sequence), original) => {
                let repeats = original.is_some_and(|original| {
                    original.outcome == Outcome::Original(sequence)
                        && original.call.invoked.stamp < send.call.returned.stamp
                });
                ensure!(repeats, "a duplicate without its original: {send:#?} and {original:#?}");
            }
            (Outcome::Full | Outcome::Cancelled, Some(original))
                if original.call.returned.stamp < send.call.invoked.stamp =>
            {
                // A batch refuses the rest of a group that met a limit, whatever their keys.
                let mut batch = sends[..index]
                    .iter()
                    .rev()
                    .take_while(|earlier| earlier.call.invoked.stamp == send.call.invoked.stamp);
                let follows_refusal =
                    batch.any(|other| (other.lane, other.outcome) == (send.lane, Outcome::Full));
                ensure!(follows_refusal, "a duplicate was made to wait for room: {send:#?}");
            }
            _ => {}
        }
    }
    Ok(())
}

/// Once a send has returned, even as a duplicate, no later one may get in ahead of its message.
pub fn numbered_in_order(sends: &[Send]) -> Checked {
    let numbered = sends.iter().filter_map(|send| match send.outcome {
        Outcome::Original(sequence) => Some((send.lane, sequence, false, send)),
        Outcome::Duplicate(sequence) => Some((send.lane, sequence, true, send)),
        Outcome::Full | Outcome::Cancelled | Outcome::Abandoned => None,
    });
    let mut numbered: Vec<_> = numbered.collect();
    numbered.sort_unstable_by_key(|&(lane, sequence, duplicate, _)| (lane, sequence, duplicate));
    for lane in numbered.chunk_by(|a, b| a.0 == b.0) {
        // Of the originals with lower numbers, the last to be invoked.
        let mut latest = lane[0].3;
        for &(_, _, duplicate, send) in lane {
            let invoked = |send: &Send| (send.call.invoked.stamp, send.token);
            let same_batch = latest.call.invoked.stamp == send.call.invoked.stamp;
            let overtaken = send.call.returned.stamp < latest.call.invoked.stamp
                || (same_batch && send.token < latest.token);
            ensure!(!overtaken, "sends were reordered: {latest:#?} overtook {send:#?}");
            if !duplicate && invoked(send) > invoked(latest) {
                latest = send;
            }
        }
    }
    Ok(())
}
