//! A pretend machine: a home folder, an environment, and a mock of each service that the
//! credential sources can call. Every one of those addresses points at loopback.

use std::collections::BTreeMap;

use storage_io::Storage;
use storage_test_servers::{Reply, Request, Scripted, child};
use tempfile::TempDir;

use crate::support::agreeable;

pub(super) const ROLE: &str = "arn:aws:iam::123456789012:role/reader";
const CHILD_TEST: &str = "credentials::environment_keys_region_and_endpoint";
const EXPIRY: &str = "2999-01-01T00:00:00Z";

pub(super) struct Machine {
    pub(super) store: Scripted,
    /// STS, SSO and a container's endpoint.
    pub(super) services: Scripted,
    pub(super) metadata: Scripted,
    home: TempDir,
    environment: BTreeMap<&'static str, String>,
    properties: BTreeMap<&'static str, String>,
}

impl Machine {
    pub(super) fn new() -> Self {
        let (store, services) = (Scripted::with(agreeable), Scripted::with(services));
        let metadata = Scripted::always(Reply::new(404));
        let home = TempDir::new().unwrap();
        let environment = BTreeMap::from([
            ("HOME", home.path().display().to_string()),
            ("AWS_ENDPOINT_URL_S3", store.url()),
            ("AWS_ENDPOINT_URL_STS", services.url()),
            ("AWS_SSO_ENDPOINT", format!("{}/sso", services.url())),
            ("AWS_EC2_METADATA_SERVICE_ENDPOINT", metadata.url()),
            // Should an endpoint be overlooked, the request still ends on loopback.
            ("HTTPS_PROXY", services.url()),
        ]);
        Self {
            store,
            services,
            metadata,
            home,
            environment,
            properties: BTreeMap::from([("retry.max-attempts", "1".to_owned())]),
        }
    }

    pub(super) fn env(mut self, name: &'static str, value: &str) -> Self {
        self.environment.insert(name, value.to_owned());
        self
    }

    pub(super) fn property(mut self, name: &'static str, value: &str) -> Self {
        self.properties.insert(name, value.to_owned());
        self
    }

    pub(super) fn with_keys(self, id: &str) -> Self {
        self.env("AWS_ACCESS_KEY_ID", id)
            .env("AWS_SECRET_ACCESS_KEY", "CANARY")
    }

    pub(super) fn with_instance_role(self) -> Self {
        self.metadata.set_handler(|request| {
            let has_token = request.header("x-aws-ec2-metadata-token") == Some("v2");
            match request.path() {
                "/latest/api/token" => Reply::ok("v2"),
                _ if !has_token => Reply::new(401),
                "/latest/meta-data/iam/security-credentials/" => Reply::ok("node"),
                _ => json_keys("ASIAINSTANCE"),
            }
        });
        self
    }

    pub(super) fn path(&self, name: &str) -> String {
        self.home.path().join(name).display().to_string()
    }

    pub(super) fn file(self, name: &str, text: &str) -> Self {
        let path = self.home.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
        self
    }

    /// The key and scope that a request from this machine is signed with.
    #[track_caller]
    pub(super) fn identity(&self) -> String {
        assert_eq!(self.run(), "ok");
        let request = self.store.requests().pop().unwrap();
        let authorization = request.header("authorization").unwrap();
        authorization
            .split_once("Credential=")
            .unwrap()
            .1
            .to_owned()
    }

    /// The kind of error that a request from this machine gets, and all that it shows.
    #[track_caller]
    pub(super) fn failure(&self) -> String {
        let outcome = self.run();
        assert!(outcome != "ok" && !outcome.contains("CANARY"), "{outcome}");
        outcome
    }

    fn run(&self) -> String {
        child::outcome(&child::run_test(
            CHILD_TEST,
            &self.properties,
            &self.environment,
        ))
    }
}

/// In a child process, makes one request and prints how it went.
pub(super) fn act_as_child() -> bool {
    let Some(properties) = child::input::<BTreeMap<String, String>>() else {
        return false;
    };
    let outcome = tokio::runtime::Runtime::new().unwrap().block_on(async {
        Storage::from_properties(properties)?
            .write("s3://b/k", "x")
            .await
    });
    match outcome {
        Ok(_) => println!("outcome: ok"),
        Err(error) => println!("outcome: {} {error} {error:?}", error.kind()),
    }
    true
}

fn services(request: &Request) -> Reply {
    let signer = request
        .header("authorization")
        .and_then(|a| a.split_once("Credential="));
    let signer = signer.map(|(_, scope)| scope.split('/').next().unwrap());
    match (request.path(), signer) {
        ("/container", _) => json_keys("ASIACONTAINER"),
        ("/sso", _) => Reply::ok(
            r#"{"roleCredentials": {"accessKeyId": "ASIASSO", "secretAccessKey": "CANARY",
                "sessionToken": "CANARY", "expiration": 32472144000000}}"#,
        ),
        ("/", Some("DENIED")) => Reply::new(403).body(
            "<ErrorResponse><Error><Code>AccessDenied</Code><Message>no</Message></Error>\
             </ErrorResponse>",
        ),
        ("/", Some(signer)) => sts_keys("AssumeRole", &format!("ASIAROLEOF{signer}")),
        ("/", None) => sts_keys("AssumeRoleWithWebIdentity", "ASIAWEB"),
        _ => Reply::new(404),
    }
}

fn json_keys(id: &str) -> Reply {
    Reply::ok(format!(
        r#"{{"Code": "Success", "AccessKeyId": "{id}", "SecretAccessKey": "CANARY",
            "Token": "CANARY", "Expiration": "{EXPIRY}"}}"#
    ))
}

fn sts_keys(action: &str, id: &str) -> Reply {
    Reply::ok(format!(
        "<{action}Response><{action}Result><Credentials><AccessKeyId>{id:0<20}</AccessKeyId>\
         <SecretAccessKey>CANARY</SecretAccessKey><SessionToken>CANARY</SessionToken>\
         <Expiration>{EXPIRY}</Expiration></Credentials></{action}Result></{action}Response>"
    ))
}
