//! Listing tenants. Nothing keeps their lanes sorted by age, so a listing reads every lane.

use std::collections::BinaryHeap;

use super::turns::Size;
use crate::engine::guard::LaneGuard;
use crate::engine::{Engine, LIMITED, PAUSED, Payload};
use crate::types::group::Blocked;
use crate::types::tenant::{SHARED_TENANT, TenantInfo, TenantQuery};

impl<P: Payload> Engine<P> {
    /// What blocks the lane of `guard` if it is itself ready.
    pub(in crate::engine) fn blocked_from_outside(
        &self,
        guard: &LaneGuard<'_, P>,
    ) -> Option<Blocked> {
        let is_limited =
            || self.ready.tenants.turns.lock().is_limited(guard.lane().tenant(guard.core));
        Blocked::from_outside(self.has_status(PAUSED), self.has_status(LIMITED) && is_limited())
    }

    /// A tenant's settings and size, but not its leases or its age.
    pub(in crate::engine) fn tenant_in_brief(&self, name: &str) -> TenantInfo {
        let whole = self.size();
        self.ready.tenants.turns.lock().describe(name, whole)
    }

    fn size(&self) -> Size {
        Size { messages: self.totals().messages(), bytes: self.admission.backlog.used() }
    }

    pub(crate) async fn tenant(&self, name: &str) -> TenantInfo {
        let mut tenant = [self.tenant_in_brief(name)];
        self.add_lanes_to(&mut tenant).await;
        let [tenant] = tenant;
        tenant
    }

    pub(crate) async fn tenants(&self, query: &TenantQuery) -> Vec<TenantInfo> {
        let mut page = self.page_of_tenants(query);
        self.add_lanes_to(&mut page).await;
        page
    }

    fn page_of_tenants(&self, query: &TenantQuery) -> Vec<TenantInfo> {
        let (whole, turns) = (self.size(), self.ready.tenants.turns.lock());
        let shared = turns.describe(SHARED_TENANT, whole);
        let shared = (shared.depth > 0 && !shared.has_own_config).then_some(SHARED_TENANT);
        let mut first = BinaryHeap::new();
        for name in turns.names().chain(shared).filter(|&name| Some(name) > query.after.as_deref())
        {
            if first.len() < query.limit {
                first.push(name);
            } else if let Some(mut last) = first.peek_mut().filter(|last| name < **last) {
                *last = name;
            }
        }
        first.into_sorted_vec().into_iter().map(|name| turns.describe(name, whole)).collect()
    }

    /// `tenants` are in the order of their names.
    async fn add_lanes_to(&self, tenants: &mut [TenantInfo]) {
        if tenants.iter().all(|tenant| tenant.depth == 0) {
            return;
        }
        let timeline = self.timeline();
        let mut add = |guard: &mut LaneGuard<'_, P>| {
            let (name, backlog) = (guard.lane().tenant(guard.core), &guard.core.backlog);
            let place = tenants.binary_search_by(|tenant| tenant.name.as_str().cmp(name));
            if let Some((place, head)) = place.ok().zip(backlog.head()) {
                let (tenant, age) = (&mut tenants[place], timeline.age(head.sent_at, guard.now()));
                tenant.in_flight += backlog.leases();
                tenant.oldest_age = tenant.oldest_age.max(Some(age));
            }
        };
        self.scan(|lane| lane.with_lane(&mut add)).await;
    }
}
