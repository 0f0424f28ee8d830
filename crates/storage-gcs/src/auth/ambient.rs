//! Application default credentials, in Google's order.

use std::error::Error;
use std::io;
use std::path::PathBuf;

use reqsign_core::Context;
use reqsign_google::{Credential, VmMetadataCredentialProvider};
use storage_cloud::Source;
use storage_cloud::reqsign::signing_context;
use storage_core::{Properties, Result};

use super::key_file::{self, KeyFile};
use super::{Found, Purpose, bearer};
use crate::keys;

const NAMED_FILE: &str = "GOOGLE_APPLICATION_CREDENTIALS";
const GCLOUD_TOKEN: &str = "CLOUDSDK_AUTH_ACCESS_TOKEN";
const GCLOUD_FILE: &str = "gcloud's application_default_credentials.json";
const VM_METADATA: &str = "the VM's metadata server";

pub(super) fn chain(properties: &Properties, purpose: Purpose) -> Result<Source<Credential>> {
    let chain = match properties.flag(&keys::GCS_DISABLE_CONFIG_LOAD)? {
        Some(true) => {
            Source::chain().skipped("the environment", "turned off by `gcs.disable-config-load`")
        }
        _ => Source::chain()
            .then_with(NAMED_FILE, move |context| named_file(context, purpose))
            .then_with(GCLOUD_TOKEN, |context| async move {
                Ok(variable(&context, GCLOUD_TOKEN).map(|token| bearer(token.trim(), None)))
            })
            .then_with(GCLOUD_FILE, move |context| gcloud_file(context, purpose)),
    };
    let no_check = variable(signing_context(), "NO_GCE_CHECK");
    Ok(
        if properties.flag(&keys::GCS_DISABLE_VM_METADATA)? == Some(true) {
            chain.skipped(VM_METADATA, "turned off by `gcs.disable-vm-metadata`")
        } else if no_check.is_some_and(|value| value.trim().eq_ignore_ascii_case("true")) {
            chain.skipped(VM_METADATA, "turned off by NO_GCE_CHECK")
        } else {
            chain.probe(VM_METADATA, VmMetadataCredentialProvider::new())
        },
    )
}

async fn named_file(context: Context, purpose: Purpose) -> Found {
    match variable(&context, NAMED_FILE) {
        Some(path) => key_file::load(context, path, purpose).await,
        None => Ok(None),
    }
}

/// A file that is there but fails is an error: going on would act as someone else.
async fn gcloud_file(context: Context, purpose: Purpose) -> Found {
    let Some(folder) = gcloud_folder(&context) else {
        return Ok(None);
    };
    let path = folder.join("application_default_credentials.json");
    let path = path.to_string_lossy();
    match context.file_read(&path).await {
        Ok(content) => {
            KeyFile::from_file(&path, &content)?
                .credential(&context, purpose)
                .await
        }
        Err(error) if is_absent(&error) => Ok(None),
        Err(error) => Err(error),
    }
}

fn is_absent(error: &(dyn Error + 'static)) -> bool {
    use io::ErrorKind::{NotADirectory, NotFound};
    std::iter::successors(Some(error), |&error| error.source())
        .filter_map(|error| error.downcast_ref::<io::Error>())
        .any(|error| matches!(error.kind(), NotFound | NotADirectory))
}

fn gcloud_folder(context: &Context) -> Option<PathBuf> {
    let folder = |name| variable(context, name).map(PathBuf::from);
    folder("CLOUDSDK_CONFIG").or_else(|| match cfg!(windows) {
        true => Some(folder("APPDATA")?.join("gcloud")),
        false => Some(context.home_dir()?.join(".config/gcloud")),
    })
}

fn variable(context: &Context, name: &str) -> Option<String> {
    context
        .env_var(name)
        .filter(|value| !value.trim().is_empty())
}
