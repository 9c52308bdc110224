//! Plans and runs a bound query, or explains it.

use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::execution::memory_pool::MemoryPool;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::display::DisplayableExecutionPlan;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{ExecutionPlan, execute_stream};
use futures::{FutureExt, TryStreamExt, stream};
use nerite_binder::BoundQuery;
use nerite_cluster::{Assignment, Statement, Team};
use nerite_optimizer::Optimized;
use nerite_syntax::ast::ExplainMode;
use nerite_system::Listing;
use nerite_types::{Error, Result};

use super::Run;
use super::distribute::final_error;
use crate::resources::Resources;
use crate::response::Output;

struct Planned {
    optimized: Optimized,
    operators: Arc<dyn ExecutionPlan>,
    context: Arc<TaskContext>,
    /// Set if it has stages for workers.
    distributed: Option<Statement>,
}

/// A query that has given its first batch, or has ended with none.
struct Started {
    planned: Planned,
    first: Option<RecordBatch>,
    rest: SendableRecordBatchStream,
}

impl Run {
    /// For this node alone.
    pub(super) async fn operators(
        &self,
        plan: LogicalPlan,
    ) -> Result<(Arc<dyn ExecutionPlan>, Arc<TaskContext>)> {
        let partitions = self.admit(&plan).await?;
        let planned = self.plan(plan, partitions, None, false)?;
        self.watch(&planned);
        Ok((planned.operators, planned.context))
    }

    /// For work that has no plan of its own.
    pub(super) fn task_context(&self) -> Arc<TaskContext> {
        self.engine().resources.planner.task_context_in(self.memory())
    }

    fn memory(&self) -> Arc<dyn MemoryPool> {
        Arc::clone(&self.interrupt.meter.memory) as _
    }

    fn is_profiled(&self) -> bool {
        self.state.variables.is_on("enable_profile")
    }

    fn watch(&self, Planned { operators, distributed, .. }: &Planned) {
        if self.is_profiled() {
            self.interrupt.meter.watch(Arc::clone(operators), distributed.as_ref());
        }
    }

    /// Waits for memory and leases the Python workers, whose number decides that of the partitions.
    async fn admit(&self, plan: &LogicalPlan) -> Result<usize> {
        let admitted = self.engine().admission.admit(plan, &self.interrupt.is_queued);
        self.interrupt.guard(admitted.map(Ok)).await?;
        self.interrupt.python.lease(self.engine().resources.planner.partitions()).await
    }

    /// A large statement plans for seconds, so the other tasks move off this thread meanwhile.
    fn plan(
        &self,
        plan: LogicalPlan,
        partitions: usize,
        team: Option<Team>,
        is_analyzed: bool,
    ) -> Result<Planned> {
        let (engine, variables) = (self.engine(), &self.state.variables);
        let Resources { planner, threads, .. } = &engine.resources;
        let rows_min = variables.count("distributed_rows_min") as usize;
        let cluster = engine.cluster.as_ref().zip(team).zip(self.brief.as_ref());
        tokio::task::block_in_place(|| {
            let mut optimized =
                planner.optimize(plan, variables.optimizations()?, &self.interrupt.flag)?;
            if let Some(((_, team), _)) = &cluster {
                optimized = planner.split(optimized, team.size(), rows_min)?;
            }
            let planner = planner.with_partitions(partitions).tuned_for(&optimized);
            let operators = threads.block_on(planner.operators(&optimized))?;
            let context = planner.task_context_in(self.memory());
            let distribute = |((coordinator, team), brief): ((_, _), &serde_json::Value)| {
                let assignment = Assignment { brief: brief.clone(), rows_min, is_analyzed };
                threads.block_on(Statement::new(
                    coordinator,
                    team,
                    (assignment, Arc::clone(&self.snapshot)),
                    (&planner, &optimized, &operators),
                    (self.interrupt.python.clone(), Arc::clone(&context)),
                ))
            };
            let distributed = cluster.filter(|_| !optimized.stages.is_empty()).map(distribute);
            let distributed = distributed.transpose()?;
            Ok(Planned { optimized, operators, context, distributed })
        })
    }

