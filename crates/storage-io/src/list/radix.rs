//! Names read as numbers, whose digits are the characters that a sample suggests for each position.

use std::collections::BTreeSet;

/// The characters that may stand at each position, sorted.
pub(super) struct Radix(Vec<Vec<char>>);

impl Radix {
    pub(super) fn new(names: impl Iterator<Item = Vec<char>>, positions: usize) -> Self {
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
    pub(super) fn admit(&mut self, other: &[char], name: &[char]) {
        let at = shared(other, name);
        if let (Some(chars), Some(&c)) = (self.0.get_mut(at), other.get(at)) {
            let mut widened: BTreeSet<char> = chars.iter().copied().chain([c]).collect();
            complete(&mut widened);
            *chars = Vec::from_iter(widened);
        }
    }

    /// Leaves out most of the months and days that no date has, if `name` holds one.
    pub(super) fn fit_date(&mut self, name: &[char]) {
        let mut at = 0;
        let runs = name.chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
        let runs = runs.map(|run| {
            at += run.len();
            (at - run.len(), run)
        });
        let numbers: Vec<_> = runs.filter(|(_, run)| run[0].is_ascii_digit()).collect();
        for three in numbers.windows(3) {
            if let [
                (_, ['1' | '2', _, _, _]),
                (month, ['0' | '1', _]),
                (day, ['0'..='3', _]),
            ] = three
            {
                for (at, greatest) in [(*month, '1'), (*day, '3')] {
                    if let Some(chars) = self.0.get_mut(at) {
                        *chars = Vec::from_iter('0'..=greatest);
                    }
                }
            }
        }
    }

    pub(super) fn digits(&self, name: &[char]) -> Vec<u128> {
        let digit = |(at, chars): (usize, &Vec<char>)| match name.get(at) {
            Some(c) => chars
                .partition_point(|known| known < c)
                .min(chars.len() - 1) as u128,
            None => 0,
        };
        self.0.iter().enumerate().map(digit).collect()
    }

    pub(super) fn greatest(&self) -> Vec<u128> {
        self.0.iter().map(|chars| chars.len() as u128 - 1).collect()
    }

    pub(super) fn distance(&self, from: &[u128], to: &[u128]) -> f64 {
        let places = self.0.iter().zip(from.iter().zip(to));
        places.fold(0.0, |sum, (chars, (&from, &to))| {
            sum * chars.len() as f64 + (to as f64 - from as f64)
        })
    }

    /// The name that lies `amount` after `start`, or the greatest if there is none.
    pub(super) fn spell(&self, start: &[u128], amount: f64) -> String {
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

pub(super) fn shared(a: &[char], b: &[char]) -> usize {
    a.iter().zip(b).take_while(|(a, b)| a == b).count()
}
