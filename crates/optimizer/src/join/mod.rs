//! A hash join whose build side, the left, is indexed once and shared by every partition.
//!
//! Beside DataFusion's, it moves no rows between partitions, it spills, and it hands its keys down
//! to filters on the probe side. It keeps no order.

mod codes;
mod exec;
mod index;
mod key_filter;
mod probe;
mod spill;
mod table;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::common::{JoinSide, JoinType};
use datafusion::execution::TaskContext;
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::joins::utils::{ColumnIndex, JoinFilter};
use datafusion::physical_plan::metrics::{Count, SpillMetrics, Time};
pub(crate) use exec::JoinExec;
pub(crate) use key_filter::KeyFilterSlot;

use crate::integers::Integers;

#[derive(Debug, Clone)]
pub(crate) struct Spec {
    pub(crate) kind: JoinType,
    pub(crate) build_keys: Vec<PhysicalExprRef>,
    pub(crate) probe_keys: Vec<PhysicalExprRef>,
    pub(crate) nulls_match: bool,
    /// What a pair must pass besides having equal keys.
    pub(crate) condition: Option<JoinFilter>,
    pub(crate) output: Vec<ColumnIndex>,
    schema: SchemaRef,
    build_schema: SchemaRef,
    probe_schema: SchemaRef,
}

impl Spec {
    /// Whether a row of the probe side that matches nothing has no effect on the result.
    pub(crate) fn ignores_unmatched_probe_rows(&self) -> bool {
        !matches!(
            self.kind,
            JoinType::Right | JoinType::Full | JoinType::RightAnti | JoinType::RightMark
        )
    }

    /// In a pair, a key of the build side equals that of the probe side, which is read in order.
    fn nearer_twin(&self, column: &ColumnIndex) -> ColumnIndex {
        let position = |key: &PhysicalExprRef| key.downcast_ref::<Column>().map(Column::index);
        let mut keys = self.build_keys.iter().zip(&self.probe_keys);
        let twin = keys.find(|(key, _)| position(key) == Some(column.index));
        let twin =
            twin.filter(|_| column.side == JoinSide::Left).and_then(|(_, key)| position(key));
        let is_alike = |index: &usize| {
            let ty = self.probe_schema.field(*index).data_type();
            Integers::can_hold(ty) && ty == self.build_schema.field(column.index).data_type()
        };
        twin.filter(is_alike)
            .map_or(column.clone(), |index| ColumnIndex { index, side: JoinSide::Right })
    }

    fn gives_pairs(&self) -> bool {
        matches!(self.kind, JoinType::Inner | JoinType::Left | JoinType::Right | JoinType::Full)
    }

    fn marks_build_rows(&self) -> bool {
        use JoinType::{Full, Left, LeftAnti, LeftMark, LeftSemi};
        matches!(self.kind, Left | Full | LeftSemi | LeftAnti | LeftMark)
    }

    fn marks_probe_rows(&self) -> bool {
        self.kind == JoinType::RightSemi || !self.ignores_unmatched_probe_rows()
    }
}

/// One partition's part in running a join.
#[derive(Clone)]
struct Job {
    spec: Arc<Spec>,
    context: Arc<TaskContext>,
    build_rows: Count,
    build_time: Time,
    time: Time,
    spills: SpillMetrics,
}

impl Job {
    fn batch_rows(&self) -> usize {
        self.context.session_config().batch_size()
    }
}
