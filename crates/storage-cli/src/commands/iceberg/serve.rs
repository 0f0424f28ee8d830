//! `iceberg serve`.

use std::path::{Path, PathBuf};

use clap::Args;
use clap::ValueHint::{AnyPath, FilePath};
use serde_json::json;
use storage_bundle::{Error, ErrorKind, Storage};
use storage_catalog::{Access, Server};
use storage_iceberg::BucketCatalog;

use super::warehouse::is_rest;
use crate::commands::Outcome;
use crate::failure::Failure;
use crate::interrupt::Interrupt;
use crate::locate::locate;
use crate::output::Output;
use crate::settings::load;

#[derive(Args)]
pub(crate) struct Serve {
    /// A URL or path. It is created if it has no catalog yet
    #[arg(value_hint = AnyPath)]
    warehouse: String,
    /// Port 0 picks a free one. Any address but loopback needs a token
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:8181")]
    listen: String,
    /// Tokens with full access, one on each line. $STORAGE_CATALOG_TOKEN gives one too
    #[arg(long, value_name = "FILE", value_hint = FilePath)]
    token_file: Option<PathBuf>,
    /// Tokens that can only list and load. $STORAGE_CATALOG_READ_ONLY_TOKEN gives one too
    #[arg(long, value_name = "FILE", value_hint = FilePath)]
    read_only_token_file: Option<PathBuf>,
    /// Serve HTTPS, with this chain of certificates in PEM
    #[arg(long, value_name = "FILE", value_hint = FilePath, requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The certificate's private key, in PEM
    #[arg(long, value_name = "FILE", value_hint = FilePath, requires = "tls_cert")]
    tls_key: Option<PathBuf>,
}

pub(super) async fn serve(storage: &Storage, options: Serve, output: &Output) -> Outcome {
    if is_rest(&options.warehouse) {
        return Err(Failure::usage(
            "serve takes the URL of a folder, and not of a REST catalog",
        ));
    }
    let at = locate(&options.warehouse)?;
    let catalog = BucketCatalog::open(storage, &at).await?;
    let mut server = Server::new(catalog.clone());
    let tokens = options.tokens()?;
    for (token, access) in &tokens {
        server = server.token(token, *access)?;
    }
    if let Some((chain, key)) = options.tls_cert.as_ref().zip(options.tls_key.as_ref()) {
        let read = |option, path| load(option, path, |bytes| Ok(bytes.to_vec()));
        server = server.tls(&read("--tls-cert", chain)?, &read("--tls-key", key)?)?;
    }
    let listening = server.listen(options.listen.trim()).map_err(|error| {
        Failure::from(error).advising(match tokens.is_empty() {
            true => "--listen takes a free HOST:PORT; beyond loopback, add --token-file or set STORAGE_CATALOG_TOKEN",
            false => "--listen takes a free HOST:PORT",
        })
    })?;
    catalog.create_if_missing().await?;
    let (interrupt, uri) = (Interrupt::catch()?, listening.uri());
    output.row(&json!({"uri": uri}), format_args!("serving {at} at {uri}"));
    output.flush()?;
    let stop = async { _ = interrupt.wait().await };
    Ok(listening.serve_until(stop).await?)
}

impl Serve {
    /// None is taken from the command line, which other users can see.
    fn tokens(&self) -> Outcome<Vec<(String, Access)>> {
        let mut all = Vec::new();
        for (access, variable, option, file) in [
            (
                Access::ReadWrite,
                "STORAGE_CATALOG_TOKEN",
                "--token-file",
                &self.token_file,
            ),
            (
                Access::ReadOnly,
                "STORAGE_CATALOG_READ_ONLY_TOKEN",
                "--read-only-token-file",
                &self.read_only_token_file,
            ),
        ] {
            let set = std::env::var_os(variable);
            all.extend(set.map(|token| (token.to_string_lossy().trim().to_owned(), access)));
            if let Some(path) = file {
                all.extend(tokens_in(option, path)?.into_iter().map(|it| (it, access)));
            }
        }
        Ok(all)
    }
}

fn tokens_in(option: &str, path: &Path) -> Result<Vec<String>, Error> {
    load(option, path, |bytes| {
        let text = String::from_utf8_lossy(bytes);
        let lines = text.trim_start_matches('\u{feff}').lines().map(str::trim);
        let tokens = lines.filter(|line| !line.is_empty() && !line.starts_with('#'));
        Some(Vec::from_iter(tokens.map(str::to_owned)))
            .filter(|tokens| !tokens.is_empty())
            .ok_or_else(|| Error::new(ErrorKind::InvalidConfig, "it has no token"))
    })
}
