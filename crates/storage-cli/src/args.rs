//! The command line, and its help.

use std::ops::Bound;
use std::path::PathBuf;
use std::time::Duration;

use clap::ValueHint::AnyPath;
use clap::builder::NonEmptyStringValueParser;
use clap::{Parser, Subcommand, value_parser};
use storage_bundle::{ByteRange, Condition, Key, Properties, Version};

use crate::help::{self, examples};

/// Reads and writes S3, GCS, Azure and disk, with the same results on each.
#[derive(Parser)]
#[command(name = "storage", bin_name = "storage", version, after_help = help::OVERVIEW)]
pub(crate) struct Args {
    /// Set a property. Overrides --config, which overrides --handle
    #[arg(long, value_name = "KEY=VALUE")]
    pub(crate) set: Vec<String>,
    /// Read properties from a Java .properties file
    #[arg(long, value_name = "FILE")]
    pub(crate) config: Vec<PathBuf>,
    /// Start from a handle that `storage handle` or a program serialized
    #[arg(long, value_name = "FILE")]
    pub(crate) handle: Option<PathBuf>,
    /// Print a JSON line per row, and a failure as the last line of standard error
    #[arg(long, global = true, overrides_with = "json")]
    pub(crate) json: bool,
    #[command(subcommand)]
    pub(crate) command: Command,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// List a folder, or the buckets of a scheme
    #[command(after_help = examples(&[
        "storage --json ls -r s3://lake/t",
        "storage ls 's3://lake/logs/2026-*'",
        "storage ls s3://",
    ]))]
    Ls(Ls),
    /// Count the objects in a folder, and their bytes
    #[command(after_help = examples(&["storage du --depth 1 s3://lake"]))]
    Du(Du),
    /// Show an object's size, time, version and attributes
    #[command(after_help = examples(&["storage stat s3://lake/t/head"]))]
    Stat {
        /// The object
        #[arg(value_hint = AnyPath)]
        url: String,
    },
    /// Stream an object to standard output
    #[command(after_help = examples(&["storage cat --range 0-3 s3://lake/t/a.parquet"]))]
    Cat {
        /// FIRST-LAST, inclusive as in HTTP; FIRST- to the end; -COUNT for the last bytes
        #[arg(long, value_name = "FIRST-LAST", value_parser = range, allow_hyphen_values = true)]
        range: Option<ByteRange>,
        /// The object
        #[arg(value_hint = AnyPath)]
        url: String,
    },
    /// Stream standard input to an object, which appears whole or not at all
    #[command(after_help = examples(&[
        "tar c data | storage put s3://lake/data.tar",
        "echo 2 | storage put --if-version \"$seen\" s3://lake/t/head",
    ]))]
    Put(Put),
    /// Copy objects, or all that is in a folder, between any two stores
    #[command(after_help = examples(&[
        "storage cp a.csv b.csv s3://lake/in/",
        "storage cp -r s3://lake/t ./t",
    ]))]
    Cp(Cp),
    /// Move objects, or all that is in a folder. Each is deleted only once it has arrived
    #[command(after_help = examples(&["storage mv -r --include '*.csv' s3://lake/in s3://lake/done"]))]
    Mv(Cp),
    /// Make a folder hold what another holds, and copy only what differs
    #[command(after_help = examples(&[
        "storage sync --delete --exclude .git ./site s3://lake/site",
        "storage sync --dry-run s3://lake/t gs://backup/t",
    ]))]
    Sync(SyncArgs),
    /// Delete objects, or all that is in a folder
    #[command(after_help = examples(&[
        "storage rm -r s3://lake/tmp",
        "storage rm -r --include '*.tmp' --dry-run s3://lake/t",
    ]))]
    Rm(Rm),
    /// Print a URL that works without credentials
    #[command(after_help = examples(&["storage presign --expires 15m s3://lake/t/a.csv"]))]
    Presign {
        /// Allow writing the object, not reading it
        #[arg(long)]
        put: bool,
        /// How long the URL works, such as 90s, 15m or 12h
        #[arg(long, value_name = "TIME", default_value = "1h", value_parser = duration)]
        expires: Duration,
        /// The object
        #[arg(value_hint = AnyPath)]
        url: String,
    },
    /// List the schemes that this build serves
    #[command(after_help = examples(&["storage --json schemes"]))]
    Schemes,
    /// Test which guarantees a store really keeps, in a scratch folder under URL
    #[command(after_help = examples(&["storage check s3://lake/scratch"]))]
    Check {
        /// A folder that may be written to
        #[arg(value_hint = AnyPath)]
        url: String,
    },
    /// Print the serialized handle that --handle reads. It holds the secrets that it was given
    #[command(after_help = examples(&[
        "(umask 077; storage --config lake.properties handle --scope s3://lake/t > t.handle)",
        "storage --handle t.handle ls s3://lake/t",
    ]))]
    Handle {
        /// Keep only what this folder needs, and refuse locations outside it
        #[arg(long, value_name = "URL")]
        scope: Option<String>,
        /// Leave every secret out
        #[arg(long)]
        without_secrets: bool,
    },
    /// Find out whether a write whose effect was unknown has landed
    ///
    /// Give the condition that the write had. The failure printed the whole command.
    #[command(after_help = examples(&[
        "storage settle --if-absent s3://lake/t/head 0f8fad5bd9cb469fa16570867728950e",
    ]))]
    Settle {
        #[command(flatten)]
        condition: WriteCondition,
        /// The object that was written
        #[arg(value_hint = AnyPath)]
        url: String,
        /// The id that the failure printed
        id: String,
    },
    /// Commit to and read a table: a set of files with a history
    #[command(subcommand, after_help = examples(&[
        "storage table commit s3://lake/t --add a.parquet",
        "storage table files s3://lake/t",
    ]))]
    Table(Table),
    /// Write to and maintain Iceberg tables
    #[cfg(feature = "iceberg")]
    #[command(subcommand, after_help = examples(&[
        "storage iceberg create s3://lake/wh db.events --partition day a.parquet",
        "storage iceberg append s3://lake/wh db.events a.parquet",
    ]))]
    Iceberg(crate::commands::iceberg::Iceberg),
    /// Write to and maintain Iceberg tables. Needs an install with `--features iceberg`
    #[cfg(not(feature = "iceberg"))]
    #[command(after_help = examples(&["storage iceberg ls s3://lake/wh"]))]
    Iceberg {
        /// Not read by this build
        #[arg(hide = true, trailing_var_arg = true, allow_hyphen_values = true)]
        _words: Vec<String>,
    },
    /// Print a completion script for a shell
    #[command(after_help = examples(&[
        "source <(storage completions bash)",
        "storage completions fish > ~/.config/fish/completions/storage.fish",
    ]))]
    Completions {
        /// The shell that will read the script
        shell: clap_complete::Shell,
    },
}

