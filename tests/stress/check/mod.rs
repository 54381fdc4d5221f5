//! Checks the history of a round that ended with every queue drained.
//!
//! A call takes effect at an unknown moment between its invocation and its return. Each rule
//! allows for that, so a thread may stall anywhere without causing a false alarm.

/// Ends the check with a violation unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err(format!($($message)+));
        }
    };
}

mod leases;
mod order;
mod sends;
#[cfg(test)]
mod tests;
mod totals;

use laneq::Totals;

use crate::history::History;

type Checked<T = ()> = Result<T, String>;

/// Returns the first violation. `totals` has an entry for each queue.
pub fn history(history: &History, totals: &[Totals]) -> Checked {
    sends::one_original_for_each_key(&history.sends)?;
    sends::numbered_in_order(&history.sends)?;
    let stays = leases::follow_each_message(history, totals.len() > 1)?;
    order::groups_are_delivered_in_order(&stays)?;
    order::dead_letters_keep_their_order(&stays)?;
    order::pauses_are_respected(history)?;
    totals::agree(history, &stays, totals)
}
