//! `laneq send`.

use anyhow::Result;
use clap::Args;
use laneq_server::api::{self, Entry};

use crate::Run;
use crate::client::Client;
use crate::exit::{self, Exit};
use crate::output::Output;

#[derive(Args)]
pub(crate) struct Options {
    /// The queue
    queue: String,
    /// The body
    body: String,
    /// The group within which it keeps its order
    #[arg(long)]
    group: Option<String>,
    /// Drop it if this ID was sent inside the queue's window
    #[arg(long, value_name = "ID")]
    dedup_id: Option<String>,
}

impl Run for Options {
    async fn run(self, client: &mut Client, output: &Output) -> Result<Exit> {
        let Self { queue, body, group, dedup_id } = self;
        let message = api::Outgoing { body: Some(body), group, dedup_id, ..Default::default() };
        for entry in client.call(api::Send { queue, messages: vec![message] }).await?.results {
            match entry {
                Entry::Done(sent) => output.show(&sent, |sent| format!("Sent {}.", sent.id))?,
                Entry::Refused(refusal) => return Err(exit::refused(refusal.error)),
            }
        }
        Ok(Exit::Done)
    }
}
