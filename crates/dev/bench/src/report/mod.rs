//! The goals and the chart of `performance.md`, and every figure in `performance.csv`.

mod chart;

use std::collections::BTreeSet;
use std::fmt::Write;
use std::path::Path;

use anyhow::Result;

use crate::data::MIB;
use crate::plan::Case;
use crate::results::{Outcome, Results, bytes_sent, p99, requests, seconds};

/// All of the page that comes before this line is written by hand.
const MARKER: &str = "<!-- `cargo xtask bench` writes all that follows. -->";
const GOALS_HEAD: &str = "| work | goal | measured, by shape |\n|---|---|---|\n";
const FIGURES_HEAD: &str = "case,contender,median_s,least_s,most_s,runs,p99_s,requests,fetched_mib,sent_mib,cpu_s,peak_mib\n";

pub fn write(folder: &Path, cases: &[Case], results: &Results) -> Result<()> {
    let path = folder.join("performance.md");
    let old = std::fs::read_to_string(&path).unwrap_or_default();
    let mut page = format!(
        "{}{MARKER}\n\n## Results\n\n",
        old.split(MARKER).next().unwrap_or_default()
    );
    if results.scale != 1.0 {
        writeln!(
            page,
            "**A trial run: all sizes and counts are {} of those named.**\n",
            results.scale
        )?;
    }
    let machines: BTreeSet<_> = results
        .cases
        .values()
        .map(|outcome| &*outcome.machine)
        .collect();
    writeln!(
        page,
        "Measured on {}.\n",
        Vec::from_iter(machines).join("; and on ")
    )?;
    writeln!(
        page,
        "![The time that each library takes on the cloud shape](performance.svg)\n"
    )?;

    let outcome = |case: &Case| results.cases.get(&case.id());
    page += GOALS_HEAD;
    page += &goal_rows(cases.iter().map(|case| (case, outcome(case))));
    std::fs::write(path, page)?;

    let mut figures = FIGURES_HEAD.to_owned();
    figures.extend(
        cases
            .iter()
            .filter_map(|case| Some(figure_rows(case, outcome(case)?))),
    );
    std::fs::write(folder.join("performance.csv"), figures)?;
    Ok(std::fs::write(
        folder.join("performance.svg"),
        chart::draw(cases, results)?,
    )?)
}

/// One case's figures and goals.
pub fn summary(case: &Case, outcome: &Outcome) -> String {
    format!(
        "{FIGURES_HEAD}{}{}",
        figure_rows(case, outcome),
        goal_rows([(case, Some(outcome))])
    )
}

/// A row for each work and goal, with all of its shapes.
fn goal_rows<'a>(cases: impl IntoIterator<Item = (&'a Case, Option<&'a Outcome>)>) -> String {
    let mut rows: Vec<(String, Vec<String>)> = Vec::new();
    for (case, outcome) in cases {
        for goal in &case.goals {
            let shape = case.shape;
            let verdict = match outcome.and_then(|outcome| goal.judge(outcome)) {
                Some((ratio, true)) => format!("{shape} {ratio:.2}×"),
                Some((ratio, false)) => format!("**{shape} {ratio:.3}× (missed)**"),
                None => format!("{shape} not measured"),
            };
            let name = format!("{} | {}", case.title, goal.in_words());
            match rows.iter_mut().find(|(other, _)| *other == name) {
                Some((_, verdicts)) => verdicts.push(verdict),
                None => rows.push((name, vec![verdict])),
            }
        }
    }
    rows.iter()
        .map(|(name, verdicts)| format!("| {name} | {} |\n", verdicts.join(", ")))
        .collect()
}

fn figure_rows(case: &Case, outcome: &Outcome) -> String {
    let entries = outcome.entries.iter().map(|entry| (entry, ""));
    let calm = outcome.calm.iter().map(|entry| (entry, ", calm"));
    let rows = entries.chain(calm).map(|(entry, note)| {
        let cell =
            |value: Option<f64>, show: fn(f64) -> String| value.map(show).unwrap_or_default();
        let mebibytes = |bytes| format!("{:.0}", bytes / MIB as f64);
        let times = entry.sorted(seconds);
        let cells = [
            case.id(),
            format!("\"{}{note}\"", entry.contender),
            cell(entry.median(seconds), rounded),
            cell(times.first().copied(), rounded),
            cell(times.last().copied(), rounded),
            times.len().to_string(),
            cell(entry.median(p99), rounded),
            cell(entry.median(requests), |count| format!("{count:.0}")),
            cell(entry.median(bytes_sent), mebibytes),
            cell(
                entry.median(|sample| Some(sample.bytes_received? as f64)),
                mebibytes,
            ),
            cell(entry.median(|sample| Some(sample.cpu_seconds)), rounded),
            cell(
                entry.median(|sample| Some(sample.peak_bytes as f64)),
                mebibytes,
            ),
        ];
        cells.join(",") + "\n"
    });
    rows.collect()
}

fn rounded(seconds: f64) -> String {
    match seconds {
        ..0.01 => format!("{seconds:.4}"),
        ..1.0 => format!("{seconds:.3}"),
        _ => format!("{seconds:.2}"),
    }
}

fn time(seconds: f64) -> String {
    match seconds {
        ..0.01 => format!("{:.1} ms", seconds * 1e3),
        ..1.0 => format!("{:.0} ms", seconds * 1e3),
        _ => format!("{seconds:.2} s"),
    }
}
