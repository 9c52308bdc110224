//! The operator: its input's columns, and then one for each call.
//!
//! It keeps its input's order but does not say so. DataFusion would take that as leave to push a
//! LIMIT or another sort below it, which would change the frames.

use std::collections::VecDeque;
use std::fmt;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::SchemaRef;
use datafusion::error::Result;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{
    Distribution, EquivalenceProperties, LexRequirement, OrderingRequirements, PhysicalExpr,
    PhysicalSortExpr, PhysicalSortRequirement,
};
use datafusion::physical_plan::execution_plan::CardinalityEffect;
use datafusion::physical_plan::metrics::{BaselineMetrics, ExecutionPlanMetricsSet, MetricsSet};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, PlanProperties,
};
use nerite_types::{Error, ErrorKind};

use super::Call;
use super::evaluation::Evaluation;
use super::frames::Frames;
use super::partitions::{Partitions, Run};
use crate::concatenated;

/// This much is counted but never refused: the sort below may hold all the rest until it is read.
const BYTES_GRANTED: usize = 8 << 20;

/// Calls that share their PARTITION BY and ORDER BY.
#[derive(Debug)]
pub(super) struct Window {
    pub(super) partition_by: Vec<Arc<dyn PhysicalExpr>>,
    pub(super) order_by: Vec<PhysicalSortExpr>,
    pub(super) calls: Vec<Call>,
    pub(super) schema: SchemaRef,
}

#[derive(Debug)]
pub(super) struct PythonWindowExec {
    window: Arc<Window>,
    input: Arc<dyn ExecutionPlan>,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
}

impl PythonWindowExec {
    pub(super) fn new(window: Arc<Window>, input: Arc<dyn ExecutionPlan>) -> Self {
        let properties = Arc::new(PlanProperties::new(
            EquivalenceProperties::new(Arc::clone(&window.schema)),
            input.output_partitioning().clone(),
            input.pipeline_behavior(),
            input.boundedness(),
        ));
        Self { window, input, properties, metrics: ExecutionPlanMetricsSet::new() }
    }
}

impl DisplayAs for PythonWindowExec {
    fn fmt_as(&self, _: DisplayFormatType, out: &mut fmt::Formatter) -> fmt::Result {
        let describe = |call: &Call| format!("{} {}", call.lease.function().name, call.frame);
        let calls: Vec<String> = self.window.calls.iter().map(describe).collect();
        write!(out, "{}: {}", self.name(), calls.join(", "))
    }
}

impl ExecutionPlan for PythonWindowExec {
    fn name(&self) -> &str {
        "PythonWindowExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.input]
    }

    fn with_new_children(
        self: Arc<Self>,
        mut children: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let input = children.pop().ok_or_else(|| Error::internal("a window has no input"))?;
        Ok(Arc::new(Self::new(Arc::clone(&self.window), input)))
    }

    fn required_input_distribution(&self) -> Vec<Distribution> {
        vec![match self.window.partition_by.as_slice() {
            [] => Distribution::SinglePartition,
            keys => Distribution::HashPartitioned(keys.to_vec()),
        }]
    }

    fn required_input_ordering(&self) -> Vec<Option<OrderingRequirements>> {
        let Window { partition_by, order_by, .. } = self.window.as_ref();
        let together =
            partition_by.iter().map(|key| PhysicalSortRequirement::new(key.clone(), None));
        let order_by = order_by.iter().filter(|key| !partition_by.contains(&key.expr));
        let keys = together.chain(order_by.cloned().map(PhysicalSortRequirement::from));
        vec![LexRequirement::new(keys).map(OrderingRequirements::new)]
    }

