//! `laneq replay`.

use std::pin::pin;

use anyhow::{Result, ensure};
use clap::Args;
use jiff::Timestamp;
use laneq_server::api;

use super::messages::show;
use super::place;
use crate::Run;
use crate::client::Client;
use crate::exit::Exit;
use crate::output::{Confirmation, Output, note};
use crate::store::Access;
use crate::units::{count, moment};

#[derive(Args)]
pub(crate) struct Replay {
    /// A queue that keeps a history (--keep-history)
    queue: String,
    /// Send them to this queue, which may be the same, as new messages. It waits for room there
    #[arg(long, value_name = "QUEUE")]
    to: Option<String>,
    /// Only this group
    #[arg(long)]
    group: Option<String>,
    /// Only what was acked at or after this time, such as 2026-03-01T09:00:00Z, or 2h for that long ago
    #[arg(long, value_name = "TIME", value_parser = moment)]
    since: Option<Timestamp>,
    /// Only what was acked before this time
    #[arg(long, value_name = "TIME", value_parser = moment)]
    until: Option<Timestamp>,
    /// Only messages with a higher sequence number
    #[arg(long, value_name = "SEQUENCE", default_value_t = 0, hide_default_value = true)]
    after: u64,
    #[command(flatten)]
    confirmation: Confirmation,
}

impl Run for Replay {
    fn access(&self) -> Access {
        if self.to.is_some() { Access::Write } else { Access::Read }
    }

    async fn run(self, client: &mut Client, output: &Output) -> Result<Exit> {
        let Self { queue, to, group, since, until, after, confirmation } = self;
        let range = api::Range { group, since, until, after };
        let Some(to) = to else { return list(queue, range, client, output).await };
        let from = place(&queue, range.group.as_deref());
        let question =
            format!("Send the acked messages of {from} to {to:?}, to be worked on again?");
        confirmation.ask(&client.place, async || Ok(question)).await?;
        let mut replay = pin!(client.call(api::Replay { queue, range, to: to.clone() }));
        let sent = tokio::select! {
            sent = &mut replay => sent?,
            _ = tokio::signal::ctrl_c() => {
                ensure!(client.interrupt().await, "the server goes on, and logs how the replay ends");
                replay.await?
            }
        };
        output.show(&sent, |sent| format!("Sent {} to {to:?}.", count(sent.count, "message")))?;
        Ok(Exit::Done)
    }
}

async fn list(queue: String, range: api::Range, client: &Client, output: &Output) -> Result<Exit> {
    let mut request = api::History { queue, range, limit: Some(api::BATCH) };
    let first = request.range.after;
    loop {
        let page = client.call(request.clone()).await?.messages;
        let Some(last) = page.last() else { break };
        request.range.after = last.sequence;
        show(&page, output)?;
    }
    if request.range.after == first && !output.json {
        note("No acked messages.");
    }
    Ok(Exit::Done)
}
