//! The files that a write makes, and when it deletes them.

use arrow_array::{Date32Array, Float64Array, TimestampMicrosecondArray};
use iceberg::spec::Literal;
use parquet::basic::Compression;
use parquet::file::metadata::ParquetMetaDataReader;

use super::*;

#[tokio::test]
async fn unsorted_rows_of_many_partitions_make_one_file_each() {
    let lake = Lake::new(V2, &[]).await;
    let all = Vec::from_iter((0..1000).map(|id| row(id, (id * 7 % 100) as i32, "n")));
    lake.writer
        .append(Vec::from_iter(all.chunks(130).map(batch)))
        .await
        .unwrap();
    assert_eq!(lake.files().await.0.len(), 100);
    assert_eq!(lake.rows().await, all);
}

#[tokio::test]
async fn rows_that_wait_are_written_before_the_input_ends() {
    let lake = Lake::new(V2, &[("write.parquet.compression-codec", "uncompressed")]).await;
    let (url, name) = (lake.warehouse.url.clone(), "x".repeat(1 << 20));
    // The first batch takes every open file, and then over 128 MiB wait.
    let first = batch(&Vec::from_iter((0..16).map(|id| row(id, id as i32, ""))));
    let large = (16..156).map(move |id| Ok(batch(&[row(id, 16 + id as i32 % 20, &name)])));
    let last = futures::stream::once(async move {
        let stored = Storage::new().list(&url).recursive().await.unwrap();
        assert!(
            stored
                .iter()
                .any(|it| it.location.to_string().ends_with(".parquet"))
        );
        Ok(batch(&[row(156, 0, "")]))
    });
    let input = futures::stream::iter([Ok(first)].into_iter().chain(large));
    lake.writer
        .append(Rows::stream(futures::StreamExt::chain(input, last)))
        .await
        .unwrap();
    let table = lake.writer.load().await.unwrap();
    let ids = table
        .scan()
        .select(["id"])
        .build()
        .unwrap()
        .to_arrow()
        .await
        .unwrap();
    let ids: Vec<_> = ids.try_collect().await.unwrap();
    let ids = ids
        .iter()
        .flat_map(|it| it.column(0).as_primitive::<Int64Type>().values().to_vec());
    let mut ids = Vec::from_iter(ids);
    ids.sort_unstable();
    assert_eq!(ids, Vec::from_iter(0..157));
}

#[tokio::test]
async fn the_tables_size_codec_and_folder_are_honoured() {
    let codec_of = async |file: &TableFile| {
        let bytes = Storage::new().read(file.path()).await.unwrap();
        assert_eq!(bytes.len() as u64, file.data_file().file_size_in_bytes());
        let footer = ParquetMetaDataReader::new()
            .parse_and_finish(&bytes)
            .unwrap();
        footer.row_group(0).column(0).compression()
    };
    let folder = format!("mem://{}/elsewhere", uuid::Uuid::new_v4());
    let properties = [
        ("write.target-file-size-bytes", "50000"),
        ("write.parquet.compression-codec", "snappy"),
        ("write.data.path", &folder),
        ("write.metadata.metrics.column.name", "counts"),
    ];
    let lake = Lake::new(V2, &properties).await;
    lake.append(&rows(0..30_000)).await;
    let files = lake.files().await.0;
    assert!(files.len() > 4);
    for file in &files {
        assert!(file.path().starts_with(&format!("{folder}/p0=")));
        assert!(file.data_file().file_size_in_bytes() < 65_000);
        assert!(!file.data_file().lower_bounds().contains_key(&3));
        assert_eq!(codec_of(file).await, Compression::SNAPPY);
    }
    assert_eq!(lake.ids().await, Vec::from_iter(0..30_000));

    let plain = Lake::new(V2, &[]).await;
    plain.append(&rows(0..1)).await;
    assert!(matches!(
        codec_of(&plain.files().await.0[0]).await,
        Compression::ZSTD(_)
    ));
}

#[tokio::test]
async fn bounds_cover_long_strings_and_leave_out_nans() {
    let fields = vec![
        optional(1, "id", PrimitiveType::Long),
        optional(2, "text", PrimitiveType::String),
        optional(3, "x", PrimitiveType::Double),
    ];
    let lake = Lake::of(
        fields,
        &[],
        V2,
        &[("write.parquet.row-group-size-bytes", "1")],
    )
    .await;
    let one = |id, text: String, x| {
        let (text, x) = (StringArray::from(vec![text]), Float64Array::from(vec![x]));
        columns([("id", longs([id])), ("text", array(text)), ("x", array(x))])
    };
    let input = vec![
        one(1, "m".into(), Some(2.0)),
        one(2, "a".repeat(99), Some(f64::NAN)),
        one(3, "é".repeat(99), None),
    ];
    lake.writer.append(input).await.unwrap();
    let file = lake.files().await.0[0].data_file().clone();
    assert_eq!(file.split_offsets().unwrap().len(), 3);
    let (lower, upper) = (file.lower_bounds(), file.upper_bounds());
    assert!(
        lower[&2] <= Datum::string("a".repeat(99)) && upper[&2] >= Datum::string("é".repeat(99))
    );
    assert_eq!([&lower[&3], &upper[&3]], [&Datum::double(2.0); 2]);
    let counts = [
        file.value_counts(),
        file.null_value_counts(),
        file.nan_value_counts(),
    ];
    assert_eq!(counts.map(|counts| counts[&3]), [3, 1, 1]);

    lake.writer
        .delete(Reference::new("text").equal_to(Datum::string("m")))
        .await
        .unwrap();
    assert_eq!(lake.ids().await, [2, 3]);
    lake.writer
        .delete(Reference::new("x").is_nan())
        .await
        .unwrap();
    assert_eq!(lake.ids().await, [3]);
}

