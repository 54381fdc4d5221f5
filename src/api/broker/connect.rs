//! Connecting a broker to PostgreSQL.

use super::{Broker, BrokerBuilder};
#[cfg(doc)]
use crate::error::Error;
use crate::error::Result;
use crate::store::postgres::PgStore;

impl Broker {
    /// A broker that keeps its queues in PostgreSQL 13 or later, where any number of processes
    /// share them. It needs the feature `postgres`, and no particular executor.
    ///
    /// It makes or migrates its [schema](BrokerBuilder::schema). `url` is as libpq takes it, with
    /// the `PG` variables and `.pgpass`. It can lead to a pooler, or list several hosts, of which the
    /// one that takes writes is used. Add `sslmode=verify-full` to have the server's certificate
    /// checked, and `sslrootcert=FILE` for an authority of your own.
    ///
    /// ```no_run
    /// # laneq::blocking::wait(async {
    /// let broker = laneq::Broker::connect("postgres://app:secret@db.example/shop").await?;
    /// # Ok::<(), laneq::Error>(()) }).unwrap();
    /// ```
    ///
    /// # Errors
    ///
    /// [`Error::Invalid`] for the URL, [`Error::Unavailable`] if the database is out of reach,
    /// [`Error::Database`] if it refuses, and [`Error::NewerFormat`] for a later version's schema.
    ///
    /// If the database goes out of reach later, calls fail with an error of which
    /// [`is_outage`](Error::is_outage) is true. The broker reconnects by itself.
    ///
    /// # Cancel safety
    ///
    /// If the future is dropped, the schema is made or migrated wholly or not at all.
    pub async fn connect(url: impl AsRef<str>) -> Result<Self> {
        Self::builder().connect(url).await
    }
}

/// # Settings for [`connect`](Self::connect)
///
/// They need the feature `postgres`. `memory` and `open` ignore them.
impl BrokerBuilder {
    /// As [`Broker::connect`], with these settings. Unless a test [`clock`](Self::clock) is set,
    /// time is the database's.
    ///
    /// # Errors
    ///
    /// As [`Broker::connect`]. Also [`Error::Invalid`] for a setting, and [`Error::StoreNotFound`]
    /// if there is no schema and none is to be made.
    ///
    /// # Cancel safety
    ///
    /// As [`Broker::connect`].
    pub async fn connect(self, url: impl AsRef<str>) -> Result<Broker> {
        let store = PgStore::new(url.as_ref(), &self.0.on_postgres, &self.0.clock, self.0.seed)?;
        let broker = Broker::new(store.clone());
        store.start(self.0.must_exist).await.map(|()| broker)
    }

    /// The schema that holds all the broker's tables: 1 to 63 of `a-z`, `0-9` and `_`.
    /// Default: `laneq`.
    pub fn schema(mut self, name: impl Into<String>) -> Self {
        self.0.on_postgres.schema = name.into();
        self
    }

    /// Where to listen for other processes' messages, if the main URL leads to a pooler. It must
    /// reach the same database directly, or through a pooler in session mode.
    ///
    /// Behind a pooler and without it, receivers that wait are polled for three times a second.
    pub fn listen_url(mut self, url: impl Into<String>) -> Self {
        self.0.on_postgres.listen_url = Some(url.into());
        self
    }

    /// The most connections for calls. One more listens, once a receiver has waited. Default: 16.
    ///
    /// A call that waits for a message holds none, and calls on one queue share a few. If the server
    /// allows fewer, calls wait their turn for those.
    pub fn connections(mut self, count: usize) -> Self {
        self.0.on_postgres.connections = count;
        self
    }
}
