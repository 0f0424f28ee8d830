//! Canaries in the addresses and replies of whatever hands out credentials: none may show.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use serde_json::json;
use storage_io::ErrorKind;
use storage_test_servers::{Reply, Scripted};

use crate::secrets::{CANARY, log_everything, provoke, through};
use crate::support::store::{CLOUDS, Cloud};
use crate::support::{Pairs, child, pairs};

/// The status and body of a service's reply. Only the first gives a credential.
fn replies() -> [(u16, String); 6] {
    let (secret, end) = ("canary-issued", "2999-01-01T00:00:00Z");
    let issued = json!({
        "Code": "Success", "AccessKeyId": "ID", "SecretAccessKey": secret, "Token": secret,
        "Expiration": end, "access_token": secret, "accessToken": secret, "tokenType": "Bearer",
        "expires_in": 3600, "expires_on": "32503680000",
        "roleCredentials": {"accessKeyId": "ID", "secretAccessKey": secret,
            "sessionToken": secret, "expiration": 32_472_144_000_000_u64},
    });
    let refused = json!({"Code": CANARY, "Message": CANARY, "error": CANARY, "message": CANARY});
    let mut undated = issued.clone();
    for field in [
        "Expiration",
        "expires_in",
        "expires_on",
        "expiresOn",
        "roleCredentials",
    ] {
        undated[field] = CANARY.into();
    }
    [
        (200, issued.to_string()),
        (200, undated.to_string()),
        (200, issued.to_string()[1..].to_owned()),
        (200, refused.to_string()),
        (400, refused.to_string()),
        (500, CANARY.to_owned()),
    ]
}

/// The variables that select each source. Its files go in `home`.
fn sources(home: &Path, service: &str) -> Vec<(Cloud, Pairs)> {
    let file = |name: &str, content: &str| {
        let path = home.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path.to_str().unwrap().to_owned()
    };
    let az = file("az", "#!/bin/sh\n. \"$HOME/reply\"\n");
    fs::set_permissions(az, fs::Permissions::from_mode(0o755)).unwrap();
    let digest = ring::digest::digest(&ring::digest::SHA1_FOR_LEGACY_USE_ONLY, b"work");
    let session: String = digest.as_ref().iter().map(|b| format!("{b:02x}")).collect();
    let login = json!({"accessToken": "canary-login", "expiresAt": "2999-01-01T00:00:00Z",
        "region": "us-east-1", "startUrl": "https://sso.test/start"});
    file(
        &format!(".aws/sso/cache/{session}.json"),
        &login.to_string(),
    );
    let sso = "[default]\nsso_session = work\nsso_account_id = 123456789012\nsso_role_name = R\n\
               [sso-session work]\nsso_region = us-east-1\nsso_start_url = https://sso.test/start";
    let url = format!("{service}/{CANARY}?id={CANARY}");
    let external = |name, source| {
        let account = json!({"type": "external_account", "audience": "a", "token_url": url,
            "subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
            "credential_source": source});
        file(name, &account.to_string())
    };
    let on = |cloud, name: &str, value: &str| (cloud, pairs(&[(name, value)]));
    let google = |path: String| on(Cloud::Gcs, "GOOGLE_APPLICATION_CREDENTIALS", &path);
    vec![
        on(Cloud::S3, "AWS_CONFIG_FILE", &file("sso", sso)),
        on(Cloud::S3, "AWS_CONTAINER_CREDENTIALS_FULL_URI", &url),
        on(Cloud::S3, "AWS_EC2_METADATA_DISABLED", "false"),
        google(external("url", json!({"url": url}))),
        google(external(
            "not aws",
            json!({"url": url, "environment_id": "x"}),
        )),
        on(Cloud::Gcs, "NO_GCE_CHECK", "false"),
        on(Cloud::Azure, "AZURE_TOKEN_CREDENTIALS", "dev"),
        on(Cloud::Azure, "AZURE_TOKEN_CREDENTIALS", "prod"),
    ]
}

