//! Each source of credentials, in a child process whose whole environment is the test's own.

mod machine;

use std::collections::BTreeMap;

use machine::{Machine, ROLE};
use storage_test_servers::tls::{CA_FILE, CA_PEM, with_tls};

#[test]
fn environment_keys_region_and_endpoint() {
    // This test is also the program that the others start.
    if machine::act_as_child() {
        return;
    }
    let machine = Machine::new()
        .with_keys("ENV")
        .env("AWS_SESSION_TOKEN", "env-token")
        .env("AWS_REGION", "eu-north-1")
        .file(".aws/credentials", &keys_in("default", "FILE"));
    assert!(machine.identity().starts_with("ENV/"));
    let request = &machine.store.requests()[0];
    assert!(
        request
            .header("authorization")
            .unwrap()
            .contains("/eu-north-1/s3/")
    );
    assert_eq!(request.header("x-amz-security-token"), Some("env-token"));
}

fn keys_in(section: &str, id: &str) -> String {
    format!("[{section}]\naws_access_key_id = {id}\naws_secret_access_key = CANARY\n")
}

#[track_caller]
fn assert_signs_as(machine: &Machine, id: &str) {
    let identity = machine.identity();
    assert!(identity.starts_with(id), "signed as {identity}");
}

#[track_caller]
fn assert_refused(machine: &Machine, naming: &str) {
    machine.store.take_requests();
    let failure = machine.failure();
    assert!(
        failure.starts_with("invalid_config") && failure.contains(naming),
        "{failure}"
    );
    assert!(machine.store.requests().is_empty() && machine.metadata.requests().is_empty());
}

