//! The tables and the chart of `performance.md`.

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
const GOALS_HEAD: &str = "| work | shape | goal | measured | holds |\n|---|---|---|--:|---|\n";
const FIGURES_HEAD: &str = "| work | contender | median | spread | runs | p99 | requests | MiB fetched | CPU | peak MiB |\n\
    |---|---|--:|--:|--:|--:|--:|--:|--:|--:|\n";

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
    page.extend(cases.iter().map(|case| goal_rows(case, outcome(case))));
    write!(page, "\n## All figures\n\n{FIGURES_HEAD}")?;
    page.extend(
        cases
            .iter()
            .filter_map(|case| Some(figure_rows(case, outcome(case)?))),
    );
    std::fs::write(path, page)?;
    Ok(std::fs::write(
        folder.join("performance.svg"),
        chart::draw(cases, results)?,
    )?)
}

/// One case's part of both tables.
pub fn summary(case: &Case, outcome: &Outcome) -> String {
    let head = FIGURES_HEAD.lines().next().unwrap_or_default();
    format!(
        "{head}\n{}{}",
        figure_rows(case, outcome),
        goal_rows(case, Some(outcome))
    )
}

fn goal_rows(case: &Case, outcome: Option<&Outcome>) -> String {
    let rows = case.goals.iter().map(|goal| {
        let verdict = match outcome.and_then(|outcome| goal.judge(outcome)) {
            Some((ratio, true)) => format!("{ratio:.2}× | yes"),
            Some((ratio, false)) => format!("{ratio:.3}× | **no**"),
            None => "| not measured".to_owned(),
        };
        format!(
            "| {} | {} | {} | {verdict} |\n",
            case.title,
            case.shape,
            goal.in_words()
        )
    });
    rows.collect()
}

fn figure_rows(case: &Case, outcome: &Outcome) -> String {
    let mut label = format!("`{}`", case.id());
    let rows = outcome.entries.iter().map(|entry| {
        let cell =
            |value: Option<f64>, show: fn(f64) -> String| value.map(show).unwrap_or_default();
        let mebibytes = |bytes| format!("{:.0}", bytes / MIB as f64);
        let times = entry.sorted(seconds);
        let cells = [
            std::mem::take(&mut label),
            entry.contender.to_string(),
            cell(entry.median(seconds), time),
            match times[..] {
                [least, .., most] => format!("{} to {}", time(least), time(most)),
                _ => String::new(),
            },
            times.len().to_string(),
            cell(entry.median(p99), time),
            cell(entry.median(requests), |count| format!("{count:.0}")),
            cell(entry.median(bytes_sent), mebibytes),
            cell(entry.median(|sample| Some(sample.cpu_seconds)), time),
            cell(
                entry.median(|sample| Some(sample.peak_bytes as f64)),
                mebibytes,
            ),
        ];
        format!("| {} |\n", cells.join(" | "))
    });
    rows.collect()
}

fn time(seconds: f64) -> String {
    match seconds {
        ..0.01 => format!("{:.1} ms", seconds * 1e3),
        ..1.0 => format!("{:.0} ms", seconds * 1e3),
        _ => format!("{seconds:.2} s"),
    }
}
