//! A message that a model has received, and what came of settling it.

use std::rc::Rc;

use super::value::Value;
use crate::engine::Grant;
use crate::error::{Error, LeaseEnd, Result};
use crate::sys::time::Millis;
use crate::types::receipt::Receipt;
use crate::types::settlement::Settlement;

#[derive(Clone)]
pub(crate) struct Delivery(pub(super) Rc<Grant<Value>>);

impl Delivery {
    pub(super) fn new(grant: Grant<Value>) -> Self {
        Self(Rc::new(grant))
    }

    pub(crate) fn number(&self) -> u32 {
        self.0.view.payload().number
    }

    pub(crate) fn sequence(&self) -> u64 {
        self.0.view.sequence()
    }

    pub(crate) fn receive_count(&self) -> u32 {
        self.0.view.receive_count
    }

    pub(crate) fn receipt(&self) -> Receipt {
        self.0.receipt()
    }

    pub(crate) fn ack(&self) -> Settled {
        settled(self.try_ack())
    }

    /// Does what the guard of an owned receive does as it is dropped.
    pub(crate) fn release(&self) {
        self.0.release();
    }

    pub(crate) fn try_ack(&self) -> Result<()> {
        self.settle(&Settlement::Ack)
    }

    fn settle(&self, settlement: &Settlement) -> Result<()> {
        self.0.settle(settlement).map_err(|refusal| *refusal)
    }

    pub(crate) fn nack(&self) -> Settled {
        settled(self.settle(&Settlement::Nack { delay: Millis::ZERO, counted: true, reason: None }))
    }

    pub(crate) fn hand_out(mut self) -> Self {
        Rc::get_mut(&mut self.0).unwrap().hand_out();
        self
    }

    pub(crate) fn rescind(&self) {
        self.0.rescind();
    }

    pub(crate) fn extend(&self, millis: u64) -> Settled {
        settled(self.settle(&Settlement::Extend(Millis::from_millis(millis))))
    }
}

/// What came of an ack, a nack or an extension.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Settled {
    Done,
    Expired,
    Released,
    Superseded,
    Removed,
}

pub(crate) fn settled(result: Result<()>) -> Settled {
    match result {
        Ok(()) => Settled::Done,
        Err(Error::LeaseLost { cause, .. }) => match cause {
            LeaseEnd::Expired => Settled::Expired,
            LeaseEnd::Released => Settled::Released,
            LeaseEnd::Superseded => Settled::Superseded,
            LeaseEnd::Removed => Settled::Removed,
        },
        Err(error) => panic!("{error}"),
    }
}
