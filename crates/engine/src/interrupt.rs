//! Stops a running statement, from any thread.
//!
//! A statement may be waiting, computing, asleep in `sleep()` or blocked on Python, and each needs
//! its own nudge. A commit is never interrupted, so the client is always told the truth about it.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock, Weak};

use nerite_python::StatementCalls;
use nerite_types::{Error, ErrorKind, Result};
use tokio_util::sync::CancellationToken;

use crate::history::Meter;

pub(crate) struct Interrupt {
    reason: OnceLock<Error>,
    token: CancellationToken,
    /// Polled by built-in functions that block.
    pub(crate) flag: Arc<AtomicBool>,
    /// While it waits for memory.
    pub(crate) is_queued: AtomicBool,
    pub(crate) python: StatementCalls,
    pub(crate) meter: Arc<Meter>,
}

impl Interrupt {
    pub(crate) fn new(python: StatementCalls, meter: Arc<Meter>) -> Arc<Self> {
        let (reason, token, flag, is_queued) = Default::default();
        Arc::new(Self { reason, token, flag, is_queued, python, meter })
    }

    /// Only the first reason is kept.
    pub(crate) fn raise(&self, reason: Error) {
        if self.reason.set(reason).is_ok() {
            self.flag.store(true, Ordering::Relaxed);
            self.token.cancel();
            self.python.cancel();
        }
    }

    pub(crate) fn cancel(&self) {
        self.raise(cancelled());
    }

    /// Resolves with the reason, once there is one.
    pub(crate) async fn raised(&self) -> Error {
        self.token.cancelled().await;
        self.reason.get().cloned().unwrap_or_else(no_reason)
    }

    /// Runs `work` unless interrupted. Whatever fails after an interrupt reports its reason instead.
    pub(crate) async fn guard<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let outcome = self.token.run_until_cancelled(work).await;
        match (outcome, self.reason.get()) {
            (_, Some(reason)) => Err(reason.clone()),
            (Some(outcome), None) => outcome,
            (None, None) => Err(no_reason()),
        }
    }
}

pub(crate) fn cancelled() -> Error {
    Error::new(ErrorKind::Cancelled, "Query execution was interrupted")
}

fn no_reason() -> Error {
    Error::internal("a statement was interrupted for no reason")
}

/// Interrupts the statement when whoever waits for it goes away.
pub(crate) struct CancelOnDrop(pub(crate) Weak<Interrupt>);

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        if let Some(interrupt) = self.0.upgrade() {
            interrupt.cancel();
        }
    }
}
