//! Numbers each group's messages, and checks that they arrive once each and in that order.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::{Context, Result, ensure};

/// A body must have room for its group and its number.
pub(super) const SMALLEST_BODY: i64 = 24;

pub(super) struct BenchMessage {
    pub(super) group: String,
    pub(super) id: String,
    pub(super) body: String,
}

#[derive(Default)]
struct Group {
    sent: AtomicU64,
    received: AtomicU64,
}

pub(super) struct Verifier {
    groups: Vec<Group>,
    body_bytes: usize,
}

impl Verifier {
    pub(super) fn new(groups: u32, body_bytes: u32) -> Self {
        Self {
            groups: (0..groups).map(|_| Group::default()).collect(),
            body_bytes: body_bytes as usize,
        }
    }

    /// Makes a group's next message. Each group must have one sender, which sends its messages in
    /// this order.
    pub(super) fn next_message(&self, group: usize) -> BenchMessage {
        let id = format!("{group}-{}", self.groups[group].sent.fetch_add(1, Relaxed));
        let mut body = vec![b'.'; self.body_bytes];
        body[..id.len()].copy_from_slice(id.as_bytes());
        BenchMessage {
            group: group.to_string(),
            id,
            body: String::from_utf8(body).unwrap_or_default(),
        }
    }

    /// Checks that a message is its group's next. The message must still be leased, so that its
    /// group has no other receiver.
    pub(super) fn check(&self, body: &[u8]) -> Result<()> {
        let read = || {
            let id = str::from_utf8(body.split(|&byte| byte == b'.').next()?).ok()?;
            let (name, number) = id.split_once('-').filter(|_| body.len() == self.body_bytes)?;
            Some((name, self.groups.get(name.parse::<usize>().ok()?)?, number.parse::<u64>().ok()?))
        };
        let (name, group, number) = read().context("a message arrived that was never sent")?;
        let expected = group.received.fetch_add(1, Relaxed);
        ensure!(number == expected, "group {name} gave message {number} in place of {expected}");
        Ok(())
    }

    pub(super) fn outstanding(&self) -> u64 {
        let of =
            |group: &Group| group.sent.load(Relaxed).saturating_sub(group.received.load(Relaxed));
        self.groups.iter().map(of).sum()
    }
}

#[cfg(test)]
mod tests {
    use super::Verifier;

    fn passes(order: &[usize]) -> bool {
        let verifier = Verifier::new(2, 30);
        let messages = [0, 0, 1].map(|group| verifier.next_message(group));
        order.iter().all(|&i| verifier.check(messages[i].body.as_bytes()).is_ok())
            && verifier.outstanding() == 0
    }

    #[test]
    fn only_each_message_once_and_in_its_groups_order_passes() {
        assert!(passes(&[0, 1, 2]) && passes(&[2, 0, 1]));
        for spoiled in [&[1, 0, 2][..], &[0, 0, 1, 2], &[0, 1, 2, 2], &[0, 2], &[1, 2]] {
            assert!(!passes(spoiled), "{spoiled:?}");
        }
    }
}