#[test]
fn a_damaged_file_stops_all_but_a_handle_that_has_its_own_endpoint_and_keys() {
    let damaged = || {
        let machine = Machine::new().with_keys("ENV");
        machine.file(".aws/config", "[default\naws_secret_access_key = CANARY")
    };
    let with_keys = |machine: Machine| {
        let machine = machine.property("s3.access-key-id", "GIVEN");
        machine.property("s3.secret-access-key", "CANARY")
    };
    assert_refused(&with_keys(damaged()), "config is damaged: line 1");
    let machine = damaged();
    let endpoint = machine.store.url();
    let machine = machine.property("s3.endpoint", &endpoint);
    assert_refused(&machine, "config is damaged: line 1");
    assert_signs_as(&with_keys(machine), "GIVEN/");

    let oversized = Machine::new().file(".aws/config", &"#".repeat((4 << 20) + 1));
    assert_refused(&oversized, "4 MiB");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_private_authority_from_a_variable_or_the_profile() {
    let machine = Machine::new().with_keys("ENV").env("NO_PROXY", "127.0.0.1");
    let endpoint = format!("https://{}", with_tls(machine.store.address()).await);
    let machine = machine.env("AWS_ENDPOINT_URL_S3", &endpoint);
    assert_refused(&machine, "not trusted");
    let machine = machine.file(".aws/config", "[default]\nca_bundle = ~/ca.pem");
    assert_refused(&machine, "ca_bundle");
    let machine = machine.env("AWS_CA_BUNDLE", CA_FILE);
    assert_signs_as(&machine, "ENV/");
    assert_signs_as(
        &machine.env("AWS_CA_BUNDLE", "").file("ca.pem", CA_PEM),
        "ENV/",
    );
}

#[test]
fn checksums_only_when_required_means_md5() {
    let sends_md5 = |machine: &Machine| {
        machine.identity();
        let write = machine.store.requests().pop().unwrap();
        let has_md5 = write.header("content-md5").is_some();
        assert_ne!(has_md5, write.header("x-amz-checksum-crc32c").is_some());
        has_md5
    };
    let variable = "AWS_REQUEST_CHECKSUM_CALCULATION";
    let config = "[default]\nrequest_checksum_calculation = when_required";
    let machine = Machine::new().with_keys("ENV").file(".aws/config", config);
    assert!(sends_md5(&machine));
    let machine = machine.env(variable, "when_supported");
    assert!(!sends_md5(&machine));
    let machine = machine.env(variable, "WHEN_REQUIRED");
    assert!(sends_md5(&machine));
    assert!(!sends_md5(&machine.property("s3.checksum", "crc32c")));
}

#[test]
fn eight_profiles_in_a_row_may_take_their_source_from_another() {
    let role = |n: usize| {
        format!(
            "[profile p{n}]\nrole_arn = {ROLE}\nsource_profile = p{}\n",
            n - 1
        )
    };
    let config = keys_in("profile p0", "BASE") + &(1..=9).map(role).collect::<String>();
    let machine = Machine::new()
        .file(".aws/config", &config)
        .env("AWS_PROFILE", "p8");
    assert_signs_as(&machine, &format!("{}BASE", "ASIAROLEOF".repeat(8)));
    assert_refused(&machine.env("AWS_PROFILE", "p9"), "source_profile");
}

#[test]
fn explicit_keys_win_and_take_nothing_from_the_environment() {
    let machine = Machine::new()
        .with_keys("ENV")
        .env("AWS_SESSION_TOKEN", "env-token")
        .property("s3.access-key-id", "GIVEN");
    let failure = machine.failure();
    assert!(failure.starts_with("invalid_config") && failure.contains("s3.secret-access-key"));

    let machine = machine.property("s3.secret-access-key", "CANARY");
    assert_signs_as(&machine, "GIVEN/");
    assert_eq!(
        machine.store.requests()[0].header("x-amz-security-token"),
        None
    );
}

#[test]
fn empty_variables_are_unset_and_half_a_key_is_an_error() {
    let machine = Machine::new().file(".aws/credentials", &keys_in("default", "FILE"));
    let machine = machine.with_keys("").env("AWS_SECRET_ACCESS_KEY", "");
    assert_signs_as(&machine, "FILE/");
    let failure = machine.env("AWS_ACCESS_KEY_ID", "HALF").failure();
    assert!(failure.contains("AWS_SECRET_ACCESS_KEY"), "{failure}");
}

#[test]
fn a_profile_gives_keys_a_region_and_an_endpoint() {
    let machine = Machine::new();
    let config = format!(
        "[profile dev]\nregion = sa-east-1\nendpoint_url = {}/dev\n",
        machine.store.url()
    );
    let machine = machine
        .file(
            ".aws/credentials",
            &(keys_in("default", "FILE") + &keys_in("dev", "DEV")),
        )
        .file(".aws/config", &config);
    assert_signs_as(&machine, "FILE/");

    let machine = machine
        .env("AWS_PROFILE", "dev")
        .env("AWS_ENDPOINT_URL_S3", "");
    let identity = machine.identity();
    assert!(
        identity.starts_with("DEV/") && identity.contains("/sa-east-1/"),
        "{identity}"
    );
    assert_eq!(machine.store.requests()[1].path(), "/dev/b/k");
}

#[test]
fn a_profile_named_by_property_is_the_only_source() {
    let machine = Machine::new()
        .with_keys("ENV")
        .with_instance_role()
        .file(".aws/credentials", &keys_in("dev", "DEV"))
        .property("s3.profile-name", "dev");
    assert_signs_as(&machine, "DEV/");
    let machine = machine.file(".aws/config", "[profile bare]");
    let machine = machine.property("s3.profile-name", "bare");
    let failure = machine.failure();
    assert!(failure.starts_with("credentials_missing"), "{failure}");
    assert_refused(
        &machine.property("s3.profile-name", "typo"),
        "s3.profile-name",
    );
}

#[test]
fn a_selected_profile_must_exist_but_need_not_hold_keys() {
    let machine = Machine::new()
        .with_instance_role()
        .file(".aws/config", "[profile bare]\nregion = sa-east-1\n")
        .env("AWS_PROFILE", "typo");
    let failure = machine.failure();
    assert!(
        failure.starts_with("invalid_config") && failure.contains("profile typo"),
        "{failure}"
    );
    assert!(machine.metadata.requests().is_empty());

    let machine = machine.env("AWS_PROFILE", "bare");
    assert_signs_as(&machine, "ASIAINSTANCE");
    let machine = machine.file(
        ".aws/credentials",
        &(keys_in("default", "FILE") + &keys_in("dev", "DEV")),
    );
    let machine = machine.env("AWS_PROFILE", "dev");
    assert_signs_as(&machine, "DEV/");
    assert_signs_as(&machine.env("AWS_PROFILE", ""), "FILE/");
}

#[test]
fn single_sign_on() {
    let digest = ring::digest::digest(&ring::digest::SHA1_FOR_LEGACY_USE_ONLY, b"work");
    let name: String = digest.as_ref().iter().map(|b| format!("{b:02x}")).collect();
    let config = "[default]\nsso_session = work\nsso_account_id = 123456789012\n\
        sso_role_name = Reader\n\
        [sso-session work]\nsso_region = us-east-1\nsso_start_url = https://sso.test/start\n";
    let machine = Machine::new()
        .with_instance_role()
        .file(".aws/config", config);
    let failure = machine.failure();
    assert!(
        failure.contains("SSO"),
        "not being logged in is an error: {failure}"
    );

    let login = r#"{"accessToken": "login-token", "expiresAt": "2999-01-01T00:00:00Z",
        "region": "us-east-1", "startUrl": "https://sso.test/start"}"#;
    let machine = machine.file(&format!(".aws/sso/cache/{name}.json"), login);
    assert_signs_as(&machine, "ASIASSO");
    let request = &machine.services.requests()[0];
    assert_eq!(
        request.header("x-amz-sso_bearer_token"),
        Some("login-token")
    );
}

