//! Tests that need no installed server.

mod catalog;
mod commits;
mod file_io;
mod formats;
mod limits;
mod maintenance;
mod outcomes;
mod purge;
mod rest;
mod rest_protocol;
mod rest_server;
mod rows;
#[cfg(feature = "servers")]
mod servers;
mod simulation;
mod tables;
mod warehouse;
