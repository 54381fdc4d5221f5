//! Checks that each row was completed once, unchanged and in its group's order. It knows nothing
//! of laneq, and keeps a few numbers for each group rather than the rows.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::input::{NO_GROUP, Row, quote};

#[derive(Default)]
pub struct Checker {
    turns: AtomicU64,
    groups: Mutex<HashMap<String, Group>>,
}

/// When a row was worked on, relative to all others.
///
/// An ack releases the group's next row, whose consumer may well report first. So the order of
/// the reports means nothing, and the checker goes by turns, which are taken before the ack. If
/// that succeeds, the lease was live at the turn, and the next row cannot have had its own yet.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub struct Turn(u64);

#[derive(Default)]
struct Group {
    /// Rows that should be completed. Each has a position, from 1.
    expected: u64,
    expected_digest: u64,
    /// Only IDs that come from the data, since only those can repeat.
    ids: HashSet<String>,
    repeats: u64,
    /// Every position up to this one has been completed.
    done: u64,
    done_digest: u64,
    last_turn: Option<Turn>,
    /// Reports that came before that of an earlier position.
    early: BTreeMap<u64, Turn>,
    first_violation: Option<String>,
}

#[derive(Debug, Default)]
pub struct Verdict {
    pub rows: u64,
    pub groups: u64,
    pub largest_group: u64,
    /// Rows with an empty group cell, which `groups` and `largest_group` leave out.
    pub ungrouped: u64,
    /// Rows whose ID an earlier row of their group had.
    pub repeats: u64,
    pub completed: u64,
    /// The first of each group that has any.
    pub violations: Vec<String>,
}

impl Verdict {
    pub fn passed(&self) -> bool {
        self.violations.is_empty()
    }
}

impl Checker {
    /// Notes a row of the input, and returns the body to send: its position, then its cells.
    pub fn expect(&self, row: &Row) -> Vec<u8> {
        self.with_group(&row.group, |group| {
            let is_repeat = row.id.as_ref().is_some_and(|id| !group.ids.insert(id.clone()));
            // A repeat must never arrive, so it gets a position that no row has.
            let position = if is_repeat { 0 } else { group.expected + 1 };
            let body = [&position.to_le_bytes()[..], &row.cells].concat();
            if is_repeat {
                group.repeats += 1;
            } else {
                group.expected = position;
                group.expected_digest ^= digest(&body);
            }
            body
        })
    }

    pub fn take_turn(&self) -> Turn {
        Turn(self.turns.fetch_add(1, Ordering::SeqCst))
    }

    /// Notes a successful ack.
    pub fn complete(&self, group: &str, body: &[u8], turn: Turn) {
        self.with_group(group, |group| {
            if let Err(violation) = group.complete(body, turn) {
                group.first_violation.get_or_insert(violation);
            }
        });
    }

    pub fn verdict(&self) -> Verdict {
        let mut verdict = Verdict::default();
        for (name, group) in self.groups.lock().unwrap().iter() {
            let rows = group.expected + group.repeats;
            verdict.rows += rows;
            verdict.repeats += group.repeats;
            verdict.completed += group.done + group.early.len() as u64;
            if name == NO_GROUP {
                verdict.ungrouped = rows;
            } else {
                verdict.groups += 1;
                verdict.largest_group = verdict.largest_group.max(rows);
            }
            if let Some(violation) = group.violation() {
                verdict.violations.push(format!("group {}: {violation}", quote(name)));
            }
        }
        verdict.violations.sort();
        verdict
    }

    fn with_group<R>(&self, name: &str, visit: impl FnOnce(&mut Group) -> R) -> R {
        let mut groups = self.groups.lock().unwrap();
        match groups.get_mut(name) {
            Some(group) => visit(group),
            None => visit(groups.entry(name.to_owned()).or_default()),
        }
    }
}

impl Group {
    fn complete(&mut self, body: &[u8], turn: Turn) -> Result<(), String> {
        let position = body.first_chunk().map_or(0, |bytes| u64::from_le_bytes(*bytes));
        if !(1..=self.expected).contains(&position) {
            return Err("a row was completed that is a repeat or was never sent".into());
        }
        if position <= self.done || self.early.insert(position, turn).is_some() {
            return Err(format!("its row {position} was completed twice"));
        }
        self.done_digest ^= digest(body);
        let mut order = Ok(());
        while let Some(turn) = self.early.remove(&(self.done + 1)) {
            if self.last_turn.replace(turn) > Some(turn) {
                order = Err(format!("its row {} overtook its row {}", self.done + 1, self.done));
            }
            self.done += 1;
        }
        order
    }

    fn violation(&self) -> Option<String> {
        if self.first_violation.is_some() {
            self.first_violation.clone()
        } else if self.done < self.expected {
            Some(format!("its row {} was lost", self.done + 1))
        } else {
            (self.done_digest != self.expected_digest).then(|| "a row was altered".into())
        }
    }
}

fn digest(body: &[u8]) -> u64 {
    let mut hasher = DefaultHasher::new();
    body.hash(&mut hasher);
    hasher.finish()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn row(id: Option<&str>) -> Row {
        Row { line: 1, group: "a".into(), id: id.map(Into::into), cells: b"cells".into() }
    }

    /// Expects three rows, and reports each `(position, turn)` as completed.
    fn violations(reports: &[(usize, u64)]) -> Vec<String> {
        let checker = Checker::default();
        let bodies = [(); 3].map(|()| checker.expect(&row(None)));
        for &(position, turn) in reports {
            checker.complete("a", &bodies[position - 1], Turn(turn));
        }
        checker.verdict().violations
    }

    #[test]
    fn rows_completed_in_order_pass_however_late_their_reports_are() {
        assert!(violations(&[(1, 0), (2, 1), (3, 2)]).is_empty());
        assert!(violations(&[(3, 2), (2, 1), (1, 0)]).is_empty());
    }

    #[test]
    fn a_lost_row_is_caught() {
        assert_eq!(violations(&[(1, 0), (3, 1)]), [r#"group "a": its row 2 was lost"#]);
        assert_eq!(violations(&[(1, 0), (2, 1)]), [r#"group "a": its row 3 was lost"#]);
    }

    #[test]
    fn a_doubled_row_is_caught() {
        let twice = [r#"group "a": its row 2 was completed twice"#];
        assert_eq!(violations(&[(1, 0), (2, 1), (2, 2), (3, 3)]), twice);
        assert_eq!(violations(&[(2, 1), (2, 2), (1, 0), (3, 3)]), twice);
    }

    #[test]
    fn a_reordered_row_is_caught() {
        let overtook = [r#"group "a": its row 3 overtook its row 2"#];
        assert_eq!(violations(&[(1, 0), (3, 1), (2, 2)]), overtook);
        assert_eq!(violations(&[(1, 0), (2, 2), (3, 1)]), overtook);
    }

    #[test]
    fn an_altered_row_is_caught() {
        let checker = Checker::default();
        let mut body = checker.expect(&row(None));
        body.pop();
        checker.complete("a", &body, checker.take_turn());
        assert_eq!(checker.verdict().violations, [r#"group "a": a row was altered"#]);
    }

    #[test]
    fn a_repeat_that_gets_through_is_caught() {
        let checker = Checker::default();
        let [original, repeat] = [(); 2].map(|()| checker.expect(&row(Some("id"))));
        checker.complete("a", &original, checker.take_turn());
        assert!(checker.verdict().passed());
        checker.complete("a", &repeat, checker.take_turn());
        assert!(!checker.verdict().passed());
    }
}
