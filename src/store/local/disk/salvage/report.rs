//! What a salvage tells its caller.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;
use std::path::PathBuf;

/// What [`Broker::salvage`](crate::Broker::salvage) could and could not save. It prints as a summary.
///
/// Nothing is known of the changes that were in a gap. They may be sends, so that more messages
/// are lost than are listed, or acks, so that some messages will be delivered again.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct SalvageReport {
    /// The number of messages saved, by the name of their queue in the new store.
    pub saved: BTreeMap<String, u64>,
    /// The number of completed facts saved, by the name of their fact store. A fact store whose
    /// settings were in a gap is lost, and a fact whose result was has an empty one.
    pub facts: BTreeMap<String, u64>,
    /// The messages that are known to be lost. Their keys are dropped, so they can be sent again.
    pub lost: Vec<LostMessage>,
    /// What could not be read.
    pub gaps: Vec<Gap>,
    /// The size of the gaps. If a file is missing or cut short, more may have gone than any record
    /// shows.
    pub unaccounted_bytes: u64,
    /// How many messages the gaps held, [`lost`](Self::lost) included, if they were like the rest of
    /// the store. Some may have been acked. `None` if the rest has no message to go by.
    pub unaccounted_messages: Option<u64>,
    /// The queues that have a new name, `salvaged-` and a number. Either their name and settings
    /// were lost, and with them their keys, or a later queue has their name.
    pub renamed: Vec<String>,
}

/// A message that could not be saved.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct LostMessage {
    /// The name of its queue in the new store.
    pub queue: String,
    /// The [`sequence`](crate::Sent::sequence) that its send returned.
    pub sequence: u64,
}

/// Part of a file that could not be read.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Gap {
    /// The file.
    pub file: PathBuf,
    /// The offsets. They end at `u64::MAX` if the file is missing or cut short.
    pub bytes: Range<u64>,
}

impl fmt::Display for SalvageReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (saved, queues) = (self.saved.values().sum::<u64>(), self.saved.len());
        write!(f, "messages saved: {saved}; queues: {queues}")?;
        if !self.gaps.is_empty() {
            let is_open_ended = self.gaps.iter().any(|gap| gap.bytes.end == u64::MAX);
            let or_more = if is_open_ended { " or more" } else { "" };
            write!(f, "\nunaccounted for: {} bytes{or_more}", self.unaccounted_bytes)?;
            match self.unaccounted_messages {
                Some(0) => {}
                Some(count) => write!(f, "; messages in them, by estimate: {count}{or_more}")?,
                None => f.write_str("; messages in them: unknown")?,
            }
        }
        if !self.lost.is_empty() {
            write!(f, "\nlost messages that can be named: {}", self.lost.len())?;
        }
        for (name, count) in &self.facts {
            write!(f, "\nfacts saved in {name:?}: {count}")?;
        }
        for Gap { file, bytes: Range { start, end } } in &self.gaps {
            match *end {
                u64::MAX => write!(f, "\nunreadable: {file:?} from byte {start} on")?,
                _ => write!(f, "\nunreadable: {file:?} from byte {start} to {end}")?,
            }
        }
        self.renamed.iter().try_for_each(|name| write!(f, "\nhas a new name: {name:?}"))
    }
}
