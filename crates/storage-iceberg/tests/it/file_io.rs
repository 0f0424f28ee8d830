//! Files through iceberg-rust's `FileIO`.

use std::sync::Arc;

use futures::stream;
use iceberg::io::{FileIO, FileIOBuilder};
use iceberg::memory::MemoryCatalogBuilder;
use iceberg::{Catalog, CatalogBuilder};
use storage_iceberg::{
    BucketCatalogBuilder, FileIoFactory, RedactedCatalogBuilder, Storage, classify, file_io,
};
use storage_io::{Effect, ErrorKind, Operation};
use storage_testkit::{Call, Fault, Script};

use crate::tables::*;
use crate::warehouse::Warehouse;

fn kind_in(error: &iceberg::Error) -> ErrorKind {
    assert!(!error.retryable(), "{error}");
    classify(error).expect("a storage failure").kind()
}

#[tokio::test]
async fn one_factory_serves_every_scheme() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().display();
    let io = FileIOBuilder::new(Arc::new(FileIoFactory::new())).build();
    for root in [
        "mem://file-io/every".to_owned(),
        "memory:///every".to_owned(),
        format!("file://{path}/url"),
        format!("{path}/bare"),
    ] {
        let odd = format!("{root}/t/p=a%2Fb+c #?é/f");
        let mut writer = io.new_output(&odd).unwrap().writer().await.unwrap();
        writer.write("0123".into()).await.unwrap();
        writer.write("4567".into()).await.unwrap();
        assert!(!io.exists(&odd).await.unwrap());
        assert_eq!(writer.close().await.unwrap().size, 8);
        assert!(writer.close().await.is_err());
        assert!(writer.write("8".into()).await.is_err());

        let input = io.new_input(&odd).unwrap();
        assert_eq!(input.metadata().await.unwrap().size, 8);
        assert_eq!(input.read().await.unwrap(), "01234567");
        let reader = input.reader().await.unwrap();
        assert_eq!(reader.read(2..5).await.unwrap(), "234");
        assert_eq!(reader.read(3..3).await.unwrap(), "");
        let over_the_end = reader.read(6..9).await.unwrap_err();
        assert_eq!(kind_in(&over_the_end), ErrorKind::RangeNotSatisfiable);

        let neighbour = format!("{root}/t2/f");
        let output = io.new_output(&neighbour).unwrap();
        output.write("x".into()).await.unwrap();
        io.delete_prefix(format!("{root}/t")).await.unwrap();
        assert!(!io.exists(&odd).await.unwrap());
        assert!(io.exists(&neighbour).await.unwrap());
        io.delete(&neighbour).await.unwrap();
        io.delete(&neighbour).await.unwrap();
        let missing = io.new_input(&neighbour).unwrap().read().await.unwrap_err();
        assert_eq!(kind_in(&missing), ErrorKind::NotFound);
    }
}

#[tokio::test]
async fn one_bad_path_does_not_stop_the_other_deletes() {
    let (storage, path) = (Storage::new(), "mem://file-io/deletes/a");
    storage.write(path, "").await.unwrap();
    let paths = stream::iter(["nowhere://b/k", path].map(String::from));
    let error = file_io(&storage).delete_stream(paths).await.unwrap_err();
    assert_eq!(kind_in(&error), ErrorKind::UnknownScheme);
    assert!(!storage.exists(path).await.unwrap());
}

#[tokio::test(start_paused = true)]
async fn a_failure_keeps_its_kind_through_a_scan() {
    let warehouse = Warehouse::new().await;
    warehouse.table("t", &[]).await;
    for file in ["snap-", "-m0.avro", ".parquet"] {
        let (catalog, faults) = warehouse.faulty(&[]).await;
        let table = catalog.load_table(&named("t")).await.unwrap();
        faults.script(Script::new(Fault::Throttle).key_contains(file).always());
        let error = scan(&table).await.unwrap_err();
        assert_eq!(kind_in(&error), ErrorKind::RateLimited, "{file}");
        assert_eq!(classify(&error).unwrap().effect(), Effect::NotApplied);
    }
}

#[tokio::test(start_paused = true)]
async fn a_write_that_may_have_landed_says_so() {
    let warehouse = Warehouse::new().await;
    warehouse.table("t", &[]).await;
    let (catalog, faults) = warehouse.faulty(&[]).await;
    let table = catalog.load_table(&named("t")).await.unwrap();
    faults.script(Script::new(Fault::FailAfter).on(Call::Write).always());
    let error = write(&table, 0..1).await.unwrap_err();
    assert_eq!(kind_in(&error), ErrorKind::Unavailable);
    assert_eq!(classify(&error).unwrap().effect(), Effect::Unknown);
}

#[tokio::test]
async fn a_stock_catalog_runs_on_the_factory() {
    let catalog = MemoryCatalogBuilder::default()
        .with_storage_factory(Arc::new(FileIoFactory::new()))
        .load("stock", map(&[("warehouse", "mem://file-io/stock")]));
    let catalog = catalog.await.unwrap();
    catalog.create_namespace(&db(), map(&[])).await.unwrap();
    let table = catalog.create_table(&db(), creation("t", &[])).await;
    let table = append(&catalog, &table.unwrap(), 0..5).await.unwrap();
    assert_holds(&table, 0..5).await;
}

