//! Mistakes that get a message that says what to type.

use storage_test_servers::{Reply, Scripted};

use crate::shell::{Run, Shell, signal, text, wait_until};

#[test]
fn what_is_nearly_a_url_makes_no_folder() {
    let shell = Shell::new();
    shell.write("f", "x");
    for slip in [
        "s3//lake/x",
        "remote:lake/x",
        "s3:lake",
        "s3:2026/x",
        "remote:",
        "me@host:x",
    ] {
        let line = shell.json(&["cp", "f", slip]).fails(6, "invalid_location");
        assert!(text(&line["message"]).contains("s3://"), "{line}");
    }
    for name in ["./remote:x", "remote:x", "at-10:30"] {
        shell.json(&["cp", "f", name]).succeeds();
    }
    assert_eq!(shell.files("."), ["at-10:30", "f", "remote:x"]);
}

#[test]
fn a_wildcard_that_names_nothing_is_answered_with_a_filter() {
    let shell = Shell::new();
    shell.write("t/a.tmp", "x");
    for words in [
        &["rm", "t/*.tmp"][..],
        &["rm", "-r", "t/*.tmp"],
        &["cp", "t/*.tmp", "to/"],
    ] {
        let line = shell.json(words).fails(3, "not_found");
        assert!(
            text(&line["advice"]).contains("-r --include '/*.tmp' "),
            "{line}"
        );
    }
    shell.write("q?/a", "x");
    shell
        .json(&["rm", "-r", "--include", "*.tmp", "q?/"])
        .succeeds();
    shell.write("t/*.tmp", "x");
    assert_eq!(shell.json(&["rm", "t/*.tmp"]).row()["deleted"], 1);
    assert_eq!(shell.files("t"), ["a.tmp"]);
}

#[test]
fn a_glob_that_repeats_the_folders_path_deletes_nothing() {
    let shell = Shell::new();
    shell.write("site/keep/a", "x");
    shell.write("site/site/b", "x");
    let absolute = shell.path("site/keep").display().to_string();
    for glob in ["site/keep", "./site/keep", &absolute, &absolute[1..]] {
        let line = shell
            .json(&["rm", "-r", "--exclude", glob, "site/"])
            .fails(2, "usage");
        assert!(text(&line["message"]).contains("type `/keep`"), "{line}");
    }
    shell
        .json(&["rm", "-r", "--exclude", "site/b", "site"])
        .succeeds();
    assert_eq!(shell.files("site"), ["site/b"]);
}

#[test]
fn a_glob_with_the_buckets_name_or_a_step_up_is_refused() {
    for glob in ["lake/t/keep", "t/keep", "../t/keep"] {
        let words = ["rm", "-r", "--exclude", glob, "mem://lake/t"];
        Shell::new().json(&words).fails(2, "usage");
    }
    let anchored = ["rm", "-r", "--exclude", "/t/keep", "mem://lake/t"];
    Shell::new().json(&anchored).succeeds();
}

#[test]
fn a_star_is_no_leave_to_empty_a_bucket() {
    for glob in ["*", "/*", "**", "*/"] {
        let words = ["rm", "-r", "--include", glob, "mem://lake/"];
        Shell::new().json(&words).fails(6, "invalid_location");
    }
}

#[test]
fn an_exclude_skips_what_cannot_be_listed() {
    let shell = Shell::new();
    shell.write("from/a", "x");
    shell.write("from/.storage~notes", "x");
    shell
        .json(&["sync", "from", "to"])
        .fails(6, "invalid_location");
    shell
        .json(&["sync", "--exclude", "*notes", "from", "to"])
        .succeeds();
}

#[cfg(unix)]
#[test]
fn a_link_moves_before_the_file_that_it_leads_to() {
    let shell = Shell::new();
    shell.write("real", "xy");
    std::os::unix::fs::symlink("real", shell.path("z")).unwrap();
    let moved = shell.json(&["mv", "-j", "1", "real", "z", "mem://lake/"]);
    assert_eq!(moved.row()["bytes"], 4);
    assert!(!shell.path("z").is_symlink());
}

#[test]
fn a_folder_with_nothing_in_it_gets_a_word() {
    for verb in ["ls", "du"] {
        let run = Shell::new().run(&[verb, "mem://lake/nope/"]);
        assert!(
            run.succeeds()
                .stderr
                .contains("no objects are at mem://lake/nope/")
        );
    }
}

#[test]
fn an_unknown_scheme_gets_no_advice_about_crates() {
    let line = Shell::new()
        .json(&["ls", "r2://b"])
        .fails(6, "unknown_scheme");
    assert!(text(&line["advice"]).contains("s3.endpoint"), "{line}");
    assert!(!line.to_string().contains("crate"), "{line}");
}

#[test]
fn ctrl_c_ends_a_folders_copy_with_one_line() {
    let server = Scripted::always(Reply::ok("").header("etag", "\"1\""));
    let shell = Shell::with([
        ("s3.endpoint", &*server.url()),
        ("s3.access-key-id", "id"),
        ("s3.secret-access-key", "secret"),
    ]);
    (0..5000).for_each(|index| shell.write(&format!("from/{index}"), "x"));
    let child = shell.spawn(&["--json", "cp", "-r", "-j", "8", "from", "s3://b/t"]);
    wait_until(|| server.requests().len() > 20);
    signal(&child, "INT");
    let run = Run::of(child);
    assert!(text(&run.fails(130, "interrupted")["message"]).contains("so far: copied"));
    assert_eq!(run.stderr.lines().count(), 1, "{}", run.stderr);
}
