//! The bridge over opendal's own memory service, which needs no server.

#[cfg(feature = "servers")]
mod servers;
#[cfg(feature = "servers")]
mod sftp;

use storage_io::{
    Capability, ErrorKind, Factory, Location, Properties, Registry, Storage, StorageBuilder,
};
use storage_opendal::OpendalFactory;
use storage_opendal::opendal::{Operator, services};
use storage_testkit::{check_keys, check_model, conformance};

fn builder(factory: OpendalFactory) -> StorageBuilder {
    let registry = Registry::new();
    registry.register(factory);
    Storage::builder().registry(registry)
}

fn ready() -> (Storage, Operator) {
    let operator = Operator::new(services::Memory::default()).unwrap();
    let factory = OpendalFactory::operator("ready", operator.clone());
    (builder(factory).build().unwrap(), operator)
}

#[tokio::test(flavor = "multi_thread")]
async fn a_ready_operator_passes_conformance() {
    let (storage, _) = ready();
    conformance(&storage, "ready:///t").await.assert_passed();
    check_keys(&storage, "ready:///t", 1, 320).await.unwrap();
    check_model(&storage, "ready:///t", 1, 300).await.unwrap();
}

#[tokio::test]
async fn a_ready_operator_is_one_store_under_one_name() {
    let (storage, operator) = ready();
    storage.write("ready:///a/k", "v").await.unwrap();
    let error = storage.delete("ready://other/a/k").await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::BucketNotFound);
    assert_eq!(operator.read("a/k").await.unwrap().to_vec(), b"v");
}

#[tokio::test]
async fn a_rename_between_two_spellings_of_an_object_keeps_it() {
    let (storage, operator) = ready();
    let named = format!("ready://{}/k", operator.info().name());
    assert_ne!(named, "ready:///k");
    storage.write("ready:///k", "v").await.unwrap();
    storage.rename("ready:///k", &named).await.unwrap();
    assert_eq!(storage.read(&named).await.unwrap(), "v");
}

#[tokio::test]
async fn a_rename_between_two_schemes_of_one_operator_keeps_the_object() {
    let (_, operator) = ready();
    let registry = Registry::new();
    for scheme in ["one", "two"] {
        registry.register(OpendalFactory::operator(scheme, operator.clone()));
    }
    let storage = Storage::builder().registry(registry).build().unwrap();
    storage.write("one:///k", "v").await.unwrap();
    storage.rename("one:///k", "two:///k").await.unwrap();
    assert_eq!(storage.read("two:///k").await.unwrap(), "v");
    assert_eq!(storage.list("two:///").await.unwrap().len(), 1);
}

#[test]
fn each_spelling_of_a_host_or_bucket_has_one_name() {
    let properties: Properties = [("opendal.kv.bucket", "lake")].into_iter().collect();
    let service = |name| OpendalFactory::service("kv", name);
    for (factory, one, other, are_same) in [
        (service("sftp"), "u@Host:22", "u@host", true),
        (service("sftp"), "[::A]:022", "[::a]", true),
        (service("sftp"), "host:2222", "host", false),
        (service("sftp"), "U@host", "u@host", false),
        (service("s3"), "", "lake", true),
        (service("s3"), "Lake", "lake", false),
        #[cfg(feature = "webdav")]
        (OpendalFactory::webdav(), "HOST:80", "host", true),
        #[cfg(feature = "webdav")]
        (OpendalFactory::webdavs(), "HOST:443", "host", true),
        #[cfg(feature = "webdav")]
        (OpendalFactory::webdavs(), "host:80", "host", false),
    ] {
        let name = |authority: &str| {
            let location = Location::parse(&format!("kv://{authority}/k")).unwrap();
            factory.store_name(&location, &properties)
        };
        assert_eq!(name(one) == name(other), are_same, "{one} and {other}");
    }
}

#[tokio::test]
async fn a_key_that_opendal_would_alter_never_reaches_its_neighbour() {
    let (storage, operator) = ready();
    operator.write("a/k", "kept").await.unwrap();
    for key in [
        "a//k",
        "/a/k",
        " a/k",
        "a/k ",
        "a/k\u{a0}",
        "a/./k",
        "p/../a/k",
    ] {
        let at = format!("ready:///{key}");
        let errors = [
            storage.read(&at).await.err(),
            storage.stat(&at).await.err(),
            storage.write(&at, "lost").await.err(),
            storage.delete(&at).await.err(),
        ];
        let kinds = errors.map(|error| error.map(|e| e.kind()));
        assert_eq!(kinds, [Some(ErrorKind::InvalidLocation); 4], "{key:?}");
    }
    for prefix in ["ready:////", "ready:///a//", "ready:/// a"] {
        let error = storage
            .delete_prefix(prefix)
            .allow_root()
            .await
            .unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidLocation, "{prefix}");
    }
    assert_eq!(operator.read("a/k").await.unwrap().to_vec(), b"kept");
}

#[test]
fn only_the_schemes_of_features_are_claimed_unasked() {
    let expected = [
        ("http", cfg!(feature = "http")),
        ("https", cfg!(feature = "http")),
        ("sftp", cfg!(feature = "sftp")),
        ("webdav", cfg!(feature = "webdav")),
        ("webdavs", cfg!(feature = "webdav")),
    ];
    let expected: Vec<_> = expected.iter().filter(|s| s.1).map(|s| s.0).collect();
    assert_eq!(Registry::global().schemes(), expected);
}

#[test]
fn a_service_that_is_not_enabled_names_its_feature() {
    let storage = builder(OpendalFactory::service("oss", "oss")).build();
    let error = storage.unwrap().capabilities("oss://b/k").unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidConfig);
    assert!(error.message().contains("services-oss"), "{error}");
}

#[test]
fn an_authority_cannot_carry_options() {
    let storage = builder(OpendalFactory::service("kv", "memory")).build();
    let storage = storage.unwrap();
    for authority in ["b?root=x", "b#x", "-oFlag", "u@-oFlag", "a@b@c", "b\\x"] {
        let error = storage.capabilities(format!("kv://{authority}/k"));
        assert_eq!(error.unwrap_err().kind(), ErrorKind::InvalidLocation);
    }
}

#[test]
fn options_travel_and_count_as_secrets() {
    let storage = builder(OpendalFactory::service("kv", "memory"));
    let storage = storage
        .property("opendal.kv.root", "canary")
        .build()
        .unwrap();
    let sent = |storage: &Storage| String::from_utf8(storage.to_bytes().unwrap()).unwrap();
    assert!(sent(&storage).contains("canary"));
    assert!(!sent(&storage.without_secrets()).contains("canary"));
    assert!(!format!("{storage:?}").contains("canary"));
}

#[test]
fn a_store_without_atomic_writes_takes_no_parts() {
    for are_atomic in [true, false] {
        let factory = OpendalFactory::service("kv", "memory").with_atomic_writes(are_atomic);
        let capabilities = builder(factory).build().unwrap().capabilities("kv:///");
        let capabilities = capabilities.unwrap();
        assert_eq!(capabilities.has(Capability::AtomicWrite), are_atomic);
        assert!(are_atomic || !capabilities.has(Capability::Upload));
    }
}
