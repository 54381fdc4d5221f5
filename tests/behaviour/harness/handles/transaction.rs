//! The stand-in for a transaction. Each commit makes a real one of the current run's handles.

use laneq::{Bytes, Message, Receipt, Result, Sent};

use super::delivery::Lease;
use super::{Broker, Claim, Queue};
use crate::harness::Call;

pub struct Transaction<'a> {
    broker: Broker,
    acks: Vec<(&'a Queue, Receipt)>,
    facts: Vec<(&'a Claim, Bytes)>,
    sends: Vec<(&'a Queue, Message)>,
}

impl<'a> Transaction<'a> {
    pub fn new(broker: Broker) -> Self {
        Self { broker, acks: vec![], facts: vec![], sends: vec![] }
    }

    pub fn ack(mut self, queue: &'a Queue, lease: impl Lease) -> Self {
        self.acks.push((queue, lease.to_receipt()));
        self
    }

    pub fn complete(mut self, claim: &'a Claim, result: impl Into<Bytes>) -> Self {
        self.facts.push((claim, result.into()));
        self
    }

    pub fn send(mut self, queue: &'a Queue, message: Message) -> Self {
        self.sends.push((queue, message));
        self
    }

    pub fn commit(&self) -> Call<'_, Result<Vec<Sent>>> {
        Box::pin(async move {
            let (_step, broker) = self.broker.step();
            let mut transaction = broker.transaction();
            for (queue, receipt) in &self.acks {
                transaction = transaction.ack(&queue.current().0, receipt);
            }
            for (claim, result) in &self.facts {
                transaction = transaction.complete(&claim.step().await?.1, result.clone());
            }
            for (queue, message) in &self.sends {
                transaction = transaction.send(&queue.current().0, message.clone());
            }
            transaction.commit().await
        })
    }
}
