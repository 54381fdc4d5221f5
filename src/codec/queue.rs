//! The value of a `Queue` record.

use std::sync::Arc;
use std::time::Duration;

use bytes::BufMut;

use super::tenant::{get_tenant_config, put_tenant_config};
use super::{Input, put_one_of, put_text};
use crate::kinds::QueueKind;
use crate::limits;
use crate::types::config::{ContentHash, DedupScope, PoisonPolicy, QueueConfig};

const KINDS: [QueueKind; 2] = [QueueKind::Fifo, QueueKind::Standard];
const UNLIMITED: u64 = u64::MAX;

// These are the bits of the byte that says how keys are made. Format 1 has only the first.
const GROUP_SCOPE: u8 = 1;
const BLAKE3: u8 = 2;
const SHA_256: u8 = 4;
const FORMER_KEYS: u8 = 8;
/// This bit of the same byte says that the settings which format 1 lacks come before the labels.
const HAS_MORE: u8 = 16;

/// In format 1, this label is the only sign that an SQS client created the queue.
const CREATED_BY_SQS: &str = "sqs.CreatedTimestamp";

/// What a queue or a fact store keeps for life.
#[derive(Clone)]
pub(crate) struct Identity {
    pub(crate) name: Arc<str>,
    /// Message IDs and the key of the fingerprints are derived from this seed.
    pub(crate) seed: [u8; 32],
}

pub(crate) struct SavedQueue {
    pub(crate) identity: Identity,
    pub(crate) config: QueueConfig,
    pub(crate) paused: bool,
}

pub(crate) fn put_queue(
    out: &mut Vec<u8>,
    identity: &Identity,
    config: &QueueConfig,
    paused: bool,
) {
    put_identity(out, identity);
    out.put_u8(paused.into());
    put_one_of(out, &KINDS, config.kind());
    put_duration(out, config.get_visibility_timeout());
    put_duration(out, Some(config.get_delay()));
    put_duration(out, config.get_retention());
    put_duration(out, Some(config.get_dedup_window()));
    out.put_u8(key_bits(config) | HAS_MORE);
    out.put_u8(config.get_content_dedup().into());
    out.put_u8(config.get_require_dedup_id().into());
    let (policy, attempts) = match config.get_poison_policy() {
        PoisonPolicy::Retry => (0, 0),
        PoisonPolicy::HoldAfter(attempts) => (1, attempts),
        PoisonPolicy::DeadLetterAfter(attempts) => (2, attempts),
    };
    out.put_u8(policy);
    out.put_u32_le(attempts);
    out.put_u8(config.get_count_every_receive().into());
    out.put_u64_le(config.get_max_body_bytes());
    out.put_u64_le(config.get_max_backlog_bytes());
    out.put_u64_le(config.own_max_group_bytes().unwrap_or(0));
    out.put_u64_le(config.get_max_window_bytes());
    put_text(out, config.get_dead_letter_queue().unwrap_or_default());
    put_duration(out, Some(config.get_keep_history()));
    out.put_u64_le(config.get_max_history_bytes());
    out.put_u8(config.get_dead_letter_expired().into());
    put_tenant_config(out, config.get_tenant_defaults());
    for (name, value) in config.labels() {
        put_text(out, name);
        out.put_u32_le(value.len() as u32);
        out.put_slice(value.as_bytes());
    }
}

