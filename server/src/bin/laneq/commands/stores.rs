//! `laneq backup`, `verify` and `salvage`.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use laneq::blocking::Broker;
use laneq::{Gap, Verification};
use serde_json::{Value, json};

use crate::Run;
use crate::client::Client;
use crate::exit::{Exit, refused};
use crate::output::Output;
use crate::store::Access;

#[derive(Args)]
pub(crate) struct Backup {
    /// A new directory. For a server it is a name, inside the server's --backup-dir. By default
    /// that is in the data directory, so move the copy to another disk
    #[arg(value_name = "DIR|NAME")]
    directory: PathBuf,
}

impl Run for Backup {
    fn access(&self) -> Access {
        Access::Read
    }

    async fn run(self, client: &mut Client, output: &Output) -> Result<Exit> {
        let request = client.backup_to(&self.directory)?;
        let copy = client.call(request).await?;
        output.show(&copy, |copy| {
            format!("Copied the store to {:?}, and checked it.", copy.directory)
        })?;
        Ok(Exit::Done)
    }
}

#[derive(Args)]
pub(crate) struct Verify {
    /// A data directory or a backup
    directory: PathBuf,
    #[command(flatten)]
    output: Output,
}

impl Verify {
    pub(crate) fn run(self) -> Result<Exit> {
        let Self { directory, output } = self;
        let (mut damage, mut found) = (None, Verification::default());
        let text = match Broker::verify(&directory) {
            Ok(verification) => {
                found = verification;
                let state = if found.torn_tail.is_some() { "ends badly" } else { "is whole" };
                format!("The store in {directory:?} {state}: {found}")
            }
            Err(error) => {
                let laneq::Error::Damaged { file, offset, found, .. } = &error else {
                    return Err(refused(error));
                };
                let file = file.to_string_lossy();
                damage = Some(json!({ "file": file, "offset": offset, "found": found }));
                refused(error).to_string()
            }
        };
        let trimmed = Vec::from_iter(found.trimmed.iter().map(|file| file.to_string_lossy()));
        let torn_tail = found.torn_tail.as_ref().map(gap_json);
        let reply = json!({ "damage": damage, "torn_tail": torn_tail, "trimmed": trimmed });
        output.show(&reply, |_| text)?;
        Ok(if damage.is_none() && torn_tail.is_none() { Exit::Done } else { Exit::ProblemsFound })
    }
}

fn gap_json(gap: &Gap) -> Value {
    let end = Some(gap.bytes.end).filter(|&end| end != u64::MAX);
    json!({ "file": gap.file.to_string_lossy(), "start": gap.bytes.start, "end": end })
}

#[derive(Args)]
pub(crate) struct Salvage {
    /// The damaged directory, which is not changed
    from: PathBuf,
    /// A new directory
    to: PathBuf,
    #[command(flatten)]
    output: Output,
}

impl Salvage {
    pub(crate) fn run(self) -> Result<Exit> {
        let report = Broker::salvage(&self.from, &self.to).map_err(refused)?;
        let lost = report
            .lost
            .iter()
            .map(|lost| json!({ "queue": lost.queue, "sequence": lost.sequence }));
        let reply = json!({
            "saved": report.saved,
            "facts": report.facts,
            "lost": Vec::from_iter(lost),
            "gaps": Vec::from_iter(report.gaps.iter().map(gap_json)),
            "unaccounted_bytes": report.unaccounted_bytes,
            "unaccounted_messages": report.unaccounted_messages,
            "renamed": report.renamed,
        });
        self.output.show(&reply, |_| report.to_string())?;
        let is_whole = report.gaps.is_empty() && report.lost.is_empty();
        Ok(if is_whole { Exit::Done } else { Exit::ProblemsFound })
    }
}
