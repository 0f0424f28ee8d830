//! The `sync-*` rows: `storage sync` from disk to a bucket, beside rclone and s5cmd.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, UNIX_EPOCH};

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use crate::clients::{ACCESS_KEY, BUCKET, Library, REGION, SECRET_KEY, Tuning};
use crate::data::{self, MIB};
use crate::goals::{Goal, Rivals};
use crate::measure::{self, Job, Sample};
use crate::plan::Case;
use crate::work::{LISTED, Layout, Objects, Tree, Work};

/// Past this many, files with the same bytes are hard links, to spare the disk.
const MAX_REAL_FILES: usize = 200_000;

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub enum SyncWork {
    First(Tree),
    /// The bucket has every file already, with its MD5 for an ETag.
    Unchanged {
        files: u64,
        has_record: bool,
    },
}

pub fn cases(scaled: impl Fn(u64) -> u64) -> Vec<Case> {
    let ours = |row, title, work| Case {
        defaults: Vec::new(),
        ..Case::new(row, "cloud", title, Work::Sync(work))
    };
    // The commands are not held to our 64 connections.
    let raced = |case, at_once: [usize; 2], times| Case {
        tuned: vec![Library::Rclone, Library::S5cmd],
        sweep: at_once.map(|at_once| Tuning { at_once, bytes: 0 }).into(),
        goals: vec![Goal::Speed(times, Rivals::All)],
        ..case
    };
    let first = SyncWork::First(Tree {
        small_files: scaled(5000),
        large_size: scaled(64 * MIB),
    });
    let unchanged = |files, has_record| SyncWork::Unchanged {
        files: scaled(files),
        has_record,
    };
    let first = ours(
        "sync-first",
        "first `sync`: 5,000 small files and 3 of 64 MiB",
        first,
    );
    let same = ours(
        "sync-same",
        "`sync` of 100,000 unchanged files",
        unchanged(100_000, true),
    );
    let million = ours(
        "sync-million",
        "the same, of 1,000,000",
        unchanged(1_000_000, true),
    );
    vec![
        raced(first, [64, 256], 1.0),
        raced(same, [64, 256], 4.0),
        ours(
            "sync-no-record",
            "the same, with no record",
            unchanged(100_000, false),
        ),
        Case {
            repeats: 1,
            ..million
        },
    ]
}

impl SyncWork {
    pub fn files(self) -> Objects {
        match self {
            Self::First(tree) => tree.objects(),
            Self::Unchanged { files, .. } => Layout::Skewed.objects(files),
        }
    }

    pub fn has_record(self) -> bool {
        matches!(
            self,
            Self::Unchanged {
                has_record: true,
                ..
            }
        )
    }

    /// They are older than the server's objects, so that a rival that goes by time sends none.
    pub fn write_files(self, root: &Path) -> Result<()> {
        let (files, mut by_content) = (self.files(), HashMap::new());
        for (key, &size) in &files {
            let (path, pieces) = (
                root.join(key),
                Vec::from_iter(data::pieces(key, 0..size, MIB)),
            );
            fs::create_dir_all(path.parent().unwrap_or(root))?;
            if let Some(twin) = by_content.get(&pieces) {
                fs::hard_link(twin, path)?;
                continue;
            }
            let mut file = File::create(&path)?;
            pieces.iter().try_for_each(|piece| file.write_all(piece))?;
            file.set_modified(UNIX_EPOCH + Duration::from_secs(1_700_000_000))?;
            if files.len() > MAX_REAL_FILES {
                by_content.insert(pieces, path);
            }
        }
        ensure!(Command::new("sync").status()?.success(), "`sync` failed");
        Ok(())
    }

    pub fn measure(self, job: &Job, endpoint: &str) -> Result<Sample> {
        let folder = match self {
            Self::First(_) => &format!("{}/", Tree::FOLDER),
            Self::Unchanged { .. } => LISTED,
        };
        let (local, mut remote) = (job.folder.join(folder), format!("s3://{BUCKET}/{folder}"));
        let at_once = job
            .contender
            .tuning
            .map_or(0, |tuning| tuning.at_once)
            .to_string();
        let mut command;
        match job.contender.library {
            Library::Rclone => {
                command = measure::rclone(job, "sync", endpoint);
                command.args(["--transfers", &at_once, "--checkers", &at_once]);
                // Each of these spares it a request for every file, or a pass over the bytes.
                command.args(["--update", "--use-server-modtime", "--s3-no-head"]);
                command.args(["--s3-disable-checksum", "--s3-upload-concurrency=16"]);
                remote = format!(":s3:{BUCKET}/{folder}");
            }
            Library::S5cmd => {
                command = Command::new(&job.s5cmd);
                command
                    .env("AWS_REGION", REGION)
                    .env("AWS_ACCESS_KEY_ID", ACCESS_KEY);
                command
                    .env("AWS_SECRET_ACCESS_KEY", SECRET_KEY)
                    .env("HOME", &job.folder);
                command.args([
                    "--endpoint-url",
                    endpoint,
                    "--log=error",
                    "--numworkers",
                    &at_once,
                ]);
                command.args(["sync", "--delete", "--concurrency=16", "--part-size=5"]);
            }
            _ => {
                let cache = job.folder.join("cache");
                if !self.has_record() && cache.exists() {
                    fs::remove_dir_all(&cache)?;
                }
                command = measure::our_command(endpoint)?;
                command
                    .env("XDG_CACHE_HOME", cache)
                    .args(["sync", "--delete"]);
            }
        }
        Ok(measure::time(command.arg(local).arg(remote))?.0)
    }
}
