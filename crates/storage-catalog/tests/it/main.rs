//! The server, through its router and its port.

mod client;
mod costs;
mod exactly_once;
mod formats;
mod listening;
mod metadata;
mod namespaces;
mod safety;
mod tables;
mod views;
