//! A thread that plays the operator: it looks, pauses, resumes and revokes under full load.

use std::sync::atomic::Ordering::Relaxed;
use std::thread::sleep;
use std::time::Duration;

use fastrand::Rng;
use laneq::blocking::wait;
use laneq::{GroupQuery, PeekQuery, Result};

use crate::history::{History, Lane, Pause, Revoke};
use crate::round::Round;
use crate::target::Target;

/// Calls a method that `Lanes` and `Queue` share.
macro_rules! on {
    ($target:expr, $method:ident($argument:expr)) => {
        match $target {
            Target::Lanes(lanes) => lanes.$method($argument),
            Target::Queue(queue) => wait(queue.$method($argument)),
        }
    };
}

pub fn inspect(round: &Round, mut rng: Rng) -> History {
    let mut history = History::default();
    while !round.consumers_done.load(Relaxed) {
        let lane =
            Lane { queue: rng.usize(..round.plan.queues()), group: rng.u32(..round.plan.groups) };
        step(round, lane, &mut rng, &mut history).unwrap();
        sleep(Duration::from_micros(rng.u64(..500)));
    }
    history
}

fn step(round: &Round, lane: Lane, rng: &mut Rng, history: &mut History) -> Result<()> {
    let (target, name) = (&round.targets[lane.queue], &lane.group.to_string());
    let stay_paused = |group| {
        let from = round.stamper.now().stamp;
        sleep(Duration::from_micros(200));
        Pause { from, until: round.stamper.now().stamp, queue: lane.queue, group }
    };
    match (rng.u8(..10), target.as_queue()) {
        (0, _) => drop(target.stats()),
        (1, _) => drop(on!(target, groups(GroupQuery::new().limit(20)))?),
        (2, Some(queue)) => {
            let peeked = wait(queue.peek(PeekQuery::new().group(name)))?;
            assert!(peeked.is_sorted_by(|a, b| a.sequence() < b.sequence()), "{peeked:?}");
        }
        (3, Some(queue)) => {
            wait(queue.pause())?;
            history.pauses.push(stay_paused(None));
            wait(queue.resume())?;
        }
        (3..6, _) => {
            on!(target, pause_group(name))?;
            history.pauses.push(stay_paused(Some(lane.group)));
            assert!(on!(target, resume_group(name))?, "{lane:?} forgot that it was paused");
        }
        (6..8, _) if round.plan.revokes() => {
            let (call, leases) = round.stamper.call(|| on!(target, revoke_lease(name)));
            let revoke = Revoke { call, lane, leases: leases? };
            history.revokes.extend((revoke.leases > 0).then_some(revoke));
        }
        _ => {
            let group = on!(target, group(name))?;
            assert!(group.iter().all(|group| group.in_flight <= group.depth), "{group:?}");
        }
    }
    if round.plan.queues() > 1 {
        for queue in round.targets.iter().filter_map(Target::as_queue) {
            wait(queue.resume_held())?;
        }
    }
    Ok(())
}
