//! The bucket catalog's operations, one at a time.

use std::collections::BTreeSet;

use iceberg::ErrorKind::*;
use iceberg::{Catalog, CatalogBuilder, ErrorKind, NamespaceIdent, Result, TableIdent};
use storage_iceberg::{BucketCatalog, BucketCatalogBuilder, Storage};
use storage_testkit::Call;

use crate::tables::*;
use crate::warehouse::{Warehouse, set_property};

fn namespace(levels: &[&str]) -> NamespaceIdent {
    NamespaceIdent::from_strs(levels).unwrap()
}

#[track_caller]
fn refusal<T: std::fmt::Debug>(outcome: Result<T>) -> ErrorKind {
    let error = outcome.unwrap_err();
    assert!(!error.retryable(), "{error}");
    error.kind()
}

#[tokio::test]
async fn namespaces_nest_and_keep_their_properties() {
    let Warehouse { catalog, .. } = Warehouse::new().await;
    let [a, ab, abc, dotted] = [&["a"][..], &["a", "b"], &["a", "b", "c"], &["a.b"]].map(namespace);
    let create = async |name| catalog.create_namespace(name, map(&[("k", "v")])).await;
    assert_eq!(refusal(create(&ab).await), NamespaceNotFound);
    for name in [&a, &ab, &abc, &dotted] {
        create(name).await.unwrap();
    }
    assert_eq!(refusal(create(&ab).await), NamespaceAlreadyExists);

    let top = catalog.list_namespaces(None).await.unwrap();
    assert_eq!(top, [a.clone(), dotted, db()]);
    let inside = catalog.list_namespaces(Some(&a)).await.unwrap();
    assert_eq!(inside, std::slice::from_ref(&ab));

    let next = map(&[("other", "w")]);
    catalog.update_namespace(&ab, next.clone()).await.unwrap();
    let got = catalog.get_namespace(&ab).await.unwrap();
    assert_eq!(got.properties(), &next);

    assert_eq!(
        refusal(catalog.drop_namespace(&ab).await),
        PreconditionFailed
    );
    catalog.drop_namespace(&abc).await.unwrap();
    catalog.drop_namespace(&ab).await.unwrap();
    assert!(catalog.namespace_exists(&a).await.unwrap());
    assert!(!catalog.namespace_exists(&ab).await.unwrap());
    for missing in [
        refusal(catalog.get_namespace(&ab).await),
        refusal(catalog.update_namespace(&ab, next).await),
        refusal(catalog.drop_namespace(&ab).await),
        refusal(catalog.list_namespaces(Some(&ab)).await),
        refusal(catalog.list_tables(&ab).await),
        refusal(catalog.create_table(&ab, creation("t", &[])).await),
    ] {
        assert_eq!(missing, NamespaceNotFound);
    }
}

#[tokio::test]
async fn a_table_is_created_renamed_dropped_and_registered() {
    let warehouse = Warehouse::new().await;
    let (catalog, (other_process, _)) = (&warehouse.catalog, warehouse.faulty(&[]).await);
    let (t, u) = (named("t"), TableIdent::from_strs(["other", "u"]).unwrap());
    warehouse.table("t", &[]).await;
    let again = catalog.create_table(&db(), creation("t", &[])).await;
    assert_eq!(refusal(again), TableAlreadyExists);
    assert_eq!(
        refusal(catalog.drop_namespace(&db()).await),
        PreconditionFailed
    );

    assert_eq!(
        refusal(catalog.rename_table(&t, &u).await),
        NamespaceNotFound
    );
    assert_eq!(
        refusal(catalog.rename_table(&t, &t).await),
        TableAlreadyExists
    );
    catalog
        .create_namespace(&u.namespace, map(&[]))
        .await
        .unwrap();
    catalog.rename_table(&t, &u).await.unwrap();
    assert_eq!(other_process.list_tables(&db()).await.unwrap(), []);
    let listed = other_process.list_tables(&u.namespace).await.unwrap();
    assert_eq!(listed, std::slice::from_ref(&u));
    let table = other_process.load_table(&u).await.unwrap();
    let table = append(&other_process, &table, 10..20).await.unwrap();

    catalog.drop_table(&u).await.unwrap();
    assert!(!other_process.table_exists(&u).await.unwrap());
    for missing in [
        refusal(catalog.load_table(&u).await),
        refusal(catalog.drop_table(&u).await),
        refusal(catalog.purge_table(&u).await),
        refusal(catalog.rename_table(&u, &t).await),
        refusal(set_property(catalog, &table, "k", "v").await),
    ] {
        assert_eq!(missing, TableNotFound);
    }

    let metadata = table.metadata_location().unwrap();
    let nothing = catalog.register_table(&t, format!("{metadata}.not")).await;
    assert_eq!(refusal(nothing), Unexpected);
    catalog.register_table(&t, metadata.into()).await.unwrap();
    let again = catalog.register_table(&t, metadata.into()).await;
    assert_eq!(refusal(again), TableAlreadyExists);
    assert_holds(&other_process.load_table(&t).await.unwrap(), 0..20).await;
}

