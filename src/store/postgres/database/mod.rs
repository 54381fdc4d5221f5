//! Connections to the database, statements, and what their failures mean.
//!
//! No setting and no lock outlasts a transaction, and behind a pooler no prepared statement does. So
//! a pooler may give each transaction another session, and the sessions to others in between.

#[macro_use]
mod query;

mod abort;
mod conn;
mod connect;
mod pool;
mod row;
mod savepoint;
#[cfg(feature = "sqlx")]
mod with_sqlx;

pub(super) use self::abort::{Abort, TxnResult};
pub(super) use self::conn::{Conn, PLANNER_SETTINGS, Timeout};
pub(super) use self::connect::{Address, Session};
pub(super) use self::pool::Pool;
pub(super) use self::query::{Name, Number, Param, Query, RowId};
pub(super) use self::row::{Fields, Row};
pub(crate) use self::savepoint::UserTransaction;
