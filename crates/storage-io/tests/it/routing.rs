use std::sync::{Arc, Mutex, Weak};

use storage_io::*;
use storage_mem::MemFactory;

/// A cloud-like factory on memory, which notes each backend that it opens.
#[derive(Clone)]
struct Spy(MemFactory, Arc<Mutex<Vec<Weak<dyn Backend>>>>);

#[derive(Debug)]
struct Passing;

impl Layer for Passing {}

impl Factory for Spy {
    fn schemes(&self) -> Vec<String> {
        vec!["spy".into(), "alias".into()]
    }

    fn open(&self, context: &Context) -> Result<Arc<dyn Backend>> {
        let backend = layered(Arc::new(Passing), self.0.open(context)?);
        self.1.lock().unwrap().push(Arc::downgrade(&backend));
        Ok(backend)
    }

    fn keys(&self) -> Vec<Key> {
        crate::cloud_keys::cloud_keys()
    }
}

impl Spy {
    fn new() -> (Self, Registry, StorageBuilder) {
        let (spy, registry) = (
            Self(MemFactory::isolated(), Arc::default()),
            Registry::new(),
        );
        registry.register(spy.clone());
        registry.register(MemFactory::isolated());
        (spy, registry.clone(), Storage::builder().registry(registry))
    }

    fn opened(&self) -> usize {
        self.1.lock().unwrap().len()
    }

    fn alive(&self) -> usize {
        self.1
            .lock()
            .unwrap()
            .iter()
            .filter(|backend| backend.strong_count() > 0)
            .count()
    }
}

fn value(storage: &Storage, at: &str, name: &str) -> Option<String> {
    storage.properties(at).unwrap().get(name).map(str::to_owned)
}

#[test]
fn the_longest_prefix_wins_on_a_segment_boundary() {
    let region = |name| [("s3.region", name)];
    let in_code = Spy::new()
        .2
        .properties(region("base"))
        .scope("alias://b/t/u", region("u"))
        .scope("SPY://b/t/", region("t"))
        .scope("spy://b", region("bucket"))
        .scope("alias", region("scheme"));
    let file = b"s3.region=base
        scope.u.prefix=alias://b/t/u\nscope.u.s3.region=u
        scope.t.prefix=SPY://b/t/\nscope.t.s3.region=t
        scope.b.prefix=spy://b\nscope.b.s3.region=bucket
        scope.s.prefix=alias://\nscope.s.s3.region=scheme";
    for builder in [
        in_code,
        Spy::new().2.properties(Properties::parse(file).unwrap()),
    ] {
        let storage = builder.build().unwrap();
        for (at, expected) in [
            ("spy://b/t/u/k", "u"),
            ("spy://b/t/u2/k", "t"),
            ("alias://b/t", "t"),
            ("spy://b/t2/k", "bucket"),
            ("spy://b2/t/k", "scheme"),
            ("mem://b/t/k", "base"),
        ] {
            assert_eq!(value(&storage, at, "s3.region").unwrap(), expected, "{at}");
        }
    }
}

#[test]
fn a_scope_replaces_credentials_whole_and_a_property_in_any_spelling() {
    let own = [
        ("s3.access-key-id", "inner"),
        ("s3.secret-access-key", "inner"),
    ];
    let storage = Spy::new()
        .2
        .properties([("s3.session-token", "outer"), ("io.part-size", "6MiB")])
        .property("client.refresh-credentials-endpoint", "v1/credentials")
        .scope("spy://b/own", own)
        .vended("spy://b/vended", own)
        .scope("spy://b/tuned", [("s3.multipart.part-size-bytes", "7MiB")]);
    let storage = storage.build().unwrap();
    let has = |at, name| value(&storage, at, name).is_some();
    assert!(
        !has("spy://b/own/k", "s3.session-token") && !has("spy://b/vended/k", "s3.session-token")
    );
    assert!(!has("spy://b/own/k", "client.refresh-credentials-endpoint"));
    assert!(has(
        "spy://b/vended/k",
        "client.refresh-credentials-endpoint"
    ));
    assert!(has("spy://b/tuned/k", "s3.session-token") && !has("spy://b/tuned/k", "io.part-size"));
}

