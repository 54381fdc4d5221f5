//! Makes messages of a file's rows, and checks them all before any is sent.

use std::io::{BufReader, Read};
use std::ops::RangeInclusive;

use anyhow::Result;
use laneq_server::api::{self, Outgoing};
use serde::Serialize;

use super::admission::Admission;
use super::input::{self, Columns, Fields, Pick, Rows, Syntax};
use super::line_set::LineSet;

const BAD_ROWS_SHOWN: usize = 20;

/// How rows become messages.
pub struct RowMapping<'a> {
    pub syntax: Syntax,
    pub picks: Columns<Pick>,
    pub lines: &'a LineSet,
    pub template: Outgoing,
    pub admission: &'a Admission,
}

pub struct GoodRow {
    pub lines: RangeInclusive<u64>,
    pub message: Outgoing,
    pub request_bytes: usize,
}

#[derive(Serialize)]
pub struct BadRow {
    pub line: u64,
    pub problem: String,
}

/// What the whole file holds, within `--lines`.
#[derive(Default, Serialize)]
pub struct CheckReport {
    pub good_rows: u64,
    pub bad_rows: u64,
    pub first_bad_rows: Vec<BadRow>,
    pub header_line: Option<u64>,
    pub group_column: Option<String>,
    pub dedup_id_column: Option<String>,
    pub tenant_column: Option<String>,
    /// Rows without an ID are counted only if other rows have one.
    pub rows_without_id: RowWarning,
    /// Two stray quotes can make one valid row of several, so these are worth a mention.
    pub rows_of_several_lines: RowWarning,
    /// The lines from the first good row to the last.
    #[serde(skip)]
    pub span: Option<RangeInclusive<u64>>,
}

/// Rows that are valid, but may not be what was meant.
#[derive(Default, Serialize)]
pub struct RowWarning {
    pub count: u64,
    pub first_line: Option<u64>,
}

impl RowWarning {
    fn note(&mut self, applies: bool, line: u64) {
        self.count += u64::from(applies);
        self.first_line = self.first_line.or(applies.then_some(line));
    }
}

pub struct Messages<'a> {
    mapping: &'a RowMapping<'a>,
    rows: Box<dyn Rows + 'a>,
}

impl<'a> Messages<'a> {
    pub fn new(mapping: &'a RowMapping<'a>, file: impl Read + 'a) -> Result<Self> {
        let file = BufReader::with_capacity(1 << 16, file);
        let rows = input::rows(file, mapping.syntax, &mapping.picks, api::REQUEST_BYTES)?;
        if mapping.admission.is_fifo() && mapping.template.group.is_none() {
            rows.require_groups()?;
        }
        Ok(Self { mapping, rows })
    }

    pub fn next(&mut self) -> Result<Option<Result<GoodRow, BadRow>>> {
        let RowMapping { lines, template, admission, .. } = self.mapping;
        while let Some(row) = self.rows.next()? {
            let line = *row.lines.start();
            if !lines.contains(line) {
                continue;
            }
            let good = row.fields.and_then(|Fields { body, group, id, tenant }| {
                let mut message = Outgoing { body: Some(body), dedup_id: id, ..template.clone() };
                message.group = message.group.or(group);
                message.tenant = message.tenant.or(tenant);
                Ok(GoodRow { request_bytes: admission.check(&message)?, message, lines: row.lines })
            });
            return Ok(Some(good.map_err(|problem| BadRow { line, problem })));
        }
        Ok(None)
    }

    pub fn check_all(mut self) -> Result<CheckReport> {
        let mut report =
            CheckReport { header_line: self.rows.header_line(), ..CheckReport::default() };
        while let Some(row) = self.next()? {
            match row {
                Ok(GoodRow { lines, message, .. }) => {
                    let (first, last) = lines.into_inner();
                    report.good_rows += 1;
                    report.rows_without_id.note(message.dedup_id.is_none(), first);
                    report.rows_of_several_lines.note(last > first, first);
                    report.span = Some(report.span.map_or(first, |span| *span.start())..=last);
                }
                Err(bad) => {
                    report.bad_rows += 1;
                    if report.first_bad_rows.len() < BAD_ROWS_SHOWN {
                        report.first_bad_rows.push(bad);
                    }
                }
            }
        }
        Columns {
            group: report.group_column,
            id: report.dedup_id_column,
            tenant: report.tenant_column,
            ..
        } = self.rows.used();
        if report.dedup_id_column.is_none() {
            report.rows_without_id = RowWarning::default();
        }
        Ok(report)
    }
}
