//! The schema that holds every table, and its migrations.

use std::path::PathBuf;

use super::database::TxnResult;
use super::txn::Txn;
use crate::error::{Error, Result};
use crate::limits::quote;

/// Version `n` of the schema is the first `n` migrations. A released migration is never edited.
const MIGRATIONS: [&str; 2] = [include_str!("migrations/1.sql"), include_str!("migrations/2.sql")];

pub(super) struct Schema {
    /// The name of the schema, and of the channel for its notifications.
    pub(super) name: String,
    /// What stands for `laneq.` in a statement.
    pub(super) prefix: String,
    /// The first key of this schema's advisory locks. The second is a number of the catalog.
    pub(super) lock: i32,
}

impl Schema {
    /// A name is the one thing that cannot be a bound parameter, so only plain ones are taken.
    pub(super) fn new(name: &str) -> Result<Self> {
        let is_plain =
            |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'_';
        if !(1..=63).contains(&name.len()) || !name.bytes().all(is_plain) {
            return Err(Error::invalid("schema", quote(name), "use 1 to 63 of a-z, 0-9 and _"));
        }
        let lock = bytes::Buf::get_i32(&mut &blake3::hash(name.as_bytes()).as_bytes()[..]);
        Ok(Self { name: name.to_owned(), prefix: format!("\"{name}\"."), lock })
    }
}

/// Brings the schema up to date. If it already is, the role needs no right to change it.
pub(super) async fn migrate(txn: &mut Txn<'_>, must_exist: bool) -> TxnResult<()> {
    let name = &txn.store.schema.name;
    txn.lock_catalog();
    let exists = query!(
        "SELECT EXISTS (SELECT FROM pg_namespace WHERE nspname = $1),
                EXISTS (SELECT FROM pg_tables WHERE schemaname = $1 AND tablename = 'migrations')",
        name.clone(),
    );
    let exists = txn.row(exists).await?;
    let (has_schema, has_tables): (bool, bool) = (exists.try_get(0)?, exists.try_get(1)?);
    if must_exist && !has_tables {
        return Err(Error::StoreNotFound { path: PathBuf::from(name) }.into());
    }
    if !has_schema {
        txn.conn.run_script(&format!("CREATE SCHEMA \"{name}\"")).await?;
    }
    if !has_tables {
        let script = "CREATE TABLE laneq.migrations (
            version int4 PRIMARY KEY, applied_at timestamptz NOT NULL DEFAULT now())";
        txn.conn.run_script(script).await?;
    }
    let version = txn.row(query!("SELECT coalesce(max(version), 0) FROM laneq.migrations")).await?;
    let (version, supported) = (version.try_get::<_, i32>(0)? as u32, MIGRATIONS.len() as u32);
    if version > supported {
        return Err(Error::NewerFormat { path: PathBuf::from(name), version, supported }.into());
    }
    for (next, script) in (1_i32..).zip(MIGRATIONS).skip(version as usize) {
        txn.conn.run_script(script).await?;
        txn.write(query!("INSERT INTO laneq.migrations (version) VALUES ($1)", next));
    }
    Ok(())
}
