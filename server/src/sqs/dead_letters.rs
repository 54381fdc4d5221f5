//! `RedrivePolicy` and `RedriveAllowPolicy`.

use laneq::{PoisonPolicy, Queue, QueueConfig, QueueKind};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::names::public_name;
use super::queue_attributes::{REDRIVE, REDRIVE_ALLOW, stored};
use super::{Fault, Result, Service, quote};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct RedrivePolicy {
    dead_letter_target_arn: String,
    /// A number, or a string that holds one.
    max_receive_count: Value,
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
struct AllowPolicy {
    redrive_permission: Permission,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    source_queue_arns: Vec<String>,
}

#[derive(Deserialize, Serialize, PartialEq)]
#[serde(rename_all = "camelCase")]
enum Permission {
    AllowAll,
    DenyAll,
    ByQueue,
}

/// Parses a JSON object only. By itself, serde would also fill a struct from an array.
fn from_object<T: DeserializeOwned>(text: &str) -> Result<T, String> {
    let object = serde_json::from_str(text).map(Value::Object);
    object.and_then(serde_json::from_value).map_err(|cause| cause.to_string())
}

/// Checks a `RedriveAllowPolicy`, and returns it in canonical form.
pub(super) fn allow_policy(text: &str) -> Result<String> {
    if text.is_empty() {
        return Ok(String::new());
    }
    let invalid = |reason: &str| Fault::invalid(REDRIVE_ALLOW, quote(text), reason);
    let policy: AllowPolicy = from_object(text).map_err(|cause| invalid(&cause))?;
    let sources = if policy.redrive_permission == Permission::ByQueue { 1..=10 } else { 0..=0 };
    if !sources.contains(&policy.source_queue_arns.len()) {
        return Err(invalid("byQueue takes 1 to 10 sourceQueueArns, and the others take none"));
    }
    if !policy.source_queue_arns.iter().all(|arn| arn.starts_with("arn:") && arn.is_ascii()) {
        return Err(invalid("Each of the sourceQueueArns must be the ARN of a queue"));
    }
    Ok(json!(policy).to_string())
}

fn allows(target: &QueueConfig, source_arn: &String) -> bool {
    let policy = stored(target, REDRIVE_ALLOW).and_then(|text| serde_json::from_str(text).ok());
    policy.is_none_or(|policy: AllowPolicy| {
        policy.redrive_permission == Permission::AllowAll
            || policy.source_queue_arns.contains(source_arn)
    })
}

/// A `RedrivePolicy` that has been checked.
pub(super) enum Redriving {
    Off,
    /// The number of receives, and the library's name for the dead-letter queue.
    After(u32, String),
}

impl Redriving {
    pub(super) fn apply(&self, config: QueueConfig) -> QueueConfig {
        match (self, config.get_poison_policy()) {
            (Self::After(count, target), _) => config.dead_letter_after(*count, target),
            // Expired messages still need the dead-letter queue.
            (Self::Off, PoisonPolicy::DeadLetterAfter(_)) if config.get_dead_letter_expired() => {
                config.poison_policy(PoisonPolicy::Retry)
            }
            (Self::Off, PoisonPolicy::DeadLetterAfter(_)) => {
                config.poison_policy(PoisonPolicy::Retry).without_dead_letter_queue()
            }
            (Self::Off, _) => config,
        }
    }
}

impl Service {
    pub(super) fn redrive_policy(&self, config: &QueueConfig) -> Option<String> {
        let PoisonPolicy::DeadLetterAfter(count) = config.get_poison_policy() else { return None };
        let arn = self.arn(&public_name(config.get_dead_letter_queue()?, config.kind()));
        Some(json!({ "deadLetterTargetArn": arn, "maxReceiveCount": count }).to_string())
    }

    /// Checks a `RedrivePolicy`. `source` is the library's name for its queue, which may not exist.
    pub(super) async fn redriving(
        &self,
        source: &str,
        kind: QueueKind,
        text: &str,
    ) -> Result<Redriving> {
        if text.is_empty() {
            return Ok(Redriving::Off);
        }
        let invalid = |reason: &str| Fault::invalid(REDRIVE, quote(text), reason);
        let RedrivePolicy { dead_letter_target_arn: arn, max_receive_count: count } =
            from_object(text).map_err(|cause| invalid(&cause))?;
        let count = count.as_str().map_or_else(|| count.to_string().parse(), str::parse);
        let count = count.ok().filter(|count| (1..=1000).contains(count)).ok_or_else(|| {
            invalid("Invalid value for maxReceiveCount. Valid values are from 1 to 1000")
        })?;

        let source_arn = self.arn(&public_name(source, kind));
        if arn == source_arn {
            return Ok(Redriving::After(count, source.to_owned()));
        }
        let name = self.name_in_arn(&arn).ok_or_else(|| {
            invalid(&format!("deadLetterTargetArn must have the form {}", self.arn("NAME")))
        })?;
        let target = self.find(name).await?;
        let target = target.ok_or_else(|| invalid("Dead letter target does not exist"))?;
        if target.kind() != kind {
            return Err(invalid("Dead-letter queue must be same type of queue as the source"));
        }
        if !allows(&target.config().await?, &source_arn) {
            return Err(invalid("The RedriveAllowPolicy of the target does not allow this queue"));
        }
        Ok(Redriving::After(count, target.name().to_owned()))
    }

    /// The queues that have `target` as their dead-letter queue.
    pub(super) async fn sources_of(&self, target: &Queue) -> Result<Vec<Queue>> {
        let mut queues = self.queues_with_configs().await?;
        queues.retain(|(_, config)| config.get_dead_letter_queue() == Some(target.name()));
        Ok(queues.into_iter().map(|(queue, _)| queue).collect())
    }

    pub(super) async fn queues_with_configs(&self) -> laneq::Result<Vec<(Queue, QueueConfig)>> {
        let mut queues = Vec::new();
        for queue in self.broker.list_queues().await? {
            // The listing has just read the settings.
            match queue.assume_config().await {
                Err(laneq::Error::QueueDeleted) => {}
                assumed => queues.push((queue, assumed?.1)),
            }
        }
        Ok(queues)
    }
}
