//! The jobs that are timed: what each starts from, and what it must leave.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::data::{KIB, MIB};
use crate::scan::Scan;
use crate::sync::SyncWork;

pub const LARGE: &str = "in/large";
pub const LARGE_OUT: &str = "out/large";
pub const LISTED: &str = "in/table/";
pub const SMALL: u64 = 4 * KIB;

/// How many objects the small reads go round.
const SMALL_OBJECTS: u64 = 1000;

/// Keys and their sizes.
pub type Objects = BTreeMap<String, u64>;

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub enum Work {
    ReadWhole {
        size: u64,
    },
    ReadStream {
        size: u64,
    },
    /// From a stream of unknown length.
    Write {
        size: u64,
    },
    List {
        layout: Layout,
        keys: u64,
    },
    /// By `storage ls -r`. The peers only make their library's call.
    ListCommand {
        layout: Layout,
        keys: u64,
    },
    DeletePrefix {
        keys: u64,
    },
    /// Five columns of twenty, from each row group.
    Ranges {
        row_groups: u64,
    },
    SmallReads {
        count: u64,
        at_once: usize,
    },
    SmallWrites {
        count: u64,
        at_once: usize,
    },
    Upload(Tree),
    Download(Tree),
    Sync(SyncWork),
    Scan(Scan),
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub enum Layout {
    /// 365 daily partitions, of which the n-th largest has 1/n of the largest's files.
    Skewed,
    /// 300 numbered partitions, skewed in the same way, of files named by a UUID.
    Partitions,
    Random,
    Numbered,
}

/// Small files of 1 to 32 KiB in 50 folders, and three large ones.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Tree {
    pub small_files: u64,
    pub large_size: u64,
}

impl Work {
    /// What the store holds beforehand.
    pub fn inputs(self) -> Objects {
        match self {
            Self::ReadWhole { size } | Self::ReadStream { size } => [(LARGE.into(), size)].into(),
            Self::List { layout, keys } | Self::ListCommand { layout, keys } => {
                layout.objects(keys)
            }
            Self::DeletePrefix { keys } => {
                let doomed = Layout::Skewed.objects(keys);
                doomed
                    .into_iter()
                    .chain(self.outputs().into_iter().flatten())
                    .collect()
            }
            Self::Ranges { row_groups } => [(LARGE.into(), column_chunks(row_groups).1)].into(),
            Self::SmallReads { count, .. } => (0..count.min(SMALL_OBJECTS))
                .map(|n| (small_in(n), SMALL))
                .collect(),
            Self::Download(tree) => tree.objects(),
            Self::Sync(SyncWork::First(_)) => Objects::new(),
            Self::Sync(unchanged) => unchanged.files(),
            Self::Write { .. } | Self::SmallWrites { .. } | Self::Upload(_) | Self::Scan(_) => {
                Objects::new()
            }
        }
    }

    /// What the store must hold afterwards, if the work changes it.
    pub fn outputs(self) -> Option<Objects> {
        match self {
            Self::Write { size } => Some([(LARGE_OUT.into(), size)].into()),
            Self::SmallWrites { count, .. } => {
                Some((0..count).map(|n| (small_out(n), SMALL)).collect())
            }
            Self::DeletePrefix { .. } => Some([("in/table2/neighbour".into(), 1)].into()),
            Self::Upload(tree) | Self::Sync(SyncWork::First(tree)) => Some(tree.objects()),
            _ => None,
        }
    }
}

pub fn small_in(n: u64) -> String {
    format!("in/small/{:04}", n % SMALL_OBJECTS)
}

pub fn small_out(n: u64) -> String {
    format!("out/small/{n:06}")
}

impl Layout {
    pub fn objects(self, keys: u64) -> Objects {
        let mut rng = fastrand::Rng::with_seed(2);
        let count = if matches!(self, Self::Partitions) {
            300
        } else {
            365
        };
        let mut partitions: Vec<u32> = (0..count).collect();
        rng.shuffle(&mut partitions);
        let skewed = |share: f64| partitions[f64::from(count + 1).powf(share) as usize - 1];
        let name = |n| match self {
            Self::Skewed => {
                let day = skewed(rng.f64());
                let (month, day) = (day / 31 + 1, day % 31 + 1);
                format!("day=2025-{month:02}-{day:02}/{:032x}.parquet", rng.u128(..))
            }
            Self::Partitions => {
                let partition = skewed(rng.f64());
                let mut uuid = format!("{:032x}", rng.u128(..));
                [20, 16, 12, 8]
                    .into_iter()
                    .for_each(|at| uuid.insert(at, '-'));
                format!("part={partition:03}/{uuid}.parquet")
            }
            Self::Random => format!("{:032x}.parquet", rng.u128(..)),
            Self::Numbered => format!("part-{n:08}.parquet"),
        };
        (0..keys)
            .map(name)
            .map(|name| (format!("{LISTED}{name}"), 1))
            .collect()
    }
}

impl Tree {
    pub const FOLDER: &str = "tree";

    pub fn objects(self) -> Objects {
        let mut rng = fastrand::Rng::with_seed(3);
        let small = (0..self.small_files)
            .map(|n| (format!("{:02}/{n:05}", n % 50), rng.u64(KIB..=32 * KIB)));
        let large = [0, 25, 49].map(|folder| (format!("{folder:02}/large"), self.large_size));
        let files = small.chain(large);
        files
            .map(|(name, size)| (format!("{}/{name}", Self::FOLDER), size))
            .collect()
    }
}

/// The ranges that a scan wants from a columnar file, and the file's size.
pub fn column_chunks(row_groups: u64) -> (Vec<Range<u64>>, u64) {
    const WIDTHS_KIB: [u64; 20] = [
        400, 60, 20, 900, 150, 30, 250, 1400, 80, 40, 120, 600, 20, 50, 300, 100, 30, 200, 70, 90,
    ];
    const WANTED: [usize; 5] = [0, 1, 4, 10, 14];
    let mut rng = fastrand::Rng::with_seed(4);
    let (mut ranges, mut offset) = (Vec::new(), 4);
    for _ in 0..row_groups {
        for (column, width) in WIDTHS_KIB.into_iter().enumerate() {
            let end = offset + width * KIB * rng.u64(750..1250) / 1000;
            if WANTED.contains(&column) {
                ranges.push(offset..end);
            }
            offset = end;
        }
    }
    (ranges, offset + MIB / 16)
}
