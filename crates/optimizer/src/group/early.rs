//! Groups the probe side of a join before the join, when the join only adds texts to group by. Each
//! text is then fetched and looked up once for a group, and not once for a row.
//!
//! ```text
//! GroupExec: by name, year, sum(price)        GroupExec: by name, year, merges the sums
//!   JoinExec: id = customer             =>      JoinExec: id = customer
//!     customers                                   customers
//!     sales                                       EarlyGroupExec: by customer, year, sum(price)
//!                                                   sales
//! ```
//!
//! It needs no estimate: where groups prove many or memory is short, it passes the rest on as it is.
//! It may see rows that the join would drop, so it takes only calls that no value can make fail.

use std::fmt;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Schema};
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{JoinSide, JoinType};
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExprRef};
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_plan::aggregates::PhysicalGroupBy;
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType, SchedulingType};
use datafusion::physical_plan::metrics::{BaselineMetrics, ExecutionPlanMetricsSet, MetricsSet};
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, Partitioning,
    PlanProperties,
};
use futures::{StreamExt, TryStreamExt, stream};

use super::infallible::{call_cannot_fail, cannot_fail};
use super::row_states::RowStates;
use super::table::Table;
use super::{Call, Form, GroupExec, Job, Spec};
use crate::batches::{Batches, output_stream};
use crate::integers::Integers;
use crate::join::JoinExec;

type Plan = Arc<dyn ExecutionPlan>;

/// Its rows are keys and states. One key may come more than once.
#[derive(Debug)]
pub(crate) struct EarlyGroupExec {
    spec: Arc<Spec>,
    input: Plan,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
}

impl GroupExec {
    /// `None` unless it reads a join that is worth grouping before.
    pub(crate) fn begun_before_its_join(&self) -> Result<Option<Self>> {
        let projection = self.input.downcast_ref::<ProjectionExec>();
        let below = projection.map_or(&self.input, ProjectionExec::input);
        let join = below.downcast_ref::<JoinExec>().filter(|join| {
            join.spec.kind == JoinType::Inner
                && join.spec.condition.is_none()
                && !join.spec.nulls_match
                && !join.spec.probe_keys.is_empty()
        });
        let is_plain = self.spec.input == Form::Values
            && !self.spec.group_by.expr().iter().any(|(key, _)| is_volatile(key))
            && projection
                .is_none_or(|it| it.expr().iter().all(|output| output.expr.is::<Column>()));
        let Some(join) = join.filter(|_| is_plain) else { return Ok(None) };
        let source = |column: &Column| {
            let projected = projection.and_then(|it| it.expr()[column.index()].expr.downcast_ref());
            &join.spec.output[projected.unwrap_or(column).index()]
        };
        // `expr` as it would be written over one side of the join, if it reads no other.
        let over = |side: JoinSide, expr: &PhysicalExprRef| {
            collect_columns(expr).iter().all(|column| source(column).side == side).then_some(())?;
            let moved = Arc::clone(expr).transform_up(|node| {
                Ok(match node.downcast_ref::<Column>() {
                    Some(it) => {
                        Transformed::yes(Arc::new(Column::new(it.name(), source(it).index)) as _)
                    }
                    None => Transformed::no(node),
                })
            });
            moved.data().ok()
        };
        let (build_schema, probe_schema) = (join.build.schema(), join.probe.schema());
        let (mut early_keys, mut late_keys) = (join.spec.probe_keys.clone(), Vec::new());
        let mut has_text_to_fetch = false;
        for (key, name) in self.spec.group_by.expr() {
            let late = match (over(JoinSide::Left, key), over(JoinSide::Right, key)) {
                (Some(key), _) => {
                    has_text_to_fetch |= key.data_type(&build_schema)? == DataType::Utf8View;
                    key
                }
                (None, Some(key)) => {
                    let known = early_keys.iter().position(|known| known.eq(&key));
                    let at = known.unwrap_or(early_keys.len());
                    early_keys.extend(known.is_none().then_some(key));
                    Arc::new(Column::new(name, build_schema.fields().len() + at))
                }
                (None, None) => return Ok(None),
            };
            late_keys.push((late, name.clone()));
        }
        let early_call = |call: &Call| {
            let arguments = call.arguments.iter().map(|argument| over(JoinSide::Right, argument));
            let call = Call { arguments: arguments.collect::<Option<_>>()?, ..call.clone() };
            call_cannot_fail(&call, &probe_schema).then_some(call)
        };
        let is_cheap = |key: &PhysicalExprRef| {
            cannot_fail(key, &probe_schema)
                && key.data_type(&probe_schema).is_ok_and(|ty| Integers::can_hold(&ty))
        };
        let calls: Option<Vec<_>> = self.spec.calls.iter().map(early_call).collect();
        let Some(calls) = calls.filter(|_| has_text_to_fetch && early_keys.iter().all(is_cheap))
        else {
            return Ok(None);
        };
        let early = EarlyGroupExec::of(&self.spec, early_keys, calls, Arc::clone(&join.probe))?;
        if !RowStates::new(&early.spec)?.are_possible() {
            return Ok(None);
        }
        let group_by = PhysicalGroupBy::new_single(late_keys);
        let spec = Spec { group_by, input: Form::States, ..Spec::clone(&self.spec) };
        Ok(Some(Self::new(
            Arc::new(spec),
            Arc::new(join.probed_by_leading_columns(Arc::new(early))),
        )))
    }
}

