//! `--help` and the completions.

use std::process::Command;

use crate::shell::Shell;

fn numbers(text: &str) -> Vec<u8> {
    let words = text.split(|c: char| !c.is_ascii_digit());
    let mut numbers: Vec<_> = words.filter_map(|word| word.parse().ok()).collect();
    numbers.sort();
    numbers
}

#[test]
fn the_help_and_the_manual_give_every_exit_code() {
    const CODES: [u8; 13] = [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 129, 130, 143];
    let help = Shell::new().run(&["--help"]);
    let (_, in_help) = help.succeeds().text().split_once("Exit codes:").unwrap();
    assert_eq!(numbers(in_help), CODES);

    let manual = include_str!("../../../../docs/command.md");
    let (_, table) = manual.split_once("| exit code |").unwrap();
    let rows = table.lines().take_while(|row| !row.is_empty());
    let first_cells: String = rows.filter_map(|row| row.split('|').nth(1)).collect();
    assert_eq!(numbers(&first_cells), CODES);
}

#[test]
fn a_command_shows_its_examples_however_help_is_asked_for() {
    let shell = Shell::new();
    for words in [&["cp", "-h"][..], &["cp", "--help"], &["help", "cp"]] {
        let help = shell.run(words);
        assert!(help.succeeds().text().contains("\n  storage cp -r "));
    }
}

#[test]
fn every_shell_gets_a_script() {
    let shell = Shell::new();
    for name in ["bash", "zsh", "fish", "elvish", "powershell"] {
        let script = shell.run(&["completions", name]);
        assert!(script.succeeds().text().contains("if-absent"), "{name}");
    }
    shell.json(&["completions", "dos"]).fails(2, "usage");
}

#[test]
fn bash_completes_commands_and_options() {
    const PRESS_TAB: &str = r#"
        source ./script
        COMP_WORDS=(storage "$@") COMP_CWORD=$#
        _storage storage "${COMP_WORDS[COMP_CWORD]}" "${COMP_WORDS[COMP_CWORD - 1]}"
        echo -n "${COMPREPLY[*]}"
    "#;
    let shell = Shell::new();
    shell.write("script", shell.run(&["completions", "bash"]).stdout);
    for (typed, offered) in [
        ("pre", "presign"),
        ("put --if", "--if-absent --if-version"),
        ("table fi", "files"),
    ] {
        let mut bash = Command::new("bash");
        bash.args(["-c", PRESS_TAB, "bash"]).args(typed.split(' '));
        let output = bash.current_dir(shell.path(".")).output().unwrap();
        assert_eq!(String::from_utf8_lossy(&output.stdout), offered);
    }
}
