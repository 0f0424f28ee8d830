//! The environment that tests and servers run in: none of the caller's cloud credentials, and no
//! lookups at a cloud's metadata address.

use std::collections::BTreeMap;
use std::env;
use std::ffi::OsString;
use std::path::Path;
use std::process::Command;

/// Variables that start with one of these can hold a credential, or point to one.
const CLOUD_PREFIXES: &[&str] = &[
    "ACTIONS_ID_TOKEN_",
    "AWS_",
    "AZBLOB_",
    "AZURE",
    "CLOUDSDK_",
    "GCE_",
    "GCLOUD_",
    "GOOGLE_",
    "IDENTITY_",
    "MINIO_",
    "MSI_",
    "RCLONE_",
    "STORAGE_EMULATOR_",
    "WEED_",
];

/// Changes to this process's environment. `None` removes a variable.
#[derive(Debug)]
pub(crate) struct Environment(BTreeMap<OsString, Option<OsString>>);

impl Environment {
    /// Cuts the clouds off. Their tools are sent to look for settings under `empty_folder`.
    pub(crate) fn without_clouds(empty_folder: &Path) -> Self {
        Self::replacing(env::vars_os().map(|(name, _)| name), empty_folder)
    }

    fn replacing(inherited: impl Iterator<Item = OsString>, empty_folder: &Path) -> Self {
        let is_cloud = |name: &OsString| {
            let name = name.to_string_lossy();
            CLOUD_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
        };
        let mut this = Self(inherited.filter(is_cloud).map(|n| (n, None)).collect());
        this.set("AWS_EC2_METADATA_DISABLED", "true");
        this.set("AZURE_TOKEN_CREDENTIALS", "EnvironmentCredential");
        this.set("NO_GCE_CHECK", "true");
        this.set("AWS_CONFIG_FILE", empty_folder.join("aws-config"));
        this.set("AWS_SHARED_CREDENTIALS_FILE", empty_folder.join("aws-keys"));
        this.set("AZURE_CONFIG_DIR", empty_folder.join("azure"));
        this.set("CLOUDSDK_CONFIG", empty_folder.join("gcloud"));
        for name in ["NO_PROXY", "no_proxy"] {
            // Cargo may need the caller's proxy, but the servers are not behind it.
            let mut hosts = OsString::from("127.0.0.1,localhost");
            if let Some(others) = env::var_os(name).filter(|others| !others.is_empty()) {
                hosts.push(",");
                hosts.push(others);
            }
            this.set(name, hosts);
        }
        this
    }

    pub(crate) fn set(&mut self, name: &str, value: impl Into<OsString>) {
        self.0.insert(name.into(), Some(value.into()));
    }

    pub(crate) fn apply<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        for (name, value) in &self.0 {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        command
    }

    /// The same changes, for a POSIX shell.
    pub(crate) fn to_shell(&self) -> String {
        let line = |(name, value): (&OsString, &Option<OsString>)| match value {
            Some(value) => format!("export {}={}\n", quoted(name), quoted(value)),
            None => format!("unset {}\n", quoted(name)),
        };
        self.0.iter().map(line).collect()
    }
}

fn quoted(word: &OsString) -> String {
    let word = word.to_string_lossy();
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "_-/.,:".contains(c);
    if word.chars().all(is_plain) {
        word.into_owned()
    } else {
        format!("'{}'", word.replace('\'', r"'\''"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn drops_credentials_and_switches_metadata_off() {
        let inherited = ["AWS_PROFILE", "AWS_EC2_METADATA_DISABLED", "PATH"];
        let inherited = inherited.into_iter().map(OsString::from);
        let shell = Environment::replacing(inherited, Path::new("/it's")).to_shell();
        let lines: Vec<_> = shell.lines().collect();
        assert!(lines.contains(&"unset AWS_PROFILE"));
        assert!(lines.contains(&"export AWS_EC2_METADATA_DISABLED=true"));
        assert!(shell.contains(r"export AZURE_CONFIG_DIR='/it'\''s"));
        assert!(!lines.contains(&"unset PATH"));
    }
}
