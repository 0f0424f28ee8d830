//! A child process whose whole environment is the test's, and mocks of all that it can reach.

use std::collections::BTreeMap;
use std::error::Error;
use std::fs;

use storage_io::Storage;
use storage_test_servers::{Reply, Scripted, child};
use tempfile::TempDir;

use crate::support::{KEY, agreeable, refusal};

/// The test that calls [`act_as_child`].
const CHILD_TEST: &str = "credentials::sources::the_variables_of_the_azure_cli";

pub(super) struct Machine {
    pub(super) store: Scripted,
    pub(super) entra: Scripted,
    pub(super) metadata: Scripted,
    folder: TempDir,
    variables: BTreeMap<String, String>,
    properties: BTreeMap<String, String>,
}

impl Machine {
    /// A machine outside Azure, whose account `lake` has no credentials.
    pub(super) fn new() -> Self {
        // A token must serve to its end, and reqsign by itself gives up on it 20 seconds early.
        let token = r#"{"access_token": "entra-CANARY", "expires_in": 19}"#;
        let machine = Self {
            store: Scripted::with(agreeable),
            entra: Scripted::always(Reply::ok(token)),
            metadata: Scripted::always(refusal(400, "")),
            folder: TempDir::new().unwrap(),
            variables: BTreeMap::new(),
            properties: BTreeMap::new(),
        };
        let endpoint = format!("{}/lake", machine.store.url());
        let (entra, metadata) = (machine.entra.url(), machine.metadata.url());
        // Whatever host the child picks, the request comes here.
        let proxy = machine.store.url();
        let path = machine.folder.path().display().to_string();
        machine
            .property("adls.endpoint", &endpoint)
            .property("http.proxy-uri", &proxy)
            .env("AZURE_AUTHORITY_HOST", &entra)
            .env("AZURE_POD_IDENTITY_AUTHORITY_HOST", &metadata)
            .env("PATH", &path)
    }

    pub(super) fn env(mut self, name: &str, value: &str) -> Self {
        self.variables.insert(name.into(), value.into());
        self
    }

    pub(super) fn property(mut self, name: &str, value: &str) -> Self {
        self.properties.insert(name.into(), value.into());
        self
    }

    pub(super) fn with_managed_identity(self) -> Self {
        let token = r#"{"access_token": "managed-CANARY", "expires_on": "32503680000"}"#;
        self.metadata.set_handler(move |_| Reply::ok(token));
        self
    }

    pub(super) fn with_federated_token(self) -> Self {
        let path = self.folder.path().join("token");
        fs::write(&path, "federated-CANARY\n").unwrap();
        self.env("AZURE_FEDERATED_TOKEN_FILE", path.to_str().unwrap())
    }

    #[cfg(unix)]
    pub(super) fn with_cli(self, program: &str, script: &str) -> Self {
        use std::os::unix::fs::PermissionsExt;
        let path = self.folder.path().join(program);
        fs::write(&path, format!("#!/bin/sh\n{script}\n")).unwrap();
        fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).unwrap();
        self
    }

    /// What the store was sent: the `Authorization` header, or else the SAS signature.
    #[track_caller]
    pub(super) fn identity(&self) -> String {
        assert_eq!(self.run(), "done");
        let request = self.store.take_requests().remove(0);
        let header = request.header("authorization").map(str::to_owned);
        header.or(request.query("sig")).unwrap_or_default()
    }

    /// `done`, or the error's kind and message. No secret may show, in it or in any log.
    #[track_caller]
    pub(super) fn run(&self) -> String {
        let all = child::run_test(CHILD_TEST, &self.properties, &self.variables);
        for secret in ["CANARY", KEY, "sig="] {
            assert!(!all.contains(secret), "{secret} shows in:\n{all}");
        }
        child::outcome(&all)
    }
}

/// In a child, copies a blob with every log on, and prints the outcome.
pub(super) fn act_as_child() -> bool {
    let Some(properties) = child::input::<BTreeMap<String, String>>() else {
        return false;
    };
    tracing_subscriber::fmt().with_env_filter("trace").init();
    let builder = Storage::builder().property("retry.max-attempts", "1");
    let storage = builder.properties(properties).build().unwrap();
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let outcome = runtime.block_on(async { storage.copy("az://c/k", "az://c/copy").await });
    println!("{storage:?}");
    match outcome {
        Ok(_) => println!("\noutcome: done"),
        Err(error) => {
            println!("\noutcome: {}: {}", error.kind(), error.message());
            let chain = std::iter::successors(Some(&error as &dyn Error), |&e| e.source());
            chain.for_each(|link| println!("{link} {link:?}"));
        }
    }
    true
}
