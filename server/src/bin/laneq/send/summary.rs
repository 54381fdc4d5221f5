//! What became of a file, and what to do next.

use std::fmt;

use serde::Serialize;

use super::check::{CheckReport, RowWarning};
use super::input::{Syntax, excerpt};
use super::upload::{Counts, Stop};
use crate::exit::Exit;
use crate::output::escape;
use crate::units::count;

#[derive(Serialize)]
pub struct Summary {
    #[serde(flatten)]
    pub counts: Counts,
    #[serde(flatten)]
    pub report: CheckReport,
    pub stopped: Option<Stop>,
}

impl Summary {
    pub fn new(report: CheckReport) -> Self {
        Self { counts: Counts::default(), report, stopped: None }
    }

    pub fn exit(&self) -> Exit {
        match &self.stopped {
            Some(stop) => stop.exit,
            None if self.report.bad_rows > 0 => Exit::ProblemsFound,
            None => Exit::Done,
        }
    }

    pub fn list_bad_rows(&self) -> Option<String> {
        let shown = &self.report.first_bad_rows;
        let more = self.report.bad_rows - shown.len() as u64;
        let lines = shown.iter().map(|row| format!("line {}: {}\n", row.line, row.problem));
        let rest = (more > 0).then(|| format!("and {}", count(more, "more bad row")));
        (!shown.is_empty()).then(|| lines.chain(rest).collect())
    }

    /// What to do, if good rows are left.
    pub fn advice(&self, syntax: Syntax) -> Option<String> {
        match &self.stopped {
            Some(stop) => Some(how_to_go_on(stop, syntax)),
            None if self.counts.sent + self.counts.duplicates < self.report.good_rows => Some(
                "error: nothing was sent, because later rows would overtake the bad ones; mend \
                 those, or give --skip-bad-rows"
                    .into(),
            ),
            None => None,
        }
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { counts: Counts { sent, duplicates }, report, .. } = self;
        let rows = count(report.good_rows + report.bad_rows, "row");
        let (dropped, bad) = (count(*duplicates, "duplicate"), count(report.bad_rows, "bad row"));
        writeln!(f, "Sent {sent} of {rows}: {dropped}, {bad}.")?;
        let columns = [
            ("Groups", &report.group_column),
            ("Deduplication IDs", &report.dedup_id_column),
            ("Tenants", &report.tenant_column),
        ];
        // No column name was recognised, so the supposed header may have been a row of data.
        if let Some(line) = report.header_line
            && columns.iter().all(|(_, name)| name.is_none())
        {
            writeln!(f, "Line {line} was taken as the header, and not sent.")?;
        }
        for (values, name) in columns {
            if let Some(name) = name {
                writeln!(f, "{values} come from {}.", excerpt(name))?;
            }
        }
        for (RowWarning { count, first_line }, kind) in [
            (&report.rows_without_id, "Rows without an ID"),
            (&report.rows_of_several_lines, "Rows with a line break inside quotes"),
        ] {
            if let Some(line) = first_line {
                writeln!(f, "{kind}: {count}, the first in line {line}.")?;
            }
        }
        Ok(())
    }
}

fn how_to_go_on(stop: &Stop, syntax: Syntax) -> String {
    let mut text = vec![format!("error: {}", escape(&stop.reason))];
    text.extend(stop.overtaken_line.map(|line| {
        format!("Line {line} was refused, but later rows of its group were sent ahead of it.")
    }));
    let uncertain = stop.uncertain_lines.iter();
    text.extend(uncertain.map(|lines| format!("Lines {lines} may or may not have been sent.")));
    text.extend(stop.unsent_lines.iter().map(|lines| format!("Lines {lines} were not sent.")));
    text.push("Any other good rows were sent.".into());

    let format = if matches!(syntax, Syntax::JsonLines) { "jsonl" } else { "csv" };
    text.extend(stop.saved_input.iter().map(|path| {
        format!("The input is saved: go on with --file {path:?} --format {format}, then delete it.")
    }));
    let all = format!("run the command again with --lines {}", stop.remaining_lines);
    text.push(match (&stop.uncertain_lines, &stop.unsent_lines) {
        (None, _) => format!("To go on, {all}"),
        _ if stop.safe_to_repeat => {
            format!("Inside its deduplication window the queue drops repeats, so {all}")
        }
        (_, rest) => {
            let otherwise = rest.as_ref().map(|lines| format!("give --lines {lines}"));
            format!(
                "The queue cannot tell a repeat of those rows, so look for them with `laneq peek`. \
                 Unless it was full, it took all or none.\nIf none, {all}\nIf all, {}",
                otherwise.as_deref().unwrap_or("nothing is left to send"),
            )
        }
    });
    text.join("\n")
}
