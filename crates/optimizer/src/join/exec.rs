//! The join as an operator: its place in a plan, and how its partitions share the build side.

use std::fmt;
use std::sync::Arc;

use datafusion::common::{JoinType, NullEquality};
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::EquivalenceProperties;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType, SchedulingType};
use datafusion::physical_plan::joins::utils::build_join_schema;
use datafusion::physical_plan::joins::{CrossJoinExec, HashJoinExec, NestedLoopJoinExec};
use datafusion::physical_plan::metrics::{
    BaselineMetrics, ExecutionPlanMetricsSet, MetricBuilder, MetricsSet, SpillMetrics,
};
use datafusion::physical_plan::projection::{
    EmbeddedProjection, ProjectionExec, try_embed_projection,
};
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, Partitioning,
    PlanProperties, execute_stream,
};
use futures::{FutureExt, StreamExt, TryFutureExt, stream};
use parking_lot::Mutex;

use super::probe::probe;
use super::spill::{deal_build_side, join_buckets};
use super::table::{Loaded, Table};
use super::{Job, KeyFilterSlot, Spec};
use crate::batches::output_stream;
use crate::buckets::Bucket;
use crate::once::Once;

type Plan = Arc<dyn ExecutionPlan>;

#[derive(Clone)]
enum Built {
    InMemory(Arc<Table>),
    /// The partition that takes these does the whole join.
    Spilled(Arc<Mutex<Option<Vec<Bucket>>>>),
}

#[derive(Debug)]
pub(crate) struct JoinExec {
    pub(crate) spec: Arc<Spec>,
    pub(crate) build: Plan,
    pub(crate) probe: Plan,
    /// Each with the position of its key.
    key_filters: Vec<(usize, KeyFilterSlot)>,
    built: Once<Built>,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
}

impl JoinExec {
    /// `None` if `join` does something that this one cannot.
    pub(crate) fn in_place_of(join: &HashJoinExec) -> Option<Self> {
        if join.null_aware || join.fetch().is_some() || join.contains_projection() {
            return None;
        }
        let (build_schema, probe_schema) = (join.left().schema(), join.right().schema());
        let (build_keys, probe_keys) = join.on().iter().cloned().unzip();
        let spec = Spec {
            kind: *join.join_type(),
            build_keys,
            probe_keys,
            nulls_match: join.null_equality() == NullEquality::NullEqualsNull,
            condition: join.filter().cloned(),
            output: build_join_schema(&build_schema, &probe_schema, join.join_type()).1,
            schema: join.schema(),
            build_schema,
            probe_schema,
        };
        Some(Self::new(spec, Arc::clone(join.left()), Arc::clone(join.right()), Vec::new()))
    }

    /// For a join with no keys that repeats arrays, maps or structs, which DataFusion's would do
    /// whatever memory it took.
    pub(crate) fn in_place_of_keyless(join: &dyn ExecutionPlan) -> Option<Self> {
        let (kind, condition) = match join.downcast_ref::<NestedLoopJoinExec>() {
            Some(join) if !join.contains_projection() => {
                (*join.join_type(), join.filter().cloned())
            }
            None if join.is::<CrossJoinExec>() => (JoinType::Inner, None),
            _ => return None,
        };
        let [build, probe] = join.children()[..] else { return None };
        let (build_schema, probe_schema) = (build.schema(), probe.schema());
        let mut fields = build_schema.fields().iter().chain(probe_schema.fields());
        fields.find(|field| field.data_type().is_nested())?;
        let spec = Spec {
            kind,
            build_keys: Vec::new(),
            probe_keys: Vec::new(),
            nulls_match: false,
            condition,
            output: build_join_schema(&build_schema, &probe_schema, &kind).1,
            schema: join.schema(),
            build_schema,
            probe_schema,
        };
        Some(Self::new(spec, Arc::clone(build), Arc::clone(probe), Vec::new()))
    }

    /// `probe` reads the slots.
    pub(crate) fn with_key_filters(&self, probe: Plan, slots: Vec<(usize, KeyFilterSlot)>) -> Self {
        Self::new(Spec::clone(&self.spec), Arc::clone(&self.build), probe, slots)
    }

    /// The same inner join with another probe side, whose first columns are the keys. It gives every column.
    pub(crate) fn probed_by_leading_columns(&self, probe: Plan) -> Self {
        let fields = probe.schema().fields().clone();
        let keys = fields.iter().take(self.spec.probe_keys.len()).enumerate();
        let probe_keys = keys.map(|(at, key)| Arc::new(Column::new(key.name(), at)) as _).collect();
        let (schema, output) =
            build_join_schema(&self.build.schema(), &probe.schema(), &self.spec.kind);
        let spec = Spec { probe_keys, output, schema: Arc::new(schema), ..Spec::clone(&self.spec) };
        Self::new(spec, Arc::clone(&self.build), probe, Vec::new())
    }

