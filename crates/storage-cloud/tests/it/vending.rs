//! Credentials from a catalog, on each cloud.

use std::time::{Duration, Instant, SystemTime};

use futures::future::try_join_all;
use futures::{StreamExt, TryStreamExt, stream};
use storage_io::{Effect, ErrorKind, Storage, StorageBuilder};
use storage_test_servers::{Catalog, Reply, Scripted};

use crate::support::store::{CLOUDS, Cloud, Store, token_of};
use crate::support::{PATIENCE, Pairs, child};

const HOUR: Option<Duration> = Some(Duration::from_secs(3600));

/// A catalog that vends, for each table, a token with the table's name on its folder.
pub(crate) fn catalog_for(store: &Store) -> Catalog {
    let (catalog, store) = (Catalog::start(), store.clone());
    catalog.vend_with(move |table| vec![(store.cloud.url(table), store.issue(table, HOUR))]);
    catalog
}

pub(crate) fn builder(store: &Store, catalog: &Catalog) -> StorageBuilder {
    Storage::builder()
        .properties(store.properties())
        .property("uri", catalog.url())
        .property("credential", Catalog::CREDENTIAL)
}

pub(crate) fn renewing(cloud: Cloud, table: &str, mut keys: Pairs) -> Pairs {
    keys.push((cloud.refresh_key().into(), Catalog::refresh_endpoint(table)));
    keys
}

/// A table whose first keys have run out.
pub(crate) fn with_table(builder: StorageBuilder, cloud: Cloud, table: &str) -> StorageBuilder {
    let stale = cloud.properties("stale", Some(SystemTime::UNIX_EPOCH));
    builder.vended(cloud.url(table), renewing(cloud, table, stale))
}

#[tokio::test]
async fn given_keys_serve_until_they_are_refused_and_then_the_catalog_renews_them() {
    for cloud in CLOUDS {
        let store = Store::start(cloud);
        let catalog = catalog_for(&store);
        let keys = renewing(cloud, "t", store.issue("given", HOUR));
        let storage = builder(&store, &catalog).vended(cloud.url("t"), keys);
        let storage = storage.build().unwrap();
        assert_eq!(storage.read(cloud.url("t/f")).await.unwrap(), "data");
        assert_eq!(catalog.connections(), 0);

        store.revoke_all();
        assert_eq!(storage.read(cloud.url("t/f")).await.unwrap(), "data");
        let tokens = ["given-token-0", "given-token-0", "t-token-1"];
        assert_eq!(store.take_tokens(), tokens);
    }
}

#[tokio::test]
async fn the_longest_prefix_wins_on_a_segment_boundary_and_none_is_an_error() {
    for cloud in CLOUDS {
        let (store, catalog) = (Store::start(cloud), Catalog::start());
        let issuer = store.clone();
        catalog.vend_with(move |_| {
            let other_store = cloud.url("t2").replace("lake", "pond");
            let other_account = cloud
                .url("t2")
                .replace("acct", "else")
                .replace("://", "://x");
            vec![
                (cloud.url("t"), issuer.issue("table", HOUR)),
                (cloud.alias("t/data/"), issuer.issue("data", HOUR)),
                (other_store, issuer.issue("other", HOUR)),
                (other_account, issuer.issue("other", HOUR)),
                ("hdfs".into(), issuer.issue("other", HOUR)),
            ]
        });
        let storage = builder(&store, &catalog).properties(renewing(cloud, "t", Vec::new()));
        let storage = storage.build().unwrap();
        for key in ["t/f", "t/data/f", "t/database"] {
            storage.read(cloud.url(key)).await.unwrap();
        }
        assert_eq!(catalog.requests_to("/credentials").len(), 1);
        let error = storage.read(cloud.url("t2/f")).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::CredentialsMissing);
        let tokens = ["table-token-0", "data-token-1", "table-token-0"];
        assert_eq!(store.take_tokens(), tokens, "{cloud:?}");

        // Neither a batch nor a copy may carry one prefix's token to the other's keys.
        let keys = [cloud.url("t/a"), cloud.url("t/data/b")];
        let deleted = storage.delete_many(keys.clone()).await;
        assert_eq!(deleted.unwrap().deleted, 2, "{cloud:?}");
        storage.copy(&keys[0], &keys[1]).await.unwrap();
        for request in store.server.take_requests() {
            let key = request.query("name").unwrap_or(request.decoded_path());
            let is_data = key.contains("t/data/");
            assert_eq!(
                token_of(&request).starts_with("data"),
                is_data,
                "{request:?}"
            );
            assert!(
                !request
                    .headers
                    .keys()
                    .any(|h| h.as_str().ends_with("copy-source"))
            );
        }
    }
}

