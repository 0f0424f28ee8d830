//! Spark takes the value of an identity partition from our manifest, and not from the data file.

use std::sync::Arc;

use arrow_array::{
    ArrayRef, BinaryArray, Decimal128Array, FixedSizeBinaryArray, Float32Array, RecordBatch,
    TimestampMicrosecondArray,
};
use iceberg::TableCreation;
use iceberg::spec::{NestedField, Schema, Transform, Type, UnboundPartitionSpec};
use serde_json::json;
use storage_iceberg::WriteResult;

use crate::{catalog, python};

/// Appends `value` to a table that is partitioned by it, and gives it back as Spark shows it.
async fn through_spark(kind: &str, value: ArrayRef) -> WriteResult<String> {
    let disk = tempfile::tempdir().unwrap();
    let kind: Type = serde_json::from_value(json!(kind)).unwrap();
    let schema = Schema::builder().with_fields([NestedField::optional(1, "v", kind).into()]);
    let spec = UnboundPartitionSpec::builder().add_partition_field(1, "v", Transform::Identity);
    let creation = TableCreation::builder()
        .name("t".into())
        .location(format!("file://{}", disk.path().display()))
        .schema(schema.build().unwrap())
        .partition_spec(spec.unwrap().build());
    let writer = catalog::create(creation.build()).await;
    let row = RecordBatch::try_from_iter([("v", value)]).unwrap();
    let at = json!({
        "metadata": writer.append(row).await?.table.metadata_location(),
        "branch": "main",
        "where": "true",
        "columns": ["string(v)"],
    });
    let [[shown]]: [[String; 1]; 1] = python::run("read_spark", at);
    Ok(shown)
}

/// `fixed` is left out, as Iceberg Java reads it from a manifest as if it had a length in front.
#[tokio::test]
async fn each_type_comes_back() {
    let bytes = BinaryArray::from_vec(vec![b"ab"]);
    let decimal = Decimal128Array::from(vec![-129]).with_precision_and_scale(38, 2);
    let time = TimestampMicrosecondArray::from(vec![-1]);
    let (utc, last) = (
        time.clone().with_timezone("+00:00"),
        "1969-12-31 23:59:59.999999",
    );
    let cases: [(_, ArrayRef, _); _] = [
        ("binary", Arc::new(bytes), "ab"),
        ("decimal(38, 2)", Arc::new(decimal.unwrap()), "-1.29"),
        ("float", Arc::new(Float32Array::from(vec![-0.0])), "-0.0"),
        ("timestamp", Arc::new(time), last),
        ("timestamptz", Arc::new(utc), last),
    ];
    for (kind, value, shown) in cases {
        assert_eq!(through_spark(kind, value).await.unwrap(), shown, "{kind}");
    }
}

#[tokio::test]
async fn a_uuid_is_refused() {
    let uuid = FixedSizeBinaryArray::try_from_iter([[7; 16]].into_iter()).unwrap();
    let error = through_spark("uuid", Arc::new(uuid)).await.unwrap_err();
    assert!(error.was_refused());
    assert!(error.to_string().contains("by a UUID"), "{error}");
}
