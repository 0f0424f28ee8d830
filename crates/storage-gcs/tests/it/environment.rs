//! Each ambient source, in a child process whose whole environment the test supplies.
//!
//! The child's metadata server is always a local mock. Every secret here holds `canary`, and the
//! child's output, with all logs at trace level, must not.

use serde_json::{Value, json};
use storage_io::Storage;
use storage_test_servers::{GcsServer, Reply, Scripted, child};
use tempfile::TempDir;

use crate::support::{self, AT, KEY, PART, Pairs, data, server, settings, shown};

const CHILD_TEST: &str = "environment::the_metadata_server_is_the_last_resort";
const NAMED_FILE: &str = "GOOGLE_APPLICATION_CREDENTIALS";
const GCLOUD_FILE: &str = ".config/gcloud/application_default_credentials.json";
const ACCESS_TOKEN: &str = "canary-access-token";

struct Machine {
    gcs: GcsServer,
    home: TempDir,
    metadata: Scripted,
    /// Gives [`ACCESS_TOKEN`] to anyone, in the shapes of OAuth2, STS and IAM.
    issuer: Scripted,
}

fn token_reply() -> Reply {
    support::json(json!({
        "access_token": ACCESS_TOKEN, "expires_in": 3600,
        "accessToken": ACCESS_TOKEN, "expireTime": "2999-01-01T00:00:00Z",
    }))
}

impl Machine {
    fn new() -> Self {
        let gcs = server();
        gcs.allow_token(ACCESS_TOKEN, None);
        Self {
            gcs,
            home: tempfile::tempdir().unwrap(),
            metadata: Scripted::always(token_reply()),
            issuer: Scripted::always(token_reply()),
        }
    }

    fn file(&self, name: &str, content: impl ToString) -> String {
        let path = self.home.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, content.to_string()).unwrap();
        path.to_str().unwrap().to_owned()
    }

    fn user(&self) -> Value {
        json!({
            "type": "authorized_user", "client_id": "id", "client_secret": "canary-secret",
            "refresh_token": "canary-refresh", "token_uri": format!("{}/token", self.issuer.url()),
        })
    }

    fn external(&self, source: Value) -> Value {
        json!({
            "type": "external_account", "audience": "//iam.googleapis.com/pool",
            "subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
            "token_url": format!("{}/sts", self.issuer.url()), "credential_source": source,
        })
    }

    fn impersonation_url(&self) -> String {
        let account = "projects/-/serviceAccounts/t@p.iam.gserviceaccount.com";
        format!("{}/v1/{account}:generateAccessToken", self.issuer.url())
    }

    /// The child's verdict: `ok`, or an error's kind and text.
    fn run(&self, variables: Pairs, properties: Pairs) -> String {
        let ambient = [
            ("gcs.disable-vm-metadata", ""),
            ("gcs.disable-config-load", ""),
        ];
        let (url, more) = (self.gcs.url(), [&ambient, properties].concat());
        let metadata = self.metadata.address().to_string();
        let home = self.home.path().to_str().unwrap();
        let usual = [("HOME", home), ("GCE_METADATA_HOST", &metadata)];
        let variables = [&usual, variables].concat();
        let text = child::run_test(CHILD_TEST, settings(&url, &more), variables);
        for secret in ["canary", "ya29.", "PRIVATE KEY", "upload_id", KEY] {
            assert!(!text.contains(secret), "{secret} shows in:\n{text}");
        }
        assert!(text.contains("DEBUG") || text.contains("TRACE") || !text.contains("outcome: ok"));
        child::outcome(&text)
    }

    fn issuer_paths(&self) -> Vec<String> {
        self.issuer
            .take_requests()
            .iter()
            .map(|request| request.decoded_path())
            .collect()
    }
}

#[tokio::main(flavor = "current_thread")]
async fn act_as_child(pairs: Vec<(String, String)>) {
    tracing_subscriber::fmt().with_env_filter("trace").init();
    let properties = format!("{pairs:?}");
    let storage = Storage::from_properties(pairs).unwrap();
    let outcome = async {
        let version = storage.write(AT, "abc").await?.version.unwrap();
        storage
            .write(AT, data(PART + 1))
            .if_version(version)
            .await?;
        storage.read(AT).last(1).await
    };
    match outcome.await {
        Ok(_) => println!("outcome: ok"),
        Err(error) => println!("outcome: {} {}", error.kind(), shown(&error)),
    }
    // What was found in the environment does not travel.
    println!(
        "{storage:?} {:?}",
        serde_json::to_string(&storage.without_secrets())
    );
    if !properties.contains(KEY) && !properties.contains("canary") {
        println!("{}", serde_json::to_string(&storage).unwrap());
    }
}

