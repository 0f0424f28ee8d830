//! A credential keeps to its account, and is renewed.

use std::sync::atomic::{AtomicUsize, Ordering};

use storage_io::{Credentials, ErrorKind, Location, Storage, StorageBuilder};
use storage_test_servers::{Catalog, Request, Scripted};

use crate::support::{KEY, Pairs, agreeable, bare, batch, batched, on, refusal};

const A: &str = "abfss://c@a.dfs.core.windows.net/t/k";
const B: &str = "abfss://c@b.dfs.core.windows.net/t/k";

/// The accounts `a` and `b`, both on `server`. It is the proxy too, so that nothing can reach Azure.
fn two_accounts(server: &Scripted, properties: Pairs) -> StorageBuilder {
    let endpoint = |account| [("adls.endpoint", format!("{}/{account}", server.url()))];
    bare(properties)
        .property("http.proxy-uri", server.url())
        .property("http.no-proxy", "127.0.0.1")
        .scope("abfss://c@a.dfs.core.windows.net", endpoint("a"))
        .scope("abfss://c@b.dfs.core.windows.net", endpoint("b"))
}

fn signature(request: &Request) -> String {
    request.query("sig").unwrap_or_default()
}

#[tokio::test]
async fn a_credential_goes_to_its_account_and_to_no_other() {
    let string = format!("AccountName=a;AccountKey={KEY}");
    let cases: &[Pairs] = &[
        &[("adls.sas-token.a.dfs.core.windows.net", "sig=x")],
        &[("adls.sas-token.a.blob.core.windows.net", "sig=x")],
        &[("adls.sas-token.A", "sig=x")],
        &[("adls.sas-token", "sig=x"), ("adls.account-name", "a")],
        &[
            ("adls.auth.shared-key.account.key", KEY),
            ("adls.auth.shared-key.account.name", "a"),
        ],
        &[("adls.connection-string", &string)],
        &[(
            "adls.connection-string.a",
            "https://a.blob.core.windows.net/?sig=x",
        )],
    ];
    for properties in cases {
        let server = Scripted::with(agreeable);
        let storage = two_accounts(&server, properties).build().unwrap();
        storage.stat(A).await.unwrap();
        let error = storage.stat(B).await.unwrap_err();
        assert_eq!(
            error.kind(),
            ErrorKind::CredentialsMissing,
            "{properties:?}"
        );
        let [request] = &server.requests()[..] else {
            panic!("one request for {properties:?}");
        };
        let is_keyed = request
            .header("authorization")
            .is_some_and(|h| h.starts_with("SharedKey a:"));
        assert!(is_keyed != (signature(request) == "x"), "{properties:?}");
    }
}

#[tokio::test]
async fn the_closest_spelling_wins_and_another_cloud_is_another_account() {
    let server = Scripted::with(agreeable);
    let tokens = [
        ("adls.sas-token", "?sig=ba+re"),
        ("adls.sas-token.a", "sig=account"),
        ("adls.sas-token.a.dfs.core.windows.net", "sig=host"),
        ("adls.sas-token.b.dfs.core.chinacloudapi.cn", "sig=china"),
        ("adls.sas-token.bb", "sig=longer"),
    ];
    let storage = two_accounts(&server, &tokens).build().unwrap();
    storage.stat(A).await.unwrap();
    storage.stat(B).await.unwrap();
    let sent: Vec<_> = server.requests().iter().map(signature).collect();
    assert_eq!(sent, ["host", "ba+re"]);
}

#[test]
fn a_scoped_handle_carries_no_other_accounts_secret() {
    let storage = bare(&[
        ("adls.sas-token.a", "sig=OURS"),
        ("adls.sas-token.b.dfs.core.windows.net", "sig=THEIRS"),
        (
            "adls.connection-string.b",
            "AccountName=b;AccountKey=THEIRS==",
        ),
        (
            "adls.connection-string",
            "AccountName=b;AccountKey=THEIRS==",
        ),
        ("adls.account-name", "b"),
        ("adls.account-key", "THEIRS=="),
    ]);
    let shipped = storage
        .build()
        .unwrap()
        .scoped(A)
        .unwrap()
        .to_bytes()
        .unwrap();
    let shipped = String::from_utf8_lossy(&shipped);
    assert!(
        shipped.contains("OURS") && !shipped.contains("THEIRS"),
        "{shipped}"
    );
}

