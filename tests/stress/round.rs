//! One round: start the threads on fresh queues, drain them, and see that nothing is left.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use fastrand::Rng;
use laneq::Totals;

use crate::consumer::consume;
use crate::history::{History, Stamper};
use crate::inspector::inspect;
use crate::payload::Alive;
use crate::plan::Plan;
use crate::producer::produce;
use crate::store::Store;
use crate::target::Target;
use crate::watchdog::{Crew, PATIENCE, wait_until};

/// What the threads of a round share.
pub struct Round {
    pub plan: Plan,
    pub targets: Vec<Target>,
    pub stamper: Stamper,
    pub alive: Alive,
    pub contested_draws: AtomicU64,
    pub acks: AtomicU64,
    pub consumers_done: AtomicBool,
}

/// Returns the history, and each queue's own totals.
pub fn run(plan: Plan) -> Result<(History, Vec<Totals>), String> {
    let (alive, store) = (Alive::default(), Store::new(plan));
    let round = Arc::new(Round {
        plan,
        targets: Target::create(plan, &store).unwrap(),
        stamper: Stamper::new(),
        alive: alive.clone(),
        contested_draws: AtomicU64::new(0),
        acks: AtomicU64::new(0),
        consumers_done: AtomicBool::new(false),
    });
    let history = drive(&round).map_err(|stall| format!("{stall}\n{}", describe(&round)))?;

    let (mut totals, mut left) = (Vec::new(), Vec::new());
    for stats in round.targets.iter().map(Target::stats) {
        if stats.messages() + stats.backlog + stats.groups > 0 {
            return Err(format!("a drained queue is not empty: {stats:?}"));
        }
        left.push((0, stats.window_keys));
        totals.push(stats.totals);
    }
    // The timer thread may still be letting go of the last few.
    let balance = |when| match wait_until(PATIENCE, || 0, || alive.count() == 0) {
        true => Ok(()),
        false => Err(format!("payloads made minus payloads dropped is {} {when}", alive.count())),
    };
    balance("once the queues are drained")?;
    drop(round);
    balance("once the queues are dropped")?;
    let reopened = store.reopen().map_err(|error| format!("the store does not open: {error}"))?;
    if let Some(found) = reopened.filter(|found| *found != left) {
        return Err(format!("the (messages, keys) were {left:?}, but {found:?} when reopened"));
    }
    Ok((history, totals))
}

fn drive(round: &Arc<Round>) -> Result<History, String> {
    let plan = round.plan;
    let (mut crew, mut rng) = (Crew::new(), Rng::with_seed(!plan.seed));
    let mut share = || (round.clone(), rng.fork());
    for number in 0..plan.threads {
        for queue in 0..plan.queues() {
            let (round, rng) = share();
            let name = format!("consumer {number} of queue {queue}");
            crew.spawn(name, move || consume(&round, queue, number, rng));
        }
        let (round, rng) = share();
        crew.spawn(format!("producer {number}"), move || produce(&round, number, rng));
    }
    if plan.inspected {
        let (round, rng) = share();
        crew.spawn("inspector".into(), move || inspect(&round, rng));
    }

    let progress = || round.acks.load(Relaxed);
    crew.finish("producer", PATIENCE, progress)?;
    // On a thread of its own, as is every call that a deadlock could catch.
    let (closing, _) = share();
    crew.spawn("closer".into(), move || {
        closing.targets.iter().for_each(Target::close);
        History::default()
    });
    crew.finish("consumer", PATIENCE, progress)?;
    round.consumers_done.store(true, Relaxed);
    crew.finish("", PATIENCE, progress)?;

    let leases_can_end_unseen = plan.leases_can_end_unseen();
    let mut history = History { leases_can_end_unseen, ..History::default() };
    crew.results.into_iter().for_each(|part| history += part);
    Ok(history)
}

/// What the queues hold after a stall, if they can still say.
fn describe(round: &Arc<Round>) -> String {
    let (mut crew, round) = (Crew::new(), round.clone());
    crew.spawn("stats".into(), move || round.targets.iter().map(Target::stats).collect::<Vec<_>>());
    match crew.finish("stats", PATIENCE / 10, || 0) {
        Ok(()) => format!("{:#?}", crew.results[0]),
        Err(_) => "`stats` hangs too, so a lock or a lane is never released".into(),
    }
}
