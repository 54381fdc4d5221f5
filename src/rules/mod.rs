//! The rules of a queue, as sequential code that both stores call.
//!
//! The caller passes the time in, and provides the locking. Nothing here names an engine, a file
//! or SQL.

pub(crate) mod admit;
pub(crate) mod backlog;
pub(crate) mod claim;
pub(crate) mod counters;
pub(crate) mod deque;
pub(crate) mod events;
pub(crate) mod fingerprint;
pub(crate) mod history;
pub(crate) mod message;
pub(crate) mod moves;
pub(crate) mod request;
pub(crate) mod reserve;
pub(crate) mod settings;
pub(crate) mod settle;
mod sip_hash;
pub(crate) mod snapshot;
pub(crate) mod tenant;
pub(crate) mod window;