#[cfg(unix)]
#[test]
fn credential_process() {
    let output = r#"{"Version": 1, "AccessKeyId": "PROCESS", "SecretAccessKey": "CANARY"}"#;
    let machine = Machine::new()
        .with_instance_role()
        .file("keys.json", output);
    let config = format!(
        "[default]\ncredential_process = /bin/cat \"{}\"\n",
        machine.path("keys.json")
    );
    let machine = machine.file(".aws/config", &config);
    assert_signs_as(&machine, "PROCESS/");

    let failure = machine
        .file("keys.json", r#"{"Version": "CANARY"}"#)
        .failure();
    assert!(failure.contains("process"), "{failure}");
}

#[test]
fn a_role_from_properties() {
    let machine = Machine::new()
        .with_keys("ENV")
        .property("client.assume-role.arn", ROLE)
        .property("client.assume-role.external-id", "outside")
        .property("client.assume-role.session-name", "job-7");
    assert_signs_as(&machine, "ASIAROLEOFENV");
    let request = &machine.services.requests()[0];
    let form: BTreeMap<_, _> = url::form_urlencoded::parse(&request.body).collect();
    let asked = ["RoleArn", "ExternalId", "RoleSessionName"].map(|name| &*form[name]);
    assert_eq!(asked, [ROLE, "outside", "job-7"]);

    let machine = machine
        .property("s3.access-key-id", "GIVEN")
        .property("s3.secret-access-key", "CANARY");
    assert_signs_as(&machine, "ASIAROLEOFGIVEN");
    let failure = machine.property("s3.access-key-id", "DENIED").failure();
    assert!(failure.starts_with("permission_denied"), "{failure}");
}

#[test]
fn a_role_from_a_profile_with_each_sort_of_source() {
    let others = keys_in("profile base", "BASE")
        + &format!("[profile middle]\nrole_arn = {ROLE}\nsource_profile = base\n");
    for (source, expected) in [
        ("source_profile = base", "ASIAROLEOFBASE"),
        ("source_profile = middle", "ASIAROLEOFASIAROLEOFBASE"),
        (
            "credential_source = Ec2InstanceMetadata",
            "ASIAROLEOFASIAINSTANCE",
        ),
    ] {
        let config = format!("[default]\nrole_arn = {ROLE}\n{source}\n{others}");
        assert_signs_as(
            &Machine::new()
                .with_instance_role()
                .file(".aws/config", &config),
            expected,
        );
    }
    for source in ["source_profile = default", "source_profile = absent", ""] {
        let config = format!("[default]\nrole_arn = {ROLE}\n{source}\n");
        let failure = Machine::new()
            .with_instance_role()
            .file(".aws/config", &config)
            .failure();
        assert!(failure.contains("role profile"), "{failure}");
    }
}

#[test]
fn web_identity_from_the_environment_or_a_profile() {
    let machine = Machine::new().file("token", "a-jwt\n");
    let token = machine.path("token");
    let config = format!("[default]\nrole_arn = {ROLE}\nweb_identity_token_file = {token}\n");
    let from_environment = machine
        .env("AWS_ROLE_ARN", ROLE)
        .env("AWS_WEB_IDENTITY_TOKEN_FILE", &token);
    for machine in [
        &from_environment,
        &Machine::new().file(".aws/config", &config),
    ] {
        assert_signs_as(machine, "ASIAWEB");
        let request = &machine.services.requests()[0];
        assert!(format!("{} {}", request.uri, request.text()).contains("WebIdentityToken=a-jwt"));
    }
}

#[test]
fn a_containers_endpoint() {
    let machine = Machine::new().with_instance_role();
    let endpoint = format!("{}/container", machine.services.url());
    let machine = machine
        .env("AWS_CONTAINER_CREDENTIALS_FULL_URI", &endpoint)
        .env("AWS_CONTAINER_AUTHORIZATION_TOKEN", "pod-token");
    assert_signs_as(&machine, "ASIACONTAINER");
    assert_eq!(
        machine.services.requests()[0].header("authorization"),
        Some("pod-token")
    );

    let file = machine.path("token");
    let machine = machine
        .file("token", "rotated")
        .env("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", &file);
    assert_signs_as(&machine, "ASIACONTAINER");
    let asked = &machine.services.requests()[1];
    assert_eq!(asked.header("authorization"), Some("rotated"));

    let machine = machine.env("AWS_CONTAINER_CREDENTIALS_FULL_URI", "");
    assert_signs_as(&machine, "ASIAINSTANCE");
}

#[test]
fn instance_metadata_and_its_switches() {
    assert_signs_as(&Machine::new().with_instance_role(), "ASIAINSTANCE");
    let by_profile =
        format!("[default]\nrole_arn = {ROLE}\ncredential_source = Ec2InstanceMetadata\n");
    for config in ["", &by_profile] {
        let machine = || {
            Machine::new()
                .with_instance_role()
                .file(".aws/config", config)
        };
        for machine in [
            machine().env("AWS_EC2_METADATA_DISABLED", "True"),
            machine().property("s3.disable-ec2-metadata", "true"),
        ] {
            machine.failure();
            assert!(machine.metadata.requests().is_empty());
        }
    }
}

#[test]
fn configuration_can_be_ignored() {
    let machine = Machine::new()
        .with_keys("ENV")
        .env("AWS_REGION", "eu-north-1")
        .file(".aws/credentials", &keys_in("default", "FILE"))
        .with_instance_role();
    let endpoint = machine.store.url();
    let machine = machine
        .property("s3.disable-config-load", "true")
        .property("s3.endpoint", &endpoint);
    let identity = machine.identity();
    assert!(identity.starts_with("ASIAINSTANCE") && identity.contains("/us-east-1/"));
}

#[test]
fn with_no_source_the_error_lists_what_was_tried() {
    let machine = Machine::new();
    let failure = machine.failure();
    assert!(failure.starts_with("credentials_missing"), "{failure}");
    for source in [
        "environment",
        "profile",
        "SSO",
        "web identity",
        "container",
        "instance metadata",
    ] {
        assert!(failure.contains(source), "{failure}");
    }
    assert!(machine.store.requests().is_empty());
}
