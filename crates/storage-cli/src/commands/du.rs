//! `du`.

use indicatif::HumanBytes;
use serde_json::json;
use storage_bundle::Storage;

use super::Outcome;
use super::list::object_or_warning;
use crate::args::Du;
use crate::failure::Tally;
use crate::locate::locate;
use crate::output::Output;

pub(super) async fn du(storage: &Storage, du: Du, output: &Output) -> Outcome {
    let at = locate(&du.url)?;
    let usage = storage
        .usage(&at)
        .filter(du.globs.filter(std::slice::from_ref(&at))?)
        .depth(du.depth)
        .await?;
    for (folder, size) in &usage.folders {
        let row = json!({"location": folder, "objects": size.objects, "bytes": size.bytes});
        let (bytes, objects) = (HumanBytes(size.bytes).to_string(), size.objects);
        output.row(&row, format_args!("{bytes:>12} {objects:>10}  {folder}"));
    }
    let (mut objects, mut bytes) = (usage.total.objects, usage.total.bytes);
    let is_nothing_there = objects == 0 && usage.left_out.is_empty() && du.globs.is_empty();
    if is_nothing_there && let Some(object) = object_or_warning(storage, "du", &at).await? {
        (objects, bytes) = (1, object.size);
    } else if objects == 0 && !du.globs.is_empty() {
        tracing::warn!("no object in {at} passes the filter");
    }
    let text = format!("{}, {}", super::objects(objects), HumanBytes(bytes));
    output.row(&json!({"objects": objects, "bytes": bytes}), text);
    let mut failures = Tally::default();
    for error in usage.left_out {
        failures.add(error.into(), output);
    }
    failures.into_result()
}