pub(crate) fn get_queue(value: &[u8]) -> Option<SavedQueue> {
    let mut input = Input(value);
    let (identity, paused) = (get_identity(&mut input)?, input.flag()?);
    let config = match input.one_of(&KINDS)? {
        QueueKind::Fifo => QueueConfig::fifo(),
        QueueKind::Standard => QueueConfig::standard(),
    };
    let config = config
        .visibility_timeout(get_duration(&mut input)?)
        .delay(get_duration(&mut input)??)
        .retention(get_duration(&mut input)?)
        .dedup_window(get_duration(&mut input)??);
    let key_bits = input.u8()?;
    let config = config
        .content_dedup(input.flag()?)
        .require_dedup_id(input.flag()?)
        .poison_policy(match (input.u8()?, input.u32()?) {
            (0, 0) => PoisonPolicy::Retry,
            (1, attempts) => PoisonPolicy::HoldAfter(attempts),
            (2, attempts) => PoisonPolicy::DeadLetterAfter(attempts),
            _ => return None,
        })
        .count_every_receive(input.flag()?)
        .max_body_bytes(input.u64()?)
        .max_backlog_bytes(input.u64()?)
        .max_group_bytes(Some(input.u64()?).filter(|&bytes| bytes != 0))
        .max_window_bytes(input.u64()?);
    let config = match input.text(limits::QUEUE_NAME_BYTES)? {
        "" => config,
        target => config.dead_letter_queue(target),
    };
    let mut config =
        config.keep_history(get_duration(&mut input)??).max_history_bytes(input.u64()?);
    if key_bits & HAS_MORE != 0 {
        config = config
            .dead_letter_expired(input.flag()?)
            .tenant_defaults(get_tenant_config(&mut input)?);
    }
    while !input.0.is_empty() {
        let (name, length) = (input.text(limits::LABEL_NAME_BYTES)?, input.u32()?);
        config = config.label(name, str::from_utf8(input.bytes(length as usize)?).ok()?);
    }
    let config = with_key_bits(config.read_back(), key_bits & !HAS_MORE)?;
    config.validate().ok()?;
    Some(SavedQueue { identity, config, paused })
}

fn key_bits(config: &QueueConfig) -> u8 {
    let scope = match config.get_dedup_scope() {
        DedupScope::Queue => 0,
        DedupScope::Group => GROUP_SCOPE,
    };
    let hash = match config.get_content_hash() {
        ContentHash::Blake3 => BLAKE3,
        ContentHash::Sha256 => SHA_256,
    };
    scope | hash | if config.has_former_keys { FORMER_KEYS } else { 0 }
}

fn with_key_bits(config: QueueConfig, bits: u8) -> Option<QueueConfig> {
    let is_from_sqs =
        config.kind() == QueueKind::Fifo && config.get_label(CREATED_BY_SQS).is_some();
    let (hash, has_former_keys) = match (bits & !(GROUP_SCOPE | FORMER_KEYS), bits & FORMER_KEYS) {
        (BLAKE3, former) => (ContentHash::Blake3, former != 0),
        (SHA_256, former) => (ContentHash::Sha256, former != 0),
        // A queue of format 1 has SHA-256 keys from SQS clients, and BLAKE3 keys from the library.
        (0, 0) if is_from_sqs => (ContentHash::Sha256, config.get_content_dedup()),
        (0, 0) => (ContentHash::Blake3, config.get_content_dedup()),
        _ => return None,
    };
    let scope = if bits & GROUP_SCOPE == 0 { DedupScope::Queue } else { DedupScope::Group };
    let mut config = config.dedup_scope(scope).content_hash(hash);
    config.has_former_keys = has_former_keys;
    Some(config)
}

pub(super) fn put_identity(out: &mut Vec<u8>, identity: &Identity) {
    out.put_slice(&identity.seed);
    put_text(out, &identity.name);
}

pub(super) fn get_identity(input: &mut Input<'_>) -> Option<Identity> {
    let seed = input.bytes(32)?.try_into().ok()?;
    let name = input.text(limits::QUEUE_NAME_BYTES).filter(|name| !name.is_empty())?.into();
    Some(Identity { name, seed })
}

/// Writes nanoseconds, so that a config reads back as it was given. The longest fits fifty times
/// over.
pub(super) fn put_duration(out: &mut Vec<u8>, duration: Option<Duration>) {
    out.put_u64_le(duration.map_or(UNLIMITED, |duration| duration.as_nanos() as u64));
}

pub(super) fn get_duration(input: &mut Input<'_>) -> Option<Option<Duration>> {
    input.u64().map(|nanos| (nanos != UNLIMITED).then(|| Duration::from_nanos(nanos)))
}
