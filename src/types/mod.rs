//! Plain values: what users give and get, and the checks on them.

pub(crate) mod attribute;
pub(crate) mod batch;
pub(crate) mod config;
pub(crate) mod content;
pub(crate) mod fact_config;
pub(crate) mod group;
pub(crate) mod head_version;
pub(crate) mod histogram;
pub(crate) mod id;
pub(crate) mod labels;
pub(crate) mod message;
pub(crate) mod nack;
pub(crate) mod names;
pub(crate) mod options;
pub(crate) mod query;
pub(crate) mod receipt;
pub(crate) mod replayed;
pub(crate) mod settlement;
pub(crate) mod stats;
pub(crate) mod status;
pub(crate) mod tenant;
