//! Seeded and scripted faults round any backend.

mod inject;
mod layer;
mod script;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use inject::Blow;
use parking_lot::Mutex;
pub use script::Script;
use storage_io::Location;
use tokio::sync::watch;

/// A way in which one call to a backend goes wrong.
///
/// | fault | reaches the store | the handle sees |
/// |---|---|---|
/// | `FailBefore` | no | `Unavailable` or `Timeout` with an unknown effect, or a refused `Connection` |
/// | `FailAfter` | yes | `Unavailable`, `Timeout` or `Connection` with an unknown effect |
/// | `ApplyLate` | after the error | `Timeout` with an unknown effect; only on calls that change something |
/// | `Delay` | yes | the reply, late; past `io.stall-timeout`, a `Timeout` |
/// | `Throttle` | no | `RateLimited` with a time to wait |
/// | `Cut` | reads only | `Connection`, part-way through the body of a read |
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Fault {
    /// The call fails and never reaches the store, though the caller may be unable to tell.
    FailBefore,
    /// The call reaches the store, and its reply is lost.
    FailAfter,
    /// The call times out, and reaches the store after the caller saw the error. It strikes only
    /// calls that change something.
    ApplyLate,
    /// The call is slow, and otherwise sound.
    Delay,
    /// The call is refused as `RateLimited`, with a time to wait.
    Throttle,
    /// The connection breaks: part-way through the body of a read, and before any other call
    /// reaches the store.
    Cut,
}

impl Fault {
    /// Every fault.
    pub const ALL: &'static [Self] = &[
        Self::FailBefore,
        Self::FailAfter,
        Self::ApplyLate,
        Self::Delay,
        Self::Throttle,
        Self::Cut,
    ];

    fn can_strike(self, call: Call) -> bool {
        self != Self::ApplyLate
            || !matches!(call, Call::Read | Call::Stat | Call::List | Call::Presign)
    }
}

/// One attempt, as a backend sees it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Call {
    /// The start of a read.
    Read,
    /// A stat, which is also how a write is settled.
    Stat,
    /// A write in one request.
    Write,
    /// One page of a listing.
    List,
    /// A delete of one object or of a batch.
    Delete,
    /// The start of an upload.
    StartUpload,
    /// One part of an upload.
    WritePart,
    /// The request that publishes an upload.
    CompleteUpload,
    /// The request that discards an upload.
    AbortUpload,
    /// A copy within the store.
    Copy,
    /// An atomic rename.
    Rename,
    /// The making of a presigned URL.
    Presign,
}

/// A fault that struck.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Injected {
    /// What went wrong.
    pub fault: Fault,
    /// The call that it struck.
    pub call: Call,
    /// Where: the destination of a copy or rename, and the first object of a batch.
    pub location: Location,
}

/// A [`Layer`](storage_io::Layer) that makes calls fail, by chance or by [`Script`].
///
/// Clones share their state: give one to the handle, and keep one to steer it. Its errors are
/// honest: one has the effect `NotApplied` only if the call never reaches the store. On a paused
/// clock with one thread, the same seed and calls give the same faults.
///
/// ```
/// # use storage_mem as _;
/// use storage_io::Storage;
/// use storage_testkit::{Call, Fault, Faults, Script};
///
/// # #[tokio::main(flavor = "current_thread", start_paused = true)]
/// # async fn main() -> storage_io::Result<()> {
/// let faults = Faults::new(7);
/// let storage = Storage::builder().layer(faults.clone()).build()?;
///
/// // The create lands, its reply is lost, and the resend is refused. It still succeeds.
/// faults.script(Script::new(Fault::FailAfter).on(Call::Write));
/// storage.write("mem://faults/head", "1").if_absent().await?;
/// assert_eq!(faults.calls(Call::Write), 2);
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Faults {
    state: Arc<Mutex<State>>,
    /// How many late calls have yet to finish.
    late: watch::Sender<usize>,
}

struct State {
    rng: Rng,
    enabled: bool,
    chances: BTreeMap<Fault, f64>,
    only: Option<Vec<Call>>,
    max_delay: Duration,
    scripts: Vec<Script>,
    calls: BTreeMap<Call, u64>,
    injected: Vec<Injected>,
}

