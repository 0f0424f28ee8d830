//! Each source of credentials. Every run also checks that no secret is shown or logged.

use storage_test_servers::Reply;

use super::machine::{self, Machine};
use crate::support::{KEY, SAS, refusal};

fn with_principal(machine: Machine) -> Machine {
    machine
        .env("AZURE_TENANT_ID", "tenant")
        .env("AZURE_CLIENT_ID", "client")
}

#[test]
fn the_variables_of_the_azure_cli() {
    // This test is also the program that the others start.
    if machine::act_as_child() {
        return;
    }
    let machine = Machine::new().env("AZURE_STORAGE_ACCOUNT", "lake");
    let machine = machine.env("AZURE_STORAGE_KEY", KEY);
    assert!(machine.identity().starts_with("SharedKey lake:"));
    let machine = machine.env("AZURE_STORAGE_SAS_TOKEN", SAS);
    assert_eq!(machine.identity(), "CANARY");

    let machine = machine.env("AZURE_STORAGE_ACCOUNT", "other");
    assert!(machine.run().starts_with("credentials_missing"));
    assert_eq!(machine.store.requests().len(), 0);
}

#[test]
fn a_connection_string_in_the_environment_gives_account_endpoint_and_key() {
    let machine = Machine::new().property("adls.endpoint", "");
    let endpoint = machine.store.url();
    let string = format!("AccountName=sea;AccountKey={KEY};BlobEndpoint={endpoint}/sea");
    let machine = machine.env("AZURE_STORAGE_CONNECTION_STRING", &string);
    assert!(machine.identity().starts_with("SharedKey sea:"));

    let failure = machine
        .env("AZURE_STORAGE_CONNECTION_STRING", "CANARY")
        .run();
    assert!(
        failure.starts_with("invalid_config") && failure.contains("AZURE_STORAGE_"),
        "{failure}"
    );
}

#[test]
fn a_location_needs_an_account_from_somewhere() {
    let failure = Machine::new().property("adls.endpoint", "").run();
    assert!(failure.starts_with("invalid_config") && failure.contains("adls.account-name"));
}

#[test]
fn a_client_secret_in_the_environment() {
    let machine = with_principal(Machine::new()).env("AZURE_CLIENT_SECRET", "CANARY");
    let machine = machine.with_managed_identity();
    assert_eq!(machine.identity(), "Bearer entra-CANARY");
    let asked = &machine.entra.requests()[0];
    assert_eq!(asked.path(), "/tenant/oauth2/v2.0/token");
    assert!(
        asked
            .text()
            .contains("client_id=client&client_secret=CANARY")
    );

    // A wrong secret must not end in another identity.
    machine
        .entra
        .set_handler(|_| Reply::new(401).body("bad secret CANARY"));
    assert!(machine.run().starts_with("credentials_invalid"));
    assert_eq!(machine.metadata.connections(), 0);
}

#[test]
fn properties_win_and_take_no_half_from_the_environment() {
    let machine = with_principal(Machine::new()).env("AZURE_STORAGE_KEY", KEY);
    let machine = machine.property("adls.client-secret", "given-CANARY");
    assert!(machine.run().starts_with("invalid_config"));

    let authority = machine.entra.url();
    let machine = machine
        .property("adls.authority-host", &authority)
        .property("adls.tenant-id", "ours")
        .property("adls.client-id", "given");
    assert_eq!(machine.identity(), "Bearer entra-CANARY");
    let asked = &machine.entra.take_requests()[0];
    assert!(asked.path().starts_with("/ours/") && asked.text().contains("client_id=given&"));

    let machine = machine.property("adls.client-secret", "");
    let machine = machine.env("AZURE_CLIENT_SECRET", "CANARY");
    assert!(machine.run().starts_with("credentials_missing"));
    assert_eq!(machine.entra.requests().len(), 0);
}

#[test]
fn workload_identity() {
    let machine = with_principal(Machine::new()).with_federated_token();
    assert_eq!(machine.identity(), "Bearer entra-CANARY");
    let asked = machine.entra.requests()[0].text();
    assert!(
        asked.contains("client_assertion=federated-CANARY&"),
        "{asked}"
    );
}

#[test]
fn managed_identity() {
    let machine = Machine::new().with_managed_identity();
    assert_eq!(machine.identity(), "Bearer managed-CANARY");
    let machine = machine.property("adls.client-id", "assigned");
    let machine = machine.env("AZURE_OBJECT_ID", "another");
    assert_eq!(machine.identity(), "Bearer managed-CANARY");
    let asked = machine.metadata.requests();
    assert_eq!(asked[0].header("metadata"), Some("true"));
    let clients: Vec<_> = asked
        .iter()
        .map(|request| request.query("client_id"))
        .collect();
    assert_eq!(clients, [None, Some("assigned".into())]);
}

#[test]
fn a_metadata_service_that_is_not_ready_is_asked_again() {
    let machine = Machine::new().with_managed_identity();
    for status in [404, 410, 500] {
        machine.metadata.push(Reply::new(status));
        assert_eq!(machine.identity(), "Bearer managed-CANARY");
        assert_eq!(machine.metadata.take_requests().len(), 2);
    }
}

/// The metadata service stays a mock of its own, which has no identity.
fn in_app_service() -> Machine {
    let machine = Machine::new();
    let token = r#"{"access_token": "app-CANARY", "expires_on": "32503680000"}"#;
    machine.entra.set_handler(move |_| Reply::ok(token));
    let endpoint = format!("{}/msi/token", machine.entra.url());
    machine
        .env("IDENTITY_ENDPOINT", &endpoint)
        .env("IDENTITY_HEADER", "header-CANARY")
        .env("MSI_ENDPOINT", &endpoint)
}

