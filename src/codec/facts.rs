//! The values of `FactStore` and `Claim` records.

use bytes::{Buf, BufMut};

use super::queue::{get_duration, get_identity, put_duration, put_identity};
use super::{Identity, Input, put_time};
use crate::rules::claim::Pending;
use crate::rules::fingerprint::Fingerprint;
use crate::types::fact_config::FactConfig;

pub(crate) fn put_fact_store(out: &mut Vec<u8>, identity: &Identity, config: &FactConfig) {
    put_identity(out, identity);
    put_duration(out, Some(config.get_retention()));
    out.put_u64_le(config.get_max_bytes());
}

pub(crate) fn get_fact_store(value: &[u8]) -> Option<(Identity, FactConfig)> {
    let mut input = Input(value);
    let identity = get_identity(&mut input)?;
    let config = FactConfig::new().retention(get_duration(&mut input)??).max_bytes(input.u64()?);
    config.validate().ok()?;
    input.end((identity, config))
}

pub(crate) fn put_claim(out: &mut Vec<u8>, key: Fingerprint, claim: Pending) {
    out.put_u128_le(key.into());
    put_time(out, claim.until);
    out.put_u8(claim.owned.into());
    out.put_u8(claim.in_doubt.into());
}

pub(crate) fn get_claim(value: &[u8], token: u64) -> Option<(Fingerprint, Pending)> {
    let mut input = Input(value);
    let key = input.0.try_get_u128_le().ok()?.into();
    let claim =
        Pending { token, until: input.time()?, owned: input.flag()?, in_doubt: input.flag()? };
    input.end((key, claim))
}
