//! Measures `storage` beside `object_store`, `opendal`, rclone and s5cmd. See `docs/performance.md`.

mod clients;
mod data;
mod goals;
mod measure;
mod plan;
mod report;
mod results;
mod run;
mod scan;
mod server;
mod site;
mod sync;
mod work;

use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Result, ensure};
use clap::Parser;

use crate::plan::Case;
use crate::results::Results;

const CRATE: &str = env!("CARGO_MANIFEST_DIR");

/// Measures storage beside its peers, and merges the figures into docs/performance.md.
#[derive(Parser)]
struct Args {
    /// Only these rows, such as `read,cp-up`. A `*` at the end matches any rest
    #[arg(long, alias = "row", value_delimiter = ',')]
    rows: Vec<String>,
    /// Only these shapes: near, cloud, far, stalls, held, crawl, narrow, unshaped, minio, disk
    #[arg(long, alias = "shape", value_delimiter = ',')]
    shapes: Vec<String>,
    /// Print the cases that would run, as ROW/SHAPE
    #[arg(long)]
    list: bool,
    /// Measure nothing; write the page again from the stored results
    #[arg(long)]
    report_only: bool,
    /// Repeat each contender this often, in place of the case's own count
    #[arg(long, value_parser = clap::value_parser!(u64).range(1..))]
    repeats: Option<u64>,
    /// Give each tuned peer its stored best setting, in place of a sweep
    #[arg(long)]
    keep_tuning: bool,
    /// Multiply every size and count, for a quick trial
    #[arg(long, default_value_t = 1.0, requires = "out")]
    scale: f64,
    /// Keep the results, the page and the chart in this folder, and leave docs/ alone
    #[arg(long)]
    out: Option<PathBuf>,
    #[command(flatten)]
    tools: site::Tools,
}

fn main() -> Result<()> {
    // The program also starts itself, in three roles.
    let word = |position| std::env::args().nth(position).unwrap_or_default();
    match word(1).as_str() {
        "storage" => storage_cli::main(std::env::args_os().skip(1)),
        "serve" => server::serve(serde_json::from_str(&word(2))?),
        "measure" => {
            let sample = measure::measure(serde_json::from_str(&word(2))?)?;
            println!("{}", serde_json::to_string(&sample)?);
            Ok(())
        }
        _ => drive(Args::parse()),
    }
}

fn drive(args: Args) -> Result<()> {
    ensure!(
        args.scale > 0.0 && args.scale <= 100.0,
        "--scale must be above 0, and at most 100"
    );
    let mut cases = plan::cases(args.scale);
    for case in &mut cases {
        case.repeats = args.repeats.unwrap_or(case.repeats);
    }
    let chosen = choose(&cases, &args)?;
    if args.list {
        chosen
            .iter()
            .for_each(|case| println!("{:<28} {}", case.id(), case.title));
        return Ok(());
    }
    let docs = args
        .out
        .clone()
        .unwrap_or_else(|| Path::new(CRATE).join("../../../docs"));
    let stored = args
        .out
        .as_deref()
        .unwrap_or(Path::new(CRATE))
        .join("results.json");
    std::fs::create_dir_all(&docs)?;
    let mut results = Results::load(&stored, args.scale)?;

    let mut failed = Vec::new();
    for case in chosen.into_iter().filter(|_| !args.report_only) {
        let started = Instant::now();
        println!("\n{}: {}", case.id(), case.title);
        // An older figure must not stand in for a case that now fails.
        let earlier = results.cases.remove(&case.id());
        match run::run(case, earlier.filter(|_| args.keep_tuning), &args.tools) {
            Ok(outcome) => {
                println!(
                    "{}({:.0?})",
                    report::summary(case, &outcome),
                    started.elapsed()
                );
                results.cases.insert(case.id(), outcome);
            }
            Err(error) => {
                println!("failed: {error:#}");
                failed.push(case.id());
            }
        }
        results.save(&stored)?;
    }
    report::write(&docs, &cases, &results)?;
    println!(
        "\nwrote {}",
        docs.canonicalize()?.join("performance.md").display()
    );
    ensure!(
        failed.is_empty(),
        "these could not be measured: {}",
        failed.join(", ")
    );
    Ok(())
}

fn choose<'a>(cases: &'a [Case], args: &Args) -> Result<Vec<&'a Case>> {
    let matches = |pattern: &str, name: &str| match pattern.strip_suffix('*') {
        Some(start) => name.starts_with(start),
        None => name == pattern,
    };
    let allows = |patterns: &[String], name| {
        patterns.is_empty() || patterns.iter().any(|p| matches(p, name))
    };
    let chosen = cases
        .iter()
        .filter(|case| allows(&args.rows, &case.row) && allows(&args.shapes, case.shape));
    let chosen: Vec<_> = chosen.collect();
    for pattern in args.rows.iter().chain(&args.shapes) {
        let is_used = chosen
            .iter()
            .any(|case| matches(pattern, &case.row) || matches(pattern, case.shape));
        ensure!(is_used, "`{pattern}` selects no case; see --list");
    }
    Ok(chosen)
}
