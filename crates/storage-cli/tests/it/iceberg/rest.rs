use std::sync::atomic::{AtomicU16, Ordering::SeqCst};

use iceberg::TableUpdate;
use iceberg::spec::TableMetadata;
use parking_lot::Mutex;
use serde_json::{Value, json};
use storage_test_servers::{Catalog, Reply};

use super::*;
use crate::shell::{signal, wait_until};

/// Serves a copy of `lake`'s table. A commit gets the status that is stored, and 200 applies it.
fn served() -> (Shell, Catalog, Arc<AtomicU16>) {
    let shell = Shell::with([("credential", Catalog::CREDENTIAL), ("warehouse", "blue")]);
    let shell = with_table(shell, " --property commit.status-check.num-retries=0");
    let stored = shell
        .run(&["cat", &metadata_location(&shell, "lake db.t")])
        .row();
    let table = Mutex::new(serde_json::from_value::<TableMetadata>(stored).unwrap());
    let (server, status) = (Catalog::start(), Arc::new(AtomicU16::new(200)));
    let (path, answer) = (shell.path("served.json"), status.clone());
    server.serve_tables_with(move |request| {
        let mut table = table.lock();
        if !request.path().ends_with("/tables/t") {
            return Reply::new(404);
        }
        if let Ok(mut asked) = serde_json::from_slice::<Value>(&request.body) {
            if answer.load(SeqCst) != 200 {
                return Reply::new(answer.load(SeqCst));
            }
            let updates: Vec<TableUpdate> =
                serde_json::from_value(asked["updates"].take()).unwrap();
            let builder = table.clone().into_builder(None);
            let builder = updates.into_iter().try_fold(builder, |b, it| it.apply(b));
            *table = builder.unwrap().build().unwrap().metadata;
        }
        std::fs::write(&path, json!(*table).to_string()).unwrap();
        Reply::ok(json!({"metadata-location": path, "metadata": *table}).to_string())
    });
    (shell, server, status)
}

#[test]
fn a_rest_catalog_takes_its_properties_from_the_settings() {
    let (shell, server, _) = served();
    let table = format!("{} db.t", server.url());
    iceberg(&shell, &format!("append {table} a c")).succeeds();
    iceberg(&shell, &format!("overwrite {table} b")).succeeds();
    let expired = iceberg(&shell, &format!("expire {table} --older-than 0s")).row();
    assert_eq!(expired["data_files"], 1);
    assert_eq!(ids(&shell, &table), [3, 4]);
    assert_eq!(
        server.requests_to("/config")[0].query("warehouse").unwrap(),
        "blue"
    );
    iceberg(&shell, &format!("history {table}ypo")).fails(3, "not_found");

    let (before, elsewhere) = (
        server.requests_to("").len(),
        format!("--set=uri={}/other", server.url()),
    );
    let line = format!("history {table}");
    shell
        .json(&[vec![&*elsewhere], words(&line)].concat())
        .fails(6, "invalid_config");
    assert_eq!(server.requests_to("").len(), before);
}

#[test]
fn an_unknown_outcome_says_to_repeat_with_the_key() {
    let (shell, server, status) = served();
    let append = format!("append {} db.t --key job-7 a", server.url());
    status.store(502, SeqCst);
    let failure = iceberg(&shell, &append).fails(8, "unavailable");
    assert_eq!(failure["effect"], "unknown");
    assert!(
        text(&failure["advice"]).contains("the same --key"),
        "{failure}"
    );
    status.store(200, SeqCst);
    assert_eq!(iceberg(&shell, &append).row()["rows"], 2);
}

#[test]
fn ctrl_c_ends_a_commit_that_keeps_losing_its_race() {
    let (shell, server, status) = served();
    status.store(409, SeqCst);
    let append = format!("append {} db.t a", server.url());
    let child = shell.spawn(&[vec!["--json"], words(&append)].concat());
    wait_until(|| {
        server
            .requests_to("/tables/t")
            .iter()
            .any(|it| !it.body.is_empty())
    });
    signal(&child, "INT");
    let failure = Run::of(child).fails(130, "interrupted");
    assert_eq!(failure["effect"], "unknown");
    assert!(failure.get("settle").is_none(), "{failure}");
}