#[test]
fn the_managed_identity_of_app_service() {
    for (variable, parameter) in [
        ("AZURE_CLIENT_ID", "client_id"),
        ("AZURE_OBJECT_ID", "principal_id"),
        ("AZURE_MSI_RESOURCE_ID", "mi_res_id"),
    ] {
        let machine = in_app_service().env(variable, "a&object_id=b");
        assert_eq!(machine.identity(), "Bearer app-CANARY");
        let asked = &machine.entra.requests()[0];
        assert_eq!(asked.path(), "/msi/token");
        assert_eq!(asked.header("x-identity-header"), Some("header-CANARY"));
        assert_eq!(
            ["api-version", "resource", parameter].map(|name| asked.query(name).unwrap()),
            ["2019-08-01", "https://storage.azure.com/", "a&object_id=b"]
        );
    }
    let machine = in_app_service().with_managed_identity();
    machine.entra.set_handler(|_| Reply::new(500));
    assert!(machine.run().starts_with("unavailable"));
    assert_eq!(machine.metadata.connections(), 0);
}

#[test]
fn the_managed_identities_of_other_hosts_are_refused_by_name() {
    for (variable, value, named) in [
        ("IDENTITY_ENDPOINT", "", "MSI_ENDPOINT"),
        ("IDENTITY_HEADER", "", "Azure Arc"),
        ("IDENTITY_SERVER_THUMBPRINT", "ab", "Service Fabric"),
    ] {
        let machine = in_app_service().with_managed_identity();
        let machine = machine.env(variable, value);
        let failure = machine.run();
        assert!(
            failure.starts_with("invalid_config") && failure.contains(named),
            "{failure}"
        );
        assert_eq!(machine.entra.connections(), 0);
        assert_eq!(machine.metadata.connections(), 0);
    }
}

#[test]
fn the_service_endpoint_in_the_environment() {
    let with = |endpoint| {
        Machine::new()
            .property("adls.endpoint", "")
            .property("adls.account-name", "lake")
            .property("adls.account-key", KEY)
            .env("AZURE_STORAGE_SERVICE_ENDPOINT", endpoint)
    };
    // The store is also the proxy, and so sees each host.
    for (endpoint, reached) in [
        ("http://emulator.test/lake", "http://emulator.test/lake/c/k"),
        (
            "https://sea.blob.core.windows.net",
            "lake.blob.core.windows.net:443",
        ),
    ] {
        let machine = with(endpoint);
        machine.store.set_handler(|_| refusal(403, ""));
        machine.run();
        assert_eq!(machine.store.requests()[0].uri, reached);
    }
    for endpoint in ["http://emulator.test/sea", "http://emulator.test/lake/c"] {
        let failure = with(endpoint).run();
        assert!(
            failure.starts_with("invalid_config") && failure.contains("AZURE_STORAGE_"),
            "{failure}"
        );
    }
}

#[test]
fn the_metadata_lookup_has_off_switches() {
    let on = || Machine::new().with_managed_identity();
    for machine in [
        on().property("adls.disable-managed-identity", "TRUE"),
        on().env("AZURE_TOKEN_CREDENTIALS", "dev"),
        on().env("AZURE_TOKEN_CREDENTIALS", "EnvironmentCredential"),
    ] {
        assert!(machine.run().contains("managed identity (turned off by"));
        assert_eq!(machine.metadata.connections(), 0);
    }
}

#[cfg(unix)]
#[test]
fn the_azure_cli() {
    let login =
        r#"echo '{"accessToken": "cli-CANARY", "tokenType": "Bearer", "expires_on": 32503680000}'"#;
    for program in ["az", "az.cmd"] {
        let machine = Machine::new().with_managed_identity();
        let machine = machine.with_cli(program, login);
        assert_eq!(machine.identity(), "Bearer cli-CANARY");
        let logged_out = machine.with_cli(program, "echo 'Please run az login' >&2; exit 1");
        assert_eq!(logged_out.identity(), "Bearer managed-CANARY");
    }
}

#[test]
fn with_nothing_found_the_error_lists_what_was_tried() {
    let machine = Machine::new();
    let failure = machine.run();
    assert!(failure.starts_with("credentials_missing"), "{failure}");
    for tried in [
        "AZURE_STORAGE_*",
        "client secret",
        "workload identity",
        "Azure CLI",
        "managed identity",
    ] {
        assert!(failure.contains(tried), "{failure}");
    }
}

#[test]
fn anonymous_access_sends_nothing() {
    let machine = Machine::new().env("AZURE_STORAGE_KEY", KEY);
    assert_eq!(
        machine.property("adls.allow-anonymous", "true").identity(),
        ""
    );
}

#[test]
fn no_secret_shows_whatever_the_store_does() {
    let customer_key = "CANARYAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA=";
    let echo = |request: &storage_test_servers::Request| {
        let sent = format!("{} {:?}", request.uri, request.headers).replace('&', "&amp;");
        let document = format!("<Error><Code>InvalidInput</Code><Message>{sent}</Message></Error>");
        Reply::new(400).body(document)
    };
    for (name, value) in [("adls.account-key", KEY), ("adls.sas-token", SAS)] {
        let machine = Machine::new().property(name, value);
        assert_eq!(machine.run(), "done");
        let machine = machine.property("adls.encryption-key", customer_key);
        assert_eq!(machine.run(), "done");
        machine.store.set_handler(|_| refusal(404, "BlobNotFound"));
        assert!(machine.run().starts_with("not_found"));
        machine.store.set_handler(|_| Reply::close());
        assert!(machine.run().starts_with("connection"));
        machine.store.set_handler(echo);
        assert!(machine.run().starts_with("unknown"));
    }
}
