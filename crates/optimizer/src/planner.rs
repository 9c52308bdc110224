//! From a bound plan to operators: DataFusion's rules and settings as Nerite uses them.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::config::ConfigOptions;
use datafusion::datasource::source_as_provider;
use datafusion::error::Result;
use datafusion::execution::memory_pool::MemoryPool;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::execution::{SessionState, SessionStateBuilder, TaskContext};
use datafusion::logical_expr::expr_rewriter::unnormalize_cols;
use datafusion::logical_expr::{Expr, LogicalPlan, TableScan, Volatility};
use datafusion::optimizer::{Optimizer, OptimizerContext};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_planner::{DefaultPhysicalPlanner, ExtensionPlanner, PhysicalPlanner};
use datafusion::prelude::SessionConfig;
use nerite_types::{Error, Share};
use tokio::runtime::Handle;

use crate::explode::ExplodePlanner;
use crate::join_order::{has_join, order_joins};
use crate::optimized::{Optimized, Part};
use crate::plain::{is_plain, reads_one_batch};
use crate::shared::{SharedPlans, SharedTable, detach, readers_in};
use crate::stages::{ExchangePlanner, Splitter, keep_own_phases};
use crate::{Optimization, Optimizations, rules};

const COSTLY_PROBE_ROWS: usize = 40_000;
const COSTLY_GROUPS_PER_ROW_MAX: f64 = 0.2;

/// Holds no tables and no functions: a bound plan carries its own.
#[derive(Clone)]
pub struct Planner {
    state: SessionState,
    /// The same settings, for rules that run once.
    one_pass: Arc<ConfigOptions>,
    extensions: Vec<Extension>,
    replacements: Vec<Replacement>,
    finish: Finish,
}

/// Plans the nodes of another crate.
pub type Extension = Arc<dyn ExtensionPlanner + Send + Sync>;
/// Puts another crate's operators in place of DataFusion's, before any other rewrite of operators.
pub type Replacement = Arc<dyn PhysicalOptimizerRule + Send + Sync>;
/// Another crate's rewrite of the finished operators.
pub type Finish = fn(Arc<dyn ExecutionPlan>, Optimizations) -> Result<Arc<dyn ExecutionPlan>>;

impl Planner {
    pub fn new(
        runtime: Arc<RuntimeEnv>,
        extensions: Vec<Extension>,
        replacements: Vec<Replacement>,
        finish: Finish,
    ) -> Self {
        let mut config = SessionConfig::new().with_create_default_catalog_and_schema(false);
        // The check fails on a mere difference in how well the two planners infer nullability.
        config.options_mut().execution.skip_physical_aggregate_schema_check = true;
        let state = SessionStateBuilder::new().with_config(config).with_runtime_env(runtime);
        let state = state.with_physical_optimizer_rules(Vec::new()).build();
        let mut one_pass = ConfigOptions::clone(state.config_options());
        one_pass.optimizer.max_passes = 1;
        Self { state, one_pass: Arc::new(one_pass), extensions, replacements, finish }
    }

    /// How many partitions a plan runs in: by default, one for each core.
    pub fn partitions(&self) -> usize {
        self.state.config().target_partitions()
    }

    #[must_use]
    pub fn with_partitions(&self, partitions: usize) -> Self {
        let mut planner = self.clone();
        if partitions != self.partitions() {
            let execution = &mut planner.state.config_mut().options_mut().execution;
            execution.target_partitions = partitions.max(1);
        }
        planner
    }

    /// Its scans read only this share of their tables.
    #[must_use]
    pub fn with_share(mut self, share: Share) -> Self {
        self.state.config_mut().set_extension(Arc::new(share));
        self
    }

    /// For a plan that calls a user's aggregate, makes the first phase of GROUP BY give up sooner and
    /// pass its rows on. A partial state in Python costs about as much as moving a hundred rows.
    #[must_use]
    pub fn tuned_for(mut self, optimized: &Optimized) -> Self {
        if optimized.parts().any(|part| calls_users_aggregate(&part.plan)) {
            let execution = &mut self.state.config_mut().options_mut().execution;
            execution.skip_partial_aggregation_probe_rows_threshold = COSTLY_PROBE_ROWS;
            execution.skip_partial_aggregation_probe_ratio_threshold = COSTLY_GROUPS_PER_ROW_MAX;
        }
        self
    }

