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
use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;

use super::{Job, reserve_rows};
use crate::batches::{Batches, slices};

type Plan = Arc<dyn ExecutionPlan>;

/// A result such as a running `collect_list` is a copy for each row, so few are made at a time.
const STEP_ROWS_IF_LONG: usize = 256;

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
    let results = theirs.schema().fields()[input.schema().fields().len()..].to_vec();
    let may_be_long = results.iter().any(|result| result.data_type().primitive_width().is_none());
    let batch_rows = job.context.session_config().batch_size();
    let step_rows = if may_be_long { STEP_ROWS_IF_LONG } else { batch_rows };
    let charged = ChargeExec { input: Arc::clone(input), step_rows, ledger: Arc::clone(&ledger) };
    let theirs = Arc::clone(theirs).with_new_children(vec![Arc::new(charged)])?;
    let (time, mut reported_nanos) = (job.time.clone(), 0);
    let (gathered, mut gathered_rows) = (job.reservation(false), 0);
    let rows = theirs.execute(partition, Arc::clone(&job.context))?.map(move |batch| {
        let batch = batch?;
        ledger.lock().release(batch.num_rows());
        // The steps' results are put together into a full batch.
        if gathered_rows >= batch_rows {
            gathered_rows = 0;
            gathered.free();
        }
        if may_be_long {
            reserve_rows(&gathered, &batch, gathered_rows / step_rows)?;
            gathered_rows += batch.num_rows();
        }
        let nanos = theirs.metrics().and_then(|it| it.elapsed_compute()).unwrap_or(0) as u64;
        time.add_duration(Duration::from_nanos(nanos.saturating_sub(reported_nanos)));
        reported_nanos = nanos;
        Ok(batch)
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
#[derive(Debug, Clone)]
struct ChargeExec {
    input: Plan,
    step_rows: usize,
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
        Ok(Arc::new(Self { input: Arc::clone(&children[0]), ..Self::clone(&self) }))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let ledger = Arc::clone(&self.ledger);
        let step_rows = self.step_rows;
        let steps = self.input.execute(partition, context)?;
        let steps = steps.map_ok(move |batch| stream::iter(slices(batch, step_rows)).map(Ok));
        let rows = steps.try_flatten().map(move |batch: Result<_>| {
            let (batch, mut ledger) = (batch?, ledger.lock());
            let bytes = reserve_rows(&ledger.reservation, &batch, ledger.batches.len())?;
            ledger.batches.push_back((batch.num_rows(), bytes));
            Ok(batch)
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), rows)))
    }
}
