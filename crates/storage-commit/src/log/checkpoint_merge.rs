//! When the sections of checkpoints are merged, which trades bytes written for reads at open.

use super::checkpoint_manifest::{Manifest, Section, total_length};

/// The most sections of changes in a checkpoint, and so the most reads that they cost.
const MAX_SECTIONS: usize = 6;

/// Whether to write the whole state, rather than add `new_bytes` of changes to `previous`.
///
/// Changes may grow to a quarter of the base, and the state may shrink by a quarter. So a reader
/// loads at most 5/3 of the state, and each byte of change pays for a few bytes of base.
pub(super) fn needs_base(previous: &Manifest, new_bytes: u64, weight: u64) -> bool {
    total_length(&previous.changes).saturating_add(new_bytes) > previous.base.length / 4
        || weight < previous.base_weight - previous.base_weight / 4
}

/// How many of `sections` stay as they are when `new_bytes` go on top. The rest are merged with
/// those, so that sizes fall by a steady ratio from the oldest section to the newest.
pub(super) fn kept(sections: &[Section], new_bytes: u64) -> usize {
    let spread = total_length(sections) as f64 / new_bytes.max(1) as f64;
    let ratio = spread.powf(1.0 / MAX_SECTIONS as f64).max(2.0);
    let (mut kept, mut merged) = (sections.len(), new_bytes as f64);
    while let Some(top) = sections[..kept].last().map(|section| section.length as f64)
        && (kept >= MAX_SECTIONS || top < ratio * merged)
    {
        merged += top;
        kept -= 1;
    }
    kept
}

/// Like [`kept`], but a section with a quarter of the window is never merged again, so that it
/// can one day be dropped whole.
pub(super) fn kept_receipts(sections: &[Section], new_bytes: u64, window: u64) -> usize {
    let last_full = sections
        .iter()
        .rposition(|section| section.commits >= window / 4);
    let full = last_full.map_or(0, |index| index + 1);
    full + kept(&sections[full..], new_bytes)
}

/// Drops the oldest sections of receipts that the window does not need.
pub(super) fn trim_receipts(sections: &mut Vec<Section>, window: u64) {
    let mut commits = 0u64;
    let oldest_needed = sections.iter().rposition(|section| {
        commits = commits.saturating_add(section.commits);
        commits >= window
    });
    sections.drain(..oldest_needed.unwrap_or(0));
}
