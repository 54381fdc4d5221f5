//! `laneq peek`, `receive`, `ack` and `nack`.

use std::time::Instant;

use anyhow::Result;
use clap::Args;
use laneq_server::api::{self, Entry, Message};

use crate::Run;
use crate::client::Client;
use crate::exit::{self, Exit};
use crate::output::{Output, escape, note};
use crate::store::Access;
use crate::table::shorten;
use crate::units::{bytes, count, seconds};

/// How much of a body is shown as text. `--json` gives all of it.
const BODY_CHARACTERS: usize = 1000;

pub(super) fn show(messages: &[Message], output: &Output) -> Result<()> {
    messages.iter().try_for_each(|message| output.show(message, describe))
}

fn describe(message: &Message) -> String {
    let Message { sequence, state, sent_at, body, body_bytes, .. } = message;
    let mut facts = vec![format!("#{sequence}"), state.replace('_', " ")];
    facts.extend(message.group.as_ref().map(|group| format!("group {group:?}")));
    facts.extend(message.tenant.as_ref().map(|tenant| format!("tenant {tenant:?}")));
    facts.extend(message.dedup_id.as_ref().map(|id| format!("dedup ID {id:?}")));
    facts.push(format!("sent {sent_at:.0}"));
    facts.extend(message.acked_at.map(|acked_at| format!("acked {acked_at:.0}")));
    let receives = message.receive_count.filter(|&receives| receives > 0);
    facts.extend(receives.map(|receives| format!("received {}", count(receives.into(), "time"))));

    let (label, text) = match &body.body {
        Some(text) => ("body", text.as_str()),
        None => ("base64", body.body_base64.as_deref().unwrap_or_default()),
    };
    let start = shorten(text, BODY_CHARACTERS);
    let size = if start == text { String::new() } else { format!(" ({})", bytes(*body_bytes)) };
    let mut lines = vec![(label, start + &size), ("ID", message.id.clone())];
    let attributes = message.attributes.iter();
    lines.extend(
        attributes.map(|(name, value)| ("attribute", shorten(&format!("{name} = {value}"), 200))),
    );
    lines.extend(message.last_error.clone().map(|error| ("last error", error)));
    lines.extend(message.dead_letter.as_ref().map(|letter| {
        let reason = letter.reason.as_deref().unwrap_or("no reason was given");
        ("dead letter", format!("from {:?} at {:.0}: {reason}", letter.source, letter.moved_at))
    }));
    lines.extend(message.receipt.clone().map(|receipt| ("receipt", receipt)));
    layout(&facts, lines)
}

/// Lays a message out as one line of facts, and a line for each text with its label.
pub(super) fn layout<'a>(
    facts: &[String],
    lines: impl IntoIterator<Item = (&'a str, String)>,
) -> String {
    let lines =
        lines.into_iter().map(|(label, text)| format!("\n  {label:<11}  {}", escape(&text)));
    facts.join("  ") + &String::from_iter(lines)
}

#[derive(Args)]
pub(crate) struct Peek {
    /// The queue
    queue: String,
    /// Only this group
    #[arg(long)]
    group: Option<String>,
    /// The most messages to show, the oldest first
    #[arg(long, short = 'n', default_value_t = 10, value_parser = clap::value_parser!(u64).range(1..))]
    limit: u64,
    /// Only messages with a higher sequence number
    #[arg(long, value_name = "SEQUENCE", default_value_t = 0, hide_default_value = true)]
    after: u64,
}

fn next_page(left: u64) -> Option<usize> {
    Some(left.min(api::PAGE as u64) as usize)
}

impl Run for Peek {
    fn access(&self) -> Access {
        Access::Read
    }

    async fn run(self, client: &mut Client, output: &Output) -> Result<Exit> {
        let Self { queue, group, limit, after } = self;
        // More is fetched than is shown, so that `describe` can tell that a body was cut.
        let max_body_bytes = (!output.json).then_some(8 * BODY_CHARACTERS);
        let mut request = api::Peek { queue, group, after, limit: None, max_body_bytes };
        let mut shown = 0;
        while shown < limit {
            request.limit = next_page(limit - shown);
            let page = client.call(request.clone()).await?.messages;
            let Some(last) = page.last() else { break };
            (request.after, shown) = (last.sequence, shown + page.len() as u64);
            show(&page, output)?;
        }
        if shown == 0 && !output.json {
            note("No messages.");
        }
        Ok(Exit::Done)
    }
}

