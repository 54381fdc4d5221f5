//! All that can be seen of a broker, from the real one and from the model.

use std::collections::BTreeMap;

use laneq::{Broker, QueueConfig, Result};

use crate::driver::inspect::snapshot;
use crate::driver::translate::Ids;
use crate::reference::{Model, Snapshot};

/// By the name of each queue.
pub type View = BTreeMap<String, (QueueConfig, Snapshot)>;

pub async fn of_broker(broker: &Broker, ids: &Ids) -> Result<View> {
    let mut view = View::new();
    for queue in broker.list_queues().await? {
        view.insert(queue.name().to_owned(), (queue.config().await?, snapshot(ids, &queue).await?));
    }
    Ok(view)
}

pub fn of_model(model: &Model, ids: &Ids) -> View {
    let queues = model.listing().map(|(number, name, config)| {
        let mut snapshot = model.snapshot(number).unwrap();
        let heads = snapshot.groups.iter_mut().flat_map(|group| &mut group.head);
        let messages = snapshot.messages.iter_mut().map(|(seen, _)| &mut seen.id);
        messages.chain(heads.map(|head| &mut head.id)).for_each(|id| *id = ids.as_told(*id));
        (name.to_owned(), (config.clone(), snapshot))
    });
    queues.collect()
}

/// The first thing in which two views differ. Whole views run to many pages.
pub fn difference(real: &View, model: &View) -> String {
    let lines = |view: &View| {
        let mut lines = vec![format!("queues {:?}", view.keys())];
        for (name, (config, Snapshot { stats, messages, groups })) in view {
            lines.push(format!("{name}: {config:?}"));
            lines.extend(messages.iter().map(|message| format!("{name}: {message:?}")));
            lines.extend(groups.iter().map(|group| format!("{name}: {group:?}")));
            lines.push(format!("{name}: {stats:?}"));
        }
        lines
    };
    let first = lines(real).into_iter().zip(lines(model)).find(|(real, model)| real != model);
    first.map(|(real, model)| format!("broker: {real}\n model: {model}")).unwrap_or_default()
}
