//! Reads a CSV file one row at a time. What it cannot be sure of, it refuses, with the remedy.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use csv::{ByteRecord, ReaderBuilder, Terminator};
use flate2::bufread::MultiGzDecoder;

use super::{NO_GROUP, Row, quote};
use crate::Result;

const GZIP_MAGIC: &[u8] = &[0x1f, 0x8b];
const COLUMNS_SHOWN: usize = 50;

/// A line added to every file. The parser accepts a quote that is never closed, and this ending up
/// inside a cell is the only sign of one.
const END: &[u8] = b"\n\0end\n";

pub struct Layout {
    pub group_by: String,
    pub id_from: Vec<String>,
    pub separator: u8,
    pub header_line: u64,
}

pub fn separator(text: &str) -> std::result::Result<u8, &'static str> {
    match text.as_bytes() {
        b"tab" | b"\\t" => Ok(b'\t'),
        &[byte] if byte == b' ' || byte == b'\t' || byte.is_ascii_punctuation() => Ok(byte),
        _ => Err("use one punctuation mark, such as ';', or the word tab"),
    }
}

pub struct CsvRows {
    records: Records,
    header: Header,
    group_column: usize,
    /// Each with the number of characters to take.
    id_columns: Vec<(usize, usize)>,
}

impl CsvRows {
    pub fn open(path: &Path, layout: &Layout) -> Result<Self> {
        let file = File::open(path).map_err(|error| format!("cannot open {path:?}: {error}"))?;
        Self::new(BufReader::new(file), layout)
    }

    pub fn new(input: impl BufRead + 'static, layout: &Layout) -> Result<Self> {
        let mut records = Records::new(input, layout.separator)?;
        let header = Header::read(&mut records, layout.header_line)?;
        let group_column = header.find(&layout.group_by)?;
        let id_columns = layout.id_from.iter().map(|name| header.find_prefix(name));
        Ok(Self { id_columns: id_columns.collect::<Result<_>>()?, group_column, records, header })
    }

    fn row(&self) -> Result<Row> {
        let Records { record, line, .. } = &self.records;
        self.header.check_row(record, *line)?;
        let group = match self.records.text(self.group_column)? {
            "" => NO_GROUP,
            group => group,
        };
        let mut id = Vec::new();
        for &(column, length) in &self.id_columns {
            id.push(self.records.text(column)?.chars().take(length).collect::<String>());
        }
        // Rows with no ID at all are not repeats of each other.
        let id = id.iter().any(|part| !part.is_empty()).then(|| format!("{id:?}"));
        let cells = record.iter().take(self.header.names.len()).map(<[u8]>::trim_ascii);
        let cells = cells.collect::<Vec<_>>().join(&b',');
        Ok(Row { line: *line, group: group.to_owned(), id, cells })
    }
}

impl Iterator for CsvRows {
    type Item = Result<Row>;

    fn next(&mut self) -> Option<Result<Row>> {
        self.records.advance().and_then(|more| more.then(|| self.row()).transpose()).transpose()
    }
}

/// The records of a file that are not blank, with their line numbers.
struct Records {
    reader: csv::Reader<Box<dyn Read>>,
    record: ByteRecord,
    line: u64,
}

impl Records {
    fn new(mut input: impl BufRead + 'static, separator: u8) -> Result<Self> {
        let start = input.fill_buf().map_err(|error| format!("cannot read the file: {error}"))?;
        let input: Box<dyn Read> = if start.starts_with(GZIP_MAGIC) {
            Box::new(MultiGzDecoder::new(input).chain(END))
        } else {
            Box::new(input.chain(END))
        };
        let reader = ReaderBuilder::new()
            .delimiter(separator)
            // The default miscounts lines that end in CRLF. The CR goes when cells are trimmed.
            .terminator(Terminator::Any(b'\n'))
            .has_headers(false)
            .flexible(true)
            .from_reader(input);
        Ok(Self { reader, record: ByteRecord::new(), line: 0 })
    }

