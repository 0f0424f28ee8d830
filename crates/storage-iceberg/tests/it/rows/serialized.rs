//! Work that passes between processes as JSON.

use arrow_array::{
    BinaryArray, BooleanArray, Decimal128Array, FixedSizeBinaryArray, Float32Array, Float64Array,
};
use arrow_schema::{DataType, TimeUnit};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use storage_iceberg::{CompactedFiles, CompactionTask, WrittenFiles};

use super::*;

fn sent<T: Serialize + DeserializeOwned>(value: &T) -> T {
    serde_json::from_str(&serde_json::to_string(value).unwrap()).unwrap()
}

#[tokio::test]
async fn files_of_every_partition_type_pass_unchanged() {
    use PrimitiveType::*;
    let as_type = |to| arrow_cast::cast(&longs([-1_500_001]), &to).unwrap();
    let time = |unit, zone: Option<&str>| as_type(DataType::Timestamp(unit, zone.map(Into::into)));
    let fixed =
        |length| array(FixedSizeBinaryArray::try_from_iter([vec![200; length]].iter()).unwrap());
    let decimal = |precision| {
        let values = Decimal128Array::from(vec![-300]).with_precision_and_scale(5, 2);
        (
            Decimal {
                precision,
                scale: 2,
            },
            array(values.unwrap()),
        )
    };
    let micros = DataType::Time64(TimeUnit::Microsecond);
    for (of, values) in [
        (Boolean, array(BooleanArray::from(vec![false]))),
        (Int, longs([i32::MIN.into()])),
        (Long, longs([i64::MAX])),
        (Float, array(Float32Array::from(vec![f32::INFINITY]))),
        (Double, array(Float64Array::from(vec![f64::NAN]))),
        decimal(9),
        decimal(18),
        decimal(38),
        (Date, as_type(DataType::Date32)),
        (Time, arrow_cast::cast(&longs([1]), &micros).unwrap()),
        (Timestamp, time(TimeUnit::Microsecond, None)),
        (Timestamptz, time(TimeUnit::Microsecond, Some("+00:00"))),
        (TimestampNs, time(TimeUnit::Nanosecond, None)),
        (String, array(StringArray::from(vec!["é/\""]))),
        (Uuid, fixed(16)),
        (Fixed(3), fixed(3)),
        (Binary, array(BinaryArray::from(vec![&[0u8, 255][..]]))),
    ] {
        let fields = vec![optional(1, "id", Long), optional(2, "x", of.clone())];
        let lake = Lake::of(fields, &[(2, Transform::Identity)], V3, &[]).await;
        let input = vec![
            columns([("id", longs([1])), ("x", values)]),
            columns([("id", longs([2]))]),
        ];
        let written = lake.writer.write(input.clone()).await.unwrap();
        let entries = |files: WrittenFiles| {
            Vec::from_iter(files.into_iter().map(|it| it.data_file().clone()))
        };
        let files = entries(sent(&written));
        assert_eq!(files, entries(written), "{of}");
        for file in files.iter().filter(|_| of != Double) {
            let bound = file.lower_bounds().get(&2).cloned().map(Into::into);
            assert_eq!(file.partition().fields(), [bound], "{of}");
        }
        let steps = async {
            lake.writer.append(input.clone()).await?;
            lake.writer.upsert(&["x"], input.clone()).await?;
            lake.writer.append(input).await?;
            lake.writer.compact().await
        };
        let outcome = steps
            .await
            .map(|done| (done.removed_files, done.added_files));
        let expected = match of {
            Uuid | TimestampNs => Err(ErrorKind::FeatureUnsupported),
            _ => Ok((4, 2)),
        };
        assert_eq!(
            outcome.map_err(|error| iceberg::Error::from(error).kind()),
            expected,
            "{of}"
        );
    }
}

#[tokio::test]
async fn workers_write_and_a_driver_commits_to_their_table_only() {
    let (lake, other) = (Lake::new(V3, MERGE).await, Lake::new(V3, MERGE).await);
    let (worker, _) = lake.rival().await;
    let mut files = Vec::new();
    for ids in [0..4, 4..8] {
        files.extend(sent(&worker.write(batch(&rows(ids))).await.unwrap()));
    }
    let commit = async |lake: &Lake| {
        let table = lake.writer.load().await.unwrap();
        lake.writer
            .commit(&table, [Change::append(files.clone())])
            .await
    };
    assert_invalid(commit(&other).await, "another table");
    commit(&lake).await.unwrap();
    lake.writer.delete(id_is(1)).await.unwrap();
    lake.delete_equal(1, row(2, 0, "")).await;
    lake.append(&rows(2..3)).await;

    let mut results = Vec::new();
    for task in sent(&lake.writer.plan_compaction().await.unwrap()) {
        assert_invalid(other.writer.run_compaction(&task).await, "another table");
        results.push(sent(&worker.run_compaction(&task).await.unwrap()));
    }
    assert_invalid(
        other.writer.commit_compaction(results.clone()).await,
        "another table",
    );
    assert_eq!(
        lake.writer
            .commit_compaction(results)
            .await
            .unwrap()
            .added_files,
        2
    );
    assert_eq!(lake.ids().await, [0, 2, 3, 4, 5, 6, 7]);
}

/// It is written back as it was read, and is refused under another version.
fn golden<T: Serialize + DeserializeOwned>(text: &str) -> T {
    let mut stored: Value = serde_json::from_str(text).unwrap();
    let value = serde_json::from_str(text).unwrap();
    assert_eq!(json!(value), stored);
    stored["format"] = json!("2");
    assert!(serde_json::from_value::<T>(stored).is_err());
    value
}

#[test]
fn version_1_still_opens() {
    let read = |name| {
        let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/golden/v1");
        std::fs::read_to_string(format!("{folder}/{name}.json")).unwrap()
    };
    let file = golden::<WrittenFiles>(&read("written-files"))
        .into_iter()
        .next()
        .unwrap();
    assert_eq!(
        file.data_file().partition().fields(),
        [Some(Datum::int(5).into())]
    );
    assert_eq!(file.data_file().upper_bounds()[&3], Datum::string("c"));
    let task = golden::<CompactionTask>(&read("compaction-task"));
    let mut numbers = Vec::from_iter(task.files().iter().map(TableFile::sequence_number));
    numbers.sort_unstable();
    assert_eq!(numbers, [1, 2, 3].map(Some));
    golden::<CompactedFiles>(&read("compacted-files"));
}