#[test]
fn where_credentials_are_vended_an_unmatched_location_gets_none() {
    let builder = Spy::new().2.property("s3.access-key-id", "table-config");
    let storage = builder
        .vended("spy://b/t", [("s3.access-key-id", "t")])
        .build()
        .unwrap();
    let opens = |storage: &Storage, at| storage.capabilities(at).map(drop).map_err(|e| e.kind());
    for storage in [storage.scoped("spy://b").unwrap(), storage.clone()] {
        assert_eq!(opens(&storage, "spy://b/t/k"), Ok(()));
        assert_eq!(
            opens(&storage, "spy://b/t2/k"),
            Err(ErrorKind::CredentialsMissing)
        );
    }
    assert_eq!(
        opens(
            &storage.scoped("spy://b/t/data").unwrap(),
            "spy://b/t/data/k"
        ),
        Ok(())
    );
    assert_eq!(opens(&storage, "mem://b/k"), Ok(()));
}

#[test]
fn backends_are_reused_bounded_and_evicted_on_unregister() {
    let (spy, registry, builder) = Spy::new();
    let storage = builder.build().unwrap();
    for at in ["spy://a/1", "spy://b/1", "spy://a/2", "SPY://b/2"] {
        storage.clone().capabilities(at).unwrap();
    }
    assert_eq!(spy.opened(), 2);
    for n in 0..3000 {
        storage.capabilities(format!("spy://{n}")).unwrap();
    }
    assert_eq!(spy.alive(), 1024);
    registry.unregister("alias");
    assert_eq!(spy.alive(), 0);
    assert_eq!(
        storage.capabilities("spy://a").unwrap_err().kind(),
        ErrorKind::UnknownScheme
    );
    registry.register(spy.clone());
    storage.capabilities("spy://a").unwrap();
}

#[test]
fn narrowing_to_a_scope_does_not_bring_its_budgets_or_reach_into_force() {
    let ignored = [("io.max-connections", "0"), ("io.allowed-schemes", "s3")];
    let builder = Storage::builder().property("io.max-connections", "7");
    let storage = builder.scope("mem://b/t", ignored).build().unwrap();
    let shipped = storage.scoped("mem://b/t").unwrap().to_bytes().unwrap();
    let received = Storage::from_bytes(&shipped).unwrap();
    let properties = received.properties("mem://b/t/k").unwrap();
    assert_eq!(properties.get("io.max-connections"), Some("7"));
}

#[tokio::test]
async fn a_limited_handle_refuses_what_lies_outside() {
    let builder = Spy::new().2;
    let by_scheme = builder.clone().allow_schemes(["ALIAS"]).build().unwrap();
    let by_prefix = builder
        .clone()
        .build()
        .unwrap()
        .scoped("alias://b/t")
        .unwrap();
    let nothing = builder.allow_schemes([""; 0]).build().unwrap();
    assert_eq!(by_scheme.schemes(), ["alias", "spy"]);
    for (storage, outside) in [
        (&by_scheme, "mem://b/t/k"),
        (&by_prefix, "mem://b/t/k"),
        (&by_prefix, "spy://b/t2/k"),
        (&by_prefix, "spy://b2/t/k"),
        (&nothing, "spy://b/t/k"),
    ] {
        assert_eq!(
            storage.write(outside, "").await.unwrap_err().kind(),
            ErrorKind::PermissionDenied
        );
        assert_eq!(
            storage.scoped(outside).unwrap_err().kind(),
            ErrorKind::PermissionDenied
        );
    }
    by_scheme.write("spy://b/t/k", "").await.unwrap();
    assert_eq!(by_prefix.list("spy://b/t").await.unwrap().len(), 1);
    assert!(by_prefix.list("spy://b").await.is_err() && by_prefix.scoped("spy://b").is_err());
    assert!(by_prefix.copy("spy://b/t/k", "spy://b/out").await.is_err());
}

#[test]
fn a_bad_setting_names_its_key() {
    for (name, bad) in [
        ("s3.path-style-access", "nope"),
        ("s3.endpoint", "localhost:9000"),
        ("retry.max-attempts", "0"),
        ("io.stall-timeout", "0"),
        ("io.part-size", "1MiB"),
        ("io.max-connections", "-1"),
        ("io.allowed-prefix", "relative"),
        ("credentials.provider", "not-linked"),
        ("credentials.provider.role", "without a name"),
        ("scope.a.prefix", "not a prefix"),
    ] {
        let error = Storage::from_properties([(name, bad)]).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidConfig);
        assert!(error.to_string().contains(name), "{error}");
    }
    let error = Storage::from_properties([("scope.a.s3.region", "r")]).unwrap_err();
    assert!(error.to_string().contains("scope.a.prefix"));
}

