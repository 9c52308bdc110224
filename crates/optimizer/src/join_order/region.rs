//! A run of inner joins, with the semi and anti joins among them, taken apart and joined anew.

use std::sync::Arc;

use datafusion::common::{DFSchemaRef, JoinType, NullEquality};
use datafusion::error::Result;
use datafusion::logical_expr::utils::split_conjunction_owned;
use datafusion::logical_expr::{Expr, Join, LogicalPlan};

use super::graph::{Graph, relations_of};
use super::outer::without_unmatched_rows;
use super::search::{Set, Sizes, cheapest_tree, members};
use super::{Orderer, Relation};
use crate::build;
use crate::estimate::Estimate;

/// A semi join that keeps less than this share of a relation is always done first.
const STRONG_SIEVE_SHARE: f64 = 0.1;

#[derive(Default)]
pub(super) struct Region {
    relations: Vec<Relation>,
    equalities: Vec<(Expr, Expr)>,
    conditions: Vec<Expr>,
    /// Semi and anti joins, each with its right side. They filter the rest, so they can go anywhere.
    sieves: Vec<(Join, Relation)>,
    /// Each one taken apart adds a relation, and a set holds only so many.
    join_count: u32,
}

pub(super) fn can_take_apart(plan: &LogicalPlan) -> bool {
    let LogicalPlan::Join(join) = plan else { return false };
    let keys = join.on.iter().flat_map(|(left, right)| [left, right]);
    matches!(join.join_type, JoinType::Inner | JoinType::LeftSemi | JoinType::LeftAnti)
        && join.null_equality == NullEquality::NullEqualsNothing
        && !keys.chain(&join.filter).any(Expr::is_volatile)
}

impl Region {
    #[recursive::recursive]
    pub(super) fn add(&mut self, plan: LogicalPlan, orderer: &mut Orderer) -> Result<()> {
        let has_room = self.join_count < Set::BITS - 1;
        let is_open = can_take_apart(&plan);
        match plan {
            LogicalPlan::Join(join) if has_room && is_open && join.join_type == JoinType::Inner => {
                self.join_count += 1;
                let keys = || join.on.iter().flat_map(|(left, right)| [left, right]);
                for side in [join.left, join.right] {
                    self.add(without_unmatched_rows(side, keys())?, orderer)?;
                }
                self.equalities.extend(join.on);
                self.conditions.extend(join.filter.into_iter().flat_map(split_conjunction_owned));
            }
            LogicalPlan::Join(join) if has_room && is_open => {
                self.add(LogicalPlan::clone(&join.left), orderer)?;
                let right = orderer.order(LogicalPlan::clone(&join.right))?;
                self.sieves.push((join, right));
            }
            LogicalPlan::Projection(projection)
                if can_take_apart(&projection.input)
                    && projection.expr.iter().all(|expr| matches!(expr, Expr::Column(_))) =>
            {
                self.add(Arc::unwrap_or_clone(projection.input), orderer)?;
            }
            relation => self.relations.push(orderer.order(relation)?),
        }
        Ok(())
    }

    /// Gives the columns of `schema`, in that order.
    pub(super) fn join(mut self, schema: &DFSchemaRef) -> Result<Relation> {
        let everything = Set::MAX >> (Set::BITS as usize - self.relations.len());
        let (mut graph, local) = Graph::new(&self.relations, &self.equalities, &self.conditions)?;
        for (index, condition) in local {
            let Relation { plan, estimate } = self.relations[index].clone();
            let estimate = estimate.filtered(&condition);
            self.relations[index] =
                Relation { plan: build::filter(plan, vec![condition])?, estimate };
        }
        let (mut late_sieves, has_sieves) = (Vec::new(), !self.sieves.is_empty());
        for (join, right) in std::mem::take(&mut self.sieves) {
            match self.sieved_early(&join, &right, graph.rows(everything))? {
                Some((index, sieved)) => self.relations[index] = sieved,
                None => late_sieves.push((join, right)),
            }
        }
        if has_sieves {
            (graph, _) = Graph::new(&self.relations, &self.equalities, &self.conditions)?;
        }
        let tree = cheapest_tree(self.relations.len(), &graph);
        let (_, plan) = graph.plan(&tree, &self.relations)?;
        let sources: Vec<_> = self.relations.iter().map(|relation| &relation.estimate).collect();
        let estimate = Estimate::carried(plan.schema(), graph.rows(everything), &sources);
        let mut joined = Relation { plan, estimate };
        for (join, right) in late_sieves {
            joined = joined.joined(&join, right)?;
        }
        joined.with_columns_of(schema)
    }

    /// The one relation that a sieve reads, after the sieve, if that is the better place for it.
    fn sieved_early(
        &self,
        join: &Join,
        right: &Relation,
        region_rows: f64,
    ) -> Result<Option<(usize, Relation)>> {
        let read = join.on.iter().map(|(left, _)| left).chain(&join.filter);
        let set = read.fold(0, |set, expr| set | relations_of(expr, &self.relations));
        let Some(index) = members(set).next().filter(|_| set.count_ones() == 1) else {
            return Ok(None);
        };
        let rows = self.relations[index].estimate.rows;
        let sieved = self.relations[index].clone().joined(join, right.clone())?;
        let is_better = rows <= region_rows || sieved.estimate.rows < rows * STRONG_SIEVE_SHARE;
        Ok(is_better.then_some((index, sieved)))
    }
}
