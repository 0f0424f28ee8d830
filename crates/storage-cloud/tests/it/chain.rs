//! Searching the environment: the order, when it stops, and what it reports.

use bytes::Bytes;
use reqsign_core::{Context, ProvideCredential};
use storage_cloud::Source;
use storage_core::{Effect, ErrorKind, Result};
use storage_test_servers::{Reply, Scripted};

use crate::support::toy::{self, at};
use crate::support::{PATIENCE, child, closed_port};

/// Gets a token from a URL, and fails as `reqsign`'s providers do: quoting the reply.
#[derive(Debug)]
struct Service(String);

impl ProvideCredential for Service {
    type Credential = String;

    async fn provide_credential(&self, context: &Context) -> reqsign_core::Result<Option<String>> {
        let request = http::Request::get(&self.0).body(Bytes::new()).unwrap();
        let reply = context.http_send_as_string(request).await?;
        match reply.status().is_success() {
            true => Ok(Some(reply.into_body())),
            false => Err(reqsign_core::Error::unexpected(reply.into_body())),
        }
    }
}

fn ending_in(token: &'static str, source: Source<String>) -> Source<String> {
    source.then_with("last", move |_| async move { Ok(Some(token.to_owned())) })
}

async fn found(source: Source<String>) -> Result<String> {
    let credential = toy::open(&[], source)?.credential(&at()).await?;
    Ok(credential.unwrap().to_string())
}

#[tokio::test]
async fn finding_nothing_takes_seconds_and_lists_each_place() {
    let silent = Scripted::always(Reply::never());
    let (_port, closed) = closed_port();
    let source = Source::chain()
        .then_with("variables", |_| async { Ok(None) })
        .skipped("profile", "turned off")
        .probe("container", Service(closed))
        .probe("metadata", Service(silent.url()));
    let outcome = tokio::time::timeout(PATIENCE, found(source)).await;
    let error = outcome.unwrap().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::CredentialsMissing);
    assert_eq!(error.effect(), Effect::NotApplied);
    for place in ["variables", "profile (turned off)", "container", "metadata"] {
        assert!(error.message().contains(place), "{error}");
    }
}

#[tokio::test]
async fn a_probe_is_repeated_only_after_a_failure_that_may_pass() {
    for (first, expected) in [
        (Reply::new(500), "machine"),
        (Reply::new(503), "machine"),
        (Reply::close(), "machine"),
        (Reply::never(), "machine"),
        (Reply::new(404), "next"),
        (Reply::new(403), "next"),
    ] {
        let metadata = Scripted::replies([first, Reply::ok("machine")]);
        let source = Source::chain().probe("metadata", Service(metadata.url()));
        assert_eq!(found(ending_in("next", source)).await.unwrap(), expected);
    }
}

/// Is first looked for at a closed port, and then at its own.
#[derive(Debug)]
struct Starting(parking_lot::Mutex<Vec<Service>>);

impl ProvideCredential for Starting {
    type Credential = String;

    async fn provide_credential(&self, context: &Context) -> reqsign_core::Result<Option<String>> {
        let service = self.0.lock().remove(0);
        service.provide_credential(context).await
    }
}

#[tokio::test]
async fn a_refused_connection_is_tried_again_only_in_kubernetes() {
    let Some(expected) = child::input::<String>() else {
        child::run("next", &[]);
        child::run("machine", &[("KUBERNETES_SERVICE_HOST", "127.0.0.1")]);
        return;
    };
    let (metadata, (_port, closed)) = (Scripted::always(Reply::ok("machine")), closed_port());
    let starting = Starting(vec![Service(closed), Service(metadata.url())].into());
    let source = ending_in("next", Source::chain().probe("metadata", starting));
    assert_eq!(found(source).await.unwrap(), expected);
}

