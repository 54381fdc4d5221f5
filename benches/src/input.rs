//! Makes messages cheaply, and at the same cost for every subject.

use std::sync::Arc;

use laneq::Bytes;

use crate::workload::{Dedup, Groups, Workload};

/// How far back a duplicate reaches for its original.
const RETRY_DISTANCE: u64 = 1000;
const ZIPF_SAMPLES: usize = 1 << 20;

pub struct Input<'a> {
    pub group: &'a str,
    /// `None` when the body is the key.
    pub id: Option<&'a str>,
    pub body: Bytes,
}

/// A seeded source of messages. No two producers make the same key.
pub struct Producer {
    workload: Workload,
    random: fastrand::Rng,
    zipf: Arc<[u32]>,
    number: u32,
    unique_sent: u64,
    group: String,
    id: String,
}

impl Producer {
    pub fn new(workload: &Workload, number: u32) -> Self {
        let mut random = fastrand::Rng::with_seed(number.into());
        let zipf = match workload.groups {
            Groups::Uniform(_) => Arc::default(),
            Groups::Zipf(count) => zipf_samples(count, &mut random),
        };
        let padding = "x".repeat(workload.name_padding);
        let (group, id) =
            (format!("{padding}group-"), format!("{padding}{number:08x}-0000-4000-8000-"));
        Self { workload: *workload, random, zipf, number, unique_sent: 0, group, id }
    }

    /// The body is a fresh allocation, as a real one is.
    #[inline]
    pub fn next_input(&mut self) -> Input<'_> {
        let repeats =
            self.unique_sent > 0 && self.random.u32(..100) < self.workload.duplicate_percent;
        self.unique_sent += u64::from(!repeats);
        let back =
            if repeats { self.random.u64(..self.unique_sent.min(RETRY_DISTANCE)) } else { 0 };
        let key = self.unique_sent - back;
        let group = match self.workload.groups {
            Groups::Uniform(count) => self.random.u32(..count),
            Groups::Zipf(_) => self.zipf[key as usize % ZIPF_SAMPLES],
        };
        set_suffix::<6>(&mut self.group, self.workload.name_padding + 6, group.into());
        set_suffix::<12>(&mut self.id, self.workload.name_padding + 24, key);

        let mut body = vec![b'.'; self.workload.body_bytes];
        body[..8].copy_from_slice(&key.to_le_bytes());
        body[8..12].copy_from_slice(&self.number.to_le_bytes());
        let id = (self.workload.dedup == Dedup::Id).then_some(self.id.as_str());
        Input { group: &self.group, id, body: body.into() }
    }
}

/// Every string of three letters from `a` to `p`, end to end, so that each stands for 12 bits.
const TRIPLES: &str = {
    const LETTERS: [u8; 3 << 12] = {
        let mut letters = [0; 3 << 12];
        let mut i = 0;
        while i < letters.len() {
            letters[i] = b'a' + (((i / 3) >> (4 * (i % 3))) & 15) as u8;
            i += 1;
        }
        letters
    };
    match str::from_utf8(&LETTERS) {
        Ok(text) => text,
        Err(_) => unreachable!(),
    }
};

/// Replaces what follows `prefix` with `value`. Formatting would cost a tenth of a message's time.
#[inline]
fn set_suffix<const DIGITS: usize>(text: &mut String, prefix: usize, value: u64) {
    text.truncate(prefix);
    for triple in 0..DIGITS / 3 {
        text.push_str(&TRIPLES[3 * ((value >> (12 * triple)) as usize & 0xfff)..][..3]);
    }
}

fn zipf_samples(count: u32, random: &mut fastrand::Rng) -> Arc<[u32]> {
    let mut total = 0.0;
    let cumulative = Vec::from_iter((1..=count).map(|rank| {
        total += 1.0 / f64::from(rank);
        total
    }));
    let sample = |_| {
        let point = random.f64() * total;
        cumulative.partition_point(|&sum| sum < point) as u32
    };
    (0..ZIPF_SAMPLES).map(sample).collect()
}
