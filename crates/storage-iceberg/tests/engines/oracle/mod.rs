//! Iceberg Java decides each race of two operations, and we must decide it the same way.
//!
//! Both operations are planned on one snapshot, and the first commits. The second then conflicts,
//! or leaves a snapshot. `differences` lists where we part from Java, and why.

mod differences;
mod operation;
mod ours;

use std::collections::BTreeMap;

use iceberg::spec::FormatVersion;
use serde::Deserialize;
use serde_json::json;

use self::operation::{FAR, Kind, NEIGHBOUR, Operation, PLAIN, Rows, WITH_DELETES, history};
use self::ours::Start;
use crate::python;

/// Where the second operation works, as seen from the first.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Place {
    SameFile,
    SameFileWithDeletes,
    SamePartition,
    OtherPartition,
}

/// The first operation's rows, and for each place the second's.
const PLACES: [(Rows, &[(Place, Rows)]); 2] = [
    (
        PLAIN,
        &[
            (Place::SameFile, PLAIN),
            (Place::SamePartition, NEIGHBOUR),
            (Place::OtherPartition, FAR),
        ],
    ),
    (WITH_DELETES, &[(Place::SameFileWithDeletes, WITH_DELETES)]),
];

#[derive(Debug, Clone, Copy)]
struct Race {
    first: Kind,
    second: Kind,
    place: Place,
    is_serializable: bool,
}

/// The head of the table after a commit. A conflict is `None`.
#[derive(Debug, PartialEq, Eq, Deserialize)]
struct Head {
    /// `None` if the commit added no snapshot.
    operation: Option<String>,
    totals: BTreeMap<String, String>,
    /// The live data and delete files, with their data sequence numbers.
    files: BTreeMap<String, i64>,
}

struct Verdicts {
    race: Race,
    java: Option<Head>,
    ours: Option<Head>,
}

async fn judge(version: FormatVersion) {
    let kinds = || Kind::ALL.iter().copied().filter(|kind| kind.fits(version));
    let mut start = Start::new(version).await;
    let mut verdicts = Vec::new();
    for (first, (rows, places)) in kinds().flat_map(|kind| PLACES.map(|at| (kind, at))) {
        let (mut races, mut seconds) = (Vec::new(), Vec::new());
        for (second, &(place, rows)) in kinds().flat_map(|k| places.iter().map(move |p| (k, p))) {
            let levels = [Some(true), second.has_isolation().then_some(false)];
            for is_serializable in levels.into_iter().flatten() {
                races.push(Race {
                    first,
                    second,
                    place,
                    is_serializable,
                });
                let operation = Operation::new("second", version, second, rows, is_serializable);
                seconds.push(operation);
            }
        }
        let first = Operation::new("first", version, first, rows, true);
        let question = json!({
            "version": version,
            "history": history(version),
            "first": first,
            "seconds": seconds,
        });
        let java: Vec<Option<Head>> = python::run("java_outcomes", question);
        assert_eq!(java.len(), races.len());
        let after_first = start.after(&first).await;
        for ((race, second), java) in races.into_iter().zip(seconds).zip(java) {
            let ours = start.outcome(&after_first, &second, race).await;
            verdicts.push(Verdicts { race, java, ours });
        }
    }
    differences::check(version, &verdicts);
}

#[tokio::test]
async fn races_in_format_2() {
    judge(FormatVersion::V2).await;
}

#[tokio::test]
async fn races_in_format_3() {
    judge(FormatVersion::V3).await;
}
