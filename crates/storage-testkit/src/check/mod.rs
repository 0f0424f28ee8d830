//! `storage check`: the conformance checks, summed up for an operator.

mod promises;
mod report;

use promises::{PROMISES, Promise};
pub use report::{CheckReport, Guarantee, Verdict};
use storage_io::{Error, ErrorKind, IntoLocation, Location, Result, Storage};

use crate::conformance::{CLEANUP, is_s3};
use crate::{Outcome, Row, conformance};

/// The check that tells whether a swap works at all.
const UNQUOTED_ETAGS: &str = "s3.unquoted-etags";

const PLAIN_SWAP: &str = "swap.alone";

/// Finds out which guarantees the store at `prefix` really keeps.
///
/// It writes about 1,100 small objects and 50 MiB in a new folder under `prefix`, and removes
/// them. An error means that the location or the settings are wrong. A store that cannot be
/// reached gives a report of [`Verdict::Untested`] rows.
///
/// | guarantee | commits need it | promise |
/// |---|---|---|
/// | `read-after-write` | yes | a read gives the last write |
/// | `atomic-write` | yes | a write appears whole or not at all |
/// | `create`, `create-race`, `create-multipart` | yes | a create-only write never replaces an object |
/// | `swap`, `swap-race` | to expire the log | a swap replaces only the version that it names |
/// | `swap-multipart`, `swap-missing` | no | the same for an upload, and on a missing key |
/// | `conditional-delete` | no | a delete removes only the version that it names |
/// | `ranges` | no | a range or suffix gives exactly its bytes |
/// | `listing` | yes | a listing has every object, as soon as it is written |
/// | `listing-order` | no | listings come in key order, from any key |
/// | `metadata` | no | attributes are kept, so that a lost reply can be settled |
/// | `literal-keys` | no | a key names exactly its own object |
///
/// If a plain swap fails on S3, it is tried again with `s3.unquoted-etags=true`, and the advice
/// names that property if it helps.
pub fn check(
    storage: &Storage,
    prefix: impl IntoLocation,
) -> impl Future<Output = Result<CheckReport>> + Send + 'static {
    let (storage, prefix) = (storage.clone(), prefix.to_location());
    async move { run(&storage, &prefix?).await }
}

async fn run(storage: &Storage, prefix: &Location) -> Result<CheckReport> {
    let names: Vec<_> = PROMISES
        .iter()
        .flat_map(|promise| promise.checks)
        .copied()
        .collect();
    let report = conformance(storage, prefix)
        .only(names)
        .without_fixture()
        .try_run()
        .await?;
    let rows = report.rows();

    let wants_unquoted = swaps_only_unquoted(storage, prefix, rows).await;
    let guarantees = PROMISES.iter().map(|promise| {
        let mut guarantee = judge(promise, rows);
        if wants_unquoted && promise.sends_version && guarantee.verdict == Verdict::Broken {
            guarantee.advice = format!(
                "set `{UNQUOTED_ETAGS}=true`: swaps work on this store once the ETag is sent \
                 without quotes"
            );
        }
        guarantee
    });
    let (cleanup, tests): (Vec<_>, Vec<_>) = rows.iter().partition(|row| row.name == CLEANUP);
    Ok(CheckReport {
        rows: guarantees.collect(),
        obstacle: tests.into_iter().find_map(|row| match &row.outcome {
            Outcome::Untested(error) => Some(error.clone()),
            _ => None,
        }),
        leftover: cleanup.first().and_then(|row| leftover(row, prefix)),
    })
}

fn leftover(cleanup: &Row, prefix: &Location) -> Option<Error> {
    let error = match &cleanup.outcome {
        Outcome::Passed => return None,
        Outcome::Untested(error) => error.clone(),
        Outcome::Failed(how) => Error::new(ErrorKind::Unknown, how).not_applied(),
        Outcome::Skipped(why) => Error::new(ErrorKind::Unsupported, why),
    };
    Some(error.context(format!("a folder `storage-testkit-…` is left in {prefix}")))
}

/// Whether a swap fails as things are, and works with the property. Trying it beats guessing.
async fn swaps_only_unquoted(storage: &Storage, prefix: &Location, rows: &[Row]) -> bool {
    let has_failed =
        |row: &Row| row.name == PLAIN_SWAP && matches!(row.outcome, Outcome::Failed(_));
    if !is_s3(prefix) || !rows.iter().any(has_failed) {
        return false;
    }
    let setting = [(UNQUOTED_ETAGS, "true")];
    match storage
        .to_builder()
        .scope(prefix.to_string(), setting)
        .build()
    {
        Ok(unquoted) => conformance(&unquoted, prefix)
            .only([PLAIN_SWAP])
            .await
            .passed(),
        Err(_) => false,
    }
}

/// One failed check breaks a promise, whatever became of its other checks.
fn judge(promise: &Promise, rows: &[Row]) -> Guarantee {
    let own: Vec<&Row> = rows
        .iter()
        .filter(|row| promise.checks.contains(&row.name))
        .collect();
    let (mut failed, mut untested, mut skipped) = (None, None, None);
    for row in &own {
        match &row.outcome {
            Outcome::Passed => {}
            Outcome::Failed(how) => failed = failed.or(Some((row.name, how))),
            Outcome::Untested(error) => untested = untested.or(Some(error)),
            Outcome::Skipped(why) if row.name == promise.checks[0] => skipped = Some(why),
            Outcome::Skipped(_) => {}
        }
    }
    let (verdict, detail, advice) = match (failed, untested, skipped) {
        (Some((check, how)), ..) => (
            Verdict::Broken,
            format!("{how} (check `{check}`)"),
            promise.if_broken,
        ),
        (_, _, Some(why)) => (Verdict::NotClaimed, why.clone(), promise.if_not_claimed),
        (_, Some(error), _) => (Verdict::Untested, error.to_string(), error.advice()),
        (None, None, None) => {
            let notes: Vec<_> = own.iter().filter_map(|row| row.note.as_deref()).collect();
            (Verdict::Kept, notes.join("; "), "")
        }
    };
    Guarantee {
        name: promise.name,
        promise: promise.text,
        verdict,
        needed_by_commits: promise.needed_by_commits,
        detail,
        advice: advice.to_owned(),
    }
}
