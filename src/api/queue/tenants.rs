//! Sharing a queue between tenants.

use super::Queue;
#[cfg(doc)]
use crate::error::Error;
use crate::error::Result;
use crate::types::tenant::{TenantConfig, TenantInfo, TenantQuery, check_tenant};

/// # Tenants
///
/// The [tenants](crate::Message::tenant) that have work ready take turns, in proportion to their
/// weights. Within a tenant, groups go in the order in which they became ready. A tenant needs no
/// creating, and one with no messages and no settings takes no memory. The messages that name none
/// share the tenant whose name is empty.
impl Queue {
    /// Gives a tenant settings of its own, in place of all the [queue's
    /// defaults](crate::QueueConfig::tenant_defaults). `None` returns it to those.
    ///
    /// A lower limit ends no lease and removes no message.
    ///
    /// ```
    /// # use laneq::{Broker, Message, QueueConfig, TenantConfig};
    /// # laneq::blocking::wait(async {
    /// # let queue = Broker::memory().create_queue("hooks", QueueConfig::fifo()).await?;
    /// queue.set_tenant("acme", TenantConfig::new().max_in_flight(1)).await?;
    /// for endpoint in ["acme/a", "acme/b"] {
    ///     queue.send(Message::new("ping").group(endpoint).tenant("acme")).await?;
    /// }
    /// let first = queue.receive().await?;
    /// assert!(queue.try_receive().await?.is_none());
    /// first.ack().await?;
    /// assert_eq!(queue.receive().await?.group(), "acme/b");
    /// # Ok::<(), laneq::Error>(()) }).unwrap();
    /// ```
    ///
    /// # Errors
    ///
    /// [`Error::Invalid`] for the name or a setting, and the [common errors](Self#errors).
    ///
    /// # Cancel safety
    ///
    /// If the future is dropped, the change happens wholly or not at all. The call is safe to
    /// repeat.
    pub async fn set_tenant(
        &self,
        name: impl AsRef<str>,
        config: impl Into<Option<TenantConfig>>,
    ) -> Result<()> {
        let (name, config) = (name.as_ref(), config.into());
        check_tenant(name)?;
        config.as_ref().map_or(Ok(()), TenantConfig::validate)?;
        dispatch!(&self.backend, async |queue| queue.set_tenant(name, config))
    }

    /// One tenant, whether or not it has messages or settings. As [`stats`](Self::stats) does, it
    /// reads every group.
    ///
    /// # Errors
    ///
    /// [`Error::Invalid`] for the name, and the [common errors](Self#errors).
    ///
    /// # Cancel safety
    ///
    /// Dropping the future changes nothing.
    pub async fn tenant(&self, name: impl AsRef<str>) -> Result<TenantInfo> {
        let name = name.as_ref();
        check_tenant(name)?;
        dispatch!(&self.backend, async |queue| queue.tenant(name))
    }

    /// The tenants that have messages or settings, in the order of their names' bytes. A page that
    /// is shorter than its limit is the last. Each page reads every group, so prefer large ones.
    ///
    /// # Errors
    ///
    /// [`Error::Invalid`] for the query, and the [common errors](Self#errors).
    ///
    /// # Cancel safety
    ///
    /// Dropping the future changes nothing.
    pub async fn tenants(&self, query: TenantQuery) -> Result<Vec<TenantInfo>> {
        query.validate()?;
        dispatch!(&self.backend, async |queue| queue.tenants(query))
    }
}
