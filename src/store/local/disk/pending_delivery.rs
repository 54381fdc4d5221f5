//! The wait between leasing a message and giving it to the receiver.
//!
//! Commits finish in order. So once the receive has been written, the send is synced: no consumer
//! sees a message that a crash could take back, and no crash forgets the attempt that caused it.

use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;
use std::time::Duration;

use super::DiskStore;
use super::bodies::body_keys;
use crate::engine::{Engine, Grant, RenewalTimer};
use crate::error::Result;
use crate::journal::Fetched;
use crate::store::AnyMessage;
use crate::store::local::LocalMessage;
use crate::types::content::Content;

/// After this long, the receiver may have left its future or stream unpolled until the leases
/// ended. Checking sooner could make a receive with a very short lease start again for ever.
const LONG_WAIT: Duration = Duration::from_secs(1);

/// Leased messages that nobody has seen. Dropping it undoes the receives.
#[derive(Default)]
pub(crate) struct PendingDelivery(Vec<LocalMessage>);

impl PendingDelivery {
    pub(crate) fn push(&mut self, grant: Grant<Content>) {
        self.0.push(LocalMessage::new(grant));
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The result is empty if the messages were lost meanwhile, and the receive must start again.
    pub(crate) async fn complete<T: From<AnyMessage>>(mut self) -> Result<Vec<T>> {
        let Some(engine) = self.0.first().map(|first| first.grant.view.engine().clone()) else {
            return Ok(Vec::new());
        };
        if let Some(store) = super::store_of(&engine) {
            let began = engine.now();
            let bodies = self.wait_for_store(&engine, store).await?;
            self.take_bodies(bodies);
            let now = engine.now();
            if now.since(began) >= LONG_WAIT && !self.0.iter().all(|one| one.grant.renew(now)) {
                return Ok(Vec::new());
            }
            self.for_each_from_end_of_run(Grant::hand_out);
        }
        Ok(self.0.drain(..).map(LocalMessage::wrap).collect())
    }

    /// Waits for the commit, renewing the leases meanwhile, and returns the bodies that were on
    /// disk.
    async fn wait_for_store(
        &self,
        engine: &Engine<Content>,
        store: &DiskStore,
    ) -> Result<Vec<Fetched>> {
        let record_keys = body_keys(self.0.iter());
        let mut stored = pin!(async {
            if record_keys.is_empty() {
                store.journal.committed().await.map_err(|_| store.journal.closed_error())?;
            }
            // A read is answered after the commit.
            store.journal.read(record_keys).await
        });
        let mut timer = RenewalTimer::new(engine);
        poll_fn(|cx| {
            let result = stored.as_mut().poll(cx);
            if result.is_pending()
                && let Poll::Ready(now) = timer.poll(cx.waker())
            {
                self.0.iter().for_each(|one| _ = one.grant.renew(now));
            }
            result
        })
        .await
    }

    /// Keeps the messages that can be delivered, and drops those that have left the store. A
    /// message whose body cannot be read goes back to its group, with the rest of its run.
    fn take_bodies(&mut self, bodies: Vec<Fetched>) {
        let (mut bodies, mut unreadable, mut behind) = (bodies.into_iter(), Vec::new(), Vec::new());
        for mut message in std::mem::take(&mut self.0) {
            let body = if message.lacks_body() { bodies.next() } else { None };
            let is_in_run = |(first, _): &(LocalMessage, _)| is_same_run(first, &message);
            match body {
                _ if unreadable.last().is_some_and(is_in_run) => behind.push(message),
                Some(Err(cause)) => unreadable.push((message, cause)),
                Some(Ok(None)) => {}
                Some(Ok(Some(body))) => {
                    message.body_from_disk = Some(body).into();
                    self.0.push(message);
                }
                None => self.0.push(message),
            }
        }
        drop(Self(behind));
        unreadable.iter().for_each(|(message, cause)| message.grant.hold_unreadable(cause));
    }

    /// Visits each run backwards, because a group must not become ready, or count an attempt for a
    /// new head, until all of its run has been dealt with.
    fn for_each_from_end_of_run(&mut self, action: impl Fn(&mut Grant<Content>)) {
        let runs = self.0.chunk_by_mut(is_same_run);
        runs.flat_map(|run| run.iter_mut().rev()).for_each(|message| action(&mut message.grant));
    }
}

fn is_same_run(one: &LocalMessage, next: &LocalMessage) -> bool {
    one.grant.view.is_in_lane_of(&next.grant.view)
}

impl Drop for PendingDelivery {
    fn drop(&mut self) {
        self.for_each_from_end_of_run(|grant| grant.rescind());
    }
}
