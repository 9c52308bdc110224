//! Lets what clients have begun come to its end before the server stops.

use nerite_types::{Error, ErrorKind};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tokio_util::task::task_tracker::TaskTrackerToken;

use crate::Engine;

#[derive(Default)]
pub(crate) struct Drain {
    work: TaskTracker,
    begun: CancellationToken,
}

/// A drain waits until this and its clones are dropped.
#[derive(Clone)]
pub struct Busy {
    _token: TaskTrackerToken,
}

impl Drain {
    pub(crate) fn busy(&self) -> Busy {
        Busy { _token: self.work.token() }
    }
}

impl Engine {
    /// `None` once it is draining.
    pub fn busy(&self) -> Option<Busy> {
        // In this order, so that a drain which begins meanwhile waits for it.
        Some(self.drain.busy()).filter(|_| !self.is_draining())
    }

    pub fn is_draining(&self) -> bool {
        self.drain.begun.is_cancelled()
    }

    /// Resolves once it is draining.
    pub async fn draining(&self) {
        self.drain.begun.cancelled().await;
    }

    /// Refuses logins and statements from now on, but for those of open transactions. Resolves once
    /// nothing is [`Busy`].
    pub async fn drain(&self) {
        self.refresher.stop();
        self.drain.begun.cancel();
        self.drain.work.close();
        self.drain.work.wait().await;
    }

    /// Fails every statement, saying why.
    pub fn interrupt_all(&self) {
        self.connections.all().iter().for_each(|connection| connection.raise(&shutting_down()));
    }

    pub fn has_work(&self) -> bool {
        !self.drain.work.is_empty()
    }
}

pub(crate) fn shutting_down() -> Error {
    Error::new(ErrorKind::ShuttingDown, "Server shutdown in progress; connect again later")
}
