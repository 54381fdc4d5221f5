//! What the child tells its parent, a line at a time, so that a kill loses none of it.

use std::collections::HashMap;

#[derive(Clone, Copy, Debug)]
pub enum Event {
    PromptRetry,
    LateRetry,
    Posted,
    Slow,
    Refused,
    ReplyLost,
    ClaimLeftOpen,
    Takeover,
    FoundPosted,
    Replayed,
    SkippedInReplay,
}

impl Event {
    pub fn report(self) {
        println!("{self:?}");
    }

    pub fn report_times(self, times: u64) {
        (0..times).for_each(|_| self.report());
    }

    pub fn is(self, line: &str) -> bool {
        line == format!("{self:?}")
    }
}

#[derive(Default)]
pub struct Tally(HashMap<String, u64>);

impl Tally {
    pub fn add(&mut self, line: String) {
        *self.0.entry(line).or_default() += 1;
    }

    pub fn of(&self, event: Event) -> u64 {
        self.0.get(&format!("{event:?}")).copied().unwrap_or(0)
    }
}
