//! A progress bar, on a terminal only.

use std::io::IsTerminal;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::output::Output;

const SIZED: &str = "{wide_bar} {bytes}/{total_bytes} {bytes_per_sec} {eta} left {msg}";
const UNSIZED: &str = "{spinner} {bytes} {bytes_per_sec} {msg}";
const DELETED: &str = "{spinner} {human_pos} deleted";

/// Counts bytes towards a total.
pub(crate) fn sized(output: &Output, total: u64) -> ProgressBar {
    let bar = start(output, SIZED);
    bar.set_length(total);
    bar
}

/// Counts bytes, with no end in sight.
pub(crate) fn open_ended(output: &Output) -> ProgressBar {
    start(output, UNSIZED)
}

/// Until this, an open-ended bar shows no share of its total, which may still grow.
pub(crate) fn total_is_final(bar: &ProgressBar) {
    bar.set_style(style(SIZED));
    bar.force_draw();
}

/// Counts deleted objects.
pub(crate) fn deletions(output: &Output) -> ProgressBar {
    start(output, DELETED)
}

/// Counts rows towards a total that is set later.
#[cfg(feature = "iceberg")]
pub(crate) fn rows(output: &Output) -> ProgressBar {
    start(output, "{wide_bar} {human_pos}/{human_len} rows {eta} left")
}

fn start(output: &Output, template: &str) -> ProgressBar {
    if output.is_json() || !std::io::stderr().is_terminal() {
        return ProgressBar::hidden();
    }
    let bar = ProgressBar::no_length()
        .with_style(style(template))
        .with_finish(ProgressFinish::AndClear);
    bar.enable_steady_tick(Duration::from_millis(100));
    output.share_with(bar.clone());
    bar
}

fn style(template: &str) -> ProgressStyle {
    ProgressStyle::with_template(template).expect("the templates are well formed")
}
