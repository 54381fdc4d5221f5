//! The TOML file of `--config`.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail};
use laneq_server::api::{Changes, TenantChanges};
use laneq_server::read_settings_file;
use serde::Deserialize;
use serde_json::{Value, json};

use super::Options;
use crate::units::rate_or_none;

#[derive(Clone, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct DeclaredQueue {
    pub(super) name: String,
    dead_letter_queue: Option<String>,
    max_receive_count: Option<u32>,
    dead_letter_expired: Option<bool>,
    tenant_weight: Option<u32>,
    tenant_max_in_flight: Option<u32>,
    tenant_rate: Option<String>,
    tenant_max_backlog_bytes: Option<u64>,
    /// The queue's attributes, under SQS's names. A TOML table, such as a policy, stands for its
    /// JSON.
    #[serde(flatten)]
    attributes: BTreeMap<String, Value>,
}

impl DeclaredQueue {
    pub(super) fn attributes(&self, arn_prefix: &str) -> Result<BTreeMap<String, String>> {
        if let Some(key) = self.attributes.keys().find(|key| !key.starts_with(char::is_uppercase)) {
            bail!(
                "the queue {:?} has the unknown key {key:?}; use dead-letter-queue, \
                 max-receive-count, dead-letter-expired, tenant-weight, tenant-max-in-flight, \
                 tenant-rate, tenant-max-backlog-bytes or an attribute as SQS spells it, such as \
                 VisibilityTimeout, and put the server's settings above the first [[queues]]",
                self.name
            );
        }
        let mut attributes = self.attributes.clone();
        match (&self.dead_letter_queue, self.max_receive_count) {
            (Some(target), Some(count)) if !attributes.contains_key("RedrivePolicy") => {
                let policy = json!({ "deadLetterTargetArn": format!("{arn_prefix}{target}"), "maxReceiveCount": count });
                attributes.insert("RedrivePolicy".into(), policy);
            }
            (None, None) => {}
            _ => bail!(
                "give the queue {:?} both dead-letter-queue and max-receive-count, or else a RedrivePolicy",
                self.name
            ),
        }
        let text = |value: Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        Ok(attributes.into_iter().map(|(name, value)| (name, text(value))).collect())
    }

    /// The settings that SQS has no attribute for, or `None` if the file names none.
    pub(super) fn changes(&self) -> Result<Option<Changes>> {
        let rate = self.tenant_rate.as_deref().map(rate_or_none).transpose().map_err(|remedy| {
            anyhow!("the queue {:?} has an invalid tenant-rate; {remedy}", self.name)
        })?;
        let tenant_defaults = TenantChanges {
            weight: self.tenant_weight,
            max_in_flight: self.tenant_max_in_flight.map(Some),
            rate: rate.map(|given| given.0),
            max_backlog_bytes: self.tenant_max_backlog_bytes.map(Some),
        };
        let changes = Changes {
            dead_letter_expired: self.dead_letter_expired,
            tenant_defaults: tenant_defaults.unless_empty(),
            ..Changes::default()
        };
        Ok((changes != Changes::default()).then_some(changes))
    }
}

pub(super) fn read(path: &Path) -> Result<Options> {
    let bytes = read_settings_file(path).with_context(|| format!("could not read {path:?}"))?;
    let text = String::from_utf8(bytes)
        .with_context(|| format!("could not read {path:?} as UTF-8 text"))?;
    let mut options: Options =
        toml::from_str(&text).map_err(|error| describe(&error, &text, path))?;
    for file in
        [&mut options.data, &mut options.backup_dir, &mut options.tls_cert, &mut options.tls_key]
            .into_iter()
            .flatten()
    {
        *file = path.parent().unwrap_or(path).join(&*file);
    }
    Ok(options)
}

/// Describes a parse error without the line or the value that the parser would quote, since either
/// may be a secret.
fn describe(error: &toml::de::Error, text: &str, path: &Path) -> anyhow::Error {
    let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
    let line = before.matches('\n').count() + 1;
    let message = error.message();
    let cause =
        message.strip_prefix("invalid type: ").and_then(|rest| rest.rsplit_once(", expected "));
    let cause = match cause {
        Some((_, "u32" | "u64" | "usize")) => "expected a whole number, without quotes".to_owned(),
        Some((_, expected)) => format!("expected {expected}"),
        None => message.to_owned(),
    };
    anyhow!("{path:?}, line {line}: {}", cause.replace(char::is_control, " "))
}
