//! Telling whether two locations are one object, which a copy and a delete would lose.

use std::time::Duration;

use storage_core::{
    Capability, Condition, Error, ErrorKind, Metadata, Payload, Result, WriteId, WriteRequest,
};

use crate::copied_source::{is_recent, time_between};
use crate::delete::delete_one;
use crate::request::{Lane, Replay, Target};

/// The coarsest step of a file's time, and so how far apart two protocols may put it.
pub(crate) const CLOCK_GRAIN: Duration = Duration::from_secs(2);

/// Whether their names say so.
pub(crate) fn is_same_object(from: &Target, to: &Target) -> bool {
    from.store.id.canonical == to.store.id.canonical && from.location.key() == to.location.key()
}

/// Whether the mark of a write to `to` would show on `from`, if they were one object.
pub(crate) fn share_marks(from: &Target, to: &Target) -> bool {
    from.has(Capability::Attributes) && to.has(Capability::Attributes)
}

/// Whether the stores say so. No name shows a second DNS name or user, a link, or a server that
/// ignores case. It costs one stat, unless the destination looks just like the source or cannot
/// be read. If doubt remains, it sees to it that a copy onto the source would show there.
pub(crate) async fn proves_same_object(
    from: &Target,
    to: &Target,
    condition: &Condition,
) -> Result<bool> {
    let doubt = |error: Error| {
        let doubt = "cannot tell whether the source and the destination are one object";
        error.not_applied().context(doubt)
    };
    let destination = match to.stat().await {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(false),
        Err(error) if error.kind() != ErrorKind::PermissionDenied => return Err(error),
        seen => seen,
    };
    let (source, _) = from.stat().await.map_err(|error| from.label(error))?;
    let is_marked = share_marks(from, to);
    match destination {
        Ok(_) if *condition == Condition::IfAbsent => {
            return Err(Error::new(ErrorKind::AlreadyExists, ""));
        }
        Ok((destination, _)) if !look_alike(&source, &destination) => return Ok(false),
        // A probe finds a second name of the folder, but not a link to the file.
        Ok(_) => {
            let (written, observed) = match to.has(Capability::Delete) {
                true => (to, from),
                false => (from, to),
            };
            if share_a_probe(written, observed).await.map_err(doubt)? {
                return Ok(true);
            }
        }
        Err(denied) if !is_marked && source.modified.is_none() => return Err(doubt(denied)),
        Err(_) => {}
    }
    if !is_marked && source.modified.is_some_and(is_recent) {
        // So that writing it again would change its time.
        tokio::time::sleep(CLOCK_GRAIN).await;
    }
    Ok(false)
}

fn look_alike(a: &Metadata, b: &Metadata) -> bool {
    a.size == b.size && time_between(a, b).is_none_or(|gap| gap <= CLOCK_GRAIN)
}

/// Whether an empty object that is written beside one shows beside the other.
pub(crate) async fn share_a_probe(written: &Target, observed: &Target) -> Result<bool> {
    let id = WriteId::random().to_string();
    let [written, observed] = [written, observed].map(|target| {
        let key = format!("{}.probe-{id:.12}", target.location.key());
        let mut probe = target.clone();
        probe.location = target.location.with_key(key);
        probe
    });
    let (backend, request) = (written.backend(), WriteRequest::default());
    let write = || backend.write(&written.location, Payload::default(), &request);
    let shows = async {
        written
            .request(Replay::Idempotent, Lane::Single, 0, write)
            .await?;
        match observed.stat().await {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
            found => found.map(|_| true),
        }
    };
    let shows = shows.await;
    if let Err(error) = delete_one(&written, None).await {
        let error = written.label(error);
        tracing::warn!(%error, "an empty probe may be left behind");
    }
    shows
}