#[derive(clap::Args)]
pub(crate) struct Ls {
    /// List every level
    #[arg(short, long, short_alias = 'R')]
    pub(crate) recursive: bool,
    /// Keep key order past 200,000 rows too. On a cloud store, -r is then several times slower
    #[arg(long)]
    pub(crate) ordered: bool,
    /// List only what comes after this key, which is relative to the folder
    #[arg(long, value_name = "KEY")]
    pub(crate) start_after: Option<String>,
    #[command(flatten)]
    pub(crate) globs: Globs,
    /// The folder to list. A last `*` stands for the rest of a name
    #[arg(value_hint = AnyPath)]
    pub(crate) url: String,
}

#[derive(clap::Args)]
pub(crate) struct Put {
    #[command(flatten)]
    pub(crate) condition: WriteCondition,
    /// The Content-Type to store
    #[arg(long, value_name = "TYPE")]
    pub(crate) content_type: Option<String>,
    /// The object to write
    #[arg(value_hint = AnyPath)]
    pub(crate) url: String,
}

#[derive(clap::Args)]
#[group(multiple = false)]
pub(crate) struct WriteCondition {
    /// Only if there is no object
    #[arg(long)]
    if_absent: bool,
    /// Only if the object has this version, as `stat` prints it
    #[arg(long, value_name = "V", value_parser = NonEmptyStringValueParser::new())]
    if_version: Option<String>,
}

