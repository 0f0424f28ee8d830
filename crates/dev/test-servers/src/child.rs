//! Running part of a test in a process of its own, whose whole environment is the test's.

use std::ffi::OsStr;
use std::process::Command;

use serde::Serialize;
use serde::de::DeserializeOwned;

const INPUT: &str = "STORAGE_TEST_CHILD_INPUT";

/// What the parent passed, if this is the child.
pub fn input<T: DeserializeOwned>() -> Option<T> {
    let json = std::env::var(INPUT).ok()?;
    Some(serde_json::from_str(&json).expect("the type that the parent passed"))
}

/// Runs the current test again, in an empty home folder and with AWS's and Google's metadata
/// services turned off. Gives all that it printed.
pub fn run(input: impl Serialize, variables: &[(&str, &str)]) -> String {
    let home = tempfile::tempdir().unwrap();
    let usual = [
        ("HOME", home.path().to_str().unwrap()),
        ("AWS_EC2_METADATA_DISABLED", "true"),
        ("NO_GCE_CHECK", "true"),
    ];
    let test = std::thread::current().name().unwrap().to_owned();
    run_test(&test, input, [&usual, variables].concat())
}

/// Runs the test called `name` with no environment but `variables`, which must point any metadata
/// service at a mock. Gives all that it printed.
pub fn run_test(
    name: &str,
    input: impl Serialize,
    variables: impl IntoIterator<Item = (impl AsRef<OsStr>, impl AsRef<OsStr>)>,
) -> String {
    let output = Command::new(std::env::current_exe().unwrap())
        .args([name, "--exact", "--nocapture"])
        .env_clear()
        .envs(std::env::var_os("SYSTEMROOT").map(|root| ("SYSTEMROOT", root)))
        .env(INPUT, serde_json::to_string(&input).unwrap())
        .envs(variables)
        .output()
        .unwrap();
    let printed = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    let passed = output.status.success() && printed.contains("1 passed");
    let end = printed.floor_char_boundary(printed.len().saturating_sub(4000));
    assert!(passed, "the child failed:\n{}", &printed[end..]);
    printed
}

/// The rest of the line on which a child printed `outcome: `.
#[track_caller]
pub fn outcome(printed: &str) -> String {
    let found = printed
        .lines()
        .find_map(|line| line.split_once("outcome: "));
    let (_, outcome) = found.unwrap_or_else(|| panic!("the child said:\n{printed}"));
    outcome.to_owned()
}
