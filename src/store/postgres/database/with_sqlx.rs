//! Runs statements on a connection of sqlx's. Values pass through it in the server's binary format,
//! so each type's encoding is written once.

use bytes::BytesMut;
use sqlx::encode::{Encode, IsNull};
use sqlx::error::BoxDynError;
use sqlx::postgres::types::Oid;
use sqlx::postgres::{PgArgumentBuffer, PgDatabaseError, PgRow, PgTypeInfo};
use sqlx::{AssertSqlSafe, Executor, PgConnection, Postgres, Row as _, ValueRef};
use tokio_postgres::error::SqlState;
use tokio_postgres::types::{self, ToSql};

use super::abort::Failure;
use super::conn::{Results, Statement};
use super::query::Param;
use super::row::{Cell, Column, Row};
use crate::error::Source;

/// A nested transaction of sqlx's that is dropped as it begins rolls the outer one back unnoticed,
/// so the savepoint is made by hand. A commit runs the query of every held cursor, and this one
/// fails. So half of a call, whose future was dropped, can never be committed.
pub(super) const SAVEPOINT: &str = "SAVEPOINT laneq; DECLARE laneq CURSOR WITH HOLD FOR \
    SELECT ('a call to laneq was dropped unfinished, at ' || clock_timestamp())::bool";
pub(super) const RELEASE: &str = "CLOSE laneq; RELEASE laneq";
pub(super) const UNDO: &str = "ROLLBACK TO laneq; RELEASE laneq";

pub(super) async fn run_script(connection: &mut PgConnection, script: &str) -> Result<(), Failure> {
    Ok(connection.execute(sqlx::raw_sql(AssertSqlSafe(script))).await.map(drop)?)
}

pub(super) async fn run(
    connection: &mut PgConnection,
    statements: &[Statement],
    schema: &str,
) -> Results {
    let mut results = Vec::with_capacity(statements.len());
    for (at, statement) in statements.iter().enumerate() {
        let rows = match statement {
            Statement::Script(script) => run_script(connection, script).await.map(|()| Vec::new()),
            Statement::Query(query, _) => {
                // The user may be behind a pooler, where a named statement would outlast its turn.
                let unnamed = sqlx::query(AssertSqlSafe(query.text(schema))).persistent(false);
                let bound = query.params.iter().fold(unnamed, |bound, param| bound.bind(param));
                connection.fetch_all(bound).await.map_err(Failure::from)
            }
        };
        results.push(rows.map_err(|failure| (failure, at))?.into_iter().map(Row::Sqlx).collect());
    }
    Ok(results)
}

pub(super) fn cell(row: &PgRow, column: Column) -> Option<Cell<'_>> {
    let value = match column {
        Column::At(position) => row.try_get_raw(position).ok()?,
        Column::Named(name) => row.try_get_raw(name).ok()?,
    };
    let oid = value.type_info().oid()?.0;
    Some(Cell(oid, value.as_bytes().ok()))
}

impl sqlx::Type<Postgres> for Param {
    /// The type of each value comes from `produces`.
    fn type_info() -> PgTypeInfo {
        PgTypeInfo::with_oid(Oid(types::Type::UNKNOWN.oid()))
    }
}

impl Encode<'_, Postgres> for Param {
    fn encode_by_ref(&self, out: &mut PgArgumentBuffer) -> Result<IsNull, BoxDynError> {
        let mut encoded = BytesMut::new();
        let is_null = matches!(self.to_sql(&self.kind, &mut encoded)?, types::IsNull::Yes);
        out.extend_from_slice(&encoded);
        Ok(if is_null { IsNull::Yes } else { IsNull::No })
    }

    fn produces(&self) -> Option<PgTypeInfo> {
        Some(PgTypeInfo::with_oid(Oid(self.kind.oid())))
    }
}

impl From<sqlx::Error> for Failure {
    fn from(error: sqlx::Error) -> Self {
        let refusal = error.as_database_error().and_then(|error| error.try_downcast_ref());
        match refusal as Option<&PgDatabaseError> {
            Some(refusal) => Self {
                message: refusal.message().into(),
                state: Some(SqlState::from_code(refusal.code())),
                table: refusal.table().map(Into::into),
                ..Self::default()
            },
            None => Self {
                message: error.to_string(),
                is_disconnected: matches!(error, sqlx::Error::Io(_)),
                source: Source::of(error),
                ..Self::default()
            },
        }
    }
}
