//! All that can be seen of a broker, from the real one and from the model.

use std::collections::BTreeMap;

use laneq::{Broker, QueueConfig, Result};

use crate::driver::facts::{self, FactViews};
use crate::driver::inspect::snapshot;
use crate::driver::translate::Ids;
use crate::reference::{Model, Snapshot};

/// By the name of each queue and fact store.
#[derive(PartialEq)]
pub struct View {
    pub queues: BTreeMap<String, (QueueConfig, Snapshot)>,
    pub facts: FactViews,
}

/// An open finishes an eviction that a crash has cut short, and counts those messages as its own.
fn without_evictions(mut snapshot: Snapshot) -> Snapshot {
    snapshot.stats.totals.history_evicted = 0;
    snapshot
}

pub async fn of_broker(broker: &Broker, ids: &Ids) -> Result<View> {
    let mut queues = BTreeMap::new();
    for queue in broker.list_queues().await? {
        let snapshot = without_evictions(snapshot(ids, &queue).await?);
        queues.insert(queue.name().to_owned(), (queue.config().await?, snapshot));
    }
    Ok(View { queues, facts: facts::of_broker(broker, ids).await? })
}

pub fn of_model(model: &Model, ids: &Ids) -> View {
    let queues = model.listing().map(|(number, name, config)| {
        let mut snapshot = without_evictions(model.snapshot(number).unwrap());
        let heads = snapshot.groups.iter_mut().flat_map(|group| &mut group.head);
        let messages = snapshot.messages.iter_mut().map(|(seen, _)| &mut seen.id);
        let kept = snapshot.history.iter_mut().map(|kept| &mut kept.id);
        messages
            .chain(kept)
            .chain(heads.map(|head| &mut head.id))
            .for_each(|id| *id = ids.as_told(*id));
        (name.to_owned(), (config.clone(), snapshot))
    });
    View { queues: queues.collect(), facts: facts::of_model(model, ids).unwrap() }
}

/// The first thing in which two views differ. Whole views run to many pages.
pub fn difference(real: &View, model: &View) -> String {
    let lines = |view: &View| {
        let mut lines =
            vec![format!("queues {:?}, facts {:?}", view.queues.keys(), view.facts.keys())];
        for (name, (config, Snapshot { stats, messages, groups, history, tenants })) in &view.queues
        {
            lines.push(format!("{name}: {config:?}"));
            lines.extend(messages.iter().map(|message| format!("{name}: {message:?}")));
            lines.extend(groups.iter().map(|group| format!("{name}: {group:?}")));
            lines.extend(history.iter().map(|kept| format!("{name}: {kept:?}")));
            lines.push(format!("{name}: {stats:?}"));
            lines.extend(tenants.iter().map(|tenant| format!("{name}: {tenant:?}")));
        }
        lines.extend(view.facts.iter().map(|(name, store)| format!("{name}: {store:?}")));
        lines
    };
    let first = lines(real).into_iter().zip(lines(model)).find(|(real, model)| real != model);
    first.map(|(real, model)| format!("broker: {real}\n model: {model}")).unwrap_or_default()
}
