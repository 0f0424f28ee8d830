//! The steps of a commit, which the loop calls and a table format or catalog implements.

use std::time::Duration;

use storage_io::{Error, async_trait};

use crate::LostRace;

/// One commit, as the steps that [`CommitLoop::run`](crate::CommitLoop::run) calls.
///
/// It assumes nothing about versions, ids or storage, so the table may lie behind a catalog and
/// have other engines' commits in it. Each step makes one try, and never sleeps or resends.
#[async_trait]
pub trait Operation: Send + Sized {
    /// The table as it was loaded.
    type Head: Send;

    /// One attempt: all that is sent, and all that is needed to recognize it later.
    type Prepared: Send + Sync;

    /// A conflict, or any other failure of a step.
    type Error: std::error::Error + Send;

    /// Loads the table. An error ends the commit.
    async fn load(&mut self, freshness: Freshness) -> Result<Self::Head, Self::Error>;

    /// Checks the commit against what has landed, and writes what this attempt needs. Keep in
    /// `self` the work that a later attempt can reuse. No earlier attempt can still land.
    ///
    /// An old head can show a conflict that is none. So an error or [`Preparation::Done`] ends the
    /// commit only on a [`Freshness::Latest`] head. On any other, the loop loads that and asks again.
    async fn prepare(
        &mut self,
        head: Self::Head,
    ) -> Result<Preparation<Self::Prepared>, Self::Error>;

    /// Sends the attempt. A resend gets the same `prepared`, and must carry the same bytes.
    ///
    /// If a client below resent the request, a refusal may be due to its own first copy. That is
    /// [`Publication::Unknown`].
    async fn publish(&mut self, prepared: &Self::Prepared) -> Publication;

    /// Looks for an attempt whose effect is unknown. After an error the loop asks again, and
    /// sends nothing meanwhile.
    async fn resolve(&mut self, prepared: &Self::Prepared) -> Result<Resolution, Self::Error>;

    /// Deletes what the operation wrote and `landed` does not use. With `None`, no attempt landed
    /// and none ever will. It cannot fail the commit.
    ///
    /// It is called once, but never after an unknown outcome, nor if the loop's future is dropped.
    /// So delete nothing in `Drop`: an attempt may still land then.
    async fn clean_up(self, landed: Option<&Self::Prepared>);

    /// The longest that the loop may wait before the next attempt, or `None` to give up.
    ///
    /// Only an operation that commits for several callers needs its own: it holds each to
    /// [`LostRace::time_left`], fails those that have run out, and gives the least of the rest.
    fn after_lost_race(&mut self, race: &LostRace<'_>) -> Option<Duration> {
        race.time_left(race.attempts, race.started).ok()
    }
}

/// How fresh a head must be. The latest head will do for every case.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Freshness {
    /// Any head that is likely to be current, best with no request.
    Cached,
    /// A head that was just read. After a lost race speed matters most, so checks that
    /// publishing repeats may be left out.
    Recent,
    /// A head that certainly exists, and includes all that was acknowledged before the call.
    Latest,
}

/// What [`Operation::prepare`] found to do. This enum is closed.
#[derive(Debug, Clone)]
pub enum Preparation<P> {
    /// Send this attempt.
    Publish(P),
    /// Send nothing, and count this as landed: the commit changes nothing, or its idempotency key
    /// is in the table already.
    Done(P),
}

/// How one attempt to publish ended. This enum is closed.
#[derive(Debug, Clone)]
pub enum Publication {
    /// It is durable and every reader will see it.
    Landed,
    /// It had no effect and never will, and another attempt may succeed. That one waits for the
    /// error's [`retry_after`](Error::retry_after), if it has one.
    Lost(Error),
    /// It had no effect and never will, and another attempt would fail too.
    Failed(Error),
    /// Anything else. [`Operation::resolve`] is asked next, which for an [`Engine`](crate::Engine)
    /// goes by [`Publisher::receipt`](crate::Publisher::receipt).
    Unknown(Error),
}

/// What [`Operation::resolve`] found. This enum is closed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Resolution {
    /// The attempt is in the table.
    Landed,
    /// It is not, and no copy of it can ever land, so the loop may prepare another. Another
    /// writer's commit proves this only if it breaks a condition that the attempt carries.
    Lost,
    /// It may still land, and at most one copy can. The loop resends it, and asks again.
    Pending,
    /// Asking again will not tell, as the history has expired or a resend could apply twice. The
    /// outcome is unknown.
    Unknown,
}
