use super::*;

#[test]
fn a_mistyped_name_is_not_found_and_creates_nothing() {
    let shell = with_table(Shell::new(), "");
    let before = shell.files(".");
    for table in ["lkae db.t", "lake bd.t", "lake db.u"] {
        for verb in ["compact", "expire", "orphans", "history", "location"] {
            iceberg(&shell, &format!("{verb} {table}")).fails(3, "not_found");
        }
        iceberg(&shell, &format!("append {table} a")).fails(3, "not_found");
    }
    for line in [
        "ls lkae",
        "ls lake bd",
        "append lake db.t a gone",
        "create new db.t gone",
    ] {
        iceberg(&shell, line).fails(3, "not_found");
    }
    for option in [
        "--partition dya",
        "--partition hour(id)",
        "--property format-version=2",
    ] {
        iceberg(&shell, &format!("create new db.t a {option}")).fails(6, "invalid_input");
    }
    for line in [
        "history lake t",
        "append lake db.t",
        "create new db.t a --partition bucket(0,id)",
    ] {
        iceberg(&shell, line).fails(2, "usage");
    }
    assert_eq!(shell.files("."), before);
    assert!(!shell.path("lkae").exists() && !shell.path("new").exists());
}

#[test]
fn an_input_that_does_not_fit_is_named_with_its_column_and_nothing_is_written() {
    let shell = with_table(Shell::new(), "");
    let day = || ("day", texts("mon", 1));
    write_columns(
        &shell,
        "extra",
        vec![("id", longs(&[9])), day(), ("price", longs(&[9]))],
    );
    write_columns(&shell, "mistyped", vec![("id", texts("nine", 1)), day()]);
    shell.write("csv", "id,day\n9,mon\n");
    shell.write("empty", "");
    let before = shell.files("lake");
    for (file, named) in [
        ("extra", "price"),
        ("mistyped", "`id`"),
        ("csv", "Parquet"),
        ("empty", "Parquet"),
    ] {
        for verb in ["append", "overwrite"] {
            let failure =
                iceberg(&shell, &format!("{verb} lake db.t a {file}")).fails(6, "invalid_input");
            let message = text(&failure["message"]);
            assert!(
                message.contains(file) && message.contains(named),
                "{message}"
            );
        }
    }
    assert_eq!(shell.files("lake"), before);
}

#[test]
fn an_input_that_is_damaged_within_commits_none_of_the_others() {
    let shell = with_table(Shell::new(), "");
    let mut damaged = shell.read("c");
    damaged[4..24].fill(0xff);
    shell.write("damaged", damaged);
    let failure = iceberg(&shell, "append lake db.t a damaged").fails(6, "invalid_input");
    assert!(text(&failure["message"]).contains("damaged"), "{failure}");
    assert!(
        iceberg(&shell, "history lake db.t")
            .succeeds()
            .rows()
            .is_empty()
    );
}

#[test]
fn an_overwrite_conflicts_with_what_came_after_its_read() {
    let shell = with_table(Shell::new(), "");
    let read = iceberg(&shell, "append lake db.t a").row()["snapshot_id"].clone();
    let rival = iceberg(&shell, "append lake db.t b").row()["snapshot_id"].clone();
    let overwrite = format!("overwrite lake db.t --read-snapshot {read}");
    let failure = iceberg(&shell, &format!("{overwrite} a")).fails(4, "conflict");
    assert_eq!(failure["effect"], "not_applied");
    assert!(text(&failure["message"]).contains(&rival.to_string()));
    assert_eq!(ids(&shell, "lake db.t"), [1, 2, 3]);
    iceberg(&shell, &format!("{overwrite} c")).succeeds();
    iceberg(&shell, &format!("{overwrite} --isolation snapshot a")).succeeds();
    assert_eq!(ids(&shell, "lake db.t"), [1, 2, 4]);
}
