//! Runs a model under loom, and starts the threads that race in it.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::fmt::Debug;
use std::rc::Rc;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use crate::sys::sync::set_thread_number;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Bound {
    Exhaustive,
    /// `LOOM_MAX_PREEMPTIONS` can raise this.
    Preemptions(usize),
}

/// Two threads that spin could yield to each other for ever, so later spins are scheduled fairly.
const SPINS_EXPLORED: usize = 3;

// All the threads of a model run on the thread of its test, and so share these.
thread_local! {
    static STARTER: Cell<usize> = const { Cell::new(0) };
    static RACERS: Cell<usize> = const { Cell::new(0) };
    static SPINS: Cell<usize> = const { Cell::new(0) };
}

/// Explores `model`, which must return each of `outcomes` at least once, and nothing else.
///
/// Requiring each one shows that the threads do race. Every thread gets a turn at starting, because
/// loom remembers only the last access to an atomic, and so misses some orders from any one start.
pub(crate) fn explore<T: Ord + Debug + Send + 'static>(
    bound: Bound,
    outcomes: impl IntoIterator<Item = T>,
    model: impl Fn() -> T + Send + Sync + 'static,
) {
    let mut builder = loom::model::Builder::new();
    builder.max_branches = builder.max_branches.max(10_000);
    builder.preemption_bound = match bound {
        Bound::Exhaustive => None,
        Bound::Preemptions(least) => builder.preemption_bound.max(Some(least)),
    };
    let shared = Arc::new((model, Mutex::new((BTreeSet::new(), 0_u64))));
    let started = Instant::now();
    RACERS.set(1);
    for starter in (0..).take_while(|&starter| starter < RACERS.get()) {
        STARTER.set(starter);
        let shared = shared.clone();
        builder.check(move || {
            SPINS.set(0);
            let outcome = shared.0();
            let (seen, executions) = &mut *shared.1.lock().unwrap();
            seen.insert(outcome);
            *executions += 1;
        });
    }
    let (seen, executions) = &*shared.1.lock().unwrap();
    println!("{executions} executions in {:.1?}", started.elapsed());
    assert_eq!(*seen, BTreeSet::from_iter(outcomes), "outcomes seen, and expected");
}

/// One turn of a loop that waits for another thread.
pub(crate) fn spin() {
    if SPINS.replace(SPINS.get() + 1) == SPINS_EXPLORED {
        loom::skip_branch();
    }
    loom::thread::yield_now();
}

/// Runs two threads to their ends.
pub(crate) fn race<S: Clone + 'static, A: 'static, B: 'static>(
    shared: &S,
    a: impl FnOnce(&S) -> A + 'static,
    b: impl FnOnce(&S) -> B + 'static,
) -> (A, B) {
    let mut racers = Vec::new();
    let (a, b) = (enter(&mut racers, shared, a), enter(&mut racers, shared, b));
    run(racers);
    (a(), b())
}

/// Runs three threads to their ends.
pub(crate) fn race3<S: Clone + 'static, A: 'static, B: 'static, C: 'static>(
    shared: &S,
    a: impl FnOnce(&S) -> A + 'static,
    b: impl FnOnce(&S) -> B + 'static,
    c: impl FnOnce(&S) -> C + 'static,
) -> (A, B, C) {
    let mut racers = Vec::new();
    let (a, b) = (enter(&mut racers, shared, a), enter(&mut racers, shared, b));
    let c = enter(&mut racers, shared, c);
    run(racers);
    (a(), b(), c())
}

type Racer = Box<dyn FnOnce()>;

/// Adds a racer, and returns a function that collects its result.
fn enter<S: Clone + 'static, R: 'static, F: FnOnce(&S) -> R + 'static>(
    racers: &mut Vec<Racer>,
    shared: &S,
    body: F,
) -> impl FnOnce() -> R + use<S, R, F> {
    let result = Rc::new(RefCell::new(None));
    let (slot, shared, number) = (result.clone(), shared.clone(), racers.len());
    racers.push(Box::new(move || {
        set_thread_number(number);
        slot.replace(Some(body(&shared)));
    }));
    move || result.take().unwrap()
}

fn run(mut racers: Vec<Racer>) {
    RACERS.set(racers.len());
    racers.rotate_left(STARTER.get());
    let starter = racers.remove(0);
    let threads: Vec<_> = racers.into_iter().map(loom::thread::spawn).collect();
    starter();
    threads.into_iter().for_each(|thread| thread.join().unwrap());
}
