use arrow_array::{TimestampMillisecondArray, TimestampNanosecondArray};
use serde_json::{Value, json};

use super::*;

fn data_files(shell: &Shell) -> usize {
    let files = shell.files("lake");
    files
        .iter()
        .filter(|file| file.ends_with(".parquet"))
        .count()
}

#[test]
fn a_table_is_written_compacted_and_expired() {
    let shell = with_table(Shell::new(), "");
    let first = iceberg(&shell, "append lake db.t a c").row();
    assert_eq!(json!([first["rows"], first["repeated"]]), json!([3, false]));
    iceberg(&shell, "overwrite lake db.t b").succeeds();
    assert_eq!(ids(&shell, "lake db.t"), [3, 4]);
    iceberg(&shell, "append lake db.t a").succeeds();
    let packed = iceberg(&shell, "compact lake db.t").row();
    assert_eq!(
        json!([packed["removed_files"], packed["added_files"]]),
        json!([2, 1])
    );
    assert_eq!(
        iceberg(&shell, "compact lake db.t").row()["snapshot_id"],
        Value::Null
    );

    let history = iceberg(&shell, "history lake db.t");
    assert_eq!(
        history.column("operation"),
        ["append", "overwrite", "append", "replace"]
    );
    assert_eq!(history.rows()[1]["parent_id"], first["snapshot_id"]);
    assert_eq!(iceberg(&shell, "expire lake db.t").row()["snapshots"], 0);
    let expired = iceberg(&shell, "expire lake db.t --older-than 0s --retain-last 2").row();
    assert_eq!(
        json!([expired["snapshots"], expired["data_files"]]),
        json!([2, 1])
    );
    let expired = shell.run(&words("expire lake db.t --older-than 0s"));
    assert!(
        expired
            .succeeds()
            .text()
            .starts_with("expired 1 snapshot, and deleted ")
    );
    assert_eq!(data_files(&shell), 2);
    assert_eq!(ids(&shell, "lake db.t"), [1, 2, 3, 4]);
}

#[test]
fn a_write_with_a_key_applies_once_across_expiry() {
    let shell = with_table(Shell::new(), "");
    let first = iceberg(&shell, "append lake db.t --key job-7 a").row();
    iceberg(&shell, "append lake db.t c").succeeds();
    iceberg(&shell, "expire lake db.t --older-than 0s").succeeds();
    assert_eq!(
        iceberg(&shell, "append lake db.t --key job-7 a").row(),
        json!({"snapshot_id": first["snapshot_id"], "rows": 0, "repeated": true})
    );
    assert_eq!(ids(&shell, "lake db.t"), [1, 2, 4]);
}

#[test]
fn racing_appends_all_land() {
    let shell = with_table(Shell::new(), "");
    let racers = [(); 6].map(|()| shell.spawn(&words("append lake db.t c")));
    for racer in racers {
        Run::of(racer).succeeds();
    }
    assert_eq!(ids(&shell, "lake db.t"), [4; 6]);
}

#[test]
fn orphans_are_listed_and_deleted_only_on_request() {
    let shell = with_table(Shell::new(), "");
    iceberg(&shell, "append lake db.t a").succeeds();
    let metadata = metadata_location(&shell, "lake db.t");
    let (folder, _) = metadata
        .trim_start_matches("file://")
        .split_once("/metadata/")
        .unwrap();
    shell.write(&format!("{folder}/data/stray.parquet"), "stray");
    assert!(
        iceberg(&shell, "orphans lake db.t --delete")
            .succeeds()
            .rows()
            .is_empty()
    );
    iceberg(&shell, "orphans lake db.t --older-than 1h").fails(6, "invalid_input");

    for (option, left) in [("", 2), (" --delete", 1)] {
        let line = format!("orphans lake db.t --older-than 0s --allow-recent{option}");
        let row = iceberg(&shell, &line).row();
        assert!(text(&row["location"]).ends_with("/data/stray.parquet"));
        assert_eq!(json!([row["size"], row["deleted"]]), json!([5, left == 1]));
        assert_eq!(data_files(&shell), left);
    }
}

#[test]
fn a_table_gets_the_files_columns_and_the_options() {
    let shell = Shell::new();
    let at = TimestampMillisecondArray::from(vec![86_400_000]).with_timezone("+02:00");
    let seen = Arc::new(TimestampNanosecondArray::from(vec![5000]));
    write_columns(
        &shell,
        "a",
        vec![("id", longs(&[1])), ("ts", Arc::new(at)), ("seen", seen)],
    );
    for (version, seen) in [(1, "timestamp"), (2, "timestamp"), (3, "timestamp_ns")] {
        let table = format!("lake db.inner.v{version}");
        let options = "--partition day(ts) --partition bucket(16,id) --property owner=a=b";
        iceberg(
            &shell,
            &format!("create {table} a --format-version {version} {options}"),
        )
        .succeeds();
        iceberg(&shell, &format!("append {table} a")).succeeds();
        assert_eq!(ids(&shell, &table), [1]);

        let stored = shell
            .run(&["cat", &metadata_location(&shell, &table)])
            .row();
        let each = |pointer, name| {
            let fields = stored.pointer(pointer).unwrap().as_array().unwrap();
            Value::from_iter(
                fields
                    .iter()
                    .map(|field: &Value| field.get::<&str>(name).cloned()),
            )
        };
        assert_eq!(
            each("/schemas/0/fields", "type"),
            json!(["long", "timestamptz", seen])
        );
        assert_eq!(
            each("/partition-specs/0/fields", "transform"),
            json!(["day", "bucket[16]"])
        );
        assert_eq!(stored["format-version"], version);
        assert_eq!(stored["properties"]["owner"], "a=b");
    }
    iceberg(&shell, "create lake db.inner.v1 a").fails(4, "already_exists");
    iceberg(&shell, "create lake apart.t a").succeeds();
    let listed = shell.run(&words("ls lake"));
    assert_eq!(
        listed.succeeds().text(),
        "apart.t\ndb.\ndb.inner.v1\ndb.inner.v2\ndb.inner.v3\n"
    );
    assert_eq!(
        iceberg(&shell, "ls lake apart").row(),
        json!({"namespace": "apart", "table": "apart.t"})
    );
}
