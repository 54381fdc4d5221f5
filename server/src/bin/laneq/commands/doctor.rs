//! `laneq doctor`.

use anyhow::Result;
use clap::Args;
use laneq_server::api::{self, Finding};
use serde::Serialize;

use crate::Run;
use crate::client::Client;
use crate::exit::Exit;
use crate::output::{Output, escape};
use crate::store::Access;
use crate::units::count;

const WIDTH: usize = 96;

#[derive(Args)]
pub(crate) struct Doctor {
    /// Only this queue, and what waits in its dead-letter queue
    queue: Option<String>,
}

#[derive(Serialize)]
struct Diagnosis {
    findings: Vec<Finding>,
}

impl Run for Doctor {
    fn access(&self) -> Access {
        Access::Read
    }

    async fn run(self, client: &mut Client, output: &Output) -> Result<Exit> {
        let report = client.call(api::GetReport { queue: self.queue, recent: false }).await?;
        let diagnosis = Diagnosis { findings: report.findings };
        let queues = count(report.queues.len() as u64, "queue");
        output.show(&diagnosis, |Diagnosis { findings }| {
            let described = findings.iter().map(|finding| describe(finding, &client.flags));
            match findings.len() as u64 {
                0 => format!("Nothing is wrong with {queues}."),
                some => format!(
                    "{}{} in {queues}.",
                    String::from_iter(described),
                    count(some, "problem")
                ),
            }
        })?;
        Ok(if diagnosis.findings.is_empty() { Exit::Done } else { Exit::ProblemsFound })
    }
}

fn describe(finding: &Finding, flags: &[String]) -> String {
    let place = finding.queue.as_deref().map_or("The store".to_owned(), escape);
    let command = command(finding, flags).map_or(String::new(), |line| format!("  $ {line}\n"));
    let (problem, remedy) = (wrap(&finding.problem), wrap(&finding.remedy));
    format!("{place}: {}\n{problem}{remedy}{command}\n", finding.kind.replace('_', " "))
}

fn wrap(text: &str) -> String {
    let mut lines = vec![" ".to_owned()];
    for word in escape(text).split(' ') {
        match lines.last_mut().filter(|line| line.chars().count() + word.chars().count() < WIDTH) {
            Some(line) => *line += &format!(" {word}"),
            None => lines.push(format!("  {word}")),
        }
    }
    lines.join("\n") + "\n"
}

/// Returns the command to suggest for a finding, or `None` if there is none, or if a name would not
/// survive being printed and pasted.
fn command(finding: &Finding, flags: &[String]) -> Option<String> {
    let group = finding.group.as_ref().map(|group| format!("--group={group}"));
    let timeout = finding.suggested_timeout_seconds.map(|s| format!("--visibility-timeout={s}s"));
    let (verb, option) = match finding.kind.as_str() {
        "held_group" => ("resume", group.or(Some("--held".to_owned()))),
        "paused" => ("resume", group),
        "slow_work" => ("configure", Some(timeout?)),
        "dead_letters" => ("redrive", None),
        "long_lease" => ("revoke", Some(group?)),
        "tenant_limited" => {
            ("tenant", Some(finding.tenant.clone().filter(|name| !name.starts_with('-'))?))
        }
        "failing_group" | "hot_group" => ("peek", group),
        "backlog_near_limit" | "window_near_limit" | "falling_behind" | "retention_drops" => {
            ("stats", None)
        }
        _ => return None,
    };
    // The command may be pasted long after the doctor looked.
    let head = finding.head_version.as_ref().filter(|_| matches!(verb, "resume" | "revoke"));
    let if_head = head.map(|version| format!("--if-head={version}"));
    let queue = finding.queue.as_deref().filter(|name| !name.starts_with('-'))?;
    let words =
        ["laneq", verb, queue].into_iter().chain(option.as_deref()).chain(if_head.as_deref());
    let quoted = words.chain(flags.iter().map(String::as_str)).map(|word| {
        // Only the value of `--flag=value` needs quotes.
        let (flag, value) =
            word.split_at(word.find('=').filter(|_| word.starts_with("--")).map_or(0, |at| at + 1));
        Some(format!("{flag}{}", shlex::try_quote(value).ok()?))
    });
    Some(quoted.collect::<Option<Vec<_>>>()?.join(" ")).filter(|line| escape(line) == *line)
}
