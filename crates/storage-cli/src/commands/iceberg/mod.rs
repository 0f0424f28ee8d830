//! `iceberg` and its verbs.

mod args;
mod create;
mod failure;
mod inputs;
mod maintain;
mod serve;
mod show;
mod warehouse;
mod write;

pub(crate) use args::Iceberg;
use args::Verb;
use indicatif::ProgressBar;
use storage_bundle::{Location, Storage};
use warehouse::{Warehouse, is_rest};

use super::{Outcome, counted};
use crate::locate::locate;
use crate::output::Output;
use crate::watch::Watch;
use crate::{progress, settings};

pub(super) async fn run(storage: &Storage, command: Iceberg, output: &Output) -> Outcome {
    match command {
        Iceberg::Serve(options) => serve::serve(storage, options, output).await,
        Iceberg::Verb(verb) => run_verb(storage, verb, output).await,
    }
}

async fn run_verb(storage: &Storage, command: Verb, output: &Output) -> Outcome {
    let (operation, url) = command.operation_and_warehouse();
    let at = match is_rest(url) {
        true => Location::parse(url)?,
        false => locate(url)?,
    };
    let (bar, watch) = start_progress(&command, output)?;
    let storage = settings::for_tables(storage, &watch)?;
    let mut opened = None;
    let work = async {
        let warehouse = opened.insert(Warehouse::open(&storage, url, &at).await?);
        match &command {
            Verb::Create(new) => create::create(warehouse, new, output).await,
            Verb::Append(rows) => write::write(warehouse, rows, false, &bar, output).await,
            Verb::Overwrite(rows) => write::write(warehouse, rows, true, &bar, output).await,
            Verb::Compact(table) => maintain::compact(warehouse, table, output).await,
            Verb::Expire(expire) => maintain::expire(warehouse, expire, output).await,
            Verb::Orphans(search) => maintain::orphans(warehouse, search, &bar, output).await,
            Verb::Ls { namespace, .. } => show::ls(warehouse, namespace.as_ref(), output).await,
            Verb::History(table) => show::history(warehouse, table, output).await,
            Verb::Location(table) => show::location(warehouse, table, output).await,
        }
    };
    let outcome = watch.run((operation, &at), work).await;
    bar.finish_and_clear();
    if let (Ok(()), Some(warehouse)) = (&outcome, opened) {
        warehouse.flush().await;
    }
    outcome.map_err(|failure| {
        // The watch sees no request to a REST catalog.
        let is_unseen = failure.is_interruption() && is_rest(url) && command.commits();
        match is_unseen || failure.effect() == storage_bundle::Effect::Unknown {
            true => failure.in_doubt(command.advice_when_in_doubt()),
            false => failure,
        }
        .unless_located(operation, &at)
    })
}

fn start_progress(command: &Verb, output: &Output) -> Outcome<(ProgressBar, Watch)> {
    let hidden = ProgressBar::hidden;
    Ok(match command {
        Verb::Append(_) | Verb::Overwrite(_) => (progress::rows(output), Watch::new(hidden())?),
        Verb::Compact(_) => {
            let bar = progress::open_ended(output);
            (bar.clone(), Watch::new(bar)?)
        }
        Verb::Expire(_) | Verb::Orphans(_) => {
            let bar = progress::deletions(output);
            (bar.clone(), Watch::new(bar)?.counting_only_deletes())
        }
        _ => (hidden(), Watch::new(hidden())?),
    })
}

impl Verb {
    fn operation_and_warehouse(&self) -> (&'static str, &str) {
        let (operation, table) = match self {
            Self::Ls { warehouse, .. } => return ("list", warehouse),
            Self::Create(create) => ("create", &create.table),
            Self::Append(write) => ("append", &write.table),
            Self::Overwrite(write) => ("overwrite", &write.table),
            Self::Compact(table) => ("compact", table),
            Self::Expire(expire) => ("expire", &expire.table),
            Self::Orphans(orphans) => ("orphans", &orphans.table),
            Self::History(table) | Self::Location(table) => ("read", table),
        };
        (operation, &table.warehouse)
    }

    fn commits(&self) -> bool {
        use Verb::*;
        !matches!(self, Ls { .. } | History(_) | Location(_) | Orphans(_))
    }

    fn advice_when_in_doubt(&self) -> &'static str {
        match self {
            Self::Append(write) | Self::Overwrite(write) if write.key.is_some() => {
                "it may have been committed; run it again with the same --key, and it applies once"
            }
            Self::Append(_) | Self::Overwrite(_) => {
                "it may have been committed; see `storage iceberg history` before you repeat it. \
                 A write that has a --key can be run again with the same one"
            }
            _ => "some of it may be done; it is safe to run it again",
        }
    }
}
