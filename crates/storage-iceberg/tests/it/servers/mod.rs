//! Tests that need MinIO, moto or pyiceberg.

mod access;
mod example;
mod pyiceberg;
mod sigv4;
