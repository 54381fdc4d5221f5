//! Connections to the database, statements, and what their failures mean.

#[macro_use]
mod query;

mod abort;
mod address;
mod conn;
mod tls;

pub(super) use self::abort::{Abort, TxnResult, explain};
pub(super) use self::address::Address;
pub(super) use self::conn::Conn;
pub(super) use self::query::{Number, Param, Query};
