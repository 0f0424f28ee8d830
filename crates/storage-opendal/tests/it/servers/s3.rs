//! A service that this crate has no feature for, with conditions and uploads: opendal's S3, on moto.

use storage_io::{Capability, Effect, ErrorKind, Registry, Storage};
use storage_opendal::OpendalFactory;
use storage_test_servers::{Fault, FaultProxy, external};
use storage_testkit::conformance;

fn handle(endpoint: &str) -> Storage {
    let (registry, moto) = (Registry::new(), external::moto());
    registry.register(OpendalFactory::service("bridged", "s3"));
    let options = [
        ("endpoint", endpoint),
        ("region", "us-east-1"),
        ("access-key-id", moto.access_key()),
        ("secret_access_key", moto.secret_key()),
        ("disable-config-load", "true"),
        ("disable-ec2-metadata", "true"),
    ];
    let properties = options.map(|(name, value)| (format!("opendal.bridged.{name}"), value));
    let builder = Storage::builder().registry(registry);
    builder.properties(properties).build().unwrap()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_service_configured_from_properties_passes_conformance() {
    let moto = external::moto();
    let storage = handle(&moto.endpoint());
    let prefix = format!("bridged://{}/t", moto.bucket().await.name);
    let capabilities = storage.capabilities(&prefix).unwrap();
    use Capability::*;
    for capability in [AtomicWrite, CreateIfAbsent, CompareAndSwap, Upload] {
        assert!(capabilities.has(capability), "{capability:?}");
    }
    conformance(&storage, &prefix).await.assert_passed();
    let error = storage.write("bridged://no-such-bucket/k", "x").await;
    assert_eq!(error.unwrap_err().kind(), ErrorKind::BucketNotFound);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_lost_reply_is_never_taken_for_a_conflict() {
    let moto = external::moto();
    let proxy = FaultProxy::start(&moto.endpoint());
    proxy.set_rule(Fault::LoseReply.once(|request| request.method == "PUT"));
    let storage = handle(&proxy.url());
    let at = format!("bridged://{}/k", moto.bucket().await.name);
    let error = storage.write(&at, "ours").if_absent().await.unwrap_err();
    assert_eq!(
        (error.kind(), error.effect()),
        (ErrorKind::Unsettled, Effect::Unknown)
    );
    assert_eq!(storage.read(&at).await.unwrap(), "ours");
}
