//! Canaries in every secret, and every way to fail: none may show anywhere.

use std::error::Error as StdError;
use std::time::Duration;

use serde_json::json;
use storage_cloud::checksum;
use storage_io::{
    Credentials, Error, Key, Location, PresignMethod, Properties, Storage, StorageBuilder,
};
use storage_test_servers::{GcsServer, Reply, Request, Scripted};

use crate::support::store::{Cloud, endpoints};
use crate::support::{Pairs, child, closed_port, pairs};

/// Every planted value holds this, in some case.
pub(crate) const CANARY: &str = "canary";
/// 32 bytes in base64, which every cloud takes as a key.
const KEY: &str = "CANARYcanaryCANARYcanaryCANARYcanaryCANARYA=";
/// Of those bytes, in base64.
const KEY_MD5: &str = "zubX5T+YDXXV9+WTCyx1/Q==";
const PROXY_USER: &str = "user:canary-proxy-password";
const ROLE: &str = "arn:aws:iam::123456789012:role/r";

fn service_account() -> String {
    let json = GcsServer::start().service_account_json();
    let mut account: serde_json::Value = serde_json::from_str(&json).unwrap();
    account["token_uri"] = "http://oauth.test/token".into();
    account.to_string()
}

/// One way each to hold secrets in properties.
fn plantings() -> Vec<(Cloud, Pairs)> {
    let s3_keys = [
        ("s3.access-key-id", "CANARYACCESSKEYID"),
        ("s3.secret-access-key", "canary-secret-key"),
        ("s3.session-token", "canary-session-token"),
    ];
    let s3 = |more: &[(&str, &str)]| (Cloud::S3, pairs(&[&s3_keys, more].concat()));
    let on = |cloud, properties: &[(&str, &str)]| (cloud, pairs(properties));
    let catalog = [
        ("uri", "http://catalog.test"),
        ("header.x-api-key", "canary-catalog-header"),
    ];
    let with_catalog = |cloud, more: &[(&str, &str)]| on(cloud, &[&catalog, more].concat());
    let signing = r#"{"headers": {"a": ["canary-header"]}, "properties": {"b": "canary-grant"}}"#;
    let sas = "sv=2023-11-03&sig=canary%2Bsignature";
    let connection = format!("AccountName=acct;AccountKey={KEY}");
    vec![
        with_catalog(
            Cloud::S3,
            &[
                ("client.refresh-credentials-endpoint", "credentials"),
                ("table-token", "canary-table-token"),
                ("rest.auth.type", "sigv4"),
                ("rest.signing-region", "eu-west-1"),
                ("rest.access-key-id", "CANARYCATALOGKEYID"),
                ("rest.secret-access-key", "canary-catalog-secret-key"),
                ("rest.session-token", "canary-catalog-session-token"),
            ],
        ),
        s3(&[]),
        s3(&[
            ("s3.sse.type", "custom"),
            ("s3.sse.key", KEY),
            ("s3.sse.md5", KEY_MD5),
        ]),
        s3(&[
            ("client.assume-role.arn", ROLE),
            ("client.assume-role.external-id", "canary-external-id"),
            ("client.sts.endpoint", "http://sts.test"),
        ]),
        with_catalog(
            Cloud::S3,
            &[
                ("token", "canary-catalog-token"),
                ("remote-signing-config", signing),
            ],
        ),
        with_catalog(
            Cloud::Gcs,
            &[
                ("credential", "id:canary-client-secret"),
                (Cloud::Gcs.refresh_key(), "credentials?key=canary-in-query"),
            ],
        ),
        on(
            Cloud::Gcs,
            &[
                ("gcs.oauth2.token", "canary-gcs-token"),
                ("gcs.encryption-key", KEY),
                ("gcs.decryption-key", KEY),
            ],
        ),
        on(Cloud::Gcs, &[("gcs.credentials-json", &service_account())]),
        on(
            Cloud::Gcs,
            &[
                ("credentials.provider", "test-vault"),
                ("credentials.provider.entry", "canary-vault-entry"),
            ],
        ),
        on(
            Cloud::Azure,
            &[("adls.account-key", KEY), ("adls.encryption-key", KEY)],
        ),
        on(Cloud::Azure, &[("adls.sas-token", sas)]),
        on(Cloud::Azure, &[("adls.connection-string", &connection)]),
        on(Cloud::Azure, &[("adls.token", "canary-entra-token")]),
        on(
            Cloud::Azure,
            &[
                ("adls.tenant-id", "tenant"),
                ("adls.client-id", "client"),
                ("adls.client-secret", "canary-client-secret"),
                ("adls.authority-host", "http://login.test"),
            ],
        ),
    ]
}

