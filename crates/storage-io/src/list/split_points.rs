//! Guessing where the keys of a listing lie, from one page of them.
//!
//! The page's span is a unit of distance. The rest of its last folder is measured apart from the
//! folders after it, since partitions differ in size. A bad guess costs a request, never a key.

use super::radix::{Radix, shared};
use super::segment::Segment;

/// The pages between two points. Under one where the guess is good, so that one request will do.
const STEP: f64 = 0.8;
const STEP_OVER_FOLDERS: f64 = 1.2;
/// The shares of a page that show how dense its last folder is, and how dense the others are.
const SHARE_FOR_FOLDER: f64 = 0.05;
const SHARE_FOR_OTHERS: f64 = 0.3;
/// How many positions count, from the first at which the page's keys differ.
const PRECISION: usize = 6;
const SAMPLED_KEYS: usize = 128;

/// Keys about a page apart that follow `keys`, the page that `segment` has just had. It looks no
/// further than `most` of them.
pub(super) fn guess(segment: &Segment, prefix: &str, keys: &[&str], most: usize) -> Vec<String> {
    let Some(last) = keys.last() else {
        return Vec::new();
    };
    let whole_page = || Ruler::new(segment, prefix, keys);
    let Some((parent, _)) = last
        .rsplit_once('/')
        .filter(|(parent, _)| parent.len() >= prefix.len())
    else {
        return whole_page().map_or_else(Vec::new, |ruler| ruler.points(STEP, most, true));
    };
    // `0` follows `/`.
    let (folder, past_folder) = (format!("{parent}/"), format!("{parent}0"));
    let (others, inside) = keys.split_at(keys.partition_point(|key| !key.starts_with(&folder)));
    let share = inside.len() as f64 / keys.len() as f64;

    let mut points = Vec::new();
    if let Some(mut ruler) =
        Ruler::new(segment, &folder, inside).filter(|_| share >= SHARE_FOR_FOLDER)
    {
        ruler.page /= share;
        // The folders before it show where such names end.
        let end = others.iter().filter_map(|key| key.rsplit('/').next()).max();
        ruler.end = ruler.end.or(end.map(|name| name.chars().collect()));
        points = ruler.points(STEP, most, false);
        points.extend((ruler.pages_left() > 0.5).then(|| past_folder.clone()));
    }
    let beyond = if 1.0 - share >= SHARE_FOR_OTHERS {
        whole_page().map(|ruler| ruler.points(STEP_OVER_FOLDERS, most, true))
    } else if segment.until.is_some() || segment.points.last() > Some(&past_folder) {
        Some(segment.points.clone())
    } else {
        let by_folders = Ruler::new(segment, prefix, &[&folder]);
        by_folders.map(|ruler| Ruler { page: 1.0, ..ruler }.points(1.0, most, false))
    };
    points.extend(
        beyond
            .into_iter()
            .flatten()
            .filter(|point| *point > past_folder),
    );
    points
}

/// Measures the names under `prefix`, from the last of some keys on.
struct Ruler<'a> {
    prefix: &'a str,
    radix: Radix,
    start: Vec<u128>,
    end: Option<Vec<char>>,
    /// The distance that a page covers.
    page: f64,
}

impl<'a> Ruler<'a> {
    fn new(segment: &Segment, prefix: &'a str, keys: &[&str]) -> Option<Self> {
        let name = |key: &str| Some(key.strip_prefix(prefix)?.chars().collect::<Vec<char>>());
        let (first, last) = (name(keys.first()?)?, name(keys.last()?)?);
        let end = segment.until.as_deref().and_then(name);
        let before = segment.reached.as_deref().or(segment.after.as_deref());
        let sample = keys.iter().step_by(keys.len().div_ceil(SAMPLED_KEYS));
        let sample = sample.chain(keys.last()).filter_map(|key| name(key));
        let mut radix = Radix::new(sample, shared(&first, &last) + PRECISION);
        if let Some(before) = before.and_then(name) {
            radix.admit(&before, &first);
        }
        if let Some(end) = &end {
            radix.admit(end, &last);
        }
        radix.fit_date(&last);
        let start = radix.digits(&last);
        let page = radix.distance(&radix.digits(&first), &start);
        Some(Self {
            prefix,
            radix,
            start,
            end,
            page,
        })
    }

    fn pages_left(&self) -> f64 {
        let end = self.end.as_ref().map(|end| self.radix.digits(end));
        let end = end.unwrap_or_else(|| self.radix.greatest());
        self.radix.distance(&self.start, &end) / self.page
    }

    /// With `may_go_on` and no end, other names may follow the greatest of this shape, so that is
    /// a point too.
    fn points(&self, step: f64, most: usize, may_go_on: bool) -> Vec<String> {
        let pages = self.pages_left();
        if self.page <= 0.0 || !pages.is_finite() {
            return Vec::new();
        }
        let pieces = (pages / step).ceil().max(1.0);
        let count = pieces as usize - usize::from(!may_go_on || self.end.is_some());
        let point = |n| {
            let distance = n as f64 / pieces * pages * self.page;
            format!("{}{}", self.prefix, self.radix.spell(&self.start, distance))
        };
        (1..=count.min(most)).map(point).collect()
    }
}
