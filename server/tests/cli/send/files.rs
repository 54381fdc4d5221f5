//! What the rows of a file become.

use laneq::QueueConfig;
use serde_json::json;

use super::rig::Rig;

const CSV: &str =
    "dedup_id,group,note\n007,b,\"café, \"\"x\"\"\"\n7,a,\"two\nlines\"\n8,b,5\" nail\n";
const MESSAGES: [&str; 3] = [
    r#"b 007 {"dedup_id":"007","group":"b","note":"café, \"x\""}"#,
    r#"a 7 {"dedup_id":"7","group":"a","note":"two\nlines"}"#,
    r#"b 8 {"dedup_id":"8","group":"b","note":"5\" nail"}"#,
];

#[test]
fn csv_as_people_save_it_gives_the_same_messages() {
    let separated = |mark| CSV.replace(',', mark).replace(&format!("é{mark}"), "é,");
    for (name, content, flags) in [
        ("a.csv", CSV.to_owned(), ""),
        ("A.CSV", format!("\u{feff}{}", CSV.replace('\n', "\r\n")), ""),
        ("a.csv", CSV.trim_end().into(), ""),
        ("a.csv", format!("\n,,\n{}\n , ,\n", CSV.replace("\n8", "\n\n,,\n8")), ""),
        ("a.csv", CSV.replace("note\n", "note,,\n").replace("nail", "nail,,"), ""),
        (
            "a.csv",
            CSV.replace("dedup_id,group", "\u{feff}\"dedup_id\", group ").replace(",\"t", ", \"t"),
            "",
        ),
        ("a.csv", separated(";"), "--separator ;"),
        ("a.tsv", separated("\t"), ""),
        ("a.txt", separated("\t"), "--format csv --separator tab"),
        ("a.csv", format!("\"Orders\n\n{CSV}"), "--header-line 3"),
    ] {
        let rig = Rig::fifo();
        rig.send_file(name, &content, flags).ends(0).says("Sent 3 of 3 rows");
        assert_eq!(rig.messages(), MESSAGES, "{content:?}");
    }
}

#[test]
fn a_pipe_is_read_like_a_file() {
    for path in ["-", "/dev/stdin"].into_iter().take(if cfg!(unix) { 2 } else { 1 }) {
        let rig = Rig::fifo();
        let run = rig.send_piped(CSV, &format!("--file {path} --format csv")).ends(0);
        assert_eq!(run.err, "", "there is no terminal to draw progress on");
        run.says("line break inside quotes: 1, the first in line 3");
        assert_eq!(rig.messages(), MESSAGES);
    }
}

#[test]
fn a_file_that_is_in_doubt_is_refused_with_the_remedy() {
    let rig = Rig::fifo();
    let utf16 = |text: &str| Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes));
    let endless = format!("group\n\"{}", format!("{}\n", "x".repeat(1 << 20)).repeat(9));
    let files: [(&[u8], _, _); _] = [
        (b"", "", "no header"),
        (b"group;id\na;1\n", "", "--separator ';'"),
        (b"group;id\na;1\n", "--group g", "--separator ';'"),
        (b"\"group\";\"id\"\na;1\n", "", "give --separator"),
        (b"Orders\ngroup,id\na,1\n", "", "--header-line N"),
        (b"Orders,,\ngroup,id\na,1\n", "--group g", "--header-line N"),
        (b"customer,id\na,1\n", "", "--group-column NAME"),
        (b"group,id\na,1\n", "--body-column text", "has no column \"text\""),
        (b"group,n,n\na,1,2\n", "", "has \"n\" twice"),
        (b"group,Id,ID\na,1,2\n", "--dedup-id-column id", "has \"id\" twice"),
        (b"group,id\ra,1\r", "", "LF or CRLF"),
        (&utf16("\u{feff}group,id\na,1\n"), "", "save the file as UTF-8"),
        (&utf16("group,id\na,1\n"), "", "save the file as UTF-8"),
        (b"group,n\na,1\na,\"2\na,3\n", "", "line 3 opens a quote"),
        (b"group,n\na,1\na,\"2\na,3\na,\"4\"\n", "", "line 3 opens a quote"),
        (&[b','; 100_000], "", "over 100000 cells"),
        (endless.as_bytes(), "", "8388608 bytes that a row may have, line 2 opens a quote"),
        (&[b"group\n", &vec![b'x'; 9 << 20][..]].concat(), "", "line 2 is longer than"),
    ];
    for (content, flags, remedy) in files {
        rig.send_file("a.csv", content, &format!("--skip-bad-rows {flags}")).ends(3).says(remedy);
    }
    assert!(rig.messages().is_empty());
}

