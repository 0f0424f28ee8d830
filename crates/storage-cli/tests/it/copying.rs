use std::os::unix::fs::{PermissionsExt, symlink};

use serde_json::json;

use crate::shell::{MIB, Run, Shell, json_lines, pattern, signal, wait_until};

#[test]
fn a_folder_is_copied_whole() {
    let shell = Shell::new();
    let mut bytes = 0;
    for index in 0..200 {
        shell.write(&format!("from/{}/%41 #{index}", index % 7), pattern(index));
        bytes += index;
    }
    shell.write("from/large", pattern(20 * MIB));
    shell.write("from2/neighbour", "");
    let row = shell.json(&["cp", "-r", "from", "to"]).row();
    assert_eq!(
        row,
        json!({"copied": 201, "bytes": bytes + 20 * MIB, "failed": 0})
    );
    assert_eq!(shell.files("to"), shell.files("from"));
    for file in shell.files("from") {
        assert!(shell.read(&format!("to/{file}")) == shell.read(&format!("from/{file}")));
    }
}

#[test]
fn one_object_keeps_its_name_in_a_folder() {
    let shell = Shell::new();
    shell.write("d/a", "x");
    shell.write("old/b", "");
    for to in ["renamed", "new/", "old", "."] {
        assert_eq!(shell.json(&["cp", "d/a", to]).row()["copied"], 1);
    }
    shell.json(&["cp", "-r", "d/a", "again"]).succeeds();
    assert_eq!(
        shell.files("."),
        ["a", "again", "d/a", "new/a", "old/a", "old/b", "renamed"]
    );
}

#[test]
fn a_slip_copies_nothing() {
    let shell = Shell::new();
    shell.write("d/a", "x");
    symlink("d", shell.path("alias")).unwrap();
    shell.json(&["cp", "d", "to"]).fails(6, "invalid_location");
    shell.json(&["cp", "missing", "to"]).fails(3, "not_found");
    shell
        .json(&["cp", "-r", "missing", "to"])
        .fails(3, "not_found");
    shell
        .json(&["cp", "-r", "missing/", "to"])
        .fails(3, "not_found");
    for (from, to) in [
        ("d", "d"),
        ("d", "d/sub"),
        ("d", "alias/sub"),
        ("mem://b/t", "memory://b/t/sub"),
    ] {
        shell
            .json(&["cp", "-r", from, to])
            .fails(6, "invalid_location");
    }
    assert_eq!(shell.files("."), ["alias", "d/a"]);
}

#[test]
fn each_failure_is_reported_and_the_rest_is_copied() {
    let shell = Shell::new();
    for name in ["a", "b", "c"] {
        shell.write(&format!("from/{name}"), "new");
    }
    shell.write("to/a", "old");
    shell.write("to/c", "old");
    let run = shell.json(&["cp", "-r", "--if-absent", "from", "to"]);
    run.fails(4, "already_exists");
    assert_eq!(run.rows(), [json!({"copied": 1, "bytes": 3, "failed": 2})]);
    let mut each: Vec<_> = json_lines(&run.stderr)[..2]
        .iter()
        .map(|f| f["location"].clone())
        .collect();
    each.sort_by_key(ToString::to_string);
    assert_eq!(each, [json!(shell.path("to/a")), json!(shell.path("to/c"))]);
    assert_eq!(
        ["to/a", "to/b"].map(|file| shell.read(file)),
        [b"old", b"new"]
    );
}

#[test]
fn a_link_in_the_destination_is_not_followed() {
    let shell = Shell::new();
    for file in ["from/folder/x", "from/file", "from/plain"] {
        shell.write(file, "new");
    }
    shell.write("outside/file", "old");
    shell.write("to/other", "");
    symlink("../outside", shell.path("to/folder")).unwrap();
    symlink("../outside/file", shell.path("to/file")).unwrap();
    let run = shell.json(&["cp", "-r", "from", "to"]);
    run.fails(6, "invalid_location");
    assert_eq!(run.rows(), [json!({"copied": 1, "bytes": 3, "failed": 2})]);
    assert_eq!(shell.files("outside"), ["file"]);
    assert_eq!(shell.read("outside/file"), b"old");
}

#[cfg(target_os = "linux")]
#[test]
fn a_file_whose_name_is_no_key_is_reported() {
    use std::os::unix::ffi::OsStrExt;
    let shell = Shell::new();
    shell.write("from/d/plain", "x");
    let latin1 = std::ffi::OsStr::from_bytes(b"caf\xe9");
    std::fs::write(shell.path("from/d").join(latin1), "x").unwrap();
    let run = shell.json(&["cp", "-r", "from", "to"]);
    run.fails(6, "invalid_location");
    assert!(run.stderr.contains("xE9"), "{}", run.stderr);
    assert_eq!(run.rows(), [json!({"copied": 1, "bytes": 1, "failed": 1})]);
}

#[cfg(target_os = "linux")]
#[test]
fn a_name_that_is_no_key_is_reported_behind_a_link_too() {
    use std::os::unix::ffi::OsStrExt;
    let shell = Shell::new();
    shell.write("from/plain", "x");
    shell.write("elsewhere/plain", "x");
    let latin1 = std::ffi::OsStr::from_bytes(b"caf\xe9");
    std::fs::write(shell.path("elsewhere").join(latin1), "x").unwrap();
    symlink("../elsewhere", shell.path("from/link")).unwrap();
    let run = shell.json(&["cp", "-r", "from", "to"]);
    let line = run.fails(6, "invalid_location");
    assert_eq!(line["location"], json!(shell.path("from/link/")));
    assert!(run.stderr.contains("xE9"), "{}", run.stderr);
    assert_eq!(run.rows(), [json!({"copied": 2, "bytes": 2, "failed": 1})]);
}

