//! A table as DataFusion sees it. Planning a scan settles which rows it reads, so the plan's row
//! count is exact and its partitions are evenly loaded.

mod exec;
mod piece;
mod prune;
mod seek;
mod skip;
mod statistics;

use std::collections::HashSet;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::{Result as DataFusionResult, Statistics};
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;
use nerite_catalog::{ColumnId, TableColumn, TableSlice};
use nerite_types::{Result, Share, arrow_schema};

use self::exec::{SegmentScanExec, Source};
use self::piece::Piece;
use self::prune::Pruner;
use crate::BATCH_ROWS;
use crate::reader::SegmentReader;
use crate::write::first_address_of_each_segment;

/// Fewer rows than this are not worth a partition of their own.
const PARTITION_ROWS_MIN: usize = 4 * BATCH_ROWS;
const NAMED_PARTITIONS_MAX: usize = 8;

#[derive(Debug, Clone)]
pub(crate) struct SegmentTable {
    slice: Arc<TableSlice>,
    columns: Arc<[TableColumn]>,
    schema: SchemaRef,
    reader: Arc<SegmentReader>,
}

impl SegmentTable {
    pub(crate) fn new(slice: TableSlice, reader: Arc<SegmentReader>) -> Self {
        let columns = slice.columns();
        let schema = arrow_schema(&columns.iter().map(TableColumn::to_column).collect::<Vec<_>>());
        Self { slice: Arc::new(slice), columns: columns.into(), schema, reader }
    }

    /// Blocks if there is a pruner or a version.
    fn pieces(&self, pruner: Option<&Pruner>) -> Result<Vec<Piece>> {
        let partitions = self.slice.partitions.iter();
        let partitions = partitions.filter(|it| pruner.is_none_or(|pruner| pruner.may_match(it)));
        let mut parts: Vec<_> = partitions.flat_map(|it| piece::parts(&self.slice, it)).collect();
        if let Some(pruner) = pruner {
            parts = pruner.surviving_parts(parts);
        }
        let mut pieces = Vec::new();
        for part in parts {
            let all = Piece::all_of(part, &self.slice, &self.reader)?;
            pieces.extend(match pruner {
                Some(pruner) => pruner.surviving_pieces(all)?,
                None => all,
            });
        }
        match pruner {
            Some(pruner) => pruner.narrowed(pieces),
            None => Ok(pieces),
        }
    }

    /// For EXPLAIN: which of the table's partitions are read.
    fn partitions_text(&self, pieces: &[Piece]) -> Option<String> {
        self.slice.table.definition.partitioning.as_ref()?;
        let segments: HashSet<_> = pieces.iter().map(|piece| piece.segment().id).collect();
        let read = self.slice.partitions.iter();
        let read = read.filter(|it| it.all_parts().any(|part| segments.contains(&part.segment.id)));
        let mut names: Vec<&str> = read.map(|partition| partition.spec.name.as_str()).collect();
        let (count, total) = (names.len(), self.slice.table.regular_partitions().count());
        if count > NAMED_PARTITIONS_MAX {
            names.splice(NAMED_PARTITIONS_MAX.., ["..."]);
        }
        Some(format!("{count}/{total} ({})", names.join(", ")))
    }
}

#[async_trait]
impl TableProvider for SegmentTable {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn statistics(&self) -> Option<Statistics> {
        let pieces = self.slice.version.is_none().then(|| self.pieces(None))?.ok()?;
        Some(statistics::of(&self.columns, &pieces))
    }

    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> DataFusionResult<Vec<TableProviderFilterPushDown>> {
        let support = |filter: &&Expr| match prune::is_usable(filter) {
            true => TableProviderFilterPushDown::Inexact,
            false => TableProviderFilterPushDown::Unsupported,
        };
        Ok(filters.iter().map(support).collect())
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> DataFusionResult<Arc<dyn ExecutionPlan>> {
        // A statement is planned on a thread that may block, and another would slow a lookup.
        let mut pieces = self.pieces(Pruner::new(session, self, filters).as_ref())?;
        if let Some(share) = session.config().get_extension::<Share>() {
            pieces.retain(|piece| share.owns(piece.unit()));
        }
        if let Some(limit) = limit.filter(|_| filters.is_empty()) {
            let mut rows_missing = limit;
            pieces.retain(|piece| {
                let is_needed = rows_missing > 0;
                rows_missing = rows_missing.saturating_sub(piece.row_count);
                is_needed
            });
        }
        let projection = projection.cloned().unwrap_or_else(|| (0..self.columns.len()).collect());
        let columns: Vec<_> = projection.iter().map(|index| self.columns[*index].clone()).collect();
        let has_addresses = columns.iter().any(|column| column.id == ColumnId::ADDRESS);
        let statistics = statistics::of(&columns, &pieces);
        let source = Source {
            reader: Arc::clone(&self.reader),
            table_name: self.slice.table.name.clone(),
            partitions_text: self.partitions_text(&pieces),
            schema: Arc::new(self.schema.project(&projection)?),
            columns,
            first_addresses: match has_addresses {
                true => first_address_of_each_segment(&self.slice.table),
                false => Default::default(),
            },
        };
        let shares = share_out(pieces, session.config().target_partitions());
        Ok(Arc::new(SegmentScanExec::new(source, statistics, shares)))
    }
}

/// Deals each piece to the partition with the fewest rows. Neighbours go to different partitions,
/// so a filter that favours one range of keys still spreads its work.
fn share_out(pieces: Vec<Piece>, partitions_max: usize) -> Vec<Vec<Piece>> {
    let row_count: usize = pieces.iter().map(|piece| piece.row_count).sum();
    let count = partitions_max.min(pieces.len()).min(row_count / PARTITION_ROWS_MIN).max(1);
    let mut shares = vec![(0, Vec::new()); count];
    for piece in pieces {
        if let Some((rows, lightest)) = shares.iter_mut().min_by_key(|(rows, _)| *rows) {
            *rows += piece.row_count;
            lightest.push(piece);
        }
    }
    shares.into_iter().map(|(_, pieces)| pieces).collect()
}
