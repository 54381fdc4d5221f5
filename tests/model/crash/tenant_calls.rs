//! The calls of tenants, and those that name one message.

use laneq::TenantConfig;

use super::calls::{Call, Client, call};
use super::history::Cause;
use super::oracle::{Oracle, told};
use crate::driver::single::{closest, fate};
use crate::driver::{Name, Target};

impl Client {
    pub(super) fn set_tenant(
        &self,
        name: Name,
        tenant: String,
        config: Option<TenantConfig>,
    ) -> Option<Call> {
        let ((number, queue), copy) =
            (self.queues.get(name)?.clone(), (tenant.clone(), config.clone()));
        Some(call(async move { queue.set_tenant(copy.0, copy.1).await }, move |oracle, real| {
            oracle.check(told(real), |model, _| model.set_tenant(number, &tenant, &config))
        }))
    }

    pub(super) fn tenant(&self, name: Name, tenant: String) -> Option<Call> {
        let ((number, queue), copy) = (self.queues.get(name)?.clone(), tenant.clone());
        Some(call(async move { queue.tenant(copy).await }, move |oracle, real| {
            oracle.compare(Cause::Other, told(real).as_ref(), |model, _| {
                model.tenant(number, &tenant)
            })
        }))
    }

    pub(super) fn status(&self, name: Name, target: &Target, oracle: &Oracle) -> Option<Call> {
        let (number, queue) = self.queues.get(name)?.clone();
        let (query, search) = target.resolve(number, &oracle.history.present()[0], &oracle.ids)?;
        Some(call(async move { queue.status(query).await }, move |oracle, real| {
            let real = told(real.map(|info| fate(info, &oracle.ids)));
            real.iter().flatten().for_each(|fate| oracle.reached.note_fate(&search, fate));
            oracle.compare(Cause::Other, real.as_ref(), |model, ids| {
                closest(model.status(number, &search), real.as_ref(), ids)
            })
        }))
    }

    pub(super) fn cancel(&self, name: Name, target: &Target, oracle: &Oracle) -> Option<Call> {
        let (number, queue) = self.queues.get(name)?.clone();
        let (query, search) = target.resolve(number, &oracle.history.present()[0], &oracle.ids)?;
        Some(call(async move { queue.cancel(query).await }, move |oracle, real| {
            let real = told(real);
            real.iter().for_each(|answer| oracle.reached.note_cancel(&search, answer));
            oracle.compare_any(Cause::Other, real.as_ref(), |model, _| {
                model.cancel(number, &search)
            })?;
            if let Some(Ok(_)) = real {
                oracle.history.report();
            }
            Ok(())
        }))
    }
}
