//! The two lists of queues, a page at a time.

use std::collections::BTreeSet;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use laneq::Queue;
use serde::{Deserialize, Serialize};

use super::actions::Operation;
use super::names::{kind_named, name_of};
use super::text::in_range;
use super::{Call, Fault, Result, quote};

const PAGE: u64 = 1000;

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(crate) struct ListQueues {
    queue_name_prefix: Option<String>,
    max_results: Option<i64>,
    next_token: Option<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
pub(crate) struct Page {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    queue_urls: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    next_token: Option<String>,
}

impl Operation for ListQueues {
    type Reply = Page;

    async fn perform(self, call: &Call<'_>) -> Result<Page> {
        let prefix = self.queue_name_prefix.unwrap_or_default();
        let mut queues = call.service.broker.list_queues().await?;
        queues.retain(|queue| name_of(queue).starts_with(&prefix));
        page(call, &queues, self.max_results, self.next_token)
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(crate) struct ListDeadLetterSourceQueues {
    queue_url: Option<String>,
    max_results: Option<i64>,
    next_token: Option<String>,
}

#[derive(Serialize)]
pub(crate) struct Sources {
    #[serde(rename = "queueUrls")]
    queue_urls: Vec<String>,
    #[serde(rename = "NextToken", skip_serializing_if = "Option::is_none")]
    next_token: Option<String>,
}

impl Operation for ListDeadLetterSourceQueues {
    type Reply = Sources;

    async fn perform(self, call: &Call<'_>) -> Result<Sources> {
        let sources = call.service.sources_of(&call.queue(self.queue_url).await?).await?;
        let Page { queue_urls, next_token } =
            page(call, &sources, self.max_results, self.next_token)?;
        Ok(Sources { queue_urls, next_token })
    }
}

/// A token holds the last name of its page, so creating or deleting queues does not shift later
/// pages.
fn page(
    call: &Call<'_>,
    queues: &[Queue],
    max: Option<i64>,
    token: Option<String>,
) -> Result<Page> {
    let max = in_range("MaxResults", max, 1..=PAGE)?;
    let after = token.filter(|token| !token.is_empty()).map(|token| name_in(&token)).transpose()?;
    let after = after.unwrap_or_default();
    let names = BTreeSet::from_iter(queues.iter().map(name_of).filter(|name| **name > *after));
    let page = Vec::from_iter(names.iter().take(max.unwrap_or(PAGE) as usize));
    let has_next = max.is_some() && page.len() < names.len();
    Ok(Page {
        next_token: page.last().filter(|_| has_next).map(|last| URL_SAFE_NO_PAD.encode(&***last)),
        queue_urls: page.into_iter().map(|name| call.url(name)).collect(),
    })
}

fn name_in(token: &str) -> Result<String> {
    let name = URL_SAFE_NO_PAD.decode(token).ok().and_then(|name| String::from_utf8(name).ok());
    name.filter(|name| kind_named(name).is_some()).ok_or_else(|| {
        Fault::invalid("NextToken", quote(token), "Pass the NextToken of the last reply unchanged")
    })
}
