//! Wraps every backend of a handle in a layer of one's own.
//!
//! ```text
//! cargo run -p storage-bundle --example audit_log
//! ```

mod audit;

use audit::AuditLog;
use storage_bundle::{Result, Storage};

#[tokio::main]
async fn main() -> Result<()> {
    let (log, lines) = AuditLog::new();
    // `layer_for("s3", log)` would wrap one scheme only.
    let storage = Storage::builder().layer(log).build()?;

    storage.write("mem://lake/t/head", "one").await?;
    let second = storage.write("mem://lake/t/head", "two").if_absent().await;
    assert!(second.is_err());
    storage
        .copy("mem://lake/t/head", "mem://lake/t/old")
        .await?;
    storage.delete_prefix("mem://lake/t").await?;

    lines.try_iter().for_each(|line| println!("{line}"));
    Ok(())
}
