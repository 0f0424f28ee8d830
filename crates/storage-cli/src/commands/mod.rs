//! One file for each command, or for a few small ones of a kind.

mod cat;
mod check;
mod copy;
mod describe;
mod du;
#[cfg(feature = "iceberg")]
pub(crate) mod iceberg;
mod job;
mod list;
mod put;
mod remove;
mod sync;
mod table;

use self::job::Verb;
use crate::args::{Args, Command};
use crate::failure::Failure;
use crate::output::Output;
use crate::settings;

type Outcome<T = ()> = Result<T, Failure>;

pub(crate) async fn run(args: Args, output: &Output) -> Outcome {
    let values = args.set.iter().filter_map(|pair| pair.split_once('='));
    let values: Vec<_> = values.map(|(_, value)| value.trim().to_owned()).collect();
    let outcome = dispatch(args, output).await;
    outcome.map_err(|failure| failure.hiding(&values))
}

async fn dispatch(args: Args, output: &Output) -> Outcome {
    let storage = &settings::open(&args)?;
    match args.command {
        Command::Ls(ls) => list::ls(storage, ls, output).await,
        Command::Stat { url } => list::stat(storage, &url, output).await,
        Command::Cat { range, url } => cat::cat(storage, &url, range, output).await,
        Command::Put(put) => {
            put::put(
                storage,
                &put.url,
                put.condition.get(),
                put.content_type,
                output,
            )
            .await
        }
        Command::Settle { condition, url, id } => {
            put::settle(storage, &url, &id, condition.get(), output).await
        }
        Command::Cp(cp) => copy::cp(storage, Verb::Copy, cp, output).await,
        Command::Mv(mv) => copy::cp(storage, Verb::Move, mv, output).await,
        Command::Sync(args) => sync::sync(storage, args, output).await,
        Command::Du(args) => du::du(storage, args, output).await,
        Command::Rm(rm) => remove::rm(storage, rm, output).await,
        Command::Check { url } => check::check(storage, &url, output).await,
        Command::Table(table) => table::run(storage, table, output).await,
        #[cfg(feature = "iceberg")]
        Command::Iceberg(command) => iceberg::run(storage, command, output).await,
        #[cfg(not(feature = "iceberg"))]
        Command::Iceberg { .. } => {
            let kind = storage_bundle::ErrorKind::Unsupported;
            let failure = Failure::new(kind.as_str(), kind.class(), "this build has no Iceberg");
            Err(failure.advising(
                "install it again with: cargo install --path crates/storage-cli --features iceberg",
            ))
        }
        Command::Presign { put, expires, url } => {
            describe::presign(storage, &url, put, expires, output).await
        }
        Command::Handle {
            scope,
            without_secrets,
        } => describe::handle(storage, scope.as_deref(), without_secrets, output),
        Command::Schemes => {
            describe::schemes(storage, output);
            Ok(())
        }
        Command::Completions { shell } => {
            describe::completions(shell, output);
            Ok(())
        }
    }
}

fn objects(count: u64) -> String {
    counted(count, "object")
}

fn counted(count: u64, thing: &str) -> String {
    format!("{count} {thing}{}", if count == 1 { "" } else { "s" })
}
