//! Configuring and listing tenants.

use crate::error::Result;
use crate::store::local::LocalQueue;
use crate::types::tenant::{TenantConfig, TenantInfo, TenantQuery};

impl LocalQueue {
    pub(crate) async fn set_tenant(&self, name: &str, config: Option<TenantConfig>) -> Result<()> {
        let name = name.to_owned();
        self.run_bulk(move |engine, _| engine.set_tenant(&name, config)).await
    }

    pub(crate) async fn tenant(&self, name: &str) -> Result<TenantInfo> {
        self.engine.check_not_deleted()?;
        Ok(self.engine.tenant(name).await)
    }

    pub(crate) async fn tenants(&self, query: TenantQuery) -> Result<Vec<TenantInfo>> {
        self.engine.check_not_deleted()?;
        Ok(self.engine.tenants(&query).await)
    }
}
