//! The command line of `storage iceberg`.

use std::time::Duration;

use clap::ValueHint::AnyPath;
use clap::builder::NonEmptyStringValueParser;
use clap::{Args, Subcommand, ValueEnum, value_parser};
use iceberg::spec::Transform;
use iceberg::{NamespaceIdent, TableIdent};

use super::serve::Serve;
use crate::args::duration;
use crate::help::examples;

#[derive(Subcommand)]
pub(crate) enum Iceberg {
    /// Serve a warehouse as an Iceberg REST catalog, for Spark, Trino, DuckDB and pyiceberg
    #[command(after_help = examples(&[
        "storage iceberg serve ./lake",
        "storage iceberg serve s3://lake/wh --listen 0.0.0.0:8181 --token-file tokens.txt",
    ]))]
    Serve(Serve),
    #[command(flatten)]
    Verb(Verb),
}

/// What runs once and ends.
#[derive(Subcommand)]
pub(crate) enum Verb {
    /// Create an empty table with the columns of a Parquet file, and its namespace if needed
    #[command(after_help = examples(&[
        "storage iceberg create s3://lake/wh db.events --partition day a.parquet",
    ]))]
    Create(Create),
    /// Add the rows of Parquet files in one commit
    #[command(after_help = examples(&[
        "storage iceberg append s3://lake/wh db.events --key job-7 a.parquet b.parquet",
    ]))]
    Append(Write),
    /// Replace the partitions that the files have rows for, in one commit
    #[command(after_help = examples(&[
        "storage iceberg overwrite s3://lake/wh db.events monday.parquet",
    ]))]
    Overwrite(Write),
    /// Pack small files together, and apply their deletes
    #[command(after_help = examples(&["storage iceberg compact s3://lake/wh db.events"]))]
    Compact(Table),
    /// Remove old snapshots, and delete the files that only they use
    #[command(after_help = examples(&[
        "storage iceberg expire s3://lake/wh db.events --older-than 1d --retain-last 10",
    ]))]
    Expire(Expire),
    /// List the old files in a table's folder that it does not use
    #[command(after_help = examples(&["storage iceberg orphans s3://lake/wh db.events --delete"]))]
    Orphans(Orphans),
    /// List namespaces and tables
    #[command(after_help = examples(&[
        "storage --config rest.properties iceberg ls https://catalog.example.com db",
    ]))]
    Ls {
        /// A URL or path, or the http(s):// URL of a REST catalog
        #[arg(value_hint = AnyPath)]
        warehouse: String,
        /// Only what is in this namespace
        #[arg(value_parser = namespace)]
        namespace: Option<NamespaceIdent>,
    },
    /// List a table's snapshots, the oldest first
    #[command(after_help = examples(&["storage --json iceberg history s3://lake/wh db.events"]))]
    History(Table),
    /// Print a table's current metadata file, by which other engines can open it
    #[command(after_help = examples(&["storage iceberg location s3://lake/wh db.events"]))]
    Location(Table),
}

#[derive(Args)]
pub(crate) struct Table {
    /// A URL or path, or the http(s):// URL of a REST catalog
    #[arg(value_hint = AnyPath)]
    pub(super) warehouse: String,
    /// The table, as NAMESPACE.NAME
    #[arg(value_name = "TABLE", value_parser = table)]
    pub(super) name: TableIdent,
}

#[derive(Args)]
pub(crate) struct Create {
    #[command(flatten)]
    pub(super) table: Table,
    /// Partition by COLUMN; by year, month, day or hour(COLUMN); or by bucket or truncate(N,COLUMN)
    #[arg(long, value_name = "FIELD", value_parser = partition)]
    pub(super) partition: Vec<(Transform, String)>,
    /// The version of Iceberg's format
    #[arg(long, value_name = "N", default_value_t = 2, value_parser = value_parser!(u8).range(1..=3))]
    pub(super) format_version: u8,
    /// Set a property of the table
    #[arg(long, value_name = "KEY=VALUE", value_parser = property)]
    pub(super) property: Vec<(String, String)>,
    /// The Parquet file whose columns the table gets. Its rows are not added
    #[arg(value_hint = AnyPath)]
    pub(super) file: String,
}

