//! The `storage` binary against MinIO.

use crate::shell;

use shell::{MIB, Run, Shell, pattern, text};
use storage_test_servers::external::minio;

#[tokio::test]
async fn check_finds_minios_known_deviations() {
    let bucket = minio().bucket().await;
    let run = Shell::with(bucket.properties).json(&["check", &bucket.url]);
    let rows = run.rows();
    let broken = rows.iter().filter(|row| row["verdict"] == "broken");
    let names: Vec<_> = broken.map(|row| text(&row["name"])).collect();
    assert_eq!(names, ["swap-missing", "literal-keys"], "{}", run.text());
    // Commits need none of them.
    run.succeeds();
}

#[tokio::test]
async fn a_folder_goes_up_and_down_with_few_file_descriptors() {
    let bucket = minio().bucket().await;
    let (shell, url) = (Shell::with(bucket.properties), bucket.url + "t");
    for index in 0..600 {
        let size = if index % 50 == 0 { 6 * MIB } else { index };
        shell.write(&format!("from/{}/{index}", index % 30), pattern(size));
    }
    for [from, to] in [["from", &url], [&url, "to"]] {
        let copy = shell.spawn_after("ulimit -n 64", &["--json", "cp", "-r", from, to]);
        assert_eq!(Run::of(copy).row()["copied"], 600);
    }
    for file in shell.files("from") {
        assert!(shell.read(&format!("to/{file}")) == shell.read(&format!("from/{file}")));
    }
}
