//! Sends the rows of a checked file in batches, and knows at each moment which are still to go.
//!
//! A full queue refuses a row and the later rows of its group, but takes those of other groups.
//! So what is left is a set of lines, not a position, and no batch starts until the last is all in.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use indicatif::ProgressBar;
use laneq_server::api::{self, Entry};
use serde::Serialize;
use tokio::sync::watch;

use super::check::{CheckReport, GoodRow, Messages, RowMapping};
use super::line_set::LineSet;
use super::progress;
use super::source::Source;
use crate::client::Client;
use crate::exit::{Exit, ExitError, with_causes};

/// A batch is smaller than the API allows, since its size bounds the rows that a stop leaves
/// scattered or in doubt.
const BATCH_ROWS: usize = 1000;
const _: () = assert!(BATCH_ROWS <= api::BATCH);
/// The most JSON values of a row without its attributes, and one for its share of the request's own.
const ROW_VALUES: usize = 12;
const FIRST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

#[derive(Default, Serialize)]
pub struct Counts {
    pub sent: u64,
    pub duplicates: u64,
}

/// Why a send ended early. Each good row outside these lines is in the queue.
#[derive(Serialize)]
pub struct Stop {
    pub reason: String,
    pub unsent_lines: Option<LineSet>,
    /// The lines of a call whose outcome is unknown.
    pub uncertain_lines: Option<LineSet>,
    /// The unsent and the uncertain lines together, as the value of `--lines`.
    pub remaining_lines: LineSet,
    /// Whether the uncertain rows would be dropped as duplicates, inside the queue's window.
    pub safe_to_repeat: bool,
    /// The first refused row that a later one of its group went ahead of.
    pub overtaken_line: Option<u64>,
    /// A copy of what came from a pipe.
    pub saved_input: Option<PathBuf>,
    #[serde(skip)]
    pub exit: Exit,
}

struct Failure {
    exit: Exit,
    reason: String,
    is_uncertain: bool,
}

impl Failure {
    fn new(exit: Exit, reason: impl Into<String>) -> Self {
        Self { exit, reason: reason.into(), is_uncertain: false }
    }

    fn uncertain(reason: impl Into<String>) -> Self {
        Self { is_uncertain: true, ..Self::new(Exit::Failed, reason) }
    }

    fn of_call(error: anyhow::Error) -> Self {
        let reason = with_causes(&error);
        match error.downcast_ref().map(|stopped: &ExitError| stopped.exit) {
            Some(exit @ (Exit::Usage | Exit::NotFound | Exit::Unavailable | Exit::Denied)) => {
                Self::new(exit, reason)
            }
            _ => Self::uncertain(reason),
        }
    }

    fn of_file(error: impl Into<anyhow::Error>) -> Self {
        let cause = with_causes(&error.into());
        Self::new(Exit::Failed, format!("the file is not as it was checked: {cause}"))
    }

    fn is_transient(&self) -> bool {
        self.exit == Exit::Unavailable
    }
}

pub struct Uploader<'a> {
    client: &'a Client,
    mapping: &'a RowMapping<'a>,
    report: &'a CheckReport,
    max_wait_seconds: f64,
    batch: Vec<GoodRow>,
    remaining: LineSet,
    overtaken_line: Option<u64>,
    counts: Counts,
    bar: ProgressBar,
    interrupts: watch::Receiver<u32>,
}

impl<'a> Uploader<'a> {
    pub fn new(
        client: &'a Client,
        mapping: &'a RowMapping,
        report: &'a CheckReport,
        max_wait: f64,
    ) -> Self {
        Self {
            client,
            mapping,
            report,
            max_wait_seconds: max_wait,
            batch: Vec::new(),
            remaining: report
                .span
                .clone()
                .map_or_else(LineSet::default, |s| mapping.lines.within(s)),
            overtaken_line: None,
            counts: Counts::default(),
            bar: progress::sending(report.good_rows),
            interrupts: count_interrupts(),
        }
    }

    pub async fn run(mut self, source: &Source) -> (Counts, Option<Stop>) {
        let stop = self.send_all(source).await.err().map(|failure| self.stop(failure));
        (self.counts, stop)
    }

    async fn send_all(&mut self, source: &Source) -> Result<(), Failure> {
        let file = source.read().map_err(Failure::of_file)?;
        let mut rows = Messages::new(self.mapping, file).map_err(Failure::of_file)?;
        let row_values = ROW_VALUES + self.mapping.template.attributes.len();
        let batch_rows = (api::VALUES / row_values).clamp(1, BATCH_ROWS);
        let (mut bytes, mut good_rows, mut bad_rows) = (0, 0, 0);
        while bad_rows <= self.report.bad_rows
            && let Some(row) = rows.next().map_err(Failure::of_file)?
        {
            let Ok(row) = row else {
                bad_rows += 1;
                continue;
            };
            good_rows += 1;
            bytes += row.request_bytes;
            if self.batch.len() == batch_rows || bytes > self.mapping.admission.request_room {
                self.send_batch().await?;
                self.remaining.remove_before(*row.lines.start());
                bytes = row.request_bytes;
            }
            self.batch.push(row);
        }
        if (good_rows, bad_rows) != (self.report.good_rows, self.report.bad_rows) {
            return Err(Failure::of_file(anyhow::anyhow!("its rows have changed")));
        }
        self.send_batch().await
    }

