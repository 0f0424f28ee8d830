//! Starting and stopping the installed servers. `storage_test_servers::external` finds them by
//! the variables that are set here.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use clap::ValueEnum;
use tempfile::TempDir;

use crate::environment::Environment;
use crate::install::{self, Prerequisite};
use crate::process::{Running, pause};
use crate::workspace::Workspace;

/// Generous, as a first start compiles Python on what may be a busy machine.
const START_LIMIT: Duration = Duration::from_secs(300);
/// A name, and any 32 bytes in Base64. With it MinIO accepts SSE-S3 and SSE-KMS.
const MINIO_KMS_KEY: &str = "test-key:MDEyMzQ1Njc4OWFiY2RlZjAxMjM0NTY3ODlhYmNkZWY=";
/// MinIO's default access key and secret, which the other S3 servers are given too.
const S3_KEY: &str = "minioadmin";
/// What SeaweedFS listens on besides its S3 port.
const SEAWEEDFS_PORTS: &[&str] = &[
    "master.port",
    "master.port.grpc",
    "volume.port",
    "volume.port.grpc",
    "filer.port",
    "filer.port.grpc",
    "s3.port.grpc",
];

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub(crate) enum Kind {
    Moto,
    Azurite,
    Webdav,
    FakeGcs,
    Minio,
    Rclone,
    Seaweedfs,
}

impl Kind {
    fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    fn prerequisites(self) -> &'static [Prerequisite] {
        match self {
            Self::Moto | Self::Webdav | Self::FakeGcs => &[Prerequisite::Python],
            Self::Azurite => &[Prerequisite::Python, Prerequisite::Node, Prerequisite::Npm],
            Self::Minio | Self::Rclone | Self::Seaweedfs => {
                &[Prerequisite::Python, Prerequisite::Conda]
            }
        }
    }

    /// Installs the server if need be, and gives the command that serves `data` at `address`.
    fn command(self, workspace: &Workspace, address: SocketAddr, data: &Path) -> Result<Command> {
        let (host, port) = (address.ip().to_string(), address.port().to_string());
        let mut command = Command::new(match self {
            Self::Moto | Self::Webdav => install::python(workspace)?,
            Self::Azurite => Prerequisite::Node.find()?.into(),
            Self::FakeGcs => install::fake_gcs(workspace)?,
            Self::Minio => install::minio(workspace)?,
            Self::Rclone => install::rclone(workspace)?,
            Self::Seaweedfs => install::seaweedfs(workspace)?,
        });
        match self {
            Self::Moto => command
                .arg(workspace.root.join("xtask/python/serve_moto.py"))
                .arg(port),
            Self::Azurite => command
                .arg(install::azurite(workspace)?)
                .args(["--blobHost", &host, "--blobPort", &port, "--silent"])
                .args(["--inMemoryPersistence", "--skipApiVersionCheck"])
                .arg("--disableTelemetry"),
            Self::Webdav => command
                .args(["-m", "wsgidav.server.server_cli", "--quiet"])
                .args(["--host", &host, "--port", &port, "--config"])
                .arg(write_webdav_config(data)?),
            Self::FakeGcs => command
                .args(["-scheme", "http", "-host", &host, "-port", &port])
                .args(["-backend", "memory", "-log-level", "error"])
                .args(["-public-host", &address.to_string()]),
            Self::Minio => command
                .args(["server", "--quiet", "--address", &address.to_string()])
                .arg(data)
                .arg("--certs-dir")
                .arg(data.with_extension("certs")),
            Self::Rclone => command
                .args(["serve", "s3", "--config=", "--addr", &address.to_string()])
                .args(["--auth-key", &format!("{S3_KEY},{S3_KEY}")])
                .arg("--cache-dir")
                .arg(data.with_extension("cache"))
                .arg(data),
            Self::Seaweedfs => command
                .args(["server", "-s3", "-s3.port", &port, "-s3.port.iceberg=0"])
                .args(["-ip", &host, "-ip.bind", &host, "-master.telemetry=false"])
                // Every bucket takes a volume of its own.
                .args(["-master.peers=none", "-volume.max=10000"])
                .args(["-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock"])
                .args(seaweedfs_ports()?)
                .arg("-dir")
                .arg(data),
        };
        Ok(command)
    }

    fn variables(self) -> &'static [(&'static str, &'static str)] {
        match self {
            Self::Minio => &[
                ("MINIO_UPDATE", "off"),
                ("MINIO_BROWSER", "off"),
                ("MINIO_KMS_SECRET_KEY", MINIO_KMS_KEY),
            ],
            Self::Seaweedfs => &[
                ("AWS_ACCESS_KEY_ID", S3_KEY),
                ("AWS_SECRET_ACCESS_KEY", S3_KEY),
                ("WEED_MASTER_VOLUME_GROWTH_COPY_1", "1"),
            ],
            _ => &[],
        }
    }
}

