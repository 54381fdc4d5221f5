//! A queue's tags, which are labels in its config.

use laneq::QueueConfig;
use serde::{Deserialize, Serialize};

use super::actions::Operation;
use super::text::{first_forbidden, replace_forbidden};
use super::{Call, Code, Fault, Result, TextMap, quote};
use crate::config::update_config;

const PREFIX: &str = "sqs.tag.";
/// SQS advises 50, and has no limit.
const TAGS: usize = 500;

pub(super) fn add(mut config: QueueConfig, tags: &TextMap) -> Result<QueueConfig> {
    let fits = |text: &str, most| text.chars().count() <= most && first_forbidden(text).is_none();
    for (key, value) in tags {
        if key.is_empty() || !fits(key, 128) || !fits(value, 256) {
            let reason = "A key has 1 to 128 characters and a value up to 256, none of them control \
                          characters";
            return Err(Fault::invalid("Tags", quote(key), reason));
        }
        config = config.label(format!("{PREFIX}{key}"), value);
    }
    if of(&config).count() > TAGS {
        let cause = format!("Too many tags. A queue can have {TAGS}, so remove some.");
        return Err(Code::InvalidParameterValue.fault(cause));
    }
    Ok(config)
}

fn of(config: &QueueConfig) -> impl Iterator<Item = (&str, &str)> {
    config.labels().filter_map(|(name, value)| Some((name.strip_prefix(PREFIX)?, value)))
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(crate) struct TagQueue {
    queue_url: Option<String>,
    tags: Option<TextMap>,
}

impl Operation for TagQueue {
    type Reply = ();

    async fn perform(self, call: &Call<'_>) -> Result<()> {
        let queue = call.queue(self.queue_url).await?;
        let tags = self.tags.filter(|tags| !tags.is_empty()).ok_or(Fault::missing("Tags"))?;
        update_config(&queue, |config| add(config, &tags)).await
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(crate) struct UntagQueue {
    queue_url: Option<String>,
    tag_keys: Option<Vec<String>>,
}

impl Operation for UntagQueue {
    type Reply = ();

    async fn perform(self, call: &Call<'_>) -> Result<()> {
        let queue = call.queue(self.queue_url).await?;
        let keys =
            self.tag_keys.filter(|keys| !keys.is_empty()).ok_or(Fault::missing("TagKeys"))?;
        let remove = |config: QueueConfig, key| config.without_label(format!("{PREFIX}{key}"));
        update_config(&queue, |config| Ok(keys.iter().fold(config, remove))).await
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(crate) struct ListQueueTags {
    queue_url: Option<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
pub(crate) struct Tagged {
    #[serde(skip_serializing_if = "TextMap::is_empty")]
    tags: TextMap,
}

impl Operation for ListQueueTags {
    type Reply = Tagged;

    async fn perform(self, call: &Call<'_>) -> Result<Tagged> {
        let config = call.queue(self.queue_url).await?.config().await?;
        let text = |text| replace_forbidden(text).into_owned();
        Ok(Tagged { tags: of(&config).map(|(key, value)| (text(key), text(value))).collect() })
    }
}