/// Also the child's entry point.
#[test]
fn the_metadata_server_is_the_last_resort() {
    if let Some(properties) = child::input() {
        return act_as_child(properties);
    }
    let machine = Machine::new();
    assert_eq!(machine.run(&[], &[("gcs.encryption-key", KEY)]), "ok");
    let [asked] = &machine.metadata.requests()[..] else {
        panic!("one lookup")
    };
    assert_eq!(
        asked.path(),
        "/computeMetadata/v1/instance/service-accounts/default/token"
    );
    assert_eq!(asked.header("metadata-flavor"), Some("Google"));
}

#[test]
fn either_switch_turns_the_metadata_server_off() {
    let machine = Machine::new();
    for (verdict, switch) in [
        (
            machine.run(&[("NO_GCE_CHECK", "True")], &[]),
            "NO_GCE_CHECK",
        ),
        (
            machine.run(&[], &[("gcs.disable-vm-metadata", "true")]),
            "gcs.disable-vm-metadata",
        ),
    ] {
        assert!(
            verdict.starts_with("credentials_missing") && verdict.contains(switch),
            "{verdict}"
        );
    }
    assert_eq!(machine.metadata.connections(), 0);
}

#[test]
fn with_nothing_found_the_error_lists_what_was_tried() {
    for (reply, attempts) in [(Reply::new(404), 1), (Reply::never(), 2)] {
        let machine = Machine::new();
        machine.metadata.set_handler(move |_| reply.clone());
        let verdict = machine.run(&[], &[]);
        for word in [
            "credentials_missing",
            NAMED_FILE,
            "application_default",
            "metadata server",
        ] {
            assert!(verdict.contains(word), "{verdict}");
        }
        assert_eq!(machine.metadata.requests().len(), attempts);
    }
}

#[test]
fn the_named_file_comes_first() {
    let machine = Machine::new();
    machine.file(GCLOUD_FILE, machine.user());
    let key = machine.file("key.json", machine.gcs.service_account_json());
    assert_eq!(machine.run(&[(NAMED_FILE, &key)], &[]), "ok");
    assert_eq!(machine.gcs.tokens_issued(), 1);
    assert_eq!(
        machine.issuer.connections() + machine.metadata.connections(),
        0
    );
}

#[test]
fn properties_win_over_the_environment() {
    let machine = Machine::new();
    let key = machine.file("key.json", machine.gcs.service_account_json());
    let verdict = machine.run(
        &[(NAMED_FILE, &key)],
        &[("gcs.oauth2.token", "canary-wrong")],
    );
    assert!(verdict.starts_with("credentials_invalid"), "{verdict}");
    assert_eq!(
        machine.gcs.tokens_issued() + machine.metadata.connections(),
        0
    );
}

#[test]
fn gclouds_login_is_found_in_its_folder() {
    let (usual, moved) = (Machine::new(), Machine::new());
    usual.file(GCLOUD_FILE, usual.user());
    moved.file(
        "elsewhere/application_default_credentials.json",
        moved.user(),
    );
    let folder = moved.home.path().join("elsewhere");
    assert_eq!(usual.run(&[], &[]), "ok");
    assert_eq!(
        moved.run(&[("CLOUDSDK_CONFIG", folder.to_str().unwrap())], &[]),
        "ok"
    );
    for machine in [usual, moved] {
        assert!(
            machine.issuer.requests()[0]
                .text()
                .contains("canary-refresh")
        );
        assert_eq!(machine.metadata.connections(), 0);
    }
}

#[test]
fn gclouds_token_variable_is_used() {
    let machine = Machine::new();
    assert_eq!(
        machine.run(&[("CLOUDSDK_AUTH_ACCESS_TOKEN", ACCESS_TOKEN)], &[]),
        "ok"
    );
    assert_eq!(machine.metadata.connections(), 0);
}

#[test]
fn an_external_account_trades_its_subject_token() {
    let machine = Machine::new();
    let vendor = Scripted::always(support::json(json!({"jwt": "canary-subject"})));
    let format = json!({"type": "json", "subject_token_field_name": "jwt"});
    for source in [
        json!({"file": machine.file("subject", "canary-subject")}),
        json!({"url": vendor.url(), "format": format}),
    ] {
        let file = machine.file("external.json", machine.external(source));
        assert_eq!(machine.run(&[(NAMED_FILE, &file)], &[]), "ok");
        let [traded] = &machine.issuer.take_requests()[..] else {
            panic!("one exchange")
        };
        assert!(traded.path() == "/sts" && traded.text().contains("subject_token=canary-subject"));
    }
}

