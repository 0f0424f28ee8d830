//! Deletes and overwrites.

use storage_iceberg::ConflictKind;

use super::*;

#[tokio::test]
async fn a_delete_removes_the_rows_that_a_scan_finds() {
    let (id, name) = (|| Reference::new("id"), || Reference::new("name"));
    let filters = [
        id().is_in([1, 2, 30].map(Datum::long)),
        name().greater_than(Datum::string("n7")).or(id_is(3)),
        !name().less_than(Datum::string("n4")),
        name()
            .is_null()
            .and(id().less_than_or_equal_to(Datum::long(9))),
        name().is_not_in(["n10", "n11", "n13"].map(Datum::string)),
        name().starts_with(Datum::string("n1")),
    ];
    for (version, properties) in MODES {
        let (lake, mut left) = (Lake::new(version, properties).await, rows(0..24));
        lake.append(&left).await;
        for filter in &filters {
            let table = lake.writer.load().await.unwrap();
            let scan = table.scan().with_filter(filter.clone()).build().unwrap();
            let found: Vec<_> = scan.to_arrow().await.unwrap().try_collect().await.unwrap();
            let found = sorted(&found);
            assert!(!found.is_empty(), "{filter}");
            left.retain(|row| !found.contains(row));
            lake.writer.delete(filter.clone()).await.unwrap();
            assert_eq!(
                lake.rows().await,
                left,
                "{filter} in {version} {properties:?}"
            );
        }
        assert_eq!(lake.ids().await, [12, 15, 18, 21]);
        let deletes = lake.files().await.1;
        let are = |format| {
            deletes
                .iter()
                .all(|file| file.data_file().file_format() == format)
        };
        match version {
            _ if properties == COPY => assert!(deletes.is_empty()),
            V3 => assert!(deletes.len() == 2 && are(DataFileFormat::Puffin)),
            _ => assert!(deletes.len() > 2 && are(DataFileFormat::Parquet)),
        }
    }
}

#[tokio::test]
async fn files_that_match_wholly_are_not_read() {
    let lake = Lake::new(V2, &[]).await;
    lake.append(&rows(0..4)).await;
    lake.append(&rows(4..8)).await;
    let (writer, faults) = lake.rival().await;
    faults.script(
        Script::new(Fault::FailBefore)
            .on(Call::Read)
            .key_contains(".parquet")
            .always(),
    );
    writer
        .delete(Reference::new("id").less_than(Datum::long(4)))
        .await
        .unwrap();
    let day = Reference::new("day").equal_to(Datum::int(1));
    writer.overwrite(day, batch(&rows(9..10))).await.unwrap();
    assert_eq!(writer.delete(id_is(99)).await.unwrap().snapshot_id, None);
    assert_eq!(lake.ids().await, [4, 6, 9]);
    writer
        .overwrite_partitions(batch(&rows(10..11)))
        .await
        .unwrap();
    assert_eq!(lake.ids().await, [9, 10]);
}

#[tokio::test]
async fn an_overwrite_replaces_part_of_a_file_in_one_snapshot() {
    for (version, properties) in MODES {
        let lake = Lake::new(version, properties).await;
        lake.append(&rows(0..8)).await;
        // The file of the odd ids may match too, and does not.
        for id in [2, 4] {
            lake.writer
                .overwrite(id_is(id), batch(&[row(id, 0, "new")]))
                .await
                .unwrap();
        }
        let mut expected = rows(0..8);
        (expected[2], expected[4]) = (row(2, 0, "new"), row(4, 0, "new"));
        assert_eq!(lake.rows().await, expected);
        assert_eq!(
            lake.writer
                .load()
                .await
                .unwrap()
                .metadata()
                .snapshots()
                .len(),
            3
        );
        assert_eq!(lake.files().await.1.is_empty(), properties == COPY);
    }
}

#[tokio::test]
async fn an_overwrite_reports_what_an_overwrite_of_files_would() {
    use Isolation::*;
    for (version, properties) in [(V2, COPY), (V3, MERGE)] {
        for (isolation, appends, expected) in [
            (Serializable, true, Err(())),
            (Snapshot, true, Ok(())),
            (Snapshot, false, Err(())),
        ] {
            let lake = Lake::new(version, properties).await;
            lake.append(&rows(0..8)).await;
            let rival = lake.writer.clone();
            let meanwhile = async move {
                match appends {
                    true => rival.append(batch(&[row(2, 0, "rival")])).await.unwrap(),
                    // From a file that the overwrite reads, and does not change.
                    false => rival.delete(id_is(3)).await.unwrap(),
                };
            };
            let new = after(meanwhile, &[row(2, 0, "new")]);
            let outcome = lake
                .writer
                .isolation(isolation)
                .overwrite(id_is(2), new)
                .await;
            let conflict = |error| assert!(matches!(error, WriteError::Conflict(_)), "{error}");
            assert_eq!(outcome.map(drop).map_err(conflict), expected);
            if expected.is_ok() {
                assert_eq!(lake.rows().await[2..4], [row(2, 0, "new"), row(3, 1, "")]);
            }
            lake.assert_no_litter().await;
        }
    }
}