impl WriteCondition {
    pub(crate) fn get(&self) -> Condition {
        match &self.if_version {
            Some(version) => Condition::IfVersion(Version::new(version.trim())),
            None if self.if_absent => Condition::IfAbsent,
            None => Condition::None,
        }
    }
}

#[derive(clap::Args)]
pub(crate) struct Globs {
    /// Take only what matches. With no `/`, a glob matches a name at any depth
    #[arg(long, value_name = "GLOB")]
    pub(crate) include: Vec<String>,
    /// Leave alone what matches, even if it is included
    #[arg(long, value_name = "GLOB")]
    pub(crate) exclude: Vec<String>,
}

#[derive(clap::Args)]
pub(crate) struct Selection {
    #[command(flatten)]
    pub(crate) globs: Globs,
    /// Change nothing, and print each location that would change
    #[arg(long)]
    pub(crate) dry_run: bool,
}

#[derive(clap::Args)]
pub(crate) struct Transfers {
    #[command(flatten)]
    pub(crate) selection: Selection,
    /// How many objects to work on at once
    #[arg(short, long, default_value_t = 64, value_parser = value_parser!(u16).range(1..=1024))]
    pub(crate) jobs: u16,
}

#[derive(clap::Args)]
pub(crate) struct Du {
    /// Also count each folder, this many levels down
    #[arg(
        short,
        long,
        value_name = "N",
        default_value_t = 0,
        alias = "max-depth"
    )]
    pub(crate) depth: usize,
    #[command(flatten)]
    pub(crate) globs: Globs,
    /// The folder to count
    #[arg(value_hint = AnyPath)]
    pub(crate) url: String,
}

#[derive(clap::Args)]
pub(crate) struct Cp {
    /// Take all that is in the folder FROM into the folder TO
    #[arg(short, long, short_alias = 'R')]
    pub(crate) recursive: bool,
    /// Fail for each object that is already there
    #[arg(long)]
    pub(crate) if_absent: bool,
    #[command(flatten)]
    pub(crate) transfers: Transfers,
    /// URLs or local paths. Several keep their names in the folder TO. For cp, `-` is standard input
    #[arg(value_hint = AnyPath, required = true)]
    pub(crate) from: Vec<String>,
    /// If it ends in `/` or is a folder, an object keeps its name in it. For cp, `-` is standard output
    #[arg(value_hint = AnyPath)]
    pub(crate) to: String,
}

#[derive(clap::Args)]
pub(crate) struct SyncArgs {
    /// Also delete what FROM lacks, unless it is excluded or something fails
    #[arg(long)]
    pub(crate) delete: bool,
    #[command(flatten)]
    pub(crate) transfers: Transfers,
    /// The folder to copy from
    #[arg(value_hint = AnyPath)]
    pub(crate) from: String,
    /// The folder to bring up to date
    #[arg(value_hint = AnyPath)]
    pub(crate) to: String,
}

#[derive(clap::Args)]
pub(crate) struct Rm {
    /// Delete all that is in the folder
    #[arg(short, long, short_alias = 'R')]
    pub(crate) recursive: bool,
    /// Let -r empty a whole bucket
    #[arg(long, requires = "recursive")]
    pub(crate) allow_root: bool,
    /// Only if the object has this version
    #[arg(long, value_name = "V", conflicts_with_all = ["recursive", "dry_run"])]
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    pub(crate) if_version: Option<String>,
    #[command(flatten)]
    pub(crate) selection: Selection,
    /// The objects, or with -r the folders
    #[arg(value_hint = AnyPath, value_name = "URL", required = true)]
    pub(crate) urls: Vec<String>,
}

