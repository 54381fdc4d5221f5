//! The stand-in for a queue.

use std::fmt;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use laneq::{
    BatchResults, GroupInfo, GroupPage, GroupQuery, HeadVersion, Message, MessageId, MessageInfo,
    MessageQuery, PeekQuery, Peeked, QueueConfig, QueueKind, Receipt, ReceiveOptions, Redrive,
    Result, SendError, Sent, Stats, TenantConfig, TenantInfo, TenantQuery, Totals,
};

use super::{Deliveries, Delivery};
use crate::harness::Call;
use crate::harness::runs::{Runs, Slot, Step};

type SentBatch = Result<BatchResults<Sent, SendError<Message>>>;

#[derive(Clone)]
pub struct Queue {
    pub(in crate::harness) runs: Arc<Runs>,
    pub(super) slot: Arc<Mutex<Slot>>,
    /// The handle that the library returned, which is used until its run ends.
    pub(super) first: laneq::Queue,
    pub(super) run: u64,
}

macro_rules! forward {
    ($($method:ident($($argument:ident: $type:ty),*) -> $output:ty $(=> $convert:ident)?;)*) => {$(
        pub fn $method<'a>(&'a self, $($argument: $type),*) -> Call<'a, $output> {
            Box::pin(async move {
                let (_step, queue) = self.step();
                queue.$method($($argument),*).await$(.map(|found| self.$convert(found)))?
            })
        }
    )*};
}

impl Queue {
    pub(super) fn step(&self) -> (Step, laneq::Queue) {
        (self.runs.step(), self.current().0)
    }

    /// The latest handle, and the number of its run.
    pub(super) fn current(&self) -> (laneq::Queue, u64) {
        let restored = self.slot.lock().unwrap().restored.clone();
        restored.filter(|&(_, run)| run > self.run).unwrap_or((self.first.clone(), self.run))
    }

    pub fn name(&self) -> &str {
        self.first.name()
    }

    pub fn kind(&self) -> QueueKind {
        self.current().0.kind()
    }

    forward! {
        config() -> Result<QueueConfig>;
        reconfigure(config: QueueConfig) -> Result<()>;
        update_config(change: impl FnMut(QueueConfig) -> QueueConfig + 'a) -> Result<()>;
        try_update_config(change: impl FnMut(QueueConfig) -> Result<QueueConfig> + 'a) -> Result<()>;
        close() -> Result<()>;
        drained() -> Result<()>;
        is_drained() -> Result<bool>;
        ready() -> Result<()>;
        send(message: Message) -> Result<Sent, SendError<Message>>;
        send_wait(message: Message) -> Result<Sent, SendError<Message>>;
        receive() -> Result<Delivery> => adopt;
        try_receive() -> Result<Option<Delivery>> => adopt_any;
        receive_timeout(wait: Duration) -> Result<Option<Delivery>> => adopt_any;
        receive_with(options: ReceiveOptions) -> Result<Option<Delivery>> => adopt_any;
        receive_batch(max: usize) -> Result<Vec<Delivery>> => adopt_all;
        receive_batch_with(max: usize, options: ReceiveOptions) -> Result<Vec<Delivery>> => adopt_all;
        receive_batch_within(
            max: usize,
            options: ReceiveOptions,
            reserve: impl Fn(u64) -> bool + Send + Sync + 'static
        ) -> Result<Vec<Delivery>> => adopt_all;
        find_delivery(receipt: &'a Receipt) -> Result<Delivery> => adopt;
        totals() -> Result<Totals> => with_earlier;
        group(name: &'a str) -> Result<Option<GroupInfo>>;
        groups(query: GroupQuery) -> Result<GroupPage>;
        peek(query: PeekQuery) -> Result<Vec<Peeked>>;
        peek_within(query: PeekQuery, reserve: impl Fn(u64) -> bool + Send + Sync + 'static)
            -> Result<Vec<Peeked>>;
        status(message: impl Into<MessageQuery> + 'a) -> Result<MessageInfo>;
        cancel(message: impl Into<MessageQuery> + 'a) -> Result<bool>;
        set_tenant(name: &'a str, config: impl Into<Option<TenantConfig>> + 'a) -> Result<()>;
        tenant(name: &'a str) -> Result<TenantInfo>;
        tenants(query: TenantQuery) -> Result<Vec<TenantInfo>>;
        retry_now(group: &'a str) -> Result<bool>;
        pause() -> Result<()>;
        resume() -> Result<()>;
        pause_group(group: &'a str) -> Result<()>;
        resume_group(group: &'a str) -> Result<bool>;
        resume_group_if(group: &'a str, head: HeadVersion) -> Result<bool>;
        resume_held() -> Result<u64>;
        revoke_lease(group: &'a str) -> Result<u64>;
        revoke_lease_if(group: &'a str, head: HeadVersion) -> Result<u64>;
        dead_letter_head(group: &'a str) -> Result<MessageId>;
        dead_letter_head_if(group: &'a str, head: impl Into<HeadVersion> + 'a) -> Result<bool>;
        purge_head(group: &'a str) -> Result<MessageId>;
        purge_head_if(group: &'a str, head: impl Into<HeadVersion> + 'a) -> Result<bool>;
        purge_group(group: impl AsRef<str> + 'a) -> Result<u64>;
        purge() -> Result<u64>;
        purge_and_forget() -> Result<u64>;
        redrive(redrive: Redrive) -> Result<u64>;
    }

    pub fn send_batch(&self, batch: impl IntoIterator<Item = Message>) -> Call<'_, SentBatch> {
        self.send_collected(Vec::from_iter(batch))
    }

    fn send_collected(&self, batch: Vec<Message>) -> Call<'_, SentBatch> {
        Box::pin(async move {
            let (_step, queue) = self.step();
            queue.send_batch(batch).await
        })
    }

    pub fn stream(&self) -> Deliveries {
        let (step, queue) = self.step();
        Deliveries { stream: queue.stream(), queue: self.clone(), _step: step }
    }

    pub fn counted(&self) -> Call<'_, Result<laneq::MessageCounts>> {
        Box::pin(async move {
            let (_step, queue) = self.step();
            queue.counts().await
        })
    }

    pub fn stats(&self) -> Call<'_, Result<Stats>> {
        Box::pin(async move {
            let (_step, queue) = self.step();
            let mut stats = queue.stats().await?;
            stats.totals = self.with_earlier(stats.totals);
            Ok(stats)
        })
    }

    fn with_earlier(&self, totals: Totals) -> Totals {
        self.slot.lock().unwrap().with_earlier(totals)
    }

    pub(super) fn adopt(&self, delivery: laneq::Delivery) -> Delivery {
        Delivery { delivery, queue: self.clone(), run: self.current().1 }
    }

    fn adopt_any(&self, found: Option<laneq::Delivery>) -> Option<Delivery> {
        found.map(|delivery| self.adopt(delivery))
    }

    fn adopt_all(&self, batch: Vec<laneq::Delivery>) -> Vec<Delivery> {
        batch.into_iter().map(|delivery| self.adopt(delivery)).collect()
    }
}

impl fmt::Debug for Queue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.first.fmt(f)
    }
}
