//! `sync`, `mv`, `du`, filters and several sources, on disk.

use serde_json::json;

use crate::shell::{Run, Shell};

fn shell(files: &[&str]) -> Shell {
    let shell = Shell::new();
    files.iter().for_each(|file| shell.write(file, "12345"));
    shell
}

fn run(shell: &Shell, words: &str) -> Run {
    shell.json(&words.split(' ').collect::<Vec<_>>())
}

#[test]
fn a_sync_sends_changes_once() {
    let shell = shell(&["from/a", "from/d/b", "to/extra", "to/kept.log"]);
    let sync = || run(&shell, "sync --delete --exclude *.log from to").row();
    assert_eq!(
        sync(),
        json!({"copied": 2, "bytes": 10, "deleted": 1, "unchanged": 0, "failed": 0})
    );
    shell.write("from/a", "54321");
    assert_eq!([&sync()["copied"], &sync()["copied"]], [1, 0]);
    assert_eq!(shell.read("to/a"), b"54321");
    assert_eq!(shell.files(".cache/storage/sync").len(), 1);
    run(&shell, "sync --delete missing to").fails(3, "not_found");
    assert!(
        run(&shell, "sync from/a to").fails(3, "not_found")["advice"]
            .to_string()
            .contains("cp")
    );
    assert_eq!(shell.files("to"), ["a", "d/b", "kept.log"]);
}

#[test]
fn a_dry_run_prints_each_location_and_changes_nothing() {
    let shell = shell(&["from/a.csv", "from/d/b.tmp", "to/old.csv"]);
    let before = shell.files(".");
    for (words, changed) in [
        ("cp -r from to --include *.csv", &["to/a.csv"][..]),
        ("cp from/a.csv to", &["to/a.csv"]),
        ("mv -r from to --exclude d", &["to/a.csv"]),
        (
            "sync --delete from to --exclude *.tmp",
            &["to/a.csv", "to/old.csv"],
        ),
        ("rm -r from", &["from/a.csv", "from/d/b.tmp"]),
        ("rm -r . --include *.tmp", &["from/d/b.tmp"]),
        ("rm from/a.csv missing", &["from/a.csv"]),
    ] {
        let mut rows = run(&shell, &format!("{words} --dry-run")).succeeds().rows();
        assert_eq!(rows.pop().unwrap()["dry_run"], true);
        let printed = rows.iter().map(|row| row["location"].clone());
        assert!(
            printed.eq(changed.iter().map(|file| json!(shell.path(file)))),
            "{words}: {rows:?}"
        );
        assert_eq!(shell.files("."), before, "{words}");
    }
    run(&shell, "rm -r from --include [a").fails(2, "usage");
    run(&shell, "rm from/a.csv --exclude *.csv").fails(2, "usage");
}

#[test]
fn mv_goes_on_past_a_failure() {
    let shell = shell(&["from/a", "from/d/b", "to/a", "one"]);
    let moved = run(&shell, "mv -r --if-absent from to");
    moved.fails(4, "already_exists");
    assert_eq!(moved.rows(), [json!({"moved": 1, "bytes": 5, "failed": 1})]);
    run(&shell, "mv from to").fails(6, "invalid_location");
    run(&shell, "mv one -").fails(2, "usage");
    for words in ["mv one one", "mv one two", "mv two to"] {
        assert_eq!(run(&shell, words).row()["moved"], 1);
    }
    assert_eq!(shell.files("."), ["from/a", "to/a", "to/d/b", "to/two"]);
}

#[test]
fn several_sources_keep_their_names_and_several_urls_are_deleted() {
    let shell = shell(&["a", "d/a", "d/b"]);
    assert_eq!(run(&shell, "cp -r a d to").row()["copied"], 3);
    assert_eq!(shell.files("to"), ["a", "d/a", "d/b"]);
    run(&shell, "mv a d/a clash").fails(6, "invalid_location");
    let partly = run(&shell, "cp missing d/b some");
    partly.fails(3, "not_found");
    assert_eq!(
        partly.rows(),
        [json!({"copied": 1, "bytes": 5, "failed": 1})]
    );
    assert_eq!(run(&shell, "cp a d/b -").succeeds().text(), "1234512345");

    let partly = run(&shell, "rm a d d/b missing");
    partly.fails(6, "invalid_location");
    assert_eq!(partly.rows(), [json!({"deleted": 2, "failed": 1})]);
    assert_eq!(run(&shell, "rm -r to some").row()["deleted"], 4);
    assert_eq!(shell.files("."), ["d/a"]);
}

#[test]
fn du_and_ls_take_filters() {
    let shell = shell(&["t/a.csv", "t/d/b.csv", "t/d/c.tmp", "t/da"]);
    assert_eq!(
        run(&shell, "du t").row(),
        json!({"objects": 4, "bytes": 20})
    );
    assert_eq!(
        run(&shell, "du t/da").row(),
        json!({"objects": 1, "bytes": 5})
    );
    assert_eq!(
        run(&shell, "du -d 1 --include *.csv t").succeeds().rows(),
        [
            json!({"location": shell.path("t/d/"), "objects": 1, "bytes": 5}),
            json!({"objects": 2, "bytes": 10})
        ]
    );
    let listed = |words| run(&shell, words).succeeds().rows().len();
    assert_eq!(
        [
            listed("ls -r --exclude *.csv t"),
            listed("ls t/d*"),
            listed("ls -r t/d*")
        ],
        [2, 2, 3]
    );
}
