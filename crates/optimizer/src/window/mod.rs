//! Window functions over rows that are already sorted, a batch at a time.
//!
//! DataFusion's operators make a `ScalarValue` for each row, and count no memory. Here ranks, and
//! the plain aggregates over frames that begin with their partition, are computed by loops over
//! columns. Rows wait only for the end of their frame, and spill if they must. Other calls stay with
//! DataFusion, and the rows that they wait for are counted.

mod boundaries;
mod exec;
mod leaders;
mod metered;
mod ranks;
mod running;
mod stage;
#[cfg(test)]
mod tests;
mod waiting;
mod whole;

use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_plan::metrics::{SpillMetrics, Time};
pub(crate) use exec::WindowExec;
pub(crate) use leaders::LeadersExec;
use nerite_types::{Error, ErrorKind};

use crate::batches::row_bytes;

/// This much is counted but never refused: the sort below may hold all the rest until it is read.
const BYTES_GRANTED: usize = 8 << 20;
const BATCHES_GRANTED: usize = 2;

/// The last row that a call reads.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Reach {
    Row,
    Peers,
    Partition,
}

/// One partition's part in running the operator.
#[derive(Clone)]
struct Job {
    partition_by: Vec<PhysicalExprRef>,
    order_by: Vec<PhysicalExprRef>,
    context: Arc<TaskContext>,
    time: Time,
    spills: SpillMetrics,
}

impl Job {
    fn reservation(&self, can_spill: bool) -> MemoryReservation {
        let consumer = MemoryConsumer::new("WindowExec").with_can_spill(can_spill);
        consumer.register(self.context.memory_pool())
    }
}

/// For rows that DataFusion will copy, and give a `ScalarValue` each. Returns the bytes charged.
fn reserve_rows(
    reservation: &MemoryReservation,
    rows: &RecordBatch,
    batches_held: usize,
) -> Result<usize> {
    let bytes = 2 * row_bytes(rows)? + rows.num_rows() * size_of::<ScalarValue>();
    if batches_held < BATCHES_GRANTED || reservation.size() + bytes <= BYTES_GRANTED {
        reservation.grow(bytes);
    } else if reservation.try_grow(bytes).is_err() {
        let mib = reservation.size() >> 20;
        let message =
            format!("a window partition needs over {mib} MiB, more than the memory limit leaves");
        let hint = "use a finer PARTITION BY, select fewer columns, or raise --memory-limit";
        return Err(Error::new(ErrorKind::Limit, message).with_hint(hint).into());
    }
    Ok(bytes)
}