    fn new(spec: Spec, build: Plan, probe: Plan, key_filters: Vec<(usize, KeyFilterSlot)>) -> Self {
        let properties = PlanProperties::new(
            EquivalenceProperties::new(Arc::clone(&spec.schema)),
            Partitioning::UnknownPartitioning(probe.output_partitioning().partition_count()),
            EmissionType::Both,
            Boundedness::Bounded,
        );
        let spec = Spec { build_schema: build.schema(), probe_schema: probe.schema(), ..spec };
        Self {
            spec: Arc::new(spec),
            build,
            probe,
            key_filters,
            built: Once::new(),
            properties: Arc::new(properties.with_scheduling_type(SchedulingType::Cooperative)),
            metrics: ExecutionPlanMetricsSet::new(),
        }
    }
}

async fn build(
    job: Job,
    input: Plan,
    key_filters: Vec<(usize, KeyFilterSlot)>,
    readers: usize,
) -> Result<Built> {
    let rows = execute_stream(input, Arc::clone(&job.context))?.boxed();
    key_filters.iter().for_each(|(_, slot)| *slot.lock() = None);
    match Table::load(&job, rows, readers).await? {
        Loaded::Whole(table) => {
            let _timers = (job.build_time.timer(), job.time.timer());
            for (key, slot) in key_filters {
                *slot.lock() = table.key_filter(key).map(Arc::new);
            }
            Ok(Built::InMemory(table))
        }
        Loaded::TooLarge(rows, _) => {
            let buckets = deal_build_side(&job, rows, 0).await?;
            Ok(Built::Spilled(Arc::new(Mutex::new(Some(buckets)))))
        }
    }
}

impl DisplayAs for JoinExec {
    fn fmt_as(&self, _: DisplayFormatType, out: &mut fmt::Formatter) -> fmt::Result {
        let spec = &self.spec;
        let operator = if spec.nulls_match { "<=>" } else { "=" };
        let keys = spec.build_keys.iter().zip(&spec.probe_keys);
        let keys: Vec<_> =
            keys.map(|(build, probe)| format!("{build} {operator} {probe}")).collect();
        write!(out, "{}: kind={}, on=[{}]", self.name(), spec.kind, keys.join(", "))?;
        if let Some(condition) = &spec.condition {
            write!(out, ", condition={}", condition.expression())?;
        }
        let columns: Vec<_> = spec.schema.fields().iter().map(|it| it.name().as_str()).collect();
        write!(out, ", columns=[{}]", columns.join(", "))
    }
}

impl EmbeddedProjection for JoinExec {
    fn with_projection(&self, projection: Option<Vec<usize>>) -> Result<Self> {
        let mut spec = Spec::clone(&self.spec);
        if let Some(kept) = projection {
            spec.schema = Arc::new(spec.schema.project(&kept)?);
            spec.output = kept.iter().map(|index| spec.output[*index].clone()).collect();
        }
        let (build, probe) = (Arc::clone(&self.build), Arc::clone(&self.probe));
        Ok(Self::new(spec, build, probe, self.key_filters.clone()))
    }
}

impl ExecutionPlan for JoinExec {
    fn name(&self) -> &str {
        Self::static_name()
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Plan> {
        vec![&self.build, &self.probe]
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false, true]
    }

    fn with_new_children(self: Arc<Self>, children: Vec<Plan>) -> Result<Plan> {
        let (build, probe) = (Arc::clone(&children[0]), Arc::clone(&children[1]));
        Ok(Arc::new(Self::new(Spec::clone(&self.spec), build, probe, self.key_filters.clone())))
    }

    fn try_swapping_with_projection(&self, projection: &ProjectionExec) -> Result<Option<Plan>> {
        try_embed_projection(projection, self)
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
        let job = Job {
            spec: Arc::clone(&self.spec),
            context,
            build_rows: MetricBuilder::new(&self.metrics).counter("build_rows", partition),
            build_time: MetricBuilder::new(&self.metrics).subset_time("build_time", partition),
            time: baseline.elapsed_compute().clone(),
            spills: SpillMetrics::new(&self.metrics, partition),
        };
        let readers = self.properties.partitioning.partition_count();
        let built = self.built.result(readers, || {
            build(job.clone(), Arc::clone(&self.build), self.key_filters.clone(), readers)
        });
        let (input, batch_rows) = (Arc::clone(&self.probe), job.batch_rows());
        // The probe side starts only now, when the key filters are there for it.
        let rows = built.map(move |built| {
            let context = Arc::clone(&job.context);
            Ok(match built? {
                Built::InMemory(table)
                    if table.rows.num_rows() == 0 && job.spec.ignores_unmatched_probe_rows() =>
                {
                    stream::empty().boxed()
                }
                Built::InMemory(table) => {
                    probe(job, table, input.execute(partition, context)?.boxed())
                }
                Built::Spilled(buckets) => match buckets.lock().take() {
                    Some(built) => {
                        join_buckets(job, built, execute_stream(input, context)?.boxed(), 0)
                    }
                    None => stream::empty().boxed(),
                },
            })
        });
        Ok(output_stream(rows.try_flatten_stream().boxed(), self.schema(), batch_rows, baseline))
    }
}
