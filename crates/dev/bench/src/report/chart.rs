//! Bars of time for the headline cases. Each group is drawn to the scale of its slowest.

use std::fmt::Write;

use anyhow::Result;

use super::time;
use crate::clients::Library;
use crate::plan::Case;
use crate::results::{Results, seconds};

const HEADLINES: [&str; 4] = ["read", "write", "list-skewed", "delete"];
const WIDTH: u32 = 760;
const LABELS: f64 = 250.0;
const LONGEST_BAR: f64 = 430.0;
const LINE: u32 = 17;

pub fn draw(cases: &[Case], results: &Results) -> Result<String> {
    let mut body = String::new();
    let mut y = 24;
    writeln!(
        body,
        r#"<text x="12" y="{y}">Median time at 30 ms and 20 MB/s a connection. Shorter is better.</text>"#
    )?;
    let headlines = cases
        .iter()
        .filter(|case| case.shape == "cloud" && HEADLINES.contains(&&*case.row));
    for case in headlines {
        let Some(outcome) = results.cases.get(&case.id()) else {
            continue;
        };
        let entries = outcome.entries.iter();
        let bars: Vec<_> = entries
            .filter_map(|entry| Some((entry.contender, entry.median(seconds)?)))
            .collect();
        let slowest = bars.iter().map(|bar| bar.1).fold(0.0, f64::max);
        y += LINE + 6;
        writeln!(
            body,
            r#"<text x="12" y="{y}" font-weight="bold">{}</text>"#,
            case.title.replace('`', "")
        )?;
        for (contender, median) in bars {
            y += LINE;
            let colour = match (contender.library, contender.tuning) {
                (Library::Ours, _) => "#0969da",
                (_, Some(_)) => "#6e7781",
                (_, None) => "#c4cbd2",
            };
            let length = LONGEST_BAR * median / slowest;
            writeln!(
                body,
                r#"<text x="{}" y="{y}" text-anchor="end">{contender}</text>"#,
                LABELS - 8.0
            )?;
            writeln!(
                body,
                r#"<rect x="{LABELS}" y="{}" width="{length:.1}" height="14" fill="{colour}"/>"#,
                y - 12
            )?;
            writeln!(
                body,
                r#"<text x="{:.1}" y="{y}">{}</text>"#,
                LABELS + length + 6.0,
                time(median)
            )?;
        }
    }
    let height = y + LINE;
    Ok(format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{WIDTH}\" height=\"{height}\" \
         viewBox=\"0 0 {WIDTH} {height}\" font-family=\"sans-serif\" font-size=\"13\" fill=\"#1f2328\">\n\
         <rect width=\"100%\" height=\"100%\" fill=\"#fff\"/>\n{body}</svg>\n"
    ))
}
