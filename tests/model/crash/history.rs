//! The states of the model that a crash may go back to.

use crate::driver::Checked;
use crate::reference::{MAX_STATES, Model, Restart, Undecided, add_new};

/// Every state that explains the answers up to one change. Usually one.
struct Point {
    states: Vec<Model>,
    /// It is synced before it, or anything later, is reported. Receives are not.
    needs_sync: bool,
}

pub struct History {
    /// From the oldest that a power cut may leave, to the last call begun.
    points: Vec<Point>,
    /// The oldest that the death of the process may leave.
    reported: usize,
    /// False for a store that syncs at intervals.
    syncs_before_replies: bool,
}

/// What makes a change.
#[derive(Clone, Copy, PartialEq)]
pub enum Cause {
    Receive,
    Other,
}

impl History {
    pub fn new(model: Model) -> Self {
        let points = vec![Point { states: vec![model], needs_sync: false }];
        Self { points, reported: 0, syncs_before_replies: true }
    }

    pub fn present(&self) -> &[Model] {
        &self.points.last().unwrap().states
    }

    /// Replaces each present state with those that `change` makes of it, which may be none.
    pub fn change(
        &mut self,
        cause: Cause,
        mut change: impl FnMut(Model) -> Result<Vec<Model>, Undecided>,
    ) -> Checked {
        let (mut states, mut any_differs, mut all_differ) = (Vec::new(), false, true);
        for before in self.present() {
            for after in change(before.clone())? {
                let differs = !after.is_stored_as(before);
                (any_differs, all_differ) = (any_differs || differs, all_differ && differs);
                add_new(&mut states, after);
            }
            if states.len() > MAX_STATES {
                return Err(Undecided);
            }
        }
        if any_differs {
            self.points.push(Point { states, needs_sync: all_differ && cause == Cause::Other });
        } else {
            self.points.last_mut().unwrap().states = states;
        }
        Ok(())
    }

    /// Adds states that a commit in the middle of the last change can have stored.
    pub fn allow_part_way(&mut self, states: Vec<Model>) {
        if self.points.len() - 1 > self.reported {
            self.points.insert(self.points.len() - 1, Point { states, needs_sync: false });
        }
    }

    /// The last change has been reported as done, which vouches for all before it.
    pub fn report(&mut self) {
        if self.syncs_before_replies {
            let synced = self.points.iter().rposition(|point| point.needs_sync);
            self.points.drain(..synced.unwrap_or(0));
        }
        self.reported = self.points.len() - 1;
    }

    pub fn sync(&mut self) {
        self.points.drain(..self.points.len() - 1);
        self.reported = 0;
    }

    pub fn cut_power(&mut self) {
        self.reported = 0;
    }

    /// An open that did not finish may have used up the order that a close saved.
    pub fn fail_to_open(&mut self) {
        let states = &mut self.points.last_mut().unwrap().states;
        for state in states.clone() {
            add_new(states, state.without_saved_order());
        }
    }

    /// Goes on from the allowed states that `fits` once they are restarted. There may be none.
    ///
    /// An open syncs what it has read, so no later crash may go back beyond that.
    pub fn reopen(
        &mut self,
        restart: Restart,
        syncs_before_replies: bool,
        mut fits: impl FnMut(&Model) -> bool,
    ) -> Checked {
        let (mut read, mut restarted, mut needs_sync) = (Vec::new(), Vec::new(), true);
        for before in self.points.drain(..).skip(self.reported).flat_map(|point| point.states) {
            let mut outcomes = before.clone().restart(restart)?;
            outcomes.retain(&mut fits);
            let before = before.without_saved_order();
            for after in outcomes {
                needs_sync &= !after.is_stored_as(&before);
                add_new(&mut restarted, after);
                add_new(&mut read, before.clone());
            }
            if restarted.len() > MAX_STATES {
                return Err(Undecided);
            }
        }
        let points = vec![
            Point { states: read, needs_sync: false },
            Point { states: restarted, needs_sync },
        ];
        *self = Self { points, reported: 0, syncs_before_replies };
        Ok(())
    }
}
