//! What one receive asks for.

use super::reserve::Reserve;
use crate::sys::time::Millis;

#[derive(Clone)]
pub(crate) struct Request {
    /// The most messages to take, which is at least 1.
    pub(crate) max: usize,
    /// The length of the leases, or `None` for the queue's visibility timeout.
    pub(crate) visibility: Option<Millis>,
    pub(crate) leading_run: bool,
    pub(crate) one_group: bool,
    /// Once this refuses a message the receive is over, even if it has taken nothing.
    pub(crate) reserve: Reserve,
}

impl Request {
    pub(crate) const ONE: Self = Self {
        max: 1,
        visibility: None,
        leading_run: false,
        one_group: false,
        reserve: Reserve::UNLIMITED,
    };
}