    /// Until a row has come, the failure of a worker costs only another try.
    async fn start(&self, plan: LogicalPlan, is_analyzed: bool) -> Result<Started> {
        let partitions = self.admit(&plan).await?;
        let (mut team, mut tried_count) = (self.team(), 0);
        loop {
            let planned = self.plan(plan.clone(), partitions, team, is_analyzed)?;
            self.watch(&planned);
            let (operators, context) =
                (Arc::clone(&planned.operators), Arc::clone(&planned.context));
            let started = async {
                let mut rest = execute_stream(operators, context)?;
                Ok::<_, Error>((rest.try_next().await?, rest))
            };
            tried_count += 1;
            team = match started.await {
                Ok((first, rest)) => return Ok(Started { planned, first, rest }),
                Err(error) => self.next_team(planned.distributed, error, tried_count).await?,
            };
        }
    }

    pub(super) async fn stream(&self, plan: LogicalPlan) -> Result<SendableRecordBatchStream> {
        let (operators, context) = self.operators(plan).await?;
        Ok(execute_stream(operators, context)?)
    }

    /// As [`Self::stream`], but nothing runs unless a row is asked for.
    pub(super) async fn lazy_stream(&self, plan: LogicalPlan) -> Result<SendableRecordBatchStream> {
        let (operators, context) = self.operators(plan).await?;
        let schema = operators.schema();
        let batches = stream::once(async { execute_stream(operators, context) }).try_flatten();
        Ok(Box::pin(RecordBatchStreamAdapter::new(schema, batches)))
    }

    pub(super) async fn query(&self, query: BoundQuery, output: Output) -> Result<()> {
        // Most errors come before the first row, and are then a plain error with no result set.
        let Started { planned, first: mut next, mut rest } =
            self.start(query.plan, self.is_profiled()).await?;
        let (distributed, rows) = (planned.into_distributed(), output.open(query.columns));
        while let Some(batch) = next {
            if !rows.send(batch).await {
                break;
            }
            let batch = rest.try_next().await;
            next = batch.map_err(|error| final_error(distributed.as_ref(), error.into()))?;
        }
        Ok(())
    }

    pub(super) async fn explain(
        &self,
        mode: ExplainMode,
        plan: LogicalPlan,
        output: Output,
    ) -> Result<()> {
        let text = if mode == ExplainMode::Analyze {
            let Started { planned, first: mut next, mut rest } = self.start(plan, true).await?;
            while next.is_some() {
                let batch = rest.try_next().await;
                next = batch.map_err(|it| final_error(planned.distributed.as_ref(), it.into()))?;
            }
            let plan = DisplayableExecutionPlan::with_metrics(planned.operators.as_ref());
            let stages = planned.distributed.iter().map(|statement| statement.describe(false));
            let functions = (self.interrupt.python.usage().into_iter())
                .map(|(function, usage)| format!("Python function {function}: {usage}\n"));
            format!("{}{}", plan.indent(false), stages.chain(functions).collect::<String>())
        } else {
            self.plan_text(mode, plan)?
        };
        show_lines(&text, output).await
    }

    pub(super) async fn explain_write(
        &self,
        mode: ExplainMode,
        heading: String,
        plans: Vec<LogicalPlan>,
        output: Output,
    ) -> Result<()> {
        let mut text = heading + "\n";
        for plan in plans {
            text.extend(self.plan_text(mode, plan)?.lines().map(|line| format!("  {line}\n")));
        }
        show_lines(&text, output).await
    }

    fn plan_text(&self, mode: ExplainMode, plan: LogicalPlan) -> Result<String> {
        let partitions = self.engine().resources.planner.partitions();
        let Planned { optimized, operators, distributed, .. } =
            self.plan(plan, partitions, self.team(), false)?;
        let is_verbose = mode == ExplainMode::Verbose;
        let physical = DisplayableExecutionPlan::new(operators.as_ref()).indent(is_verbose);
        let stages =
            distributed.map(|statement| statement.describe(is_verbose)).unwrap_or_default();
        Ok(match is_verbose {
            true => format!("{optimized}\n\n{physical}{stages}"),
            false => format!("{physical}{stages}"),
        })
    }
}

impl Planned {
    /// Lets go of the operators, whose memory should last only as long as their streams.
    fn into_distributed(self) -> Option<Statement> {
        self.distributed
    }
}

async fn show_lines(text: &str, output: Output) -> Result<()> {
    let lines = text.lines().map(|line| [line.to_owned()]);
    output.show(Listing::from_text(["Explain String"], lines)?).await;
    Ok(())
}
