//! A serialized handle at work in another process.

use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use storage_io::{
    Credentials, ErrorKind, Location, Properties, SignRequest, SignedRequest, Storage,
    register_credential_provider, register_signer,
};
use storage_test_servers::Catalog;

use crate::support::child;
use crate::support::store::{CLOUDS, Cloud, Store, token_of};
use crate::vending::{builder, catalog_for, renewing, with_table};

register_credential_provider!("test-vault", |settings: &Properties| {
    let token = settings.get("entry").unwrap_or_default().to_owned();
    Ok(move |_: Location| std::future::ready(Ok(Credentials::gcs_token(token.clone()))))
});

register_signer!("test-signer", |settings: &Properties| {
    let token = settings.get("entry").unwrap_or_default().to_owned();
    Ok(move |request: SignRequest| {
        let headers = [("x-amz-security-token".to_owned(), vec![token.clone()])];
        std::future::ready(Ok(SignedRequest::new(request.uri, headers.into())))
    })
});

/// A location to read, and a handle in JSON and in postcard.
type Shipment = (String, String, Vec<u8>);

fn ship(storage: &Storage, location: String) -> Shipment {
    let json = serde_json::to_string(storage).unwrap();
    (location, json, postcard::to_allocvec(storage).unwrap())
}

fn received() -> Option<Vec<Shipment>> {
    child::input()
}

fn run_worker(shipments: &[Shipment]) {
    child::run(shipments, &[]);
}

#[tokio::test]
async fn a_worker_with_no_configuration_reads_and_renews_by_itself() {
    if let Some(shipments) = received() {
        for (location, json, binary) in shipments {
            let storage: Storage = serde_json::from_str(&json).unwrap();
            assert_eq!(storage.read(&location).await.unwrap(), "data");
            let storage: Storage = postcard::from_bytes(&binary).unwrap();
            assert_eq!(storage.read(&location).await.unwrap(), "data");
            let outside = storage.read(location.replace("/t/", "/other/")).await;
            assert_eq!(outside.unwrap_err().kind(), ErrorKind::PermissionDenied);
        }
        return;
    }
    let lifetime = Duration::from_millis(300);
    let worlds = CLOUDS.map(|cloud| {
        let store = Store::start(cloud);
        let catalog = catalog_for(&store);
        let keys = renewing(cloud, "t", store.issue("shipped", Some(lifetime)));
        let storage = builder(&store, &catalog)
            .vended(cloud.url("t"), keys)
            .vended(cloud.url("other"), store.issue("neighbour", None));
        let scoped = storage.build().unwrap().scoped(cloud.url("t")).unwrap();
        let shipment = ship(&scoped, cloud.url("t/f"));
        assert!(shipment.1.contains("shipped-token") && !shipment.1.contains("neighbour"));
        (store, catalog, shipment)
    });
    tokio::time::sleep(lifetime).await;
    run_worker(&worlds.each_ref().map(|(.., shipment)| shipment.clone()));
    for (store, ..) in worlds {
        assert_eq!(store.take_tokens(), ["t-token-2", "t-token-2"]);
    }
}

#[tokio::test]
async fn named_providers_and_signers_travel_and_the_catalogs_token_stays_behind() {
    if let Some(shipments) = received() {
        for (location, _, binary) in shipments {
            let storage: Storage = postcard::from_bytes(&binary).unwrap();
            assert_eq!(storage.read(&location).await.unwrap(), "data");
        }
        return;
    }
    for (cloud, key, name) in [
        (Cloud::Gcs, "credentials.provider", "test-vault"),
        (Cloud::S3, "credentials.signer", "test-signer"),
    ] {
        let store = Store::start(cloud);
        store.issue("named", None);
        let storage = builder(&store, &Catalog::start())
            .properties(renewing(cloud, "t", Vec::new()))
            .property(key, name)
            .property(format!("{key}.entry"), "named-token-0");
        let shipment = ship(&storage.build().unwrap(), cloud.url("t/f"));
        assert!(!shipment.1.contains(Catalog::CREDENTIAL));
        let unlinked = shipment.1.replace(name, "not-linked");
        let error = Storage::from_bytes(unlinked.as_bytes()).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidConfig);
        assert!(error.message().contains("not-linked"));

        run_worker(&[shipment]);
        assert_eq!(store.take_tokens(), ["named-token-0"]);
    }
}

#[tokio::test]
async fn ten_thousand_splits_share_one_client_and_one_renewal() {
    const SPLITS: usize = 10_000;
    const AT_ONCE: usize = 8;
    if let Some(shipments) = received() {
        let (location, _, binary) = &shipments[0];
        let split = async |_| {
            let storage: Storage = postcard::from_bytes(binary).unwrap();
            storage.read(location).await
        };
        let splits = stream::iter(0..SPLITS).map(split).buffer_unordered(AT_ONCE);
        return splits.try_for_each(async |_| Ok(())).await.unwrap();
    }
    let store = Store::start(Cloud::Gcs);
    let catalog = catalog_for(&store);
    let storage = with_table(builder(&store, &catalog), Cloud::Gcs, "t");
    run_worker(&[ship(&storage.build().unwrap(), Cloud::Gcs.url("t/f"))]);
    assert_eq!(store.server.requests().len(), SPLITS);
    assert_eq!(catalog.requests_to("/credentials").len(), 1);
    assert_eq!(catalog.requests_to("/tokens").len(), 1);
    assert!(store.server.connections() <= 8 * AT_ONCE);
}

#[tokio::test]
async fn keys_found_in_the_environment_are_used_but_never_shipped_or_mixed_in() {
    let Some(properties) = child::input::<Vec<(String, String)>>() else {
        let store = Store::start(Cloud::S3);
        store.issue("ambient", None);
        let environment = [
            ("AWS_ACCESS_KEY_ID", "AKIAAMBIENT"),
            ("AWS_SECRET_ACCESS_KEY", "ambient-secret"),
            ("AWS_SESSION_TOKEN", "ambient-token-0"),
        ];
        child::run(store.properties(), &environment);
        let [ambient, explicit] = &store.server.requests()[..] else {
            panic!("half a key sends nothing");
        };
        assert_eq!(token_of(ambient), "ambient-token-0");
        assert_eq!(token_of(explicit), "");
        return;
    };
    let ambient = Storage::from_properties(properties).unwrap();
    ambient.read("s3://lake/k").await.unwrap();
    let shipped = serde_json::to_string(&ambient).unwrap();
    assert!(!shipped.to_lowercase().contains("ambient"));

    let half = ambient.to_builder().property("s3.access-key-id", "AKIAOWN");
    let whole = half.clone().property("s3.secret-access-key", "own");
    let error = half.build().unwrap().read("s3://lake/k").await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidConfig);
    whole
        .build()
        .unwrap()
        .read("s3://lake/k")
        .await
        .unwrap_err();
}
