//! Tables on MinIO, each with keys of its own, and a catalog that vends more of them.
//!
//! MinIO checks each signature, and holds each key to its prefix. Its keys last 15 minutes or more,
//! so a proxy in front of it ends them, as S3 would, with `ExpiredToken`.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use parking_lot::Mutex;
use storage_io::{Storage, StorageBuilder};
use storage_test_servers::external::minio;
use storage_test_servers::{Catalog, Fault, FaultProxy, Reply, Request};
use tempfile::TempDir;

pub(crate) const TABLES: [&str; 3] = ["orders", "customers", "results"];

const DUCKDB: &str = r#"
import duckdb, json
bucket, folder = sys.argv[1:3]
os.chdir(folder)
db = duckdb.connect(config={"autoinstall_known_extensions": False, "threads": 1})
"#;

const FILL: &str = r#"
tables = {
    "orders": (8, 2000, "i AS id, (i * 7919) % 1100 AS customer, (i * 31) % 997 AS cents"),
    "customers": (4, 250, "i AS id, 'région ' || (i % 37) AS region"),
}
for table, (files, rows, columns) in tables.items():
    os.mkdir(table)
    for n in range(files):
        path = f"{table}/{n}.parquet"
        db.sql(f"COPY (SELECT {columns} FROM range({n * rows}, {(n + 1) * rows}) t(i)) TO '{path}'")
        s3.upload_file(path, bucket, path)

sts = boto3.client("sts", endpoint_url=os.environ["ENDPOINT"], region_name="us-east-1",
    aws_access_key_id=os.environ["ACCESS_KEY"], aws_secret_access_key=os.environ["SECRET_KEY"])

def keys(table, action):
    policy = {"Version": "2012-10-17", "Statement": [
        {"Effect": "Allow", "Action": [action], "Resource": [f"arn:aws:s3:::{bucket}/{table}/*"]},
        {"Effect": "Allow", "Action": ["s3:ListBucket"], "Resource": [f"arn:aws:s3:::{bucket}"],
         "Condition": {"StringLike": {"s3:prefix": [f"{table}/*"]}}}]}
    got = sts.assume_role(RoleArn="arn:aws:iam::000000000000:role/table", RoleSessionName="test",
        Policy=json.dumps(policy), DurationSeconds=900)["Credentials"]
    return [["s3.access-key-id", got["AccessKeyId"]],
            ["s3.secret-access-key", got["SecretAccessKey"]],
            ["s3.session-token", got["SessionToken"]]]

stock = {table: [keys(table, "s3:*") for _ in range(12)] for table in [*tables, "results"]}
stock["names of orders"] = [keys("orders", "s3:GetObjectTagging")]
print(json.dumps(stock))
"#;

const QUERY: &str = r#"
os.makedirs("results", exist_ok=True)
for written in s3.list_objects_v2(Bucket=bucket, Prefix="results/").get("Contents", []):
    s3.download_file(bucket, written["Key"], written["Key"])
for table in os.listdir():
    if os.listdir(table):
        db.sql(f"CREATE VIEW {table} AS FROM '{table}/*.parquet'")
for row in db.sql(sys.argv[3]).fetchall():
    print(*row, sep=",")
"#;

/// The id, the secret and the session token, as properties.
type Keys = Vec<(String, String)>;

pub(crate) struct Lake {
    bucket: String,
    copies: TempDir,
    proxy: FaultProxy,
    catalog: Catalog,
    ledger: Arc<Mutex<Ledger>>,
}

#[derive(Default)]
struct Ledger {
    stock: HashMap<String, Vec<Keys>>,
    issued: Vec<Keys>,
    expired: BTreeSet<String>,
    /// How many more reads of columns the issued keys last for.
    reads_left: Option<usize>,
    refusals: usize,
}

impl Ledger {
    fn issue(&mut self, grant: &str) -> Keys {
        let keys = self.stock.get_mut(grant).unwrap().pop().expect("more keys");
        self.issued.push(keys.clone());
        keys
    }

    fn judge(&mut self, request: &Request) -> Fault {
        if reads_columns(request)
            && let Some(left) = self.reads_left
        {
            self.reads_left = left.checked_sub(1);
            if left == 0 {
                self.expired = self.issued.iter().map(|keys| keys[0].1.clone()).collect();
            }
        }
        let signature = request.header("authorization").unwrap_or_default();
        if !self.expired.iter().any(|id| signature.contains(id)) {
            return Fault::None;
        }
        self.refusals += 1;
        Fault::Answer(Reply::xml_error(400, "ExpiredToken"))
    }
}