impl Faults {
    /// A layer that injects nothing until it is given chances or scripts.
    pub fn new(seed: u64) -> Self {
        let state = State {
            rng: Rng::with_seed(seed),
            enabled: true,
            chances: BTreeMap::new(),
            only: None,
            max_delay: Duration::from_secs(1),
            scripts: Vec::new(),
            calls: BTreeMap::new(),
            injected: Vec::new(),
        };
        Self {
            state: Arc::new(Mutex::new(state)),
            late: watch::Sender::new(0),
        }
    }

    /// Makes `fault` strike each call with a chance from 0 to 1. A call suffers one fault at
    /// most, so chances that add up to more than 1 are scaled down to add up to 1.
    ///
    /// # Panics
    ///
    /// If `chance` is not between 0 and 1.
    #[must_use]
    #[track_caller]
    pub fn with(self, fault: Fault, chance: f64) -> Self {
        assert!(
            (0.0..=1.0).contains(&chance),
            "the chance of {fault:?} must be between 0 and 1, not {chance}"
        );
        self.state.lock().chances.insert(fault, chance);
        self
    }

    /// Gives each fault the same chance, as [`with`](Self::with) does.
    #[must_use]
    pub fn with_all(self, chance: f64) -> Self {
        let add = |faults: Self, &fault| faults.with(fault, chance);
        Fault::ALL.iter().fold(self, add)
    }

    /// Limits faults by chance to these calls. Scripts are not limited.
    #[must_use]
    pub fn only(self, calls: impl IntoIterator<Item = Call>) -> Self {
        self.state.lock().only = Some(calls.into_iter().collect());
        self
    }

    /// Sets the longest delay, lateness and time to wait after throttling. The default is 1 s.
    #[must_use]
    pub fn max_delay(self, longest: Duration) -> Self {
        self.state.lock().max_delay = longest;
        self
    }

    /// Adds a script, which counts calls from now on. Every script counts each call that it
    /// matches. Where several would strike one call, the earliest does.
    pub fn script(&self, script: Script) {
        self.state.lock().scripts.push(script);
    }

    /// Forgets all scripts.
    pub fn clear_scripts(&self) {
        self.state.lock().scripts.clear();
    }

    /// Switches chances and scripts on or off. Late calls that are under way still land.
    pub fn set_enabled(&self, enabled: bool) {
        self.state.lock().enabled = enabled;
    }

    /// Waits until no late call is under way.
    pub async fn drain(&self) {
        // The channel cannot close, as `self` holds a sender.
        let _ = self.late.subscribe().wait_for(|&late| late == 0).await;
    }

    /// The faults that have struck, in order.
    pub fn injected(&self) -> Vec<Injected> {
        self.state.lock().injected.clone()
    }

    /// How many such calls the layer has seen, struck or not.
    pub fn calls(&self, call: Call) -> u64 {
        self.state.lock().calls.get(&call).copied().unwrap_or(0)
    }

    /// Counts a call, and decides what becomes of it.
    fn decide(&self, call: Call, locations: &[Location]) -> Option<Blow> {
        let state = &mut *self.state.lock();
        *state.calls.entry(call).or_default() += 1;
        let location = locations.first().filter(|_| state.enabled)?;
        let blow = state.scripted(call, locations);
        let blow = blow.or_else(|| state.by_chance(call))?;
        state.injected.push(Injected {
            fault: blow.fault,
            call,
            location: location.clone(),
        });
        Some(blow)
    }
}

impl State {
    fn scripted(&mut self, call: Call, locations: &[Location]) -> Option<Blow> {
        let mut first = None;
        for script in &mut self.scripts {
            first = first.or(script.count(call, locations, self.max_delay));
        }
        self.scripts.retain(|script| !script.is_spent());
        first
    }

    fn by_chance(&mut self, call: Call) -> Option<Blow> {
        if self.only.as_ref().is_some_and(|only| !only.contains(&call)) {
            return None;
        }
        let mut draw = self.rng.f64() * self.chances.values().sum::<f64>().max(1.0);
        let (&fault, _) = self.chances.iter().find(|&(_, chance)| {
            draw -= chance;
            draw < 0.0
        })?;
        let blow = || Blow::random(fault, self.max_delay, &mut self.rng);
        fault.can_strike(call).then(blow)
    }
}

impl fmt::Debug for Faults {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let state = self.state.lock();
        f.debug_struct("Faults")
            .field("enabled", &state.enabled)
            .field("chances", &state.chances)
            .field("scripts", &state.scripts)
            .finish_non_exhaustive()
    }
}