#[test]
fn a_catalogs_auth_and_calls_reach_only_the_scopes_that_are_its_own() {
    let keys = [
        ("s3.access-key-id", "id"),
        ("s3.secret-access-key", "secret"),
    ];
    let calls = [
        "client.refresh-credentials-endpoint",
        "s3.remote-signing-enabled",
    ];
    let storage = Spy::new()
        .2
        .properties([
            ("uri", "https://a"),
            ("token", "of-a"),
            ("header.x", "of-a"),
        ])
        .properties(calls.map(|name| (name, "true")))
        .vended("spy://b/t/data", keys)
        .vended(
            "spy://b/other",
            [("uri", "https://b"), ("credential", "of:b")],
        )
        .vended(
            "spy://b/table",
            [("uri", "https://a/"), ("credential", "of:table")],
        )
        .scope("spy://mine", keys);
    let storage = storage.build().unwrap();
    let has = |at, name| value(&storage, at, name).is_some();
    assert!(!has("spy://b/other/k", "token") && !has("spy://b/other/k", "header.x"));
    assert!(!has("spy://b/table/k", "token") && has("spy://b/table/k", "header.x"));
    let above_the_vended = storage.scoped("spy://b/t").unwrap();
    for name in calls {
        assert!(!has("spy://mine/k", name));
        assert!(value(&above_the_vended, "spy://b/t/data/k", name).is_some());
        assert!(value(&storage.without_secrets(), "spy://b/t/data/k", name).is_none());
    }
}

#[test]
fn is_within_goes_by_store_and_by_whole_segments() {
    let storage = Spy::new().2.build().unwrap();
    for (location, is_within) in [
        ("ALIAS://b/t/a", true),
        ("spy://b/t", true),
        ("spy://b/t2/a", false),
        ("spy://c/t/a", false),
        ("mem://b/t/a", false),
    ] {
        let answer = storage.is_within(location, "spy://b/t/").unwrap();
        assert_eq!(answer, is_within, "{location}");
    }
    let unknown = storage.is_within("other://b/t/a", "spy://b/t/");
    assert_eq!(unknown.unwrap_err().kind(), ErrorKind::UnknownScheme);
}

static PROVIDERS_MADE: Mutex<u32> = Mutex::new(0);

register_credential_provider!("counted", |_| {
    *PROVIDERS_MADE.lock().unwrap() += 1;
    Ok(|_| async { Ok(Credentials::s3("id", "secret")) })
});

#[test]
fn a_named_provider_is_made_once_for_a_handle() {
    let named = [("credentials.provider", "counted")];
    let builder = Spy::new().2.properties(named).scope("spy://b/t", named);
    let storage = builder.build().unwrap();
    let scoped = storage.scoped("spy://b/t").unwrap();
    storage.capabilities("spy://other").unwrap();
    drop(storage);
    scoped.capabilities("spy://b/t/k").unwrap();
    assert_eq!(*PROVIDERS_MADE.lock().unwrap(), 1);
}

#[test]
fn no_scope_turns_the_environment_back_on() {
    const KEY: &str = "credentials.use-environment";
    let builder = crate::support::private().property(KEY, "false");
    let storage = builder.scope("mem://b/", [(KEY, "true")]).build().unwrap();
    for handle in [storage.scoped("mem://b/").unwrap(), storage] {
        let in_force = handle.properties("mem://b/k").unwrap();
        assert_eq!(in_force.get(KEY), Some("false"));
    }
}

/// Work that grew with the product of the two would never end.
#[test]
fn many_scopes_of_one_prefix_lie_over_many_properties() {
    let foreign = (0..50_000).map(|n| (format!("foreign.{n}"), "x"));
    let mut builder = Spy::new().2.properties(foreign);
    for n in 1..=10_000 {
        let own = [
            ("retry.max-attempts", n.to_string()),
            ("token", n.to_string()),
        ];
        builder = builder.scope("mem://b/t", own);
    }
    let storage = builder.build().unwrap();
    assert_eq!(value(&storage, "mem://b/t/k", "token").unwrap(), "10000");
}
