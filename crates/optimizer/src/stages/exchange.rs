//! The leaf that stands for another stage's rows.

use std::cmp::Ordering;
use std::fmt;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::cast;
use arrow::datatypes::{Field, Schema, SchemaRef};
use async_trait::async_trait;
use datafusion::common::DFSchemaRef;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, SessionState, TaskContext};
use datafusion::logical_expr::{
    Expr, Extension, LogicalPlan, UserDefinedLogicalNode, UserDefinedLogicalNodeCore,
};
use datafusion::physical_expr::EquivalenceProperties;
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType, SchedulingType};
use datafusion::physical_plan::metrics::{BaselineMetrics, ExecutionPlanMetricsSet, MetricsSet};
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties,
};
use datafusion::physical_planner::{ExtensionPlanner, PhysicalPlanner};
use futures::StreamExt;
use nerite_types::{Error, ErrorKind};
use parking_lot::Mutex;

use crate::batches::{batch_of, output_stream};

type Plan = Arc<dyn ExecutionPlan>;

/// Starts a stage's rows on their way.
pub type RowSource = Box<dyn FnOnce() -> Result<SendableRecordBatchStream> + Send>;

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) struct Exchange {
    pub(super) stage: usize,
    pub(super) schema: DFSchemaRef,
    /// The aggregate above has been begun by the stage, and `schema` is that of its input there.
    pub(super) brings_states: bool,
}

impl Exchange {
    pub(super) fn into_plan(self) -> LogicalPlan {
        LogicalPlan::Extension(Extension { node: Arc::new(self) })
    }

    pub(super) fn stages_read_by(plan: &LogicalPlan) -> Result<Vec<usize>> {
        let mut stages = Vec::new();
        plan.apply_with_subqueries(|node| {
            if let LogicalPlan::Extension(Extension { node }) = node {
                stages.extend(node.as_any().downcast_ref::<Self>().map(|leaf| leaf.stage));
            }
            Ok(TreeNodeRecursion::Continue)
        })?;
        Ok(stages)
    }
}

impl PartialOrd for Exchange {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        self.stage.partial_cmp(&other.stage)
    }
}

impl UserDefinedLogicalNodeCore for Exchange {
    fn name(&self) -> &str {
        "Exchange"
    }

    fn inputs(&self) -> Vec<&LogicalPlan> {
        Vec::new()
    }

    fn schema(&self) -> &DFSchemaRef {
        &self.schema
    }

    fn expressions(&self) -> Vec<Expr> {
        Vec::new()
    }

    fn fmt_for_explain(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "Exchange: stage={}, columns={:?}", self.stage, self.schema.field_names())
    }

    fn with_exprs_and_inputs(&self, _: Vec<Expr>, _: Vec<LogicalPlan>) -> Result<Self> {
        Ok(self.clone())
    }
}

pub(crate) struct ExchangePlanner;

#[async_trait]
impl ExtensionPlanner for ExchangePlanner {
    async fn plan_extension(
        &self,
        _: &dyn PhysicalPlanner,
        node: &dyn UserDefinedLogicalNode,
        _: &[&LogicalPlan],
        _: &[Plan],
        _: &SessionState,
    ) -> Result<Option<Plan>> {
        Ok(node.as_any().downcast_ref::<Exchange>().map(|leaf| {
            let exec = ExchangeExec::new(leaf.stage, leaf.schema.as_arrow());
            Arc::new(ExchangeExec { is_stand_in: leaf.brings_states, ..exec }) as Plan
        }))
    }
}

/// It has one partition, so no reader can hold up the rows of another on the same connection.
pub struct ExchangeExec {
    pub(super) stage: usize,
    /// See [`Exchange::brings_states`].
    pub(super) is_stand_in: bool,
    source: Mutex<Option<RowSource>>,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
}

impl ExchangeExec {
    /// Gives each exchange in `plan` the source for its stage.
    pub fn connect_all(
        plan: &Plan,
        mut source_of: impl FnMut(usize) -> Result<RowSource>,
    ) -> Result<()> {
        let connected = plan.apply(|node| {
            if let Some(leaf) = node.downcast_ref::<Self>() {
                *leaf.source.lock() = Some(source_of(leaf.stage)?);
            }
            Ok(TreeNodeRecursion::Continue)
        });
        connected.map(drop)
    }

    pub(super) fn new(stage: usize, schema: &Schema) -> Self {
        let properties = PlanProperties::new(
            EquivalenceProperties::new(loosened(schema)),
            Partitioning::UnknownPartitioning(1),
            EmissionType::Incremental,
            Boundedness::Bounded,
        );
        Self {
            stage,
            is_stand_in: false,
            source: Mutex::default(),
            properties: Arc::new(properties.with_scheduling_type(SchedulingType::Cooperative)),
            metrics: ExecutionPlanMetricsSet::new(),
        }
    }
}

/// `schema` with every column nullable, since the two ends of an exchange infer that differently.
pub fn loosened(schema: &Schema) -> SchemaRef {
    let fields = schema.fields().iter().map(|field| Field::clone(field).with_nullable(true));
    Arc::new(Schema::new(fields.collect::<Vec<_>>()))
}

/// The first columns of `batch`, as those of `schema`. The names within a nested type may differ.
pub fn fitted(batch: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
    let columns = batch.columns().iter().zip(schema.fields());
    let columns = columns.map(|(column, field)| cast(column, field.data_type()));
    batch_of(schema, columns.collect::<Result<_, _>>()?, batch.num_rows())
}

impl fmt::Debug for ExchangeExec {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.fmt_as(DisplayFormatType::Default, out)
    }
}

impl DisplayAs for ExchangeExec {
    fn fmt_as(&self, _: DisplayFormatType, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}: stage={}", self.name(), self.stage)
    }
}

impl ExecutionPlan for ExchangeExec {
    fn name(&self) -> &str {
        Self::static_name()
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Plan> {
        Vec::new()
    }

    fn with_new_children(self: Arc<Self>, _: Vec<Plan>) -> Result<Plan> {
        Ok(self)
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }

    fn execute(&self, _: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        // A nested-loop join that is short of memory reads its input again.
        let spent = || Error::new(ErrorKind::Cluster, "the rows of a stage were wanted twice");
        let source = self.source.lock().take().ok_or_else(spent)?;
        let schema = self.schema();
        let rows = source()?.map(move |batch| fitted(&batch?, &schema));
        let batch_rows = context.session_config().batch_size();
        let metrics = BaselineMetrics::new(&self.metrics, 0);
        Ok(output_stream(rows.boxed(), self.schema(), batch_rows, metrics))
    }
}
