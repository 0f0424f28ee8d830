//! A scheduler and two executors, each a copy of this program with an empty environment.

use std::fs::{self, File};
use std::io::{self, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use ballista::prelude::{SessionConfigExt, SessionContextExt};
use ballista_core::config::TaskSchedulingPolicy;
use ballista_executor::executor_process::{ExecutorProcessConfig, start_executor_process};
use ballista_scheduler::cluster::BallistaCluster;
use ballista_scheduler::config::{SchedulerConfig, TaskDistributionPolicy};
use ballista_scheduler::scheduler_process::start_server;
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::prelude::{SessionConfig, SessionContext};
use serde::{Deserialize, Serialize};
use storage_ballista::{Cluster, Storage};
use tempfile::TempDir;

use crate::KEY;

/// The test that a copy runs, which starts with [`serve_if_asked`].
const HOST: &str = "cluster::a_node_never_falls_back_to_its_own_credentials";
const AS_A_NODE: &str = "as-a-node";
const LOOPBACK: &str = "127.0.0.1";

/// How a cluster differs from the usual one.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Setup {
    pub(crate) traces: bool,
    pub(crate) pulls_tasks: bool,
    pub(crate) environment: Vec<(String, String)>,
    pub(crate) executors_lend_credentials: bool,
    pub(crate) executor_key: Option<String>,
}

/// The first line of a copy's input.
#[derive(Serialize, Deserialize)]
struct Orders {
    setup: Setup,
    /// None for the scheduler itself.
    scheduler_port: Option<u16>,
    folder: PathBuf,
}

pub(crate) struct Nodes {
    processes: Vec<Child>,
    port: u16,
    folder: TempDir,
}

impl Nodes {
    pub(crate) async fn start(setup: Setup) -> Self {
        let mut nodes = Self {
            processes: Vec::new(),
            port: 0,
            folder: tempfile::tempdir().unwrap(),
        };
        nodes.spawn(&setup, None);
        let log = nodes.wait_for(0, "listening on").await;
        let (_, port) = log.split_once("listening on 127.0.0.1:").unwrap();
        nodes.port = port.lines().next().unwrap().parse().unwrap();
        for _ in 0..2 {
            nodes.spawn(&setup, Some(nodes.port));
        }
        let is_ready = match setup.pulls_tasks {
            true => "Starting poll work loop",
            false => "Executor registration succeed",
        };
        nodes.wait_for(1, is_ready).await;
        nodes.wait_for(2, is_ready).await;
        nodes
    }

    /// Of the scheduler, which is 0, or of an executor.
    pub(crate) fn log(&self, node: usize) -> String {
        let log = fs::read(self.folder.path().join(format!("{node}.log")));
        String::from_utf8_lossy(&log.unwrap()).into_owned()
    }

    pub(crate) async fn client(&self, storage: &Storage) -> SessionContext {
        let config = SessionConfig::new_with_ballista().with_target_partitions(4);
        let session = SessionStateBuilder::new_with_default_features().with_config(config);
        // Unlike the nodes, it serves its disk.
        let cluster = Cluster::new(KEY).unwrap().allow_schemes(["s3", "file"]);
        let state = cluster.unwrap().client(session, storage);
        self.connect(state.unwrap()).await
    }

    pub(crate) async fn connect(&self, state: SessionState) -> SessionContext {
        let url = format!("df://{LOOPBACK}:{}", self.port);
        SessionContext::remote_with_state(&url, state)
            .await
            .unwrap()
    }

