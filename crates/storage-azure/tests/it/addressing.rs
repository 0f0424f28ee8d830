//! From a location and properties to a URL. A presigned URL shows that without a request.

use std::time::Duration;

use storage_io::{ErrorKind, PresignMethod, Result};
use storage_test_servers::Scripted;

use crate::support::{KEY, Pairs, agreeable, bare, calls, handle};

async fn url_of(location: &str, properties: Pairs<'_>) -> Result<String> {
    let storage = bare(properties).property("adls.anon", "true").build()?;
    let presigned = storage.presign(location, PresignMethod::Get, Duration::from_secs(60));
    Ok(presigned.await?.url)
}

#[tokio::test]
async fn every_spelling_reaches_one_blob() {
    for location in [
        "abfss://c@a.dfs.core.windows.net/k",
        "abfs://c@a.dfs.core.windows.net/k",
        "wasbs://c@a.blob.core.windows.net/k",
        "WASB://c@A.Blob.Core.Windows.Net/k",
        "abfss://c@a/k",
        "az://c/k",
    ] {
        let url = url_of(location, &[("adls.account-name", " A ")]).await;
        assert_eq!(
            url.unwrap(),
            "https://a.blob.core.windows.net/c/k",
            "{location}"
        );
    }
}

#[tokio::test]
async fn spellings_share_scopes_and_are_one_object() {
    let server = Scripted::with(agreeable);
    let scoped = [("adls.endpoint", &*server.url()), ("adls.account-key", KEY)];
    let builder = bare(&[("adls.account-name", "a"), ("adls.anon", "true")]);
    let builder = builder.property("http.proxy-uri", server.url());
    let storage = builder.scope("abfss://c@a.dfs.core.windows.net/t", scoped);
    let storage = storage.build().unwrap();
    let blob = "wasbs://c@a.blob.core.windows.net/t/k";
    storage.rename("az://c/t/k", blob).await.unwrap();
    assert_eq!(
        calls(&server),
        ["HEAD /a/c/t/k"],
        "nothing is copied or deleted"
    );
}

#[tokio::test]
async fn endpoints_as_people_give_them() {
    let china = "https://a.blob.core.chinacloudapi.cn/c/k";
    let (endpoint, string) = ("adls.endpoint", "adls.connection-string");
    let cases: &[(&str, Pairs, &str)] = &[
        ("abfss://c@a.dfs.core.chinacloudapi.cn/k", &[], china),
        (
            "az://c/k",
            &[(endpoint, "https://a.dfs.core.chinacloudapi.cn/")],
            china,
        ),
        (
            "az://c/k",
            &[(
                string,
                "accountname=a; EndpointSuffix=core.chinacloudapi.cn;",
            )],
            china,
        ),
        (
            "az://c@a/k",
            &[(
                "adls.connection-string.a",
                "https://a.dfs.core.chinacloudapi.cn",
            )],
            china,
        ),
        (
            "abfss://c@a.z7.dfs.storage.azure.net/k",
            &[],
            "https://a.z7.blob.storage.azure.net/c/k",
        ),
        (
            "az://$web@a/k",
            &[],
            "https://a.blob.core.windows.net/$web/k",
        ),
        (
            "az://c/k",
            &[(endpoint, "http://azurite:10000/a/")],
            "http://azurite:10000/a/c/k",
        ),
        (
            "az://c@a/k",
            &[(endpoint, "http://127.0.0.1:10000")],
            "http://127.0.0.1:10000/a/c/k",
        ),
        (
            "az://c@a/k",
            &[(endpoint, "https://files.example.com")],
            "https://files.example.com/c/k",
        ),
        (
            "az://c/k",
            &[(string, "UseDevelopmentStorage=true")],
            "http://127.0.0.1:10000/devstoreaccount1/c/k",
        ),
        (
            "az://c@b/k",
            &[(string, "AccountName=a;BlobEndpoint=http://h/a")],
            "https://b.blob.core.windows.net/c/k",
        ),
    ];
    for (location, properties, expected) in cases {
        assert_eq!(url_of(location, properties).await.unwrap(), *expected);
    }
}

