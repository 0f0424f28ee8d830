//! Another tool's property is refused where ignoring it would change the outcome, and only there.

use storage_bundle::{ErrorKind, Storage};

const S3: &str = "s3://lake/k";
const GCS: &str = "gs://lake/k";
const AZURE: &str = "abfss://c@lake.dfs.core.windows.net/k";

fn handle(pairs: &str) -> Storage {
    let pairs = pairs.split(' ').map(|pair| pair.split_once('=').unwrap());
    let builder = Storage::builder().property("s3.disable-config-load", "true");
    builder.properties(pairs).build().unwrap()
}

#[test]
fn a_property_that_matters_is_refused_by_name_also_on_a_worker() {
    // The first of the pairs is refused, for want of the key.
    for (at, pairs, key) in [
        (S3, "aws_endpoint_url=http://h", "s3.endpoint"),
        (S3, "AWS_ENDPOINT_URL_S3=http://h", "s3.endpoint"),
        (S3, "fs.s3a.endpoint=h:9000", "s3.endpoint"),
        (S3, "spark.hadoop.fs.s3a.endpoint=h", "s3.endpoint"),
        (S3, "fs.s3a.bucket.lake.endpoint=h", "s3.endpoint"),
        (S3, "endpoint_override=h", "s3.endpoint"),
        (S3, "client_kwargs.endpoint_url=http://h", "s3.endpoint"),
        (S3, "s3.access-points.lake=arn:aws:s3", "s3.endpoint"),
        (
            S3,
            r#"client_kwargs={"endpoint_url":"http://h"}"#,
            "s3.endpoint",
        ),
        (S3, "s3.endpointOverride=h", "s3.endpoint"),
        (S3, "s3.serviceUrl=http://h", "s3.endpoint"),
        (S3, "client.endpoint=http://h", "s3.endpoint"),
        (S3, "host_base=h:9000", "s3.endpoint"),
        (S3, "s3.endpiont=http://h", "s3.endpoint"),
        (S3, "fs.s3a.secret.key=canary", "s3.access-key-id"),
        (S3, "aws_access_key_id=canary", "s3.access-key-id"),
        (
            S3,
            "client.credentials-provider=com.acme.Vault",
            "s3.access-key-id",
        ),
        (
            S3,
            "s3.sesion-token=canary s3.access-key-id=a s3.secret-access-key=b",
            "s3.session-token",
        ),
        (
            S3,
            "fs.s3a.assumed.role.arn=r s3.access-key-id=a s3.secret-access-key=b",
            "client.assume-role.arn",
        ),
        (S3, "aws_profile=other", "s3.profile-name"),
        (S3, "aws_skip_signature=true", "s3.allow-anonymous"),
        (S3, "s3.server-side-encryption=aws:kms", "s3.sse.type"),
        (
            S3,
            "s3.server-side-encryption=aws:kms s3.sse.type=none",
            "s3.sse.type",
        ),
        (S3, "s3.sse-kms-key-id=canary s3.sse.type=kms", "s3.sse.key"),
        (S3, "fs.s3a.encryption.algorithm=SSE-KMS", "s3.sse.type"),
        (S3, "s3.encrypt=true", "s3.sse.type"),
        (S3, "kms_key_id=canary", "s3.sse.key"),
        (
            S3,
            "s3_additional_kwargs={'ServerSideEncryption':'AES256'}",
            "s3.sse.type",
        ),
        (S3, "s3.sse.typ=kms", "s3.sse.type"),
        (GCS, "fs.gs.storage.root.url=http://h", "gcs.service.host"),
        (
            GCS,
            "google_service_account=/key.json",
            "gcs.credentials-json",
        ),
        (
            GCS,
            "fs.gs.auth.service.account.json.keyfile=/k",
            "gcs.credentials-json",
        ),
        (GCS, "fs.gs.encryption.key=canary", "gcs.encryption-key"),
        (GCS, "gcs.kms-key=k", "gcs.kms-key-name"),
        (AZURE, "azure_storage_use_emulator=true", "adls.endpoint"),
        (
            AZURE,
            "adls.blob-storage-authority=h:10000",
            "adls.endpoint",
        ),
        (
            AZURE,
            "fs.azure.account.key.lake.dfs.core.windows.net=canary",
            "adls.account-key",
        ),
        (AZURE, "azure_storage_sas_token=canary", "adls.account-key"),
    ] {
        let name = pairs.split_once('=').unwrap().0.to_lowercase();
        let driver = handle(pairs);
        let worker = Storage::from_bytes(&driver.to_bytes().unwrap()).unwrap();
        for storage in [driver, worker] {
            let error = storage.capabilities(at).expect_err(pairs);
            assert_eq!(error.kind(), ErrorKind::InvalidConfig);
            let text = error.to_string();
            assert!(
                text.contains(&name) && text.contains(key) && !text.contains("canary"),
                "{pairs}: {text}"
            );
            storage.capabilities("mem://other/k").unwrap();
        }
    }
}

