//! Where a measurement runs: filling the store beforehand, and checking it afterwards.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use serde::Serialize;
use tempfile::TempDir;

use crate::clients::{self, ACCESS_KEY, BUCKET, Contender, Library, SECRET_KEY, Target};
use crate::data::{self, Checker, MIB};
use crate::measure::{Job, Sample};
use crate::plan::Store;
use crate::server::{Account, Setup};
use crate::sync::SyncWork;
use crate::work::{Objects, Work};

#[derive(clap::Args)]
pub struct Tools {
    /// MinIO's server
    #[arg(long, env = "STORAGE_BENCH_MINIO", default_value = "minio")]
    minio: PathBuf,
    /// rclone
    #[arg(long, env = "STORAGE_BENCH_RCLONE", default_value = "rclone")]
    rclone: PathBuf,
    /// s5cmd
    #[arg(long, env = "STORAGE_BENCH_S5CMD", default_value = "s5cmd")]
    s5cmd: PathBuf,
    /// The program of `crates/dev/bench-scan`
    #[arg(long, env = "STORAGE_BENCH_SCAN", default_value = "storage-bench-scan")]
    scan: PathBuf,
    /// A folder on the disk to measure. It must not be in memory, where a sync costs nothing
    #[arg(long, default_value = concat!(env!("CARGO_MANIFEST_DIR"), "/target"))]
    scratch: PathBuf,
}

/// A store that is ready for one piece of work, any number of times.
pub struct Site<'a> {
    work: Work,
    store: Store,
    tools: &'a Tools,
    /// Before `folder`, so that it ends before its files go.
    minio: Option<(Process, String)>,
    folder: TempDir,
}

impl<'a> Site<'a> {
    pub fn prepare(work: Work, store: Store, tools: &'a Tools) -> Result<Self> {
        fs::create_dir_all(&tools.scratch)?;
        let folder = tempfile::tempdir_in(tools.scratch.canonicalize()?)?;
        let mut site = Self {
            work,
            store,
            tools,
            minio: None,
            folder,
        };
        match (store, work) {
            (Store::Disk, _) => write_files(site.folder.path(), &work.inputs())?,
            (Store::Minio, _) => {
                site.minio = Some(start_minio(&tools.minio, site.folder.path())?);
                fill(&site.lasting_target(), &work.inputs())?;
            }
            (Store::Server(_), Work::Upload(tree)) => {
                write_files(site.folder.path(), &tree.objects())?
            }
            (Store::Server(_), Work::Sync(sync)) => {
                sync.write_files(site.folder.path())?;
                if sync.has_record() {
                    site.sample(Library::Ours.into(), 0)?;
                }
            }
            (Store::Server(_), Work::Scan(scan)) => {
                scan.write_files(&tools.scan, site.folder.path())?
            }
            (Store::Server(_), _) => {}
        }
        Ok(site)
    }

    fn lasting_target(&self) -> Target {
        match &self.minio {
            Some((_, endpoint)) => Target::S3 {
                endpoint: endpoint.clone(),
            },
            None => Target::Disk {
                root: self.folder.path().to_owned(),
            },
        }
    }

    /// Contenders with one `seed` meet the same sequence of stalls.
    pub fn sample(&self, contender: Contender, seed: u64) -> Result<Sample> {
        let Store::Server(shape) = self.store else {
            let sample = self.measure(contender, self.lasting_target())?;
            if let Some(outputs) = self.work.outputs() {
                check_and_remove(&self.lasting_target(), "out/", &outputs)?;
            }
            return Ok(sample);
        };
        let setup = Setup {
            work: self.work,
            shape,
            seed,
            folder: self.folder.path().to_owned(),
        };
        let mut server = Process(
            this_program("serve", &setup)?
                .stdin(Stdio::piped())
                .spawn()?,
        );
        let mut lines = BufReader::new(server.0.stdout.take().context("no pipe")?).lines();
        let endpoint = lines.next().context("the server did not start")??;
        let mut sample = self.measure(contender, Target::S3 { endpoint })?;
        drop(server.0.stdin.take());
        let account: Account = serde_json::from_str(&lines.next().context("the server died")??)?;

        let outputs = self.work.outputs().into_iter().flatten();
        let expected = outputs.map(|(key, size)| (data::checksum(&key, size), key, size));
        let expected = expected.map(|(crc, key, size)| (key, (size, crc)));
        ensure!(
            expected.eq(account.objects),
            "the store was left with the wrong objects"
        );
        if let Work::Download(tree) = self.work {
            check_and_remove(&self.lasting_target(), "tree/", &tree.objects())?;
        }
        let is_idle_sync = matches!(self.work, Work::Sync(SyncWork::Unchanged { .. }));
        ensure!(
            !is_idle_sync || account.bytes_received == 0,
            "{contender} sent unchanged files"
        );
        sample.requests = Some(account.requests);
        sample.bytes_sent = Some(account.bytes_sent);
        sample.bytes_received = Some(account.bytes_received);
        Ok(sample)
    }