#[tokio::test]
async fn racing_deletes_from_one_file_all_land() {
    for (version, properties) in MODES {
        let lake = Lake::new(version, properties).await;
        let read = lake.append(&rows(0..10)).await;
        let delete = async |id| lake.rival().await.0.delete(id_is(id)).await.unwrap();
        futures::future::join_all([0, 2, 4].map(delete)).await;
        assert_eq!(lake.ids().await, [1, 3, 5, 6, 7, 8, 9]);

        lake.append(&[row(6, 0, "again")]).await;
        let outcome = lake.writer.read_snapshot(read).delete(id_is(6)).await;
        assert!(matches!(outcome, Err(WriteError::Conflict(_))));
        lake.assert_no_litter().await;
    }
}

#[tokio::test]
async fn a_partial_match_from_the_same_group_is_a_conflict() {
    let lake = Lake::new(V2, &[]).await;
    let (table, files) = (
        lake.writer.load().await.unwrap(),
        lake.writer.write(batch(&rows(0..4))),
    );
    let (first, second) = tokio::join!(
        biased;
        lake.writer.commit(&table, [Change::overwrite_partitions(files.await.unwrap())]),
        lake.writer.commit(&table, [Change::delete_matching(id_is(0))]),
    );
    first.unwrap();
    assert!(matches!(second, Err(WriteError::Conflict(it)) if it.kind == ConflictKind::DataAdded));
}

#[tokio::test]
async fn a_bad_filter_or_mode_is_refused_before_any_write() {
    let lake = Lake::new(V1, &[("write.delete.mode", "merge-on-read")]).await;
    let unknown = Reference::new("nope").is_null();
    let unread = after(async { panic!("the rows were read") }, &[]);
    assert_invalid(lake.writer.overwrite(unknown.clone(), unread).await, "nope");
    assert_invalid(lake.writer.delete(unknown).await, "nope");
    assert_invalid(lake.writer.delete(id_is(1)).await, "write.delete.mode");
}

#[tokio::test]
async fn moved_rows_keep_their_lineage() {
    let lake = Lake::new(V3, &[]).await;
    let lineage = async || {
        let table = lake.writer.load().await.unwrap();
        let scan = table
            .scan()
            .select(["id", "_row_id", "_last_updated_sequence_number"]);
        let (mut batches, mut all) = (scan.build().unwrap().to_arrow().await.unwrap(), Vec::new());
        while let Some(batch) = batches.try_next().await.unwrap() {
            let plain = |at| arrow_cast::cast(batch.column(at), &arrow_schema::DataType::Int64);
            let columns =
                [0, 1, 2].map(|at| plain(at).unwrap().as_primitive::<Int64Type>().clone());
            all.extend((0..batch.num_rows()).map(|row| columns.each_ref().map(|it| it.value(row))));
        }
        all.sort_unstable();
        all
    };
    lake.append(&rows(0..6)).await;
    lake.append(&rows(6..12)).await;
    let mut expected = lineage().await;
    lake.writer.delete(id_is(2)).await.unwrap();
    expected.remove(2);
    assert_eq!(lineage().await, expected);
    assert_eq!(lake.writer.compact().await.unwrap().removed_files, 4);
    assert_eq!(lineage().await, expected);
}

#[tokio::test]
async fn positions_count_across_the_row_groups_of_a_large_file() {
    let properties = [
        ("write.delete.mode", "merge-on-read"),
        ("write.parquet.compression-codec", "uncompressed"),
        ("write.parquet.row-group-size-bytes", "1000000"),
    ];
    let lake = Lake::new(V3, &properties).await;
    let mut all = Vec::from_iter((0..9000).map(|id| row(id, 0, &format!("{id:500}"))));
    lake.append(&all).await;
    assert!(lake.files().await.0[0].data_file().file_size_in_bytes() > 4 << 20);
    for id in [8999, 4100, 0] {
        lake.writer.delete(id_is(id)).await.unwrap();
        all.remove(id as usize);
    }
    assert!(lake.rows().await == all);
    assert_eq!(lake.writer.compact().await.unwrap().removed_delete_files, 1);
    assert!(lake.rows().await == all);
}
