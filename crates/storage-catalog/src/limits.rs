//! Refusing a body on which iceberg-rust would spend far more time or memory than its size.

use serde_json::Value;

use crate::error::{ErrorReply, Result};

/// A schema keeps the full name of each nested column.
const MAX_NAME_BYTES: usize = 16 << 20;
/// Each update is compared with those before it.
const MAX_UPDATES: usize = 20_000;
const MAX_DEFINITIONS: usize = 100;
const MAX_LIST: usize = 100_000;
const MAX_SPEC_FIELDS: usize = 1000;

#[derive(Default)]
struct Tally {
    name_bytes: usize,
    updates: usize,
    longest_list: usize,
    /// The most schemas, specs, sort orders and view versions that one list of updates adds.
    definitions: usize,
    /// Of partition specs and sort orders.
    most_fields: usize,
}

pub(crate) fn check(body: &Value) -> Result<()> {
    let mut tally = Tally::default();
    tally.add(body, 0);
    let limits = [
        (
            tally.name_bytes,
            MAX_NAME_BYTES,
            "bytes of full column names",
        ),
        (tally.updates, MAX_UPDATES, "updates"),
        (tally.longest_list, MAX_LIST, "items in a list"),
        (
            tally.definitions,
            MAX_DEFINITIONS,
            "new schemas, specs, orders and versions for a table",
        ),
        (
            tally.most_fields,
            MAX_SPEC_FIELDS,
            "fields in a partition spec or sort order",
        ),
    ];
    match limits.into_iter().find(|(found, most, _)| found > most) {
        Some((_, most, what)) => Err(ErrorReply::bad_request(format!(
            "a body has at most {most} {what}"
        ))),
        None => Ok(()),
    }
}

impl Tally {
    /// `outer` is the length of the names that enclose `value`. The parser has bounded its depth.
    fn add(&mut self, value: &Value, outer: usize) {
        match value {
            Value::Array(items) => {
                let actions = items.iter().filter_map(|item| item["action"].as_str());
                let defines = |it: &&str| it.starts_with("add-") && *it != "add-snapshot";
                let fields = items.iter().filter(|item| item.get("transform").is_some());
                self.updates += actions.clone().count();
                self.definitions = self.definitions.max(actions.filter(defines).count());
                self.most_fields = self.most_fields.max(fields.count());
                self.longest_list = self.longest_list.max(items.len());
                items.iter().for_each(|item| self.add(item, outer));
            }
            Value::Object(fields) => {
                let full = outer + value["name"].as_str().map_or("element".len(), str::len);
                self.name_bytes += full;
                fields.values().for_each(|field| self.add(field, full));
            }
            _ => {}
        }
    }
}
