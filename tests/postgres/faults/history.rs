//! What the processes were told, and whether the database agrees in the end.

use std::collections::{BTreeMap, BTreeSet};

use super::process::{STREAMS, group_of};

/// A stream, and a number in it.
pub type Order = (usize, u64);

#[derive(Clone, Default)]
pub struct History {
    /// With the sequence number that was reported.
    sent: BTreeMap<Order, u64>,
    /// Sequence numbers and receive counts.
    leases: BTreeSet<(u64, u64)>,
    acked: BTreeSet<u64>,
    pub outages: u64,
    pub unknown_outcomes: u64,
    faults: Vec<String>,
}

impl History {
    pub fn note(&mut self, line: &str) {
        let number = |text: &str| text.parse::<u64>().unwrap();
        let is_sound = match Vec::from_iter(line.split(' '))[..] {
            ["sent", stream, index, sequence] => {
                let order = (number(stream) as usize, number(index));
                *self.sent.entry(order).or_insert(number(sequence)) == number(sequence)
            }
            ["received", sequence, count] => self.leases.insert((number(sequence), number(count))),
            ["acked", sequence] => self.acked.insert(number(sequence)),
            ["outage", is_unknown] => {
                self.outages += 1;
                self.unknown_outcomes += u64::from(is_unknown == "true");
                true
            }
            // The test runner speaks too.
            _ => true,
        };
        if !is_sound {
            self.faults.push(format!("{line:?} contradicts an earlier answer"));
        }
    }

    pub fn acks(&self) -> usize {
        self.acked.len()
    }

    pub fn redeliveries(&self) -> usize {
        self.leases.iter().filter(|&&(_, count)| count > 1).count()
    }

    /// Where a new process takes up each stream: a little before the last send that is known.
    pub fn starts(&self) -> [u64; STREAMS] {
        std::array::from_fn(|stream| {
            let last = self.sent.range((stream, 0)..=(stream, u64::MAX)).next_back();
            last.map_or(0, |(&(_, number), _)| number.saturating_sub(3))
        })
    }

    /// `done` is all of `audit` and `waiting` all of `orders`, each in sequence order.
    pub fn check(&self, done: &[Order], waiting: &[Order]) -> Result<(), String> {
        self.faults.first().cloned().map_or(Ok(()), Err)?;
        let mut last_of_group = BTreeMap::new();
        for &(stream, number) in done.iter().chain(waiting) {
            if last_of_group.insert(group_of(stream, number), number) >= Some(number) {
                return Err(format!("{stream} {number} is repeated, or out of order"));
            }
        }
        let (done, waiting) = (BTreeSet::from_iter(done), BTreeSet::from_iter(waiting));
        for (order, sequence) in &self.sent {
            if !done.contains(order) && (self.acked.contains(sequence) || !waiting.contains(order))
            {
                return Err(format!("{order:?} or its ack is lost"));
            }
        }
        Ok(())
    }
}

#[test]
fn the_check_finds_each_kind_of_fault() {
    let check = |lines: &str, done: &[u64], waiting: &[u64]| {
        let mut history = History::default();
        lines.split(',').for_each(|line| history.note(line));
        let orders = |numbers: &[u64]| Vec::from_iter(numbers.iter().map(|&number| (0, number)));
        history.check(&orders(done), &orders(waiting)).is_ok()
    };
    let sound = "sent 0 0 7,sent 0 4 8,received 7 1,acked 7";
    assert!(check(sound, &[0], &[4]));
    for (done, waiting) in [(&[0][..], &[][..]), (&[], &[0, 4]), (&[0, 0], &[4]), (&[4, 0], &[])] {
        assert!(!check(sound, done, waiting), "{done:?} {waiting:?}");
    }
    for contradiction in ["sent 0 0 9", "received 7 1", "acked 7"] {
        assert!(!check(&format!("{sound},{contradiction}"), &[0], &[4]), "{contradiction}");
    }
}