#[test]
fn the_url_of_a_subject_token_is_filled_in_and_not_logged() {
    let machine = Machine::new();
    let vendor = Scripted::always(Reply::ok("canary-subject"));
    let url = format!("{}/token?id=canary-${{JOB}}", vendor.url());
    let source = json!({"url": url, "headers": {"Metadata": "True"}});
    let file = machine.file("external.json", machine.external(source));
    assert_eq!(machine.run(&[(NAMED_FILE, &file), ("JOB", "7")], &[]), "ok");
    let asked = &vendor.requests()[0];
    assert_eq!(asked.query("id").unwrap(), "canary-7");
    assert_eq!(asked.header("metadata"), Some("True"));
    assert_eq!(asked.header("x-storage-url"), None);
}

#[test]
fn a_file_can_name_an_account_to_impersonate() {
    let machine = Machine::new();
    let mut external = machine.external(json!({"file": machine.file("subject", "canary-subject")}));
    external["service_account_impersonation_url"] = machine.impersonation_url().into();
    let impersonated = json!({
        "type": "impersonated_service_account", "source_credentials": machine.user(),
        "service_account_impersonation_url": machine.impersonation_url(),
    });
    let target = "/v1/projects/-/serviceAccounts/t@p.iam.gserviceaccount.com:generateAccessToken";
    for (content, first) in [(external, "/sts"), (impersonated, "/token")] {
        machine.file(GCLOUD_FILE, content);
        assert_eq!(machine.run(&[], &[]), "ok");
        assert_eq!(machine.issuer_paths(), [first, target]);
    }
}

#[test]
fn a_source_that_is_set_up_and_fails_is_never_passed_over() {
    let machine = Machine::new();
    let expect = |variables: Pairs, kind: &str, cause: &str| {
        let verdict = machine.run(variables, &[]);
        assert!(
            verdict.starts_with(kind) && verdict.contains(cause),
            "{verdict}"
        );
    };
    expect(
        &[(NAMED_FILE, "/no/such/key.json")],
        "invalid_config",
        "/no/such/key.json",
    );
    expect(
        &[(NAMED_FILE, &machine.user().to_string())],
        "invalid_config",
        "must be a path",
    );
    machine.file(
        GCLOUD_FILE,
        r#"{"type": "authorized_user", "client_id": "canary"#,
    );
    expect(&[], "invalid_config", "is not JSON");

    let echo = json!({"error": "invalid_grant", "error_description": "canary-refresh"});
    machine
        .issuer
        .set_handler(move |_| Reply::new(400).body(echo.to_string()));
    let external = machine.external(json!({"file": machine.file("subject", "canary-subject")}));
    for content in [machine.user(), external] {
        machine.file(GCLOUD_FILE, content);
        expect(
            &[],
            "credentials_invalid",
            "application_default_credentials.json",
        );
    }
    machine.issuer.set_handler(|_| Reply::ok("\"canary\""));
    expect(
        &[],
        "credentials_invalid",
        "application_default_credentials.json",
    );
    machine.issuer.set_handler(|_| Reply::new(503));
    expect(&[], "unavailable", "503");
    assert_eq!(machine.metadata.connections(), 0);
}

#[test]
fn the_variables_of_googles_tools_name_the_endpoint() {
    let machine = Machine::new();
    let (url, unset) = (machine.gcs.url(), [("gcs.service.host", "")]);
    let with_path = format!("{url}/storage/v1/");
    let gcloud = [("CLOUDSDK_API_ENDPOINT_OVERRIDES_STORAGE", &*with_path)];
    assert_eq!(machine.run(&gcloud, &unset), "ok");
    assert_eq!(machine.metadata.take_requests().len(), 1);

    // An emulator gets no credential from the environment, and this server wants one.
    for host in [&url, &url["http://".len()..]] {
        let verdict = machine.run(&[("STORAGE_EMULATOR_HOST", host)], &unset);
        assert!(verdict.starts_with("permission_denied"), "{verdict}");
    }
    assert!(machine.metadata.requests().is_empty());

    let bad = [("STORAGE_EMULATOR_HOST", "127.0.0.1:port")];
    let verdict = machine.run(&bad, &unset);
    assert!(verdict.starts_with("invalid_config"), "{verdict}");
    assert!(verdict.contains("STORAGE_EMULATOR_HOST"), "{verdict}");
    assert_eq!(machine.run(&bad, &[]), "ok", "the property wins");
}
