//! Copies within a container, and when they are streamed through instead.

use storage_io::{Effect, ErrorKind};
use storage_test_servers::{Reply, Request, Scripted};

use crate::support::{AT, SAS, agreeable, blob, calls, handle, on, refusal};

const FROM: &str = "az://c/from";

fn is_copy(request: &Request) -> bool {
    request.header("x-ms-copy-source").is_some()
}

fn answering_copies(reply: Reply) -> Scripted {
    Scripted::with(move |request| match is_copy(request) {
        true => reply.clone(),
        false => agreeable(request),
    })
}

#[tokio::test]
async fn the_source_is_pinned_and_lent_with_each_kind_of_credential() {
    let server = Scripted::with(agreeable);
    let source = format!("{}/lake/c/from", server.url());
    let copy = async |storage: storage_io::Storage| {
        storage.copy(FROM, AT).await.unwrap();
        let request = server.take_requests().pop().unwrap();
        assert_eq!(request.header("x-ms-requires-sync"), Some("true"));
        assert_eq!(request.header("x-ms-source-if-match"), Some("\"0x1\""));
        // Without metadata of its own, it would inherit the source's mark.
        assert!(request.header("x-ms-meta-storagewritemark").is_some());
        let lent = ["x-ms-copy-source", "x-ms-copy-source-authorization"];
        lent.map(|name| request.header(name).unwrap_or_default().to_owned())
    };
    let with = |pair| on(&server, &[pair]).build().unwrap();
    let [url, _] = copy(handle(&server, &[])).await;
    assert!(
        url.starts_with(&source) && url.contains("&sp=r&sr=b&sig="),
        "{url}"
    );
    assert_eq!(
        copy(with(("adls.sas-token", SAS))).await,
        [&format!("{source}?{SAS}"), ""]
    );
    assert_eq!(
        copy(with(("adls.token", "t0ken"))).await,
        [&source, "Bearer t0ken"]
    );
}

#[tokio::test]
async fn an_unfinished_copy_is_never_done() {
    for status in ["pending", "failed", "aborted"] {
        // Azure shows the new metadata, and so our mark, as soon as the copy starts.
        let mut mark = String::new();
        let server = Scripted::with(move |request| {
            if let Some(sent) = request.header("x-ms-meta-storagewritemark") {
                mark = sent.to_owned();
                return Reply::new(202).header("x-ms-copy-status", status);
            }
            match request.path() {
                "/lake/c/from" => blob("data"),
                _ => blob("")
                    .header("x-ms-copy-status", status)
                    .header("x-ms-meta-storagewritemark", &mark),
            }
        });
        let rename = handle(&server, &[]).rename(FROM, AT).if_absent();
        assert_eq!(
            rename.await.unwrap_err().effect(),
            Effect::Unknown,
            "{status}"
        );
        assert!(!calls(&server).iter().any(|call| call.starts_with("DELETE")));
    }
}

#[tokio::test]
async fn what_azure_cannot_copy_is_streamed() {
    for (status, code) in [
        (403, "CannotVerifyCopySource"),
        (404, "CannotVerifyCopySource"),
        (409, "InvalidSourceBlobType"),
        (412, "SourceConditionNotMet"),
        (412, "ConditionNotMet"),
    ] {
        let server = answering_copies(refusal(status, code));
        handle(&server, &[]).copy(FROM, AT).await.expect(code);
        assert_eq!(server.requests().pop().unwrap().text(), "data", "{code}");
    }
}

#[tokio::test]
async fn a_source_over_256_mib_is_not_copied_by_azure() {
    let large = Reply::new(200).header("etag", "\"0x1\"");
    let large = large.header("content-length", (256 << 20) + 1);
    let server = Scripted::replies([large, refusal(403, "AuthorizationFailure")]);
    handle(&server, &[]).copy(FROM, AT).await.unwrap_err();
    assert_eq!(calls(&server), ["HEAD /lake/c/from", "GET /lake/c/from"]);
}

#[tokio::test]
async fn a_failed_condition_is_laid_on_the_right_blob() {
    let server = answering_copies(refusal(412, "ConditionNotMet"));
    let storage = handle(&server, &[]);
    let error = storage.copy(FROM, AT).if_absent().await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::AlreadyExists);

    // The source has changed, so the copy starts again from the new one.
    let server = Scripted::with(agreeable);
    let older = Reply::ok("older").header("etag", "\"0x0\"");
    server.push(older);
    server.push(refusal(412, "ConditionNotMet"));
    let storage = handle(&server, &[("retry.max-attempts", "2")]);
    storage.copy(FROM, AT).if_absent().await.unwrap();
    let copies: Vec<_> = server.requests().into_iter().filter(is_copy).collect();
    let pins = copies
        .iter()
        .map(|copy| copy.header("x-ms-source-if-match"));
    assert!(pins.eq([Some("\"0x0\""), Some("\"0x1\"")]));
}