fn secret_keys() -> impl Iterator<Item = Key> {
    let all = Storage::new().declared_keys().into_iter().flatten();
    all.filter(|key| key.is_secret())
}

/// A server that quotes the whole request back, in each shape that a client reads.
fn echo(status: u16, as_json: bool) -> Scripted {
    Scripted::with(move |request: &Request| {
        let quoted = format!("{} {:?} {}", request.uri, request.headers, request.text());
        let error = json!({"message": quoted, "type": quoted});
        Reply::new(status)
            .header("location", &request.uri)
            .body(match as_json {
                true => json!({"error": error, "error_description": quoted, "expires_in": quoted})
                    .to_string(),
                false => format!(
                    "<Error><Code>Echo</Code><Message>{0}</Message><Sent>{0}</Sent></Error>",
                    quick_xml::escape::escape(&quoted)
                ),
            })
    })
}

/// Also takes in what dependencies write through `log`.
pub(crate) fn log_everything() {
    let logs = tracing_subscriber::fmt().with_max_level(tracing::Level::TRACE);
    logs.with_ansi(false).init();
}

fn show(error: &Error) {
    let serialized = serde_json::to_string(error).unwrap();
    println!("error: {error} {error:?} {error:#?} {serialized}");
    for cause in std::iter::successors(error.source(), |&cause| cause.source()) {
        println!("cause: {cause} {cause:?}");
    }
}

/// Prints all that can be seen of a handle and its failures.
pub(crate) async fn provoke(builder: StorageBuilder, cloud: Cloud) {
    println!("{builder:?}");
    let storage = match builder.build() {
        Ok(storage) => storage,
        Err(error) => return show(&error),
    };
    let at = cloud.url("k");
    println!("{storage:?} {:?}", storage.properties(&at));
    let stripped = storage.without_secrets().to_bytes();
    println!("{:?}", stripped.map(String::from_utf8));
    let presigned = storage.presign(&at, PresignMethod::Get, Duration::from_secs(60));
    let outcomes = [
        storage.read(&at).await.map(drop),
        storage.stat(&at).await.map(drop),
        storage.write(&at, "x").if_absent().await.map(drop),
        storage.list(cloud.url("")).await.map(drop),
        presigned.await.map(|url| println!("{url:?}")),
    ];
    let deleted = storage.delete_many([&at, &cloud.url("l")]).await;
    let errors = outcomes.into_iter().filter_map(Result::err);
    let failed = deleted
        .unwrap_or_else(storage_io::DeleteReport::from)
        .failed;
    errors.chain(failed).for_each(|error| show(&error));
}

/// Every host name goes to `proxy`, so nothing leaves this machine.
pub(crate) fn through(proxy: &str) -> StorageBuilder {
    let proxy = proxy.replace("://", &format!("://{PROXY_USER}@"));
    Storage::builder()
        .properties(endpoints("http://store.test"))
        .properties([("http.proxy-uri", &proxy), ("s3.proxy-uri", &proxy)])
        .property("retry.max-attempts", "2")
        .properties([("retry.min-wait", "1ms"), ("retry.max-wait", "1ms")])
        .property("jdbc.password", "canary-foreign")
        .property("s3.write.storage-clas", "canary-near-miss")
}

async fn provoke_properties(proxies: &[String]) {
    for (cloud, planted) in plantings() {
        for proxy in proxies {
            provoke(through(proxy).properties(planted.clone()), cloud).await;
        }
        // Each secret again as a bad value, and as a provider's answer.
        for (name, _) in &planted {
            if secret_keys().any(|key| key.matches(name)) {
                for bad in [
                    "canary\u{1}\ncanary",
                    r#"{"type": ["canary"]}"#,
                    "\"canary\"",
                ] {
                    let builder = through(&proxies[0]).properties(planted.clone());
                    provoke(builder.property(name, bad), cloud).await;
                }
            }
        }
        let answer = Credentials::new(planted.into_iter().collect());
        println!("{answer:?}");
        let provider = move |_: Location| std::future::ready(Ok(answer.clone()));
        provoke(through(&proxies[0]).credential_provider(provider), cloud).await;
    }
    let bad_proxy = through(&proxies[0]).property("http.proxy-uri", "canary://u:canary@[");
    provoke(bad_proxy, Cloud::S3).await;
}

