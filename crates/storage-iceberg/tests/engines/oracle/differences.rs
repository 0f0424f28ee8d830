//! Where we part from Java, and why.

use iceberg::spec::FormatVersion;

use super::Place::{self, *};
use super::operation::Kind::{self, *};
use super::{Head, Race, Verdicts};

struct Known {
    difference: Difference,
    firsts: &'static [Kind],
    seconds: &'static [Kind],
    places: &'static [Place],
    /// How many of those races show it, in formats 2 and 3.
    races: [usize; 2],
    reason: &'static str,
}

const KNOWN: &[Known] = &[
    Known {
        difference: Difference::OnlyWeConflict,
        firsts: &[Overwrite, Replace, Rewrite],
        seconds: &[PartitionWideDelete],
        places: &[SamePartition],
        races: [6, 0],
        reason: "Spark tells Java which data files its position deletes are for. We have only the \
                 delete file, and one that names no data file may be for any in its partition.",
    },
    Known {
        difference: Difference::WeAddNoSnapshot,
        firsts: &[
            Overwrite,
            OverwritePartitions,
            Replace,
            DeleteFiles,
            DeleteExistingFiles,
            DeleteMatching,
            Rewrite,
        ],
        seconds: &[DeleteFiles, DeleteMatching],
        places: &[SameFile, SameFileWithDeletes, SamePartition],
        races: [22, 22],
        reason: "The files are gone already. Java records an empty delete, and we record nothing.",
    },
    Known {
        difference: Difference::OnlyJavaKeeps("Positions"),
        firsts: Kind::ALL,
        seconds: Kind::ALL,
        places: &[SameFile, SameFileWithDeletes],
        races: [73, 0],
        reason: "With a data file, we remove the position delete files that are for it alone. Java \
                 does so only with deletion vectors, and leaves these to reach nothing.",
    },
    Known {
        difference: Difference::OnlyWeKeep("Equality"),
        firsts: &[EqualityDelete, EqualityUpdate],
        seconds: &[DeleteMatching],
        places: &[SameFile, SameFileWithDeletes],
        races: [4, 4],
        reason: "Java removes equality deletes whose statistics all match the filter. We remove them \
                 with their whole partition, or once no data is older. They reach no row either way.",
    },
];

#[derive(Debug, PartialEq)]
enum Difference {
    OnlyWeConflict,
    OnlyJavaConflicts,
    WeAddNoSnapshot,
    Operation,
    /// A file of this content is live, with its sequence number, in one table alone.
    OnlyJavaKeeps(&'static str),
    OnlyWeKeep(&'static str),
    Totals,
}

fn differences(java: Option<&Head>, ours: Option<&Head>) -> Vec<Difference> {
    let (java, ours) = match (java, ours) {
        (None, None) => return Vec::new(),
        (Some(_), None) => return vec![Difference::OnlyWeConflict],
        (None, Some(_)) => return vec![Difference::OnlyJavaConflicts],
        (Some(java), Some(ours)) => (java, ours),
    };
    let mut found = Vec::new();
    match ours.operation {
        None => found.push(Difference::WeAddNoSnapshot),
        _ if ours.operation != java.operation => found.push(Difference::Operation),
        _ => {}
    }
    for content in ["Data", "Positions", "Vector", "Equality"] {
        let has_more = |one: &Head, other: &Head| {
            let mut files = one.files.iter().filter(|(path, _)| path.contains(content));
            files.any(|(path, number)| other.files.get(path) != Some(number))
        };
        found.extend(has_more(java, ours).then_some(Difference::OnlyJavaKeeps(content)));
        found.extend(has_more(ours, java).then_some(Difference::OnlyWeKeep(content)));
    }
    // Where the delete files differ, so must the totals that count them.
    let of_data = ["total-data-files", "total-records"];
    if of_data
        .iter()
        .any(|n| java.totals.get(*n) != ours.totals.get(*n))
        || java.files == ours.files && java.totals != ours.totals
    {
        found.push(Difference::Totals);
    }
    found
}

impl Known {
    fn covers(&self, race: &Race, difference: &Difference) -> bool {
        self.difference == *difference
            && self.firsts.contains(&race.first)
            && self.seconds.contains(&race.second)
            && self.places.contains(&race.place)
    }
}

/// Fails on a difference that is not listed, and on one that has spread or vanished.
pub(super) fn check(version: FormatVersion, verdicts: &[Verdicts]) {
    let (mut seen, mut wrong) = ([0; KNOWN.len()], Vec::new());
    for Verdicts { race, java, ours } in verdicts {
        for difference in differences(java.as_ref(), ours.as_ref()) {
            match KNOWN.iter().position(|it| it.covers(race, &difference)) {
                Some(known) => seen[known] += 1,
                None => wrong.push(format!(
                    "{difference:?} in {race:?}\n  Java: {java:?}\n  ours: {ours:?}"
                )),
            }
        }
    }
    for (known, seen) in KNOWN.iter().zip(seen) {
        let (listed, reason) = (known.races[version as usize - 2], known.reason);
        if seen != listed {
            wrong.push(format!("in {seen} races, and not {listed}: {reason}"));
        }
    }
    let count = verdicts.len();
    assert!(wrong.is_empty(), "of {count} races:\n{}", wrong.join("\n"));
}