#[tokio::test]
async fn bad_authorities_are_refused() {
    for location in [
        "az:///k",
        "az://@a/k",
        "az://c@/k",
        "az://../k",
        "az://c?comp=list/k",
        "az://a.blob.core.windows.net/c/k",
        "abfss://c@a.dfs.core.windows.net:8443/k",
        // Credentials for the account `a` must not follow a location to just any host.
        "abfss://c@a.dfs.example.com/k",
        "abfss://c@a.dfs.notcore.windows.net/k",
        "abfss://c@a.dfs.core.windows.net.example.com/k",
    ] {
        let error = url_of(location, &[("adls.account-name", "a")]).await;
        assert_eq!(
            error.unwrap_err().kind(),
            ErrorKind::InvalidLocation,
            "{location}"
        );
    }
}

#[tokio::test]
async fn bad_settings_name_their_key_and_quote_no_secret() {
    for (name, value) in [
        ("adls.endpoint", "http://127.0.0.1:10000/other"),
        ("adls.endpoint", "https://other.blob.core.windows.net"),
        (
            "adls.endpoint",
            "https://a.blob.core.windows.net/?sig=CANARY",
        ),
        ("adls.account-name", "a b"),
        ("adls.account-key", "CANARY!"),
        ("adls.sas-token", "CANARY"),
        ("adls.sas-token.a", "sig=CANARY and more"),
        ("adls.token", "Bearer CANARY"),
        ("adls.client-secret", "CANARY"),
        ("adls.tenant-id", "t"),
        ("adls.connection-string", "CANARY"),
        ("adls.connection-string", "AccountKey=CANARY"),
        (
            "adls.connection-string.a",
            "AccountName=b;AccountKey=CANARY",
        ),
        ("adls.encryption-key", "CANARY=="),
        ("adls.encryption-scope", "ä"),
        ("adls.allow-anonymous", "nope"),
    ] {
        let storage = bare(&[(name, value)]).build();
        let opened = storage.and_then(|storage| storage.capabilities("az://c@a/"));
        let error = opened.expect_err(value);
        assert_eq!(error.kind(), ErrorKind::InvalidConfig, "{error}");
        assert!(error.message().contains(name), "{error}");
        assert!(!format!("{error} {error:?}").contains("CANARY"), "{error}");
    }
}

#[tokio::test]
async fn a_key_is_escaped_once() {
    let server = Scripted::with(agreeable);
    let storage = handle(&server, &[]);
    storage.stat("az://c/t=1 00%3A/ä+#?.x").await.unwrap();
    assert_eq!(
        calls(&server),
        ["HEAD /lake/c/t%3D1%2000%253A/%C3%A4%2B%23%3F.x"]
    );
}

#[tokio::test]
async fn a_key_that_azure_would_alter_never_leaves() {
    let server = Scripted::with(agreeable);
    let storage = handle(&server, &[]);
    let (long, deep) = ("x".repeat(1025), ["x"; 255].join("/"));
    for key in [
        "a\\b", "a.", "a./b", "a/../b", "./a", "a//b", "/a", "a\tb", "a\u{85}", &long, &deep,
    ] {
        let at = format!("az://c/{key}");
        let errors = [
            storage.write(&at, "x").await.unwrap_err(),
            storage.read(&at).await.unwrap_err(),
            storage.delete(&at).await.unwrap_err(),
            storage.list(&at).await.unwrap_err(),
        ];
        assert!(
            errors
                .iter()
                .all(|e| e.kind() == ErrorKind::InvalidLocation),
            "{key}"
        );
    }
    assert_eq!(calls(&server), [""; 0]);
    for key in [&long[1..], &deep[2..]] {
        storage.write(format!("az://c/{key}"), "x").await.unwrap();
    }
}

#[tokio::test]
async fn a_containers_url_is_no_endpoint() {
    for (key, value) in [
        ("adls.endpoint", "https://a.blob.core.windows.net/c"),
        ("adls.endpoint", "https://a.dfs.core.windows.net/other/"),
        ("adls.endpoint", "http://127.0.0.1:10000/a/c/"),
        (
            "adls.connection-string",
            "https://a.blob.core.windows.net/c?sig=s",
        ),
    ] {
        let error = url_of("az://c@a/k", &[(key, value)]).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidConfig, "{value}");
        assert!(error.message().contains(key), "{error}");
    }
    let named_alike = url_of("az://a/k", &[("adls.endpoint", "http://azurite/a")]).await;
    assert_eq!(named_alike.unwrap(), "http://azurite/a/a/k");
}
