//! The window as an operator: which of DataFusion's it can replace, and its place in a plan.

use std::fmt;
use std::sync::Arc;

use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::metrics::{
    BaselineMetrics, ExecutionPlanMetricsSet, MetricsSet, SpillMetrics,
};
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec};
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, InputOrderMode, PlanProperties, WindowExpr,
};
use futures::StreamExt;

use super::stage::Call;
use super::{Job, Reach, metered, stage, whole};
use crate::batches::{Batches, batch_of, output_stream};

type Plan = Arc<dyn ExecutionPlan>;

/// It takes over the properties of what it replaces, so it is added after DataFusion's rewrites.
#[derive(Debug, Clone)]
pub(crate) struct WindowExec {
    input: Plan,
    /// They share their PARTITION BY and ORDER BY, and there is at least one.
    calls: Vec<Arc<dyn WindowExpr>>,
    /// The operator that does the work, if it streams a call that this would hold a partition for.
    theirs: Option<Plan>,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
}

impl WindowExec {
    pub(crate) fn in_place_of_bounded(window: &BoundedWindowAggExec) -> Option<Self> {
        let calls = window.window_expr();
        let ours = Self::new(window, window.input(), calls);
        let ours = ours.filter(|_| window.input_order_mode == InputOrderMode::Sorted);
        let are_all_ours = calls.iter().all(|call| Call::of(call.as_ref()).is_some());
        let theirs = (!are_all_ours).then(|| Arc::new(window.clone()) as Plan);
        ours.map(|ours| Self { theirs, ..ours })
    }

    pub(crate) fn in_place_of(window: &WindowAggExec) -> Option<Self> {
        Self::new(window, window.input(), window.window_expr())
    }

    fn new(like: &dyn ExecutionPlan, input: &Plan, calls: &[Arc<dyn WindowExpr>]) -> Option<Self> {
        share_their_keys(calls).then(|| Self {
            input: Arc::clone(input),
            calls: calls.to_vec(),
            theirs: None,
            properties: Arc::clone(like.properties()),
            metrics: ExecutionPlanMetricsSet::new(),
        })
    }

    /// The calls of each reach are computed in turn.
    fn with_results(&self, job: &Job, mut rows: Batches) -> Result<Batches> {
        let schema = self.schema();
        let calls: Vec<_> = self.calls.iter().map(|call| Call::of(call.as_ref())).collect();
        let input_width = self.input.schema().fields().len();
        // Where each column so far belongs in the result.
        let mut places = Vec::from_iter(0..input_width);
        for reach in [Some(Reach::Row), Some(Reach::Peers), Some(Reach::Partition), None] {
            let own = (0..calls.len()).filter(|at| calls[*at].as_ref().map(Call::reach) == reach);
            let own: Vec<_> = own.collect();
            if own.is_empty() {
                continue;
            }
            places.extend(own.iter().map(|at| input_width + at));
            let schema = Arc::new(schema.project(&places)?);
            rows = match reach {
                Some(reach) => {
                    let calls = own.iter().filter_map(|at| calls[*at].clone()).collect();
                    stage::with_results(job, reach, calls, schema, rows)
                }
                None => {
                    let calls = own.iter().map(|at| Arc::clone(&self.calls[*at])).collect();
                    whole::with_results(job, calls, schema, rows)
                }
            };
        }
        let mut order = Vec::from_iter(0..places.len());
        order.sort_by_key(|column| places[*column]);
        let rows = rows.map(move |batch| {
            let batch = batch?;
            let columns = order.iter().map(|column| Arc::clone(batch.column(*column)));
            batch_of(&schema, columns.collect(), batch.num_rows())
        });
        Ok(rows.boxed())
    }
}

pub(super) fn share_their_keys(calls: &[Arc<dyn WindowExpr>]) -> bool {
    let [first, rest @ ..] = calls else { return false };
    rest.iter().all(|call| {
        call.partition_by() == first.partition_by() && call.order_by() == first.order_by()
    })
}

impl DisplayAs for WindowExec {
    fn fmt_as(&self, _: DisplayFormatType, out: &mut fmt::Formatter) -> fmt::Result {
        let calls: Vec<_> = self.calls.iter().map(|call| call.name()).collect();
        let doer = if self.theirs.is_some() { ", row by row" } else { "" };
        write!(out, "{}: calls=[{}]{doer}", self.name(), calls.join(", "))
    }
}

impl ExecutionPlan for WindowExec {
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
        Ok(Arc::new(Self { input: Arc::clone(&children[0]), ..Self::clone(&self) }))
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
        let job = Job {
            partition_by: self.calls[0].partition_by().to_vec(),
            order_by: self.calls[0].order_by().iter().map(|key| Arc::clone(&key.expr)).collect(),
            context,
            time: baseline.elapsed_compute().clone(),
            spills: SpillMetrics::new(&self.metrics, partition),
        };
        let rows = match &self.theirs {
            Some(theirs) => metered::rows_of(&job, theirs, &self.input, partition)?,
            None => self.with_results(
                &job,
                self.input.execute(partition, Arc::clone(&job.context))?.boxed(),
            )?,
        };
        Ok(output_stream(rows, self.schema(), batch_rows, baseline))
    }
}