#[tokio::test]
async fn a_bare_scheme_covers_what_no_longer_prefix_does() {
    let (store, catalog) = (Store::start(Cloud::S3), Catalog::start());
    let issuer = store.clone();
    catalog.vend_with(move |_| {
        vec![
            ("s3".into(), issuer.issue("any", HOUR)),
            ("s3://lake".into(), issuer.issue("lake", HOUR)),
            ("s3://lake/broken".into(), half_a_key()),
        ]
    });
    let storage = builder(&store, &catalog).properties(renewing(Cloud::S3, "t", Vec::new()));
    let storage = storage.build().unwrap();
    storage.read("s3://lake/f").await.unwrap();
    storage.read("s3://pond/f").await.unwrap();
    let error = storage.read("s3://lake/broken/f").await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidConfig);
    assert_eq!(store.take_tokens(), ["lake-token-1", "any-token-2"]);
}

#[tokio::test]
async fn a_location_outside_every_vended_prefix_does_not_fall_back_on_other_keys() {
    for cloud in CLOUDS {
        let store = Store::start(cloud);
        let catalog = catalog_for(&store);
        let storage = builder(&store, &catalog).properties(store.issue("broad", None));
        let storage = with_table(storage, cloud, "t").build().unwrap();
        let error = storage.read(cloud.url("t2/f")).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::CredentialsMissing);
        storage.read(cloud.alias("t/f")).await.unwrap();
        assert_eq!(store.take_tokens(), ["t-token-1"]);
    }
}

#[tokio::test]
async fn all_tables_share_one_catalog_token_which_is_renewed_on_419() {
    let store = Store::start(Cloud::S3);
    let catalog = catalog_for(&store);
    let tables: Vec<_> = (0..20).map(|n| format!("t{n}")).collect();
    let storage = builder(&store, &catalog)
        .properties([("header.Polaris-Realm", "north"), ("scope", "ROLE:ALL")]);
    let storage = tables.iter().fold(storage, |storage, table| {
        with_table(storage, Cloud::S3, table)
    });
    let storage = storage.build().unwrap();
    for tokens in 1..=2 {
        let read = |table| storage.read(format!("s3://lake/{table}/f")).into_future();
        try_join_all(tables.iter().map(read)).await.unwrap();
        assert_eq!(catalog.requests_to("/tokens").len(), tokens);
        store.revoke_all();
        catalog.expire_tokens();
    }
    assert!(
        catalog.requests_to("/tokens")[0]
            .text()
            .contains("scope=ROLE%3AALL")
    );
    for request in catalog.requests_to("") {
        assert_eq!(request.header("polaris-realm"), Some("north"));
    }
    for request in store.server.requests() {
        assert!(!format!("{request:?}").contains("catalog"));
        assert_eq!(request.header("polaris-realm"), None);
    }
}

