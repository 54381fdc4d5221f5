//! The flags of `laneq send`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Result, bail, ensure};
use clap::{ArgGroup, Args, ValueEnum};
use jiff::Timestamp;
use laneq::limits;
use laneq_server::api::Outgoing;

use super::input::{Columns, Pick, Syntax, excerpt};
use super::line_set::LineSet;
use crate::units;

#[derive(Args)]
#[group(skip)]
#[command(group = ArgGroup::new("what").args(["body", "file"]).required(true))]
#[command(override_usage = "laneq send [OPTIONS] <QUEUE> <BODY|--file <FILE>>")]
#[command(after_long_help = include_str!("help.txt"))]
pub struct Options {
    /// The queue
    pub queue: String,
    /// The text of one message
    pub body: Option<String>,
    /// The group of the message, or of every row
    #[arg(long, conflicts_with = "group_column", value_parser = not_empty)]
    group: Option<String>,
    /// The message's deduplication ID
    #[arg(long, value_name = "ID", conflicts_with = "file", value_parser = not_empty)]
    dedup_id: Option<String>,
    /// The tenant of the message, or of every row. With "" they name none
    #[arg(long, conflicts_with = "tenant_column")]
    tenant: Option<String>,
    /// How long each message stays hidden, such as 10s. The rest of its group waits behind it
    #[arg(long, value_name = "TIME", value_parser = length)]
    delay: Option<f64>,
    /// When each message joins its group, such as 2026-03-01T09:00:00Z, or 2h for that long from
    /// now. Until then it blocks nothing. At a time in the past, it joins at once
    #[arg(long, value_name = "TIME", value_parser = due_time, conflicts_with = "delay")]
    at: Option<Timestamp>,
    /// Remove each message that is not in flight this long after it joined its group. The time for
    /// which the store is closed does not count
    #[arg(long, value_name = "TIME", value_parser = expiry)]
    expires_after: Option<f64>,
    /// Replace the last message of the group, if that was also sent so and has never been received
    #[arg(long)]
    supersede: bool,
    /// A text attribute for each message. Can be repeated
    #[arg(long = "attribute", value_name = "NAME=VALUE", value_parser = attribute)]
    attributes: Vec<(String, String)>,
    /// Send each row of a CSV or JSON Lines file, or with - of standard input
    #[arg(long, help_heading = FILES)]
    pub file: Option<PathBuf>,
    #[command(flatten)]
    pub rows: RowOptions,
}

const FILES: &str = "Files";

#[derive(Args)]
#[group(conflicts_with = "body")]
pub struct RowOptions {
    /// The kind of file [default: from its extension]
    #[arg(long, help_heading = FILES)]
    format: Option<Format>,
    /// The column or field with the group [default: group, if there is one]
    #[arg(long, help_heading = FILES, value_name = "NAME")]
    group_column: Option<String>,
    /// The column or field with the deduplication ID [default: dedup_id, if there is one]
    #[arg(long, help_heading = FILES, value_name = "NAME")]
    dedup_id_column: Option<String>,
    /// The column or field with the tenant [default: tenant, if there is one]
    #[arg(long, help_heading = FILES, value_name = "NAME")]
    tenant_column: Option<String>,
    /// The column or field with the body [default: the whole row, as a JSON object]
    #[arg(long, help_heading = FILES, value_name = "NAME")]
    body_column: Option<String>,
    /// What separates the cells of CSV, such as ';' or tab [default: a comma, or tab for .tsv]
    #[arg(long, help_heading = FILES, value_name = "CHAR", value_parser = separator)]
    separator: Option<u8>,
    /// The line with the CSV header. Those above it are ignored [default: 1]
    #[arg(long, help_heading = FILES, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    header_line: Option<u64>,
    /// Send the good rows even if some are bad. A group then goes on without its bad rows
    #[arg(long, help_heading = FILES)]
    pub skip_bad_rows: bool,
    /// Only the rows that begin in these lines, such as 7,9,12-. A send that stops prints them
    #[arg(long, help_heading = FILES, default_value = "1-")]
    pub lines: LineSet,
    /// Stop when a full or unavailable queue has taken nothing for this long
    #[arg(long, help_heading = FILES, value_name = "TIME", default_value = "30s", value_parser = units::seconds)]
    pub wait: f64,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Csv,
    Jsonl,
}

