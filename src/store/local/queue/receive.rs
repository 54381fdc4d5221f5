//! Receiving: singly, in batches, and for a stream.

use std::task::{Context, Poll, ready};

use crate::engine::{Grant, Receiver};
use crate::error::{Error, Result};
use crate::rules::request::Request;
use crate::store::local::disk::{PendingDelivery, store_of};
use crate::store::local::{LocalMessage, LocalQueue};
use crate::store::{AnyMessage, PendingReceive};
use crate::sys::coop::cooperate;
use crate::sys::time::Millis;
use crate::types::content::Content;
use crate::types::receipt::Receipt;

impl LocalQueue {
    #[inline]
    pub(crate) async fn receive_next<T: From<AnyMessage>>(&self) -> Result<T> {
        cooperate().await;
        while self.disk().is_some() {
            if let Some(message) = self.receive_stored(Request::ONE, Millis::UNLIMITED).await?.pop()
            {
                return Ok(message);
            }
        }
        match self.take_one() {
            Some(grant) => Ok(wrap(grant)),
            None => self.engine.receive_next().await.map(wrap),
        }
    }

    #[inline]
    pub(crate) async fn try_receive<T: From<AnyMessage>>(&self) -> Result<Option<T>> {
        if self.disk().is_some() {
            return Ok(self.receive_stored(Request::ONE, Millis::ZERO).await?.pop());
        }
        match self.take_one() {
            Some(grant) => Ok(Some(wrap(grant))),
            None => Ok(self.engine.try_receive_one()?.map(wrap)),
        }
    }

    /// This is not generic, so that the short path is compiled once, here.
    fn take_one(&self) -> Option<Grant<Content>> {
        self.engine.take_one()
    }

    #[cfg(feature = "tokio")]
    pub(crate) fn receive_at_once<T: From<AnyMessage>>(&self, request: &Request) -> Option<T> {
        crate::sys::coop::spend_budget().then(|| self.engine.take_one_as(request))?.map(wrap)
    }

    pub(crate) async fn receive_one<T: From<AnyMessage>>(
        &self,
        request: Request,
        wait: Millis,
    ) -> Result<Option<T>> {
        cooperate().await;
        if self.disk().is_some() {
            return Ok(self.receive_stored(request, wait).await?.pop());
        }
        match self.engine.take_one_as(&request) {
            Some(grant) => Ok(Some(wrap(grant))),
            None => Ok(self.engine.receive_one(request, wait).await?.map(wrap)),
        }
    }

    #[inline]
    pub(crate) async fn receive_many<T: From<AnyMessage>>(
        &self,
        request: Request,
        wait: Millis,
    ) -> Result<Vec<T>> {
        cooperate().await;
        if self.disk().is_some() {
            return self.receive_stored(request, wait).await;
        }
        let (max, mut batch) = (request.max, Vec::new());
        let received = self.engine.receive(
            request,
            wait,
            #[inline(always)]
            |grant| {
                if batch.len() < batch.capacity() {
                    batch.push(wrap(grant));
                } else {
                    grow_and_push(&mut batch, max, grant);
                }
            },
        );
        received.await?;
        Ok(batch)
    }

    /// The future is boxed, so that those of a queue in memory stay small.
    #[inline(never)]
    fn receive_stored<T: From<AnyMessage>>(
        &self,
        request: Request,
        mut wait: Millis,
    ) -> impl Future<Output = Result<Vec<T>>> {
        let engine = &self.engine;
        Box::pin(async move {
            let give_up_at = engine.now().after(wait);
            loop {
                let mut pending_delivery = PendingDelivery::default();
                engine.receive(request.clone(), wait, |grant| pending_delivery.push(grant)).await?;
                let found_none = pending_delivery.is_empty();
                let messages: Vec<T> = pending_delivery.complete().await?;
                if found_none || !messages.is_empty() {
                    return Ok(messages);
                }
                wait = Millis::rounded_up(give_up_at.since(engine.now()));
            }
        })
    }

    pub(crate) async fn ready(&self) -> Result<()> {
        cooperate().await;
        self.engine.until_ready().await
    }

    pub(crate) async fn find_delivery(&self, receipt: &Receipt) -> Result<AnyMessage> {
        loop {
            let mut message =
                LocalMessage::new(self.confirm(self.engine.live_grant(receipt)).await?);
            if let Some(store) = self.disk() {
                store.fetch_bodies(vec![&mut message]).await?;
            }
            // A message that lacks its body has left meanwhile, and the next pass returns why.
            if !message.lacks_body() {
                return Ok(message.into());
            }
        }
    }

    pub(crate) fn receiver(&self) -> LocalReceiver {
        LocalReceiver { receiver: Receiver::new(self.engine.clone(), false), pending: None }
    }
}

#[inline]
fn wrap<T: From<AnyMessage>>(grant: Grant<Content>) -> T {
    LocalMessage::new(grant).wrap()
}

#[cold]
fn grow_and_push<T: From<AnyMessage>>(batch: &mut Vec<T>, max: usize, grant: Grant<Content>) {
    batch.reserve(max.min(128));
    batch.push(wrap(grant));
}

/// The receiving end of a stream.
pub(crate) struct LocalReceiver {
    receiver: Receiver<Content>,
    /// A receive that waits for the disk.
    pending: Option<PendingReceive>,
}

impl LocalReceiver {
    pub(crate) fn poll(
        &mut self,
        cx: &mut Context<'_>,
        request: &Request,
    ) -> Poll<Result<AnyMessage>> {
        loop {
            if let Some(pending) = &mut self.pending {
                let completed = ready!(pending.as_mut().poll(cx));
                self.pending = None;
                if let Some(message) = completed?.pop() {
                    return Poll::Ready(Ok(message));
                }
            }
            let mut found = None;
            ready!(self.receiver.poll(cx.waker(), request, &mut |grant| found = Some(grant)))?;
            let grant = found.ok_or_else(|| Error::impossible("a stream's receive timed out"))?;
            if store_of(grant.view.engine()).is_none() {
                return Poll::Ready(Ok(wrap(grant)));
            }
            let mut pending_delivery = PendingDelivery::default();
            pending_delivery.push(grant);
            self.pending = Some(Box::pin(pending_delivery.complete()));
        }
    }
}