#[derive(Subcommand)]
pub(crate) enum Table {
    /// Add and remove files in one commit. Creates the table if needed
    #[command(after_help = examples(&[
        "storage table commit s3://lake/t --add a.parquet",
        "storage table commit s3://lake/t --remove a.parquet --add b.parquet",
    ]))]
    Commit(TableCommit),
    /// List the commits, the oldest first
    #[command(after_help = examples(&["storage --json table log s3://lake/t"]))]
    Log {
        /// The table's folder
        #[arg(value_hint = AnyPath)]
        url: String,
    },
    /// List the live files
    #[command(after_help = examples(&["storage table files s3://lake/t --version 3"]))]
    Files {
        /// As of this version, not the latest
        #[arg(long, value_name = "N")]
        version: Option<u64>,
        /// The table's folder
        #[arg(value_hint = AnyPath)]
        url: String,
    },
    /// Delete the log's older versions. The files that they name stay
    #[command(after_help = examples(&["storage table expire s3://lake/t --retain-last 100"]))]
    Expire {
        /// How many versions to keep, the latest among them
        #[arg(long, value_name = "N", alias = "keep", value_parser = value_parser!(u64).range(1..))]
        retain_last: u64,
        /// The table's folder
        #[arg(value_hint = AnyPath)]
        url: String,
    },
    /// Find out whether a commit whose effect was unknown has landed
    #[command(after_help = examples(&[
        "storage table settle s3://lake/t 0f8fad5bd9cb469fa16570867728950e@3",
    ]))]
    Settle {
        /// The table's folder
        #[arg(value_hint = AnyPath)]
        url: String,
        /// The id that the failure printed
        id: String,
    },
}

#[derive(clap::Args)]
pub(crate) struct TableCommit {
    /// A path to add. It is recorded as typed, and not read
    #[arg(long, value_name = "PATH", value_parser = NonEmptyStringValueParser::new())]
    pub(crate) add: Vec<String>,
    /// A path to remove
    #[arg(long, value_name = "PATH", value_parser = NonEmptyStringValueParser::new())]
    pub(crate) remove: Vec<String>,
    /// An idempotency key: a commit that is repeated with it, as after a crash, applies once
    #[arg(long, value_parser = NonEmptyStringValueParser::new())]
    pub(crate) key: Option<String>,
    /// The table's folder
    #[arg(value_hint = AnyPath)]
    pub(crate) url: String,
}

fn range(text: &str) -> Result<ByteRange, &'static str> {
    const FORMS: &str = "write it as FIRST-LAST, FIRST- or -COUNT, in bytes";
    let text = text.trim();
    let span = text.strip_prefix("bytes=").unwrap_or(text);
    let (first, last) = span.split_once('-').ok_or(FORMS)?;
    let number = |text: &str| match text.trim() {
        "" => Ok(None),
        digits => digits.parse::<u64>().map(Some).map_err(|_| FORMS),
    };
    match (number(first)?, number(last)?) {
        (None, None) => Err(FORMS),
        (None, Some(count)) => Ok(ByteRange::Last(count)),
        (Some(first), Some(last)) if last < first => Err("LAST comes before FIRST"),
        (Some(first), last) => {
            let end = last.map_or(Bound::Unbounded, Bound::Included);
            Ok(ByteRange::new((Bound::Included(first), end)))
        }
    }
}

/// Reads a time by the same rules as a property.
pub(crate) fn duration(text: &str) -> Result<Duration, &'static str> {
    const TIME: Key = Key::duration("time");
    let parsed = Properties::from_iter([(TIME.name(), text)]).duration(&TIME);
    parsed
        .ok()
        .flatten()
        .ok_or("write a time such as 90s, 15m or 12h")
}
