//! `laneq pause`, `resume`, `retry`, `revoke`, `dead-letter`, `redrive` and `purge`.

use anyhow::Result;
use clap::Args;
use laneq_server::api::{self, Count, Operation};

use super::{no_messages, place};
use crate::Run;
use crate::client::Client;
use crate::exit::Exit;
use crate::output::{Confirmation, Output};
use crate::table::shorten;
use crate::units::{count, time};

async fn repair(
    client: &Client,
    output: &Output,
    operation: impl Operation<Reply = Count>,
    outcome: impl FnOnce(u64) -> String,
) -> Result<Exit> {
    output.show(&client.call(operation).await?, |reply| outcome(reply.count))?;
    Ok(Exit::Done)
}

#[derive(Args)]
struct Precondition {
    /// Only if the group still has this head version, as `laneq doctor` or `laneq groups --group`
    /// printed it. A message ID stands for that message under any lease
    #[arg(long, value_name = "VERSION", requires = "group")]
    if_head: Option<String>,
}

/// The head that the user is asked about, which is the only one that the repair may act on.
struct Seen {
    version: String,
    /// Describes the head in the confirmation prompt.
    description: String,
}

impl Precondition {
    /// The head that the flag names, or else the one that the group has now.
    async fn resolve(self, client: &Client, queue: &str, group: &str) -> Result<Seen> {
        if let Some(Err(invalid)) = self.if_head.as_deref().map(str::parse::<laneq::HeadVersion>) {
            return Err(crate::exit::refused(invalid));
        }
        let head = client.head(queue, group).await?;
        let is_other = |given: &String| ![&head.version, &head.id].contains(&given);
        if self.if_head.as_ref().is_some_and(is_other) {
            return Err(Exit::Failed.because(api::HEAD_CHANGED));
        }
        let receives = count(head.receive_count.into(), "time");
        let mut facts = vec![format!("received {receives}")];
        facts.extend(head.lease_age_seconds.map(|age| format!("in flight for {}", time(age))));
        facts.extend(head.last_error.map(|error| format!("last error {:?}", shorten(&error, 80))));
        Ok(Seen {
            description: format!("The head is message {} ({}).", head.id, facts.join(", ")),
            version: self.if_head.unwrap_or(head.version),
        })
    }
}

#[derive(Args)]
pub(crate) struct Pause {
    /// The queue
    queue: String,
    /// Only this group
    #[arg(long)]
    group: Option<String>,
}

impl Run for Pause {
    async fn run(self, client: &mut Client, output: &Output) -> Result<Exit> {
        let (place, Self { queue, group }) = (place(&self.queue, self.group.as_deref()), self);
        let is_empty = group.is_some() && client.depth(&queue, group.as_deref()).await? == 0;
        let note = if is_empty { " It has no messages yet." } else { "" };
        let outcome = |_| format!("Paused {place}.{note}");
        repair(client, output, api::Pause { queue, group }, outcome).await
    }
}

#[derive(Args)]
pub(crate) struct Resume {
    /// The queue
    queue: String,
    /// This group, if it is paused or held. A held head gets all its attempts anew
    #[arg(long)]
    group: Option<String>,
    /// Every held group
    #[arg(long, conflicts_with = "group")]
    held: bool,
    #[command(flatten)]
    precondition: Precondition,
}

impl Run for Resume {
    async fn run(self, client: &mut Client, output: &Output) -> Result<Exit> {
        let Self { queue, group, held, precondition: Precondition { if_head } } = self;
        client.require_group(&queue, group.as_deref()).await?;
        let (place, is_group) = (place(&queue, group.as_deref()), group.is_some());
        let request = api::Resume { queue, group, held, if_head };
        repair(client, output, request, |resumed| match resumed {
            _ if held => format!("Resumed {} of {place}.", count(resumed, "held group")),
            0 if is_group => format!("Nothing changed: {place} was neither paused nor held."),
            0 => format!(
                "Nothing changed: {place} was not paused. For its groups, use --group or --held."
            ),
            _ => format!("Resumed {place}."),
        })
        .await
    }
}

#[derive(Args)]
pub(crate) struct Retry {
    /// A FIFO queue
    queue: String,
    /// The group. Its head keeps its attempts, and messages that are scheduled keep their times
    #[arg(long)]
    group: String,
}

impl Run for Retry {
    async fn run(self, client: &mut Client, output: &Output) -> Result<Exit> {
        let Self { queue, group } = self;
        let found = client.group(&queue, &group).await?.ok_or_else(|| no_messages(&group))?;
        let place = place(&queue, Some(&group));
        let is_stopped = matches!(found.state.as_str(), "held" | "paused");
        let note = if is_stopped { " The group waits for `laneq resume`." } else { "" };
        repair(client, output, api::Retry { queue, group }, |retried| match retried {
            0 => format!("Nothing changed: the head of {place} has no backoff or delay.{note}"),
            _ => format!("Ended the wait of the head of {place}.{note}"),
        })
        .await
    }
}

#[derive(Args)]
pub(crate) struct OneGroup {
    /// A FIFO queue
    queue: String,
    /// The group
    #[arg(long)]
    group: String,
    #[command(flatten)]
    precondition: Precondition,
    #[command(flatten)]
    confirmation: Confirmation,
}

#[derive(Args)]
pub(crate) struct Revoke {
    #[command(flatten)]
    of: OneGroup,
}

