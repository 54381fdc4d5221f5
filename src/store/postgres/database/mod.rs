//! Connections to the database, statements, and what their failures mean.

#[macro_use]
mod query;

mod address;
mod link;
mod stop;
mod tls;

pub(super) use self::address::Address;
pub(super) use self::link::Link;
pub(super) use self::query::{Number, Param, Query};
pub(super) use self::stop::{Attempt, Stop, explain};
