//! One measurement, in a process of its own so that CPU time and peak memory are its alone.

use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};
use futures::future::try_join_all;
use futures::{StreamExt, TryStreamExt, stream};
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;
use serde::{Deserialize, Serialize};

use crate::clients::{
    self, ACCESS_KEY, BUCKET, Client, Contender, Library, REGION, SECRET_KEY, Target,
};
use crate::data::{self, Checker, MIB};
use crate::server::WARM_UP;
use crate::work::{self, LARGE, LARGE_OUT, LISTED, SMALL, Tree, Work};

#[derive(Serialize, Deserialize)]
pub struct Job {
    pub work: Work,
    pub contender: Contender,
    pub target: Target,
    /// The local side of a copy.
    pub folder: PathBuf,
    pub rclone: PathBuf,
    pub s5cmd: PathBuf,
    pub scan: PathBuf,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Sample {
    pub seconds: f64,
    pub cpu_seconds: f64,
    pub peak_bytes: u64,
    /// Of one call, where the work is many.
    pub p99_seconds: Option<f64>,
    /// As our own server counts them.
    pub requests: Option<u64>,
    pub bytes_sent: Option<u64>,
    pub bytes_received: Option<u64>,
}

struct Stopwatch {
    who: UsageWho,
    started: Instant,
    cpu_before: f64,
}

impl Stopwatch {
    fn start(who: UsageWho) -> Result<Self> {
        Ok(Self {
            who,
            cpu_before: cpu_seconds(who)?,
            started: Instant::now(),
        })
    }

    fn stop(self) -> Result<Sample> {
        Ok(Sample {
            seconds: self.started.elapsed().as_secs_f64(),
            cpu_seconds: cpu_seconds(self.who)? - self.cpu_before,
            peak_bytes: peak_bytes(self.who)?,
            ..Sample::default()
        })
    }
}

fn cpu_seconds(who: UsageWho) -> Result<f64> {
    let usage = getrusage(who)?;
    Ok((usage.user_time() + usage.system_time()).num_microseconds() as f64 / 1e6)
}

fn peak_bytes(who: UsageWho) -> Result<u64> {
    // On Linux, a process's own `max_rss` starts from its parent's.
    if who == UsageWho::RUSAGE_SELF
        && let Ok(status) = std::fs::read_to_string("/proc/self/status")
        && let Some((_, rest)) = status.split_once("VmHWM:")
    {
        return Ok(rest
            .split_whitespace()
            .next()
            .unwrap_or_default()
            .parse::<u64>()?
            << 10);
    }
    let unit = if cfg!(target_os = "macos") { 1 } else { 1024 };
    Ok(getrusage(who)?.max_rss() as u64 * unit)
}

pub fn measure(job: Job) -> Result<Sample> {
    // Makes the noise before any clock starts.
    data::checksum("", 1);
    match (job.work, job.contender.library, &job.target) {
        (Work::Upload(_) | Work::Download(_), _, Target::S3 { endpoint }) => copy(&job, endpoint),
        (Work::ListCommand { .. }, Library::Ours, Target::S3 { endpoint }) => list(&job, endpoint),
        (Work::Sync(sync), _, Target::S3 { endpoint }) => sync.measure(&job, endpoint),
        (Work::Scan(scan), _, Target::S3 { endpoint }) => scan.measure(&job, endpoint),
        (Work::ReadWhole { size }, Library::StdFs, Target::Disk { root }) => {
            let watch = Stopwatch::start(UsageWho::RUSAGE_SELF)?;
            let bytes = std::fs::read(root.join(LARGE))?;
            let sample = watch.stop()?;
            data::check(LARGE, 0..size, &[bytes.into()]).map(|()| sample)
        }
        _ => tokio::runtime::Runtime::new()?.block_on(async {
            let client = clients::open(job.contender, &job.target)?;
            // Leaves each client set up, and with one open connection.
            client.exists(WARM_UP).await?;
            tokio::spawn(call(job.work, client)).await?
        }),
    }
}

/// Whatever can be checked after the clock has stopped is. The driver checks what was written.
async fn call(work: Work, client: Arc<dyn Client>) -> Result<Sample> {
    let watch = Stopwatch::start(UsageWho::RUSAGE_SELF)?;
    match work {
        Work::ReadWhole { size } => {
            let pieces = client.read(LARGE).await?;
            let sample = watch.stop()?;
            data::check(LARGE, 0..size, &pieces).map(|()| sample)
        }
        Work::ReadStream { size } => {
            let mut checker = Checker::new(LARGE, 0..size);
            let mut stream = client.stream(LARGE).await?;
            while let Some(piece) = stream.try_next().await? {
                checker.take(&piece)?;
            }
            checker.finish().and(watch.stop())
        }
        Work::Write { size } => {
            let pieces = stream::iter(data::pieces(LARGE_OUT, 0..size, MIB));
            client.write_stream(LARGE_OUT, pieces.boxed()).await?;
            watch.stop()
        }
        Work::List { .. } | Work::ListCommand { .. } => {
            let mut rows = client.list(LISTED).await?;
            let sample = watch.stop()?;
            rows.sort();
            ensure!(rows.into_iter().eq(work.inputs()), "the listing is wrong");
            Ok(sample)
        }
        Work::DeletePrefix { .. } => {
            client.delete_prefix(LISTED).await?;
            watch.stop()
        }
        Work::Ranges { row_groups } => {
            let (ranges, _) = work::column_chunks(row_groups);
            let each = client.ranges(LARGE, ranges.clone()).await?;
            let sample = watch.stop()?;
            ensure!(each.len() == ranges.len(), "ranges are missing");
            for (range, pieces) in ranges.into_iter().zip(each) {
                data::check(LARGE, range, &pieces)?;
            }
            Ok(sample)
        }
        Work::SmallReads { count, at_once } => {
            let read = |client: Arc<dyn Client>, n| async move {
                let key = work::small_in(n);
                data::check(&key, 0..SMALL, &client.read(&key).await?)
            };
            many(watch, client, count, at_once, read).await
        }
        Work::SmallWrites { count, at_once } => {
            let write = |client: Arc<dyn Client>, n| async move {
                let key = work::small_out(n);
                let bytes = data::pieces(&key, 0..SMALL, SMALL).next();
                client.write(&key, bytes.unwrap_or_default()).await
            };
            many(watch, client, count, at_once, write).await
        }
        Work::Upload(_) | Work::Download(_) | Work::Sync(_) | Work::Scan(_) => {
            bail!("this work needs an S3 endpoint")
        }
    }
}

/// `count` calls, from `at_once` tasks that each make one after another.
async fn many<F: Future<Output = Result<()>> + Send + 'static>(
    watch: Stopwatch,
    client: Arc<dyn Client>,
    count: u64,
    at_once: usize,
    call: fn(Arc<dyn Client>, u64) -> F,
) -> Result<Sample> {
    let tasks = (0..at_once as u64).map(|first| {
        let client = client.clone();
        tokio::spawn(async move {
            let mut times = Vec::new();
            for n in (first..count).step_by(at_once) {
                let started = Instant::now();
                call(client.clone(), n).await?;
                times.push(started.elapsed());
            }
            anyhow::Ok(times)
        })
    });
    let times: Result<Vec<_>> = try_join_all(tasks).await?.into_iter().collect();
    let mut sample = watch.stop()?;
    let mut times = times?.concat();
    times.sort();
    sample.p99_seconds = Some(times[(times.len() * 99).div_ceil(100) - 1].as_secs_f64());
    Ok(sample)
}

