//! Fitting a caller's batches to the table.

use arrow_array::builder::{Int32Builder, LargeListBuilder, MapBuilder, StringBuilder};
use arrow_array::types::Int8Type;
use arrow_array::{
    Array, DictionaryArray, Float64Array, LargeStringArray, StringViewArray, StructArray,
    TimestampMicrosecondArray, TimestampNanosecondArray,
};
use arrow_schema::{DataType, Field};
use iceberg::spec::{ListType, Literal, MapType, StructType};

use super::*;

#[tokio::test]
async fn columns_are_matched_by_name_and_converted_without_loss() {
    let lake = Lake::new(V2, &[]).await;
    let names = [
        array(LargeStringArray::from(vec!["x"])),
        array(StringViewArray::from(vec!["x"])),
        array(DictionaryArray::<Int8Type>::from_iter(["x"])),
    ];
    let inputs = names.map(|name| {
        columns([
            ("NAME", name),
            ("Day", longs([1])),
            ("id", array(Int32Array::from(vec![7]))),
        ])
    });
    // The field ids are another table's.
    let field = |name, id| {
        Field::new(name, DataType::Int64, true).with_metadata(map(&[("PARQUET:field_id", id)]))
    };
    let foreign = arrow_schema::Schema::new(vec![field("day", "1"), field("id", "2")]);
    let foreign = RecordBatch::try_new(foreign.into(), vec![longs([2]), longs([8])]).unwrap();
    lake.writer
        .append([&inputs[..], &[foreign]].concat())
        .await
        .unwrap();
    let x = || row(7, 1, "x");
    assert_eq!(lake.rows().await, [x(), x(), x(), row(8, 2, "")]);
}

#[tokio::test]
async fn a_batch_that_does_not_fit_is_refused_by_column_and_leaves_nothing() {
    // Small files, so that some are in the store before the bad batch comes.
    let lake = Lake::new(V2, &[("write.target-file-size-bytes", "1")]).await;
    let id = || ("id", longs([1]));
    for (bad, words) in [
        (columns([id(), ("extra", longs([1]))]), "`extra` is not in"),
        (columns([id(), ("ID", longs([1]))]), "`ID` is given twice"),
        (columns([id(), ("name", longs([1]))]), "`name` is Int64"),
        (columns([id(), ("day", longs([1 << 40]))]), "`day` is Int64"),
        (
            columns([("id", array(Float64Array::from(vec![1.5])))]),
            "`id` is Float64",
        ),
        (
            columns([("id", array(Int64Array::from(vec![None])))]),
            "`id` is required",
        ),
        (columns([("day", longs([1]))]), "`id` is required"),
    ] {
        assert_invalid(
            lake.writer.append(vec![batch(&rows(0..4)), bad]).await,
            words,
        );
    }
    let broken = iceberg::Error::new(ErrorKind::DataInvalid, "the source broke");
    let broken = futures::stream::iter([Ok(batch(&rows(0..4))), Err(broken)]);
    assert_invalid(
        lake.writer.write(Rows::stream(broken)).await,
        "the source broke",
    );
    assert_eq!(lake.rows().await, []);
    lake.assert_no_litter().await;
}

#[tokio::test]
async fn times_keep_their_precision_and_defaults_are_filled_in() {
    let fields = vec![
        optional(1, "at", PrimitiveType::Timestamptz),
        optional(2, "n", PrimitiveType::Long).with_write_default(Literal::long(5)),
    ];
    let lake = Lake::of(fields, &[], V3, &[]).await;
    let at = |nanos| TimestampNanosecondArray::from(vec![nanos]);
    let append = |at| lake.writer.append(columns([("at", array(at))]));
    assert_invalid(append(at(2001).with_timezone("UTC")).await, "`at`");
    assert_invalid(append(at(2000)).await, "`at`");
    append(at(2000).with_timezone("Europe/Oslo")).await.unwrap();
    let at = TimestampMicrosecondArray::from(vec![2]).with_timezone_utc();
    assert_eq!(lake.scan().await[0].columns(), [array(at), longs([5])]);
}

#[tokio::test]
async fn nested_columns_are_matched_and_survive_a_rewrite() {
    let long = || Type::from(PrimitiveType::Long);
    let point = [
        NestedField::required(5, "x", long()),
        optional(6, "y", long()),
    ];
    let key = NestedField::map_key_element(8, PrimitiveType::String.into());
    let value = NestedField::map_value_element(9, long(), false);
    let element = NestedField::list_element(7, long(), true);
    let fields = vec![
        optional(1, "id", long()),
        optional(2, "point", StructType::new(point.map(Arc::new).into())),
        optional(3, "list", ListType::new(element.into())),
        optional(4, "map", MapType::new(key.into(), value.into())),
    ];
    let lake = Lake::of(fields, &[], V2, &[]).await;

    let x = array(Int32Array::from(vec![None, Some(1), None, Some(3)]));
    let x_field = vec![Field::new("X", DataType::Int32, true)];
    let point = StructArray::new(
        x_field.into(),
        vec![x],
        Some(vec![true, true, false, true].into()),
    );
    let mut list = LargeListBuilder::new(Int32Builder::new());
    list.extend([
        Some(vec![None]),
        Some(vec![Some(1), Some(2)]),
        None,
        Some(vec![]),
    ]);
    let mut map = MapBuilder::new(None, StringBuilder::new(), Int32Builder::new());
    for value in 0..4 {
        map.keys().append_value("k");
        map.values().append_value(value);
        map.append(value != 2).unwrap();
    }
    let all = columns([
        ("id", longs(0..4)),
        ("list", array(list.finish())),
        ("point", array(point)),
        ("map", array(map.finish())),
    ]);
    assert_invalid(
        lake.writer.append(all.clone()).await,
        "`point.x` is required",
    );
    let lists = all.project(&[1]).unwrap();
    assert_invalid(
        lake.writer.append(lists).await,
        "`list.element` is required",
    );
    lake.writer.append(all.slice(1, 3)).await.unwrap();
    lake.writer
        .delete(Reference::new("point.x").not_equal_to(Datum::long(1)))
        .await
        .unwrap();

    let [left] = &lake.scan().await[..] else {
        panic!()
    };
    assert_eq!(left.column(0), &longs([1, 2]));
    let (point, list) = (left.column(1).as_struct(), left.column(2).as_list::<i32>());
    assert_eq!(&point.column(0).slice(0, 1), &longs([1]));
    assert_eq!(&list.value(0), &longs([1, 2]));
    assert_eq!(left.column(3).as_map().values(), &longs([1]));
    assert!(point.is_null(1) && list.is_null(1) && left.column(3).is_null(1));
}