#[test]
fn a_link_past_the_limit_on_nesting_is_reported() {
    let shell = Shell::new();
    for depth in 0..5 {
        shell.write(&format!("{depth}/file"), "x");
    }
    for depth in 0..4 {
        let link = shell.path(&format!("{depth}/next"));
        symlink(format!("../{}", depth + 1), link).unwrap();
    }
    let run = shell.json(&["cp", "-r", "0", "to"]);
    let line = run.fails(6, "invalid_location");
    assert_eq!(
        line["location"],
        json!(shell.path("0/next/next/next/next/"))
    );
    assert!(run.stderr.contains("at most 3 links"), "{}", run.stderr);
    assert_eq!(run.rows(), [json!({"copied": 4, "bytes": 4, "failed": 1})]);
    assert_eq!(shell.json(&["cp", "-r", "1", "all"]).row()["copied"], 4);
}

#[test]
fn what_holds_no_object_is_no_failure() {
    let shell = Shell::new();
    shell.write("from/d/plain", "x");
    shell.write("from/.storage~tmp-4d2-17979cfe3d85cd15", "x");
    for (target, link) in [("..", "d/up"), ("gone", "broken"), ("loop", "loop")] {
        symlink(target, shell.path("from").join(link)).unwrap();
    }
    let row = shell.json(&["cp", "-r", "from", "to"]).row();
    assert_eq!(row, json!({"copied": 1, "bytes": 1, "failed": 0}));
}

#[test]
fn a_copy_into_a_parent_never_overwrites_its_own_source() {
    let shell = Shell::new();
    shell.write("p/c/x", "outer");
    shell.write("p/c/c/x", "inner, and larger");
    let run = shell.command(&["cp", "-r", "p/c", "p"]).output().unwrap();
    assert!(!run.status.success());
    assert_eq!(shell.read("p/c/x"), b"outer");
    assert_eq!(shell.read("p/x"), b"outer");
}

#[test]
fn a_file_with_a_reserved_name_fails_each_command_and_is_kept() {
    let shell = Shell::new();
    shell.write("from/.storage~notes", "mine");
    shell.write("from/plain", "x");
    for command in [
        &["ls", "from"][..],
        &["cp", "-r", "from", "to"],
        &["rm", "-r", "from"],
    ] {
        let run = shell.json(command);
        run.fails(6, "invalid_location");
        assert!(run.stderr.contains(".storage~notes"), "{}", run.stderr);
        assert_eq!(run.rows().len(), 1);
    }
    assert_eq!(shell.files("."), ["from/.storage~notes", "to/plain"]);
}

#[test]
fn a_private_folder_is_copied_as_one() {
    let shell = Shell::new();
    shell.write("from/d/k", "x");
    for (path, mode) in [("from", 0o700), ("from/d", 0o710), ("from/d/k", 0o600)] {
        std::fs::set_permissions(shell.path(path), PermissionsExt::from_mode(mode)).unwrap();
    }
    for command in [&["cp", "-r", "from", "to"][..], &["cp", "from/d/k", "one/"]] {
        Run::of(shell.spawn_after("umask 022", command)).succeeds();
    }
    let modes = ["to", "to/d", "to/d/k", "one", "one/k"].map(|path| shell.mode(path));
    assert_eq!(modes, [0o700, 0o710, 0o600, 0o710, 0o600]);
}

#[test]
fn a_folder_is_copied_with_few_file_descriptors() {
    let shell = Shell::new();
    for index in 0..600 {
        shell.write(&format!("from/{}/{index}", index % 30), "x");
    }
    let copy = shell.spawn_after("ulimit -n 64", &["--json", "cp", "-r", "from", "to"]);
    assert_eq!(Run::of(copy).row()["copied"], 600);
    assert_eq!(shell.files("to"), shell.files("from"));
}

#[test]
fn nothing_of_a_killed_copy_outlasts_the_next() {
    let shell = Shell::new();
    shell.write("from/d/k", "new");
    shell.write("to/d/k", "old");
    // This holds the copy back, with its temporary file written.
    let lock = std::fs::File::open(shell.path("to/d")).unwrap();
    lock.lock().unwrap();
    let child = shell.spawn(&["cp", "-r", "from", "to"]);
    wait_until(|| shell.files("to").len() == 2);
    signal(&child, "KILL");
    assert_eq!(Run::of(child).code, None);
    lock.unlock().unwrap();
    shell.json(&["cp", "-r", "from", "to"]).succeeds();
    assert_eq!(shell.files("to"), ["d/k"]);
}

#[test]
fn a_signal_stops_the_copy_of_a_large_file() {
    let shell = Shell::new();
    let large = std::fs::File::create(shell.path("large")).unwrap();
    large.set_len(8 << 30).unwrap();
    let child = shell.spawn(&["--json", "cp", "large", "to/"]);
    wait_until(|| !shell.files("to").is_empty());
    signal(&child, "HUP");
    Run::of(child).fails(129, "interrupted");
    assert_eq!(shell.files("to"), [""; 0]);
}