    /// Moves to the next record, and returns whether there is one.
    fn advance(&mut self) -> Result<bool> {
        while self.reader.read_byte_record(&mut self.record).map_err(|e| self.damaged(e.into()))? {
            let bytes = self.record.as_slice();
            // Counted from its end, since a record's own position includes blank lines above it.
            let breaks = bytes.iter().filter(|&&byte| byte == b'\n').count() as u64;
            self.line = self.reader.position().line() - breaks;
            if bytes.ends_with(END) {
                let problem = "a quote is never closed; close it, or remove it";
                return Err(format!("line {}: {problem}", self.line).into());
            }
            self.line -= 1;
            if !bytes.trim_ascii().is_empty() && bytes != END.trim_ascii() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn damaged(&self, error: io::Error) -> String {
        let remedy = "it may be damaged or cut short, so copy it again";
        format!("cannot read the file after line {}: {error}; {remedy}", self.line)
    }

    fn text(&self, column: usize) -> Result<&str> {
        let text = str::from_utf8(&self.record[column]).ok().filter(|text| !text.contains('\0'));
        text.map(str::trim).ok_or_else(|| {
            let remedy = "if the file is UTF-16, Latin-1 or a workbook, save it as \"CSV UTF-8\"";
            format!("line {} is not UTF-8 text; {remedy}", self.line).into()
        })
    }
}

struct Header {
    names: Vec<String>,
    line: u64,
}

impl Header {
    fn read(records: &mut Records, from_line: u64) -> Result<Self> {
        while records.advance()? {
            if records.line >= from_line {
                return Self::parse(records);
            }
        }
        Err(format!("the file is empty from line {from_line}; it needs a header and rows").into())
    }

    fn parse(records: &Records) -> Result<Self> {
        let names = (0..records.record.len()).map(|column| records.text(column).map(String::from));
        let mut names = names.collect::<Result<Vec<_>>>()?;
        if names.iter().any(|name| name.contains('\r') && !name.contains('\n')) {
            return Err("lines end in a bare CR; save the file with LF or CRLF endings".into());
        }
        while names.pop_if(|name| name.is_empty()).is_some() {}
        Ok(Self { names, line: records.line })
    }

    /// An exact match, or else one in any letter case.
    fn find(&self, wanted: &str) -> Result<usize> {
        let wanted = wanted.trim();
        let mut found = self.matching(|name| name == wanted);
        if found.is_empty() {
            found = self.matching(|name| name.to_lowercase() == wanted.to_lowercase());
        }
        match found[..] {
            [column] => Ok(column),
            [] => Err(self.not_found(wanted).into()),
            _ => Err(format!("several columns are named {}; rename one", quote(wanted)).into()),
        }
    }

    /// As `find`, and also takes `NAME:LENGTH`.
    fn find_prefix(&self, wanted: &str) -> Result<(usize, usize)> {
        let prefix = wanted.rsplit_once(':').and_then(|(name, n)| Some((name, n.parse().ok()?)));
        match (self.find(wanted), prefix) {
            (Err(_), Some((name, length))) => Ok((self.find(name)?, length)),
            (column, _) => Ok((column?, usize::MAX)),
        }
    }

    fn matching(&self, test: impl Fn(&str) -> bool) -> Vec<usize> {
        (0..self.names.len()).filter(|&column| test(&self.names[column])).collect()
    }

    fn not_found(&self, wanted: &str) -> String {
        let mut names: Vec<_> = self.names.iter().take(COLUMNS_SHOWN).map(|n| quote(n)).collect();
        names.extend((self.names.len() > COLUMNS_SHOWN).then(|| "...".to_owned()));
        let separators = [(';', "';'"), ('\t', "tab"), ('|', "'|'"), (',', "','")];
        let is_inside = |mark| self.names.iter().any(|name| name.contains(mark));
        let separator = match separators.into_iter().find(|&(mark, _)| is_inside(mark)) {
            Some((_, option)) => {
                format!("if the cells have run together, add --separator {option}")
            }
            None => "if the cells have run together, add --separator CHAR".to_owned(),
        };
        format!(
            "there is no column {} in line {}, which has: {}\n  \
             {separator}\n  \
             if that line is a title and the header is below it, add --header-line N",
            quote(wanted),
            self.line,
            names.join(", "),
        )
    }

    /// With a cell too few or too many, there is no telling which one holds the group.
    fn check_row(&self, record: &ByteRecord, line: u64) -> Result<()> {
        let (cells, columns) = (record.iter().map(<[u8]>::trim_ascii), self.names.len());
        if record.len() < columns || cells.clone().skip(columns).any(|cell| !cell.is_empty()) {
            return Err(format!(
                "line {line} has {} cells, but the header in line {} has {columns}; give it one \
                 for each column, quote any that contains the separator, or remove the line",
                record.len(),
                self.line,
            )
            .into());
        }
        if cells.zip(&self.names).all(|(cell, name)| cell == name.as_bytes()) {
            return Err(format!("line {line} repeats the header; remove it").into());
        }
        Ok(())
    }
}
