//! Single sign-on. reqsign takes a session's name only from a config file, which it reads by its
//! own rules. So it is shown a file that has just the one profile, in the plainest form.

use std::sync::Arc;

use reqsign_core::{Context, FileRead, Result, StaticEnv};
use storage_cloud::reqsign::{intercepted, redirected};

use super::bad_setting;
use super::profile::bad_profile;
use crate::config::{Config, Profile};
use crate::environment::{Environment, Service};

const PLAIN_FILE: &str = "(the SSO profile)";
const REQUIRED: [&str; 4] = [
    "sso_account_id",
    "sso_role_name",
    "sso_region",
    "sso_start_url",
];

pub(super) fn is_set_up(profile: &Profile) -> bool {
    REQUIRED[..2].iter().any(|key| profile.get(key).is_some())
}

/// A context in which reqsign finds `profile`, and reaches the endpoints that are set for SSO.
pub(super) fn context(
    context: &Context,
    config: &Config,
    profile: &Profile,
    environment: &Arc<Environment>,
) -> Result<Context> {
    let file = PlainFile {
        text: plain_text(config, profile)?,
        others: context.clone(),
    };
    let mut envs = context.env_vars();
    envs.insert("AWS_CONFIG_FILE".into(), PLAIN_FILE.into());
    envs.remove("AWS_PROFILE");
    let home_dir = context.home_dir();
    let context = context.clone().with_file_read(file);
    let context = context.with_env(StaticEnv { home_dir, envs });
    let environment = environment.clone();
    Ok(intercepted(&context, move |context, mut request| {
        let endpoint = match request.uri().host().unwrap_or_default() {
            host if host.starts_with("portal.sso.") => environment.endpoint(Service::SSO),
            host if host.starts_with("oidc.") => environment.endpoint(Service::SSO_OIDC),
            _ => Ok(None),
        };
        async move {
            if let Some((_, endpoint)) = endpoint.map_err(bad_setting)? {
                let rest = request.uri().path_and_query().map_or("", |it| it.as_str());
                let url = format!("{}{rest}", endpoint.as_str().trim_end_matches('/'));
                request = redirected(request, &url)?;
            }
            context.http_send(request).await
        }
    }))
}

fn plain_text(config: &Config, profile: &Profile) -> Result<String> {
    let name = profile.get("sso_session");
    let missing = || bad_profile(profile, "has an `sso_session` that is missing");
    let session = name.map(|name| config.sso_sessions.get(name).ok_or_else(missing));
    let session = session.transpose()?;
    let mut settings = String::new();
    for key in REQUIRED {
        let shared = session.and_then(|session| session.get(key));
        let value = profile
            .get(key)
            .or(shared)
            .filter(|value| !value.contains('\n') && shared.is_none_or(|shared| shared == *value));
        let unclear = || bad_profile(profile, &format!("needs one value for `{key}`"));
        settings += &format!("{key}={}\n", value.ok_or_else(unclear)?);
    }
    let session = name.map(|name| format!("sso_session={name}\n[sso-session {name}]\n{settings}"));
    Ok(format!(
        "[default]\n{settings}{}",
        session.unwrap_or_default()
    ))
}

#[derive(Debug)]
struct PlainFile {
    text: String,
    others: Context,
}

impl FileRead for PlainFile {
    async fn file_read(&self, path: &str) -> Result<Vec<u8>> {
        match path {
            PLAIN_FILE => Ok(self.text.clone().into_bytes()),
            _ => self.others.file_read(path).await,
        }
    }
}
