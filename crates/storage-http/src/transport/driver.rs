//! Driving a connection from the task that waits for it.
//!
//! A task of its own would cost each exchange two changes of thread, and each chunk a new buffer.
//! The socket still belongs to the background runtime, so a connection outlives any caller's.

use std::mem;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};

use futures::FutureExt;
use futures::future::{BoxFuture, Fuse};
use parking_lot::Mutex;

/// How often a connection that wakes itself is polled before other tasks get a turn.
const MAX_TURNS: usize = 4;

pub(super) struct Driver {
    /// Never locked: it only makes a download `Sync`.
    connection: Mutex<Fuse<BoxFuture<'static, ()>>>,
    relay: Arc<Relay>,
}

/// Wakes the task only while it waits. The two ends of hyper's channels wake each other, and here
/// both are one task.
struct Relay(Mutex<State>);

enum State {
    Running,
    Woken,
    Waiting(Waker),
}

impl Wake for Relay {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        let before = mem::replace(&mut *self.0.lock(), State::Woken);
        if let State::Waiting(task) = before {
            task.wake();
        }
    }
}

impl Driver {
    /// The connection's error reaches its request or its body.
    pub(super) fn new(connection: impl Future + Send + 'static) -> Self {
        Self {
            connection: Mutex::new(connection.map(drop).boxed().fuse()),
            relay: Arc::new(Relay(Mutex::new(State::Running))),
        }
    }

    /// Moves the connection on until `outcome`, which depends on nothing else, is ready.
    pub(super) fn poll<T>(
        &mut self,
        task: &Context<'_>,
        mut outcome: impl FnMut(&mut Context<'_>) -> Poll<T>,
    ) -> Poll<T> {
        let relay = Waker::from(self.relay.clone());
        let cx = &mut Context::from_waker(&relay);
        for _ in 0..MAX_TURNS {
            *self.relay.0.lock() = State::Running;
            let _ = self.connection.get_mut().poll_unpin(cx);
            if let Poll::Ready(outcome) = outcome(cx) {
                return Poll::Ready(outcome);
            }
            let mut state = self.relay.0.lock();
            if matches!(*state, State::Running) {
                *state = State::Waiting(task.waker().clone());
                return Poll::Pending;
            }
        }
        task.waker().wake_by_ref();
        Poll::Pending
    }
}