#[tokio::test]
async fn the_file_ios_of_a_factory_share_its_handle_unless_their_budgets_differ() {
    let storage = Storage::new();
    let factory = Arc::new(FileIoFactory::from(storage.clone()));
    let stats_after = async |name, value| {
        let io = FileIOBuilder::new(factory.clone()).with_prop(name, value);
        io.build().exists("mem://file-io/none").await.unwrap();
        storage.metrics().operation(Operation::Stat).calls
    };
    assert_eq!(stats_after("s3.region", "one").await, 1);
    assert_eq!(stats_after("s3.region", "another").await, 2);
    assert_eq!(stats_after("io.max-connections", "3").await, 2);
}

#[tokio::test]
async fn a_catalogs_properties_fill_in_only_what_the_handle_leaves_unset() {
    let storage = Storage::from_properties([
        ("io.allowed-schemes", "mem"),
        ("uri", "http://127.0.0.1:1"),
        ("s3.access-key-id", "mine"),
        ("s3.secret-access-key", "mine"),
    ]);
    let properties = map(&[
        ("warehouse", "mem://file-io/filled"),
        ("io.allowed-schemes", "mem,file"),
        ("uri", "http://127.0.0.1:2"),
        ("token", "theirs"),
        ("gcs.oauth2.refresh-credentials-endpoint", "v1/credentials"),
        ("s3.session-token", "theirs"),
        ("s3.region", "theirs"),
    ]);
    let builder = BucketCatalogBuilder::default().with_storage(storage.unwrap());
    let catalog = builder.load("lake", properties).await.unwrap();
    catalog.create_namespace(&db(), map(&[])).await.unwrap();
    let table = catalog
        .create_table(&db(), creation("t", &[]))
        .await
        .unwrap();
    let refused = table.file_io().exists("/not/allowed").await.unwrap_err();
    assert_eq!(kind_in(&refused), ErrorKind::PermissionDenied);
    let sent = String::from_utf8(table.file_io().serialize_all().unwrap()).unwrap();
    assert!(sent.contains(r#""s3.region":"theirs""#), "{sent}");
    assert_eq!(sent.matches("theirs").count(), 1, "{sent}");
}

#[tokio::test]
async fn a_bad_property_is_named() {
    let io = FileIOBuilder::new(Arc::new(FileIoFactory::new()));
    let io = io.with_prop("s3.path-style-access", "perhaps").build();
    let error = io.exists("mem://file-io/none").await.unwrap_err();
    assert_eq!(kind_in(&error), ErrorKind::InvalidConfig);
    assert!(
        error.to_string().contains("s3.path-style-access"),
        "{error}"
    );
}

#[tokio::test]
async fn debug_shows_no_secret_and_the_serialized_form_keeps_it() {
    let warehouse = Warehouse::new().await;
    warehouse.table("t", &[]).await;
    let properties = map(&[
        ("warehouse", &warehouse.url),
        ("s3.access-key-id", "hush-id"),
        ("s3.secret-access-key", "hush-key"),
    ]);
    let factory = Arc::new(FileIoFactory::new());
    for builder in [
        BucketCatalogBuilder::default(),
        BucketCatalogBuilder::default().with_storage_factory(factory),
    ] {
        let catalog = builder.load("lake", properties.clone()).await.unwrap();
        let table = catalog.load_table(&named("t")).await.unwrap();
        assert_holds(&table, 0..10).await;
        let shown = format!("{catalog:?} {table:?}");
        assert!(!shown.contains("hush"), "{shown}");

        let bytes = table.file_io().serialize_all().unwrap();
        assert!(String::from_utf8_lossy(&bytes).contains("hush-key"));
        let received = FileIO::deserialize_all(&bytes).unwrap();
        let metadata = table.metadata_location().unwrap();
        assert!(received.exists(metadata).await.unwrap());
        assert!(!format!("{received:?}").contains("hush"));
    }
}

#[test]
fn a_handle_that_cannot_travel_is_refused() {
    let storage = Storage::builder().layer(storage_testkit::Faults::new(0));
    let error = file_io(&storage.build().unwrap()).serialize_all();
    let error = error.unwrap_err().to_string();
    assert!(error.contains("a layer cannot be serialized"), "{error}");
}

#[tokio::test]
async fn another_catalog_shows_no_secret_once_it_is_wrapped() {
    let properties = map(&[
        ("warehouse", "mem://file-io/redacted"),
        ("s3.access-key-id", "hush-id"),
        ("s3.secret-access-key", "hush-key"),
        ("password", "hush-own"),
    ]);
    let builder = RedactedCatalogBuilder::new(MemoryCatalogBuilder::default());
    let catalog = builder.load("stock", properties).await.unwrap();
    catalog.create_namespace(&db(), map(&[])).await.unwrap();
    let created = catalog.create_table(&db(), creation("t", &[])).await;
    let created = created.unwrap();
    let committed = append(&catalog, &created, 0..5).await.unwrap();
    let loaded = catalog.load_table(&named("t")).await.unwrap();
    let metadata = loaded.metadata_location().unwrap().to_owned();
    let registered = catalog.register_table(&named("u"), metadata).await.unwrap();
    assert_holds(&registered, 0..5).await;
    for table in [created, committed, loaded, registered] {
        let shown = format!("{catalog:?} {table:?}");
        assert!(!shown.contains("hush"), "{shown}");
        let sent = table.file_io().serialize_all().unwrap();
        assert!(String::from_utf8_lossy(&sent).contains("hush-key"));
    }
}