/// In a child, fails in every way with the environment's credential.
async fn act_as_child() -> bool {
    let Some((cloud, store)) = child::input::<(usize, String)>() else {
        return false;
    };
    log_everything();
    let probing = [
        ("s3.disable-ec2-metadata", "false"),
        ("gcs.disable-vm-metadata", "false"),
        ("adls.disable-managed-identity", "false"),
    ];
    provoke(through(&store).properties(probing), CLOUDS[cloud]).await;
    true
}

/// Gives what the child printed. Every metadata service is `service`.
fn run(home: &Path, service: &Scripted, store: &Scripted, source: &(Cloud, Pairs)) -> String {
    let (home, url) = (home.to_str().unwrap(), service.url());
    let address = service.address().to_string();
    let mut variables = vec![
        ("HOME", home),
        ("PATH", home),
        ("AWS_SSO_ENDPOINT", &url),
        ("AWS_EC2_METADATA_SERVICE_ENDPOINT", &url),
        ("GCE_METADATA_HOST", &address),
        ("AZURE_POD_IDENTITY_AUTHORITY_HOST", &url),
    ];
    variables.extend(source.1.iter().map(|(name, value)| (&**name, &**value)));
    let seen = child::run((source.0 as usize, store.url()), &variables);
    let leak = seen.lines().find(|it| it.to_lowercase().contains(CANARY));
    assert_eq!(leak, None, "{:?}", source.1);
    seen
}

#[tokio::test]
async fn no_address_or_reply_of_a_source_shows_in_any_error_or_log() {
    if act_as_child().await {
        return;
    }
    let (home, service) = (tempfile::tempdir().unwrap(), Scripted::replies([]));
    let store = Scripted::always(Reply::new(400));
    let sources = sources(home.path(), &service.url());
    for (n, (status, body)) in replies().into_iter().enumerate() {
        let of_az = body.replace(r#""32503680000""#, "32503680000");
        let exit = i32::from(status != 200);
        let script = format!("echo '{of_az}'; echo {CANARY} >&2; exit {exit}");
        fs::write(home.path().join("reply"), script).unwrap();
        service.set_handler(move |request| match request.path() {
            "/latest/api/token" => Reply::ok("canary-session"),
            "/latest/meta-data/iam/security-credentials/" => Reply::ok("node"),
            _ => Reply::new(status).body(body.clone()),
        });
        for source in &sources {
            let seen = run(home.path(), &service, &store, source);
            // The test is only as good as what it provoked.
            let sent = format!("{:?}", store.take_requests());
            if n == 0 {
                assert!(sent.contains("canary-issued"), "{:?}\n{seen}", source.1);
                assert!(seen.contains("hyper_util"));
            }
        }
    }
}

#[tokio::test]
async fn a_login_in_the_url_of_a_token_service_is_refused_and_not_logged() {
    if act_as_child().await {
        return;
    }
    let (home, service) = (
        tempfile::tempdir().unwrap(),
        Scripted::always(Reply::ok("")),
    );
    let url = service.url().replace("://", "://user:canary@");
    let mut sources = sources(home.path(), &url);
    sources.retain(|(_, all)| all[0].0.contains("CREDENTIALS_FULL") || all[0].0.contains("GOOGLE"));
    assert_eq!(sources.len(), 3);
    for source in &sources {
        let seen = run(home.path(), &service, &service, source);
        assert!(seen.contains("cannot hold a user or a password"), "{seen}");
    }

    let role = ("client.assume-role.arn", "arn:aws:iam::123456789012:role/r");
    let signing = ("s3.remote-signing-enabled", "true");
    let principal = ("adls.client-id", "c");
    for (cloud, setting, more) in [
        (Cloud::S3, "uri", signing),
        (Cloud::S3, "client.sts.endpoint", role),
        (Cloud::Azure, "adls.authority-host", principal),
    ] {
        let builder = through(&service.url()).properties([(setting, &*url), more]);
        let storage = builder.build().unwrap();
        let error = storage.stat(cloud.url("k")).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidConfig, "{setting}");
        assert!(!format!("{error:?}").contains(CANARY));
    }
    assert_eq!(service.connections(), 0);
}