    /// Fails soon after `is_cancelled` is set.
    pub fn optimize(
        &self,
        plan: LogicalPlan,
        on: Optimizations,
        is_cancelled: &Arc<AtomicBool>,
    ) -> Result<Optimized> {
        let state = &self.state;
        let analyze =
            |plan| state.analyzer().execute_and_check(plan, state.config_options(), |_, _| {});
        if on.has(Optimization::QuickPlanning) && is_plain(&plan) {
            let settings = OptimizerContext::new_with_config_options(Arc::clone(&self.one_pass));
            let once = Optimizer::with_rules(rules::plain(is_cancelled));
            let plan = once.optimize(analyze(plan)?, &settings, |_, _| {})?;
            let main = Part { is_plain: true, ..Part::of(plan) };
            return Ok(Optimized { shared: Vec::new(), main, stages: Vec::new(), on });
        }
        // Its own, so that the names that rules invent depend on no other statement.
        let settings =
            OptimizerContext::new_with_config_options(Arc::clone(state.config_options()));
        let repeated = Optimizer::with_rules(rules::repeated(on, is_cancelled));
        let (main, definitions) =
            detach(plan, &|plan| match on.has(Optimization::QuickPlanning) {
                true => analyze(rules::narrow_scans(plan)?),
                false => analyze(plan),
            })?;
        let main = repeated.optimize(main, &settings, |_, _| {})?;
        let (mut readers, mut settled) = (readers_in(&main)?, Vec::new());
        // From the outside in, so that all of a plan's readers are known before it.
        for mut definition in definitions.into_iter().rev() {
            let own = readers.iter().filter(|(id, _)| *id == definition.table.id());
            let own: Vec<_> = own.map(|(_, scan)| scan).collect();
            if own.is_empty() {
                continue;
            }
            if on.has(Optimization::CteNarrowing) {
                definition = definition.narrowed(&own)?;
            }
            let plan = repeated.optimize(definition.plan, &settings, |_, _| {})?;
            readers.extend(readers_in(&plan)?);
            settled.push((definition.table, plan));
        }
        let orders_joins = on.has(Optimization::JoinOrder)
            && (has_join(&main) || settled.iter().any(|(_, plan)| has_join(plan)));
        let shared = settled.into_iter().rev().map(|(table, plan)| {
            let part = self.finish(plan, orders_joins, Some(&table))?;
            Ok((table, part))
        });
        let shared = shared.collect::<Result<_>>()?;
        Ok(Optimized {
            shared,
            main: self.finish(main, orders_joins, None)?,
            stages: Vec::new(),
            on,
        })
    }

    /// Gives the workers each scan of `rows_min` rows or more, and as much of what follows as they can
    /// do. With no such scan, there are no stages. Blocks, on a thread of a runtime.
    pub fn split(
        &self,
        whole: Optimized,
        worker_count: usize,
        rows_min: usize,
    ) -> Result<Optimized> {
        let mut splitter = Splitter {
            shareable_rows: &|scan| Handle::current().block_on(self.shareable_rows(scan)),
            rows_min,
            worker_count,
            has_ordered_joins: false,
            stages: Vec::new(),
            shared: Vec::new(),
            subqueries: Vec::new(),
        };
        for (table, part) in &whole.shared {
            let part = splitter.split(part)?;
            splitter.shared.push((Arc::clone(table), part));
        }
        let main = splitter.split(&whole.main)?;
        let Splitter { stages, shared, .. } = splitter;
        Ok(if stages.is_empty() { whole } else { Optimized { shared, main, stages, on: whole.on } })
    }

    /// After pruning. `None` unless the scan is of a kind that heeds a [`Share`].
    async fn shareable_rows(&self, scan: &TableScan) -> Result<Option<usize>> {
        if SharedTable::read_by(scan).is_some() {
            return Ok(None);
        }
        let (table, filters) =
            (source_as_provider(&scan.source)?, unnormalize_cols(scan.filters.clone()));
        let mut leaf =
            table.scan(&self.state, scan.projection.as_ref(), &filters, scan.fetch).await?;
        while let [input] = leaf.children()[..] {
            leaf = Arc::clone(input);
        }
        let rows = leaf.partition_statistics(None)?.num_rows.get_value().copied();
        let rows = rows.map(|rows| rows.min(scan.fetch.unwrap_or(rows)));
        Ok(rows.filter(|_| matches!(leaf.name(), "SegmentScanExec" | "LanceScanExec")))
    }

