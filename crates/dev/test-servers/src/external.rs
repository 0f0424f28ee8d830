//! The installed servers that `cargo xtask` starts, found by the variables that it sets.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::Command;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

/// Keys that break careless escaping, signing or XML, and that every cloud can hold.
pub const ODD_KEYS: &[&str] = &[
    "ä.txt",
    "[a]",
    "A",
    "%41",
    "t=2020-01-01 00%3A00/f",
    "c#1=x/f",
    "a?b",
    "a+b c",
    "<&>\"'",
    "!$()*,;:@^`{|}~",
    " spaced ",
    "日本語/😀",
];

/// The KMS key that MinIO has, for SSE-KMS.
pub const MINIO_KMS_KEY: &str = "test-key";

/// Azurite's published account and key.
const AZURITE_ACCOUNT: &str = "devstoreaccount1";
const AZURITE_KEY: &str =
    "Eby8vdM02xNOcqFlqUwJPLlmEtlCDXJ1OUzFT50uSRZ6IFsuFq2UVErCz4I6tq/K1SZFPTOtr/KBHBeksoGMGw==";
/// An account SAS from that key that allows creating containers, so that no signer is needed.
const AZURITE_CREATE_SAS: &str = "se=2999-01-01T00%3A00%3A00Z&sp=wc&sv=2026-10-06&ss=b&srt=c\
    &sig=isQZLQhsgVIPzhkA8RBGc6Yt03NwlVKsvLxRdXYck8c%3D";

const BOTO3_CLIENT: &str = "\
import os, sys, boto3
s3 = boto3.client('s3', endpoint_url=os.environ['ENDPOINT'], region_name='us-east-1',
    aws_access_key_id=os.environ['ACCESS_KEY'], aws_secret_access_key=os.environ['SECRET_KEY'])
";
const AZURE_CLIENT: &str = "\
import os, sys
from azure.storage.blob import BlobServiceClient
blobs = BlobServiceClient(os.environ['ENDPOINT'],
    {'account_name': os.environ['ACCESS_KEY'], 'account_key': os.environ['SECRET_KEY']})
";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Kind {
    Moto,
    Minio,
    Rclone,
    Seaweedfs,
    Azurite,
    FakeGcs,
}

/// A running object store.
#[derive(Debug, Clone, Copy)]
pub struct Server {
    kind: Kind,
    address: SocketAddr,
}

/// A new, empty bucket or container.
#[derive(Debug, Clone)]
pub struct Bucket {
    /// Its name.
    pub name: String,
    /// `s3://NAME/`, `az://NAME/` or `gs://NAME/`.
    pub url: String,
    /// What a handle needs to reach it.
    pub properties: Vec<(String, String)>,
}

/// A WebDAV server. It answers plain ranged `GET`s too.
#[derive(Debug, Clone)]
pub struct WebDav {
    /// Its URL, which asks for basic authentication.
    pub endpoint: String,
    /// A URL that serves the same files to anyone, read-only.
    pub public_endpoint: String,
    /// The user that it knows.
    pub user: &'static str,
    /// That user's password.
    pub password: &'static str,
    /// The folder that it serves, which all tests share.
    pub root: PathBuf,
}

/// moto: S3 and STS with every condition, and no check of signatures.
pub fn moto() -> Server {
    Server::at(Kind::Moto, &variable("STORAGE_TEST_MOTO"))
}

/// MinIO: S3 and STS with signatures checked.
pub fn minio() -> Server {
    Server::at(Kind::Minio, &variable("STORAGE_TEST_MINIO"))
}

/// `rclone serve s3` over a folder, with signatures checked.
pub fn rclone() -> Server {
    Server::at(Kind::Rclone, &variable("STORAGE_TEST_RCLONE"))
}

/// SeaweedFS's S3 gateway, with signatures checked.
pub fn seaweedfs() -> Server {
    Server::at(Kind::Seaweedfs, &variable("STORAGE_TEST_SEAWEEDFS"))
}

/// fake-gcs-server: GCS's JSON API, for anyone.
pub fn fake_gcs() -> Server {
    Server::at(Kind::FakeGcs, &variable("STORAGE_TEST_FAKEGCS"))
}

/// Azurite: the Azure Blob API with signatures checked.
pub fn azurite() -> Server {
    Server::at(Kind::Azurite, &variable("STORAGE_TEST_AZURITE"))
}

/// WsgiDAV.
pub fn webdav() -> WebDav {
    let endpoint = format!("http://{}", variable("STORAGE_TEST_WEBDAV"));
    WebDav {
        public_endpoint: format!("{endpoint}/public"),
        endpoint,
        user: "tester",
        password: "testing",
        root: variable("STORAGE_TEST_WEBDAV_ROOT").into(),
    }
}

/// A Python that has `boto3`, `azure-storage-blob` and `obstore`.
pub fn python() -> Command {
    let mut python = Command::new(variable("STORAGE_TEST_PYTHON"));
    python.env("PYTHONUTF8", "1");
    python
}

fn variable(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| {
        panic!(
            "{name} is not set: run this test with `cargo xtask test`, \
             or in the environment that `cargo xtask servers` prints"
        )
    })
}

