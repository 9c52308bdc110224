//! Rows whose frame has not ended yet. They will all get the same results.

use arrow::array::RecordBatch;
use datafusion::error::Result;
use datafusion::execution::memory_pool::MemoryReservation;
use futures::{StreamExt, stream};

use super::Job;
use crate::batches::{Batches, row_bytes};
use crate::buckets::BucketWriter;

pub(super) struct Waiting {
    held: Vec<RecordBatch>,
    reservation: MemoryReservation,
    /// The rows before those that are held.
    spilled: Option<BucketWriter>,
}

impl Waiting {
    pub(super) fn new(job: &Job) -> Self {
        Self { held: Vec::new(), reservation: job.reservation(true), spilled: None }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.held.is_empty()
    }

    /// The latest batch is always held, so that only a long frame spills.
    pub(super) fn push(&mut self, job: &Job, rows: RecordBatch) -> Result<()> {
        if let Some(earlier) = self.held.last()
            && self.reservation.try_grow(row_bytes(earlier)?).is_err()
        {
            let file = match &mut self.spilled {
                Some(file) => file,
                none => none.insert(BucketWriter::new(rows.schema(), &job.context, &job.spills)?),
            };
            self.held.drain(..).try_for_each(|batch| file.push(batch))?;
            self.reservation.free();
        }
        self.held.push(rows);
        Ok(())
    }

    /// In the order that they came.
    pub(super) fn take(&mut self) -> Result<Batches> {
        let spilled = self.spilled.take().map(|file| file.finish()?.read()).transpose()?;
        let (held, reservation) = (std::mem::take(&mut self.held), self.reservation.take());
        let held = stream::iter(held).map(Ok).inspect(move |_| _ = &reservation);
        Ok(stream::iter(spilled).flatten().chain(held).boxed())
    }
}
