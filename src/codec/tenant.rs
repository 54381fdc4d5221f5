//! The value of a `Tenant` record, whose settings a `Queue` record can hold too.

use bytes::BufMut;

use super::queue::{get_duration, put_duration};
use super::{Input, put_text};
use crate::limits;
use crate::types::tenant::TenantConfig;

pub(crate) fn put_tenant(out: &mut Vec<u8>, name: &str, config: &TenantConfig) {
    put_text(out, name);
    put_tenant_config(out, config);
}

pub(crate) fn get_tenant(value: &[u8]) -> Option<(&str, TenantConfig)> {
    let mut input = Input(value);
    let tenant = (input.text(limits::TENANT_BYTES)?, get_tenant_config(&mut input)?);
    input.end(tenant)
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