#[tokio::test]
async fn scoping_to_an_account_without_a_credential_gives_it_no_other() {
    let server = Scripted::with(agreeable);
    let theirs = [("adls.sas-token.a", "sig=THEIRS")];
    let outer = [("adls.sas-token", "sig=outer")];
    let folder = "abfss://c@b.dfs.core.windows.net/t/";
    // With a client id, a search of the environment runs no command.
    let identity = ("adls.client-id", "workload");
    for builder in [
        two_accounts(&server, &[theirs[0], identity]),
        two_accounts(&server, &[identity]).vended(folder, [theirs[0], identity]),
        two_accounts(&server, &outer).scope(folder, theirs),
    ] {
        let scoped = builder
            .build()
            .unwrap()
            .scoped("abfss://c@b.dfs.core.windows.net/")
            .unwrap();
        let shipped = scoped.scoped(folder).unwrap().to_bytes().unwrap();
        assert!(!String::from_utf8_lossy(&shipped).contains("THEIRS"));
        for storage in [scoped, Storage::from_bytes(&shipped).unwrap()] {
            let error = storage.stat(B).await.unwrap_err();
            assert_eq!(error.kind(), ErrorKind::CredentialsMissing);
            assert!(error.message().contains("other accounts"), "{error}");
        }
    }
    assert!(server.requests().is_empty());
}

#[tokio::test]
async fn a_vended_signature_is_renewed_from_the_catalog_for_its_own_prefix() {
    let server = Scripted::with(|request| match &*signature(request) {
        "old" => refusal(403, "AuthenticationFailed"),
        _ => agreeable(request),
    });
    let catalog = Catalog::start();
    catalog.vend_with(|_| {
        let vended = |prefix: &str, name: &str, value: &str| {
            (prefix.into(), vec![(name.into(), value.into())])
        };
        vec![
            vended(
                "wasbs://c@a.blob.core.windows.net/t",
                "adls.sas-token.a.dfs.core.windows.net",
                "sig=new",
            ),
            vended(
                "abfss://c@b.dfs.core.windows.net/t/k",
                "adls.sas-token",
                "sig=other-account",
            ),
            vended(
                "abfss://d@a.dfs.core.windows.net/t/k",
                "adls.sas-token",
                "sig=other-container",
            ),
        ]
    });
    let properties = [
        ("uri", &*catalog.url()),
        ("token", Catalog::TOKEN),
        (
            "adls.refresh-credentials-endpoint",
            &Catalog::refresh_endpoint("t"),
        ),
        ("adls.sas-token.a", "sig=old"),
    ];
    let storage = two_accounts(&server, &properties).build().unwrap();
    storage.stat(A).await.unwrap();
    let outside = storage.stat(A.replace("/t/", "/t2/")).await;
    assert_eq!(outside.unwrap_err().kind(), ErrorKind::CredentialsMissing);
    let sent: Vec<_> = server.requests().iter().map(signature).collect();
    assert_eq!(sent, ["old", "new"]);
}

#[tokio::test]
async fn a_batch_is_signed_again_in_every_part_after_a_renewal() {
    let server = Scripted::with(|request| {
        if signature(request) == "0" {
            return refusal(403, "AuthenticationFailed");
        }
        let answer = |(id, target): (usize, &String)| match target.ends_with("sig=0") {
            true => (Some(id), 403, "AuthenticationFailed"),
            false => (Some(id), 202, ""),
        };
        batch(
            &batched(request)
                .iter()
                .enumerate()
                .map(answer)
                .collect::<Vec<_>>(),
        )
    });
    let issued = AtomicUsize::new(0);
    let provider = move |_: Location| {
        let token = format!("sig={}", issued.fetch_add(1, Ordering::Relaxed));
        async { Ok(Credentials::azure_sas(token)) }
    };
    let storage = on(&server, &[])
        .credential_provider(provider)
        .build()
        .unwrap();
    let report = storage.delete_many(["az://c/a", "az://c/b"]).await;
    assert_eq!(report.unwrap().deleted, 2);
}
