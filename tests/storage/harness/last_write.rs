//! The end of a segment, as a power cut in the middle of writing it could leave it.

use std::path::PathBuf;

use super::Machine;

pub struct Tail {
    machine: Machine,
    segment: PathBuf,
    start: usize,
    /// As they were meant to be.
    pub bytes: Vec<u8>,
}

impl Tail {
    /// What `change` appends. It must not fill the segment.
    pub fn written_by(machine: &Machine, change: impl FnOnce()) -> Self {
        let segment = machine.head();
        let start = machine.read(&segment).len();
        change();
        assert_eq!(machine.head(), segment);
        let bytes = machine.read(&segment).split_off(start);
        assert!(!bytes.is_empty(), "nothing was written");
        Self { machine: machine.fork(), segment, start, bytes }
    }

    /// A machine on which `bytes` landed instead.
    pub fn replaced_by(&self, bytes: &[u8]) -> Machine {
        self.machine.edited(&self.segment, |file| _ = file.splice(self.start.., bytes.to_vec()))
    }

    /// A machine for each length that could have landed, and whether that is all of it.
    pub fn cuts(&self) -> impl Iterator<Item = (Machine, bool)> {
        let all = self.bytes.len();
        (0..=all).map(move |length| (self.replaced_by(&self.bytes[..length]), length == all))
    }
}
