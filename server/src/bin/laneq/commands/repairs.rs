//! `laneq pause`, `resume`, `revoke`, `dead-letter`, `redrive` and `purge`.

use anyhow::Result;
use clap::Args;
use laneq_server::api::{self, Count, Operation};

use super::place;
use crate::Run;
use crate::client::Client;
use crate::exit::Exit;
use crate::output::{Consent, Output};
use crate::units::count;

async fn repair(
    (client, output): (&Client, &Output),
    operation: impl Operation<Reply = Count>,
    outcome: impl FnOnce(u64) -> String,
) -> Result<Exit> {
    output.show(&client.call(operation).await?, |reply| outcome(reply.count))?;
    Ok(Exit::Done)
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
        repair((client, output), api::Pause { queue, group }, outcome).await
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
}

impl Run for Resume {
    async fn run(self, client: &mut Client, output: &Output) -> Result<Exit> {
        let Self { queue, group, held } = self;
        client.require_group(&queue, group.as_deref()).await?;
        let (place, is_group) = (place(&queue, group.as_deref()), group.is_some());
        repair((client, output), api::Resume { queue, group, held }, |resumed| match resumed {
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
pub(crate) struct OneGroup {
    /// A FIFO queue
    queue: String,
    /// The group
    #[arg(long)]
    group: String,
    #[command(flatten)]
    consent: Consent,
}

#[derive(Args)]
pub(crate) struct Revoke {
    #[command(flatten)]
    of: OneGroup,
}

impl Run for Revoke {
    async fn run(self, client: &mut Client, output: &Output) -> Result<Exit> {
        let OneGroup { queue, group, consent } = self.of;
        let place = place(&queue, Some(&group));
        client.require_group(&queue, Some(&group)).await?;
        let risk = "If their consumer is still at work, that work runs twice.";
        consent
            .ask(&client.place, async || Ok(format!("Revoke the leases in {place}? {risk}")))
            .await?;
        let outcome = |leases| format!("Revoked {}.", count(leases, "lease"));
        repair((client, output), api::Revoke { queue, group }, outcome).await
    }
}

#[derive(Args)]
pub(crate) struct DeadLetter {
    #[command(flatten)]
    of: OneGroup,
}

impl Run for DeadLetter {
    async fn run(self, client: &mut Client, output: &Output) -> Result<Exit> {
        let OneGroup { queue, group, consent } = self.of;
        let place = place(&queue, Some(&group));
        let head_id = Some(client.head(&queue, &group).await?);
        if client.call(api::GetSettings { queue: queue.clone() }).await?.dead_letter_queue.is_none()
        {
            return Err(Exit::Usage.because(format!(
                "{queue:?} has no dead-letter queue; name one with `laneq configure \
                 --dead-letter-queue`, or use `laneq purge --head`"
            )));
        }
        let risk = "The rest of the group goes on without it.";
        consent
            .ask(&client.place, async || Ok(format!("Dead-letter the head of {place}? {risk}")))
            .await?;
        let outcome = |_| format!("Moved the head of {place} to the dead-letter queue.");
        repair((client, output), api::DeadLetterHead { queue, group, head_id }, outcome).await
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
    consent: Consent,
}

impl Run for Redrive {
    async fn run(self, client: &mut Client, output: &Output) -> Result<Exit> {
        let Self { queue, group, to, limit, consent } = self;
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
        consent.ask(&client.place, question).await?;
        let outcome = |moved| format!("Moved {} {target}.", count(moved, "message"));
        repair((client, output), api::Redrive { queue, group, to, limit }, outcome).await
    }
}

#[derive(Args)]
pub(crate) struct Purge {
    /// The queue
    queue: String,
    /// Only this group
    #[arg(long)]
    group: Option<String>,
    /// Only the first message of that group
    #[arg(long, requires = "group")]
    head: bool,
    /// Empty the deduplication window too, so that the same IDs can be sent again
    #[arg(long, conflicts_with = "group")]
    forget_keys: bool,
    #[command(flatten)]
    consent: Consent,
}

impl Run for Purge {
    async fn run(self, client: &mut Client, output: &Output) -> Result<Exit> {
        let Self { queue, group, head, forget_keys, consent } = self;
        let place = place(&queue, group.as_deref());
        let head_id = match group.as_ref().filter(|_| head) {
            Some(group) => Some(client.head(&queue, group).await?),
            None => client.require_group(&queue, group.as_deref()).await.map(|()| None)?,
        };
        let question = async || {
            let keys = if forget_keys { ", and its deduplication IDs," } else { "" };
            let depth = client.depth(&queue, group.as_deref()).await?;
            let what = if head { "the head".to_owned() } else { count(depth, "message") };
            Ok(format!("Remove {what} from {place}{keys} for good?"))
        };
        consent.ask(&client.place, question).await?;
        let outcome = |purged| format!("Removed {} from {place}.", count(purged, "message"));
        let request = api::Purge { queue, all: group.is_none(), group, head, head_id, forget_keys };
        repair((client, output), request, outcome).await
    }
}
