//! GROUP BY in one operator, for keys of numbers and text and aggregates that keep their states in
//! columns. It uses the aggregates' own accumulators, and differs from DataFusion's in the rest:
//! - keys are packed into words, and a key that is one number is looked up by position;
//! - the partitions' tables are merged where they are, and not shuffled through a second operator;
//! - where most rows begin a new group, they are piled by hash and grouped a pile at a time;
//! - it spills by hash, so nothing is sorted;
//! - grouping sets are worked out from one another, not from the rows.

mod accumulators;
mod dictionary;
mod early;
mod exec;
mod grouped;
mod hashed;
mod infallible;
mod keys;
mod packing;
mod piles;
mod roll_up;
mod row_states;
mod run;
mod runs;
mod slots;
mod table;
#[cfg(test)]
mod tests;

use std::fmt;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::SchemaRef;
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryLimit, MemoryReservation};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::aggregates::PhysicalGroupBy;
use datafusion::physical_plan::metrics::{
    BaselineMetrics, Count, ExecutionPlanMetricsSet, MetricBuilder, SpillMetrics, Time,
};
pub(crate) use early::EarlyGroupExec;
pub(crate) use exec::{GroupExec, is_columnar};
use futures::{StreamExt, stream};
pub(crate) use keys::Keys;
pub(crate) use packing::packed_bytes;

use crate::batches::{Batches, slices};

/// What follows the keys in a row.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Form {
    /// The aggregates' arguments going in, and their results coming out.
    Values,
    States,
}

#[derive(Debug, Clone)]
struct Spec {
    group_by: PhysicalGroupBy,
    calls: Vec<Call>,
    input: Form,
    output: Form,
    state_schema: SchemaRef,
    schema: SchemaRef,
    /// The result if the input is empty: a grand total has a row even then.
    of_no_rows: Option<Arc<dyn ExecutionPlan>>,
}

#[derive(Debug, Clone)]
struct Call {
    function: Arc<AggregateFunctionExpr>,
    arguments: Vec<PhysicalExprRef>,
    filter: Option<PhysicalExprRef>,
    state_count: usize,
}

impl Spec {
    /// Under grouping sets, the last key is the set's id.
    fn key_count(&self) -> usize {
        self.group_by.num_group_exprs()
    }

    /// They are the last columns of a batch that has them.
    fn states_in<'a>(&self, batch: &'a RecordBatch) -> &'a [ArrayRef] {
        let state_count = self.state_schema.fields().len() - self.key_count();
        &batch.columns()[batch.num_columns() - state_count..]
    }
}

impl fmt::Display for Spec {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let keys: Vec<_> = self.group_by.expr().iter().map(|(key, _)| key.to_string()).collect();
        let calls: Vec<_> = self.calls.iter().map(|call| call.function.name()).collect();
        write!(out, "by=[{}], calls=[{}]", keys.join(", "), calls.join(", "))?;
        match self.group_by.has_grouping_set() {
            true => write!(out, ", sets={}", self.group_by.groups().len()),
            false => Ok(()),
        }
    }
}

fn by_leading_columns<'a>(names: impl Iterator<Item = &'a String>) -> PhysicalGroupBy {
    let column =
        |(index, name): (_, &String)| (Arc::new(Column::new(name, index)) as _, name.clone());
    PhysicalGroupBy::new_single(names.enumerate().map(column).collect())
}

/// One run of the operator.
#[derive(Clone)]
struct Job {
    spec: Arc<Spec>,
    context: Arc<TaskContext>,
    time: Time,
    spills: SpillMetrics,
    piled_rows: Count,
}

impl Job {
    fn new(
        spec: &Arc<Spec>,
        context: Arc<TaskContext>,
        metrics: &ExecutionPlanMetricsSet,
        baseline: &BaselineMetrics,
        partition: usize,
    ) -> Self {
        Self {
            spec: Arc::clone(spec),
            context,
            time: baseline.elapsed_compute().clone(),
            spills: SpillMetrics::new(metrics, partition),
            piled_rows: MetricBuilder::new(metrics).counter("piled_rows", partition),
        }
    }

    fn reservation(&self) -> MemoryReservation {
        MemoryConsumer::new("GroupExec").with_can_spill(true).register(self.context.memory_pool())
    }

    /// What only saves time is given up once statements hold a quarter of their memory.
    fn has_ample_memory(&self) -> bool {
        let pool = self.context.memory_pool();
        !matches!(pool.memory_limit(), MemoryLimit::Finite(limit) if pool.reserved() > limit / 4)
    }

    fn slices(&self, rows: RecordBatch) -> impl Iterator<Item = RecordBatch> + use<> {
        slices(rows, self.context.session_config().batch_size())
    }

    /// `rows` in batches. `payer` is kept until they have been read.
    fn paid_for(&self, rows: RecordBatch, payer: impl Send + 'static) -> Batches {
        stream::iter(self.slices(rows)).map(Ok).inspect(move |_| _ = &payer).boxed()
    }
}
