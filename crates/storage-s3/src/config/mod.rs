//! AWS's `config` and `credentials` files, as the AWS CLI reads them.

mod ini;
mod text;

use std::collections::BTreeMap;
use std::path::PathBuf;

use storage_core::Result;

pub(crate) use self::ini::{Section, nested};
pub(crate) use self::text::{expand, words};
use crate::errors::invalid_config;

const DEFAULT_PROFILE: &str = "default";

/// Both files. It holds secrets, and so is not `Debug`.
#[derive(Default)]
pub(crate) struct Config {
    pub(crate) selected: Profile,
    pub(crate) profiles: BTreeMap<String, Profile>,
    pub(crate) sso_sessions: BTreeMap<String, Section>,
    pub(crate) services: BTreeMap<String, Section>,
}

#[derive(Clone, Default)]
pub(crate) struct Profile {
    pub(crate) name: String,
    pub(crate) in_config: Section,
    pub(crate) in_credentials: Section,
}

impl Profile {
    pub(crate) fn get(&self, key: &str) -> Option<&str> {
        self.in_credentials.get(key).or(self.in_config.get(key))
    }
}

impl Config {
    /// Reads the files, and selects the profile that `s3.profile-name` or the environment names.
    pub(crate) fn load(named: Option<&str>) -> Result<Self> {
        let mut config = Self::default();
        for (header, section) in read("AWS_CONFIG_FILE", "~/.aws/config")? {
            match words(&header, true).as_deref() {
                _ if header == DEFAULT_PROFILE => config.profile(&header).in_config = section,
                Some([_, name]) if header.starts_with("profile") => {
                    config.profile(name).in_config = section;
                }
                Some([_, name]) if header.starts_with("sso-session") => {
                    config.sso_sessions.insert(name.clone(), section);
                }
                Some([_, name]) if header.starts_with("services") => {
                    config.services.insert(name.clone(), section);
                }
                _ => {}
            }
        }
        for (name, section) in read("AWS_SHARED_CREDENTIALS_FILE", "~/.aws/credentials")? {
            config.profile(&name).in_credentials = section;
        }
        let (setting, name) = selection(named)?;
        if name != DEFAULT_PROFILE && !config.profiles.contains_key(&name) {
            return Err(invalid_config(format!(
                "`{setting}` names the profile {name}, which is in neither the config file nor \
                 the credentials file"
            )));
        }
        config.selected = config.profiles.get(&name).cloned().unwrap_or_default();
        config.selected.name = name;
        Ok(config)
    }

    fn profile(&mut self, name: &str) -> &mut Profile {
        let profile = self.profiles.entry(name.to_owned()).or_default();
        name.clone_into(&mut profile.name);
        profile
    }
}

/// The `[Credentials]` sections of the files of boto 2, which the AWS CLI still reads.
pub(crate) fn boto_credentials() -> Result<Vec<Section>> {
    let mut sections = read("BOTO_CONFIG", "/etc/boto.cfg")?;
    sections.extend(read("BOTO_CONFIG", "~/.boto")?);
    sections.retain(|(header, _)| header == "Credentials");
    Ok(sections.into_iter().map(|(_, section)| section).collect())
}

/// An empty variable counts as unset.
pub(crate) fn variable(name: &str) -> Option<String> {
    let value = std::env::var(name).ok()?;
    Some(value.trim().to_owned()).filter(|value| !value.is_empty())
}

fn read(variable: &str, usual_path: &str) -> Result<Vec<(String, Section)>> {
    let path = match std::env::var_os(variable)
        .unwrap_or(usual_path.into())
        .into_string()
    {
        Ok(path) => expand(variable, &path)?,
        Err(not_text) => PathBuf::from(not_text),
    };
    let sections = ini::read(&path)?;
    // The CLI passes over these, and goes to AWS as someone else than was meant.
    let is_nearly_default = |header: &str| {
        header != DEFAULT_PROFILE
            && header.split(']').next().map(str::trim) == Some(DEFAULT_PROFILE)
    };
    if sections.iter().any(|(header, _)| is_nearly_default(header)) {
        let why = "must have `[default]` with no spaces in it and no `]` after it";
        return Err(invalid_config(format!("{} {why}", path.display())));
    }
    Ok(sections)
}

/// The setting that selects a profile, and its value.
fn selection(named: Option<&str>) -> Result<(&'static str, String)> {
    let (usual, older) = ("AWS_PROFILE", "AWS_DEFAULT_PROFILE");
    match (named, variable(usual), variable(older)) {
        (Some(name), ..) => Ok(("s3.profile-name", name.to_owned())),
        // boto3 takes the older one, and AWS's other SDKs the usual one.
        (None, Some(one), Some(other)) if one != other => Err(invalid_config(format!(
            "`{usual}` and `{older}` name different profiles; unset one"
        ))),
        (None, None, Some(name)) => Ok((older, name)),
        (None, name, _) => Ok((usual, name.unwrap_or(DEFAULT_PROFILE.into()))),
    }
}
