//! A filter that tries its conditions one by one, the most telling first, each on the rows that are
//! still in, and copies columns only at the end. Joins add their keys to it as further conditions.

mod pieces;
mod range;
mod sifter;
mod test;

use std::fmt;
use std::sync::Arc;

use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::split_conjunction;
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::metrics::{BaselineMetrics, ExecutionPlanMetricsSet, MetricsSet};
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, Partitioning,
    PlanProperties,
};
use futures::StreamExt;
use nerite_types::WantedKeys;

use self::range::Range;
use self::sifter::Sifter;
use self::test::Test;
use crate::batches::{batch_of, output_stream};
use crate::join::KeyFilterSlot;

type Plan = Arc<dyn ExecutionPlan>;

/// More are evaluated as one, since ranking them for each batch would cost more than it saves.
const CONJUNCTS_MAX: usize = 64;

/// It takes over the properties of what it replaces, so it is added after DataFusion's rewrites.
#[derive(Debug, Clone)]
pub(crate) struct SiftExec {
    pub(crate) input: Plan,
    /// The input's columns that it gives.
    pub(crate) columns: Vec<usize>,
    tests: Vec<Test>,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
}

impl SiftExec {
    /// `None` if `filter` is better left as it is.
    pub(crate) fn in_place_of(filter: &FilterExec) -> Result<Option<Self>> {
        let conjuncts = split_conjunction(filter.predicate());
        if filter.fetch().is_some()
            || is_volatile(filter.predicate())
            || conjuncts.len() > CONJUNCTS_MAX
        {
            return Ok(None);
        }
        let (mut sift, schema) = (Self::above(Arc::clone(filter.input())), filter.input().schema());
        let conjuncts = Range::paired(conjuncts, &schema);
        let tests = conjuncts.iter().map(|conjunct| Test::of_condition(conjunct, &schema));
        sift.tests = tests.collect::<Result<_>>()?;
        sift.columns = filter.projection().as_deref().map_or(sift.columns, <[usize]>::to_vec);
        sift.properties = Arc::clone(filter.properties());
        Ok(Some(sift))
    }

    /// With no test yet.
    pub(crate) fn above(input: Plan) -> Self {
        Self {
            columns: (0..input.schema().fields().len()).collect(),
            tests: Vec::new(),
            properties: Arc::clone(input.properties()),
            metrics: ExecutionPlanMetricsSet::new(),
            input,
        }
    }

    /// `column` is one of the input's.
    pub(crate) fn with_key_filter(mut self, column: usize, slot: KeyFilterSlot) -> Result<Self> {
        self.tests.push(Test::of_keys(column, slot, &self.input.schema())?);
        Ok(self)
    }

    /// A scan right below is told the joins' keys, so that it can pass over whole row groups.
    fn context_for_input(&self, context: Arc<TaskContext>) -> Arc<TaskContext> {
        let wanted: Vec<_> = self.tests.iter().filter_map(Test::wanted_keys).collect();
        if wanted.is_empty() || self.input.name() != "SegmentScanExec" {
            return context;
        }
        let config = context.session_config().clone().with_extension(Arc::new(WantedKeys(wanted)));
        let (scalars, lambdas, aggregates, windows) = Default::default();
        let (session, runtime) = (context.session_id(), context.runtime_env());
        Arc::new(TaskContext::new(
            None, session, config, scalars, lambdas, aggregates, windows, runtime,
        ))
    }
}

impl DisplayAs for SiftExec {
    fn fmt_as(&self, _: DisplayFormatType, out: &mut fmt::Formatter) -> fmt::Result {
        let tests: Vec<_> = self.tests.iter().map(Test::to_string).collect();
        write!(out, "{}: {}", self.name(), tests.join(" AND "))
    }
}

impl ExecutionPlan for SiftExec {
    fn name(&self) -> &str {
        Self::static_name()
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Plan> {
        vec![&self.input]
    }

    fn maintains_input_order(&self) -> Vec<bool> {
        vec![true]
    }

    fn with_new_children(self: Arc<Self>, children: Vec<Plan>) -> Result<Plan> {
        let mut sift = Self { input: Arc::clone(&children[0]), ..Self::clone(&self) };
        let partitioning = sift.input.output_partitioning();
        if partitioning.partition_count() != self.properties.partitioning.partition_count() {
            let partitioning = Partitioning::UnknownPartitioning(partitioning.partition_count());
            sift.properties =
                Arc::new(PlanProperties::clone(&self.properties).with_partitioning(partitioning));
        }
        Ok(Arc::new(sift))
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
        let (mut sifter, columns, schema) =
            (Sifter::new(&self.tests), self.columns.clone(), self.schema());
        let rows =
            self.input.execute(partition, self.context_for_input(context))?.map(move |batch| {
                let _timer = time.timer();
                let (columns, row_count) = sifter.sift(&batch?, &columns)?;
                batch_of(&schema, columns, row_count)
            });
        Ok(output_stream(rows.boxed(), self.schema(), batch_rows, baseline))
    }
}
