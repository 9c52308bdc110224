//! Takes in what backends say, in the order that they say it.

use std::collections::BTreeMap;
use std::sync::Arc;

use nerite_catalog::Catalog;
use nerite_jobs::{Event, Handled, Identity, Progress, handle_report};
use nerite_types::Result;
use parking_lot::Mutex;
use tokio::sync::mpsc;

use crate::backend::Message;
use crate::coordinator::Coordinator;
use crate::ledger::{self, WRITE_RETRY_PAUSE};

pub(crate) struct Inbox {
    pub(crate) catalog: Arc<Catalog>,
    pub(crate) coordinator: Coordinator,
    /// The latest progress of each worker that is alive.
    pub(crate) progress: Mutex<BTreeMap<Identity, Progress>>,
}

impl Inbox {
    /// Never gives a message up: a lost proof would hold its slot until the next restart.
    pub(crate) async fn receive_all(&self, mut messages: mpsc::Receiver<Message>) {
        while let Some(message) = messages.recv().await {
            while let Err(error) = self.receive(message.clone()).await {
                tracing::warn!("cannot record an index worker's report yet: {error}");
                tokio::time::sleep(WRITE_RETRY_PAUSE).await;
            }
        }
    }

    /// A message may come twice.
    pub(crate) async fn receive(&self, message: Message) -> Result<()> {
        match message {
            Message::Progress(identity, progress) => {
                let snapshot = self.catalog.snapshot();
                let mut board = self.progress.lock();
                board.insert(identity, progress);
                // A node that died never says that its workers have ended.
                board.retain(|identity, _| {
                    let job = snapshot.jobs().get(identity.job_id);
                    job.is_ok_and(|job| job.running_attempt().is_some())
                });
            }
            Message::Ended(identity, cause) => {
                self.progress.lock().remove(&identity);
                if let Some(text) = cause {
                    self.coordinator.observe(Event::Explained { identity, text });
                }
            }
            Message::Report(report) => {
                let written = ledger::update(&self.catalog, |jobs, now_ms| {
                    let Handled { writes, ignored } = handle_report(jobs, &report, now_ms);
                    Ok((writes, ignored))
                });
                written.await?.iter().for_each(|reason| tracing::warn!("ignored {reason}"));
            }
        }
        Ok(())
    }
}
