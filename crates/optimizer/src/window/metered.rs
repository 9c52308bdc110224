//! Runs DataFusion's streaming window operator, for sliding frames and `lag`, and counts the memory
//! of the rows that it has taken in and not yet given out. It counts none itself.

use std::collections::VecDeque;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use datafusion::error::Result;
use datafusion::execution::memory_pool::MemoryReservation;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use futures::{StreamExt, TryStreamExt};
use parking_lot::Mutex;

use super::{Job, reserve_rows};
use crate::batches::Batches;

type Plan = Arc<dyn ExecutionPlan>;

#[derive(Debug)]
struct Ledger {
    /// For each batch that has rows still to come out: how many, and what it was charged.
    batches: VecDeque<(usize, usize)>,
    reservation: MemoryReservation,
}

/// `theirs` gives its input's rows in their order.
pub(super) fn rows_of(job: &Job, theirs: &Plan, input: &Plan, partition: usize) -> Result<Batches> {
    let ledger = Ledger { batches: VecDeque::new(), reservation: job.reservation(false) };
    let ledger = Arc::new(Mutex::new(ledger));
    let charged = ChargeExec { input: Arc::clone(input), ledger: Arc::clone(&ledger) };
    let theirs = Arc::clone(theirs).with_new_children(vec![Arc::new(charged)])?;
    let (time, mut reported_nanos) = (job.time.clone(), 0);
    let rows = theirs.execute(partition, Arc::clone(&job.context))?.inspect_ok(move |batch| {
        ledger.lock().release(batch.num_rows());
        let nanos = theirs.metrics().and_then(|it| it.elapsed_compute()).unwrap_or(0) as u64;
        time.add_duration(Duration::from_nanos(nanos.saturating_sub(reported_nanos)));
        reported_nanos = nanos;
    });
    Ok(rows.boxed())
}

impl Ledger {
    fn release(&mut self, mut row_count: usize) {
        while let Some((rows_left, bytes)) = self.batches.front_mut() {
            if *rows_left > row_count {
                *rows_left -= row_count;
                return;
            }
            row_count -= *rows_left;
            self.reservation.shrink(*bytes);
            self.batches.pop_front();
        }
    }
}

/// Stands between the window and its input, and is in no plan that is shown.
#[derive(Debug)]
struct ChargeExec {
    input: Plan,
    ledger: Arc<Mutex<Ledger>>,
}

impl DisplayAs for ChargeExec {
    fn fmt_as(&self, _: DisplayFormatType, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(self.name())
    }
}

impl ExecutionPlan for ChargeExec {
    fn name(&self) -> &str {
        Self::static_name()
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.input.properties()
    }

    fn children(&self) -> Vec<&Plan> {
        vec![&self.input]
    }

    fn with_new_children(self: Arc<Self>, children: Vec<Plan>) -> Result<Plan> {
        Ok(Arc::new(Self { input: Arc::clone(&children[0]), ledger: Arc::clone(&self.ledger) }))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let ledger = Arc::clone(&self.ledger);
        let rows = self.input.execute(partition, context)?.map(move |batch| {
            let (batch, mut ledger) = (batch?, ledger.lock());
            let bytes = reserve_rows(&ledger.reservation, &batch, ledger.batches.len())?;
            ledger.batches.push_back((batch.num_rows(), bytes));
            Ok(batch)
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), rows)))
    }
}
