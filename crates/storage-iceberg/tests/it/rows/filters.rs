//! Filters that iceberg-rust's binding or projection would get wrong.

use arrow_array::{Date32Array, StructArray, TimestampMicrosecondArray};
use arrow_schema::{DataType, Field};
use iceberg::spec::StructType;

use super::*;

/// A table of the ids from 0, and `values` in the column `v`.
async fn holding(of: impl Into<Type>, by: &[(i32, Transform)], values: ArrayRef) -> Lake {
    let id = NestedField::required(1, "id", PrimitiveType::Long.into());
    let lake = Lake::of(vec![id, optional(2, "v", of)], by, V2, &[]).await;
    let rows = columns([("id", longs(0..values.len() as i64)), ("v", values)]);
    lake.writer.append(rows).await.unwrap();
    lake
}

#[tokio::test]
async fn a_prefix_is_measured_in_characters() {
    let v = || Reference::new("v");
    for (filter, left) in [
        (v().starts_with(Datum::string("é")), [1]),
        (v().not_starts_with(Datum::string("é")), [0]),
    ] {
        let values = array(StringArray::from(vec!["été", "hiver"]));
        let by = [(2, Transform::Truncate(2))];
        let lake = holding(PrimitiveType::String, &by, values).await;
        lake.writer.delete(filter).await.unwrap();
        assert_eq!(lake.ids().await, left);
    }
}

#[tokio::test]
async fn a_null_stays_though_every_value_matches() {
    let values = array(Int32Array::from(vec![Some(1), None]));
    let lake = holding(PrimitiveType::Int, &[], values).await;
    let filter = Reference::new("v").less_than(Datum::long(i64::MAX));
    lake.writer.delete(filter).await.unwrap();
    assert_eq!(lake.ids().await, [1]);
}

#[tokio::test]
async fn a_required_field_is_null_where_its_struct_is() {
    let n = || Reference::new("v.n");
    for (filter, left) in [(n().is_not_null(), [1]), (n().is_null(), [0])] {
        let field = NestedField::required(3, "n", PrimitiveType::Long.into());
        let values = StructArray::new(
            vec![Field::new("n", DataType::Int64, false)].into(),
            vec![longs([7, 0])],
            Some(vec![true, false].into()),
        );
        let lake = holding(StructType::new(vec![field.into()]), &[], array(values)).await;
        lake.writer.delete(filter).await.unwrap();
        assert_eq!(lake.ids().await, left);
    }
}

#[tokio::test]
async fn nanoseconds_are_not_taken_for_microseconds() {
    let values = array(TimestampMicrosecondArray::from(vec![1, 5]));
    let lake = holding(PrimitiveType::Timestamp, &[], values).await;
    let filter = Reference::new("v").less_than(Datum::timestamp_nanos(2000));
    assert_invalid(lake.writer.delete(filter).await, "nanoseconds");
    assert_eq!(lake.ids().await, [0, 1]);
}

#[tokio::test]
async fn a_time_in_the_far_future_is_after_every_row() {
    let times = array(TimestampMicrosecondArray::from(vec![1]));
    let dates = array(Date32Array::from(vec![1]));
    for (by, values, far) in [
        (
            Transform::Hour,
            times,
            Datum::timestamp_micros(i64::MAX - 1),
        ),
        (Transform::Year, dates, Datum::date(i32::MAX - 1)),
    ] {
        let lake = holding(far.data_type().clone(), &[(2, by)], values).await;
        let filter = Reference::new("v").greater_than(far);
        lake.writer.delete(filter).await.unwrap();
        assert_eq!(lake.ids().await, [0]);
    }
}