impl Run for Revoke {
    async fn run(self, client: &mut Client, output: &Output) -> Result<Exit> {
        let OneGroup { queue, group, precondition, confirmation } = self.of;
        let place = place(&queue, Some(&group));
        let is_idle = |group: api::Group| group.in_flight == 0;
        if precondition.if_head.is_none()
            && client.group(&queue, &group).await?.is_some_and(is_idle)
        {
            output
                .show(&Count { count: 0 }, |_| format!("Nothing changed: {place} has no lease."))?;
            return Ok(Exit::Done);
        }
        let Seen { version, description } = precondition.resolve(client, &queue, &group).await?;
        let risk = "If their consumer is still at work, that work runs twice.";
        let question = format!("Revoke the leases in {place}? {description} {risk}");
        confirmation.ask(&client.place, async || Ok(question)).await?;
        let outcome = |leases| format!("Revoked {}.", count(leases, "lease"));
        repair(client, output, api::Revoke { queue, group, if_head: Some(version) }, outcome).await
    }
}

#[derive(Args)]
pub(crate) struct DeadLetter {
    #[command(flatten)]
    of: OneGroup,
}

impl Run for DeadLetter {
    async fn run(self, client: &mut Client, output: &Output) -> Result<Exit> {
        let OneGroup { queue, group, precondition, confirmation } = self.of;
        let place = place(&queue, Some(&group));
        let Seen { version, description } = precondition.resolve(client, &queue, &group).await?;
        if client.call(api::GetSettings { queue: queue.clone() }).await?.dead_letter_queue.is_none()
        {
            return Err(Exit::Usage.because(format!(
                "{queue:?} has no dead-letter queue; name one with `laneq configure \
                 --dead-letter-queue`, or use `laneq purge --head`"
            )));
        }
        let risk = "The rest of the group goes on without it.";
        let question = format!("Dead-letter the head of {place}? {description} {risk}");
        confirmation.ask(&client.place, async || Ok(question)).await?;
        let outcome = |_| format!("Moved the head of {place} to the dead-letter queue.");
        let request = api::DeadLetterHead { queue, group, if_head: Some(version) };
        repair(client, output, request, outcome).await
    }
}

#[derive(Args)]
pub(crate) struct Redrive {
    /// The dead-letter queue
    queue: String,
    /// Only this group
    #[arg(long)]
    group: Option<String>,
    /// To this queue, in place of each message's source
    #[arg(long, value_name = "QUEUE")]
    to: Option<String>,
    /// The most messages to move
    #[arg(long, short = 'n')]
    limit: Option<u64>,
    #[command(flatten)]
    confirmation: Confirmation,
}

impl Run for Redrive {
    async fn run(self, client: &mut Client, output: &Output) -> Result<Exit> {
        let Self { queue, group, to, limit, confirmation } = self;
        // On a standard queue a group is only a label, which cannot be looked up.
        if client.has_groups(&queue).await? {
            client.require_group(&queue, group.as_deref()).await?;
        }
        let target = to.as_ref().map_or("back to the source".to_owned(), |to| format!("to {to:?}"));
        let question = async || {
            let most = client.depth(&queue, group.as_deref()).await?.min(limit.unwrap_or(u64::MAX));
            let (most, place) = (count(most, "message"), place(&queue, group.as_deref()));
            Ok(format!("Move up to {most} from {place} {target}? Each joins the end of its group."))
        };
        confirmation.ask(&client.place, question).await?;
        let outcome = |moved| format!("Moved {} {target}.", count(moved, "message"));
        repair(client, output, api::Redrive { queue, group, to, limit }, outcome).await
    }
}

#[derive(Args)]
#[command(mut_arg("if_head", |flag| flag.requires("head")))]
pub(crate) struct Purge {
    /// The queue
    queue: String,
    /// Only this group
    #[arg(long)]
    group: Option<String>,
    /// Only the first message of that group
    #[arg(long, requires = "group")]
    head: bool,
    #[command(flatten)]
    precondition: Precondition,
    /// Empty the deduplication window too, so that the same IDs can be sent again
    #[arg(long, conflicts_with = "group")]
    forget_keys: bool,
    #[command(flatten)]
    confirmation: Confirmation,
}

impl Run for Purge {
    async fn run(self, client: &mut Client, output: &Output) -> Result<Exit> {
        let Self { queue, group, head, precondition, forget_keys, confirmation } = self;
        let place = place(&queue, group.as_deref());
        let seen = match group.as_ref().filter(|_| head) {
            Some(group) => Some(precondition.resolve(client, &queue, group).await?),
            None => client.require_group(&queue, group.as_deref()).await.map(|()| None)?,
        };
        let question = async || {
            if let Some(Seen { description, .. }) = &seen {
                return Ok(format!("Remove the head from {place} for good? {description}"));
            }
            let more = if forget_keys {
                ", and its deduplication IDs,"
            } else if group.is_some() && client.figures(&queue).await?.stats.scheduled > 0 {
                ", and any that are scheduled to join it,"
            } else {
                ""
            };
            let depth = client.depth(&queue, group.as_deref()).await?;
            Ok(format!("Remove {} from {place}{more} for good?", count(depth, "message")))
        };
        confirmation.ask(&client.place, question).await?;
        let outcome = |purged| format!("Removed {} from {place}.", count(purged, "message"));
        let if_head = seen.map(|seen| seen.version);
        let request = api::Purge { queue, all: group.is_none(), group, head, if_head, forget_keys };
        repair(client, output, request, outcome).await
    }
}