impl Server {
    fn at(kind: Kind, address: &str) -> Self {
        let address = address.parse().expect("a server's IP address and port");
        Self { kind, address }
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Its URL. Azurite's ends in the account's name.
    pub fn endpoint(&self) -> String {
        match self.kind {
            Kind::Azurite => format!("http://{}/{AZURITE_ACCOUNT}", self.address),
            _ => format!("http://{}", self.address),
        }
    }

    /// The access key's id, or Azurite's account.
    pub fn access_key(&self) -> &'static str {
        match self.kind {
            Kind::Moto => "testing",
            Kind::Azurite => AZURITE_ACCOUNT,
            _ => "minioadmin",
        }
    }

    /// The access key's secret, or Azurite's account key.
    pub fn secret_key(&self) -> &'static str {
        match self.kind {
            Kind::Azurite => AZURITE_KEY,
            _ => self.access_key(),
        }
    }

    /// What a handle needs to reach it.
    pub fn properties(&self) -> Vec<(String, String)> {
        let endpoint = self.endpoint();
        let pairs: &[_] = match self.kind {
            Kind::Azurite => &[
                ("adls.endpoint", endpoint.as_str()),
                ("adls.account-name", self.access_key()),
                ("adls.account-key", self.secret_key()),
                ("adls.disable-managed-identity", "true"),
            ],
            Kind::FakeGcs => &[
                ("gcs.service.host", endpoint.as_str()),
                ("gcs.no-auth", "true"),
            ],
            _ => &[
                ("s3.endpoint", endpoint.as_str()),
                ("s3.region", "us-east-1"),
                ("s3.access-key-id", self.access_key()),
                ("s3.secret-access-key", self.secret_key()),
                ("s3.disable-ec2-metadata", "true"),
                (
                    "s3.conditional-delete",
                    if self.kind == Kind::Moto { "true" } else { "" },
                ),
            ],
        };
        let owned = |&(name, value): &(&str, &str)| (name.to_owned(), value.to_owned());
        pairs.iter().map(owned).collect()
    }

    /// What a handle needs to reach it through the proxy at `address`.
    pub fn properties_via(&self, address: SocketAddr) -> Vec<(String, String)> {
        Self { address, ..*self }.properties()
    }

    /// Makes a bucket or container that no other test uses.
    pub async fn bucket(&self) -> Bucket {
        let name = format!("test-{:016x}", fastrand::u64(..));
        let scheme = match self.kind {
            Kind::Moto => {
                self.create("PUT", &format!("/{name}"), "").await;
                "s3"
            }
            Kind::Minio | Kind::Rclone | Kind::Seaweedfs => {
                let (server, name) = (*self, name.clone());
                let create =
                    move || server.python("s3.create_bucket(Bucket=sys.argv[1])", &[&name]);
                tokio::task::spawn_blocking(create).await.expect("a bucket");
                "s3"
            }
            Kind::Azurite => {
                let query = format!("restype=container&{AZURITE_CREATE_SAS}");
                let target = format!("/{AZURITE_ACCOUNT}/{name}?{query}");
                self.create("PUT", &target, "").await;
                "az"
            }
            Kind::FakeGcs => {
                let bucket = format!(r#"{{"name": "{name}"}}"#);
                self.create("POST", "/storage/v1/b?project=test", &bucket)
                    .await;
                "gs"
            }
        };
        Bucket {
            url: format!("{scheme}://{name}/"),
            name,
            properties: self.properties(),
        }
    }

    /// Runs a Python script to its end, and gives what it printed. Panics if it fails.
    ///
    /// The script has `os`, `sys`, and the vendor's client for this server: `s3` from boto3, or
    /// `blobs`, a `BlobServiceClient`.
    pub fn python(&self, script: &str, arguments: &[&str]) -> String {
        let client = match self.kind {
            Kind::Azurite => AZURE_CLIENT,
            _ => BOTO3_CLIENT,
        };
        let output = python()
            .args(["-c", &format!("{client}{script}")])
            .args(arguments)
            .env("ENDPOINT", self.endpoint())
            .env("ACCESS_KEY", self.access_key())
            .env("SECRET_KEY", self.secret_key())
            .output()
            .expect("Python starts");
        let errors = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success(), "the script failed:\n{errors}");
        String::from_utf8(output.stdout).expect("the script prints UTF-8")
    }

    async fn create(&self, method: &str, target: &str, body: &str) {
        let address = self.address;
        let request = format!(
            "{method} {target} HTTP/1.1\r\nHost: {address}\r\nContent-Length: {}\r\n\
             Connection: close\r\n\r\n{body}",
            body.len()
        );
        let mut reply = String::new();
        let exchange = async {
            let mut socket = TcpStream::connect(address).await?;
            socket.write_all(request.as_bytes()).await?;
            socket.read_to_string(&mut reply).await
        };
        if let Err(error) = exchange.await {
            panic!("{:?} does not answer at {address}: {error}", self.kind);
        }
        let status = reply.split(' ').nth(1).unwrap_or_default();
        assert!(status.starts_with('2'), "no bucket was made: {reply}");
    }
}
