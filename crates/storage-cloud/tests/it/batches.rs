//! What the reply to a batch delete says of its items.

use storage_core::ErrorKind;
use storage_test_servers::{Reply, Scripted};

use crate::limits::{SECRET, handle};

#[tokio::test]
async fn an_items_failure_never_quotes_the_credential() {
    let said = |code: &str| format!("<Code>{code}</Code><Message>not {SECRET}</Message>");
    let report = Reply::ok(format!(
        "<DeleteResult><Error><Key>a</Key>{}</Error><Error><Key>b</Key>{}</Error></DeleteResult>",
        said("AccessDenied"),
        said(SECRET),
    ));
    let part = |id: u8, code: &str| {
        format!(
            "--b\r\nContent-ID: {id}\r\n\r\nHTTP/1.1 403 No\r\nx-ms-request-id: {SECRET}\r\n\r\n\
             <Error>{}</Error>\r\n",
            said(code)
        )
    };
    let parts = Reply::new(202)
        .header("content-type", "multipart/mixed; boundary=b")
        .body(part(0, "AuthorizationFailure") + &part(1, SECRET) + "--b--");

    for (scheme, reply) in [("s3", report), ("gs", parts.clone()), ("az", parts)] {
        let reply = reply
            .header("x-amz-request-id", SECRET)
            .header("x-guploader-uploadid", SECRET);
        let server = Scripted::replies([reply]);
        let keys = ["a", "b"].map(|key| format!("{scheme}://bucket/{key}"));
        let failed = handle(&server, &[])
            .delete_many(keys)
            .await
            .unwrap_or_else(storage_io::DeleteReport::from)
            .failed;
        assert_eq!(failed.len(), 2, "{scheme}");
        let is_denial = |error: &storage_core::Error| error.kind() == ErrorKind::PermissionDenied;
        assert!(failed.iter().any(is_denial), "{failed:?}");
        assert!(!format!("{failed:?}").contains(SECRET), "{failed:?}");
    }
}
