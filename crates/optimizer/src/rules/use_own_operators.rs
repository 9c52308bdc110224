//! Puts our joins, groups, windows and filters in place of DataFusion's, wherever they can do the work.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::join_selection::JoinSelection;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::joins::HashJoinExec;

use super::push_down_join_keys::push_down_join_keys;
use crate::group::GroupExec;
use crate::join::JoinExec;
use crate::sift::SiftExec;
use crate::window::{LeadersExec, WindowExec};
use crate::{Optimization, Optimizations};

type Plan = Arc<dyn ExecutionPlan>;

/// Before rows are shared out among partitions, since ours has no need of that.
#[derive(Debug)]
pub(super) struct UseOwnJoins(pub(super) Optimizations);

/// As for joins.
#[derive(Debug)]
pub(super) struct UseOwnGroups(pub(super) Optimizations);

/// Before the sort that it spares is planned.
#[derive(Debug)]
pub(super) struct PruneRanks(pub(super) Optimizations);

/// Once the rows are sorted for them.
#[derive(Debug)]
pub(super) struct UseOwnWindows(pub(super) Optimizations);

/// Last, since DataFusion's rules know more about its own filter.
#[derive(Debug)]
pub(super) struct UseOwnFilters(pub(super) Optimizations);

impl PhysicalOptimizerRule for UseOwnJoins {
    fn name(&self) -> &str {
        "use_own_joins"
    }

    fn schema_check(&self) -> bool {
        true
    }

    fn optimize(&self, mut plan: Plan, options: &ConfigOptions) -> Result<Plan> {
        // A Lance scan takes its join keys from DataFusion's join.
        let reads_lance = plan.exists(|node| Ok(node.name() == "LanceScanExec"))?;
        if reads_lance || !self.0.has(Optimization::JoinOperator) {
            return Ok(plan);
        }
        if options.optimizer.join_reordering
            && plan.exists(|node| Ok(node.name().ends_with("JoinExec")))?
        {
            plan = JoinSelection::new().optimize(plan, options)?;
        }
        plan.transform_up(|node| {
            let ours = match node.downcast_ref::<HashJoinExec>() {
                Some(join) => JoinExec::in_place_of(join),
                None => JoinExec::in_place_of_keyless(node.as_ref()),
            };
            Ok(ours.map_or(Transformed::no(node), |ours| Transformed::yes(Arc::new(ours) as Plan)))
        })
        .data()
    }
}

impl PhysicalOptimizerRule for UseOwnGroups {
    fn name(&self) -> &str {
        "use_own_groups"
    }

    fn schema_check(&self) -> bool {
        true
    }

    fn optimize(&self, plan: Plan, _: &ConfigOptions) -> Result<Plan> {
        if !self.0.has(Optimization::GroupOperator) {
            return Ok(plan);
        }
        let plan = replace(plan, GroupExec::in_place_of)?;
        match self.0.has(Optimization::EarlyGrouping) {
            true => replace(plan, GroupExec::begun_before_its_join),
            false => Ok(plan),
        }
    }
}

impl PhysicalOptimizerRule for PruneRanks {
    fn name(&self) -> &str {
        "prune_ranks"
    }

    fn schema_check(&self) -> bool {
        true
    }

    fn optimize(&self, plan: Plan, _: &ConfigOptions) -> Result<Plan> {
        if !self.0.has(Optimization::RankPruning) {
            return Ok(plan);
        }
        plan.transform_up(|node| {
            match node.downcast_ref::<FilterExec>().map(LeadersExec::under).transpose()?.flatten() {
                Some(input) => node.with_new_children(vec![input]).map(Transformed::yes),
                None => Ok(Transformed::no(node)),
            }
        })
        .data()
    }
}

impl PhysicalOptimizerRule for UseOwnWindows {
    fn name(&self) -> &str {
        "use_own_windows"
    }

    fn schema_check(&self) -> bool {
        true
    }

    fn optimize(&self, plan: Plan, _: &ConfigOptions) -> Result<Plan> {
        if !self.0.has(Optimization::WindowOperator) {
            return Ok(plan);
        }
        let plan = replace(plan, |window| Ok(WindowExec::in_place_of_bounded(window)))?;
        replace(plan, |window| Ok(WindowExec::in_place_of(window)))
    }
}

impl PhysicalOptimizerRule for UseOwnFilters {
    fn name(&self) -> &str {
        "use_own_filters"
    }

    fn schema_check(&self) -> bool {
        true
    }

    fn optimize(&self, mut plan: Plan, _: &ConfigOptions) -> Result<Plan> {
        if self.0.has(Optimization::FilterOperator) {
            plan = replace(plan, SiftExec::in_place_of)?;
        }
        match self.0.has(Optimization::JoinKeyFilters) {
            true => push_down_join_keys(plan),
            false => Ok(plan),
        }
    }
}

fn replace<Theirs: ExecutionPlan, Ours: ExecutionPlan>(
    plan: Plan,
    in_place_of: impl Fn(&Theirs) -> Result<Option<Ours>>,
) -> Result<Plan> {
    plan.transform_up(|node| {
        Ok(match node.downcast_ref().map(&in_place_of).transpose()?.flatten() {
            Some(ours) => Transformed::yes(Arc::new(ours) as Plan),
            None => Transformed::no(node),
        })
    })
    .data()
}
