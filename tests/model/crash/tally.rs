//! Where the crashes of a run fell, so that a test can show that it was not vacuous.

use std::collections::BTreeMap;
use std::fmt;

use super::trap::{CALLS, Phase, Site};
use crate::driver::Reached;

const PHASES: [Phase; 5] =
    [Phase::Creating, Phase::Recovering, Phase::Running, Phase::Compacting, Phase::Closing];

#[derive(Default)]
pub struct Tally {
    sites: BTreeMap<Site, u64>,
    power_cuts: u64,
    pub disks: u64,
    /// Disks that were given up, because too many states of the model were possible.
    pub undecided: u64,
    pub outcomes: BTreeMap<&'static str, u64>,
}

impl Tally {
    pub fn add_crash(&mut self, site: Site, cuts_power: bool) {
        *self.sites.entry(site).or_default() += 1;
        self.power_cuts += u64::from(cuts_power);
    }

    pub fn add_disk(&mut self, reached: Reached, is_undecided: bool) {
        self.disks += 1;
        self.undecided += u64::from(is_undecided);
        for (outcome, count) in reached.0 {
            *self.outcomes.entry(outcome).or_default() += count;
        }
    }

    pub fn crashes(&self, wanted: impl Fn(&Site) -> bool) -> u64 {
        self.sites.iter().filter(|(site, _)| wanted(site)).map(|(_, count)| count).sum()
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { power_cuts, disks, undecided, outcomes, .. } = self;
        let (all, failed) = (self.crashes(|_| true), self.crashes(|site| site.failed));
        writeln!(f, "{all} crashes: {failed} began as I/O errors, {power_cuts} cut the power")?;
        writeln!(f, "{disks} disks, of which {undecided} were cut short")?;
        write!(f, "{:14}", "")?;
        PHASES.iter().try_for_each(|phase| write!(f, "{:>12}", format!("{phase:?}")))?;
        for call in CALLS.map(Some).into_iter().chain([None]) {
            write!(f, "\n{:14}", call.map_or("between calls".into(), |call| format!("{call:?}")))?;
            for phase in PHASES {
                write!(f, "{:12}", self.crashes(|site| (site.phase, site.call) == (phase, call)))?;
            }
        }
        write!(f, "\n{outcomes:#?}")
    }
}
