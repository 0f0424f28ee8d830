//! `table commit`, `log`, `files`, `expire` and `settle`.

use futures::TryStreamExt;
use serde_json::json;
use storage_bundle::commit::{
    CommitError, CommitStatus, Committed, DataFile, Isolation, PendingCommit, Table, Transaction,
};
use storage_bundle::{ErrorClass, Location, Storage};

use super::Outcome;
use crate::args::{self, TableCommit};
use crate::failure::Failure;
use crate::locate::locate;
use crate::output::Output;

pub(super) async fn run(storage: &Storage, command: args::Table, output: &Output) -> Outcome {
    match command {
        args::Table::Commit(change) => commit(storage, change, output).await,
        args::Table::Log { url } => log(storage, &url, output).await,
        args::Table::Files { version, url } => files(storage, &url, version, output).await,
        args::Table::Expire { retain_last, url } => {
            expire(storage, &url, retain_last, output).await
        }
        args::Table::Settle { url, id } => settle(storage, &url, &id, output).await,
    }
}

async fn commit(storage: &Storage, change: TableCommit, output: &Output) -> Outcome {
    let at = locate(&change.url)?;
    let table = Table::open(storage, &at).await?;
    let transaction = match (change.remove.is_empty(), change.add.is_empty()) {
        (true, true) => Transaction::blind(),
        (true, false) => Transaction::blind().append(change.add),
        (false, true) => table.transaction().delete_files(change.remove),
        (false, false) => table.transaction().replace(change.remove, change.add),
    };
    // The command reads no rows, so what others add meanwhile cannot matter to it.
    let mut transaction = transaction.isolation(Isolation::Snapshot);
    if let Some(key) = change.key {
        transaction = transaction.key(key);
    }
    let result = table.commit(transaction).await;
    let committed = result.map_err(|error| commit_failure(&at, &error))?;
    output.outcome(&row(&committed), in_words(&committed));
    table.log().flush().await;
    Ok(())
}

fn row(committed: &Committed) -> serde_json::Value {
    let id = committed.id.to_string();
    json!({"version": committed.version, "id": id, "repeated": committed.repeated})
}

fn in_words(committed: &Committed) -> String {
    let already = if committed.repeated { "already " } else { "" };
    format!("{already}committed as version {}", committed.version)
}

fn commit_failure(at: &Location, error: &CommitError) -> Failure {
    let failure = match error.storage_error() {
        Some(cause) => Failure::from(cause.clone()).saying(error),
        None => Failure::new("conflict", ErrorClass::Precondition, error)
            .advising("nothing was committed; see `storage table files`, and decide again"),
    };
    let failure = failure.during("commit", at);
    match error {
        CommitError::Unknown(outcome) => unsettled(failure, at, &outcome.pending),
        _ => failure,
    }
}

fn unsettled(failure: Failure, at: &Location, pending: &PendingCommit) -> Failure {
    let arguments = ["table", "settle", &at.to_string(), &pending.to_string()].map(str::to_owned);
    failure.unsettled(pending, arguments.into())
}

async fn log(storage: &Storage, url: &str, output: &Output) -> Outcome {
    let table = Table::open_existing(storage, locate(url)?).await?;
    let mut commits = table.log().commits(..);
    while output.is_open()
        && let Some(commit) = commits.try_next().await?
    {
        let changes = || commit.changes.iter();
        let added: Vec<_> = changes()
            .flat_map(|c| &c.added)
            .map(DataFile::path)
            .collect();
        let removed: Vec<_> = changes()
            .flat_map(|c| &c.removed)
            .map(DataFile::path)
            .collect();
        let (version, id) = (commit.version, commit.id.to_string());
        let row = json!({"version": version, "id": id, "added": added, "removed": removed});
        output.row(&row, format_args!("version {version}, commit {id}"));
        if !output.is_json() {
            added
                .iter()
                .for_each(|path| output.line(format_args!("  + {path}")));
            removed
                .iter()
                .for_each(|path| output.line(format_args!("  - {path}")));
        }
    }
    Ok(())
}

async fn files(storage: &Storage, url: &str, version: Option<u64>, output: &Output) -> Outcome {
    let table = Table::open_existing(storage, locate(url)?).await?;
    let snapshot = match version {
        Some(version) => table.log().at(version).await?,
        None => table.current(),
    };
    for file in snapshot.state().files().take_while(|_| output.is_open()) {
        output.row(&json!({"path": file.path()}), file.path());
    }
    Ok(())
}

async fn expire(storage: &Storage, url: &str, kept: u64, output: &Output) -> Outcome {
    let table = Table::open_existing(storage, locate(url)?).await?;
    let oldest_kept = table.current().version().saturating_sub(kept - 1);
    let expired = table.log().expire(oldest_kept).await?;
    let (oldest, deleted) = (expired.boundary.max(1), expired.deleted);
    let text = format!(
        "deleted {}; the oldest version is {oldest}",
        super::objects(deleted)
    );
    output.outcome(&json!({"oldest_version": oldest, "deleted": deleted}), text);
    Ok(())
}

async fn settle(storage: &Storage, url: &str, id: &str, output: &Output) -> Outcome {
    let at = locate(url)?;
    let pending: PendingCommit = id.parse()?;
    let status = async { Table::open(storage, &at).await?.settle(&pending).await };
    match status.await {
        Ok(CommitStatus::Committed(committed)) => {
            let mut row = row(&committed);
            row["outcome"] = "landed".into();
            output.row(&row, in_words(&committed));
        }
        Ok(CommitStatus::NotApplied) => {
            let row = json!({"outcome": "not_applied"});
            output.row(&row, "it was not applied, and never will be");
        }
        Ok(_) => {
            let why = "the log does not show whether the commit landed";
            let failure = Failure::new("unsettled", ErrorClass::Unknown, why);
            return Err(unsettled(failure.during("settle", &at), &at, &pending)
                .advising("ask again after the table's next commit"));
        }
        Err(error) => return Err(unsettled(error.into(), &at, &pending)),
    }
    Ok(())
}
