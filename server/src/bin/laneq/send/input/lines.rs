//! The numbered lines of a text file, with a bound on their length.

use std::io::{BufRead, Read};

use anyhow::{Context, Result, ensure};

pub const SAVE_AS_UTF8: &str = "save the file as UTF-8 (in a spreadsheet, \"CSV UTF-8\")";
pub const BYTE_ORDER_MARK: &str = "\u{feff}";

pub struct Lines<R> {
    input: R,
    line: Vec<u8>,
    pub number: u64,
    pub max_bytes: usize,
}

impl<R: BufRead> Lines<R> {
    pub fn new(input: R, max_bytes: usize) -> Self {
        Self { input, line: Vec::new(), number: 0, max_bytes }
    }

    /// The current line, without its ending.
    pub fn text(&self) -> &[u8] {
        &self.line
    }

    /// Returns false at the end of the file.
    pub fn advance(&mut self) -> Result<bool> {
        self.line.clear();
        let mut bounded = self.input.by_ref().take((self.max_bytes + "\r\n".len()) as u64);
        let read = bounded.read_until(b'\n', &mut self.line);
        if read.with_context(|| format!("could not read line {}", self.number + 1))? == 0 {
            return Ok(false);
        }
        let is_cut = bounded.limit() == 0 && !self.line.ends_with(b"\n");
        self.number += 1;
        while self.line.pop_if(|byte| matches!(byte, b'\n' | b'\r')).is_some() {}
        if self.number == 1 {
            self.check_first()?;
        }
        ensure!(
            !is_cut && self.line.len() <= self.max_bytes,
            "line {} is longer than the {} bytes that a row may have; give each row its own line",
            self.number,
            self.max_bytes,
        );
        Ok(true)
    }

    /// Refuses a file of the wrong kind once, rather than once for each row.
    fn check_first(&mut self) -> Result<()> {
        ensure!(
            !self.line.contains(&0) && !matches!(self.line[..], [0xfe | 0xff, ..]),
            "it is not UTF-8 text, but perhaps UTF-16, a workbook or an archive; {SAVE_AS_UTF8}",
        );
        ensure!(
            !self.line.contains(&b'\r'),
            "its lines end in CR alone; save it with LF or CRLF line endings",
        );
        if self.line.starts_with(BYTE_ORDER_MARK.as_bytes()) {
            self.line.drain(..BYTE_ORDER_MARK.len());
        }
        Ok(())
    }
}