#[test]
fn columns_are_found_in_any_letter_case_and_the_exact_name_wins() {
    let rig = Rig::fifo();
    rig.send_file("a.csv", "GROUP,Dedup_Id,Text\n a , 1 , x \n", "--body-column text").ends(0);
    let flags = "--group-column ÉTAT --dedup-id-column KEY --body-column key";
    rig.send_file("a.csv", "état,key,KEY\nb,y,2\n", flags).ends(0);
    rig.send_file("a.csv", "group,text\nb,z\n", "--group c --body-column text").ends(0);
    assert_eq!(rig.messages(), ["a 1  x ", "b 2 y", "c - z"]);
}

#[test]
fn json_lines_are_sent_as_written_and_numbers_keep_their_text() {
    let rig = Rig::fifo();
    let lines = [
        r#"{"z": 1, "Group": 1.0, "dedup_id": 12345678901234567890123}"#,
        r#"{"dedup_id": 12345678901234567890124, "group": 1e3}"#,
        r#"{"group": "caf\u00e9", "dedup_id": null, "inner": {"dedup_id": 5}}"#,
    ];
    let content = format!("\u{feff}{}", lines.join("\r\n\r\n"));
    rig.send_file("a.jsonl", content, "").ends(0).says("without an ID: 1, the first in line 5");
    let bodies = "{\"b\": \"x\\ny\"}\n{\"b\": [1.50, {}]}\n";
    rig.send_file("a.ndjson", bodies, "--group g --body-column b").ends(0);
    let expected = [
        &format!("1.0 12345678901234567890123 {}", lines[0]),
        &format!("1e3 12345678901234567890124 {}", lines[1]),
        &format!("café - {}", lines[2]),
        "g - x\ny",
        "g - [1.50, {}]",
    ];
    assert_eq!(rig.messages(), expected);
}

#[test]
fn the_summary_names_the_column_that_made_rows_duplicates() {
    let content = "group,DEDUP_ID\na,1\nb,1\nb,\n";
    let run = Rig::fifo().send_file("a.csv", content, "").ends(0);
    run.says("Sent 2 of 3 rows: 1 duplicate, 0 bad").says("IDs come from \"DEDUP_ID\"");
    let expected = json!({
        "sent": 2, "duplicates": 1, "good_rows": 3, "bad_rows": 0, "first_bad_rows": [],
        "header_line": 1, "group_column": "group", "dedup_id_column": "DEDUP_ID",
        "tenant_column": null,
        "rows_without_id": { "count": 1, "first_line": 4 },
        "rows_of_several_lines": { "count": 0, "first_line": null },
        "stopped": null,
    });
    assert_eq!(Rig::fifo().send_file("a.csv", content, "--json").ends(0).json(), expected);

    let plain_id = content.replace("DEDUP_ID", "id");
    for (config, content) in [(QueueConfig::fifo(), &*plain_id), (QueueConfig::standard(), content)]
    {
        let rig = Rig::new(config);
        let summary = rig.send_file("a.csv", content, "--json").ends(0).json();
        assert_eq!((rig.messages().len(), &summary["dedup_id_column"]), (3, &json!(null)));
    }
}

#[test]
fn a_header_that_no_name_confirms_is_mentioned() {
    let run = Rig::fifo().send_file("a.csv", "\n1,x\n2,y\n", "--group g").ends(0);
    run.says("Sent 1 of 1 row").says("Line 2 was taken as the header");
}

#[test]
fn text_from_a_file_cannot_act_on_a_terminal() {
    let rig = Rig::new(QueueConfig::fifo().max_group_bytes(300));
    let trick = "\u{1b}[2J\u{9b}\u{202e}\u{7}";
    for (name, content, shown) in [
        ("a.csv", format!("{trick},b\n1,2\n"), "[2J"),
        ("a.jsonl", format!("{trick}\n"), "[2J"),
        ("a.csv", format!("group\n{trick}\n{trick}\n"), "is full"),
    ] {
        for flags in ["--wait 0s", "--wait 0s --json"] {
            let run = rig.send_file(name, &content, flags).says(shown);
            let printed = run.out + &run.err;
            assert!(printed.chars().all(|c| c == '\n' || matches!(c, ' '..='~')), "{printed:?}");
        }
    }
}
