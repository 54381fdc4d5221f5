//! `laneq stats`.

use anyhow::Result;
use clap::Args;
use laneq_server::api::{self, Disk, Report, Settings, Times};

use super::queues::NO_QUEUES;
use super::tenants;
use crate::Run;
use crate::client::Client;
use crate::exit::Exit;
use crate::output::{Output, escape};
use crate::store::Access;
use crate::table::{Table, unless_zero};
use crate::units::{bytes, count, time};

#[derive(Args)]
pub(crate) struct Stats {
    /// The queue. Without one, a line for each, and the store
    queue: Option<String>,
}

impl Run for Stats {
    fn access(&self) -> Access {
        Access::Read
    }

    async fn run(self, client: &mut Client, output: &Output) -> Result<Exit> {
        let report =
            client.call(api::GetReport { queue: self.queue.clone(), recent: false }).await?;
        match self.queue.and(report.queues.first()) {
            Some(queue) => output.show(queue, |queue| figures(queue) + &hint(&report))?,
            None => output.show(&report, |report| {
                report.disk.as_ref().map(store).unwrap_or_default() + &overview(report)
            })?,
        }
        Ok(Exit::Done)
    }
}

fn overview(report: &Report) -> String {
    let headings = [
        "QUEUE",
        "KIND",
        ">VISIBLE",
        ">IN FLIGHT",
        ">DELAYED",
        ">SCHEDULED",
        ">HELD",
        ">OLDEST",
        "STATE",
        "DEAD LETTERS TO",
    ];
    let rows = report.queues.iter().map(|api::Queue { name, settings, stats, .. }| {
        let states = [(stats.paused, "paused"), (stats.closed, "closed")];
        let states = states.into_iter().filter_map(|(is_so, state)| is_so.then_some(state));
        [
            name.clone(),
            settings.kind.clone(),
            stats.visible.to_string(),
            stats.in_flight.to_string(),
            stats.delayed.to_string(),
            unless_zero(stats.scheduled),
            stats.held_groups.to_string(),
            stats.oldest_age_seconds.map(time).unwrap_or_default(),
            Vec::from_iter(states).join(", "),
            settings.dead_letter_queue.clone().unwrap_or_default(),
        ]
    });
    if report.queues.is_empty() {
        NO_QUEUES.to_owned()
    } else {
        Table::new(headings, rows).to_string() + &hint(report)
    }
}

fn hint(report: &Report) -> String {
    match report.findings.len() as u64 {
        0 => String::new(),
        some => format!("\n`laneq doctor` finds {}.", count(some, "problem")),
    }
}

pub(super) fn section<const N: usize>(title: &str, lines: [(&str, String); N]) -> String {
    let lines = lines.map(|(label, value)| format!("  {label:<20}{}\n", escape(&value)));
    format!("{title}\n{}", lines.concat())
}

fn times(times: &Times) -> String {
    match [times.mean_seconds, times.p50_seconds, times.p99_seconds].map(|t| t.map(time)) {
        [Some(mean), Some(median), Some(tail)] => {
            format!("{mean} on average, half up to {median}, 99% up to {tail}")
        }
        _ => "none measured".to_owned(),
    }
}

fn store(disk: &Disk) -> String {
    let free = disk.free_bytes.map_or(String::new(), |free| format!(", with {} free", bytes(free)));
    section(
        "Store",
        [("size", bytes(disk.store_bytes) + &free), ("sync time", times(&disk.sync_time))],
    ) + "\n"
}

#[rustfmt::skip]
fn figures(queue: &api::Queue) -> String {
    let api::Queue { stats: now, totals: t, .. } = queue;
    let title = format!("Now{}{}", if now.paused { ", paused" } else { "" }, if now.closed { ", closed" } else { "" });
    let now = section(&title, [
        ("messages", format!("{} visible, {} in flight, {} delayed", now.visible, now.in_flight, now.delayed)),
        ("scheduled", count(now.scheduled, "message")),
        ("groups", format!("{}, with {} in flight, {} held, {} paused", now.groups, now.in_flight_groups, now.held_groups, now.paused_groups)),
        ("oldest", now.oldest_age_seconds.map_or("none".to_owned(), time)),
        ("backlog", bytes(now.backlog_bytes)),
        ("window", count(now.window_keys, "key")),
        ("history", format!("{}, {}", count(now.history, "message"), bytes(now.history_bytes))),
    ]);
    let totals = section("Totals", [
        ("sent", format!("{}, with {} found at the start and {} dropped", t.sent, t.recovered, count(t.duplicates, "duplicate"))),
        ("received", format!("{}, with {} redelivered and {}", t.received, t.redelivered, count(t.empty_receives, "empty receive"))),
        ("acked", format!("{}, with {} too late and {} expired", t.acked, t.late_acks, count(t.leases_expired, "lease"))),
        ("otherwise removed", format!("{} dead-lettered, {} redriven, {} purged, {} past retention", t.dead_lettered, t.redriven, t.purged, t.expired_by_retention)),
        ("", format!("{} cancelled, {} superseded, {} expired", t.cancelled, t.superseded, t.expired)),
        ("handling time", times(&queue.handling_time)),
    ]);
    format!("{now}\n{totals}\n{}", settings(&queue.settings))
}

#[rustfmt::skip]
pub(super) fn settings(s: &Settings) -> String {
    let or_none = |value: Option<String>| value.unwrap_or("none".to_owned());
    let policy = match (s.hold_after, s.dead_letter_after) {
        (Some(attempts), _) => format!("hold after {}", count(attempts.into(), "attempt")),
        (_, Some(attempts)) => format!("dead-letter after {}", count(attempts.into(), "attempt")),
        _ => "retry for ever".to_owned(),
    };
    let (by_content, required) = (s.content_dedup.then_some(", by content too"), s.require_dedup_id.then_some(", required"));
    section("Settings", [
        ("kind", s.kind.clone()),
        ("visibility timeout", or_none(s.visibility_timeout_seconds.map(time))),
        ("on failure", policy),
        ("on expiry", if s.dead_letter_expired { "dead-letter" } else { "remove" }.to_owned()),
        ("dead-letter queue", or_none(s.dead_letter_queue.clone())),
        ("delay", or_none((s.delay_seconds > 0.0).then(|| time(s.delay_seconds)))),
        ("retention", or_none(s.retention_seconds.map(time))),
        ("deduplication", or_none((s.dedup_window_seconds > 0.0).then(|| time(s.dedup_window_seconds) + by_content.unwrap_or("") + required.unwrap_or("")))),
        ("history", or_none((s.keep_history_seconds > 0.0).then(|| format!("{}, up to {}", time(s.keep_history_seconds), bytes(s.max_history_bytes))))),
        ("limits", format!("body {}, group {}, backlog {}, window {}", bytes(s.max_body_bytes), bytes(s.max_group_bytes), bytes(s.max_backlog_bytes), bytes(s.max_window_bytes))),
        ("tenant defaults", format!("weight {}, {}", s.tenant_defaults.weight, tenants::limits(&s.tenant_defaults))),
    ])
}