    fn measure(&self, contender: Contender, target: Target) -> Result<Sample> {
        let job = Job {
            work: self.work,
            contender,
            target,
            folder: self.folder.path().to_owned(),
            rclone: self.tools.rclone.clone(),
            s5cmd: self.tools.s5cmd.clone(),
            scan: self.tools.scan.clone(),
        };
        let output = this_program("measure", &job)?.output()?;
        let errors = String::from_utf8_lossy(&output.stderr);
        ensure!(output.status.success(), "{contender}: {}", errors.trim());
        Ok(serde_json::from_slice(&output.stdout)?)
    }
}

struct Process(Child);

impl Drop for Process {
    fn drop(&mut self) {
        self.0.kill().ok();
        self.0.wait().ok();
    }
}

/// With no proxy, profile or credentials from the user's environment.
fn isolated(program: &Path) -> Command {
    let mut command = Command::new(program);
    command.env_clear().env("AWS_EC2_METADATA_DISABLED", "true");
    command.envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
    command
}

fn this_program(role: &str, argument: &impl Serialize) -> Result<Command> {
    let mut command = isolated(&std::env::current_exe()?);
    command
        .arg(role)
        .arg(serde_json::to_string(argument)?)
        .stdout(Stdio::piped());
    Ok(command)
}

fn start_minio(program: &Path, folder: &Path) -> Result<(Process, String)> {
    fs::create_dir_all(folder.join("data").join(BUCKET))?;
    let address = TcpListener::bind("127.0.0.1:0")?.local_addr()?;
    let child = isolated(program)
        .args(["server", "--quiet", "--address", &address.to_string()])
        .arg(folder.join("data"))
        .env("HOME", folder)
        .envs([("MINIO_UPDATE", "off"), ("MINIO_BROWSER", "off")])
        .envs([
            ("MINIO_ROOT_USER", ACCESS_KEY),
            ("MINIO_ROOT_PASSWORD", SECRET_KEY),
        ])
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn();
    let process = Process(child.with_context(|| format!("starting {program:?}; see --minio"))?);
    let is_ready = || -> Result<bool> {
        let mut socket = TcpStream::connect(address)?;
        let request = format!("GET /minio/health/cluster HTTP/1.0\r\nHost: {address}\r\n\r\n");
        socket.write_all(request.as_bytes())?;
        let status = BufReader::new(socket)
            .lines()
            .next()
            .context("no reply")??;
        Ok(status.contains(" 200 "))
    };
    let deadline = Instant::now() + Duration::from_secs(60);
    while !is_ready().unwrap_or(false) {
        if Instant::now() > deadline {
            bail!("MinIO did not start");
        }
        std::thread::sleep(Duration::from_millis(100));
    }
    Ok((process, format!("http://{address}")))
}

/// Leaves the files in the page cache, with nothing left to write back during a measurement.
fn write_files(root: &Path, objects: &Objects) -> Result<()> {
    for (key, &size) in objects {
        let path = root.join(key);
        fs::create_dir_all(path.parent().unwrap_or(root))?;
        let mut file = File::create(path)?;
        data::pieces(key, 0..size, MIB).try_for_each(|piece| file.write_all(&piece))?;
    }
    ensure!(Command::new("sync").status()?.success(), "`sync` failed");
    Ok(())
}

/// Stores are filled and checked by a peer, so that no fault of ours can hide itself.
const WITNESS: Contender = Contender {
    library: Library::ObjectStore,
    tuning: None,
};

#[tokio::main(flavor = "current_thread")]
async fn fill(target: &Target, objects: &Objects) -> Result<()> {
    let client = clients::open(WITNESS, target)?;
    let write = async |(key, &size): (&String, &u64)| {
        let pieces = stream::iter(data::pieces(key, 0..size, MIB));
        client.write_stream(key, pieces.boxed()).await
    };
    stream::iter(objects)
        .map(Ok)
        .try_for_each_concurrent(16, write)
        .await
}

#[tokio::main(flavor = "current_thread")]
async fn check_and_remove(target: &Target, prefix: &str, objects: &Objects) -> Result<()> {
    let client = clients::open(WITNESS, target)?;
    let listed: Objects = client.list(prefix).await?.into_iter().collect();
    ensure!(listed == *objects, "the wrong objects were written");
    let check = async |(key, &size): (&String, &u64)| {
        let mut checker = Checker::new(key, 0..size);
        client
            .read(key)
            .await?
            .iter()
            .try_for_each(|piece| checker.take(piece))?;
        checker.finish()
    };
    stream::iter(objects)
        .map(Ok)
        .try_for_each_concurrent(16, check)
        .await?;
    match target {
        Target::S3 { .. } => client.delete_prefix(prefix).await,
        Target::Disk { root } => {
            fs::remove_dir_all(root.join(prefix))?;
            write_files(root, &Objects::new())
        }
    }
}
