//! Tenants. The message `a1` is the first of tenant `a`, and is alone in its group.

mod limits;
mod listing;
mod turns;

use crate::harness::*;

/// What a message such as `a1` counts against the backlog limits.
const TENANT_SIZE: u64 = 200 + 2 + 2 + 128 + 1;

fn of_tenant(name: &str) -> Message {
    Message::new(name.to_owned()).group(name).tenant(&name[..1])
}

fn tenant() -> TenantConfig {
    TenantConfig::new()
}

impl Queue {
    /// Sends each of `names`, such as `"a1 a2 b1"`.
    fn put_for_tenants<'a>(&'a self, names: &'a str) -> Call<'a, Result<()>> {
        Box::pin(async move {
            self.send_batch(names.split(' ').map(of_tenant)).await?.all_ok()?;
            Ok(())
        })
    }

    /// Sends `count` messages for one tenant, each in a group of its own.
    fn flood<'a>(&'a self, tenant: &'a str, count: usize) -> Call<'a, Result<()>> {
        Box::pin(async move {
            let names = Vec::from_iter((1..=count).map(|number| format!("{tenant}{number}")));
            self.put_for_tenants(&names.join(" ")).await
        })
    }
}
