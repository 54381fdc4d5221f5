//! Connections to the database, statements, and what their failures mean.
//!
//! Nothing here outlasts a transaction: no setting, no lock and no prepared statement. So a pooler
//! may give each transaction another session, and the sessions to other applications in between.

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

pub(super) use self::abort::{Abort, TxnResult, explain};
pub(super) use self::conn::{Conn, PLANNER_SETTINGS, Timeout};
pub(super) use self::connect::{Address, Session};
pub(super) use self::pool::Pool;
pub(super) use self::query::{Number, Param, Query, RowId};
pub(super) use self::row::{Fields, Row};
pub(crate) use self::savepoint::UserTransaction;