    fn spawn(&mut self, setup: &Setup, scheduler_port: Option<u16>) {
        let folder = self.folder.path().join(self.processes.len().to_string());
        fs::create_dir(&folder).unwrap();
        let log = File::create(folder.with_extension("log")).unwrap();
        let mut command = Command::new(std::env::current_exe().unwrap());
        command.args(["--exact", "--nocapture", HOST, AS_A_NODE]);
        command.env_clear().envs(setup.environment.clone());
        command.stdout(log.try_clone().unwrap()).stderr(log);
        let child = command.stdin(Stdio::piped()).spawn().unwrap();
        let orders = Orders {
            setup: setup.clone(),
            scheduler_port,
            folder,
        };
        let orders = serde_json::to_string(&orders).unwrap();
        writeln!(child.stdin.as_ref().unwrap(), "{orders}").unwrap();
        self.processes.push(child);
    }

    async fn wait_for(&mut self, node: usize, text: &str) -> String {
        let deadline = Instant::now() + Duration::from_secs(120);
        loop {
            let log = self.log(node);
            if log.contains(text) {
                return log;
            }
            let is_running = self.processes[node].try_wait().unwrap().is_none();
            assert!(is_running && Instant::now() < deadline, "no start:\n{log}");
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    }
}

impl Drop for Nodes {
    fn drop(&mut self) {
        for process in &mut self.processes {
            process.kill().ok();
            process.wait().ok();
        }
    }
}

/// In a copy, this serves until the test that started it has gone, and never returns.
pub(crate) async fn serve_if_asked() {
    if !std::env::args().any(|argument| argument == AS_A_NODE) {
        return;
    }
    let orders = io::stdin().lines().next().unwrap().unwrap();
    let Orders {
        setup,
        scheduler_port,
        folder,
    } = serde_json::from_str(&orders).unwrap();
    std::thread::spawn(|| {
        io::copy(&mut io::stdin(), &mut io::sink()).ok();
        std::process::exit(0)
    });
    let level = if setup.traces { "trace" } else { "info" };
    let logs = tracing_subscriber::fmt().with_ansi(false);
    logs.with_env_filter(level).init();
    let policy = match setup.pulls_tasks {
        true => TaskSchedulingPolicy::PullStaged,
        false => TaskSchedulingPolicy::PushStaged,
    };
    let ended = match scheduler_port {
        None => schedule(policy).await,
        Some(port) => execute(setup, policy, port, folder).await,
    };
    panic!("the node stopped: {ended:?}");
}

async fn schedule(policy: TaskSchedulingPolicy) -> anyhow::Result<()> {
    let [port] = free_ports();
    let config = Cluster::new(KEY)?.scheduler(SchedulerConfig {
        bind_port: port,
        external_host: LOOPBACK.into(),
        scheduling_policy: policy,
        task_distribution: TaskDistributionPolicy::RoundRobin,
        ..Default::default()
    });
    let state = BallistaCluster::new_from_config(&config).await?;
    let address = SocketAddr::from((Ipv4Addr::LOCALHOST, port));
    Ok(start_server(state, address, config).await?)
}

async fn execute(
    setup: Setup,
    policy: TaskSchedulingPolicy,
    scheduler_port: u16,
    folder: PathBuf,
) -> anyhow::Result<()> {
    let mut cluster = Cluster::new(setup.executor_key.as_deref().unwrap_or(KEY))?;
    if setup.executors_lend_credentials {
        cluster = cluster.lend_own_credentials();
    }
    let [port, grpc_port] = free_ports();
    let config = cluster.executor(ExecutorProcessConfig {
        bind_host: LOOPBACK.into(),
        external_host: Some(LOOPBACK.into()),
        port,
        grpc_port,
        scheduler_host: LOOPBACK.into(),
        scheduler_port,
        scheduler_connect_timeout_seconds: 60,
        task_scheduling_policy: policy,
        vcores: 1,
        memory_pool_size: Some(256 << 20),
        work_dir: Some(folder.display().to_string()),
        ..Default::default()
    });
    Ok(start_executor_process(config).await?)
}

/// Ballista announces the ports that it was given, so it cannot be given port 0.
fn free_ports<const N: usize>() -> [u16; N] {
    let held = [(); N].map(|()| TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap());
    held.map(|listener| listener.local_addr().unwrap().port())
}