pub fn our_command(endpoint: &str) -> Result<Command> {
    let mut command = Command::new(std::env::current_exe()?);
    command.arg("storage");
    command
        .args(clients::s3_properties(endpoint).map(|(key, value)| format!("--set={key}={value}")));
    Ok(command)
}

fn list(job: &Job, endpoint: &str) -> Result<Sample> {
    let mut command = our_command(endpoint)?;
    let (sample, printed) = time(command.args(["ls", "-r", &format!("s3://{BUCKET}/{LISTED}")]))?;
    let (printed, bucket) = (String::from_utf8(printed)?, format!("s3://{BUCKET}/"));
    let keys = printed
        .lines()
        .map(|line| Some(line.split_once(&bucket)?.1));
    let expected = job.work.inputs();
    ensure!(
        keys.eq(expected.keys().map(|key| Some(&**key))),
        "the listing is wrong"
    );
    Ok(sample)
}

pub fn rclone(job: &Job, verb: &str, endpoint: &str) -> Command {
    let mut command = Command::new(&job.rclone);
    command.args([
        verb,
        "--config=",
        "--s3-provider=Other",
        "--s3-list-version=2",
    ]);
    command.args([
        "--s3-no-check-bucket",
        "--retries=1",
        "--s3-endpoint",
        endpoint,
    ]);
    command.args(["--s3-region", REGION, "--s3-access-key-id", ACCESS_KEY]);
    command.args(["--s3-secret-access-key", SECRET_KEY]);
    command
}

fn copy(job: &Job, endpoint: &str) -> Result<Sample> {
    let (mut command, remote) = match job.contender.tuning {
        None => {
            let mut command = our_command(endpoint)?;
            command.args(["cp", "-r"]);
            (command, format!("s3://{BUCKET}/{}", Tree::FOLDER))
        }
        Some(tuning) => {
            let mut command = rclone(job, "copy", endpoint);
            command.arg(format!("--transfers={}", tuning.at_once));
            (command, format!(":s3:{BUCKET}/{}", Tree::FOLDER))
        }
    };
    let local = job.folder.join(Tree::FOLDER);
    match job.work {
        Work::Upload(_) => command.arg(local).arg(remote),
        _ => command.arg(remote).arg(local),
    };
    Ok(time(&mut command)?.0)
}

/// Times a whole command, from its start to its exit, and gives what it printed.
pub fn time(command: &mut Command) -> Result<(Sample, Vec<u8>)> {
    let watch = Stopwatch::start(UsageWho::RUSAGE_CHILDREN)?;
    let output = command.stdin(Stdio::null()).output();
    let output = output.with_context(|| format!("starting {:?}", command.get_program()))?;
    ensure!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    Ok((watch.stop()?, output.stdout))
}