#[tokio::test]
async fn a_catalog_token_is_not_sent_past_its_lifetime() {
    let store = Store::start(Cloud::Gcs);
    let catalog = catalog_for(&store);
    catalog.set_token_lifetime(Duration::from_secs(2));
    let storage = with_table(builder(&store, &catalog), Cloud::Gcs, "t");
    let storage = storage.build().unwrap();
    storage.read("gs://lake/t/f").await.unwrap();
    tokio::time::sleep(Duration::from_millis(2100)).await;
    store.revoke_all();
    storage.read("gs://lake/t/f").await.unwrap();
    let renewals = catalog.requests_to("/credentials");
    let with_first = renewals.iter().filter(|r| token_of(r).ends_with("token-0"));
    assert_eq!(with_first.count(), 1);
}

#[tokio::test]
async fn a_bearer_token_is_used_as_given_and_a_client_secret_replaces_a_refused_one() {
    for (token, credential, outcome, fetched) in [
        (Catalog::TOKEN, "", Ok(()), 0),
        (Catalog::TOKEN, Catalog::CREDENTIAL, Ok(()), 0),
        ("revoked", Catalog::CREDENTIAL, Ok(()), 1),
        ("revoked", "", Err(ErrorKind::CredentialsInvalid), 0),
        ("", "engine:wrong", Err(ErrorKind::CredentialsInvalid), 1),
        ("", "", Err(ErrorKind::CredentialsInvalid), 0),
    ] {
        let store = Store::start(Cloud::S3);
        let catalog = catalog_for(&store);
        let storage = with_table(builder(&store, &catalog), Cloud::S3, "t")
            .properties([("token", token), ("credential", credential)]);
        let read = storage.build().unwrap().read("s3://lake/t/f").await;
        assert_eq!(read.map(drop).map_err(|error| error.kind()), outcome);
        assert_eq!(catalog.requests_to("/tokens").len(), fetched);
    }
}

#[tokio::test]
async fn a_failing_catalog_gives_a_typed_error_and_is_never_followed_elsewhere() {
    use ErrorKind::*;
    let elsewhere = Scripted::always(Reply::new(200));
    let status = |status| Reply::new(status).header("location", elsewhere.url());
    let store = Store::start(Cloud::S3);
    for (reply, kind) in [
        (status(307), InvalidConfig),
        (status(403), PermissionDenied),
        (status(404), InvalidConfig),
        (status(412), InvalidConfig),
        (status(419), CredentialsExpired),
        (status(429), RateLimited),
        (status(503), Unavailable),
        (Reply::close(), Connection),
        (Reply::ok("<html></html>"), CredentialsExpired),
        (Reply::ok("[".repeat(100_000)), CredentialsExpired),
        (
            Reply::ok("{").endless(" ".repeat(65_536)),
            CredentialsExpired,
        ),
        (
            Reply::ok(r#"{"storage-credentials": []}"#),
            CredentialsMissing,
        ),
    ] {
        let catalog = Scripted::replies([reply]);
        let storage = with_table(Storage::builder(), Cloud::S3, "t")
            .properties(store.properties())
            .properties([("uri", &*catalog.url()), ("token", Catalog::TOKEN)])
            .property("retry.max-attempts", "1");
        let written = storage.build().unwrap().write("s3://lake/t/f", "x").await;
        let error = written.unwrap_err();
        assert_eq!((error.kind(), error.effect()), (kind, Effect::NotApplied));
    }
    assert_eq!(elsewhere.connections() + store.server.connections(), 0);
}

#[tokio::test]
async fn the_secrets_of_an_https_catalog_never_go_in_the_clear() {
    let proxy = Scripted::always(Reply::new(500));
    let (plain, refresh) = ("http://catalog.test/v1", Cloud::S3.refresh_key());
    for properties in [
        [("token", "t"), (refresh, plain), ("scope", "catalog")],
        [
            ("token", "t"),
            ("s3.signer", "S3V4RestSigner"),
            ("signer.uri", plain),
        ],
        [
            ("credential", "c"),
            (refresh, "v1"),
            ("oauth2-server-uri", plain),
        ],
    ] {
        let storage = Storage::builder()
            .properties([
                ("s3.endpoint", "http://store.test"),
                ("s3.region", "us-east-1"),
            ])
            .properties([
                ("uri", "https://catalog.test"),
                ("http.proxy-uri", &proxy.url()),
            ])
            .properties(properties);
        let error = storage
            .build()
            .unwrap()
            .stat("s3://lake/t/f")
            .await
            .unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidConfig);
        assert!(error.message().contains("must be `https://`"), "{error}");
    }
    assert_eq!(proxy.connections(), 0);
}

