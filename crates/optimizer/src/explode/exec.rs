//! The operator of `explode`. It yields a batch at a time, even from within one row.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, Int32Array, RecordBatch, UInt32Array, new_null_array,
};
use arrow::compute::take;
use arrow::datatypes::{Int32Type, Schema, SchemaRef};
use async_trait::async_trait;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, SessionState, TaskContext};
use datafusion::logical_expr::{LogicalPlan, UserDefinedLogicalNode};
use datafusion::physical_expr::EquivalenceProperties;
use datafusion::physical_plan::coop::cooperative;
use datafusion::physical_plan::execution_plan::SchedulingType;
use datafusion::physical_plan::metrics::{BaselineMetrics, ExecutionPlanMetricsSet, MetricsSet};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, Partitioning,
    PlanProperties,
};
use datafusion::physical_planner::{ExtensionPlanner, PhysicalPlanner};
use futures::{StreamExt, TryStreamExt, stream};

use super::{Explode, Source, Task};
use crate::repeats::{between, members};

/// A carried container is copied for each yielded row, so a batch ends early once it holds this many
/// of their members.
const BATCH_COPIES_MAX: usize = 1 << 20;

pub(crate) struct ExplodePlanner;

#[async_trait]
impl ExtensionPlanner for ExplodePlanner {
    async fn plan_extension(
        &self,
        _: &dyn PhysicalPlanner,
        node: &dyn UserDefinedLogicalNode,
        _: &[&LogicalPlan],
        inputs: &[Arc<dyn ExecutionPlan>],
        _: &SessionState,
    ) -> Result<Option<Arc<dyn ExecutionPlan>>> {
        let Some(node) = node.as_any().downcast_ref::<Explode>() else { return Ok(None) };
        Ok(Some(Arc::new(ExplodeExec::new(node.task.clone(), Arc::clone(&inputs[0]))?)))
    }
}

#[derive(Debug)]
struct ExplodeExec {
    task: Task,
    input: Arc<dyn ExecutionPlan>,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
}

impl ExplodeExec {
    fn new(task: Task, input: Arc<dyn ExecutionPlan>) -> Result<Self> {
        let carried = task.carried(input.schema().fields().len());
        let mut fields = input.schema().project(&carried)?.fields().to_vec();
        fields.push(Arc::clone(&task.output));
        let properties = PlanProperties::new(
            EquivalenceProperties::new(Arc::new(Schema::new(fields))),
            Partitioning::UnknownPartitioning(input.output_partitioning().partition_count()),
            input.pipeline_behavior(),
            input.boundedness(),
        );
        let properties = Arc::new(properties.with_scheduling_type(SchedulingType::Cooperative));
        Ok(Self { task, input, properties, metrics: ExecutionPlanMetricsSet::new() })
    }
}

impl DisplayAs for ExplodeExec {
    fn fmt_as(&self, _: DisplayFormatType, out: &mut fmt::Formatter) -> fmt::Result {
        let input = self.input.schema();
        let carried = self.task.carried(input.fields().len());
        let names: Vec<&str> = carried.iter().map(|&at| input.field(at).name().as_str()).collect();
        write!(out, "ExplodeExec: {}, repeats=[{}]", self.task.describe(&input), names.join(", "))
    }
}

impl ExecutionPlan for ExplodeExec {
    fn name(&self) -> &str {
        "ExplodeExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.input]
    }

    fn with_new_children(
        self: Arc<Self>,
        children: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(Arc::new(Self::new(self.task.clone(), Arc::clone(&children[0]))?))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let (task, schema) = (self.task.clone(), self.schema());
        let batch_rows = context.session_config().batch_size();
        let metrics = BaselineMetrics::new(&self.metrics, partition);
        let expansions = self.input.execute(partition, context)?.map(move |input| {
            Expansion::new(&task, &input?, Arc::clone(&schema), batch_rows).map(stream::iter)
        });
        let batches = expansions
            .try_flatten()
            .inspect_ok(move |batch| metrics.record_output(batch.num_rows()));
        Ok(Box::pin(cooperative(RecordBatchStreamAdapter::new(self.schema(), batches))))
    }
}

/// The batches that one batch of the input yields.
struct Expansion {
    schema: SchemaRef,
    carried: Vec<ArrayRef>,
    /// Arrays or counts: one for each row, or one for all.
    source: ArrayRef,
    is_outer: bool,
    batch_rows: usize,
    /// The input rows that are not finished.
    rows: Range<usize>,
    /// How many rows the first of them has yielded.
    yielded: usize,
}

impl Expansion {
    fn new(task: &Task, input: &RecordBatch, schema: SchemaRef, batch_rows: usize) -> Result<Self> {
        let source = match &task.source {
            Source::Column(position) => Arc::clone(input.column(*position)),
            Source::Constant(value) => value.to_array()?,
        };
        let carried = input.project(&task.carried(input.num_columns()))?.columns().to_vec();
        let (is_outer, rows) = (task.is_outer, 0..input.num_rows());
        Ok(Self { schema, carried, source, is_outer, batch_rows, rows, yielded: 0 })
    }

    /// The positions of a row's elements, or the numbers themselves.
    fn span(&self, row: usize) -> Range<usize> {
        let row = if self.source.len() == 1 { 0 } else { row };
        if self.source.is_null(row) {
            return 0..0;
        }
        match self.source.as_list_opt::<i32>() {
            Some(arrays) => between(arrays.value_offsets(), row..row + 1),
            None => 0..self.source.as_primitive::<Int32Type>().value(row).max(0) as usize,
        }
    }

    fn batch(&self, owners: Vec<u32>, places: Vec<Option<i32>>) -> Result<RecordBatch> {
        let (owners, places) = (UInt32Array::from(owners), Int32Array::from(places));
        let carried = self.carried.iter().map(|column| take(column, &owners, None));
        let mut columns = carried.collect::<Result<Vec<_>, _>>()?;
        columns.push(match self.source.as_list_opt::<i32>().map(|arrays| arrays.values()) {
            Some(elements) if elements.is_empty() => {
                new_null_array(elements.data_type(), places.len())
            }
            Some(elements) => take(elements, &places, None)?,
            None => Arc::new(places),
        });
        Ok(RecordBatch::try_new(Arc::clone(&self.schema), columns)?)
    }
}

impl Iterator for Expansion {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        let (mut owners, mut places, mut copied) = (Vec::new(), Vec::new(), 0);
        while !self.rows.is_empty() && owners.len() < self.batch_rows && copied < BATCH_COPIES_MAX {
            let (row, before) = (self.rows.start, places.len());
            let span = self.span(row);
            let copies: usize =
                self.carried.iter().map(|column| members(column, row..row + 1)).sum();
            let room =
                (self.batch_rows - before).min((BATCH_COPIES_MAX - copied).div_ceil(copies.max(1)));
            places.extend(span.clone().skip(self.yielded).take(room).map(|at| Some(at as i32)));
            if span.is_empty() && self.is_outer {
                places.push(None);
            }
            owners.resize(places.len(), row as u32);
            copied += copies * (places.len() - before);
            self.yielded += places.len() - before;
            if self.yielded >= span.len() {
                (self.rows.start, self.yielded) = (row + 1, 0);
            }
        }
        (!owners.is_empty()).then(|| self.batch(owners, places))
    }
}
