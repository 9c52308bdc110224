//! A statement's plans, after the rewrites of plans and before any operator is chosen.

use std::fmt;
use std::sync::Arc;

use datafusion::logical_expr::LogicalPlan;

use crate::shared::SharedTable;
use crate::{Optimizations, Stage};

pub struct Optimized {
    /// Each comes after those that it reads.
    pub(crate) shared: Vec<(Arc<SharedTable>, Part)>,
    pub(crate) main: Part,
    /// Empty unless it has been split for a cluster.
    pub stages: Vec<Stage>,
    pub(crate) on: Optimizations,
}

/// What is planned on its own.
pub(crate) struct Part {
    pub(crate) plan: LogicalPlan,
    /// If not, DataFusion picks each join's build side.
    pub(crate) has_ordered_joins: bool,
    pub(crate) is_plain: bool,
    /// The aggregate at its top is finished by another stage.
    pub(crate) gives_states: bool,
}

impl Optimized {
    pub(crate) fn parts(&self) -> impl Iterator<Item = &Part> {
        let shared = self.shared.iter().map(|(_, part)| part);
        shared.chain([&self.main]).chain(self.stages.iter().map(|stage| &stage.part))
    }
}

impl Part {
    pub(crate) fn of(plan: LogicalPlan) -> Self {
        Self { plan, has_ordered_joins: false, is_plain: false, gives_states: false }
    }
}

impl fmt::Display for Optimized {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        for (table, part) in &self.shared {
            writeln!(out, "Shared: id={}\n{}\n", table.id(), part.plan.display_indent())?;
        }
        write!(out, "{}", self.main.plan.display_indent())?;
        for (number, stage) in self.stages.iter().enumerate().rev() {
            write!(out, "\n\nStage {number}: {stage}\n{}", stage.part.plan.display_indent())?;
        }
        Ok(())
    }
}