#[tokio::test]
async fn while_the_catalog_is_down_only_the_prefix_that_has_expired_fails() {
    let (store, catalog) = (Store::start(Cloud::S3), Catalog::start());
    let (issuer, brief) = (store.clone(), Duration::from_millis(500));
    catalog.vend_with(move |_| {
        vec![
            ("s3://lake/t".into(), issuer.issue("lasting", HOUR)),
            (
                "s3://lake/t/data".into(),
                issuer.issue("brief", Some(brief)),
            ),
        ]
    });
    let storage = with_table(builder(&store, &catalog), Cloud::S3, "t");
    let storage = storage.property("retry.max-attempts", "1").build().unwrap();
    storage.read("s3://lake/t/f").await.unwrap();
    catalog.fail_with(|| Reply::new(503));
    tokio::time::sleep(brief).await;
    let error = storage.read("s3://lake/t/data/f").await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unavailable);
    assert_eq!(storage.read("s3://lake/t/f").await.unwrap(), "data");

    catalog.recover();
    read_at_last(&storage, "s3://lake/t/data/f").await;
}

fn half_a_key() -> Pairs {
    vec![("s3.access-key-id".into(), "ASIA".into())]
}

async fn read_at_last(storage: &Storage, location: &str) {
    let read = async {
        while storage.read(location).await.is_err() {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    };
    tokio::time::timeout(PATIENCE, read).await.unwrap();
}

#[tokio::test]
async fn a_renewal_with_nothing_usable_fails_and_leaves_the_keys_in_place() {
    let store = Store::start(Cloud::S3);
    for useless in [
        Vec::new(),
        vec![("s3://pond/t".to_owned(), store.issue("foreign", HOUR))],
        vec![("s3://lake/t".to_owned(), Vec::new())],
        vec![("s3://lake/t".to_owned(), half_a_key())],
    ] {
        let catalog = Catalog::start();
        catalog.vend_with(move |_| useless.clone());
        let keys = renewing(Cloud::S3, "t", store.issue("given", HOUR));
        let storage = builder(&store, &catalog).vended("s3://lake/t", keys);
        let storage = storage.build().unwrap();
        store.server.push(Reply::xml_error(400, "ExpiredToken"));
        storage.read("s3://lake/t/f").await.unwrap_err();
        assert_eq!(catalog.requests_to("/credentials").len(), 1);
        assert_eq!(storage.read("s3://lake/t/f").await.unwrap(), "data");

        store.revoke_all();
        let issuer = store.clone();
        catalog.vend_with(move |_| vec![("s3://lake/t".into(), issuer.issue("new", HOUR))]);
        read_at_last(&storage, "s3://lake/t/f").await;
    }
}

#[tokio::test]
async fn a_location_with_no_readable_grant_asks_the_catalog_again_but_seldom() {
    for lacking in [None, Some(("s3://lake/t/data".to_owned(), half_a_key()))] {
        let (store, catalog) = (Store::start(Cloud::S3), Catalog::start());
        let mut grants = vec![("s3://lake/t/meta".to_owned(), store.issue("meta", None))];
        grants.extend(lacking);
        catalog.vend_with(move |_| grants.clone());
        let storage = with_table(builder(&store, &catalog), Cloud::S3, "t");
        let (storage, start) = (storage.build().unwrap(), Instant::now());
        for _ in 0..20 {
            storage.read("s3://lake/t/meta/f").await.unwrap();
            storage.read("s3://lake/t/data/f").await.unwrap_err();
        }
        let renewals = catalog.requests_to("/credentials").len() as u64;
        assert!(renewals <= 1 + start.elapsed().as_secs() / 2, "{renewals}");

        let issuer = store.clone();
        catalog.vend_with(move |_| vec![("s3://lake/t".into(), issuer.issue("all", HOUR))]);
        read_at_last(&storage, "s3://lake/t/data/f").await;
    }
}

#[tokio::test]
async fn keys_without_their_catalog_serve_and_then_say_what_is_missing() {
    let store = Store::start(Cloud::S3);
    let keys = renewing(Cloud::S3, "t", store.issue("given", HOUR));
    let storage = Storage::from_properties([store.properties(), keys].concat()).unwrap();
    storage.read("s3://lake/t/f").await.unwrap();
    store.revoke_all();
    let error = storage.read("s3://lake/t/f").await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::CredentialsExpired);
    assert!(error.to_string().contains("`uri` is not set"), "{error}");
}

