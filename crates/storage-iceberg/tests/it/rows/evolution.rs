//! Tables whose schema or spec has changed, or whose files came from elsewhere.

use arrow_array::TimestampMicrosecondArray;
use iceberg::spec::{Literal, TableMetadataBuilder};
use parquet::arrow::ArrowWriter;
use parquet::data_type::{Int96, Int96Type};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;

use super::*;

impl Lake {
    /// Adds a file of two rows that another program wrote.
    async fn import(&self, bytes: Vec<u8>, partition: &[Literal]) {
        let (path, mut file) = (
            format!("{}/imported", self.warehouse.url),
            DataFileBuilder::default(),
        );
        file.content(DataContentType::Data)
            .file_format(DataFileFormat::Parquet)
            .file_path(path.clone())
            .partition(partition.iter().cloned().map(Some).collect())
            .record_count(2)
            .file_size_in_bytes(bytes.len() as u64);
        Storage::new().write(&path, bytes).await.unwrap();
        let table = self.writer.load().await.unwrap();
        let change = Change::append([TableFile::new(&table, file.build().unwrap()).unwrap()]);
        self.writer.commit(&table, [change]).await.unwrap();
    }

    /// Registers the table again with changed metadata.
    async fn evolve(&mut self, change: impl FnOnce(TableMetadataBuilder) -> TableMetadataBuilder) {
        let (table, catalog) = (self.writer.load().await.unwrap(), &self.warehouse.catalog);
        let metadata = change(table.metadata().clone().into_builder(None))
            .build()
            .unwrap()
            .metadata;
        let path = format!(
            "{}/metadata/00099-{}.metadata.json",
            metadata.location(),
            uuid::Uuid::new_v4()
        );
        Storage::new()
            .write(&path, serde_json::to_vec(&metadata).unwrap())
            .await
            .unwrap();
        catalog.drop_table(&named("t")).await.unwrap();
        catalog.register_table(&named("t"), path).await.unwrap();
        self.writer = catalog.writer(&named("t")).await.unwrap();
    }
}

fn with_last(day: PrimitiveType, last: NestedField) -> Schema {
    let id = NestedField::required(1, "id", PrimitiveType::Long.into());
    schema(vec![id, optional(2, "day", day), last])
}

#[tokio::test]
async fn a_rewrite_does_not_bring_back_a_dropped_column_or_its_deleted_rows() {
    let mut lake = Lake::new(V2, &[]).await;
    lake.append(&rows(0..6)).await;
    lake.delete_equal(3, row(0, 0, "n2")).await;
    let again = with_last(
        PrimitiveType::Int,
        optional(4, "name", PrimitiveType::String),
    );
    lake.evolve(|table| table.add_current_schema(again).unwrap())
        .await;
    let filter = Reference::new("name").less_than(Datum::string("z"));
    assert_eq!(lake.writer.delete(filter).await.unwrap().snapshot_id, None);
    lake.writer.delete(id_is(1)).await.unwrap();
    assert_eq!(lake.writer.compact().await.unwrap().removed_delete_files, 1);
    assert_eq!(
        lake.rows().await,
        [row(0, 0, ""), row(3, 1, ""), row(4, 0, ""), row(5, 1, "")]
    );
}

#[tokio::test]
async fn old_files_get_promoted_types_and_initial_defaults_and_keep_their_spec() {
    let mut lake = Lake::new(V3, &[]).await;
    lake.append(&[row(0, 5, "a")]).await;
    lake.append(&[row(1, 5, "b")]).await;
    let (stale, _) = lake.rival().await;
    let added = optional(4, "n", PrimitiveType::Long).with_initial_default(Literal::long(7));
    lake.evolve(|table| {
        let table = table
            .add_current_schema(with_last(PrimitiveType::Long, added))
            .unwrap();
        table
            .add_default_partition_spec(UnboundPartitionSpec::builder().build())
            .unwrap()
    })
    .await;
    assert_eq!(lake.writer.compact().await.unwrap().added_files, 1);
    assert_eq!(lake.files().await.0[0].spec_id(), 0);
    assert_eq!(
        lake.scan().await[0].columns(),
        [longs([0, 1]), longs([5, 5]), longs([7, 7])]
    );

    stale
        .append(columns([("id", longs([2])), ("n", longs([8]))]))
        .await
        .unwrap();
    lake.writer
        .delete(Reference::new("n").equal_to(Datum::long(7)))
        .await
        .unwrap();
    assert_eq!(lake.ids().await, [2]);
}

#[tokio::test]
async fn an_imported_file_is_read_by_the_name_mapping_and_its_partition() {
    let mapping = r#"[{"field-id":1,"names":["key"]},{"field-id":3,"names":["name"]}]"#;
    for properties in [&[("schema.name-mapping.default", mapping)][..], &[]] {
        let lake = Lake::new(V2, properties).await;
        let plain = columns([
            ("name", array(StringArray::from(vec!["a", "b"]))),
            ("key", longs([0, 1])),
        ]);
        let mut encoder = ArrowWriter::try_new(Vec::new(), plain.schema(), None).unwrap();
        encoder.write(&plain).unwrap();
        lake.import(encoder.into_inner().unwrap(), &[Literal::int(5)])
            .await;
        let outcome = lake.writer.delete(id_is(0)).await;
        match properties {
            [] => assert_invalid(outcome, "no field ids"),
            _ => assert_eq!(lake.rows().await, [row(1, 5, "b")]),
        }
    }
}

#[tokio::test(start_paused = true)]
async fn an_idle_writer_does_not_write_to_a_column_that_was_replaced() {
    let mut lake = Lake::new(V2, &[]).await;
    let (idle, _) = lake.rival().await;
    let name = optional(4, "name", PrimitiveType::String);
    let again = with_last(PrimitiveType::Int, name);
    lake.evolve(|table| table.add_current_schema(again).unwrap())
        .await;
    tokio::time::advance(std::time::Duration::from_secs(60)).await;
    idle.append(batch(&[row(0, 0, "kept")])).await.unwrap();
    assert_eq!(lake.rows().await, [row(0, 0, "kept")]);
}

#[tokio::test]
async fn hives_times_after_2262_survive_a_rewrite() {
    const JULIAN_EPOCH: u32 = 2_440_588;
    let lake = Lake::of(
        vec![optional(1, "at", PrimitiveType::Timestamptz)],
        &[],
        V2,
        &[],
    )
    .await;
    let message = parse_message_type("message m { required int96 at = 1; }").unwrap();
    let mut file = SerializedFileWriter::new(Vec::new(), message.into(), Arc::default()).unwrap();
    let mut group = file.next_row_group().unwrap();
    let mut column = group.next_column().unwrap().unwrap();
    let times = [0, 2_000_000].map(|day| Int96::from(vec![0, 0, JULIAN_EPOCH + day]));
    column
        .typed::<Int96Type>()
        .write_batch(&times, None, None)
        .unwrap();
    column.close().unwrap();
    group.close().unwrap();
    lake.import(file.into_inner().unwrap(), &[]).await;
    lake.writer
        .delete(Reference::new("at").equal_to(Datum::timestamptz_micros(0)))
        .await
        .unwrap();
    let left = TimestampMicrosecondArray::from(vec![2_000_000 * 86_400_000_000]);
    assert_eq!(
        lake.scan().await[0].columns(),
        [array(left.with_timezone_utc())]
    );
}
