//! Which files count as orphans.

use std::time::SystemTime;

use iceberg::{ErrorKind, TableCreation};
use serde_json::json;
use storage_iceberg::{Orphan, OrphanSearch};

use super::*;
use crate::rest_server;
use crate::tables::assert_holds;
use crate::warehouse::Warehouse;

fn any_age() -> OrphanSearch {
    OrphanSearch::default()
        .older_than(Duration::ZERO)
        .allow_recent()
}

fn paths(orphans: WriteResult<Vec<Orphan>>) -> Vec<String> {
    orphans.unwrap().into_iter().map(|it| it.location).collect()
}

async fn folder(writer: &TableWriter) -> String {
    writer
        .load()
        .await
        .unwrap()
        .metadata()
        .location()
        .to_owned()
}

async fn create_in(catalog: &BucketCatalog, name: &str, location: String) -> TableWriter {
    let creation = TableCreation {
        location: Some(location),
        ..creation(name, &[])
    };
    catalog.create_table(&db(), creation).await.unwrap();
    let writer = catalog.writer(&named(name)).await.unwrap();
    add(&writer, 0..5).await;
    writer
}

#[tokio::test]
async fn only_what_nothing_names_is_listed_and_deleted() {
    let warehouse = Warehouse::new().await;
    let writer = create_in(&warehouse.catalog, "t", warehouse.url.clone()).await;
    replace(&writer, 5..10).await;
    add(&writer.branch("audit"), 10..15).await;
    let at = &warehouse.url;
    for kept in [
        "metadata/version-hint.text",
        "_SUCCESS",
        "data/.a.crc",
        "_tmp/a",
    ] {
        put(format!("{at}/{kept}")).await;
    }
    put(format!("{at}-beside/a")).await;
    let before = warehouse.files().await;
    let strays = [
        written(&writer, 0..1).await[0].file_path().to_owned(),
        put(format!("{at}/metadata/cut.metadata.json")).await,
    ];

    assert_eq!(
        paths(writer.orphans(OrphanSearch::default()).await),
        [""; 0]
    );
    assert_eq!(paths(writer.orphans(any_age()).await), strays);
    assert!(exists(&strays[0]).await);
    assert_eq!(paths(writer.delete_orphans(any_age()).await), strays);
    assert_eq!(warehouse.files().await, before);
    assert!(exists(&format!("{at}-beside/a")).await);
    let (fresh, _) = warehouse.faulty(&[]).await;
    assert_holds(&fresh.load_table(&named("t")).await.unwrap(), 5..10).await;
}

#[tokio::test]
async fn the_age_is_three_days_and_under_one_only_if_allowed() {
    let disk = tempfile::tempdir().unwrap();
    let warehouse = Warehouse::at(disk.path().display().to_string()).await;
    let writer = create(&warehouse.catalog, "t", &[]).await;
    let (at, mut strays) = (folder(&writer).await, Vec::new());
    for days in [4, 2, 0] {
        strays.push(put(format!("{at}/data/{}", strays.len())).await);
        let file = std::fs::File::options()
            .write(true)
            .open(strays.last().unwrap());
        file.unwrap()
            .set_modified(SystemTime::now() - days * DAY)
            .unwrap();
    }
    let search = OrphanSearch::default();
    assert_eq!(paths(writer.orphans(search).await), strays[..1]);
    assert_eq!(
        paths(writer.orphans(search.older_than(DAY)).await),
        strays[..2]
    );
    let refusal = failure(writer.delete_orphans(search.older_than(DAY / 2)).await);
    assert_eq!(refusal.kind(), ErrorKind::DataInvalid);
    assert!(exists(&strays[0]).await);
}

#[cfg(unix)]
#[tokio::test]
async fn a_link_hides_no_use_of_a_file_and_leads_to_no_orphan() {
    use std::os::unix::fs::symlink;
    let disk = tempfile::tempdir().unwrap();
    let root = disk.path().display().to_string();
    let warehouse = Warehouse::at(format!("{root}/lake")).await;
    let by_link = format!("{root}/link/data");
    let writer = create(&warehouse.catalog, "t", &[("write.data.path", &by_link)]).await;
    let at = folder(&writer).await;
    symlink(&at, format!("{root}/link")).unwrap();
    add(&writer, 0..5).await;
    put(format!("{root}/home/letter")).await;
    symlink(format!("{root}/home"), format!("{at}/home")).unwrap();

    assert_eq!(paths(writer.orphans(any_age()).await), [""; 0]);
    warehouse.catalog.purge_table(&named("t")).await.unwrap();
    assert!(exists(&format!("{root}/home/letter")).await);
    assert!(!std::fs::exists(at).unwrap());
}

#[tokio::test]
async fn another_scheme_for_the_store_and_a_hidden_partition_change_nothing() {
    let warehouse = Warehouse::new().await;
    let (catalog, at) = (&warehouse.catalog, format!("{}/t", warehouse.url));
    create_in(catalog, "t", at.replace("mem:", "memory:")).await;
    edit(catalog, |table| {
        table["location"] = json!(at);
        let field =
            json!({"source-id": 1, "field-id": 1000, "name": "_b", "transform": "bucket[2]"});
        let specs = table["partition-specs"].as_array_mut().unwrap();
        specs.push(json!({"spec-id": 1, "fields": [field]}));
    })
    .await;
    let stray = put(format!("{at}/data/_b=1/a.parquet")).await;
    let writer = catalog.writer(&named("t")).await.unwrap();
    assert_eq!(paths(writer.orphans(any_age()).await), [stray]);
}

#[tokio::test]
async fn other_tables_keep_their_files() {
    let (warehouse, foreign) = (Warehouse::new().await, Warehouse::new().await);
    let (catalog, at) = (&warehouse.catalog, format!("{}/t", warehouse.url));
    let writer = create_in(catalog, "t", at.clone()).await;
    let (borrower, lent) = (
        create(catalog, "u", &[]).await,
        written(&writer, 0..5).await,
    );
    commit(&borrower, lent, Change::append).await;
    create_in(&foreign.catalog, "inside", format!("{at}/data/inside")).await;
    assert_eq!(paths(writer.orphans(any_age()).await), [""; 0]);

    let refusal = async || failure(writer.delete_orphans(any_age()).await).to_string();
    create_in(catalog, "ours", format!("{at}/ours")).await;
    assert!(refusal().await.contains("`db.ours`"));
    catalog.purge_table(&named("ours")).await.unwrap();
    create_in(&foreign.catalog, "same", at.clone()).await;
    assert!(refusal().await.contains(".metadata.json`"));

    let no_gc = create(catalog, "no_gc", &[("gc.enabled", "false")]).await;
    let refusal = failure(no_gc.orphans(any_age()).await);
    assert_eq!(refusal.kind(), ErrorKind::PreconditionFailed);
}

#[tokio::test]
async fn a_table_of_a_rest_catalog_has_its_orphans_deleted() {
    let warehouse = Warehouse::new().await;
    let server = rest_server::start(&warehouse.url, |_| json!({}));
    let rest = rest_server::connect(&server, &[]).await;
    let writer = create(&rest, "t", &[]).await;
    add(&writer, 0..5).await;
    let stray = put(format!("{}/data/stray", folder(&writer).await)).await;
    assert_eq!(paths(writer.delete_orphans(any_age()).await), [stray]);
    assert_holds(&writer.load().await.unwrap(), 0..5).await;
}
