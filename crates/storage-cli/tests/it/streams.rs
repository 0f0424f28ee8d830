//! Pipes, signals and memory.

use std::io::{Read, Write};

use crate::shell::{MIB, Run, Shell, pattern, signal, wait_until};

#[test]
fn a_closed_pipe_ends_the_command_quietly() {
    let shell = Shell::new();
    shell.write("large", pattern(4 * MIB));
    for index in 0..1000 {
        shell.write(&format!("many/{index:0>200}"), "");
    }
    for command in [
        &["cat", "large"][..],
        &["ls", "many"],
        &["--json", "ls", "many"],
    ] {
        let mut child = shell.spawn(command);
        child.stdout.take().unwrap().read_exact(&mut [0]).unwrap();
        assert_eq!(Run::of(child).succeeds().stderr, "", "{command:?}");
    }
}

#[test]
fn a_failure_keeps_its_exit_code_with_standard_error_closed() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let status = Shell::new()
        .command(&["cat", "missing"])
        .stderr(writer)
        .status();
    assert_eq!(status.unwrap().code(), Some(3));
}

#[cfg(target_os = "linux")]
#[test]
fn a_full_disk_under_standard_output_is_a_failure() {
    let shell = Shell::new();
    shell.write("k", "x");
    let run = |arguments: &[&str]| {
        let full = std::fs::File::options()
            .write(true)
            .open("/dev/full")
            .unwrap();
        Run::of(shell.command(arguments).stdout(full).spawn().unwrap())
    };
    run(&["--json", "cat", "k"]).fails(6, "storage_full");
    let put = run(&["--json", "put", "new"]).fails(8, "storage_full");
    assert_eq!(put["effect"], "unknown");
}

#[test]
fn input_that_cannot_be_read_publishes_nothing() {
    let shell = Shell::new();
    let folder = std::fs::File::open(shell.path(".")).unwrap();
    let run = Run::of(
        shell
            .command(&["--json", "put", "k"])
            .stdin(folder)
            .spawn()
            .unwrap(),
    );
    assert_eq!(run.fails(1, "unknown")["effect"], "not_applied");
    assert!(shell.files(".").is_empty());
}

/// The input ends right after the signal, as it does when Ctrl-C kills a whole pipeline.
#[test]
fn a_signal_publishes_nothing_and_leaves_no_temporary_file() {
    for (name, code, size) in [
        ("INT", 130, 2 * MIB),
        ("INT", 130, 24 * MIB),
        ("TERM", 143, 24 * MIB),
        ("HUP", 129, 24 * MIB),
    ] {
        let shell = Shell::with([("io.part-size", "5MiB")]);
        shell.write("t/k", "old");
        let mut child = shell.spawn(&["--json", "put", "t/k"]);
        let mut input = child.stdin.take().unwrap();
        input.write_all(&pattern(size)).unwrap();
        if size > 5 * MIB {
            wait_until(|| shell.files("t").len() > 1);
        }
        signal(&child, name);
        drop(input);
        assert_eq!(
            Run::of(child).fails(code, "interrupted")["effect"],
            "not_applied"
        );
        assert_eq!(shell.files("t"), ["k"]);
        assert_eq!(shell.read("t/k"), b"old");
    }
}

#[test]
fn a_hangup_that_is_ignored_stops_nothing() {
    let shell = Shell::new();
    let mut child = shell.spawn_after("trap '' HUP", &["--json", "put", "k"]);
    child
        .stdin
        .as_mut()
        .unwrap()
        .write_all(&pattern(MIB))
        .unwrap();
    signal(&child, "HUP");
    assert_eq!(Run::of(child).row()["size"], MIB);
}

#[cfg(target_os = "linux")]
#[test]
fn an_object_larger_than_the_memory_limit_streams_in_and_out() {
    const SIZE_IN_MIB: usize = 400;
    fn peak_mib(child: &std::process::Child) -> usize {
        let status = std::fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap();
        let peak = status
            .split_once("VmHWM:")
            .unwrap()
            .1
            .split_whitespace()
            .next();
        peak.unwrap().parse::<usize>().unwrap() >> 10
    }
    let shell = Shell::new();
    let piece = pattern(MIB);

    let mut put = shell.spawn(&["--json", "put", "k"]);
    for _ in 0..SIZE_IN_MIB {
        put.stdin.as_mut().unwrap().write_all(&piece).unwrap();
    }
    assert!(peak_mib(&put) < 256);
    assert_eq!(Run::of(put).row()["size"], SIZE_IN_MIB * MIB);

    let mut cat = shell.spawn(&["cat", "k"]);
    let mut read = vec![0; MIB];
    for _ in 1..SIZE_IN_MIB {
        cat.stdout.as_mut().unwrap().read_exact(&mut read).unwrap();
        assert!(read == piece);
    }
    assert!(peak_mib(&cat) < 256);
    assert!(Run::of(cat).succeeds().stdout == piece);
}

#[test]
fn a_dash_is_standard_input_or_output_and_a_pipes_path_is_refused() {
    let shell = Shell::new();
    shell.feed(&["cp", "-", "k"], "piped").succeeds();
    assert_eq!(shell.run(&["cp", "k", "-"]).succeeds().stdout, b"piped");
    shell
        .feed(&["cp", "--if-absent", "-", "k"], "")
        .fails(4, "already_exists");
    shell.json(&["cp", "-r", ".", "-"]).fails(2, "usage");
    let refusal = shell.feed(&["cp", "/dev/stdin", "other"], "piped");
    assert!(
        refusal.code != Some(0) && refusal.stderr.contains("pipe"),
        "{refusal:?}"
    );
    assert_eq!(shell.files("."), ["k"]);
}
