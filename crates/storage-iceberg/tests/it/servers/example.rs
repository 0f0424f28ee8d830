//! The real `racing_writers`, judged by pyiceberg.

use std::process::{Command, Output};

use serde_json::json;
use storage_test_servers::external::{Server, minio, moto};
use storage_test_servers::{Fault, FaultProxy};

use super::pyiceberg;

fn run(arguments: &[&str], environment: &[(&str, &str)]) -> Output {
    let this_test = std::env::current_exe().unwrap();
    let name = format!("racing_writers{}", std::env::consts::EXE_SUFFIX);
    let example = this_test.ancestors().nth(2).unwrap().join("examples");
    Command::new(example.join(name))
        .args(arguments)
        .env_clear()
        .env("AWS_EC2_METADATA_DISABLED", "true")
        .envs(environment.iter().copied())
        .output()
        .expect("the example is built: `cargo build -p storage-iceberg --examples`")
}

fn race(
    warehouse: &str,
    [writers, commits, rows]: [usize; 3],
    environment: &[(&str, &str)],
    reader: &[(String, String)],
) {
    let [w, c, r] = [writers, commits, rows].map(|count| count.to_string());
    let output = run(&[warehouse, &w, &c, &r], environment);
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{errors}");
    let printed = String::from_utf8(output.stdout).unwrap();
    let seen = pyiceberg::read(reader, printed.lines().last().unwrap());
    let each_once = Vec::from_iter((0..writers * commits * rows).map(|id| [id]));
    assert_eq!(seen.rows, json!(each_once));
    assert_eq!(seen.snapshots, writers * commits);
}

#[test]
fn on_disk_twice_in_one_warehouse() {
    let disk = tempfile::tempdir().unwrap();
    let path = format!("{}/a lake", disk.path().display());
    race(&format!("file://{path}/"), [12, 3, 50], &[], &[]);
    race(&path, [2, 2, 3], &[], &[]);
}

async fn through_the_fault_proxy(server: Server) {
    let (bucket, proxy) = (server.bucket().await, FaultProxy::start(&server.endpoint()));
    let (mut by_chance, mut commits) = (Fault::seeded(8, 0.05), 0);
    proxy.set_rule(move |request| {
        let is_commit = request.method == "PUT" && request.path().contains("/_log/entries/");
        commits += usize::from(is_commit);
        match is_commit && commits % 3 == 1 {
            true => Fault::LoseReply,
            false => by_chance(request),
        }
    });
    let environment = [
        ("AWS_ENDPOINT_URL", &*proxy.url()),
        ("AWS_REGION", "us-east-1"),
        ("AWS_ACCESS_KEY_ID", server.access_key()),
        ("AWS_SECRET_ACCESS_KEY", server.secret_key()),
    ];
    race(&bucket.url, [4, 3, 20], &environment, &bucket.properties);
    assert!(proxy.faults() >= 10, "only {} faults", proxy.faults());
}

#[tokio::test]
async fn on_minio_through_the_fault_proxy() {
    through_the_fault_proxy(minio()).await;
}

#[tokio::test]
async fn on_moto_through_the_fault_proxy() {
    through_the_fault_proxy(moto()).await;
}

#[test]
fn bad_arguments_are_explained() {
    for (arguments, expected) in [
        (&["mem://lake"][..], "usage:"),
        (&["mem://lake", "2", "-1", "2"], "\"-1\" is not a count"),
        (&["lake", "1", "1", "1"], "nor an absolute path"),
    ] {
        let output = run(arguments, &[]);
        let errors = String::from_utf8_lossy(&output.stderr);
        assert!(
            !output.status.success() && errors.contains(expected),
            "{errors}"
        );
    }
}
