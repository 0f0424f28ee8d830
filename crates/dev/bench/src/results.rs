//! What was measured. A run replaces the cases that it covers, and keeps the others.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use crate::clients::{Contender, Library};
use crate::measure::Sample;

const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
pub struct Results {
    format: u32,
    pub scale: f64,
    /// By the case's id.
    pub cases: BTreeMap<String, Outcome>,
}

#[derive(Serialize, Deserialize)]
pub struct Outcome {
    pub machine: String,
    pub entries: Vec<Entry>,
    /// Each setting that was tried, and its seconds.
    pub sweep: BTreeMap<String, f64>,
    /// Ours on the same link without its stragglers.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub calm: Option<Entry>,
}

#[derive(Serialize, Deserialize)]
pub struct Entry {
    pub contender: Contender,
    pub samples: Vec<Sample>,
}

impl Results {
    pub fn load(path: &Path, scale: f64) -> Result<Self> {
        let results: Self = match std::fs::read(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                return Ok(Self {
                    format: FORMAT,
                    scale,
                    cases: BTreeMap::new(),
                });
            }
            read => serde_json::from_slice(&read?).with_context(|| format!("reading {path:?}"))?,
        };
        let fits = results.format == FORMAT && results.scale == scale;
        ensure!(
            fits,
            "{path:?} is of another format or scale; remove it, or give another --out"
        );
        Ok(results)
    }

    pub fn save(&self, path: &Path) -> Result<()> {
        Ok(std::fs::write(path, serde_json::to_string(self)? + "\n")?)
    }
}

impl Outcome {
    pub fn ours(&self) -> Option<&Entry> {
        self.entries
            .iter()
            .find(|entry| entry.contender.library == Library::Ours)
    }
}

impl Entry {
    pub fn new(contender: Contender) -> Self {
        let samples = Vec::new();
        Self { contender, samples }
    }

    pub fn sorted(&self, figure: impl Fn(&Sample) -> Option<f64>) -> Vec<f64> {
        let mut values: Vec<_> = self.samples.iter().filter_map(figure).collect();
        values.sort_by(f64::total_cmp);
        values
    }

    pub fn median(&self, figure: impl Fn(&Sample) -> Option<f64>) -> Option<f64> {
        let values = self.sorted(figure);
        let lower = values.get(values.len().checked_sub(1)? / 2)?;
        Some((lower + values[values.len() / 2]) / 2.0)
    }
}

pub fn seconds(sample: &Sample) -> Option<f64> {
    Some(sample.seconds)
}

pub fn p99(sample: &Sample) -> Option<f64> {
    sample.p99_seconds
}

pub fn requests(sample: &Sample) -> Option<f64> {
    sample.requests.map(|count| count as f64)
}

/// In both directions.
pub fn bytes_moved(sample: &Sample) -> Option<f64> {
    Some((sample.bytes_sent? + sample.bytes_received?) as f64)
}

pub fn bytes_sent(sample: &Sample) -> Option<f64> {
    sample.bytes_sent.map(|count| count as f64)
}