#[test]
fn a_property_that_changes_nothing_is_ignored() {
    for (at, pairs) in [
        (S3, "fs.s3a.endpoint=http://h s3.endpoint=http://h"),
        (
            S3,
            r#"client_kwargs={"region_name":"eu-west-1"} kms.endpoint=http://h"#,
        ),
        (S3, "fs.s3a.endpoint=s3.eu-west-1.amazonaws.com"),
        (
            S3,
            "fs.s3a.endpoint.region=eu-west-1 fs.s3a.connection.timeout=5",
        ),
        (
            S3,
            "fs.s3a.bucket.other.endpoint=h fs.s3a.bucket.lake2.secret.key=k",
        ),
        (
            S3,
            "fs.s3a.secret.key=k s3.access-key-id=a s3.secret-access-key=b",
        ),
        (
            S3,
            "fs.s3a.aws.credentials.provider=com.amazonaws.auth.DefaultAWSCredentialsProviderChain",
        ),
        (
            S3,
            "s3.server-side-encryption=none s3.access-grants.enabled=false",
        ),
        (
            S3,
            "glue.endpoint=http://h dynamodb.endpoint=http://h aws_endpoint_url_sqs=http://h",
        ),
        (
            S3,
            "rest.access-key-id=a glue.secret-access-key=b sqs.endpoint=http://h",
        ),
        (
            S3,
            "oss.endpoint=http://h oss.secret-access-key=k fs.gs.encryption.key=k",
        ),
        (
            S3,
            "io-impl=org.apache.iceberg.aws.s3.S3FileIO warehouse=s3://w s3.url=s3://w",
        ),
        (
            S3,
            "s3.multipart.threshold=9 s3.write.tags.secret=x s3.staging-dir=/tmp",
        ),
        (
            S3,
            "s3.delete.batch-size=9 s3.retry.num-retries=3 s3.cross-region-access-enabled=true",
        ),
        (
            GCS,
            "fs.s3a.endpoint=h fs.gs.auth.service.account.enable=true gcs.channel.read.chunk-size-bytes=9",
        ),
        (
            AZURE,
            "fs.azure.account.key.other.dfs.core.windows.net=k adls.read.block-size-bytes=9",
        ),
    ] {
        let opened = handle(pairs).capabilities(at);
        opened.unwrap_or_else(|error| panic!("{pairs}: {error}"));
    }
}

#[test]
fn our_key_settles_it_in_a_scope_or_a_later_build() {
    let ours = [("s3.endpoint", "http://h")];
    let refused = handle("fs.s3a.endpoint=h");
    let rebuilt = refused.to_builder().properties(ours).build().unwrap();
    rebuilt.capabilities(S3).unwrap();
    let scoped = refused
        .to_builder()
        .scope("s3://lake/", ours)
        .build()
        .unwrap();
    scoped.capabilities(S3).unwrap();
    scoped.capabilities("s3://other/k").unwrap_err();
}

#[test]
fn every_spelling_belongs_to_one_key() {
    let mut all = Storage::new().declared_keys().concat();
    all.extend_from_slice(storage_bundle::keys::COMMON);
    for key in &all {
        for spelling in key.spellings() {
            assert_eq!(spelling, spelling.to_ascii_lowercase());
            let mut owners = all
                .iter()
                .filter(|other| other.spellings().any(|s| s == spelling));
            assert!(owners.all(|other| other.name() == key.name()), "{spelling}");
        }
    }
}
