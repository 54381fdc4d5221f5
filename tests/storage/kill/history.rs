//! What the children were told, and the check of a store against it.

use std::fmt;
use std::ops::Range;
use std::path::Path;

use laneq::PeekQuery;
use laneq::blocking::Queue;

use super::child::{self, GROUPS, numbered};
use crate::harness::name_of;

/// So many of each group's latest sends are repeated after each kill.
const RETRIES: usize = 20;

#[derive(Default)]
pub struct History {
    groups: [Group; GROUPS.len()],
    unconfirmed_sends_found: usize,
    redeliveries: usize,
}

/// Its messages are numbered from zero.
#[derive(Default)]
struct Group {
    /// The sequence number of each send that was reported as done.
    confirmed: Vec<u64>,
    /// The messages that the store held after the last kill.
    stored: Range<usize>,
    next_delivery: usize,
    /// The message that was received last, and its receive count.
    last_received: Option<(usize, u32)>,
    acked: usize,
}

impl History {
    /// Each producer repeats its last confirmed send, and the one that it may have been waiting for.
    pub fn first_sends(&self) -> Vec<usize> {
        self.groups.iter().map(|group| group.confirmed.len().saturating_sub(1)).collect()
    }

    pub fn acks(&self) -> usize {
        self.groups.iter().map(|group| group.acked).sum()
    }

    pub fn note(&mut self, report: &str) {
        let [event, name, figure] = Vec::from_iter(report.split(' '))[..] else {
            panic!("the child said {report:?}")
        };
        let index = GROUPS.iter().position(|&letter| name.starts_with(letter)).unwrap();
        let group = &mut self.groups[index];
        let (number, figure) = (name[1..].parse().unwrap(), figure.parse().unwrap());
        match event {
            "sent" | "duplicate" => {
                assert_eq!(event == "duplicate", number < group.stored.end, "{report}");
                if number == group.confirmed.len() {
                    assert!(group.confirmed.last() < Some(&figure), "{report}: it did not rise");
                    group.confirmed.push(figure);
                    self.unconfirmed_sends_found += usize::from(event == "duplicate");
                }
                assert_eq!(group.confirmed[number], figure, "{report}");
            }
            "received" => {
                assert_eq!(number, group.next_delivery, "{report}: out of order");
                let received = Some((number, figure as u32));
                assert!(received > group.last_received, "{report}: a receive was forgotten");
                (group.next_delivery, group.last_received) = (number + 1, received);
                self.redeliveries += usize::from(figure > 1);
            }
            "acked" => group.acked = group.acked.max(number + 1),
            _ => panic!("the child said {report:?}"),
        }
    }

    pub fn check(&mut self, directory: &Path) {
        let jobs = child::open(directory, None);
        let stats = jobs.stats().unwrap();
        for (group, letter) in self.groups.iter_mut().zip(GROUPS) {
            group.check(&jobs, letter);
        }
        let stored = || self.groups.iter().map(|group| &group.stored);
        assert_eq!(stats.messages(), stored().map(|range| range.len() as u64).sum::<u64>());
        assert_eq!(stats.window_keys, stored().map(|range| range.end as u64).sum::<u64>());
    }
}

impl Group {
    fn check(&mut self, jobs: &Queue, letter: char) {
        let found = jobs.peek(PeekQuery::new().group(letter.to_string()).limit(100_000)).unwrap();
        let numbers = Vec::from_iter(found.iter().map(|one| name_of(one)[1..].parse().unwrap()));
        let start = numbers.first().copied().unwrap_or(self.next_delivery);
        let stored = start..start + numbers.len();
        assert_eq!(numbers, Vec::from_iter(stored.clone()), "{letter} is out of order");
        assert!(start <= self.next_delivery, "{letter}{} is lost", self.next_delivery);
        assert!(start >= self.acked.max(self.stored.start), "{letter}{start} came back");
        assert!(start + 1 >= self.next_delivery, "{letter}{start} was overtaken");
        let known = self.confirmed.len().max(self.stored.end);
        assert!(stored.end >= known, "{letter}{} is lost", stored.end);
        assert!(stored.end <= self.confirmed.len() + 1, "{letter}{} is invented", stored.end - 1);

        for (message, number) in found.iter().zip(numbers) {
            assert_eq!(message.body(), numbered(letter, number).body());
            assert!(self.confirmed.get(number).is_none_or(|&told| told == message.sequence()));
        }
        if let Some((_, count)) = self.last_received.filter(|&(number, _)| number == start) {
            assert!(found[0].receive_count() >= count, "a receive of {letter}{start} is lost");
        }
        for number in stored.end.saturating_sub(RETRIES)..stored.end {
            let retry = jobs.send(numbered(letter, number)).unwrap();
            assert!(retry.is_duplicate(), "the key of {letter}{number} is lost");
            assert!(self.confirmed.get(number).is_none_or(|&told| told == retry.sequence()));
        }
        (self.next_delivery, self.stored) = (start, stored);
    }
}

impl fmt::Display for History {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sends: usize = self.groups.iter().map(|group| group.confirmed.len()).sum();
        let Self { unconfirmed_sends_found: found, redeliveries, .. } = self;
        write!(f, "{sends} sends, {} acks, {redeliveries} redeliveries, ", self.acks())?;
        write!(f, "{found} unanswered sends that had been stored")
    }
}
