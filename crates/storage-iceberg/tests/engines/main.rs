//! Other engines as the judges of our commits and our catalog server. Run them with
//! `cargo xtask release-check iceberg-engines`.

mod catalog;
mod model;
mod oracle;
mod partition_types;
mod python;
mod readers;
mod served;
mod spark_tables;
