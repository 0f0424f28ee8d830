//! Guessing where the keys of a listing lie, from one page of them.
//!
//! Keys are read as numbers whose digits are the characters that the page suggests for each
//! position. The page's span is then a unit of distance. A bad guess costs a request, never a key.

use std::collections::BTreeSet;

use super::segment::Segment;

/// How many pages ahead the first cut is made.
pub(super) const FIRST_REACH: f64 = 16.0;
const REACH_GROWTH: f64 = 2.0;
const MAX_REACH: f64 = 1e6;
/// Cuts in two are too slow to find the keys of a skewed listing.
const MAX_CUTS: usize = 7;
/// The fewest pages that a new segment should have. Under one, as guesses tend to be low.
const MIN_PAGES: f64 = 0.5;
/// How many positions count, from the first at which the page's keys differ.
const PRECISION: usize = 6;
const SAMPLED_KEYS: usize = 128;

/// Shortens `segment`, whose last page held `keys`, and gives up to `most` segments for the rest.
pub(super) fn cut(segment: &mut Segment, prefix: &str, keys: &[&str], most: usize) -> Vec<Segment> {
    let points = points(segment, prefix, keys, most.min(MAX_CUTS)).unwrap_or_default();
    let mut reach = (segment.reach * REACH_GROWTH).min(MAX_REACH);
    let mut uppers = Vec::new();
    for point in points.into_iter().rev() {
        let is_inside = keys.last().is_some_and(|last| point.as_str() > *last)
            && segment.until.as_ref().is_none_or(|until| point < *until);
        if is_inside {
            let until = segment.until.replace(point.clone());
            uppers.push(Segment::new(Some(point), until, reach));
            reach = segment.reach;
        }
    }
    uppers
}

fn points(segment: &Segment, prefix: &str, keys: &[&str], most: usize) -> Option<Vec<String>> {
    let name = |key: &str| Some(key.strip_prefix(prefix)?.chars().collect::<Vec<char>>());
    let (first, last) = (name(keys.first()?)?, name(keys.last()?)?);
    let until = segment.until.as_deref().and_then(name);
    let before = segment.reached.as_deref().or(segment.after.as_deref());
    let sample = keys.iter().step_by(keys.len().div_ceil(SAMPLED_KEYS));
    let sample = sample.chain(keys.last()).filter_map(|key| name(key));
    let mut radix = Radix::new(sample, shared(&first, &last) + PRECISION);
    if let Some(before) = before.and_then(name) {
        radix.admit(&before, &first);
    }
    if let Some(until) = &until {
        radix.admit(until, &last);
    }

    let start = radix.digits(&last);
    let span = radix.distance(&radix.digits(&first), &start);
    let end = until.map_or_else(|| radix.greatest(), |until| radix.digits(&until));
    let pages_left = radix.distance(&start, &end) / span;
    if span <= 0.0 || pages_left.is_nan() {
        return None;
    }
    let is_bounded = segment.until.is_some();
    let distances: Vec<f64> = if pages_left > 2.0 * segment.reach {
        let nearer = |step| segment.reach / 3f64.powi(step as i32);
        (0..most).rev().map(nearer).collect()
    } else {
        // With no bound, other names may follow the greatest of this shape: look there too.
        let beyond = usize::from(!is_bounded);
        let pieces = ((pages_left / MIN_PAGES) as usize).clamp(1, most + 1 - beyond);
        let share = |piece| pages_left * piece as f64 / pieces as f64;
        (1..pieces + beyond).map(share).collect()
    };
    let point = |pages: f64| format!("{prefix}{}", radix.spell(&start, pages * span));
    Some(distances.into_iter().map(point).collect())
}

fn shared(a: &[char], b: &[char]) -> usize {
    a.iter().zip(b).take_while(|(a, b)| a == b).count()
}

/// The characters that may stand at each position, sorted.
struct Radix(Vec<Vec<char>>);

impl Radix {
    fn new(names: impl Iterator<Item = Vec<char>>, positions: usize) -> Self {
        let mut seen: Vec<BTreeSet<char>> = Vec::new();
        for name in names {
            seen.resize(seen.len().max(name.len().min(positions)), BTreeSet::new());
            for (chars, c) in seen.iter_mut().zip(name) {
                chars.insert(c);
            }
        }
        // The first characters of a random name vary like its later ones, but one page is too
        // short to show it.
        let mut following = BTreeSet::new();
        for chars in seen.iter_mut().rev() {
            let is_random = |chars: &BTreeSet<char>| {
                chars.len() > 1 && chars.iter().all(char::is_ascii_alphanumeric)
            };
            if is_random(&following) && chars.is_subset(&following) {
                chars.append(&mut following);
            }
            complete(chars);
            following = chars.clone();
        }
        Self(seen.into_iter().map(Vec::from_iter).collect())
    }

    /// Makes room for `other` at the position where it parts from `name`.
    fn admit(&mut self, other: &[char], name: &[char]) {
        let at = shared(other, name);
        if let (Some(chars), Some(&c)) = (self.0.get_mut(at), other.get(at)) {
            let mut widened: BTreeSet<char> = chars.iter().copied().chain([c]).collect();
            complete(&mut widened);
            *chars = Vec::from_iter(widened);
        }
    }

    fn digits(&self, name: &[char]) -> Vec<u128> {
        let digit = |(at, chars): (usize, &Vec<char>)| match name.get(at) {
            Some(c) => chars
                .partition_point(|known| known < c)
                .min(chars.len() - 1) as u128,
            None => 0,
        };
        self.0.iter().enumerate().map(digit).collect()
    }

    fn greatest(&self) -> Vec<u128> {
        self.0.iter().map(|chars| chars.len() as u128 - 1).collect()
    }

    fn distance(&self, from: &[u128], to: &[u128]) -> f64 {
        let places = self.0.iter().zip(from.iter().zip(to));
        places.fold(0.0, |sum, (chars, (&from, &to))| {
            sum * chars.len() as f64 + (to as f64 - from as f64)
        })
    }

    /// The name that lies `amount` after `start`, or the greatest if there is none.
    fn spell(&self, start: &[u128], amount: f64) -> String {
        let mut digits = start.to_vec();
        let mut carry = amount as u128;
        for (digit, chars) in digits.iter_mut().zip(&self.0).rev() {
            let sum = carry.saturating_add(*digit);
            (carry, *digit) = (sum / chars.len() as u128, sum % chars.len() as u128);
        }
        if carry > 0 {
            digits = self.greatest();
        }
        let spelled = digits.into_iter().zip(&self.0);
        spelled
            .map(|(digit, chars)| chars[digit as usize])
            .collect()
    }
}

/// Any digit stands for all ten, and letters that vary stand for their alphabet.
fn complete(chars: &mut BTreeSet<char>) {
    let has_digits = chars.iter().any(char::is_ascii_digit);
    let varies = chars.len() > 1;
    for (a, f, z) in [('a', 'f', 'z'), ('A', 'F', 'Z')] {
        match chars.range(a..=z).next_back() {
            Some(&greatest) if has_digits && greatest <= f => chars.extend(a..=f),
            Some(_) if varies => chars.extend(a..=z),
            _ => {}
        }
    }
    if has_digits {
        chars.extend('0'..='9');
    }
}
