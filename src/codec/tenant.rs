//! The value of a `Tenant` record, whose settings a `Queue` record can hold too.

use bytes::BufMut;

use super::queue::{get_duration, put_duration};
use super::{Input, put_text, put_time};
use crate::limits;
use crate::rules::tenant::{Deliveries, RateLog, SavedTenant};
use crate::types::tenant::TenantConfig;

pub(crate) fn put_tenant(out: &mut Vec<u8>, name: &str, tenant: &SavedTenant) {
    put_text(out, name);
    out.put_u8(tenant.own_config.is_some().into());
    tenant.own_config.iter().for_each(|config| put_tenant_config(out, config));
    put_rate_log(out, &tenant.rate_log);
}

pub(crate) fn get_tenant(value: &[u8]) -> Option<(&str, SavedTenant)> {
    let mut input = Input(value);
    let name = input.text(limits::TENANT_BYTES)?;
    let own_config = if input.flag()? { Some(get_tenant_config(&mut input)?) } else { None };
    let rate_log = get_rate_log(&mut input)?;
    input.end((name, SavedTenant { own_config, rate_log }))
}

fn put_rate_log(out: &mut Vec<u8>, log: &RateLog) {
    out.put_u32_le(log.0.len() as u32);
    for part in &log.0 {
        put_time(out, part.first);
        put_time(out, part.last);
        out.put_u32_le(part.count.try_into().unwrap_or(u32::MAX));
    }
}

fn get_rate_log(input: &mut Input<'_>) -> Option<RateLog> {
    let parts = 0..input.u32()?;
    let part = |_| {
        Some(Deliveries { first: input.time()?, last: input.time()?, count: input.u32()?.into() })
    };
    parts.map(part).collect::<Option<_>>().map(RateLog)
}

/// No limit can be zero, so zero stands for none.
pub(super) fn put_tenant_config(out: &mut Vec<u8>, config: &TenantConfig) {
    let (deliveries, period) = config.get_rate().unzip();
    out.put_u32_le(config.get_weight());
    out.put_u32_le(config.get_max_in_flight().unwrap_or(0));
    out.put_u64_le(config.get_max_backlog_bytes().unwrap_or(0));
    out.put_u32_le(deliveries.unwrap_or(0));
    put_duration(out, period);
}

pub(super) fn get_tenant_config(input: &mut Input<'_>) -> Option<TenantConfig> {
    let config = TenantConfig::new()
        .weight(input.u32()?)
        .max_in_flight(Some(input.u32()?).filter(|&max| max != 0))
        .max_backlog_bytes(Some(input.u64()?).filter(|&max| max != 0));
    let config = match (input.u32()?, get_duration(input)?) {
        (0, None) => config,
        (deliveries, period) => config.rate(deliveries, period?),
    };
    config.validate().ok().map(|()| config)
}
