//! What a run prints.

use std::fmt;
use std::ops::AddAssign;
use std::time::Duration;

use laneq::Totals;

use crate::check::Verdict;

const VIOLATIONS_SHOWN: usize = 10;

pub struct Report {
    pub verdict: Verdict,
    pub faults: Faults,
    /// The queue's own counts. The verdict does not depend on them.
    pub totals: Totals,
    pub elapsed: Duration,
}

/// What the producers and consumers did wrong.
#[derive(Default)]
pub struct Faults {
    pub retries: u64,
    pub nacks: u64,
    pub abandoned: u64,
    /// Acks and nacks that came after the lease had ended.
    pub too_slow: u64,
}

impl AddAssign for Faults {
    fn add_assign(&mut self, other: Self) {
        self.retries += other.retries;
        self.nacks += other.nacks;
        self.abandoned += other.abandoned;
        self.too_slow += other.too_slow;
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { verdict, faults, totals, elapsed } = self;
        let seconds = elapsed.as_secs_f64();

        writeln!(f, "\nInput")?;
        line(f, "rows", verdict.rows, "")?;
        line(f, "groups", verdict.groups, "")?;
        line(f, "largest group", verdict.largest_group, "rows")?;
        if verdict.ungrouped > 0 {
            line(f, "empty group cell", verdict.ungrouped, "rows, sent as one more group")?;
        }
        if verdict.repeats > 0 {
            line(f, "repeated IDs", verdict.repeats, "rows")?;
        }

        writeln!(f, "Faults")?;
        line(f, "sends retried", faults.retries, "")?;
        line(f, "nacks", faults.nacks, "")?;
        line(f, "abandoned", faults.abandoned, "")?;
        if faults.too_slow > 0 {
            line(f, "too slow", faults.too_slow, "consumers stalled past their lease")?;
        }

        writeln!(f, "Queue")?;
        line(f, "duplicates dropped", totals.duplicates, "")?;
        line(f, "redeliveries", totals.redelivered, "")?;
        line(f, "completed", verdict.completed, &format!("in {seconds:.2} s"))?;
        let rate = (verdict.completed as f64 / seconds) as u64;
        line(f, "messages/s", rate, "with reading, faults and checking")?;

        if verdict.passed() {
            return writeln!(f, "\nOK: each row was completed once, in its group's order.");
        }
        writeln!(f, "\nFAILED in {} of the groups:", verdict.violations.len())?;
        let mut shown = verdict.violations.iter().take(VIOLATIONS_SHOWN);
        shown.try_for_each(|violation| writeln!(f, "  {violation}"))
    }
}

fn line(f: &mut fmt::Formatter<'_>, label: &str, count: u64, note: &str) -> fmt::Result {
    writeln!(f, "{}", format!("  {label:<19}{:>11} {note}", thousands(count)).trim_end())
}

fn thousands(count: u64) -> String {
    match count {
        ..1_000 => count.to_string(),
        _ => format!("{},{:03}", thousands(count / 1_000), count % 1_000),
    }
}
