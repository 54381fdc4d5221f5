//! Where rows come from: a generator, or a CSV file.

mod file;
#[cfg(test)]
mod tests;

pub use self::file::{CsvRows, Layout, separator};

/// The group of the rows whose group cell is empty. Cells are trimmed, so none has this value.
pub const NO_GROUP: &str = " (empty)";

#[derive(Debug, PartialEq)]
pub struct Row {
    /// Where it starts in the input.
    pub line: u64,
    pub group: String,
    /// An ID made from its own cells, if one was asked for.
    pub id: Option<String>,
    pub cells: Vec<u8>,
}

/// Payments on 10,000 accounts, of which a few are very busy.
pub fn generate(rows: u64, seed: u64) -> impl Iterator<Item = Row> {
    let mut rng = fastrand::Rng::with_seed(seed);
    (1..=rows).map(move |line| {
        let group = format!("account-{}", (rng.f64().powi(3) * 10_000.0) as u32);
        let cells = format!("txn-{line},{group},{:+}", rng.i32(-500..=500)).into();
        Row { line, group, id: None, cells }
    })
}

/// The start of some text from a file, escaped so that it cannot control the terminal.
pub fn quote(text: &str) -> String {
    let start = &text[..text.floor_char_boundary(80)];
    format!("{start:?}{}", if start.len() < text.len() { "..." } else { "" })
}
