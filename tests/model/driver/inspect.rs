//! Compares all that inspection shows.

use laneq::{
    Error, GroupInfo, GroupQuery, PeekQuery, Queue, QueueKind, Result, TenantInfo, TenantQuery,
};

use super::replay::{kept, replay};
use super::translate::{Ids, refusal};
use super::{Driver, at_once};
use crate::reference::{Query, Snapshot};

impl Driver {
    pub(super) fn inspect(&mut self) {
        for queue in 0..self.queues.len() {
            let real = at_once(snapshot(&self.ids, &self.queues[queue])).map_err(refusal);
            self.compare(&real, |model| model.snapshot(queue));
            if let Ok(snapshot) = &real {
                self.reached.note_snapshot(snapshot);
            }
        }
        self.inspect_facts();
    }
}

pub async fn snapshot(ids: &Ids, queue: &Queue) -> Result<Snapshot> {
    // These two come first. They visit no group, so they show what the timers did unaided.
    let (totals, counts) = (queue.totals().await?, queue.counts().await?);
    let stats = queue.stats().await?;
    assert_eq!(
        (counts.visible, counts.in_flight, counts.delayed, counts.scheduled),
        (stats.visible, stats.in_flight, stats.delayed, stats.scheduled),
        "the counters disagree with the groups"
    );
    assert_eq!(totals, stats.totals, "inspection changed the totals");
    let left = totals.acked + totals.dead_lettered + totals.redriven + totals.purged;
    let left = left + totals.cancelled + totals.superseded + totals.expired;
    assert_eq!(
        totals.recovered + totals.sent,
        left + totals.expired_by_retention + stats.messages()
    );

    let messages = queue.peek(PeekQuery::new().limit(usize::MAX)).await?;
    let mut groups = Vec::new();
    if queue.kind() == QueueKind::Fifo {
        groups = list(queue, GroupQuery::new().limit(2))?;
        let blocked = list(queue, GroupQuery::new().limit(1).blocked_only())?;
        assert!(groups.iter().filter(|group| group.blocked.is_some()).eq(&blocked));
        groups.sort_by(|one, other| one.name.cmp(&other.name));
    }
    let groups = groups.into_iter().map(|group| ids.group(group)).collect();
    let history = match replay(queue.clone(), Query::default()).await {
        Err(Error::Invalid { field: "keep_history", .. } | Error::BrokerClosed) => Vec::new(),
        found => kept(&found?, ids),
    };
    Ok(Snapshot {
        stats,
        messages: ids.peeked(&messages),
        groups,
        history,
        tenants: tenants(queue)?,
    })
}

/// Every page.
fn tenants(queue: &Queue) -> Result<Vec<TenantInfo>> {
    const PAGE: usize = 3;
    let (mut tenants, mut query) = (Vec::new(), TenantQuery::new().limit(PAGE));
    loop {
        let page = at_once(queue.tenants(query.clone()))?;
        assert!(page.len() <= PAGE, "a page of {} tenants", page.len());
        let last = page.get(PAGE - 1).map(|last| last.name.clone());
        tenants.extend(page);
        let Some(last) = last else { return Ok(tenants) };
        query = query.after(last);
    }
}

/// Every page, by way of printed cursors.
fn list(queue: &Queue, mut query: GroupQuery) -> Result<Vec<GroupInfo>> {
    let mut groups = Vec::new();
    loop {
        let page = at_once(queue.groups(query.clone()))?;
        groups.extend(page.groups);
        let Some(next) = page.next else { return Ok(groups) };
        query = query.after(Some(next.to_string().parse()?));
    }
}
