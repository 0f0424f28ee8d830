use serde_json::json;

use crate::shell::{Run, Shell};

fn table(shell: &Shell, words: &str) -> Run {
    let words: Vec<_> = ["table"].into_iter().chain(words.split(' ')).collect();
    shell.json(&words)
}

#[test]
fn commits_make_a_log_and_a_file_set() {
    let shell = Shell::new();
    table(&shell, "log t").fails(3, "not_found");
    table(&shell, "files t").fails(3, "not_found");
    let commits = [
        "commit t --add a --add b",
        "commit t --remove a --add c",
        "commit t --remove b",
    ]
    .map(|words| table(&shell, words).row());
    assert_eq!(
        table(&shell, "log t").succeeds().rows(),
        [
            json!({"version": 1, "id": commits[0]["id"], "added": ["a", "b"], "removed": []}),
            json!({"version": 2, "id": commits[1]["id"], "added": ["c"], "removed": ["a"]}),
            json!({"version": 3, "id": commits[2]["id"], "added": [], "removed": ["b"]}),
        ]
    );
    assert_eq!(table(&shell, "files t").column("path"), ["c"]);
    assert_eq!(
        table(&shell, "files t --version 2").column("path"),
        ["b", "c"]
    );
    table(&shell, "files t --version 4").fails(3, "not_found");
}

#[test]
fn a_conflict_commits_nothing() {
    let shell = Shell::new();
    table(&shell, "commit t --add a").succeeds();
    for words in [
        "commit t --add a",
        "commit t --remove gone",
        "commit t --remove gone --add b",
    ] {
        let failure = table(&shell, words).fails(4, "conflict");
        assert_eq!(failure["class"], "precondition");
        assert_eq!(failure["effect"], "not_applied");
    }
    assert_eq!(table(&shell, "log t").row()["version"], 1);
}

#[test]
fn a_commit_with_a_key_applies_once() {
    let shell = Shell::new();
    for repeated in [false, true] {
        let row = table(&shell, "commit t --key job-7 --add a").row();
        assert_eq!(
            json!([row["version"], row["repeated"]]),
            json!([1, repeated])
        );
    }
}

#[test]
fn racing_appends_all_land_and_one_racing_replace_wins() {
    let shell = Shell::new();
    table(&shell, "commit t --add old").succeeds();
    let start = |index: usize| {
        let path = format!("file-{index}");
        let replace: &[&str] = if index < 4 { &["--remove", "old"] } else { &[] };
        shell.spawn(&[&["table", "commit", "t", "--add", &path], replace].concat())
    };
    let racers: Vec<_> = (0..12).map(start).collect();
    let mut codes: Vec<_> = racers
        .into_iter()
        .map(|racer| Run::of(racer).code.unwrap())
        .collect();
    codes[..4].sort();
    assert_eq!(codes, [0, 4, 4, 4, 0, 0, 0, 0, 0, 0, 0, 0]);
    assert_eq!(table(&shell, "files t").column("path").len(), 9);
    assert_eq!(table(&shell, "log t").rows().len(), 10);
}

#[test]
fn expire_trims_the_log_and_keeps_the_files() {
    let shell = Shell::new();
    table(&shell, "expire t --retain-last 2").fails(3, "not_found");
    for name in ["a", "b", "c", "d"] {
        table(&shell, &format!("commit t --add {name}")).succeeds();
    }
    table(&shell, "expire t --retain-last 0").fails(2, "usage");
    assert_eq!(
        table(&shell, "expire t --retain-last 9").row()["deleted"],
        0
    );
    assert_eq!(
        table(&shell, "expire t --retain-last 2").row()["oldest_version"],
        3
    );
    assert_eq!(table(&shell, "log t").succeeds().rows().len(), 2);
    assert_eq!(
        table(&shell, "files t").column("path"),
        ["a", "b", "c", "d"]
    );
}