#[derive(Args)]
pub(crate) struct Receive {
    /// The queue
    queue: String,
    /// Ack each message once it is printed. Without this it stays in flight, and blocks its group
    #[arg(long)]
    ack: bool,
    /// The most messages to receive
    #[arg(long, short = 'n', default_value_t = 1, value_parser = clap::value_parser!(u64).range(1..))]
    limit: u64,
    /// Wait this long for the next message, such as 30s
    #[arg(long, value_name = "TIME", value_parser = seconds, default_value = "0s")]
    wait: f64,
    /// The length of the leases, in place of the queue's
    #[arg(long, value_name = "TIME", value_parser = seconds)]
    visibility_timeout: Option<f64>,
}

impl Run for Receive {
    async fn run(self, client: &mut Client, output: &Output) -> Result<Exit> {
        let (mut received, mut waiting_since) = (0, Instant::now());
        while received < self.limit {
            let wait = self.wait - waiting_since.elapsed().as_secs_f64();
            let request = api::Receive {
                queue: self.queue.clone(),
                limit: next_page(self.limit - received),
                wait_seconds: wait.clamp(0.0, api::WAIT_SECONDS),
                visibility_timeout_seconds: self.visibility_timeout,
            };
            let mut page = client.call(request).await?.messages;
            if page.is_empty() && wait <= api::WAIT_SECONDS {
                break;
            } else if !page.is_empty() {
                self.print_and_ack(&mut page, client, output).await?;
                (received, waiting_since) = (received + page.len() as u64, Instant::now());
            }
        }
        if received == 0 && !output.json {
            note("No message is ready.");
        }
        Ok(Exit::Done)
    }
}

impl Receive {
    async fn print_and_ack(
        &self,
        page: &mut [Message],
        client: &Client,
        output: &Output,
    ) -> Result<()> {
        if !self.ack {
            return show(page, output);
        }
        let receipts = page.iter_mut().filter_map(|message| message.receipt.take()).collect();
        // The messages are printed before the ack, so that one that could not be printed is not
        // lost.
        show(page, output)?;
        settled(client.call(api::Ack { queue: self.queue.clone(), receipts }).await?).map(drop)
    }
}

/// Prints all refusals but the last, and returns the last as the error.
fn settled(reply: api::Settled) -> Result<api::Count> {
    let (all, mut refusals) = (reply.results.len(), Vec::new());
    for (number, entry) in (1..).zip(reply.results) {
        if let Entry::Refused(refusal) = entry {
            refusals
                .push(exit::refused(refusal.error).context(format!("receipt {number} of {all}")));
        }
    }
    let Some(last) = refusals.pop() else { return Ok(api::Count { count: all as u64 }) };
    refusals.iter().for_each(|refusal| note(&format!("error: {}", exit::with_causes(refusal))));
    Err(last)
}

#[derive(Args)]
pub(crate) struct Ack {
    /// The queue
    queue: String,
    /// As `laneq receive` printed them
    #[arg(required = true)]
    receipts: Vec<String>,
}

impl Run for Ack {
    async fn run(self, client: &mut Client, output: &Output) -> Result<Exit> {
        let Self { queue, receipts } = self;
        let acked = settled(client.call(api::Ack { queue, receipts }).await?)?;
        output.show(&acked, |acked| format!("Acked {}.", count(acked.count, "message")))?;
        Ok(Exit::Done)
    }
}

#[derive(Args)]
pub(crate) struct Nack {
    #[command(flatten)]
    messages: Ack,
    /// Offer them again only after this time, such as 30s
    #[arg(long, value_name = "TIME", value_parser = seconds, default_value = "0s")]
    delay: f64,
    /// Why they failed
    #[arg(long)]
    reason: Option<String>,
}

impl Run for Nack {
    async fn run(self, client: &mut Client, output: &Output) -> Result<Exit> {
        let Self { messages: Ack { queue, receipts }, delay: delay_seconds, reason } = self;
        let nacked =
            settled(client.call(api::Nack { queue, receipts, delay_seconds, reason }).await?)?;
        output.show(&nacked, |nacked| format!("Nacked {}.", count(nacked.count, "message")))?;
        Ok(Exit::Done)
    }
}
