//! `--set`, `--config`, `--handle`, and mistakes in the command line.

use crate::shell::{Shell, text};

const CANARY: &str = "canary-4f1d";

#[test]
fn a_usage_error_ends_with_the_json_line() {
    let shell = Shell::new();
    for slip in [
        &[][..],
        &["nope"],
        &["ls"],
        &["ls", "--nope", "t"],
        &["table"],
        &["ls", "t", "--set", "a=b"],
    ] {
        assert_eq!(shell.json(slip).fails(2, "usage")["effect"], "not_applied");
        assert_eq!(shell.run(slip).code, Some(2));
    }
    shell.run(&["ls", "--json"]).fails(2, "usage");
}

#[test]
fn a_set_value_is_never_echoed() {
    let shell = Shell::new();
    let long = CANARY.repeat(30);
    for slip in [
        format!("--set {CANARY} schemes"),
        format!("--set ={CANARY} schemes"),
        format!("--set s3.secret-access-key {CANARY} schemes"),
        format!("--set s3.secret-access-key = {CANARY} schemes"),
        format!("--set s3.secret-access-key= {CANARY} schemes"),
        format!("--set a=b s3.secret-access-key={CANARY} schemes"),
        format!("--set s3.secret-access-key=a --{CANARY} schemes"),
        format!("--sett s3.secret-access-key={CANARY} schemes"),
        format!("--sett=s3.secret-access-key={CANARY} schemes"),
        format!("ls t --set s3.secret-access-key={CANARY}"),
        format!("--set retry.max-attempts={CANARY} ls t"),
        format!("--set retry.max-attempts={long} ls t"),
        format!("--set retry.max-attempts=`{CANARY} ls t"),
    ] {
        let words: Vec<_> = slip.split(' ').collect();
        for run in [shell.run(&words), shell.json(&words)] {
            assert_ne!(run.code, Some(0), "{slip}");
            assert!(!run.stderr.contains(CANARY), "{slip}: {}", run.stderr);
        }
    }
}

#[test]
fn a_bad_value_names_its_key_and_a_near_miss_is_warned_of() {
    let shell = Shell::new();
    let bad = shell.json(&["--set", "io.hedge-reads=nope", "ls", "t"]);
    assert!(text(&bad.fails(6, "invalid_config")["message"]).contains("io.hedge-reads"));
    let near = shell.run(&["--set", "retry.max-atempts=3", "ls", "t"]);
    assert!(near.succeeds().stderr.contains("retry.max-attempts"));
}

#[test]
fn set_overrides_config_which_overrides_the_handle() {
    let shell = Shell::new();
    let made = shell.run(&["--set", "io.allowed-schemes=s3", "handle"]);
    shell.write("h", &made.succeeds().stdout);
    shell.write(
        "c",
        "\u{feff}# saved on Windows\r\n  io.allowed\\u002dschemes : mem  \r\n",
    );
    let schemes =
        |words: &[&str]| shell.json(&[words, &["schemes"]].concat()).column("scheme")[0].clone();
    assert_eq!(schemes(&["--handle", "h"]), "s3");
    assert_eq!(schemes(&["--config", "c", "--handle", "h"]), "mem");
    assert_eq!(
        schemes(&[
            "--set",
            "io.allowed-schemes=file",
            "--config",
            "c",
            "--handle",
            "h"
        ]),
        "file"
    );
}

#[test]
fn a_config_file_in_another_format_is_refused() {
    let shell = Shell::new();
    let warnings = |file: &str| {
        shell.write("c", file);
        let run = shell.run(&["--config", "c", "schemes"]);
        run.succeeds().stderr.clone()
    };
    for file in [
        format!("[default]\naws_secret_access_key = {CANARY}"),
        format!("export AWS_SECRET_ACCESS_KEY={CANARY}"),
        format!("{{\"s3.secret-access-key\": \"{CANARY}\"}}"),
        format!("s3:\n  secret-access-key: {CANARY}"),
    ] {
        shell.write("c", &file);
        let said = shell.run(&["--config", "c", "schemes"]).stderr;
        assert!(
            said.contains("invalid config: --config c: line 1"),
            "{said}"
        );
        assert!(!said.contains(CANARY), "{said}");
    }
    assert!(warnings("").contains("--config c sets no known"));
    assert_eq!(warnings("owner=me\ns3.region=eu-west-1"), "");
}

#[test]
fn a_scoped_handle_refuses_what_is_outside_it() {
    let shell = Shell::new();
    shell.write("t/k", "in");
    shell.write("t2/k", "out");
    shell.write(
        "h",
        &shell.run(&["handle", "--scope", "t"]).succeeds().stdout,
    );
    assert_eq!(
        shell
            .run(&["--handle", "h", "cat", "t/k"])
            .succeeds()
            .text(),
        "in"
    );
    for command in ["cat", "rm", "put"] {
        assert_eq!(
            shell.json(&["--handle", "h", command, "t2/k"]).code,
            Some(6)
        );
    }
    assert_eq!(shell.read("t2/k"), b"out");
}

#[test]
fn a_handle_holds_its_secrets_unless_told_not_to() {
    let shell = Shell::with([("s3.access-key-id", "id"), ("s3.secret-access-key", CANARY)]);
    let whole = shell.json(&["handle"]).row().to_string();
    assert!(whole.contains(CANARY) && !whole.contains("bytes-in-flight"));
    let stripped = shell.json(&["handle", "--without-secrets"]).row();
    assert!(!stripped.to_string().contains(CANARY));
}

#[test]
fn a_settings_file_that_cannot_be_used_is_named() {
    let shell = Shell::new();
    let handle = shell.run(&["handle"]).stdout;
    shell.write("cut", &handle[..handle.len() / 2]);
    for (option, file) in [
        ("--handle", "missing"),
        ("--config", "missing"),
        ("--config", "."),
        ("--handle", "cut"),
    ] {
        let run = shell.json(&[option, file, "schemes"]);
        assert!(matches!(run.code, Some(6 | 7)), "{run:?}");
        assert!(run.stderr.contains(&format!("{option} {file}")), "{run:?}");
    }
    for option in ["--handle", "--config"] {
        shell
            .json(&[option, "/dev/zero", "schemes"])
            .fails(6, "too_large");
    }
}

#[test]
fn a_file_that_takes_a_handles_secrets_is_closed_to_others() {
    let shell = Shell::with([("s3.access-key-id", "id"), ("s3.secret-access-key", CANARY)]);
    for (command, mode) in [
        (&["handle", "--without-secrets"][..], 0o644),
        (&["handle"], 0o600),
    ] {
        crate::shell::Run::of(shell.spawn_after("umask 022 && exec > h", command)).succeeds();
        assert_eq!(shell.mode("h"), mode);
    }
}