    /// Retries the batch until it is empty, or until the queue has accepted none of it for too
    /// long.
    async fn send_batch(&mut self) -> Result<(), Failure> {
        let (mut last_progress, mut pause) = (Instant::now(), FIRST_PAUSE);
        while !self.batch.is_empty() {
            let attempted = self.batch.len();
            let Err(failure) = self.try_send().await else { break };
            if self.batch.len() < attempted {
                (last_progress, pause) = (Instant::now(), FIRST_PAUSE);
            }
            let is_late = last_progress.elapsed().as_secs_f64() >= self.max_wait_seconds;
            if is_late || !failure.is_transient() {
                return Err(failure);
            }
            self.bar.set_message(format!("waiting: {}", crate::output::escape(&failure.reason)));
            let interrupt = self.interrupts.wait_for(|&count| count > 0);
            // The next attempt checks whether an interrupt ended the pause.
            _ = tokio::time::timeout(pause, interrupt).await;
            pause = LONGEST_PAUSE.min(pause * 2);
        }
        self.bar.set_message("");
        Ok(())
    }

    /// Makes one call. A first Ctrl-C lets it finish, so that its outcome is known.
    async fn try_send(&mut self) -> Result<(), Failure> {
        // A local store may answer without yielding, and the signal task would then never run.
        tokio::task::yield_now().await;
        if *self.interrupts.borrow() > 0 {
            return Err(Failure::new(Exit::Failed, "interrupted"));
        }
        let queue = self.mapping.admission.queue.clone();
        let messages = self.batch.iter().map(|row| row.message.clone()).collect();
        let reply = tokio::select! {
            reply = self.client.call(api::Send { queue, messages }) => reply,
            Ok(_) = self.interrupts.wait_for(|&count| count > 1) => {
                return Err(Failure::uncertain("interrupted before the queue answered"));
            }
        };
        let results = reply.map_err(Failure::of_call)?.results;
        if results.len() != self.batch.len() {
            return Err(Failure::uncertain("the reply does not have a result for each row"));
        }
        self.settle(results)
    }

    /// Leaves the refused rows in the batch.
    fn settle(&mut self, results: Vec<Entry<api::Sent>>) -> Result<(), Failure> {
        let mut worst: Option<Failure> = None;
        for (row, result) in std::mem::take(&mut self.batch).into_iter().zip(results) {
            match result {
                Entry::Done(sent) => self.note_taken(row, sent.duplicate),
                Entry::Refused(api::Refusal { error }) => {
                    let line = *row.lines.start();
                    if self.batch.is_empty() {
                        self.remaining.remove_before(line);
                    }
                    let reason = format!("line {line} was refused: {}", error.message);
                    let failure = Failure::new(error.code.into(), reason);
                    if worst
                        .as_ref()
                        .is_none_or(|first| first.is_transient() && !failure.is_transient())
                    {
                        worst = Some(failure);
                    }
                    self.batch.push(row);
                }
            }
        }
        self.bar.set_position(self.counts.sent + self.counts.duplicates);
        worst.map_or(Ok(()), Err)
    }

    fn note_taken(&mut self, row: GoodRow, is_duplicate: bool) {
        self.counts.duplicates += u64::from(is_duplicate);
        self.counts.sent += u64::from(!is_duplicate);
        // A row overtakes a refused row of its group only if the queue's limits changed since the
        // check. The user must be told.
        if !is_duplicate && self.mapping.admission.is_fifo() && self.overtaken_line.is_none() {
            let ahead = self.batch.iter().find(|other| other.message.group == row.message.group);
            self.overtaken_line = ahead.map(|refused| *refused.lines.start());
        }
        self.remaining.remove(row.lines);
    }

    fn stop(&self, Failure { exit, reason, is_uncertain }: Failure) -> Stop {
        let in_doubt = if is_uncertain { &self.batch[..] } else { &[] };
        let last_in_doubt = in_doubt.last().map_or(0, |row| *row.lines.end());
        let deduplicates = |row: &GoodRow| self.mapping.admission.deduplicates(&row.message);
        Stop {
            reason,
            unsent_lines: self.remaining.within(last_in_doubt + 1..=u64::MAX).unless_empty(),
            uncertain_lines: self.remaining.within(0..=last_in_doubt).unless_empty(),
            remaining_lines: self.remaining.clone(),
            safe_to_repeat: in_doubt.iter().all(deduplicates),
            overtaken_line: self.overtaken_line,
            saved_input: None,
            exit,
        }
    }
}

fn count_interrupts() -> watch::Receiver<u32> {
    let (counter, count) = watch::channel(0);
    tokio::spawn(async move {
        while tokio::signal::ctrl_c().await.is_ok() {
            counter.send_modify(|count| *count += 1);
        }
        // Dropping the counter would cut each pause short.
        counter.closed().await;
    });
    count
}
