//! Runs one case: the sweep, then the repeats.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result};

use crate::clients::{Contender, Library};
use crate::plan::{Case, Store};
use crate::results::{Entry, Outcome};
use crate::site::{Site, Tools};
use crate::work::Work;

/// Two runs of a default that mostly waits differ by far less than any goal's margin.
const SLOW_REPEATS: u64 = 2;
/// Keeps runs that go side by side from starting up, or wanting the CPU, at the same moment.
const STAGGER: Duration = Duration::from_millis(200);
/// Apart from the repeats' seeds, so that a winner is not picked for the stalls that it will miss.
const SWEEP_SEED: u64 = 1000;
/// Where CPU is the limit, one run of a setting is too noisy to pick a winner by.
const SWEEP_REPEATS: usize = 3;

pub fn run(case: &Case, tools: &Tools) -> Result<Outcome> {
    let site = Site::prepare(case.work, case.store(), tools)?;
    let entry = |contender| Entry {
        contender,
        samples: Vec::new(),
    };
    let mut entries = vec![entry(Library::Ours.into())];

    let is_slow = matches!(case.store(), Store::Server(shape) if shape.is_slow());
    let mut sweep = BTreeMap::new();
    for &library in &case.tuned {
        let mut times = Vec::new();
        for &tuning in &case.sweep {
            let contender = Contender {
                library,
                tuning: Some(tuning),
            };
            let runs = (0..if is_slow { 1 } else { SWEEP_REPEATS })
                .map(|_| Ok(site.sample(contender, SWEEP_SEED)?.seconds));
            let mut runs = runs.collect::<Result<Vec<_>>>()?;
            runs.sort_by(f64::total_cmp);
            let seconds = runs[runs.len() / 2];
            sweep.insert(contender.to_string(), seconds);
            times.push((seconds, contender));
        }
        let best = times.into_iter().min_by(|a, b| a.0.total_cmp(&b.0));
        entries.push(entry(best.context("an empty sweep")?.1));
    }

    // Ranges are the one job that a default does in parallel, and so with much CPU.
    let defaults_are_slow = is_slow && !matches!(case.work, Work::Ranges { .. });
    if !defaults_are_slow {
        entries.extend(case.defaults.iter().map(|&library| entry(library.into())));
    }
    // In turns, each starting one further on, so that a drift of the machine touches all alike.
    for repeat in 0..case.repeats {
        for turn in 0..entries.len() {
            let index = (turn + repeat as usize) % entries.len();
            let sample = site.sample(entries[index].contender, repeat)?;
            entries[index].samples.push(sample);
        }
    }
    if defaults_are_slow {
        entries.extend(side_by_side(
            &site,
            &case.defaults,
            SLOW_REPEATS.min(case.repeats),
        )?);
    }
    Ok(Outcome {
        machine: machine(),
        entries,
        sweep,
    })
}

/// Each run has a server and a link of its own.
fn side_by_side(site: &Site, libraries: &[Library], repeats: u64) -> Result<Vec<Entry>> {
    std::thread::scope(|scope| {
        let start = |contender: Contender, seed| {
            std::thread::sleep(STAGGER);
            scope.spawn(move || site.sample(contender, seed))
        };
        let start_all = |&library: &Library| {
            let runs: Vec<_> = (0..repeats)
                .map(|seed| start(library.into(), seed))
                .collect();
            (Contender::from(library), runs)
        };
        let started: Vec<_> = libraries.iter().map(start_all).collect();
        let mut entries = Vec::new();
        for (contender, runs) in started {
            let samples = runs
                .into_iter()
                .map(|run| run.join().expect("sampling does not panic"));
            entries.push(Entry {
                contender,
                samples: samples.collect::<Result<_>>()?,
            });
        }
        Ok(entries)
    })
}

fn machine() -> String {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let cpuinfo = std::fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let model = cpuinfo
        .lines()
        .find_map(|line| line.strip_prefix("model name")?.split_once(':'));
    let model = model.map_or(std::env::consts::ARCH, |(_, model)| model.trim());
    format!("{cores} cores of {model}, {}", std::env::consts::OS)
}