#[tokio::test]
async fn awkward_partition_values_are_exact_and_stay_in_their_folder() {
    let fields = vec![
        optional(1, "text", PrimitiveType::String),
        optional(2, "at", PrimitiveType::Timestamptz),
        optional(3, "date", PrimitiveType::Date),
    ];
    let spec = [
        (1, Transform::Identity),
        (2, Transform::Day),
        (3, Transform::Identity),
    ];
    let lake = Lake::of(fields, &spec, V2, &[]).await;
    let text = format!("../a b?%{}", "é".repeat(500));
    let input = columns([
        ("text", array(StringArray::from(vec![&*text]))),
        (
            "at",
            array(TimestampMicrosecondArray::from(vec![-86_400_500_000]).with_timezone_utc()),
        ),
        ("date", array(Date32Array::from(vec![-1]))),
    ]);
    for _ in 0..2 {
        lake.writer.upsert(&["at"], input.clone()).await.unwrap();
    }
    let [file] = &lake.files().await.0[..] else {
        panic!()
    };
    let values = [Literal::string(text), Literal::date(-2), Literal::date(-1)];
    assert_eq!(file.data_file().partition().fields(), values.map(Some));
    let (_, name) = file.path().split_once("/data/").unwrap();
    assert!(
        name.starts_with("p0=..%2Fa%20b%3F%25%C3%A9") && name.len() < 160,
        "{name}"
    );
    assert!(name.contains("/p1=1969-12-30/p2=1969-12-31/"), "{name}");
}

#[tokio::test]
async fn a_repeated_key_leaves_no_file() {
    let lake = Lake::new(V2, &[]).await;
    let ((stale, _), keyed) = (lake.rival().await, lake.writer.key("k"));
    keyed.append(batch(&rows(0..4))).await.unwrap();
    let new = || batch(&rows(4..6));
    let outcomes = [
        stale.key("k").append(new()).await,
        keyed.append(new()).await,
        keyed.overwrite(id_is(0), new()).await,
        keyed.overwrite_partitions(new()).await,
        keyed.upsert(&["day"], new()).await,
        keyed.delete(id_is(0)).await,
    ];
    assert!(
        outcomes
            .into_iter()
            .all(|outcome| outcome.unwrap().was_repeated)
    );
    assert_eq!(lake.rows().await, rows(0..4));
    lake.assert_no_litter().await;
}

#[tokio::test(start_paused = true)]
async fn files_go_after_a_refusal_and_stay_while_the_outcome_is_unknown() {
    let lake = Lake::new(V2, &[("commit.status-check.num-retries", "0")]).await;
    let (writer, faults) = lake.rival().await;
    let lost = || Script::new(Fault::FailAfter).on(Call::Write).always();
    faults.script(lost().key_contains("p0=1"));
    faults.script(
        Script::new(Fault::FailBefore)
            .on(Call::Stat)
            .key_contains("p0=1")
            .always(),
    );
    let error = writer.append(batch(&rows(0..4))).await.unwrap_err();
    assert!(storage_iceberg::was_refused(&error.into()));
    lake.assert_no_litter().await;

    let (writer, faults) = lake.rival().await;
    faults.script(lost().key_contains("_log/entries"));
    faults.script(
        Script::new(Fault::FailBefore)
            .key_contains("_log/entries")
            .always(),
    );
    assert!(
        !writer
            .append(batch(&rows(0..4)))
            .await
            .unwrap_err()
            .was_refused()
    );
    assert_eq!(lake.rows().await, rows(0..4));
}

#[tokio::test]
async fn a_nan_under_a_null_struct_is_not_counted() {
    let inner =
        iceberg::spec::StructType::new(vec![optional(2, "x", PrimitiveType::Double).into()]);
    let lake = Lake::of(vec![optional(1, "s", inner)], &[], V2, &[]).await;
    let x = arrow_schema::Field::new("x", arrow_schema::DataType::Float64, true);
    let (values, present) = (
        Float64Array::from(vec![f64::NAN, f64::NAN, 1.0]),
        vec![false, true, true],
    );
    let s =
        arrow_array::StructArray::new(vec![x].into(), vec![array(values)], Some(present.into()));
    lake.writer
        .append(columns([("s", array(s))]))
        .await
        .unwrap();
    assert_eq!(
        lake.files().await.0[0].data_file().nan_value_counts()[&2],
        1
    );
}
