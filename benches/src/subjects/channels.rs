//! The ceiling: bare channels, with no groups, window or leases.

use laneq::Bytes;
use tokio::sync::{Mutex, mpsc};

use super::{Subject, read};
use crate::{Input, Workload};

pub struct CrossbeamChannel(crossbeam_channel::Sender<Bytes>, crossbeam_channel::Receiver<Bytes>);

impl Subject for CrossbeamChannel {
    const NAME: &'static str = "crossbeam channel";
    type Delivery = Bytes;

    fn new(_: &Workload) -> Self {
        let (sender, receiver) = crossbeam_channel::unbounded();
        Self(sender, receiver)
    }

    #[inline]
    fn send(&self, input: Input<'_>) -> bool {
        self.0.send(input.body).is_ok()
    }

    #[inline]
    fn receive(&self) -> Option<Bytes> {
        self.1.try_recv().ok()
    }

    #[inline]
    fn ack(&self, body: Bytes) -> u64 {
        read(&body)
    }
}

/// It has one receiver, so consumers share it behind a mutex, as tokio's users do.
pub struct TokioChannel(mpsc::UnboundedSender<Bytes>, Mutex<mpsc::UnboundedReceiver<Bytes>>);

impl Subject for TokioChannel {
    const NAME: &'static str = "tokio channel";
    type Delivery = Bytes;

    fn new(_: &Workload) -> Self {
        let (sender, receiver) = mpsc::unbounded_channel();
        Self(sender, Mutex::new(receiver))
    }

    #[inline]
    fn send(&self, input: Input<'_>) -> bool {
        self.0.send(input.body).is_ok()
    }

    #[inline]
    fn receive(&self) -> Option<Bytes> {
        self.1.try_lock().ok()?.try_recv().ok()
    }

    #[inline]
    fn ack(&self, body: Bytes) -> u64 {
        read(&body)
    }

    async fn wait_and_complete(&self) {
        self.ack(self.1.lock().await.recv().await.unwrap());
    }
}