    /// `result` is the table that the plan fills, if it is shared.
    fn finish(
        &self,
        mut plan: LogicalPlan,
        orders_joins: bool,
        result: Option<&SharedTable>,
    ) -> Result<Part> {
        let ordered = if orders_joins { order_joins(&plan)? } else { None };
        let has_ordered_joins = ordered.is_some();
        if let Some((ordered, estimate)) = ordered {
            plan = ordered;
            result.inspect(|table| _ = table.estimate.set(estimate));
        }
        if has_join(&plan) {
            let last = Optimizer::with_rules(rules::last(has_ordered_joins));
            plan = last.optimize(plan, &self.state, |_, _| {})?;
        }
        Ok(Part { has_ordered_joins, ..Part::of(plan) })
    }

    /// Only once for each `optimized`. Blocks, since a scan may read files to prune them.
    pub async fn operators(&self, optimized: &Optimized) -> Result<Arc<dyn ExecutionPlan>> {
        let mut shared = SharedPlans::default();
        for (table, part) in &optimized.shared {
            shared.add(table, self.operators_of(part, optimized).await?)?;
        }
        (self.finish)(
            shared.read_by(self.operators_of(&optimized.main, optimized).await?),
            optimized.on,
        )
    }

    /// For a stage that is not spread, call [`Self::operators`] first.
    pub async fn stage_operators(
        &self,
        optimized: &Optimized,
        number: usize,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let stage = optimized.stages.get(number).ok_or_else(|| Error::internal("no such stage"))?;
        (self.finish)(self.operators_of(&stage.part, optimized).await?, optimized.on)
    }

    async fn operators_of(&self, part: &Part, of: &Optimized) -> Result<Arc<dyn ExecutionPlan>> {
        let on = of.on;
        let mut extensions = self.extensions.clone();
        extensions.extend([Arc::new(ExplodePlanner) as Extension, Arc::new(ExchangePlanner)]);
        let planner = DefaultPhysicalPlanner::with_extension_planners(extensions);
        let guarded =
            rules::guard_large_constants(&part.plan, &self.state.runtime_env().memory_pool)?;
        let logical = guarded.as_ref().unwrap_or(&part.plan);
        let mut plan = planner.create_physical_plan(logical, &self.state).await?;
        if !of.stages.is_empty() {
            plan = keep_own_phases(plan, part.gives_states, on)?;
        }
        let batch_rows = self.state.config().batch_size();
        let rules = match part.is_plain && reads_one_batch(plan.as_ref(), batch_rows) {
            true => rules::physical_for_one_batch(on),
            false => rules::physical(on),
        };
        let mut options = ConfigOptions::clone(self.state.config_options());
        options.optimizer.join_reordering = !part.has_ordered_joins;
        let mut rules = self.replacements.iter().cloned().chain(rules);
        rules.try_fold(plan, |plan, rule| rule.optimize(plan, &options))
    }

    pub fn task_context(&self) -> Arc<TaskContext> {
        self.state.task_ctx()
    }

    /// For operators that take their memory from `memory_pool`.
    pub fn task_context_in(&self, memory_pool: Arc<dyn MemoryPool>) -> Arc<TaskContext> {
        let runtime = RuntimeEnv { memory_pool, ..RuntimeEnv::clone(self.state.runtime_env()) };
        Arc::new(TaskContext::from(&self.state).with_runtime(Arc::new(runtime)))
    }
}

/// Users' aggregates are the volatile ones.
fn calls_users_aggregate(plan: &LogicalPlan) -> bool {
    let is_users = |expr: &Expr| {
        Ok(matches!(expr, Expr::AggregateFunction(call)
            if call.func.signature().volatility == Volatility::Volatile))
    };
    let search = plan.apply_with_subqueries(|node| {
        let LogicalPlan::Aggregate(aggregate) = node else {
            return Ok(TreeNodeRecursion::Continue);
        };
        let found = aggregate.aggr_expr.iter().any(|call| call.exists(is_users).unwrap_or(false));
        Ok(if found { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue })
    });
    matches!(search, Ok(TreeNodeRecursion::Stop))
}
