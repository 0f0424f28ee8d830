//! The `scan-*` rows: DataFusion on our adapter and on `object_store`, in a program of its own.

use std::path::Path;
use std::process::Command;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::clients::{Library, s3_properties};
use crate::goals::{Goal, Rivals};
use crate::measure::{Job, Sample, time};
use crate::plan::Case;
use crate::work::Work;

/// The folder that the server shows.
pub const BUCKET_FOLDER: &str = "bucket";

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Scan {
    files: u64,
    rows_per_file: u64,
    /// Whether ours has a cache, which starts empty.
    has_cache: bool,
    /// Of one session. The last is timed.
    scans: u32,
}

pub fn cases(scaled: impl Fn(u64) -> u64) -> Vec<Case> {
    let mut cases = Vec::new();
    for (size, table, files, rows_per_file) in [
        ("large", "4 files of 48 MiB", 4, scaled(3 << 19)),
        ("small", "200 files of 128 KiB", scaled(200), 4096),
    ] {
        for (row, state, has_cache, scans, times) in [
            ("", "cold", false, 1, 1.5),
            ("-cache", "cold, with an empty cache", true, 1, 1.5),
            ("-again", "again, from the cache", true, 2, 10.0),
        ] {
            let work = Work::Scan(Scan {
                files,
                rows_per_file,
                has_cache,
                scans,
            });
            let title = format!("DataFusion scans {table}, {state}");
            cases.push(Case {
                defaults: vec![Library::ObjectStore],
                goals: vec![Goal::Speed(times, Rivals::Only(Library::ObjectStore))],
                ..Case::new(&format!("scan-{size}{row}"), "cloud", &title, work)
            });
        }
    }
    cases
}

impl Scan {
    pub fn write_files(self, program: &Path, root: &Path) -> Result<()> {
        let mut command = Command::new(program);
        command.arg("write").arg(root.join(BUCKET_FOLDER).join("t"));
        command.args([self.files, self.rows_per_file].map(|count| count.to_string()));
        time(&mut command).map(drop)
    }

    pub fn measure(self, job: &Job, endpoint: &str) -> Result<Sample> {
        let mut command = Command::new(&job.scan);
        command.arg(job.contender.to_string());
        command.arg(self.scans.to_string());
        command.arg((self.files * self.rows_per_file).to_string());
        command.args(s3_properties(endpoint).map(|(key, value)| format!("{key}={value}")));
        let cache = tempfile::tempdir_in(&job.folder)?;
        if self.has_cache {
            command.arg(format!("cache.dir={}", cache.path().display()));
            command.arg("cache.immutable=**/*.parquet");
        }
        Ok(serde_json::from_slice(&time(&mut command)?.1)?)
    }
}
