//! Running one group at a time, and taking over from a runtime that has gone idle.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use futures::future::BoxFuture;
use parking_lot::Mutex;
use storage_io::{Error, ErrorKind};
use tokio::runtime::{Handle, RuntimeFlavor};
use tokio::task::JoinHandle;
use tokio::time::{Instant, timeout};

use super::queue::{Member, Outcome, Waiter};
use super::{Shared, group_commit};
use crate::{CommitError, OutOfRetries, Publisher};

/// How long a runtime may leave a task unrun before it counts as idle.
const IDLE_AFTER: Duration = Duration::from_secs(1);

/// The work of one group. It is kept outside its task, since a task on an idle runtime can be
/// neither run nor dropped.
pub(super) struct GroupTask {
    runtime: Handle,
    work: Mutex<Option<BoxFuture<'static, ()>>>,
}

/// How a member's wait ended.
pub(super) enum WaitResult {
    Finished(Outcome),
    /// Its group was stopped on an idle runtime. This is all that is known of it.
    Interrupted(CommitError),
}

/// Queues `member`, and waits for its outcome.
pub(super) async fn submit<P: Publisher>(
    shared: &Arc<Shared<P>>,
    member: Member<P::State>,
    mut waiter: Waiter,
) -> WaitResult {
    let deadline = shared.commit_loop.deadline(member.started);
    let interruptions = {
        let mut queue = shared.queue.lock();
        queue.push(member);
        queue.interruptions
    };
    start_next_group(shared);
    let mut ping = None;
    loop {
        match timeout(IDLE_AFTER, waiter.outcome()).await {
            Ok(Some(outcome)) => return WaitResult::Finished(outcome),
            Ok(None) if shared.queue.lock().interruptions != interruptions => {
                let why = "the runtime that was committing it went idle";
                return WaitResult::Interrupted(waiter.abandoned(why));
            }
            Ok(None) => {
                let why = "the task that was committing it panicked, or its runtime shut down";
                return WaitResult::Finished(Err(waiter.abandoned(why)));
            }
            Err(_) => {
                let is_overdue = Instant::now() >= deadline;
                if is_overdue && let Some(member) = shared.queue.lock().withdraw(&waiter) {
                    let why = "an earlier write of this process did not end in time";
                    let cause = Error::new(ErrorKind::Timeout, why);
                    return WaitResult::Finished(Err(
                        OutOfRetries::new(member.attempts, &cause).into()
                    ));
                }
                ping = stop_if_idle(shared, ping, is_overdue);
            }
        }
    }
}

/// An empty task on a group's runtime, which shows whether anything drives that.
type Ping = (Arc<GroupTask>, JoinHandle<()>);

/// Stops the running group if it has left the `last` ping unanswered, and else sends a new one.
///
/// A runtime with threads of its own is more likely busy than stuck, so it has until the deadline.
fn stop_if_idle<P: Publisher>(
    shared: &Shared<P>,
    last: Option<Ping>,
    is_overdue: bool,
) -> Option<Ping> {
    let group = shared.queue.lock().running.clone()?;
    let runtime = &group.runtime;
    if runtime.runtime_flavor() != RuntimeFlavor::CurrentThread && !is_overdue
        || runtime.id() == Handle::current().id()
    {
        return None;
    }
    if last.is_some_and(|(pinged, task)| Arc::ptr_eq(&pinged, &group) && !task.is_finished()) {
        // Work that is locked is being polled, so its runtime is only busy.
        let work = group.work.try_lock().and_then(|mut work| work.take());
        if work.is_some() {
            tracing::warn!("a commit was left on an idle runtime; its group goes on elsewhere");
            shared.queue.lock().interruptions += 1;
        }
        return None;
    }
    let task = runtime.spawn(async {});
    Some((group, task))
}

/// A group runs as a task, so that no caller can cancel it, and on the runtime of one of its own
/// members, since an earlier caller's may now be idle.
fn start_next_group<P: Publisher>(shared: &Arc<Shared<P>>) {
    let mut queue = shared.queue.lock();
    if queue.running.is_some() {
        return;
    }
    let mut members = Vec::new();
    queue.fill(&mut members);
    let Some(runtime) = members.first().map(|member| member.runtime.clone()) else {
        return;
    };
    let guard = StartNextOnDrop(shared.clone());
    let work = async move {
        group_commit::run(&guard.0, members).await;
        drop(guard);
    };
    let group = Arc::new(GroupTask {
        runtime: runtime.clone(),
        work: Mutex::new(Some(Box::pin(work))),
    });
    queue.running = Some(group.clone());
    drop(queue);
    let driver = Driver(group);
    runtime.spawn(poll_fn(move |cx| driver.poll(cx)));
}

/// A task's hold on a group's work, which ends with the task.
struct Driver(Arc<GroupTask>);

impl Driver {
    fn poll(&self, cx: &mut std::task::Context<'_>) -> Poll<()> {
        let mut work = self.0.work.lock();
        work.as_mut()
            .map_or(Poll::Ready(()), |work| work.as_mut().poll(cx))
    }
}

impl Drop for Driver {
    fn drop(&mut self) {
        let work = self.0.work.lock().take();
        drop(work);
    }
}

/// Starts the next group, however this one's work ends.
struct StartNextOnDrop<P: Publisher>(Arc<Shared<P>>);

impl<P: Publisher> Drop for StartNextOnDrop<P> {
    fn drop(&mut self) {
        self.0.queue.lock().running = None;
        start_next_group(&self.0);
    }
}
