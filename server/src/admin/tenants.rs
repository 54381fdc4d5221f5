//! Listing and configuring tenants.

use laneq::{TenantConfig, TenantQuery};

use super::api::{self, Code, Rate, TenantChanges};
use super::operations::{Perform, at_most, seconds};
use super::problem::Result;
use super::{Admin, views};

impl Perform for api::Tenants {
    async fn perform(self, admin: &Admin) -> Result<api::TenantList> {
        let queue = admin.broker.queue(&self.queue).await?;
        let limit = at_most("limit", self.limit.unwrap_or(100), api::BATCH)?;
        let query = self.after.iter().fold(TenantQuery::new().limit(limit), TenantQuery::after);
        let tenants = match self.tenant {
            Some(name) => vec![queue.tenant(name).await?],
            None => queue.tenants(query).await?,
        };
        Ok(api::TenantList { tenants: tenants.iter().map(views::tenant).collect() })
    }
}

impl Perform for api::ConfigureTenant {
    async fn perform(self, admin: &Admin) -> Result<api::Tenant> {
        let name = self.tenant.ok_or_else(|| {
            Code::Invalid.because("give a tenant; the shared one has the empty name")
        })?;
        let queue = admin.broker.queue(&self.queue).await?;
        match (self.settings.unless_empty(), self.defaults) {
            (Some(changes), false) => {
                let _guard = admin.tenant_changes.lock().await;
                let config = changes.apply(queue.tenant(&name).await?.config)?;
                queue.set_tenant(&name, config).await?;
            }
            (None, true) => queue.set_tenant(&name, None).await?,
            _ => return Err(Code::Invalid.because("give either settings or defaults")),
        }
        Ok(views::tenant(&queue.tenant(&name).await?))
    }
}

impl TenantChanges {
    pub(super) fn apply(&self, config: TenantConfig) -> Result<TenantConfig> {
        let config = self.weight.into_iter().fold(config, TenantConfig::weight);
        let config = self.max_in_flight.into_iter().fold(config, TenantConfig::max_in_flight);
        let config =
            self.max_backlog_bytes.into_iter().fold(config, TenantConfig::max_backlog_bytes);
        Ok(match self.rate {
            Some(Some(Rate { deliveries, period_seconds })) => {
                config.rate(deliveries, seconds("period of the rate", period_seconds)?)
            }
            Some(None) => config.without_rate(),
            None => config,
        })
    }
}