#[tokio::test]
async fn a_stores_redirect_takes_no_credential_to_another_host() {
    let elsewhere = Scripted::always(Reply::ok("data"));
    for cloud in CLOUDS {
        let store = Store::start(cloud);
        let target = elsewhere.url();
        let redirect = move |_: &_| Reply::new(307).header("location", &target);
        store.server.set_handler(redirect);
        let properties = [store.properties(), store.issue("given", None)].concat();
        let storage = Storage::from_properties(properties).unwrap();
        let error = storage.read(cloud.url("k")).await.unwrap_err();
        assert_eq!(error.status(), Some(307));
    }
    assert_eq!(elsewhere.connections(), 0);
}

const TABLES: usize = 10_000;
const AT_ONCE: usize = 8;

/// The client runs in a process of its own, so that its memory can be measured.
#[tokio::test]
async fn ten_thousand_tables_share_one_pool_in_bounded_memory() {
    if let Some(properties) = child::input() {
        return read_every_table(properties).await;
    }
    let store = Store::start(Cloud::Gcs);
    let catalog = catalog_for(&store);
    let mut properties = store.properties();
    properties.push(("uri".into(), catalog.url()));
    properties.push(("credential".into(), Catalog::CREDENTIAL.into()));
    let printed = child::run(&properties, &[]);
    println!("{printed}{} connections", store.server.connections());

    let requests = store.server.requests();
    assert_eq!(requests.len(), TABLES);
    for request in requests {
        let table = request.path().split('/').nth(2).unwrap();
        assert!(token_of(&request).starts_with(&format!("{table}-token-")));
    }
    assert_eq!(catalog.requests_to("/tokens").len(), 1);
    // A request can open a connection just before another is returned to the pool.
    assert!(store.server.connections() <= 8 * AT_ONCE);
    assert!(catalog.connections() <= 8 * AT_ONCE);
}

async fn read_every_table(properties: Pairs) {
    let storage = (0..TABLES).fold(Storage::builder().properties(properties), |storage, n| {
        with_table(storage, Cloud::Gcs, &format!("t{n}"))
    });
    let storage = storage.build().unwrap();
    let read = async |tables: std::ops::Range<usize>| {
        stream::iter(tables)
            .map(|n| storage.read(format!("gs://lake/t{n}/f")).into_future())
            .buffer_unordered(AT_ONCE)
            .try_for_each(async |_| Ok(()))
            .await
            .unwrap();
        resident_kib()
    };
    let early = read(0..TABLES / 5).await;
    let late = read(TABLES / 5..TABLES).await;
    if let Some((early, late)) = early.zip(late) {
        println!("resident: {early} KiB after a fifth of the tables, {late} KiB after all");
        // Keeping even 1 KiB for each of the other tables would take twice this.
        assert!(late < early + 4096);
    }
}

fn resident_kib() -> Option<usize> {
    cfg!(target_os = "linux").then(|| {
        let status = std::fs::read_to_string("/proc/self/status").unwrap();
        let after = status.split_once("VmRSS:").unwrap().1;
        after.split_whitespace().next().unwrap().parse().unwrap()
    })
}
