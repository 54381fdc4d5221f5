//! What can be measured, and setting it up.

use std::fmt;

use anyhow::{Context, Result};
use clap::ValueEnum;
use laneq::{Broker, QueueConfig};
use laneq_server::Server;
use tokio::runtime::Runtime;

use super::client::{Embedded, Http, NoOp, QUEUE};
use super::load::{self, Rates};
use super::{Options, no_op};

/// High enough that a workload never meets a limit before the machine's.
const LIMIT_BYTES: u64 = 1 << 40;

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(super) enum Subject {
    /// The library, in memory
    Engine,
    /// The library, on disk
    EngineDisk,
    /// An HTTP server that reads each request and answers `{}`
    NoOp,
    /// `laneq serve --memory`
    Server,
    /// `laneq serve`
    ServerDisk,
}

impl Subject {
    pub(super) const ALL: [Self; 5] =
        [Self::Engine, Self::EngineDisk, Self::NoOp, Self::Server, Self::ServerDisk];

    pub(super) fn baseline(self) -> Option<Self> {
        match self {
            Self::Engine | Self::NoOp => None,
            Self::EngineDisk => Some(Self::Engine),
            Self::Server => Some(Self::NoOp),
            Self::ServerDisk => Some(Self::Server),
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
        let broker = match &scratch {
            Some(directory) => server_side.block_on(Broker::open(directory))?,
            None => Broker::memory(),
        };
        let rates = if matches!(self, Self::Engine | Self::EngineDisk) {
            let config =
                QueueConfig::fifo().max_backlog_bytes(LIMIT_BYTES).max_window_bytes(LIMIT_BYTES);
            let queue = client_side.block_on(broker.create_queue(QUEUE, config))?;
            client_side.block_on(load::run(options, async || Ok(Embedded(queue.clone()))))
        } else {
            let server = Server::new().max_backlog_bytes(LIMIT_BYTES).max_window_bytes(LIMIT_BYTES);
            let server = server_side.block_on(server.queue(QUEUE, []).start(broker.clone()))?;
            let rates = client_side
                .block_on(load::run(options, async || Http::connect(server.address()).await));
            server_side.block_on(server.shutdown());
            rates
        };
        server_side.block_on(broker.close())?;
        rates.with_context(|| format!("{self} failed"))
    }
}

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.to_possible_value().map_or(Ok(()), |value| f.write_str(value.get_name()))
    }
}
