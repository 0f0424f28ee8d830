//! Batches, and directories.

use storage_io::ErrorKind;
use storage_test_servers::{Reply, Scripted};

use crate::support::{
    AT, SAS, agreeable, batch, batched, blob, calls, directory_row, handle, listing, on, refusal,
    row,
};

const TWO: [&str; 2] = ["az://c/a", "az://c/b"];

#[tokio::test]
async fn each_key_of_a_batch_has_its_own_result() {
    let server = Scripted::replies([
        batch(&[
            (Some(3), 503, "ServerBusy"),
            (Some(2), 412, "LeaseIdMissing"),
            (Some(1), 404, "BlobNotFound"),
            (Some(0), 202, ""),
        ]),
        batch(&[(Some(0), 202, "")]),
    ]);
    let keys = ["gone", "bad\\key", "absent", "leased", "busy"].map(|key| format!("az://c/{key}"));
    let storage = handle(&server, &[("retry.max-attempts", "2")]);
    let report = storage
        .delete_many(keys)
        .await
        .unwrap_or_else(storage_io::DeleteReport::from);
    let failed = report
        .failed
        .iter()
        .map(|e| (e.location().unwrap().key(), e.kind()));
    assert_eq!(
        failed.collect::<Vec<_>>(),
        [
            ("bad\\key", ErrorKind::InvalidLocation),
            ("leased", ErrorKind::PermissionDenied)
        ]
    );
    assert_eq!(report.deleted, 3);
    assert_eq!(batched(&server.requests()[1]), ["/lake/c/busy"]);
}

#[tokio::test]
async fn a_batch_holds_256_keys() {
    let server = Scripted::with(agreeable);
    let keys = (0..258).map(|n| format!("az://c/{n}"));
    assert_eq!(
        handle(&server, &[])
            .delete_many(keys)
            .await
            .unwrap()
            .deleted,
        258
    );
    let mut sizes: Vec<_> = server.requests().iter().map(|r| batched(r).len()).collect();
    sizes.sort_unstable();
    assert_eq!(sizes, [2, 256]);
}

#[tokio::test]
async fn a_batch_that_is_refused_as_a_whole_is_sent_key_by_key() {
    let onelake = Reply::new(400).body(r#"{"error":{"code":"BadRequest"}}"#);
    for reply in [
        batch(&[(None, 400, "InvalidInput")]),
        refusal(403, "AuthorizationPermissionMismatch"),
        onelake,
    ] {
        let server = Scripted::with(agreeable);
        server.push(reply);
        let report = handle(&server, &[]).delete_many(TWO).await;
        assert_eq!(report.unwrap().deleted, 2);
        assert_eq!(calls(&server).len(), 3);
    }
}

#[tokio::test]
async fn keys_go_one_by_one_where_a_batch_cannot_work() {
    let server = Scripted::with(agreeable);
    let directory_only = SAS.replace("sr=c", "sr=d&sdd=1");
    for credential in [("adls.sas-token", &*directory_only), ("adls.anon", "true")] {
        let storage = on(&server, &[credential]).build().unwrap();
        assert_eq!(storage.delete_many(TWO).await.unwrap().deleted, 2);
        assert!(calls(&server).iter().all(|call| call.starts_with("DELETE")));
    }
    server.push(refusal(
        400,
        "FeatureNotYetSupportedForHierarchicalNamespaceAccounts",
    ));
    assert_eq!(
        handle(&server, &[]).delete_many(TWO).await.unwrap().deleted,
        2
    );
    assert_eq!(calls(&server).len(), 3);
}

#[tokio::test]
async fn directories_go_after_what_they_hold_and_the_prefix_itself_last() {
    let server = Scripted::with(|request| match request.method.as_str() {
        "GET" => listing(&directory_row("d/s"), ""),
        "HEAD" => blob("").header("x-ms-resource-type", "directory"),
        _ => Reply::new(202),
    });
    let rows = [directory_row("d/s"), row("d/s/f", 1)];
    server.push(listing(&rows.concat(), ""));
    let report = handle(&server, &[])
        .delete_prefix("az://c/d")
        .await
        .unwrap();
    assert_eq!(report.deleted, 1);
    let deletes = [
        "DELETE /lake/c/d/s/f",
        "DELETE /lake/c/d/s",
        "DELETE /lake/c/d",
    ];
    let mut sent = calls(&server);
    sent.retain(|call| call.starts_with("DELETE"));
    assert_eq!(sent, deletes);
}

#[tokio::test]
async fn a_blob_named_like_the_prefix_stays() {
    let server = Scripted::with(agreeable);
    let report = handle(&server, &[])
        .delete_prefix("az://c/d")
        .await
        .unwrap();
    assert_eq!(report.deleted, 0);
    assert_eq!(calls(&server), ["GET /lake/c list", "HEAD /lake/c/d"]);
}

#[tokio::test]
async fn deleting_what_is_no_object_succeeds() {
    let server = Scripted::replies([
        refusal(404, "BlobNotFound"),
        refusal(409, "DirectoryIsNotEmpty"),
        refusal(400, "OperationNotSupportedOnDirectory"),
    ]);
    let storage = handle(&server, &[]);
    for _ in 0..3 {
        storage.delete(AT).await.unwrap();
    }
}
