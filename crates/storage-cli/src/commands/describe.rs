//! `presign`, `handle`, `schemes` and `completions`, which touch no object.

use std::collections::BTreeMap;
use std::time::Duration;

use clap::CommandFactory;
use clap_complete::Shell;
use serde_json::json;
use storage_bundle::{PresignMethod, Storage};

use super::Outcome;
use crate::args::Args;
use crate::locate::locate;
use crate::output::{Output, escape_json};

pub(super) async fn presign(
    storage: &Storage,
    url: &str,
    put: bool,
    expires: Duration,
    output: &Output,
) -> Outcome {
    let method = match put {
        true => PresignMethod::Put,
        false => PresignMethod::Get,
    };
    let request = storage.presign(locate(url)?, method, expires).await?;
    let headers: BTreeMap<_, _> = request.headers.into_iter().collect();
    let row = json!({"url": request.url, "method": method.as_str(), "headers": headers});
    output.row(&row, &request.url);
    if !output.is_json() {
        for (name, value) in headers {
            output.line(format_args!("{name}: {value}"));
        }
    }
    Ok(())
}

pub(super) fn handle(
    storage: &Storage,
    scope: Option<&str>,
    without_secrets: bool,
    output: &Output,
) -> Outcome {
    let mut storage = storage.clone();
    if let Some(scope) = scope {
        storage = storage.scoped(locate(scope)?)?;
    }
    if without_secrets {
        storage = storage.without_secrets();
    }
    let bytes = storage.to_bytes()?;
    if bytes != storage.without_secrets().to_bytes()? {
        output.make_private()?;
    }
    let json = escape_json(String::from_utf8_lossy(&bytes).trim_end());
    output.bytes((json + "\n").as_bytes());
    Ok(())
}

pub(super) fn schemes(storage: &Storage, output: &Output) {
    for scheme in storage.schemes() {
        output.row(&json!({"scheme": scheme}), &scheme);
    }
}

pub(super) fn completions(shell: Shell, output: &Output) {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Args::command(), "storage", &mut script);
    output.bytes(&script);
}
