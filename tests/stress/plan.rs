//! The settings of one round, drawn from its seed.

use std::time::Duration;

use fastrand::Rng;

pub const SHORTEST_LEASE: Duration = Duration::from_millis(1);
/// A receive on disk can wait for a sync, and most must still have time to settle.
const LEASE_ON_DISK: Duration = Duration::from_millis(10);
/// Longer than the watchdog waits, so that no expiry comes to the rescue of a stuck group.
const ENDLESS_LEASE: Duration = Duration::from_secs(24 * 60 * 60);
pub const ATTEMPTS_BEFORE_DEAD_LETTER: u32 = 2;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Shape {
    Lanes,
    Queue,
    DeadLetterPair,
}

#[derive(Clone, Copy, Debug)]
pub struct OnDisk {
    pub syncs_at_intervals: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Plan {
    pub shape: Shape,
    pub on_disk: Option<OnDisk>,
    pub seed: u64,
    /// Sends to be accepted, not counting duplicates.
    pub messages: u64,
    pub body_bytes: usize,
    pub groups: u32,
    /// The backlog limit, in messages.
    pub capacity: u64,
    pub lease: Duration,
    /// Producers in all, and consumers on each queue.
    pub threads: u64,
    /// Some threads cancel, time out and poll. Without them, a lost wake-up stops the round.
    pub impatient: bool,
    /// An inspector runs. It visits lanes, which can also hide a lost wake-up.
    pub inspected: bool,
    /// The least time that the producers take.
    pub spread_over: Duration,
}

impl Plan {
    pub fn new(shape: Shape, seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let capacity = pick(&mut rng, [2, 16, 256, 4_096]);
        let groups = pick(&mut rng, [1, 4, 64, 4_000]);
        let cores = std::thread::available_parallelism().map_or(2, |cores| cores.get() as u64);
        Self {
            shape,
            on_disk: None,
            seed,
            // Narrow rounds are slow, since each abandoned lease stops most of the traffic.
            messages: (capacity.min(groups.into()) * 500).clamp(2_000, 20_000),
            body_bytes: 8,
            groups,
            capacity,
            lease: pick(
                &mut rng,
                [SHORTEST_LEASE, SHORTEST_LEASE, 3 * SHORTEST_LEASE, ENDLESS_LEASE],
            ),
            threads: cores + 2,
            impatient: rng.u8(..3) > 0,
            // Someone has to resume the groups that a full dead-letter queue holds.
            inspected: rng.bool() || shape == Shape::DeadLetterPair,
            spread_over: Duration::ZERO,
        }
    }

    pub fn on_disk(shape: Shape, seed: u64) -> Self {
        let (plan, mut rng) = (Self::new(shape, seed), Rng::with_seed(seed.rotate_left(32)));
        // A lease can end before its receiver has it, and the checker cannot follow a message that
        // such leases have moved to the other queue.
        let leases_expire = plan.leases_expire() && shape == Shape::Queue;
        Self {
            on_disk: Some(OnDisk { syncs_at_intervals: rng.bool() }),
            messages: plan.messages / 10,
            // The second is too large to be sure of a place in memory.
            body_bytes: pick(&mut rng, [8, 320]),
            lease: if leases_expire { LEASE_ON_DISK } else { ENDLESS_LEASE },
            ..plan
        }
    }

    /// Whether the inspector revokes leases. One of those can end unseen too.
    pub fn revokes(self) -> bool {
        self.inspected && (self.on_disk.is_none() || self.shape == Shape::Queue)
    }

    /// On disk a receive leases its messages and then waits, so it can lose them meanwhile.
    pub fn leases_can_end_unseen(self) -> bool {
        self.on_disk.is_some() && (self.leases_expire() || self.revokes())
    }

    pub fn queues(self) -> usize {
        if self.shape == Shape::DeadLetterPair { 2 } else { 1 }
    }

    pub fn leases_expire(self) -> bool {
        self.lease < ENDLESS_LEASE
    }
}

pub fn pick<T: Copy, const N: usize>(rng: &mut Rng, choices: [T; N]) -> T {
    choices[rng.usize(..N)]
}
