//! What a statement gives back, and the channel between the task that runs it and the protocol.

use std::sync::Arc;

use arrow::array::RecordBatch;
use futures::FutureExt;
use futures::future::OptionFuture;
use nerite_system::Listing;
use nerite_types::{Column, Error, Result};
use tokio::sync::{mpsc, oneshot};
use tokio::task::{JoinError, JoinHandle};

use crate::Busy;
use crate::history::Meter;
use crate::interrupt::CancelOnDrop;

/// A statement waits when its client is this far behind.
const BATCHES_AHEAD_MAX: usize = 2;

pub enum Response {
    Done { affected_rows: u64, info: String },
    Rows(Rows),
}

/// A result that is still being computed. Dropping it cancels the statement.
pub struct Rows {
    pub columns: Vec<Column>,
    batches: mpsc::Receiver<RecordBatch>,
    /// `None` once it has ended.
    task: Option<Task>,
    cancel: CancelOnDrop,
    _busy: Busy,
}

/// How a statement ended, if it had no rows to show.
#[derive(Debug, Default)]
pub(crate) struct Done {
    pub(crate) affected_rows: u64,
    pub(crate) info: String,
}

type Task = JoinHandle<Result<Done>>;
type Header = (Vec<Column>, mpsc::Receiver<RecordBatch>);

/// The statement's end of the channel. One that has no rows to show never opens it.
pub(crate) struct Output(oneshot::Sender<Header>, Arc<Meter>);

pub(crate) struct RowSender(mpsc::Sender<RecordBatch>, Arc<Meter>);

impl Response {
    /// Runs `statement` as a task of `threads`, until it has rows to show or has ended.
    pub(crate) async fn of<Statement>(
        threads: &tokio::runtime::Handle,
        meter: Arc<Meter>,
        (cancel, busy): (CancelOnDrop, Busy),
        statement: impl FnOnce(Output) -> Statement,
    ) -> Result<Self>
    where
        Statement: Future<Output = Result<Done>> + Send + 'static,
    {
        let (output, header) = oneshot::channel();
        // A commit goes on when its client has gone, and a drain waits for it.
        let own = busy.clone();
        let task = threads.spawn(statement(Output(output, meter)).inspect(|_| drop(own)));
        Ok(match header.await {
            Ok((columns, batches)) => {
                Self::Rows(Rows { columns, batches, task: Some(task), cancel, _busy: busy })
            }
            Err(_) => {
                let Done { affected_rows, info } = outcome(task.await)?;
                Self::Done { affected_rows, info }
            }
        })
    }
}

impl Rows {
    /// `None` at the end. Safe to cancel: no batch is lost.
    pub async fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        if let Some(batch) = self.batches.recv().await {
            return Ok(Some(batch));
        }
        let Some(task) = &mut self.task else { return Ok(None) };
        let ended = task.await;
        self.task = None;
        outcome(ended).map(|_| None)
    }

    /// Cancels the statement, and waits until it has ended.
    pub async fn stop(self) {
        let Self { batches, task, cancel, .. } = self;
        drop((cancel, batches));
        OptionFuture::from(task).await;
    }
}

impl Output {
    pub(crate) fn open(self, columns: Vec<Column>) -> RowSender {
        let (sender, batches) = mpsc::channel(BATCHES_AHEAD_MAX);
        // With nobody listening, the first batch fails to send.
        let _ = self.0.send((columns, batches));
        RowSender(sender, self.1)
    }

    pub(crate) async fn show(self, listing: Listing) {
        self.open(listing.columns).send(listing.batch).await;
    }
}

impl RowSender {
    /// Whether anybody still wants rows.
    pub(crate) async fn send(&self, batch: RecordBatch) -> bool {
        let count = batch.num_rows() as u64;
        self.0.send(batch).await.inspect(|()| self.1.add_rows(count)).is_ok()
    }
}

fn outcome(ended: Result<Result<Done>, JoinError>) -> Result<Done> {
    ended.unwrap_or_else(|failure| Err(Error::internal(failure)))
}

#[cfg(test)]
mod tests {
    use std::sync::Weak;

    use nerite_types::ErrorKind;

    use super::*;

    async fn respond<Statement>(statement: impl FnOnce(Output) -> Statement) -> Result<Response>
    where
        Statement: Future<Output = Result<Done>> + Send + 'static,
    {
        let meter = Meter::new(nerite_optimizer::memory_pool(0));
        let held = (CancelOnDrop(Weak::new()), crate::drain::Drain::default().busy());
        Response::of(&tokio::runtime::Handle::current(), meter, held, statement).await
    }

    #[tokio::test]
    async fn a_panic_costs_one_statement() {
        let error = respond(|_| async { panic!("broken invariant") }).await.err().unwrap();
        assert_eq!(error.kind(), ErrorKind::Internal);
        assert!(error.message().contains("broken invariant"), "{error}");
        let next = respond(|_| async { Ok(Done { affected_rows: 3, ..Done::default() }) }).await;
        assert!(matches!(next, Ok(Response::Done { affected_rows: 3, .. })));
    }

    #[tokio::test]
    async fn a_panic_after_the_first_rows_is_not_taken_for_their_end() {
        let response = respond(|output| async {
            let _rows = output.open(vec![]);
            panic!("broken invariant")
        });
        let Ok(Response::Rows(mut rows)) = response.await else { panic!("no rows") };
        assert_eq!(rows.next_batch().await.unwrap_err().kind(), ErrorKind::Internal);
    }
}