#[tokio::test]
async fn the_environment_can_be_turned_off() {
    let with = |value| {
        let source = ending_in("found", Source::chain());
        toy::open(&[("credentials.use-environment", value)], source)
    };
    let refused = with("False").unwrap_err();
    assert_eq!(refused.kind(), ErrorKind::CredentialsMissing);
    let credential = with("true").unwrap().credential(&at()).await.unwrap();
    assert_eq!(*credential.unwrap(), "found");
}

#[tokio::test]
async fn a_place_that_is_set_up_and_fails_ends_the_search() {
    for (status, kind) in [
        (400, ErrorKind::CredentialsInvalid),
        (404, ErrorKind::CredentialsInvalid),
        (403, ErrorKind::PermissionDenied),
        (429, ErrorKind::RateLimited),
        (503, ErrorKind::Unavailable),
    ] {
        let service = Scripted::always(Reply::new(status).body("echoed secret"));
        let source = Source::chain().then("web identity", Service(service.url()));
        let error = found(ending_in("another identity", source)).await;
        let error = error.unwrap_err();
        assert_eq!((error.kind(), error.effect()), (kind, Effect::NotApplied));
        assert!(error.message().contains("web identity"));
        assert!(!format!("{error:?}").contains("echoed"));
    }
}

#[tokio::test]
async fn a_probe_is_never_proxied_and_once_it_has_answered_it_is_relied_on() {
    let proxy = Scripted::always(Reply::xml_error(400, "ExpiredToken"));
    let metadata = Scripted::replies([Reply::ok("machine"), Reply::new(503)]);
    let source = Source::chain().probe("metadata", Service(metadata.url()));
    let source = ending_in("another identity", source);
    let client = toy::open(&[("http.proxy-uri", &proxy.url())], source).unwrap();

    let error = toy::fetch(&client, "http://b.test").await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unavailable);
    let [only] = &proxy.requests()[..] else {
        panic!("one request goes to the store");
    };
    assert_eq!(only.header("authorization"), Some("Bearer machine"));
}

#[tokio::test]
async fn a_place_that_has_answered_and_now_has_nothing_ends_the_search() {
    let store = Scripted::always(Reply::xml_error(400, "ExpiredToken"));
    let once = parking_lot::Mutex::new(Some("mine".to_owned()));
    let source = Source::chain().then_with("profile", move |_| {
        std::future::ready(Ok(once.lock().take()))
    });
    let client = toy::open(&[], ending_in("another identity", source)).unwrap();

    let error = toy::fetch(&client, &store.url()).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::CredentialsExpired);
    assert!(error.message().contains("profile"), "{error}");
    let [only] = &store.requests()[..] else {
        panic!("one request goes to the store");
    };
    assert_eq!(only.header("authorization"), Some("Bearer mine"));
}

#[cfg(unix)]
#[tokio::test]
async fn a_command_sees_the_overlaid_environment_and_its_result_can_be_exchanged() {
    let source = Source::chain()
        .env("TOY_PROFILE", "dev")
        .then_with("process", |context| async move {
            let script = ["-c", "printf %s \"$TOY_PROFILE\""];
            let output = context.command_execute("sh", &script).await?;
            Ok(String::from_utf8(output.stdout).ok())
        })
        .exchange(
            "role",
            |_, base| async move { Ok(format!("role of {base}")) },
        );
    assert_eq!(found(source).await.unwrap(), "role of dev");
}

#[tokio::test]
async fn an_unreadable_or_oversized_file_is_named() {
    let big = tempfile::NamedTempFile::new().unwrap();
    big.as_file().set_len(5 << 20).unwrap();
    for path in [big.path().to_str().unwrap(), "no/such/key.json"] {
        let owned = path.to_owned();
        let source = Source::chain().then_with("key file", move |context| {
            let path = owned.clone();
            async move { context.file_read_as_string(&path).await.map(Some) }
        });
        let error = found(source).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidConfig);
        assert!(error.message().contains(path), "{error}");
    }
}
