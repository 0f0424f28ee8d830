//! The tests that are compiled for each release.

use object_store::{ObjectStore, ObjectStoreExt, PutMode};
use storage_io::Storage;
use storage_test_servers::external::moto;
use storage_test_servers::{Fault, FaultProxy};

use super::api::{Adapter, object_store};

suite!(s3, crate::servers::on_s3(Adapter::new), |store| {});

#[tokio::test]
async fn a_lost_reply_is_settled_and_an_abort_reaches_s3() {
    let bucket = moto().bucket().await;
    let proxy = FaultProxy::start(&moto().endpoint());
    let storage = Storage::builder().properties(bucket.properties);
    let storage = storage.property("s3.endpoint", proxy.url()).build();
    let store = Adapter::new(storage.unwrap(), &bucket.url).unwrap();

    proxy.set_rule(Fault::LoseReply.once(|request| request.method == "PUT"));
    let (head, create) = ("head".into(), PutMode::Create.into());
    store.put_opts(&head, "1".into(), create).await.unwrap();
    assert_eq!(proxy.faults(), 1);

    let mut upload = store.put_multipart(&"big".into()).await.unwrap();
    upload.put_part(vec![0; 6 << 20].into()).await.unwrap();
    upload.abort().await.unwrap();
    let mut sent = proxy.requests().into_iter();
    assert!(sent.any(|request| request.method == "DELETE" && request.query("uploadId").is_some()));
}