/// One way each to hold secrets in the environment. Files go in `folder`.
fn environments(folder: &std::path::Path, service: &str) -> Vec<(Cloud, Pairs)> {
    let file = |name: &str, content: &str| {
        std::fs::write(folder.join(name), content).unwrap();
        folder.join(name).to_str().unwrap().to_owned()
    };
    let process = |name: &str, output: &str| {
        let profile = format!(
            "[default]\ncredential_process = /bin/cat {}",
            file(name, output)
        );
        pairs(&[("AWS_CONFIG_FILE", &file(&format!("{name}.ini"), &profile))])
    };
    let keys = r#"{"Version": 1, "AccessKeyId": "CANARYID", "SecretAccessKey": "canary-key"}"#;
    let profile = "[default]\naws_access_key_id=CANARYID\naws_secret_access_key=canary-key";
    let identity = file("identity", "canary-identity-token");
    let google =
        |name, content: &str| pairs(&[("GOOGLE_APPLICATION_CREDENTIALS", &file(name, content))]);
    let user = json!({"type": "authorized_user", "client_id": "c", "client_secret": "canary-secret",
        "refresh_token": "canary-refresh-token", "token_uri": "http://oauth.test/token"});
    let external = json!({"type": "external_account", "audience": "a",
        "subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
        "token_url": "http://oauth.test/token", "credential_source": {"file": identity}});
    let entra = |secret: (&str, &str)| {
        let authority = ("AZURE_AUTHORITY_HOST", "http://login.test");
        pairs(&[
            ("AZURE_TENANT_ID", "t"),
            ("AZURE_CLIENT_ID", "c"),
            authority,
            secret,
        ])
    };
    let s3 = [
        pairs(&[
            ("AWS_ACCESS_KEY_ID", "CANARYACCESSKEYID"),
            ("AWS_SECRET_ACCESS_KEY", "canary-key"),
            ("AWS_SESSION_TOKEN", "canary-session-token"),
        ]),
        pairs(&[("AWS_SHARED_CREDENTIALS_FILE", &file("keys", profile))]),
        pairs(&[(
            "AWS_SHARED_CREDENTIALS_FILE",
            &file("torn", "[canary\ncanary"),
        )]),
        process("good", keys),
        process("bad", r#"{"Version": "canary"}"#),
        pairs(&[
            ("AWS_WEB_IDENTITY_TOKEN_FILE", &identity),
            ("AWS_ROLE_ARN", ROLE),
            ("AWS_ENDPOINT_URL_STS", "http://sts.test"),
        ]),
        pairs(&[
            ("AWS_CONTAINER_CREDENTIALS_FULL_URI", service),
            (
                "AWS_CONTAINER_AUTHORIZATION_TOKEN",
                "canary-container-token",
            ),
        ]),
    ];
    let gcs = [
        google("account", &service_account()),
        google("user", &user.to_string()),
        google("external", &external.to_string()),
        google(
            "wrong",
            r#"{"type": "service_account", "private_key": ["canary"]}"#,
        ),
        pairs(&[("GOOGLE_APPLICATION_CREDENTIALS", &user.to_string())]),
    ];
    let azure = [
        pairs(&[
            ("AZURE_STORAGE_ACCOUNT", "acct"),
            ("AZURE_STORAGE_KEY", KEY),
        ]),
        entra(("AZURE_CLIENT_SECRET", "canary-client-secret")),
        entra(("AZURE_FEDERATED_TOKEN_FILE", &identity)),
    ];
    let on = |cloud, all: &[Pairs]| Vec::from_iter(all.iter().map(|one| (cloud, one.clone())));
    [
        on(Cloud::S3, &s3),
        on(Cloud::Gcs, &gcs),
        on(Cloud::Azure, &azure),
    ]
    .concat()
}

#[tokio::test]
async fn no_secret_shows_in_any_error_debug_output_or_log() {
    if let Some((cloud, proxies)) = child::input::<(Option<usize>, Vec<String>)>() {
        log_everything();
        let Some(cloud) = cloud.map(|index| crate::support::store::CLOUDS[index]) else {
            return provoke_properties(&proxies).await;
        };
        for proxy in &proxies {
            provoke(through(proxy), cloud).await;
        }
        return;
    }
    let planted: Properties = plantings().into_iter().flat_map(|(_, all)| all).collect();
    for key in secret_keys().filter(|key| !key.name().ends_with("proxy-uri")) {
        assert!(planted.contains(&key), "plant a canary in `{}`", key.name());
    }
    let mut servers = Vec::from([400, 200, 307, 401, 403, 404, 412, 503].map(|s| echo(s, false)));
    servers.extend([200, 400, 500].map(|status| echo(status, true)));
    servers.push(Scripted::with(|_| Reply::close()));
    servers.push(Scripted::with(|_| Reply::ok("cut short").cut_after(3)));
    let (_port, closed) = closed_port();
    let proxies: Vec<_> = servers.iter().map(Scripted::url).chain([closed]).collect();
    let run = |cloud: Option<Cloud>, variables: &Pairs| {
        let input = (cloud.map(|cloud| cloud as usize), &proxies);
        let mut variables: Vec<_> = variables.iter().map(|(k, v)| (&**k, &**v)).collect();
        variables.push(("AZURE_TOKEN_CREDENTIALS", "prod"));
        child::run(input, &variables)
    };
    let folder = tempfile::tempdir().unwrap();
    let mut seen = run(None, &Vec::new());
    for (cloud, variables) in environments(folder.path(), &proxies[0]) {
        seen += &run(Some(cloud), &variables);
    }

    // The test is only as good as what it provoked.
    let sent = format!("{:?}", servers[0].requests());
    for secret in [
        KEY,
        "canary-session-token",
        "canary-external-id",
        "canary-catalog-token",
        "canary-client-secret",
        "canary-identity-token",
        "canary-container-token",
        "canary%2Bsignature",
    ] {
        assert!(sent.contains(secret), "{secret} was never sent");
    }
    for expected in [
        "error: ",
        "cause: ",
        "reqsign",
        "hyper_util",
        "hyper_util",
        "storage_io",
    ] {
        assert!(seen.contains(expected), "nothing from {expected}");
    }

    let account: serde_json::Value = serde_json::from_str(&service_account()).unwrap();
    let private_key = account["private_key"].as_str().unwrap().lines().nth(2);
    let proxy_header = checksum::base64(PROXY_USER.as_bytes());
    // `eyJ` starts any JSON web token, such as a service account's assertion.
    let derived = [KEY_MD5, private_key.unwrap(), &proxy_header, "=eyJ"];
    let is_leak = |line: &&str| {
        line.to_ascii_lowercase().contains(CANARY) || derived.iter().any(|s| line.contains(s))
    };
    let leaks: Vec<_> = seen.lines().filter(is_leak).take(5).collect();
    assert!(leaks.is_empty(), "{}", leaks.join("\n"));
}

#[cfg(unix)]
#[tokio::test]
async fn the_arguments_of_a_credential_process_are_not_logged() {
    if let Some(endpoint) = child::input::<String>() {
        log_everything();
        let storage = Storage::from_properties([("s3.endpoint", endpoint)]).unwrap();
        storage.stat("s3://lake/k").await.unwrap();
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let [keys, config] = ["canary  argument", "config"].map(|name| folder.path().join(name));
    let output = r#"{"Version": 1, "AccessKeyId": "PROCESS", "SecretAccessKey": "s"}"#;
    std::fs::write(&keys, output).unwrap();
    let profile = format!(
        "[default]\ncredential_process = /bin/cat  \"{}\"",
        keys.display()
    );
    std::fs::write(&config, profile).unwrap();

    let store = Scripted::always(Reply::ok("data"));
    let seen = child::run(
        store.url(),
        &[("AWS_CONFIG_FILE", config.to_str().unwrap())],
    );
    assert!(
        store.requests()[0]
            .header("authorization")
            .unwrap()
            .contains("PROCESS/")
    );
    assert!(seen.contains("executing credential process"), "{seen}");
    assert!(!seen.contains(CANARY), "{seen}");
}
