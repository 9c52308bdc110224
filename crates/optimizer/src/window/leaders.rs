//! Drops a row before it is sorted, once so many of its partition are known to come before it that
//! its rank cannot pass the filter above.
//!
//! ```text
//! FilterExec: rank <= 3          FilterExec: rank <= 3
//!   Window: rank()         =>      Window: rank()
//!     sales                          LeadersExec: first 3
//!                                      sales
//! ```
//!
//! Every row of rank 3 or better stays, so every other row that stays still ranks below them.

use std::collections::BinaryHeap;
use std::fmt;
use std::sync::Arc;

use arrow::array::{BooleanArray, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::compute::filter_record_batch;
use arrow::datatypes::Schema;
use arrow::row::{RowConverter, SortField};
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::expressions::{BinaryExpr, Column, Literal, lit};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExprRef, split_conjunction};
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::metrics::{BaselineMetrics, ExecutionPlanMetricsSet, MetricsSet};
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::windows::BoundedWindowAggExec;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, Partitioning,
    PlanProperties, WindowExpr,
};
use futures::StreamExt;

use super::exec::share_their_keys;
use super::ranks::{Kind, Ranks};
use crate::batches::{evaluate_all, output_stream};
use crate::group::Keys;

type Plan = Arc<dyn ExecutionPlan>;

const RANK_MAX: u64 = 10_000;
/// If most rows still pass after so many, the rest pass unseen.
const TRIAL_ROWS: usize = 1 << 15;
/// Its pointer, and what the allocator adds.
const ENTRY_OVERHEAD_BYTES: usize = 48;

#[derive(Debug, Clone)]
pub(crate) struct LeadersExec {
    input: Plan,
    call: Arc<dyn WindowExpr>,
    rank_max: usize,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
}

impl LeadersExec {
    /// The input of `filter` with this operator in it, if `filter` wants only the first ranks.
    pub(crate) fn under(filter: &FilterExec) -> Result<Option<Plan>> {
        let projection = filter.input().downcast_ref::<ProjectionExec>();
        let projection =
            projection.filter(|it| it.expr().iter().all(|output| output.expr.is::<Column>()));
        let below = projection.map_or(filter.input(), ProjectionExec::input);
        let Some(window) = below.downcast_ref::<BoundedWindowAggExec>() else {
            return Ok(None);
        };
        let (calls, input) = (window.window_expr(), window.input());
        let kinds = calls.iter().map(|call| Ranks::of(call.as_ref()).map(|ranks| ranks.kind));
        let Some(kinds) = kinds.collect::<Option<Vec<_>>>() else { return Ok(None) };
        let bounds = split_conjunction(filter.predicate()).into_iter().filter_map(upper_bound);
        let bounds = bounds.filter(|(column, _)| {
            let projected = projection.and_then(|it| it.expr()[*column].expr.downcast_ref());
            let call =
                projected.map_or(*column, Column::index).checked_sub(input.schema().fields().len());
            call.is_some_and(|call| kinds[call] != Kind::DenseRank)
        });
        // A window below may leave the rows in the order that this one needs.
        let is_of_use = !input.name().contains("Window") && input.output_ordering().is_none();
        match bounds.map(|(_, rank_max)| rank_max).min() {
            Some(rank_max @ 1..=RANK_MAX)
                if is_of_use
                    && share_their_keys(calls)
                    && !calls[0].order_by().is_empty()
                    && !is_volatile(filter.predicate())
                    && Comparers::new(calls[0].as_ref(), &input.schema()).is_ok() =>
            {
                let leaders =
                    Self::new(Arc::clone(input), Arc::clone(&calls[0]), rank_max as usize);
                let window = Arc::clone(below).with_new_children(vec![Arc::new(leaders)])?;
                match projection {
                    Some(_) => Arc::clone(filter.input()).with_new_children(vec![window]).map(Some),
                    None => Ok(Some(window)),
                }
            }
            _ => Ok(None),
        }
    }

    fn new(input: Plan, call: Arc<dyn WindowExpr>, rank_max: usize) -> Self {
        let properties = Arc::new(PlanProperties::new(
            EquivalenceProperties::new(input.schema()),
            Partitioning::UnknownPartitioning(input.output_partitioning().partition_count()),
            input.pipeline_behavior(),
            input.boundedness(),
        ));
        Self { input, call, rank_max, properties, metrics: ExecutionPlanMetricsSet::new() }
    }
}

/// A column, and the greatest rank in it that can pass `condition`.
fn upper_bound(condition: &PhysicalExprRef) -> Option<(usize, u64)> {
    let comparison = condition.downcast_ref::<BinaryExpr>()?;
    let (column, operator, bound) = match comparison.left().is::<Literal>() {
        true => (comparison.right(), comparison.op().swap()?, comparison.left()),
        false => (comparison.left(), *comparison.op(), comparison.right()),
    };
    let ScalarValue::UInt64(Some(bound)) = bound.downcast_ref::<Literal>()?.value() else {
        return None;
    };
    let bound = match operator {
        Operator::Eq | Operator::LtEq => *bound,
        Operator::Lt => bound.checked_sub(1)?,
        _ => return None,
    };
    Some((column.downcast_ref::<Column>()?.index(), bound))
}