#[tokio::test]
async fn a_registered_table_takes_commits_whatever_its_metadata_is_called() {
    let warehouse = Warehouse::new().await;
    let table = warehouse.table("t", &[]).await;
    let last = format!("{}-{}.metadata.json", i32::MAX, table.metadata().uuid());
    for name in ["v3.metadata.json", &last] {
        let copy = format!("{}/metadata/{name}", table.metadata().location());
        let from = table.metadata_location().unwrap();
        Storage::new().copy(from, &copy).await.unwrap();
        let registered = warehouse.catalog.register_table(&named(name), copy).await;
        let appended = append(&warehouse.catalog, &registered.unwrap(), 10..12).await;
        assert_holds(&appended.unwrap(), 0..12).await;
    }
}

#[tokio::test]
async fn compressed_metadata_is_written_and_read() {
    let warehouse = Warehouse::new().await;
    let gzip = [("write.metadata.compression-codec", "gzip")];
    warehouse.table("t", &gzip).await;
    let table = warehouse.catalog.load_table(&named("t")).await.unwrap();
    let location = table.metadata_location().unwrap();
    assert!(location.ends_with(".gz.metadata.json"), "{location}");
    assert_holds(&table, 0..10).await;
}

#[tokio::test]
async fn a_name_that_is_used_again_gets_a_new_folder() {
    let warehouse = Warehouse::new().await;
    let (catalog, t) = (&warehouse.catalog, named("t"));
    let dropped = warehouse.table("t", &[]).await;
    catalog.drop_table(&t).await.unwrap();
    let renamed = warehouse.table("t", &[]).await;
    catalog.rename_table(&t, &named("u")).await.unwrap();
    let newest = warehouse.table("t", &[]).await;
    let folders = [&dropped, &renamed, &newest].map(|table| table.metadata().location());
    assert_eq!(BTreeSet::from(folders).len(), 3);
}

#[tokio::test]
async fn awkward_names_stay_text_and_stay_in_the_warehouse() {
    let disk = tempfile::tempdir().unwrap();
    let Warehouse { catalog, url } = Warehouse::at(format!("{}/a/b", disk.path().display())).await;
    let long = "é".repeat(512);
    let names = [
        "..",
        ".",
        "../../up",
        "/etc",
        "a/b",
        "a\\b",
        "a.b",
        "A.B",
        "_catalog",
        "_log",
        "%2e%2e",
        "a b ",
        "#?",
        "\0\n\u{1f}",
        "\"{}",
        ".storage~x",
        "日本語",
        &long,
    ];
    for name in names {
        let space = namespace(&[name]);
        catalog.create_namespace(&space, map(&[])).await.unwrap();
        let table = catalog.create_table(&space, creation(name, &[])).await;
        let table = table.unwrap();
        let folder = table.metadata().location().strip_prefix(&url).unwrap();
        let segments: Vec<_> = folder[1..].split('/').collect();
        let is_plain = |text: &&str| text.starts_with(char::is_alphanumeric) && text.is_ascii();
        assert!(
            segments.len() == 2 && segments.iter().all(is_plain),
            "{folder}"
        );
    }
    catalog.flush().await;
    let reopened = BucketCatalog::open(&Storage::new(), format!("file://{url}/")).await;
    let reopened = reopened.unwrap();
    for name in names {
        let table = TableIdent::from_strs([name, name]).unwrap();
        reopened.load_table(&table).await.unwrap();
        assert_eq!(
            reopened.list_tables(&table.namespace).await.unwrap(),
            [table]
        );
    }
    let message = reopened.load_table(&named("\x1b[2J")).await.unwrap_err();
    assert!(!message.to_string().contains('\x1b'));
}

