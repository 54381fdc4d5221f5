//! What one receive asks for.

use super::reserve::Reserve;
use crate::sys::time::Millis;

#[derive(Clone)]
pub(crate) struct Request {
    /// At least 1.
    pub(crate) max: usize,
    /// `None` for the queue's own.
    pub(crate) visibility: Option<Millis>,
    pub(crate) leading_run: bool,
    pub(crate) one_group: bool,
    /// Once it refuses a message the receive is over, even if it has taken nothing.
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
