//! A catalog in the shape of S3 Tables, whose requests botocore signs again to compare.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use iceberg::io::FileIO;
use iceberg::spec::TableMetadataBuilder;
use iceberg::{Catalog, CatalogBuilder, NamespaceIdent};
use serde_json::json;
use storage_iceberg::{RestCatalog, RestCatalogBuilder, classify};
use storage_io::{Effect, ErrorKind};
use storage_test_servers::external::python;
use storage_test_servers::{Reply, Request, Scripted, child};

use crate::tables::*;
use crate::warehouse::set_property;

/// Prints the `Authorization` that each request should have. Its secret key follows from its id.
const SIGN_AGAIN: &str = r#"
import hashlib, json, re, sys
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
for sent in json.loads(sys.argv[1]):
    headers, body = sent["headers"], sent["body"].encode()
    assert headers["x-amz-content-sha256"] == hashlib.sha256(body).hexdigest()
    key = re.search("Credential=([^/]+)", headers.pop("authorization"))[1]
    for unsigned in ["accept", "content-length", "user-agent"]:
        headers.pop(unsigned, None)
    request = AWSRequest(sent["method"], "http://" + headers["host"] + sent["uri"], headers, body)
    request.context["timestamp"] = headers["x-amz-date"]
    auth = SigV4Auth(Credentials(key, "secret-" + key), sys.argv[2], "eu-west-1")
    text = auth.string_to_sign(request, auth.canonical_request(request))
    auth._inject_signature_to_request(request, auth.signature(text, request))
    print(request.headers["Authorization"])
"#;

const ARN: &str = "arn:aws:s3tables:eu-west-1:123456789012:bucket/lake";
const SIGV4: [(&str, &str); 2] = [
    ("rest.auth.type", "sigv4"),
    ("rest.signing-region", "eu-west-1"),
];

/// The id of the key that signed each request, once botocore has agreed with them all.
fn signers(requests: &[Request], service: &str) -> Vec<String> {
    let described = requests.iter().map(|it| {
        let headers = it.headers.keys().map(|name| (name.to_string(), json!(it.header(name.as_str()))));
        let headers = serde_json::Map::from_iter(headers);
        json!({"method": it.method.as_str(), "uri": it.uri.to_string(), "headers": headers, "body": it.text()})
    });
    let described = json!(Vec::from_iter(described)).to_string();
    let output = python()
        .args(["-c", SIGN_AGAIN, &described, service])
        .output()
        .unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    let expected = String::from_utf8(output.stdout).unwrap();
    let sent = Vec::from_iter(
        requests
            .iter()
            .map(|it| it.header("authorization").unwrap()),
    );
    assert_eq!(sent, Vec::from_iter(expected.lines()));
    let id = |text: &&str| text.split(['=', '/']).nth(1).unwrap().to_owned();
    sent.iter().map(id).collect()
}

/// Answers everything with one reply that has the fields of all, and new keys for `store` each time.
fn table_bucket(store: &str, signs: bool) -> Scripted {
    let mut creation = creation("t", &[]);
    creation.location = Some("s3://lake/t".into());
    let metadata = TableMetadataBuilder::from_table_creation(creation).unwrap();
    let (metadata, store, mut count) = (metadata.build().unwrap().metadata, store.to_owned(), 0);
    Scripted::with(move |_| {
        count += 1;
        let config = json!({
            "s3.endpoint": store,
            "s3.remote-signing-enabled": signs.to_string(),
            "client.region": "us-east-2",
            "s3.access-key-id": "vended",
            "s3.secret-access-key": "vended",
            "s3.session-token": count.to_string(),
        });
        let reply = json!({
            "defaults": {"prefix": ARN.replace(':', "%3A").replace('/', "%2F")},
            "overrides": {"rest.signing-name": "sts"},
            "namespaces": [],
            "metadata": metadata,
            "metadata-location": "s3://lake/t/metadata/0.metadata.json",
            "storage-credentials": [{"prefix": "s3://lake/t", "config": config}],
            "uri": format!("{store}/lake/t/f"),
            "headers": {},
        });
        Reply::ok(reply.to_string())
    })
}

async fn open(uri: &str, properties: &[(&str, &str)]) -> RestCatalog {
    let mut all = map(&[
        ("uri", uri),
        ("warehouse", ARN),
        ("s3.disable-ec2-metadata", "true"),
    ]);
    all.extend(map(properties));
    RestCatalogBuilder::default()
        .load("aws", all)
        .await
        .unwrap()
}

