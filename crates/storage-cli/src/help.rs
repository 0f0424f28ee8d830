//! What `--help` says below the options.

pub(crate) const OVERVIEW: &str = "\
A URL is `scheme://bucket/key` or a local path. Keys are literal: nothing in them is decoded.

Examples:
  storage ls -r s3://lake/t
  storage sync ./data gs://lake/data
  storage --set s3.endpoint=http://localhost:9000 check s3://lake/scratch

Exit codes:
  0  success                        6  a setting, permission or location is wrong
  1  a failure of no known kind     7  damaged data or a malformed reply
  2  a mistake in the command line  8  it may have taken effect: see `settle`
  3  not found                      9  `check` found commits to be unsafe
  4  a condition failed; a conflict
  5  transient: try again later     129, 130, 143  stopped by a signal

Logs go to standard error, and follow RUST_LOG.";

pub(crate) fn examples(lines: &[&str]) -> String {
    format!(
        "Examples:\n  {}\n\n`storage --help` has the settings and the exit codes.",
        lines.join("\n  ")
    )
}

#[cfg(test)]
mod tests {
    use clap::{Command, CommandFactory, Parser};

    use crate::args::Args;

    /// The words of each use of the command, without the shell's around them.
    fn uses(help: &str) -> Vec<Vec<&str>> {
        let (_, examples) = help.split_once("Examples:\n").unwrap_or_default();
        let lines = examples.lines().take_while(|line| !line.is_empty());
        let commands = lines.map(|line| &line[line.find("storage ").unwrap()..]);
        let bare = commands.map(|command| command.split(['>', ')']).next().unwrap());
        bare.map(|it| it.split_whitespace().collect()).collect()
    }

    fn check(command: &Command) {
        let name = command.get_name();
        let help = command.get_after_help().map(ToString::to_string);
        let uses = uses(help.as_deref().unwrap_or_default());
        let shows_itself = uses.iter().any(|words| words.contains(&name));
        assert!(shows_itself, "`{name}` has no example");
        for words in uses {
            let error = Args::try_parse_from(&words).err();
            assert!(error.is_none(), "{words:?}: {error:?}");
        }
        for argument in command.get_arguments() {
            let id = argument.get_id();
            assert!(
                argument.get_help().is_some(),
                "`{name}` does not explain {id}"
            );
        }
        command.get_subcommands().for_each(check);
    }

    #[test]
    fn every_command_explains_its_arguments_and_has_an_example_that_parses() {
        check(&Args::command());
    }
}
