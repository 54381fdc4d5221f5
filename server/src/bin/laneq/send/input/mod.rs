//! Turns a CSV or JSON Lines file into rows, one at a time.
//!
//! A fault that is confined to one row is returned in that row. A fault that leaves it unclear
//! where the later rows begin, or what they mean, is an error and ends the reading.

mod cells;
mod columns;
mod csv;
mod json_lines;
mod lines;

use std::io::BufRead;
use std::ops::RangeInclusive;

use anyhow::Result;

pub use self::columns::{Columns, Pick};
use self::lines::Lines;
use crate::table::shorten;

#[derive(Clone, Copy)]
pub enum Syntax {
    /// The default separator is a comma, but a header that suggests another is then refused.
    Csv {
        separator: Option<u8>,
        header_line: u64,
    },
    JsonLines,
}

pub struct Row {
    /// The lines of the row, which are several if a quoted cell has a line break.
    pub lines: RangeInclusive<u64>,
    /// The fields, or what is wrong with the row.
    pub fields: Result<Fields, String>,
}

pub struct Fields {
    pub body: String,
    pub group: Option<String>,
    pub id: Option<String>,
    pub tenant: Option<String>,
}

pub trait Rows {
    /// The next row that is not blank.
    fn next(&mut self) -> Result<Option<Row>>;

    /// The columns that groups, IDs and tenants have come from, as the file spells them.
    fn used(&self) -> Columns<Option<String>>;

    fn header_line(&self) -> Option<u64> {
        None
    }

    /// Fails, with the remedy, if it is known already that no row has a group.
    fn require_groups(&self) -> Result<()> {
        Ok(())
    }
}

/// Reads rows of up to `row_bytes`.
pub fn rows<'a>(
    input: impl BufRead + 'a,
    syntax: Syntax,
    picks: &'a Columns<Pick>,
    row_bytes: usize,
) -> Result<Box<dyn Rows + 'a>> {
    let lines = Lines::new(input, row_bytes);
    Ok(match syntax {
        Syntax::Csv { separator, header_line } => {
            Box::new(csv::Table::open(lines, separator, header_line, picks)?)
        }
        Syntax::JsonLines => Box::new(json_lines::Objects::new(lines, picks)),
    })
}

/// The start of some text from the file, in a form that is safe on a terminal.
pub fn excerpt(text: &str) -> String {
    format!("{:?}", shorten(text, 40))
}

fn utf8(bytes: &[u8]) -> Result<&str, String> {
    str::from_utf8(bytes).map_err(|_| format!("it is not UTF-8 text; {}", lines::SAVE_AS_UTF8))
}
