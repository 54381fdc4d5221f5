//! What can be measured, and setting it up.

use std::fmt;

use anyhow::{Context, Result};
use clap::ValueEnum;
use laneq::{Broker, Error, QueueConfig};
use laneq_server::Server;
use tokio::runtime::Runtime;

use super::client::{Embedded, Http, NoOp, QUEUE};
use super::load::{self, Rates};
use super::{Options, no_op};

/// High enough that a workload never meets a limit before the machine's.
const LIMIT_BYTES: u64 = 1 << 40;
/// The name is fixed because a broker cannot drop its schema, and random ones would pile up.
const SCHEMA: &str = "laneq_bench";

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(super) enum Subject {
    /// The library, in memory
    Engine,
    /// The library, on disk
    EngineDisk,
    /// The library, on the database of --postgres
    EnginePostgres,
    /// An HTTP server that reads each request and answers `{}`
    NoOp,
    /// `laneq serve --memory`
    Server,
    /// `laneq serve`
    ServerDisk,
    /// `laneq serve --postgres`
    ServerPostgres,
}

impl Subject {
    pub(super) fn is_on_postgres(self) -> bool {
        matches!(self, Self::EnginePostgres | Self::ServerPostgres)
    }

    pub(super) fn baseline(self) -> Option<Self> {
        match self {
            Self::Engine | Self::EnginePostgres | Self::NoOp => None,
            Self::EngineDisk => Some(Self::Engine),
            Self::Server => Some(Self::NoOp),
            Self::ServerDisk => Some(Self::Server),
            Self::ServerPostgres => Some(Self::EnginePostgres),
        }
    }

    /// A server has threads of its own, as it would in another process.
    pub(super) fn measure(self, options: &Options) -> Result<Rates> {
        let (server_side, client_side) = (Runtime::new()?, Runtime::new()?);
        if self == Self::NoOp {
            let address = server_side.block_on(no_op::start())?;
            return client_side.block_on(load::run(options, async || NoOp::connect(address).await));
        }
        let scratch = matches!(self, Self::EngineDisk | Self::ServerDisk)
            .then(|| tempfile::Builder::new().prefix("laneq-bench-").tempdir_in(&options.scratch))
            .transpose()
            .context("could not make a temporary store; choose another --scratch")?;
        let url = options.postgres.as_ref().filter(|_| self.is_on_postgres());
        let broker = match (&scratch, url) {
            (Some(directory), _) => server_side.block_on(Broker::open(directory))?,
            (_, Some(url)) => {
                server_side.block_on(Broker::builder().schema(SCHEMA).connect(url))?
            }
            (None, None) => Broker::memory(),
        };
        // A run that was killed has left its queue in the database.
        server_side.block_on(delete_shared_queue(&broker))?;
        let rates = self.load(&broker, options, &server_side, &client_side);
        let deleted = server_side.block_on(delete_shared_queue(&broker));
        let closed = server_side.block_on(broker.close());
        let rates = rates.with_context(|| format!("{self} failed"))?;
        deleted.and(closed)?;
        Ok(rates)
    }

    fn load(
        self,
        broker: &Broker,
        options: &Options,
        server_side: &Runtime,
        client_side: &Runtime,
    ) -> Result<Rates> {
        if matches!(self, Self::Engine | Self::EngineDisk | Self::EnginePostgres) {
            let config =
                QueueConfig::fifo().max_backlog_bytes(LIMIT_BYTES).max_window_bytes(LIMIT_BYTES);
            let queue = client_side.block_on(broker.create_queue(QUEUE, config))?;
            return client_side.block_on(load::run(options, async || Ok(Embedded(queue.clone()))));
        }
        let server = Server::new().max_backlog_bytes(LIMIT_BYTES).max_window_bytes(LIMIT_BYTES);
        let server = server_side.block_on(server.queue(QUEUE, []).start(broker.clone()))?;
        let rates = client_side
            .block_on(load::run(options, async || Http::connect(server.address()).await));
        server_side.block_on(server.shutdown());
        rates
    }
}

/// The other stores are temporary, and take their queue with them.
async fn delete_shared_queue(broker: &Broker) -> laneq::Result<()> {
    if !broker.is_shared() {
        return Ok(());
    }
    match broker.delete_queue(QUEUE).await {
        Err(Error::QueueNotFound { .. }) => Ok(()),
        deleted => deleted,
    }
}

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.to_possible_value().map_or(Ok(()), |value| f.write_str(value.get_name()))
    }
}
