//! A crate's modules form layers: each imports only those that `lib.rs` declares before it.

use std::fs;
use std::path::Path;

/// The lines of code, without comments, of a file or of every file under a directory.
fn code_of(path: &Path) -> Vec<(String, String)> {
    if path.is_dir() {
        return path
            .read_dir()
            .unwrap()
            .flat_map(|entry| code_of(&entry.unwrap().path()))
            .collect();
    }
    let text = fs::read_to_string(path).unwrap();
    let lines = text.lines().enumerate().filter(|(_, line)| !line.trim_start().starts_with("//"));
    lines.map(|(index, line)| (format!("{}:{}", path.display(), index + 1), line.into())).collect()
}

/// The first name of each path that begins with `crate::`, also in a group such as `crate::{a, b}`.
fn imported(line: &str) -> impl Iterator<Item = &str> {
    let is_end = |character: char| !character.is_alphanumeric() && character != '_';
    let groups = line.split("crate::").skip(1).map(|path| match path.strip_prefix('{') {
        Some(group) => Vec::from_iter(group.split(", ")),
        None => vec![path],
    });
    groups.flatten().map(move |path| path.split(is_end).next().unwrap())
}

/// Checks one crate. The root exports the API, so only the layers above `api` may import from it.
fn check_layers(source: &str, api: &str, in_order: &[&str]) {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join(source);
    let root = fs::read_to_string(source.join("lib.rs")).unwrap();
    let declared = root.lines().map(|line| line.trim_start_matches("pub "));
    let layers =
        Vec::from_iter(declared.filter_map(|it| it.strip_prefix("mod ")?.strip_suffix(';')));
    let level = |name: &str| layers.iter().position(|&layer| layer == name);
    assert!(in_order.is_sorted_by_key(|name| level(name).unwrap()), "{layers:?}");

    let (mut imports, mut wrong) = (0, Vec::new());
    for &layer in &layers {
        let path = Some(source.join(layer)).filter(|path| path.is_dir());
        for (place, line) in code_of(&path.unwrap_or(source.join(format!("{layer}.rs")))) {
            for name in imported(&line) {
                let is_allowed = match level(name) {
                    None => level(layer) > level(api),
                    imported => imported <= level(layer),
                };
                imports += 1;
                wrong.extend((!is_allowed).then(|| format!("{place}: {}", line.trim())));
            }
        }
    }
    assert!(imports > 50 && wrong.is_empty(), "of {imports} imports:\n{}", wrong.join("\n"));
}

#[test]
fn no_import_of_the_library_points_to_a_higher_layer() {
    check_layers("../src", "api", &["rules", "engine", "store", "api"]);
}

#[test]
fn no_import_of_the_server_points_to_a_higher_layer() {
    check_layers("../server/src", "server", &["sqs", "admin", "http", "server"]);
}

#[test]
fn postgres_names_neither_the_engine_nor_the_local_store() {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("../src/store/postgres");
    for (place, line) in code_of(&source) {
        let others = ["crate::engine", "crate::journal", "local::"];
        assert!(!others.iter().any(|other| line.contains(other)), "{place}: {line}");
    }
}