#[tokio::test]
async fn botocore_agrees_with_the_signature_of_each_kind_of_call() {
    let server = table_bucket("http://127.0.0.1:1", false);
    let properties = [
        ("rest.sigv4-enabled", "true"),
        ("rest.signing-name", "s3tables"),
        ("client.region", "eu-west-1"),
        ("client.access-key-id", "other"),
        ("rest.access-key-id", "mine"),
        ("rest.secret-access-key", "secret-mine"),
        ("rest.session-token", "session"),
        ("token", "bearer"),
        ("header.X-Tenant", "blue  sky"),
    ];
    let catalog = open(&format!("{}/iceberg", server.url()), &properties).await;
    let nested = NamespaceIdent::from_strs(["a b", "é+~*"]).unwrap();
    catalog.list_namespaces(Some(&nested)).await.unwrap();
    let table = catalog
        .create_table(&nested, creation("t:é", &[]))
        .await
        .unwrap();
    set_property(&catalog, &table, "k", "é").await.unwrap();
    catalog.purge_table(table.identifier()).await.unwrap();

    let requests = server.requests();
    assert_eq!(signers(&requests, "s3tables"), ["mine"; 6]);
    for request in requests {
        assert_eq!(
            request.header("original-authorization"),
            Some("Bearer bearer")
        );
        assert_eq!(request.header("x-amz-security-token"), Some("session"));
    }
}

#[tokio::test]
async fn a_serialized_handle_renews_and_has_requests_signed_as_the_user() {
    for signs in [false, true] {
        let store = Scripted::always(Reply::ok("data").header("etag", "\"1\""));
        store.push(Reply::xml_error(400, "ExpiredToken"));
        let server = table_bucket(&store.url(), signs);
        let key = [
            ("client.access-key-id", "mine"),
            ("client.secret-access-key", "secret-mine"),
        ];
        let catalog = open(&server.url(), &[SIGV4, key].concat()).await;
        let table = catalog.load_table(&named("t")).await.unwrap();
        let io = FileIO::deserialize_all(&table.file_io().serialize_all().unwrap()).unwrap();
        let file = io.new_input("s3://lake/t/f").unwrap();
        assert_eq!(file.read().await.unwrap(), "data");
        let calls = if signs { 4 } else { 3 };
        assert_eq!(
            signers(&server.requests(), "execute-api"),
            vec!["mine"; calls]
        );
    }
}

#[tokio::test]
async fn keys_from_the_environment_are_renewed_when_they_are_refused() {
    if let Some(uri) = child::input::<String>() {
        let catalog = open(&uri, &SIGV4[..1]).await;
        catalog.list_namespaces(None).await.unwrap();
        return;
    }
    let issued = Arc::new(AtomicUsize::new(0));
    let container = Scripted::with(move |_| {
        let id = issued.fetch_add(1, SeqCst).to_string();
        let key = json!({
            "AccessKeyId": id,
            "SecretAccessKey": format!("secret-{id}"),
            "Token": "session",
            "Expiration": "2999-01-01T00:00:00Z",
        });
        Reply::ok(key.to_string())
    });
    let server = table_bucket("http://127.0.0.1:1", false);
    server.push(Reply::new(403).header("x-amzn-errortype", "ExpiredTokenException:http://x/"));
    let variables = [
        ("AWS_CONTAINER_CREDENTIALS_FULL_URI", &*container.url()),
        ("AWS_REGION", "eu-west-1"),
    ];
    child::run(server.url(), &variables);
    assert_eq!(signers(&server.requests(), "execute-api"), ["0", "1", "1"]);
}

#[tokio::test]
async fn what_is_missing_or_refused_is_named() {
    let refusal = Reply::new(403).header("x-amzn-errortype", "InvalidSignatureException");
    let server = Scripted::always(refusal);
    let id = ("rest.access-key-id", "mine");
    let (secret, no_files) = (
        ("rest.secret-access-key", "hush"),
        ("s3.disable-config-load", "true"),
    );
    for (properties, kind, named) in [
        (
            vec![SIGV4[0], id, secret, no_files],
            ErrorKind::InvalidConfig,
            "rest.signing-region",
        ),
        (
            vec![SIGV4[0], SIGV4[1], id],
            ErrorKind::InvalidConfig,
            "rest.secret-access-key",
        ),
        (
            vec![SIGV4[0], SIGV4[1], ("credentials.use-environment", "false")],
            ErrorKind::CredentialsMissing,
            "use-environment",
        ),
        (
            vec![SIGV4[0], SIGV4[1], id, secret],
            ErrorKind::CredentialsInvalid,
            "rest.signing-name",
        ),
    ] {
        let catalog = open(&server.url(), &properties).await;
        let error = catalog.drop_namespace(&db()).await.unwrap_err();
        let (found, shown) = (classify(&error).unwrap(), format!("{error} {error:#?}"));
        assert_eq!((found.kind(), found.effect()), (kind, Effect::NotApplied));
        assert!(shown.contains(named) && !shown.contains("hush"), "{shown}");
    }
    assert_eq!(server.requests().len(), 1);
}
