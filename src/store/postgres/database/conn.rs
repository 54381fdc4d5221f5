//! One connection, used for one transaction.

use deadpool_postgres::Object;
use futures_lite::future::poll_once;
use tokio_postgres::error::Severity;
use tokio_postgres::types::ToSql;
use tokio_postgres::{Client, Row, Statement};

use super::abort::{Abort, TxnResult, explain};
use super::query::Query;
use crate::error::{Error, Result};

/// A transaction's connection. It must end in [`commit`](Self::commit) or [`abort`](Self::abort).
pub(crate) struct Conn<'a> {
    connection: Connection<'a>,
    /// The schema's name in quotes, followed by a dot.
    schema: &'a str,
    /// Statements whose results nobody needs. They go out ahead of the next exchange.
    deferred: Vec<Query>,
}

enum Connection<'a> {
    Pooled(Box<Object>),
    /// The user's connection, inside a transaction that the user ends.
    Lent(&'a Client),
}

/// An error, and whether the statement that met it was the last of its exchange.
type QueryError = (tokio_postgres::Error, bool);

impl<'a> Conn<'a> {
    pub(crate) fn begin(connection: Object, schema: &'a str) -> Self {
        let deferred = vec![query!("BEGIN ISOLATION LEVEL READ COMMITTED")];
        Self { connection: Connection::Pooled(connection.into()), schema, deferred }
    }

    pub(crate) fn lent(client: &'a Client, schema: &'a str) -> Self {
        Self { connection: Connection::Lent(client), schema, deferred: Vec::new() }
    }

    pub(crate) fn is_lent(&self) -> bool {
        matches!(self.connection, Connection::Lent(_))
    }

    pub(crate) fn defer(&mut self, query: Query) {
        self.deferred.push(query);
    }

    /// Runs `queries` in order, in one round trip, and returns the rows of each that is given.
    pub(crate) async fn exchange<const N: usize>(
        &mut self,
        queries: [Option<Query>; N],
    ) -> TxnResult<[Vec<Row>; N]> {
        let is_given = queries.each_ref().map(Option::is_some);
        let skipped = self.deferred.len();
        self.deferred.extend(queries.into_iter().flatten());
        let prepared = self.prepare().await?;
        let results = self.send(&prepared).await.map_err(|(error, _)| error)?;
        let mut results = results.into_iter().skip(skipped);
        Ok(is_given.map(|is_given| is_given.then(|| results.next()).flatten().unwrap_or_default()))
    }

    /// Runs a script that has no parameters.
    pub(crate) async fn run_script(&mut self, script: &str) -> TxnResult<()> {
        self.exchange([]).await?;
        Ok(self.client().batch_execute(&script.replace("laneq.", self.schema)).await?)
    }

    /// Sends what is deferred, and unless the transaction is the user's, commits it.
    pub(crate) async fn commit(&mut self, has_changes: bool) -> TxnResult<()> {
        if self.is_lent() {
            return self.exchange([]).await.map(drop);
        }
        self.defer(query!("COMMIT"));
        let prepared = self.prepare().await?;
        match self.send(&prepared).await {
            Ok(_) => Ok(()),
            Err(failure) if has_changes && !proves_a_rollback(&failure) => {
                Err(Error::OutcomeUnknown { cause: Box::new(explain(failure.0)) }.into())
            }
            Err((error, _)) => Err(error.into()),
        }
    }

    /// Rolls back. After an outage it closes the connection, whose server may no longer be the
    /// primary.
    pub(crate) async fn abort(self, abort: &Abort) {
        let Connection::Pooled(pooled) = self.connection else { return };
        let is_outage = matches!(abort, Abort::Failed(error) if error.is_outage());
        if is_outage || pooled.batch_execute("ROLLBACK").await.is_err() {
            drop(Object::take(*pooled));
        }
    }

    fn client(&self) -> &Client {
        match &self.connection {
            Connection::Pooled(pooled) => pooled,
            Connection::Lent(client) => client,
        }
    }

    async fn prepare(&mut self) -> TxnResult<Vec<(Statement, Query)>> {
        let mut prepared = Vec::with_capacity(self.deferred.len());
        for query in std::mem::take(&mut self.deferred) {
            let sql = query.sql.replace("laneq.", self.schema);
            let statement = match &self.connection {
                Connection::Pooled(pooled) => pooled.prepare_cached(&sql).await?,
                Connection::Lent(client) => client.prepare(&sql).await?,
            };
            prepared.push((statement, query));
        }
        Ok(prepared)
    }

    async fn send(&self, prepared: &[(Statement, Query)]) -> Result<Vec<Vec<Row>>, QueryError> {
        let client = self.client();
        let is_last = |index: usize| index + 1 == prepared.len();
        let mut calls = Vec::with_capacity(prepared.len());
        for (index, (statement, query)) in prepared.iter().enumerate() {
            let mut call = Box::pin(async move {
                let params = query.params.iter().map(|param| param as &(dyn ToSql + Sync));
                client.query(statement, &Vec::from_iter(params)).await
            });
            // The first poll sends the statement. If that fails, no COMMIT must follow.
            let early = poll_once(&mut call).await.transpose();
            calls.push((early.map_err(|error| (error, is_last(index)))?, call));
        }
        let mut results = Vec::with_capacity(calls.len());
        for (index, (early, call)) in calls.into_iter().enumerate() {
            results.push(match early {
                Some(rows) => rows,
                None => call.await.map_err(|error| (error, is_last(index)))?,
            });
        }
        Ok(results)
    }
}

/// Whether the server refused a statement before the COMMIT, or refused the COMMIT and kept the
/// session.
fn proves_a_rollback((error, is_commit): &QueryError) -> bool {
    let refusal = error.as_db_error();
    refusal.is_some_and(|refusal| !is_commit || refusal.parsed_severity() == Some(Severity::Error))
}