    fn cardinality_effect(&self) -> CardinalityEffect {
        CardinalityEffect::Equal
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let consumer = MemoryConsumer::new(format!("{}[{partition}]", self.name()));
        let output = Output {
            window: Arc::clone(&self.window),
            reservation: consumer.register(context.memory_pool()),
            partitions: Partitions::new(
                self.input.execute(partition, context)?,
                self.window.partition_by.clone(),
            ),
            batches: VecDeque::new(),
            evaluations: Vec::new(),
            run_bytes: 0,
            metrics: BaselineMetrics::new(&self.metrics, partition),
        };
        let batches = futures::stream::try_unfold(output, |mut output| async move {
            Ok(output.next().await?.map(|batch| (batch, output)))
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)))
    }
}

/// Works through one run of partitions at a time, and calls Python only as batches are asked for.
struct Output {
    window: Arc<Window>,
    partitions: Partitions,
    /// The run's rows that have no results yet.
    batches: VecDeque<RecordBatch>,
    evaluations: Vec<Evaluation>,
    run_bytes: usize,
    reservation: MemoryReservation,
    metrics: BaselineMetrics,
}

impl Output {
    async fn next(&mut self) -> Result<Option<RecordBatch>> {
        loop {
            if let Some(batch) = self.batches.pop_front() {
                return self.with_results(&batch).map(Some);
            }
            self.evaluations.clear();
            self.run_bytes = 0;
            self.charge()?;
            if self.partitions.is_finished() {
                return Ok(None);
            }
            if let Some(run) = self.partitions.read().await? {
                self.start(run)?;
            }
        }
    }

    fn start(&mut self, run: Run) -> Result<()> {
        let Run { batches, ends, bytes } = run;
        let mut copied_bytes = 0;
        let mut column = |expr: &Arc<dyn PhysicalExpr>| -> Result<ArrayRef> {
            let part = |batch: &RecordBatch| expr.evaluate(batch)?.into_array(batch.num_rows());
            let parts = batches.iter().map(part).collect::<Result<Vec<_>>>()?;
            let whole = concatenated(&parts)?;
            copied_bytes += whole.to_data().get_slice_memory_size()?;
            Ok(whole)
        };
        let order_by = &self.window.order_by;
        let keys = order_by.iter().map(|key| column(&key.expr)).collect::<Result<Vec<_>>>()?;
        let ends: Arc<[usize]> = ends.into();
        for call in &self.window.calls {
            let arguments = call.arguments.iter().map(&mut column).collect::<Result<_>>()?;
            let frames = Frames::new(&call.frame, order_by, keys.clone(), Arc::clone(&ends));
            self.evaluations.push(Evaluation::new(call, arguments, frames)?);
        }
        (self.batches, self.run_bytes) = (batches.into(), bytes + copied_bytes);
        self.charge()
    }

    fn with_results(&mut self, batch: &RecordBatch) -> Result<RecordBatch> {
        let _timer = self.metrics.elapsed_compute().timer();
        let mut columns = batch.columns().to_vec();
        for at in 0..self.evaluations.len() {
            let mut parts = Vec::new();
            let mut rows_left = batch.num_rows();
            while rows_left > 0 {
                let part = self.evaluations[at].advance(rows_left)?;
                self.charge()?;
                rows_left -= part.len();
                parts.push(part);
            }
            columns.push(concatenated(&parts)?);
        }
        self.metrics.record_output(batch.num_rows());
        Ok(RecordBatch::try_new(Arc::clone(&self.window.schema), columns)?)
    }

    fn charge(&self) -> Result<()> {
        let evaluations = self.evaluations.iter().map(Evaluation::memory_bytes);
        let bytes =
            evaluations.fold(self.run_bytes + self.partitions.bytes(), usize::saturating_add);
        if bytes <= BYTES_GRANTED {
            self.reservation.resize(bytes);
            return Ok(());
        }
        self.reservation.try_resize(bytes).map_err(|_| {
            let name = self.window.calls.first().map_or("", |call| &call.lease.function().name);
            let message = format!(
                "a window partition of Python aggregate `{name}` needs over {} MiB, more than the \
                 memory limit leaves",
                bytes >> 20
            );
            let hint = "use a finer PARTITION BY, select fewer columns, or raise --memory-limit";
            Error::new(ErrorKind::Limit, message).with_hint(hint).into()
        })
    }
}
