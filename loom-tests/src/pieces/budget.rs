//! The budget.

use std::rc::Rc;

use crate::atomic::{Budget, Denied};
use crate::explore::Bound::Exhaustive;
use crate::explore::{explore, race, race3};
use crate::sys::sizes::STRIPES;
use crate::sys::sync::set_thread_number;

fn using(amount: u64) -> Rc<Budget> {
    let budget = Budget::new();
    budget.take(amount, amount).unwrap();
    Rc::new(budget)
}

#[test]
fn two_takers_and_room_for_one() {
    explore(Exhaustive, [(true, false), (false, true)], || {
        race(&using(1), |budget| budget.take(1, 2).is_ok(), |budget| budget.take(1, 2).is_ok())
    });
}

#[test]
fn room_that_is_given_back_is_taken_once() {
    explore(Exhaustive, [(false, false), (true, false), (false, true)], || {
        let budget = using(2);
        let (a, b, ()) = race3(
            &budget,
            |budget| budget.take(1, 2).is_ok(),
            |budget| budget.take(1, 2).is_ok(),
            |budget| budget.give_back(1),
        );
        assert_eq!(budget.used(), 1 + u64::from(a || b));
        assert_eq!(budget.take(1, 2).is_ok(), !(a || b));
        (a, b)
    });
}

#[test]
fn close_against_take() {
    explore(Exhaustive, [(Some(true), false), (None, true)], || {
        let budget = using(0);
        let (taken, unused) = race(
            &budget,
            |budget| budget.take(1, 1),
            |budget| {
                budget.close();
                budget.is_closed_and_unused()
            },
        );
        assert_eq!(budget.take(1, 9), Err(Denied::Closed));
        ((taken != Err(Denied::Closed)).then_some(taken.is_ok()), unused)
    });
}

#[test]
fn one_of_the_last_two_givers_sees_it_unused() {
    explore(Exhaustive, [true], || {
        let give = |budget: &Rc<Budget>| {
            budget.give_back(1);
            budget.is_closed_and_unused()
        };
        let budget = using(2);
        budget.close();
        let (a, b) = race(&budget, give, give);
        a || b
    });
}

#[test]
fn givers_with_and_without_a_stripe_of_their_own() {
    explore(Exhaustive, [0], || {
        let give_as = |thread: usize, amount: u64| {
            move |budget: &Rc<Budget>| {
                set_thread_number(thread);
                budget.returns().stripe().add(amount);
            }
        };
        let budget = using(7);
        race3(&budget, give_as(0, 1), give_as(STRIPES, 2), give_as(STRIPES + 1, 4));
        budget.used()
    });
}