#[derive(Args)]
pub(crate) struct Write {
    #[command(flatten)]
    pub(super) table: Table,
    /// An idempotency key: a write that is repeated with it, as after a crash, applies once
    #[arg(long, value_parser = NonEmptyStringValueParser::new())]
    pub(super) key: Option<String>,
    /// The snapshot that the rows were computed from. Commits since then can conflict
    #[arg(long, value_name = "ID", allow_negative_numbers = true)]
    pub(super) read_snapshot: Option<i64>,
    /// Whether rows that others have added meanwhile conflict [default: the table's, or serializable]
    #[arg(long, value_name = "LEVEL", ignore_case = true)]
    pub(super) isolation: Option<Isolation>,
    /// Parquet files, whose columns are matched by name
    #[arg(value_name = "FILE", required = true, value_hint = AnyPath)]
    pub(super) files: Vec<String>,
}

#[derive(Clone, Copy, ValueEnum)]
pub(super) enum Isolation {
    Serializable,
    Snapshot,
}

#[derive(Args)]
pub(crate) struct Expire {
    #[command(flatten)]
    pub(super) table: Table,
    /// Keep snapshots that are younger than this [default: the table's, or 5d]
    #[arg(long, value_name = "TIME", value_parser = duration)]
    pub(super) older_than: Option<Duration>,
    /// Keep this many snapshots of each branch at any age [default: the table's, or 1]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    pub(super) retain_last: Option<u32>,
}

#[derive(Args)]
pub(crate) struct Orphans {
    #[command(flatten)]
    pub(super) table: Table,
    /// Delete them too
    #[arg(long)]
    pub(super) delete: bool,
    /// Leave out files that are younger than this [default: 3d]
    #[arg(long, value_name = "TIME", value_parser = duration)]
    pub(super) older_than: Option<Duration>,
    /// Allow a time under 24h. A write that is under way can then lose its files
    #[arg(long, requires = "older_than")]
    pub(super) allow_recent: bool,
}

fn namespace(text: &str) -> Result<NamespaceIdent, &'static str> {
    const FORM: &str = "write it as NAME, or as OUTER.INNER";
    match text.split('.').any(str::is_empty) {
        true => Err(FORM),
        false => NamespaceIdent::from_strs(text.split('.')).map_err(|_| FORM),
    }
}

fn table(text: &str) -> Result<TableIdent, &'static str> {
    const FORM: &str = "write it as NAMESPACE.NAME";
    let parts = text.rsplit_once('.').filter(|(_, name)| !name.is_empty());
    let (inside, name) = parts.ok_or(FORM)?;
    let inside = namespace(inside).map_err(|_| FORM)?;
    Ok(TableIdent::new(inside, name.to_owned()))
}

fn property(text: &str) -> Result<(String, String), &'static str> {
    let pair = text
        .split_once('=')
        .filter(|(key, _)| !key.trim().is_empty());
    let (key, value) = pair.ok_or("write it as KEY=VALUE")?;
    Ok((key.trim().to_owned(), value.trim().to_owned()))
}

fn partition(text: &str) -> Result<(Transform, String), &'static str> {
    const FORMS: &str = "write it as COLUMN, day(COLUMN), bucket(16,COLUMN) or the like";
    let Some((function, rest)) = text.split_once('(') else {
        return Ok((Transform::Identity, text.trim().to_owned()));
    };
    let inside = rest.trim_end().strip_suffix(')').ok_or(FORMS)?;
    let arguments: Vec<_> = inside.split(',').map(str::trim).collect();
    let number = |text: &str| match text.parse::<i32>() {
        Ok(number @ 1..) => Ok(number.unsigned_abs()),
        _ => Err(FORMS),
    };
    let (transform, column) = match (&*function.trim().to_lowercase(), &arguments[..]) {
        ("identity", [column]) => (Transform::Identity, column),
        ("year" | "years", [column]) => (Transform::Year, column),
        ("month" | "months", [column]) => (Transform::Month, column),
        ("day" | "days", [column]) => (Transform::Day, column),
        ("hour" | "hours", [column]) => (Transform::Hour, column),
        ("bucket", [count, column]) => (Transform::Bucket(number(count)?), column),
        ("truncate", [width, column]) => (Transform::Truncate(number(width)?), column),
        _ => return Err(FORMS),
    };
    Ok((transform, (*column).to_owned()))
}
