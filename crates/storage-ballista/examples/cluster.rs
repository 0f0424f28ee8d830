//! The three programs of a Ballista cluster, on this machine. Run each in a shell of its own:
//!
//! ```sh
//! export STORAGE_CLUSTER_KEY=...    # the same in each, from `openssl rand -base64 32`
//! cargo run -p storage-ballista --example cluster -- scheduler
//! cargo run -p storage-ballista --example cluster -- executor 50051
//! cargo run -p storage-ballista --example cluster -- client /tmp/lake [KEY=VALUE]...
//! ```
//!
//! The client has the cluster write a table under the location, and then query it. Only the
//! client is given properties, such as `s3.access-key-id`.

use anyhow::{Context, Result, bail};
use ballista::prelude::SessionContextExt;
use ballista_executor::executor_process::{ExecutorProcessConfig, start_executor_process};
use ballista_scheduler::cluster::BallistaCluster;
use ballista_scheduler::config::SchedulerConfig;
use ballista_scheduler::scheduler_process::start_server;
use datafusion::execution::SessionStateBuilder;
use datafusion::prelude::SessionContext;
use storage_ballista::{Cluster, Storage};

const SCHEDULER: &str = "127.0.0.1:50050";

#[tokio::main]
async fn main() -> Result<()> {
    tracing_subscriber::fmt::init();
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let arguments: Vec<_> = arguments.iter().map(String::as_str).collect();
    match arguments[..] {
        ["scheduler"] => scheduler().await,
        ["executor", port] => executor(port.parse().context("the port")?).await,
        ["client", location, ref properties @ ..] => client(location, properties).await,
        _ => bail!("usage: cluster scheduler | executor PORT | client LOCATION [KEY=VALUE]..."),
    }
}

/// All three share this machine's disk, so `file` is served too.
fn cluster() -> Result<Cluster> {
    Ok(Cluster::from_env()?.allow_schemes(Storage::new().schemes())?)
}

async fn scheduler() -> Result<()> {
    let config = cluster()?.scheduler(SchedulerConfig::default());
    let state = BallistaCluster::new_from_config(&config).await?;
    Ok(start_server(state, SCHEDULER.parse()?, config).await?)
}

/// Listens on `port` and on the next one.
async fn executor(port: u16) -> Result<()> {
    let config = cluster()?.executor(ExecutorProcessConfig {
        port,
        grpc_port: port.checked_add(1).context("the port is too high")?,
        scheduler_connect_timeout_seconds: 60,
        ..Default::default()
    });
    Ok(start_executor_process(config).await?)
}

async fn client(location: &str, properties: &[&str]) -> Result<()> {
    let properties = properties.iter().map(|pair| pair.split_once('='));
    let properties: Option<Vec<_>> = properties.collect();
    let storage = Storage::from_properties(properties.context("a property is KEY=VALUE")?)?;

    let session = SessionStateBuilder::new_with_default_features();
    let state = cluster()?.client(session, &storage)?;
    let context = SessionContext::remote_with_state(&format!("df://{SCHEDULER}"), state).await?;

    let file = format!("{}/sales.parquet", location.trim_end_matches('/'));
    let sales = "SELECT * FROM (VALUES ('north', 3), ('south', 5), ('north', 4)) t(region, amount)";
    let sales = context.sql(sales).await?;
    sales.write_parquet(&file, Default::default(), None).await?;

    let options = Default::default();
    context.register_parquet("sales", &file, options).await?;
    let totals = "SELECT region, sum(amount) AS total FROM sales GROUP BY region ORDER BY region";
    Ok(context.sql(totals).await?.show().await?)
}
