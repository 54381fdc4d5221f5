use std::io::{Cursor, Write};

use flate2::write::GzEncoder;

use super::*;

const CLEAN: &str = "at,plane,to\n05:15,N1,IAH\n05:29,,MIA\n05:40,N1,BOS\n";

fn layout() -> Layout {
    Layout { group_by: "plane".into(), id_from: Vec::new(), separator: b',', header_line: 1 }
}

fn read(file: impl Into<Vec<u8>>, layout: &Layout) -> Result<Vec<Row>, String> {
    let rows = CsvRows::new(Cursor::new(file.into()), layout).and_then(Iterator::collect);
    rows.map_err(|error| error.to_string())
}

#[track_caller]
fn assert_reads_as_clean(file: impl Into<Vec<u8>>, layout: &Layout) {
    let rows = read(file, layout).unwrap();
    let rows: Vec<_> = rows.iter().map(|row| (&*row.group, &*row.cells)).collect();
    let clean: [(_, &[u8]); 3] =
        [("N1", b"05:15,N1,IAH"), (NO_GROUP, b"05:29,,MIA"), ("N1", b"05:40,N1,BOS")];
    assert_eq!(rows, clean);
}

#[track_caller]
fn assert_refused(file: impl Into<Vec<u8>>, expected: &str) {
    let error = read(file, &layout()).unwrap_err();
    assert!(error.contains(expected), "{error}");
}

fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn harmless_differences_give_the_same_rows() {
    for file in [
        CLEAN.to_owned(),
        CLEAN.trim_end().to_owned(),
        format!("\u{feff}{CLEAN}"),
        format!("\n,,\n{CLEAN}"),
        CLEAN.replace("plane", " PLANE "),
        CLEAN.replace("IAH", "\"IAH\"").replace('\n', "\r\n"),
        CLEAN.replace('\n', "\n\n , ,\n"),
        CLEAN.replace('\n', ",,\n"),
        CLEAN.replace(',', ", "),
    ] {
        assert_reads_as_clean(file, &layout());
    }
}

#[test]
fn gzip_is_read_to_its_last_member_and_refused_if_cut_short() {
    assert_reads_as_clean([gzip(&CLEAN[..20]), gzip(&CLEAN[20..])].concat(), &layout());
    assert_refused(&gzip(CLEAN)[..30], "cut short");
}

#[test]
fn another_separator_names_the_option_that_reads_it() {
    for (mark, option) in [(";", "';'"), ("\t", "tab"), ("|", "'|'")] {
        let file = CLEAN.replace(',', mark);
        assert_refused(&*file, &format!("--separator {option}"));
        let separator = separator(option.trim_matches('\'')).unwrap();
        assert_reads_as_clean(file, &Layout { separator, ..layout() });
    }
}

#[test]
fn a_title_names_the_option_that_skips_it() {
    let file = format!("Departures\n\n{CLEAN}");
    assert_refused(&*file, "--header-line");
    assert_reads_as_clean(file, &Layout { header_line: 3, ..layout() });
}

#[test]
fn a_missing_column_lists_the_others_escaped() {
    assert_refused(
        "at,\x1b[2Jto\n",
        r#"no column "plane" in line 1, which has: "at", "\u{1b}[2Jto""#,
    );
}

#[test]
fn an_ambiguous_column_is_refused_unless_one_matches_exactly() {
    assert_refused("Plane,PLANE\n", "several columns");
    assert_eq!(read("Plane,plane\na,b\n", &layout()).unwrap()[0].group, "b");
}

#[test]
fn other_encodings_and_line_endings_are_refused() {
    let utf16 = |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    assert_refused(utf16(CLEAN), "CSV UTF-8");
    assert_refused(utf16(&format!("\u{feff}{CLEAN}")), "CSV UTF-8");
    assert_refused(b"at,plane\n1,caf\xe9\n", "line 2 is not UTF-8");
    assert_refused(CLEAN.replace('\n', "\r"), "bare CR");
    assert_refused("", "the file is empty");
}

#[test]
fn a_bad_row_is_refused_with_its_line() {
    for ending in ["\n", "\r\n"] {
        let file = |row| format!("at,plane,to\n1,N1,\"two\nlines\"\n\n{row}\n2,N2,BOS\n");
        let file = |row| file(row).replace('\n', ending);
        assert_refused(file("1,N1"), "line 5 has 2 cells");
        assert_refused(file("1,5,N1,IAH"), "line 5 has 4 cells");
        assert_refused(file("1,N1,\"IAH"), "line 5: a quote is never closed");
        assert_refused(file("at,plane,to"), "line 5 repeats the header");
    }
}

#[test]
fn ids_come_from_whole_cells_or_their_starts() {
    let layout = Layout { id_from: vec!["at:2".into(), "TO".into()], ..layout() };
    let rows = read("at,plane,to\n05:15,N1,A\n05:40,N1,A\n0,N1,5A\n,N1,\n", &layout).unwrap();
    assert_eq!(rows[0].id, rows[1].id);
    assert_ne!(rows[0].id, rows[2].id);
    assert_eq!(rows[3].id, None);
}

#[test]
fn generated_rows_follow_the_seed() {
    assert!(generate(100, 1).eq(generate(100, 1)));
    assert!(generate(100, 1).ne(generate(100, 2)));
}
