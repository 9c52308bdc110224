//! GROUP BY as an operator: which of DataFusion's it can replace, and its place in a plan.

use std::fmt;
use std::sync::Arc;

use arrow::datatypes::Schema;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::Volatility;
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExprRef};
use datafusion::physical_plan::aggregates::{
    AggregateExec, AggregateMode, AggregateOutputMode, PhysicalGroupBy,
};
use datafusion::physical_plan::empty::EmptyExec;
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType, SchedulingType};
use datafusion::physical_plan::metrics::{BaselineMetrics, ExecutionPlanMetricsSet, MetricsSet};
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, Partitioning,
    PlanProperties,
};
use futures::{StreamExt, TryFutureExt, stream};
use parking_lot::Mutex;

use super::packing::packed_bytes;
use super::roll_up::roll_up;
use super::run::group;
use super::{Call, Form, Job, Spec, by_leading_columns};
use crate::batches::{Batches, output_stream};
use crate::once::Once;

type Plan = Arc<dyn ExecutionPlan>;

#[derive(Debug)]
pub(crate) struct GroupExec {
    pub(super) spec: Arc<Spec>,
    pub(super) input: Plan,
    parts: Once<Arc<Mutex<std::vec::IntoIter<Batches>>>>,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
}

impl GroupExec {
    /// `last` is the second phase of a GROUP BY. `None` if DataFusion's must do it.
    pub(crate) fn in_place_of(last: &AggregateExec) -> Result<Option<Self>> {
        let first = last.input().downcast_ref::<AggregateExec>();
        let Some(first) = first.filter(|first| *first.mode() == AggregateMode::Partial) else {
            return Ok(None);
        };
        let (group_by, state_schema) = (first.group_expr(), first.schema());
        let keys = &state_schema.fields()[..group_by.num_group_exprs()];
        if last.mode().output_mode() != AggregateOutputMode::Final
            || last.limit_options().is_some()
            || group_by.expr().is_empty()
            || keys.iter().any(|key| packed_bytes(key.data_type()).is_none())
            || !first.aggr_expr().iter().all(|function| is_columnar(function))
        {
            return Ok(None);
        }
        let calls = first.aggr_expr().iter().zip(first.filter_expr()).map(|(function, filter)| {
            let (arguments, state_count) = (function.expressions(), function.state_fields()?.len());
            Ok(Call {
                function: Arc::clone(function),
                arguments,
                filter: filter.clone(),
                state_count,
            })
        });
        let spec = Spec {
            group_by: group_by.clone(),
            calls: calls.collect::<Result<_>>()?,
            input: Form::Values,
            output: Form::Values,
            state_schema,
            schema: last.schema(),
            of_no_rows: None,
        };
        let input = Arc::clone(first.input());
        Ok(Some(match group_by.has_grouping_set() {
            true => {
                let no_rows: Plan = Arc::new(EmptyExec::new(input.schema()));
                let first = Arc::clone(last.input()).with_new_children(vec![no_rows])?;
                Self::rolled_up(spec, input, Arc::new(last.clone()).with_new_children(vec![first])?)
            }
            false => Self::new(Arc::new(spec), input),
        }))
    }

    /// The half that gives states. There must be no grouping sets.
    pub(crate) fn first_phase(self) -> Self {
        let schema = Arc::clone(&self.spec.state_schema);
        let spec = Spec { output: Form::States, schema, ..Spec::clone(&self.spec) };
        Self::new(Arc::new(spec), self.input)
    }

    /// The half that merges them.
    pub(crate) fn second_phase(self, states: Plan) -> Self {
        let group_by = self.spec.group_by.as_final();
        Self::new(
            Arc::new(Spec { input: Form::States, group_by, ..Spec::clone(&self.spec) }),
            states,
        )
    }

    /// What an output column is of the input, if it is a key of every group.
    pub(crate) fn key(&self, column: usize) -> Option<&PhysicalExprRef> {
        let (key, _) = self.spec.group_by.expr().get(column)?;
        self.spec.group_by.is_single().then_some(key)
    }

    /// Groups by all the keys, and then works out the sets from those groups.
    fn rolled_up(spec: Spec, input: Plan, of_no_rows: Plan) -> Self {
        let (sets, keys) = (&spec.group_by, spec.group_by.expr());
        let mut fields = spec.state_schema.fields().to_vec();
        fields.remove(keys.len());
        let schema = Arc::new(Schema::new(fields));
        let finest = Spec {
            group_by: PhysicalGroupBy::new_single(keys.to_vec()),
            output: Form::States,
            state_schema: Arc::clone(&schema),
            schema,
            ..spec.clone()
        };
        let columns = by_leading_columns(keys.iter().map(|(_, name)| name)).expr().to_vec();
        let (nulls, groups) = (sets.null_expr().to_vec(), sets.groups().to_vec());
        let group_by = PhysicalGroupBy::new(columns, nulls, groups, true);
        let spec = Spec { group_by, input: Form::States, of_no_rows: Some(of_no_rows), ..spec };
        Self::new(Arc::new(spec), Arc::new(Self::new(Arc::new(finest), input)))
    }

    pub(super) fn new(spec: Arc<Spec>, input: Plan) -> Self {
        let properties = PlanProperties::new(
            EquivalenceProperties::new(Arc::clone(&spec.schema)),
            Partitioning::UnknownPartitioning(input.output_partitioning().partition_count()),
            EmissionType::Final,
            Boundedness::Bounded,
        );
        Self {
            spec,
            input,
            parts: Once::new(),
            properties: Arc::new(properties.with_scheduling_type(SchedulingType::Cooperative)),
            metrics: ExecutionPlanMetricsSet::new(),
        }
    }
}

/// The result, in parts that any partition may take.
async fn parts(job: Job, input: Plan) -> Result<Vec<Batches>> {
    let partitions = 0..input.output_partitioning().partition_count();
    let inputs = partitions.map(|at| Ok(input.execute(at, Arc::clone(&job.context))?.boxed()));
    let inputs = inputs.collect::<Result<_>>()?;
    match job.spec.group_by.has_grouping_set() {
        true => roll_up(&job, inputs).await,
        false => group(&job, inputs).await,
    }
}

/// Users' aggregates, the volatile ones, stay with the operator that they are tuned for.
pub(crate) fn is_columnar(function: &AggregateFunctionExpr) -> bool {
    function.groups_accumulator_supported()
        && function.order_bys().is_empty()
        && function.fun().signature().volatility != Volatility::Volatile
}

impl DisplayAs for GroupExec {
    fn fmt_as(&self, _: DisplayFormatType, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}: {}", self.name(), self.spec)
    }
}

impl ExecutionPlan for GroupExec {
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
        Ok(Arc::new(Self::new(Arc::clone(&self.spec), Arc::clone(&children[0]))))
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
        let batch_rows = context.session_config().batch_size();
        let job = Job::new(&self.spec, context, &self.metrics, &baseline, partition);
        let parts = self.parts.result(self.properties.partitioning.partition_count(), || {
            let parts = parts(job, Arc::clone(&self.input));
            parts.map_ok(|parts| Arc::new(Mutex::new(parts.into_iter())))
        });
        let rows = parts.map_ok(|parts| {
            stream::iter(std::iter::from_fn(move || parts.lock().next())).flatten()
        });
        Ok(output_stream(rows.try_flatten_stream().boxed(), self.schema(), batch_rows, baseline))
    }
}