/// Listeners on `count` free ports. All are held at once, so that none is handed out twice.
fn free_ports(count: usize) -> Result<Vec<TcpListener>> {
    let bind = |_| Ok(TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?);
    (0..count).map(bind).collect()
}

fn seaweedfs_ports() -> Result<Vec<String>> {
    let ports = free_ports(SEAWEEDFS_PORTS.len())?;
    let flag =
        |(name, port): (_, TcpListener)| Ok(format!("-{name}={}", port.local_addr()?.port()));
    SEAWEEDFS_PORTS.iter().zip(ports).map(flag).collect()
}

/// Serves `data` twice: to one user at the root, and read-only to anyone under `/public`.
fn write_webdav_config(data: &Path) -> Result<PathBuf> {
    let config = serde_json::json!({
        "provider_mapping": {"/": data, "/public": {"root": data, "readonly": true}},
        "http_authenticator": {"accept_digest": false, "default_to_digest": false},
        "simple_dc": {"user_mapping": {"*": {"tester": {"password": "testing"}}, "/public": true}},
    });
    let path = data.with_extension("json");
    fs::write(&path, config.to_string())?;
    Ok(path)
}

/// Running servers. Dropping this stops them, and then removes their data.
pub(crate) struct Servers {
    running: Vec<Server>,
    pub(crate) environment: Environment,
    pub(crate) python: PathBuf,
    scratch: TempDir,
}

struct Server {
    kind: Kind,
    address: SocketAddr,
    log: PathBuf,
    process: Running,
}

impl Servers {
    pub(crate) fn start(workspace: &Workspace, kinds: &[Kind]) -> Result<Self> {
        let kinds: BTreeSet<_> = kinds.iter().copied().collect();
        let needed = kinds.iter().flat_map(|kind| kind.prerequisites()).copied();
        Prerequisite::require(needed.collect::<BTreeSet<_>>())?;
        let python = install::python(workspace)?;
        let scratch = TempDir::with_prefix_in("servers-", workspace.tools())?;
        let mut servers = Self {
            running: Vec::new(),
            environment: Environment::without_clouds(scratch.path()),
            python: python.clone(),
            scratch,
        };
        servers.environment.set("STORAGE_TEST_PYTHON", python);
        let ports = free_ports(kinds.len())?;
        for (kind, port) in kinds.into_iter().zip(ports) {
            servers.spawn(workspace, kind, port)?;
        }
        servers.wait_until_listening()?;
        Ok(servers)
    }

    fn scratch(&self) -> &Path {
        self.scratch.path()
    }

    pub(crate) fn address(&self, kind: Kind) -> Result<SocketAddr> {
        let server = self.running.iter().find(|server| server.kind == kind);
        Ok(server.context("that server was not started")?.address)
    }

    /// Fails, with its log, if a server has stopped.
    pub(crate) fn check(&mut self) -> Result<()> {
        for server in &mut self.running {
            if let Some(status) = server.process.exit_status()? {
                bail!(
                    "{} stopped ({status})\n{}",
                    server.kind.name(),
                    server.log()
                );
            }
        }
        Ok(())
    }

    fn spawn(&mut self, workspace: &Workspace, kind: Kind, port: TcpListener) -> Result<()> {
        let address = port.local_addr()?;
        let data = self.scratch().join(kind.name());
        fs::create_dir(&data)?;
        let log = data.with_extension("log");
        let log_file = File::create(&log)?;
        let mut command = kind.command(workspace, address, &data)?;
        self.environment
            .apply(&mut command)
            .envs(kind.variables().iter().copied())
            .current_dir(self.scratch())
            .stdout(log_file.try_clone()?)
            .stderr(log_file);
        drop(port);
        self.running.push(Server {
            kind,
            address,
            log,
            process: Running::spawn(&mut command)?,
        });
        let variable = format!("STORAGE_TEST_{}", kind.name().to_uppercase());
        self.environment.set(&variable, address.to_string());
        if kind == Kind::Webdav {
            self.environment.set("STORAGE_TEST_WEBDAV_ROOT", data);
        }
        Ok(())
    }

    fn wait_until_listening(&mut self) -> Result<()> {
        let started = Instant::now();
        let is_silent = |server: &&Server| TcpStream::connect(server.address).is_err();
        while let Some(server) = self.running.iter().find(is_silent) {
            ensure!(
                started.elapsed() < START_LIMIT,
                "{} did not listen within {START_LIMIT:?}\n{}",
                server.kind.name(),
                server.log()
            );
            pause()?;
            self.check()?;
        }
        for server in &self.running {
            eprintln!("{} is at {}", server.kind.name(), server.address);
        }
        Ok(())
    }
}

impl Server {
    /// The end of what it has printed.
    fn log(&self) -> String {
        let log = fs::read(&self.log).unwrap_or_default();
        String::from_utf8_lossy(&log[log.len().saturating_sub(4096)..]).into_owned()
    }
}
