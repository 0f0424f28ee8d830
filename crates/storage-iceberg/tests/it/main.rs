//! Tests that need no installed server.

mod catalog;
mod file_io;
mod formats;
mod limits;
mod outcomes;
mod purge;
mod rest;
#[path = "../common/rest_server.rs"]
mod rest_server;
#[path = "../common/tables.rs"]
mod tables;
mod warehouse;
