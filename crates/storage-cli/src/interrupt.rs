//! Ctrl-C, SIGTERM and SIGHUP, for commands that must tidy up before they end.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;

/// Ctrl-C also kills the program that feeds `put`, which looks like the end of the input. So this
/// is a flag that the signal handler itself sets: a message to the runtime could come too late.
#[derive(Debug, Clone)]
pub(crate) struct Interrupt(Arc<AtomicUsize>);

impl Interrupt {
    /// Catches the first signal. A second Ctrl-C or SIGTERM ends the process at once.
    pub(crate) fn catch() -> io::Result<Self> {
        let caught = Arc::new(AtomicUsize::new(0));
        let is_second = Arc::new(AtomicBool::new(false));
        for signal in [SIGINT, SIGTERM] {
            flag::register_conditional_default(signal, is_second.clone())?;
            flag::register(signal, is_second.clone())?;
            flag::register_usize(signal, caught.clone(), signal as usize)?;
        }
        // A closing terminal can send this twice, or beside SIGTERM, so it never counts as a second.
        #[cfg(unix)]
        if !is_ignored(libc::SIGHUP) {
            flag::register_usize(libc::SIGHUP, caught.clone(), libc::SIGHUP as usize)?;
        }
        Ok(Self(caught))
    }

    pub(crate) fn signal(&self) -> Option<i32> {
        Some(self.0.load(Ordering::SeqCst) as i32).filter(|&signal| signal != 0)
    }

    pub(crate) async fn wait(&self) -> i32 {
        loop {
            if let Some(signal) = self.signal() {
                return signal;
            }
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    }
}

/// As `nohup` leaves SIGHUP.
#[cfg(unix)]
#[allow(unsafe_code)]
fn is_ignored(signal: i32) -> bool {
    // SAFETY: zeroes are a valid `sigaction`, and with no new action the call only fills it in.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action) == 0
            && action.sa_sigaction == libc::SIG_IGN
    }
}
