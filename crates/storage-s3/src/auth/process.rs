//! Running a profile's `credential_process`.
//!
//! reqsign logs the command line that it is given, and an argument can be a secret. So it is given
//! a placeholder, and an executor that runs the real command.

use std::fmt;

use reqsign_aws_v4::{Credential, ProcessCredentialProvider};
use reqsign_core::{CommandExecute, CommandOutput, Context, ProvideCredential, Result};

use crate::config::words;

pub(super) struct Command {
    program: String,
    arguments: Vec<String>,
    context: Context,
}

impl Command {
    pub(super) fn parse(line: &str, context: &Context) -> Option<Self> {
        let mut words = words(line, !cfg!(windows))?.into_iter();
        Some(Self {
            program: words.next().filter(|program| !program.is_empty())?,
            arguments: words.collect(),
            context: context.clone(),
        })
    }

    pub(super) async fn run(self) -> Result<Option<Credential>> {
        let context = self.context.clone().with_command_execute(self);
        let provider = ProcessCredentialProvider::new().with_command("(hidden)");
        provider.provide_credential(&context).await
    }
}

impl CommandExecute for Command {
    async fn command_execute(&self, _: &str, _: &[&str]) -> Result<CommandOutput> {
        let arguments: Vec<&str> = self.arguments.iter().map(String::as_str).collect();
        self.context
            .command_execute(&self.program, &arguments)
            .await
    }
}

impl fmt::Debug for Command {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Command").finish_non_exhaustive()
    }
}
