//! Other engines as the judges of our commits. Run them with
//! `cargo xtask release-check iceberg-engines`.

mod catalog;
mod model;
mod oracle;
mod partition_types;
mod python;
mod readers;
mod spark_tables;