impl EarlyGroupExec {
    /// `late` is the GROUP BY that will merge its states.
    fn of(late: &Spec, keys: Vec<PhysicalExprRef>, calls: Vec<Call>, input: Plan) -> Result<Self> {
        let fields = keys.iter().map(|key| key.return_field(&input.schema()));
        let mut fields = fields.collect::<Result<Vec<_>>>()?;
        let names = fields.iter().map(|field| field.name().clone());
        let group_by = PhysicalGroupBy::new_single(keys.into_iter().zip(names).collect());
        fields.extend_from_slice(&late.state_schema.fields()[late.key_count()..]);
        let schema = Arc::new(Schema::new(fields));
        let (state_schema, input_form, output) = (Arc::clone(&schema), Form::Values, Form::States);
        let spec = Spec {
            group_by,
            calls,
            input: input_form,
            output,
            state_schema,
            schema,
            of_no_rows: None,
        };
        Ok(Self::new(Arc::new(spec), input))
    }

    fn new(spec: Arc<Spec>, input: Plan) -> Self {
        let properties = PlanProperties::new(
            EquivalenceProperties::new(Arc::clone(&spec.schema)),
            Partitioning::UnknownPartitioning(input.output_partitioning().partition_count()),
            EmissionType::Both,
            Boundedness::Bounded,
        );
        let properties = Arc::new(properties.with_scheduling_type(SchedulingType::Cooperative));
        Self { spec, input, properties, metrics: ExecutionPlanMetricsSet::new() }
    }

    /// What an output column is of the input, if it is a key.
    pub(crate) fn key(&self, column: usize) -> Option<&PhysicalExprRef> {
        self.spec.group_by.expr().get(column).map(|(key, _)| key)
    }
}

struct Grouper {
    job: Job,
    /// Until it is given up.
    table: Option<Table>,
    row_states: RowStates,
}

impl Grouper {
    /// `None` is the end of the input.
    fn push(&mut self, batch: Option<RecordBatch>) -> Result<Batches> {
        let _timer = self.job.time.timer();
        match (&mut self.table, batch) {
            (None, Some(batch)) => return Ok(stream::iter([self.row_states.of(&batch)]).boxed()),
            (Some(table), Some(batch)) => {
                table.add_input(&batch)?;
                if table.reserve().is_ok()
                    && !table.keys.are_often_new()
                    && self.job.has_ample_memory()
                {
                    return Ok(stream::empty().boxed());
                }
            }
            (_, None) => {}
        }
        let Some(table) = self.table.take() else { return Ok(stream::empty().boxed()) };
        let (states, reservation) = table.finish(Form::States)?;
        Ok(self.job.paid_for(states, reservation))
    }
}

impl DisplayAs for EarlyGroupExec {
    fn fmt_as(&self, _: DisplayFormatType, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}: {}", self.name(), self.spec)
    }
}

impl ExecutionPlan for EarlyGroupExec {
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
        let input = self.input.execute(partition, Arc::clone(&context))?;
        let job = Job::new(&self.spec, context, &self.metrics, &baseline, partition);
        let mut grouper =
            Grouper { table: Some(Table::new(&job)?), row_states: RowStates::new(&job.spec)?, job };
        let steps = input.map_ok(Some).chain(stream::iter([Ok(None)]));
        let rows = steps.map(move |batch| grouper.push(batch?)).try_flatten();
        Ok(output_stream(rows.boxed(), self.schema(), batch_rows, baseline))
    }
}
