//! A savepoint in a transaction of the user's, so that a try that fails leaves it as it was.

use tokio_postgres::Transaction;

use super::abort::Failure;
use super::conn::{Results, Statement, pipeline};
#[cfg(feature = "sqlx")]
use super::with_sqlx;

pub(crate) enum UserTransaction<'a, 'b> {
    Native(&'a mut Transaction<'b>),
    #[cfg(feature = "sqlx")]
    Sqlx(&'a mut sqlx::PgConnection),
}

pub(crate) enum Savepoint<'a> {
    /// It rolls back when it is dropped.
    Native(Transaction<'a>),
    /// If it is dropped, the user's transaction cannot commit.
    #[cfg(feature = "sqlx")]
    Sqlx(&'a mut sqlx::PgConnection),
}

impl UserTransaction<'_, '_> {
    pub(crate) async fn savepoint(&mut self) -> crate::error::Result<Savepoint<'_>> {
        Ok(match self {
            Self::Native(outer) => {
                Savepoint::Native(outer.transaction().await.map_err(Failure::from)?)
            }
            #[cfg(feature = "sqlx")]
            Self::Sqlx(connection) => {
                with_sqlx::run_script(connection, with_sqlx::SAVEPOINT).await?;
                Savepoint::Sqlx(connection)
            }
        })
    }
}

impl Savepoint<'_> {
    pub(super) async fn run(&mut self, statements: &[Statement], schema: &str) -> Results {
        match self {
            Self::Native(savepoint) => pipeline(savepoint.client(), statements, schema).await,
            #[cfg(feature = "sqlx")]
            Self::Sqlx(connection) => with_sqlx::run(connection, statements, schema).await,
        }
    }

    pub(super) async fn release(self) -> Result<(), Failure> {
        match self {
            Self::Native(savepoint) => Ok(savepoint.commit().await?),
            #[cfg(feature = "sqlx")]
            Self::Sqlx(connection) => with_sqlx::run_script(connection, with_sqlx::RELEASE).await,
        }
    }

    /// This fails only if the transaction is lost, which its next statement reports.
    pub(super) async fn roll_back(self) {
        match self {
            Self::Native(savepoint) => _ = savepoint.rollback().await,
            #[cfg(feature = "sqlx")]
            Self::Sqlx(connection) => _ = with_sqlx::run_script(connection, with_sqlx::UNDO).await,
        }
    }
}