/// Only a running scan does. These files are so small that a read of the footer starts at 0.
pub(crate) fn reads_columns(request: &Request) -> bool {
    let range = request.header("range");
    range.is_some_and(|range| !range.starts_with("bytes=0-") && !range.starts_with("bytes=-"))
}

impl Lake {
    pub(crate) async fn new() -> Self {
        let lake = Self {
            bucket: minio().bucket().await.name,
            copies: tempfile::tempdir().unwrap(),
            proxy: FaultProxy::start(&minio().endpoint()),
            catalog: Catalog::start(),
            ledger: Arc::default(),
        };
        lake.ledger.lock().stock = serde_json::from_str(&lake.python(FILL, "")).unwrap();
        let ledger = lake.ledger.clone();
        lake.proxy
            .set_rule(move |request| ledger.lock().judge(request));
        let (ledger, root) = (lake.ledger.clone(), format!("s3://{}", lake.bucket));
        let vend =
            move |table: &str| vec![(format!("{root}/{table}/"), ledger.lock().issue(table))];
        lake.catalog.vend_with(vend);
        lake
    }

    pub(crate) fn url(&self, table: &str) -> String {
        format!("s3://{}/{table}/", self.bucket)
    }

    /// A handle with new keys for each table, which it renews from the catalog.
    pub(crate) fn vended(&self) -> Storage {
        let mut builder = self.builder().property("uri", self.catalog.url());
        builder = builder.property("credential", Catalog::CREDENTIAL);
        for table in TABLES {
            let mut keys = self.ledger.lock().issue(table);
            let endpoint = Catalog::refresh_endpoint(table);
            keys.push(("client.refresh-credentials-endpoint".into(), endpoint));
            builder = builder.vended(self.url(table), keys);
        }
        builder.build().unwrap()
    }

    /// A handle that tries the keys of `grant` everywhere.
    pub(crate) fn with_keys_for(&self, grant: &str) -> Storage {
        let keys = self.ledger.lock().issue(grant);
        self.builder().properties(keys).build().unwrap()
    }

    /// A handle with keys for one table, and none for any other location.
    pub(crate) fn with_keys_only_under(&self, table: &str) -> Storage {
        let keys = self.ledger.lock().issue(table);
        self.builder().scope(self.url(table), keys).build().unwrap()
    }

    /// Ends all keys so far, as soon as a query has read some columns.
    pub(crate) fn expire_keys_mid_query(&self) {
        self.ledger.lock().reads_left = Some(1);
    }

    /// How many requests were refused as expired, since the last call.
    pub(crate) fn take_refusals(&self) -> usize {
        std::mem::take(&mut self.ledger.lock().refusals)
    }

    /// Every secret that has been given out.
    pub(crate) fn secrets(&self) -> BTreeSet<String> {
        let issued = self.ledger.lock().issued.clone();
        let keys = issued.iter().flat_map(|keys| &keys[1..]);
        let mut secrets: BTreeSet<_> = keys.map(|(_, secret)| secret.clone()).collect();
        for request in self.catalog.requests_to("/credentials") {
            let bearer = request.header("authorization").unwrap();
            secrets.insert(bearer.trim_start_matches("Bearer ").to_owned());
        }
        secrets.insert(Catalog::CREDENTIAL.split_once(':').unwrap().1.to_owned());
        secrets
    }

    /// DuckDB's rows, from local copies of the tables.
    pub(crate) fn duckdb(&self, sql: &str) -> Vec<String> {
        self.python(QUERY, sql).lines().map(str::to_owned).collect()
    }

    fn builder(&self) -> StorageBuilder {
        Storage::builder()
            .property("s3.endpoint", self.proxy.url())
            .property("s3.region", "us-east-1")
            .property("s3.disable-ec2-metadata", "true")
    }

    fn python(&self, script: &str, argument: &str) -> String {
        let arguments = [&self.bucket, self.copies.path().to_str().unwrap(), argument];
        minio().python(&format!("{DUCKDB}{script}"), &arguments)
    }
}
