//! CSV: a header, and rows that must match it.

use std::collections::HashSet;
use std::io::BufRead;

use anyhow::{Context, Result, anyhow};
use serde::Serializer;

use super::cells::{Record, next_record};
use super::lines::{BYTE_ORDER_MARK, Lines};
use super::{Columns, Fields, Pick, Row, Rows, excerpt};

const NAMES_SHOWN: usize = 12;
const IF_TITLE: &str = "if the header is further down, give --header-line N";

pub struct Table<'a, R> {
    lines: Lines<R>,
    separator: u8,
    header: Header,
    picks: &'a Columns<Pick>,
    positions: Columns<Option<usize>>,
    /// Whether any row has matched the header. Until one does, the supposed header may be a title.
    a_row_fits: bool,
}

impl<'a, R: BufRead> Table<'a, R> {
    pub fn open(
        mut lines: Lines<R>,
        chosen_separator: Option<u8>,
        header_line: u64,
        picks: &'a Columns<Pick>,
    ) -> Result<Self> {
        let separator = chosen_separator.unwrap_or(b',');
        while lines.number + 1 < header_line && lines.advance()? {}
        let record = next_record(&mut lines, separator)?
            .with_context(|| format!("it has no header in line {header_line} or below"))?;
        let header = Header::new(record, separator)?;
        // A wrong separator would otherwise go unnoticed, since the header and every row would have
        // one cell.
        if chosen_separator.is_none() && header.names.len() == 1 && header.separator.is_some() {
            return Err(header.error_with_hints("has only one column"));
        }
        if matches!(picks.body, Pick::Nothing) {
            header.check_names_differ()?;
        }
        let positions = picks.map(|pick| header.position(pick)).transpose()?;
        Ok(Self { lines, separator, header, picks, positions, a_row_fits: false })
    }

    fn fields(&mut self, record: Record) -> Result<Fields, String> {
        let (cells, names) = (record.cells?, &self.header.names);
        if !(record.filled..=cells.len()).contains(&names.len()) {
            let (found, remedy) = if cells.len() < names.len() {
                (cells.len(), "give it a cell for each column")
            } else {
                (record.filled, "quote each cell that contains the separator")
            };
            let if_title = if self.a_row_fits { String::new() } else { format!(", or {IF_TITLE}") };
            return Err(format!(
                "the header in line {} ends at column {}, and this row at column {found}; \
                 {remedy}{if_title}",
                self.header.line,
                names.len(),
            ));
        }
        self.a_row_fits = true;
        let pairs = || names.iter().zip(&cells);
        if pairs().all(|(name, cell)| name == cell.trim_start_matches(BYTE_ORDER_MARK).trim()) {
            return Err("it repeats the header; remove it".into());
        }
        let values = self.positions.map(|position| position.map(|at| cells[at].as_str()));
        self.picks.fields(values, || {
            // `serde_json::Map` would sort the columns.
            let mut json = serde_json::Serializer::new(Vec::new());
            json.collect_map(pairs()).expect("strings are valid keys and values");
            String::from_utf8(json.into_inner()).expect("JSON is UTF-8")
        })
    }
}

impl<R: BufRead> Rows for Table<'_, R> {
    fn next(&mut self) -> Result<Option<Row>> {
        let record = next_record(&mut self.lines, self.separator)?;
        Ok(record.map(|record| Row { lines: record.lines.clone(), fields: self.fields(record) }))
    }

    fn used(&self) -> Columns<Option<String>> {
        self.positions.map(|position| position.map(|at| self.header.names[at].clone()))
    }

    fn header_line(&self) -> Option<u64> {
        Some(self.header.line)
    }

    fn require_groups(&self) -> Result<()> {
        let fault = "has no column \"group\", and a FIFO queue orders by group; name the column \
                     with --group-column NAME, or give all rows one with --group GROUP";
        self.positions.group.map(drop).ok_or_else(|| self.header.error_with_hints(fault))
    }
}

struct Header {
    line: u64,
    names: Vec<String>,
    /// Another common separator that the names contain, as the value of `--separator`.
    separator: Option<&'static str>,
}

impl Header {
    fn new(record: Record, separator: u8) -> Result<Self> {
        let line = *record.lines.start();
        let cells = record.cells.map_err(|fault| {
            anyhow!(
                "line {line} is no header: {fault}\n  if its cells are not separated by {:?}, \
                 give --separator CHAR\n  {IF_TITLE}",
                char::from(separator),
            )
        })?;
        let names = Vec::from_iter(cells[..record.filled].iter().map(|name| name.trim().into()));
        let common = [(b';', "';'"), (b'\t', "tab"), (b'|', "'|'"), (b',', ",")];
        let is_inside = |mark| names.iter().any(|name: &String| name.as_bytes().contains(&mark));
        let other = common.into_iter().find(|&(mark, _)| mark != separator && is_inside(mark));
        Ok(Self { line, separator: other.map(|(_, flag)| flag), names })
    }

    fn position(&self, pick: &Pick) -> Result<Option<usize>> {
        match (pick.position(&self.names), pick) {
            (Ok(None), Pick::Named(name)) => {
                Err(self.error_with_hints(&format!("has no column {}", excerpt(name))))
            }
            (found, _) => found.map_err(|fault| anyhow!("line {}: {fault}", self.line)),
        }
    }

    /// A JSON object with a repeated key loses a cell in most parsers.
    fn check_names_differ(&self) -> Result<()> {
        let mut seen = HashSet::new();
        match self.names.iter().find(|name| !seen.insert(*name)) {
            Some(name) => {
                Err(self.error_with_hints(&format!("has {} twice; rename one", excerpt(name))))
            }
            None => Ok(()),
        }
    }

    /// Builds an error about the header, with hints in case the header line or the separator is
    /// wrong.
    fn error_with_hints(&self, fault: &str) -> anyhow::Error {
        let mut names = Vec::from_iter(self.names.iter().take(NAMES_SHOWN).map(|n| excerpt(n)));
        names.extend((self.names.len() > NAMES_SHOWN).then(|| "...".into()));
        anyhow!(
            "the header in line {} {fault}\n  it has: {}\n  \
             if columns have run together, give --separator {}\n  {IF_TITLE}",
            self.line,
            names.join(", "),
            self.separator.unwrap_or("CHAR"),
        )
    }
}
