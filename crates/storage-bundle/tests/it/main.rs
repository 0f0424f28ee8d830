//! The bundle, as a program that depends on it sees it.

mod cache;
mod foreign;
mod layers;
mod packaging;
#[cfg(feature = "servers")]
mod servers;
mod spellings;
#[cfg(feature = "servers")]
mod stragglers;
mod urls;
