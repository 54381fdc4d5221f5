//! Text tables with aligned columns.

use std::fmt;

use unicode_width::UnicodeWidthStr;

use crate::output::escape;

/// A table. A heading that begins with `>` has its column aligned to the right. A column that is
/// empty in every row is left out.
pub(crate) struct Table<const N: usize> {
    headings: [&'static str; N],
    rows: Vec<[String; N]>,
}

impl<const N: usize> Table<N> {
    pub(crate) fn new(
        headings: [&'static str; N],
        rows: impl IntoIterator<Item = [String; N]>,
    ) -> Self {
        Self { headings, rows: rows.into_iter().map(|row| row.map(|cell| escape(&cell))).collect() }
    }
}

impl<const N: usize> fmt::Display for Table<N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let headings = self.headings.map(|heading| heading.trim_start_matches('>').to_owned());
        let columns = Vec::from_iter((0..N).filter_map(|column| {
            let width = self.rows.iter().map(|row| row[column].width()).max()?;
            (width > 0).then(|| (column, width.max(headings[column].len())))
        }));
        for row in [&headings].into_iter().chain(&self.rows) {
            let cells = columns.iter().map(|&(column, width)| {
                let (cell, padding) = (&row[column], " ".repeat(width - row[column].width()));
                if self.headings[column].starts_with('>') {
                    format!("{padding}{cell}")
                } else {
                    format!("{cell}{padding}")
                }
            });
            writeln!(f, "{}", Vec::from_iter(cells).join("  ").trim_end())?;
        }
        Ok(())
    }
}

/// A cell that is empty for zero, so that its column is left out if no row needs it.
pub(crate) fn unless_zero(count: u64) -> String {
    if count == 0 { String::new() } else { count.to_string() }
}

/// The start of a long text.
pub(crate) fn shorten(text: &str, characters: usize) -> String {
    match text.char_indices().nth(characters) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}
