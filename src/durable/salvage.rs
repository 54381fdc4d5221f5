//! Copies what is left of a damaged store to a new one, and says what is not.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::ops::Range;
use std::path::PathBuf;

use super::BodyOnDisk;
use super::codec::{self, Identity, SavedQueue};
use crate::config::{QueueConfig, QueueKind};
use crate::engine::Key;
use crate::error::Result;
use crate::journal::{Folder, KeyRule, Kind, Rebuilt, Wreck};
use crate::seed::queue_seed;
use crate::time::Span;

/// What [`Broker::salvage`](crate::Broker::salvage) could and could not save. It prints as a summary.
///
/// Nothing is known of the changes that were in a gap. They may be sends, so that more messages
/// are lost than are listed, or acks, so that some messages will be delivered again.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct SalvageReport {
    /// The number of messages saved, by the name of their queue in the new store.
    pub saved: BTreeMap<String, u64>,
    /// The messages that are known to be lost. Their keys are dropped, so they can be sent again.
    pub lost: Vec<LostMessage>,
    /// What could not be read.
    pub gaps: Vec<Gap>,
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
        write!(
            f,
            "messages saved: {saved}; queues: {queues}; known to be lost: {}",
            self.lost.len()
        )?;
        for Gap { file, bytes: Range { start, end } } in &self.gaps {
            match *end {
                u64::MAX => write!(f, "\nunreadable: {file:?} from byte {start} on")?,
                _ => write!(f, "\nunreadable: {file:?} from byte {start} to {end}")?,
            }
        }
        self.renamed.iter().try_for_each(|name| write!(f, "\nhas a new name: {name:?}"))
    }
}

pub(crate) fn salvage(from: &Folder, to: Folder, segment_bytes: u64) -> Result<SalvageReport> {
    let mut wreck = Wreck::read(from)?;
    let gaps = wreck.gaps.drain(..).map(|(file, bytes)| Gap { file, bytes }).collect();
    let mut numbers = BTreeSet::from_iter(wreck.contents.queues());
    numbers.extend(wreck.lost.iter().map(|message| message.queue));
    let mut salvager = Salvager {
        target: wreck.rebuild(to, segment_bytes)?,
        wreck,
        report: SalvageReport { gaps, ..SalvageReport::default() },
    };
    // The newest first, because it has the better claim to a name.
    numbers.into_iter().rev().try_for_each(|number| salvager.save_queue(number))?;
    salvager.target.finish()?;
    Ok(salvager.report)
}

struct Salvager {
    wreck: Wreck,
    target: Rebuilt,
    report: SalvageReport,
}

impl Salvager {
    fn save_queue(&mut self, number: u32) -> Result<()> {
        let contents = &self.wreck.contents;
        let record = contents.entries(number, Kind::Queue).next();
        let known = record.and_then(|entry| codec::get_queue(entry.value));
        let lost = self.wreck.lost.range(Kind::Message.all_of(number));
        let mut lost = BTreeSet::from_iter(lost.map(|message| message.item));
        let has_keys = known.is_some();
        let mut queue = match known {
            Some(queue) => queue,
            None if lost.is_empty() && contents.messages(number).next().is_none() => return Ok(()),
            None => self.stand_in(number)?,
        };
        if !has_keys || self.report.saved.contains_key(&*queue.identity.name) {
            queue.identity.name = self.new_name(number).into();
        }
        let saved = self.save_messages(number, queue.config.kind(), &mut lost)?;
        self.save_settings(number, &queue)?;
        if has_keys {
            self.save_keys(number, &lost)?;
        }
        let name = queue.identity.name.to_string();
        let lost = lost.into_iter().map(|sequence| LostMessage { queue: name.clone(), sequence });
        self.report.lost.extend(lost);
        self.report.saved.insert(name, saved);
        Ok(())
    }

    /// A queue with the default settings, of the kind that its messages suggest.
    fn stand_in(&self, number: u32) -> Result<SavedQueue> {
        let mut messages = self.wreck.contents.messages(number);
        let config = match messages.find_map(|(entry, _)| codec::get_message(entry.value, 0)) {
            Some((label, _)) if label.lane.is_some() => QueueConfig::standard(),
            _ => QueueConfig::fifo(),
        };
        let identity = Identity { name: "".into(), seed: queue_seed(None, 0)? };
        Ok(SavedQueue { identity, config, paused: false })
    }

    fn new_name(&mut self, number: u32) -> String {
        let mut name = format!("salvaged-{number}");
        while self.report.saved.contains_key(&name) {
            name.push('-');
        }
        self.report.renamed.push(name.clone());
        name
    }

    fn save_settings(&mut self, number: u32, queue: &SavedQueue) -> Result<()> {
        let (contents, SavedQueue { identity, config, paused }) = (&mut self.wreck.contents, queue);
        let mut rule: KeyRule = contents.key_rule(number).unwrap_or_default();
        rule.set_window(Span::rounded_up(config.get_dedup_window()), contents.time);
        contents.set_key_rule(number, rule);
        self.target.append(|records| {
            let subject = Kind::Queue.of(number, 0);
            records.put(subject, |out| codec::put_queue(out, identity, config, *paused));
            rule.record(number, records);
            // By name, because the erasure of a group's earlier pause may be lost.
            let pauses = contents.entries(number, Kind::Pause);
            let groups =
                pauses.filter_map(|entry| codec::get_paused_group(entry.value, config.kind()));
            for (item, group) in (0..).zip(BTreeSet::from_iter(groups)) {
                records.put(Kind::Pause.of(number, item), |out| out.extend(group.as_bytes()));
            }
        })
    }

    /// Returns how many it saved, and adds the others to `lost`.
    fn save_messages(
        &mut self,
        queue: u32,
        kind: QueueKind,
        lost: &mut BTreeSet<u64>,
    ) -> Result<u64> {
        let mut saved = 0;
        for (entry, state) in self.wreck.contents.messages(queue) {
            let sequence = entry.subject.item;
            let message = codec::get_message(entry.value, sequence);
            let Some((label, mut content)) = message.filter(|(label, _)| label.suits(kind)) else {
                lost.insert(sequence);
                continue;
            };
            let mut body = None;
            if let Some(old_place) = content.body_on_disk() {
                let Some(bytes) = self.wreck.fetch(old_place.subject())? else {
                    lost.insert(sequence);
                    continue;
                };
                // Its own copy: if the end of a move was lost, two messages name one body.
                let place = BodyOnDisk { queue, sequence, ..old_place };
                content.leave_body_on_disk(place);
                body = Some((place, bytes));
            }
            self.target.append(|records| {
                if let Some((place, bytes)) = body {
                    records.put(place.subject(), |out| out.extend_from_slice(&bytes));
                }
                records.put(entry.subject, |out| codec::put_message(out, label, &content));
                if let Some(state) = state.filter(|state| codec::get_history(state.value).is_some())
                {
                    records.put(state.subject, |out| out.extend_from_slice(state.value));
                }
            })?;
            lost.remove(&sequence);
            saved += 1;
        }
        Ok(saved)
    }

    fn save_keys(&mut self, number: u32, lost: &BTreeSet<u64>) -> Result<()> {
        let contents = &mut self.wreck.contents;
        let mut keys = contents.take_keys(number).live_at(contents.time);
        keys.retain(|key| !lost.contains(&key.sequence));
        keys.chunks(1 << 14)
            .try_for_each(|keys| self.target.append(|records| Key::record(keys, number, records)))
    }
}
