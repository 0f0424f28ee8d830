//! Runs one case: the sweep, then the repeats.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result};

use crate::clients::{Contender, Library};
use crate::goals::Goal;
use crate::plan::{Case, Store};
use crate::results::{Entry, Outcome};
use crate::server::Shape;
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

/// With an `earlier` outcome, the tuned peers keep its settings.
pub fn run(case: &Case, earlier: Option<Outcome>, tools: &Tools) -> Result<Outcome> {
    let site = Site::prepare(case.work, case.store(), tools)?;
    let is_slow = matches!(case.store(), Store::Server(shape) if shape.is_slow());
    let (tuned, sweep) = match earlier {
        Some(earlier) => {
            let contenders = earlier.entries.iter().map(|entry| entry.contender);
            let tuned = contenders.filter(|contender| contender.tuning.is_some());
            (tuned.collect(), earlier.sweep)
        }
        None => tune(case, &site, if is_slow { 1 } else { SWEEP_REPEATS })?,
    };
    let mut in_turns = vec![Library::Ours.into()];
    in_turns.extend(tuned);
    let defaults = case.defaults.iter().copied().map(Contender::from);
    let has_stragglers = case
        .goals
        .iter()
        .any(|goal| matches!(goal, Goal::OfCalm(_)));
    // Ranges are the one job that a default does in parallel, and so with much CPU.
    let mut waiting = Vec::new();
    match is_slow && !matches!(case.work, Work::Ranges { .. }) {
        true => waiting.extend(defaults),
        false => in_turns.extend(defaults),
    }
    if has_stragglers {
        waiting.extend(in_turns.drain(1..));
    }

    let mut entries: Vec<_> = in_turns.into_iter().map(Entry::new).collect();
    // In turns, each starting one further on, so that a drift of the machine touches all alike.
    for repeat in 0..case.repeats {
        for turn in 0..entries.len() {
            let index = (turn + repeat as usize) % entries.len();
            let sample = site.sample(entries[index].contender, repeat)?;
            entries[index].samples.push(sample);
        }
    }
    let mut calm = has_stragglers.then(|| Entry::new(Library::Ours.into()));
    if let Some(calm) = &mut calm {
        let site = Site::prepare(case.work, Store::Server(Shape::CLOUD), tools)?;
        let samples = (0..case.repeats).map(|seed| site.sample(calm.contender, seed));
        calm.samples = samples.collect::<Result<_>>()?;
    }
    entries.extend(side_by_side(
        &site,
        &waiting,
        SLOW_REPEATS.min(case.repeats),
    )?);
    Ok(Outcome {
        machine: machine(),
        entries,
        sweep,
        calm,
    })
}

/// Each tuned peer at its best setting, and the seconds of every setting.
fn tune(
    case: &Case,
    site: &Site,
    repeats: usize,
) -> Result<(Vec<Contender>, BTreeMap<String, f64>)> {
    let (mut best, mut sweep) = (Vec::new(), BTreeMap::new());
    for &library in &case.tuned {
        let contenders = case.sweep.iter().map(|&tuning| Contender {
            library,
            tuning: Some(tuning),
        });
        if case.sweep.len() == 1 {
            best.extend(contenders);
            continue;
        }
        let mut times = Vec::new();
        for contender in contenders {
            let runs = (0..repeats).map(|_| Ok(site.sample(contender, SWEEP_SEED)?.seconds));
            let mut runs = runs.collect::<Result<Vec<_>>>()?;
            runs.sort_by(f64::total_cmp);
            let seconds = runs[runs.len() / 2];
            sweep.insert(contender.to_string(), seconds);
            times.push((seconds, contender));
        }
        let fastest = times.into_iter().min_by(|a, b| a.0.total_cmp(&b.0));
        best.push(fastest.context("an empty sweep")?.1);
    }
    Ok((best, sweep))
}

/// Each run has a server and a link of its own.
fn side_by_side(site: &Site, contenders: &[Contender], repeats: u64) -> Result<Vec<Entry>> {
    std::thread::scope(|scope| {
        let start = |contender: Contender, seed| {
            std::thread::sleep(STAGGER);
            scope.spawn(move || site.sample(contender, seed))
        };
        let start_all = |&contender: &Contender| {
            let runs: Vec<_> = (0..repeats).map(|seed| start(contender, seed)).collect();
            (contender, runs)
        };
        let started: Vec<_> = contenders.iter().map(start_all).collect();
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