impl Options {
    /// Returns the fields that the flags set on every message.
    pub fn template(&self, is_fifo: bool) -> Result<Outgoing> {
        ensure!(
            is_fifo || !self.supersede,
            "a standard queue has no last message of a group; leave out --supersede",
        );
        let mut attributes = BTreeMap::new();
        for (name, value) in &self.attributes {
            let earlier = attributes.insert(name.clone(), value.as_str().into());
            ensure!(earlier.is_none(), "--attribute {} is given twice; keep one", excerpt(name));
        }
        Ok(Outgoing {
            body: self.body.clone(),
            body_base64: None,
            group: self.group.clone(),
            dedup_id: self.dedup_id.clone(),
            delay_seconds: self.delay,
            attributes,
            tenant: self.tenant.clone().filter(|tenant| !tenant.is_empty()),
            enqueue_at: self.at,
            expires_after_seconds: self.expires_after,
            supersede: self.supersede,
        })
    }

    pub fn picks(&self, is_fifo: bool) -> Result<Columns<Pick>> {
        let rows = &self.rows;
        ensure!(
            is_fifo || rows.dedup_id_column.is_none(),
            "a standard queue does not deduplicate; leave out --dedup-id-column",
        );
        let pick = |named: &Option<String>, default: Option<&'static str>| match named {
            Some(name) => Pick::Named(name.clone()),
            None => default.map_or(Pick::Nothing, Pick::IfPresent),
        };
        Ok(Columns {
            group: pick(&rows.group_column, self.group.is_none().then_some("group")),
            // The default is not `id`, which often identifies an entity with many events. All but
            // the first would be dropped as duplicates.
            id: pick(&rows.dedup_id_column, is_fifo.then_some("dedup_id")),
            tenant: pick(&rows.tenant_column, self.tenant.is_none().then_some("tenant")),
            body: pick(&rows.body_column, None),
        })
    }
}

impl RowOptions {
    pub fn syntax(&self, path: &Path) -> Result<Syntax> {
        let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
        match (self.format, extension.as_str()) {
            (Some(Format::Csv), _) | (None, "csv" | "tsv") => Ok(Syntax::Csv {
                separator: self.separator.or((extension == "tsv").then_some(b'\t')),
                header_line: self.header_line.unwrap_or(1),
            }),
            (Some(Format::Jsonl), _) | (None, "jsonl" | "ndjson") => {
                ensure!(
                    self.separator.is_none() && self.header_line.is_none(),
                    "--separator and --header-line are for CSV; leave them out for JSON Lines",
                );
                Ok(Syntax::JsonLines)
            }
            (None, _) => bail!(
                "the format cannot be told from the name {path:?}; give --format csv or \
                 --format jsonl",
            ),
        }
    }
}

fn not_empty(text: &str) -> Result<String, &'static str> {
    if text.is_empty() { Err("it cannot be empty") } else { Ok(text.into()) }
}

fn length(text: &str) -> Result<f64, String> {
    let (seconds, most) = (units::seconds(text)?, limits::DURATION.as_secs_f64());
    if seconds <= most { Ok(seconds) } else { Err(format!("use at most {}", units::time(most))) }
}

fn expiry(text: &str) -> Result<f64, String> {
    Some(length(text)?).filter(|&seconds| seconds > 0.0).ok_or("use 1ms or more".into())
}

fn due_time(text: &str) -> Result<Timestamp, String> {
    let (moment, most) = (units::moment_ahead(text)?, limits::DURATION);
    if SystemTime::try_from(moment).is_ok_and(|time| time > SystemTime::now() + most) {
        return Err(format!("use a time within {}", units::time(most.as_secs_f64())));
    }
    Ok(moment)
}

fn attribute(text: &str) -> Result<(String, String), String> {
    let most = limits::ATTRIBUTE_NAME_BYTES;
    let pair = text.split_once('=').filter(|(name, _)| (1..=most).contains(&name.len()));
    let (name, value) = pair.ok_or(format!("use NAME=VALUE, with a name of 1 to {most} bytes"))?;
    Ok((name.into(), value.into()))
}

fn separator(text: &str) -> Result<u8, &'static str> {
    match text {
        "tab" | "\\t" | "\t" => Ok(b'\t'),
        _ if text.len() == 1 && !text.contains(|c: char| c.is_alphanumeric() || c == '"') => {
            Ok(text.as_bytes()[0])
        }
        _ => Err("use tab, or one ASCII character that is not a letter, a digit or a quote"),
    }
}
