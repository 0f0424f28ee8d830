//! The `storage` command. Programs use `storage-bundle`; this library only lets one embed the
//! command as it is.

mod args;
mod commands;
mod failure;
mod globs;
mod help;
mod hints;
mod interrupt;
mod locate;
mod output;
mod progress;
mod settings;
mod usage;
mod watch;

use std::ffi::OsString;
use std::time::Duration;

use crate::args::Args;
use crate::failure::Failure;
use crate::output::Output;

/// How long disk work that was under way may take to remove its temporary files.
const SHUTDOWN: Duration = Duration::from_secs(10);

/// Runs the command line `words`, the first of which names the program, and ends the process.
pub fn main(words: impl IntoIterator<Item = OsString>) -> ! {
    let words: Vec<OsString> = words.into_iter().collect();
    let (output, result) = match usage::parse(&words) {
        Ok(args) => {
            let output = Output::new(args.json);
            let result = run(args, &output);
            (output, result)
        }
        Err(failure) => (Output::new(usage::asks_for_json(&words)), Err(failure)),
    };
    // Held to the end, so that no thread's log line can follow the failure.
    let _stderr = std::io::stderr().lock();
    if let Err(failure) = result {
        output.failure(&failure);
        std::process::exit(failure.exit_code());
    }
    std::process::exit(0)
}

fn run(args: Args, output: &Output) -> Result<(), Failure> {
    output::start_logging();
    let runtime = tokio::runtime::Runtime::new()?;
    let result = runtime.block_on(commands::run(args, output));
    let flushed = output.flush();
    runtime.shutdown_timeout(SHUTDOWN);
    result.and(flushed)
}
