//! The status of one message, and cancelling it, on both sides.

use laneq::{MessageInfo, MessageQuery};

use super::translate::{Ids, refusal, time};
use super::{Checked, Driver, Target, at_once, from_end};
use crate::reference::{Answer, Fate, Model, QueueNo, Search, Wanted};

impl Target {
    /// `None` if it names nothing.
    pub fn resolve(
        &self,
        queue: QueueNo,
        model: &Model,
        ids: &Ids,
    ) -> Option<(MessageQuery, Search)> {
        let (wanted, group) = match self.clone() {
            Self::Present { back, by_dedup_id, with_group } => {
                // On disk, the model does not have a queue until its creation has been answered.
                model.listing().find(|&(number, ..)| number == queue)?;
                let mut all = model.peek(queue, None, 0, usize::MAX).ok()?;
                let (seen, _) = all.swap_remove(from_end(&all, back)?);
                let dedup_id = seen.letter.dedup_id.filter(|_| by_dedup_id);
                let group = seen.letter.group.filter(|_| with_group);
                (dedup_id.map_or(Wanted::Id(seen.id), Wanted::DedupId), group)
            }
            Self::Id(back, group) => (Wanted::Id(ids.recent(back)?), group),
            Self::DedupId(id, group) => (Wanted::DedupId(id), group),
        };
        let query = match &wanted {
            Wanted::Id(id) => MessageQuery::id(ids.real(*id)?),
            Wanted::DedupId(id) => MessageQuery::dedup_id(id),
        };
        Some((group.iter().fold(query, MessageQuery::group), Search { wanted, group }))
    }
}

pub fn fate(info: MessageInfo, ids: &Ids) -> Fate {
    let MessageInfo { status, id, group, ahead, until, receive_count, last_error, .. } = info;
    let (id, until) = (id.map(|id| ids.get(id)), until.map(time));
    Fate { status, id, group, ahead, until, receive_count, last_error }
}

/// Of the answers that the model allows, the one that the broker gave, if that is among them.
pub fn closest(allowed: Answer<Vec<Fate>>, real: Option<&Answer<Fate>>, ids: &Ids) -> Answer<Fate> {
    let told = |fate: Fate| Fate { id: fate.id.map(|id| ids.as_told(id)), ..fate };
    let real = real.and_then(|real| real.as_ref().ok());
    Ok(allowed?.into_iter().map(told).min_by_key(|fate| Some(fate) != real).unwrap())
}

impl Driver {
    pub(super) fn status(&mut self, queue: QueueNo, target: &Target) -> Checked {
        let Some((query, search)) = target.resolve(queue, &self.models[0], &self.ids) else {
            return Ok(());
        };
        let real = at_once(self.queues[queue].status(query));
        let real = real.map(|info| fate(info, &self.ids)).map_err(refusal);
        real.iter().for_each(|fate| self.reached.note_fate(&search, fate));
        let ids = std::mem::take(&mut self.ids);
        self.compare(&real, |model| closest(model.status(queue, &search), Some(&real), &ids));
        self.ids = ids;
        Ok(())
    }

    pub(super) fn cancel_message(&mut self, queue: QueueNo, target: &Target) -> Checked {
        let Some((query, search)) = target.resolve(queue, &self.models[0], &self.ids) else {
            return Ok(());
        };
        let real = at_once(self.queues[queue].cancel(query)).map_err(refusal);
        self.reached.note_cancel(&search, &real);
        let outcomes = self.models.drain(..).flat_map(|model| model.cancel(queue, &search));
        let (answers, models): (Vec<_>, _) = outcomes.unzip();
        self.models = models;
        let mut answers = answers.into_iter();
        self.compare(&real, |_| answers.next().unwrap());
        self.evolve(Model::react)
    }
}
