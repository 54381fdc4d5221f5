//! Splits CSV into cells, by RFC 4180.
//!
//! The `csv` crate accepts any quoting and any length of row. With it, one stray quote would turn
//! the rows after it into a cell, and they would be missing from the queue without a word.

use std::io::BufRead;
use std::ops::RangeInclusive;

use anyhow::{Result, bail, ensure};

use super::lines::Lines;
use super::utf8;

/// The limit on the cells of a row, since even an empty cell takes memory.
const MAX_CELLS: usize = 100_000;
const QUOTING: &str = "a quoted cell ends at its closing quote, and a quote inside it is doubled";

pub struct Record {
    pub lines: RangeInclusive<u64>,
    /// The number of cells, without the blank ones at the end that spreadsheets pad rows with.
    pub filled: usize,
    pub cells: Result<Vec<String>, String>,
}

/// The next record that has something in it.
pub fn next_record(lines: &mut Lines<impl BufRead>, separator: u8) -> Result<Option<Record>> {
    while lines.advance()? {
        let first = lines.number;
        let cells = split(lines, separator)?;
        let filled = cells.as_ref().map_or(1, |cells| {
            cells.iter().rposition(|cell| !cell.trim().is_empty()).map_or(0, |last| last + 1)
        });
        if filled > 0 {
            return Ok(Some(Record { lines: first..=lines.number, filled, cells }));
        }
    }
    Ok(None)
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    /// The cell has only spaces so far, so a quote may still open it.
    Start,
    Bare,
    Quoted,
    /// After a quote that either closes the cell or is the first of a pair.
    Quote,
    Closed,
}

/// Splits the current line, and as many more as its quoted cells run over.
fn split(lines: &mut Lines<impl BufRead>, separator: u8) -> Result<Result<Vec<String>, String>> {
    let first = lines.number;
    let unclosed = || format!("line {first} opens a quote that is not closed; {QUOTING}");
    let (mut text, mut ends) = (Vec::new(), Vec::new());
    let mut state = State::Start;
    loop {
        for &byte in lines.text() {
            let (next, keep) = match (state, byte) {
                (State::Quoted, b'"') => (State::Quote, false),
                (State::Quoted, _) | (State::Quote, b'"') => (State::Quoted, true),
                _ if byte == separator => {
                    ends.push(text.len());
                    ensure!(ends.len() < MAX_CELLS, "line {first} has over {MAX_CELLS} cells");
                    (State::Start, false)
                }
                (State::Start, b'"') => {
                    text.truncate(ends.last().copied().unwrap_or(0));
                    (State::Quoted, false)
                }
                (State::Start, b' ') => (State::Start, true),
                (State::Start | State::Bare, _) => (State::Bare, true),
                (State::Quote | State::Closed, b' ') => (State::Closed, false),
                _ if lines.number > first => bail!(unclosed()),
                _ => return Ok(Err(format!("text follows a closing quote; {QUOTING}"))),
            };
            state = next;
            text.extend(keep.then_some(byte));
        }
        if text.len() + ends.len() > lines.max_bytes {
            bail!("within the {} bytes that a row may have, {}", lines.max_bytes, unclosed());
        }
        if state != State::Quoted {
            break;
        }
        if !lines.advance()? {
            bail!(unclosed());
        }
        text.push(b'\n');
    }
    ends.push(text.len());
    let starts = [0].into_iter().chain(ends.iter().copied());
    Ok(starts.zip(&ends).map(|(start, &end)| utf8(&text[start..end]).map(String::from)).collect())
}