struct Comparers {
    /// A constant, if the window has none.
    partition_by: Vec<PhysicalExprRef>,
    partitions: Keys,
    order_by: Vec<PhysicalExprRef>,
    converter: RowConverter,
}

impl Comparers {
    /// Fails on a type that it cannot take.
    fn new(call: &dyn WindowExpr, schema: &Schema) -> Result<Self> {
        let mut partition_by = call.partition_by().to_vec();
        partition_by.extend(call.partition_by().is_empty().then(|| lit(0i8)));
        let fields = partition_by.iter().map(|key| key.return_field(schema));
        let order = call
            .order_by()
            .iter()
            .map(|key| Ok(SortField::new_with_options(key.expr.data_type(schema)?, key.options)));
        Ok(Self {
            partitions: Keys::new(&fields.collect::<Result<Vec<_>>>()?)?,
            partition_by,
            order_by: call.order_by().iter().map(|key| Arc::clone(&key.expr)).collect(),
            converter: RowConverter::new(order.collect::<Result<_>>()?)?,
        })
    }
}

/// For each partition, the sort keys of its first rows so far.
struct Leaders {
    comparers: Comparers,
    rank_max: usize,
    heaps: Vec<BinaryHeap<Box<[u8]>>>,
    heap_bytes: usize,
    seen_count: usize,
    passed_count: usize,
    reservation: MemoryReservation,
}

impl Leaders {
    fn passing(&mut self, batch: &RecordBatch) -> Result<BooleanBuffer> {
        let Comparers { partition_by, partitions, order_by, converter } = &mut self.comparers;
        let mut numbers = Vec::new();
        partitions.number(&evaluate_all(partition_by, batch)?, &mut numbers)?;
        self.heaps.resize_with(partitions.count(), BinaryHeap::new);
        let keys = converter.convert_columns(&evaluate_all(order_by, batch)?)?;
        let passing = BooleanBuffer::collect_bool(batch.num_rows(), |row| {
            let (heap, key) = (&mut self.heaps[numbers[row]], keys.row(row).data());
            match heap.peek().filter(|_| heap.len() == self.rank_max).map(|last| key.cmp(last)) {
                Some(order) if order.is_ge() => return order.is_eq(),
                Some(_) => self.heap_bytes -= heap.pop().map_or(0, |last| last.len()),
                None => self.heap_bytes += ENTRY_OVERHEAD_BYTES,
            }
            heap.push(key.into());
            self.heap_bytes += key.len();
            true
        });
        self.seen_count += passing.len();
        self.passed_count += passing.count_set_bits();
        Ok(passing)
    }

    fn is_worth_keeping(&self) -> bool {
        let bytes =
            self.heap_bytes + size_of_val(&self.heaps[..]) + self.comparers.partitions.bytes();
        (self.seen_count < TRIAL_ROWS.max(16 * self.rank_max)
            || 2 * self.passed_count < self.seen_count)
            && self.reservation.try_resize(bytes).is_ok()
    }
}

impl DisplayAs for LeadersExec {
    fn fmt_as(&self, _: DisplayFormatType, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}: first {}", self.name(), self.rank_max)
    }
}

impl ExecutionPlan for LeadersExec {
    fn name(&self) -> &str {
        Self::static_name()
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Plan> {
        vec![&self.input]
    }

    fn with_new_children(self: Arc<Self>, children: Vec<Plan>) -> Result<Plan> {
        Ok(Arc::new(Self::new(Arc::clone(&children[0]), Arc::clone(&self.call), self.rank_max)))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let baseline = BaselineMetrics::new(&self.metrics, partition);
        let (time, batch_rows) =
            (baseline.elapsed_compute().clone(), context.session_config().batch_size());
        let consumer = MemoryConsumer::new(self.name()).with_can_spill(true);
        let mut leaders = Some(Leaders {
            comparers: Comparers::new(self.call.as_ref(), &self.input.schema())?,
            rank_max: self.rank_max,
            heaps: Vec::new(),
            heap_bytes: 0,
            seen_count: 0,
            passed_count: 0,
            reservation: consumer.register(context.memory_pool()),
        });
        let rows = self.input.execute(partition, context)?.map(move |batch| {
            let (_timer, batch) = (time.timer(), batch?);
            let Some(known) = &mut leaders else { return Ok(batch) };
            let passing = BooleanArray::new(known.passing(&batch)?, None);
            leaders.take_if(|known| !known.is_worth_keeping());
            Ok(filter_record_batch(&batch, &passing)?)
        });
        Ok(output_stream(rows.boxed(), self.schema(), batch_rows, baseline))
    }
}
