//! `put`, and `settle` for a write whose outcome was unknown.

use std::io::{self, IsTerminal, Read};

use futures::Stream;
use indicatif::HumanBytes;
use serde_json::{Value, json};
use storage_bundle::{
    Bytes, Condition, Error, ErrorClass, PendingWrite, Settlement, Storage, Written,
};
use tokio::sync::mpsc;

use super::Outcome;
use crate::failure::Failure;
use crate::locate::locate;
use crate::output::Output;
use crate::watch::Watch;
use crate::{progress, settings};

const CHUNK: usize = 1 << 20;

pub(super) async fn put(
    storage: &Storage,
    url: &str,
    condition: Condition,
    content_type: Option<String>,
    output: &Output,
) -> Outcome {
    let at = locate(url)?;
    let size = stdin_size();
    let watch = Watch::new(match size {
        Some(size) => progress::sized(output, size),
        None => progress::open_ended(output),
    })?;
    let storage = settings::for_transfer(storage, &at, Some(&watch))?;

    let mut write = storage.write_stream(&at, stdin());
    write = write.condition(condition);
    if let Some(size) = size {
        write = write.size_hint(size);
    }
    if let Some(content_type) = content_type {
        write = write.content_type(content_type);
    }
    let written = watch
        .run(("write", &at), async { Ok(write.await?) })
        .await?;
    output.outcome(&row(&written), format_args!("wrote {}", in_words(&written)));
    Ok(())
}

pub(super) async fn settle(
    storage: &Storage,
    url: &str,
    id: &str,
    condition: Condition,
    output: &Output,
) -> Outcome {
    let write = PendingWrite::new(locate(url)?, id.parse()?, condition);
    let unsettled = |failure: Failure| failure.unsettled_write(&write);
    match storage.settle(&write).await {
        Ok(Settlement::Landed(written)) => {
            let mut row = row(&written);
            row["outcome"] = "landed".into();
            output.row(&row, format_args!("it landed: {}", in_words(&written)));
        }
        Ok(Settlement::NotApplied) => {
            let row = json!({"outcome": "not_applied", "location": write.location});
            output.row(&row, "it was not applied, and never will be");
        }
        Ok(_) => {
            let why = "what is there now does not show whether the write landed";
            let failure = Failure::new("unsettled", ErrorClass::Unknown, why);
            return Err(unsettled(failure.during("settle", &write.location))
                .advising("ask again later, or read the object and judge by its content"));
        }
        Err(error) => return Err(unsettled(error.into())),
    }
    Ok(())
}

fn row(written: &Written) -> Value {
    json!({"location": written.location, "size": written.size, "version": written.version})
}

fn in_words(written: &Written) -> String {
    let words = format!("{} to {}", HumanBytes(written.size), written.location);
    match &written.version {
        Some(version) => format!("{words}, version {version}"),
        None => words,
    }
}

/// Reads on a thread of its own: a blocked read cannot be cancelled, and must not hold up the
/// runtime's shutdown.
fn stdin() -> impl Stream<Item = Result<Bytes, Error>> + Send + 'static {
    let (sender, mut chunks) = mpsc::channel(2);
    let was_terminal = io::stdin().is_terminal();
    std::thread::spawn(move || {
        loop {
            let mut chunk = Vec::with_capacity(CHUNK);
            let read = io::stdin().take(CHUNK as u64).read_to_end(&mut chunk);
            // A terminal that hangs up reads as the end of the input, before any signal comes.
            let read = match was_terminal && !io::stdin().is_terminal() {
                true => Err(io::Error::new(
                    io::ErrorKind::BrokenPipe,
                    "the terminal is gone",
                )),
                false => read,
            };
            let is_last = !matches!(read, Ok(CHUNK));
            let item = match read {
                Ok(_) => Ok(Bytes::from(chunk)),
                Err(error) => Err(Error::from(error).not_applied().context("standard input")),
            };
            if sender.blocking_send(item).is_err() || is_last {
                return;
            }
        }
    });
    futures::stream::poll_fn(move |context| chunks.poll_recv(context))
}

/// What is left of a file that standard input was redirected from.
#[cfg(unix)]
fn stdin_size() -> Option<u64> {
    use std::io::Seek;
    use std::os::fd::AsFd;
    let mut file = std::fs::File::from(io::stdin().as_fd().try_clone_to_owned().ok()?);
    let size = file.metadata().ok().filter(|m| m.is_file())?.len();
    let left = size.checked_sub(file.stream_position().ok()?);
    left.filter(|&left| left > 0)
}

#[cfg(not(unix))]
fn stdin_size() -> Option<u64> {
    None
}