#[tokio::test]
async fn input_past_a_limit_is_refused() {
    let warehouse = Warehouse::new().await;
    let (catalog, long) = (&warehouse.catalog, "n".repeat(1025));
    warehouse.table("t", &[]).await;
    let create = async |levels| catalog.create_namespace(&namespace(levels), map(&[])).await;
    let (too_long, huge) = ([&*long], map(&[("k", &"v".repeat(1 << 20))]));
    for refused in [
        refusal(create(&[""]).await),
        refusal(create(&too_long).await),
        refusal(create(&["db"; 33]).await),
        refusal(catalog.update_namespace(&db(), huge).await),
        refusal(catalog.create_table(&db(), creation("", &[])).await),
        refusal(catalog.rename_table(&named("t"), &named(&long)).await),
    ] {
        assert_eq!(refused, DataInvalid);
    }
}

#[tokio::test]
async fn a_namespace_can_say_where_its_tables_go() {
    let warehouse = Warehouse::new().await;
    let elsewhere = format!("{}/elsewhere/", warehouse.url);
    let properties = map(&[("location", &elsewhere)]);
    let catalog = &warehouse.catalog;
    catalog.update_namespace(&db(), properties).await.unwrap();
    let table = warehouse.table("t", &[]).await;
    let folder = table.metadata().location();
    assert!(folder.starts_with(&format!("{elsewhere}t-")), "{folder}");
}

#[tokio::test]
async fn the_builder_needs_a_warehouse() {
    let load = |pairs| BucketCatalogBuilder::default().load("lake", map(pairs));
    for bad in [&[][..], &[("warehouse", "relative/path")]] {
        let error = load(bad).await.unwrap_err();
        assert_eq!(error.kind(), DataInvalid);
        assert!(error.to_string().contains("`warehouse`"), "{error}");
    }
    let as_typed = load(&[("Warehouse", " mem://typed/lake/\n")])
        .await
        .unwrap();
    as_typed.trim_log(0).await.unwrap();
    as_typed.create_namespace(&db(), map(&[])).await.unwrap();
    let plain = load(&[("warehouse", "mem://typed/lake")]).await.unwrap();
    assert!(plain.namespace_exists(&db()).await.unwrap());
}

#[tokio::test]
async fn trimming_the_log_keeps_every_table() {
    let warehouse = Warehouse::new().await;
    let (idle, _) = warehouse.faulty(&[]).await;
    let table = warehouse.table("t", &[]).await;
    warehouse.table("u", &[]).await;
    warehouse.catalog.trim_log(1).await.unwrap();
    let entries = format!("{}/_catalog/_log/entries", warehouse.url);
    let entries = Storage::new().list(entries).recursive().await.unwrap();
    assert_eq!(entries.len(), 1);
    assert_holds(&append(&idle, &table, 10..11).await.unwrap(), 0..11).await;
    assert_eq!(idle.list_tables(&db()).await.unwrap().len(), 2);
}

/// These are the figures of RFC 5.
#[tokio::test]
async fn requests_are_few() {
    let warehouse = Warehouse::new().await;
    let (catalog, faults) = warehouse.faulty(&[]).await;
    let mut seen = 0;
    let mut requests = || {
        let calls = [
            Call::Read,
            Call::Stat,
            Call::List,
            Call::Write,
            Call::Delete,
        ];
        let total: u64 = calls.map(|call| faults.calls(call)).iter().sum();
        total - std::mem::replace(&mut seen, total)
    };
    let (t, u) = (named("t"), named("u"));
    let mut costs = vec![("open", requests())];
    catalog.update_namespace(&db(), map(&[])).await.unwrap();
    costs.push(("first change", requests()));
    catalog.update_namespace(&db(), map(&[])).await.unwrap();
    costs.push(("namespace", requests()));
    catalog.list_tables(&db()).await.unwrap();
    costs.push(("list", requests()));
    catalog
        .create_table(&db(), creation("t", &[]))
        .await
        .unwrap();
    costs.push(("create", requests()));
    let table = catalog.load_table(&t).await.unwrap();
    costs.push(("load", requests()));
    let table = set_property(&catalog, &table, "k", "v").await.unwrap();
    costs.push(("load and update", requests()));
    catalog.rename_table(&t, &u).await.unwrap();
    costs.push(("rename", requests()));
    catalog.drop_table(&u).await.unwrap();
    costs.push(("drop", requests()));
    let metadata = table.metadata_location().unwrap().to_owned();
    catalog.register_table(&t, metadata).await.unwrap();
    costs.push(("register", requests()));
    let expected = [
        ("open", 6),
        ("first change", 3),
        ("namespace", 2),
        ("list", 3),
        ("create", 6),
        ("load", 4),
        ("load and update", 11),
        ("rename", 2),
        ("drop", 2),
        ("register", 7),
    ];
    assert_eq!(costs, expected);
}
