//! Joins batches on their way to a quick scalar function, where a round trip, or a call into
//! pandas, costs more than the rows do.
//!
//! It takes only batches that are ready, and no more rows than the function has been getting through
//! in a millisecond or two. So a LIMIT waits no longer, and a slow function keeps short batches.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{PhysicalExprRef, ScalarFunctionExpr};
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateInputMode};
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use futures::stream::Fuse;
use futures::{Stream, StreamExt};

use super::PythonScalar;
use crate::lease::Lease;

type Plan = Arc<dyn ExecutionPlan>;

const ROUND_TRIP_WANTED: Duration = Duration::from_micros(1500);
const ROWS_MAX: usize = 1 << 16;
const BYTES_MAX: usize = 4 << 20;

/// For a finished plan.
pub fn gather_batches(plan: Plan) -> Result<Plan> {
    plan.transform_up(|node| {
        let leases = leases_in(&row_expressions(&node))?;
        if leases.is_empty() {
            return Ok(Transformed::no(node));
        }
        let input = Arc::clone(node.children()[0]);
        let rows = input.partition_statistics(None)?.num_rows;
        if rows.get_value().is_some_and(|rows| *rows < ROWS_MAX) {
            return Ok(Transformed::no(node));
        }
        let gather = GatherExec { input, leases: leases.into() };
        node.with_new_children(vec![Arc::new(gather)]).map(Transformed::yes)
    })
    .data()
}

fn row_expressions(node: &Plan) -> Vec<PhysicalExprRef> {
    if let Some(projection) = node.downcast_ref::<ProjectionExec>() {
        return projection.expr().iter().map(|each| Arc::clone(&each.expr)).collect();
    }
    let aggregate = node.downcast_ref::<AggregateExec>();
    let aggregate = aggregate.filter(|it| it.mode().input_mode() == AggregateInputMode::Raw);
    aggregate.iter().flat_map(|it| it.aggr_expr()).flat_map(|call| call.expressions()).collect()
}

fn leases_in(expressions: &[PhysicalExprRef]) -> Result<Vec<Arc<Lease>>> {
    let mut leases = Vec::new();
    for expression in expressions {
        expression.apply(|part| {
            let call = part.downcast_ref::<ScalarFunctionExpr>();
            let python = call.and_then(|call| call.fun().inner().downcast_ref::<PythonScalar>());
            leases.extend(python.map(|python| Arc::clone(&python.lease)));
            Ok(TreeNodeRecursion::Continue)
        })?;
    }
    Ok(leases)
}

#[derive(Debug)]
struct GatherExec {
    input: Plan,
    leases: Arc<[Arc<Lease>]>,
}

impl DisplayAs for GatherExec {
    fn fmt_as(&self, _: DisplayFormatType, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(self.name())
    }
}

impl ExecutionPlan for GatherExec {
    fn name(&self) -> &str {
        Self::static_name()
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.input.properties()
    }

    fn children(&self) -> Vec<&Plan> {
        vec![&self.input]
    }

    fn maintains_input_order(&self) -> Vec<bool> {
        vec![true]
    }

    fn with_new_children(self: Arc<Self>, mut children: Vec<Plan>) -> Result<Plan> {
        Ok(Arc::new(Self { input: children.swap_remove(0), leases: Arc::clone(&self.leases) }))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let input = self.input.execute(partition, context)?.fuse();
        let batches = Gathered { input, leases: Arc::clone(&self.leases) };
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)))
    }
}

struct Gathered {
    input: Fuse<SendableRecordBatchStream>,
    leases: Arc<[Arc<Lease>]>,
}

impl Gathered {
    fn starting_with(
        &mut self,
        first: RecordBatch,
        deadline: Instant,
        task: &mut Context,
    ) -> Result<RecordBatch> {
        let rows_wanted = self.leases.iter().map(|lease| lease.usage().rows_in(ROUND_TRIP_WANTED));
        let rows_wanted = rows_wanted.fold(ROWS_MAX, usize::min);
        let (step, schema) = (first.num_rows(), first.schema());
        let (mut rows, mut bytes) = (step, first.get_array_memory_size());
        let mut batches = vec![first];
        while rows + step <= rows_wanted
            && bytes < BYTES_MAX
            && Instant::now() < deadline
            && let Poll::Ready(Some(batch)) = self.input.poll_next_unpin(task)?
        {
            rows += batch.num_rows().max(1);
            bytes += batch.get_array_memory_size();
            batches.push(batch);
        }
        Ok(concat_batches(&schema, &batches)?)
    }
}

impl Stream for Gathered {
    type Item = Result<RecordBatch>;

    fn poll_next(mut self: Pin<&mut Self>, task: &mut Context) -> Poll<Option<Self::Item>> {
        let deadline = Instant::now() + ROUND_TRIP_WANTED;
        let first = ready!(self.input.poll_next_unpin(task)?);
        Poll::Ready(first.map(|first| self.starting_with(first, deadline, task)))
    }
}
