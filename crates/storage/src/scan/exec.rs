//! The operator that reads a fixed list of pieces.
//!
//! A cached row group costs no copy and no thread switch. One that is not cached is decoded on a
//! blocking thread, so a partition holds one row group at a time and can always be cancelled.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use arrow::array::{Int64Array, RecordBatch, RecordBatchOptions};
use arrow::compute::filter_record_batch;
use arrow::datatypes::SchemaRef;
use datafusion::common::stats::Precision;
use datafusion::common::{DataFusionError, Result as DataFusionResult, Statistics};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::EquivalenceProperties;
use datafusion::physical_plan::coop::cooperative;
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType, SchedulingType};
use datafusion::physical_plan::metrics::{
    BaselineMetrics, Count, ExecutionPlanMetricsSet, MetricBuilder, MetricsSet,
};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties,
};
use futures::{StreamExt, TryStreamExt, stream};
use nerite_catalog::{ColumnId, SegmentId, TableColumn};
use nerite_types::{Error, Result, WantedKeys};
use parquet::arrow::arrow_reader::ArrowReaderMetadata;

use super::piece::Piece;
use super::skip::may_be_wanted;
use crate::cache::DecodedColumn;
use crate::columns::{count_without, mask_without};
use crate::parallel::spawn_blocking_in_turn;
use crate::reader::SegmentReader;

/// What is the same for all of a scan's partitions.
#[derive(Debug)]
pub(super) struct Source {
    pub(super) reader: Arc<SegmentReader>,
    pub(super) table_name: String,
    pub(super) partitions_text: Option<String>,
    pub(super) schema: SchemaRef,
    pub(super) columns: Vec<TableColumn>,
    /// Empty unless addresses are read.
    pub(super) first_addresses: HashMap<SegmentId, i64>,
}

#[derive(Debug)]
pub(super) struct SegmentScanExec {
    source: Arc<Source>,
    statistics: Arc<Statistics>,
    partitions: Vec<Vec<Piece>>,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
}

impl SegmentScanExec {
    pub(super) fn new(source: Source, statistics: Statistics, partitions: Vec<Vec<Piece>>) -> Self {
        let properties = PlanProperties::new(
            EquivalenceProperties::new(Arc::clone(&source.schema)),
            Partitioning::UnknownPartitioning(partitions.len()),
            EmissionType::Incremental,
            Boundedness::Bounded,
        );
        Self {
            source: Arc::new(source),
            statistics: Arc::new(statistics),
            partitions,
            properties: Arc::new(properties.with_scheduling_type(SchedulingType::Cooperative)),
            metrics: ExecutionPlanMetricsSet::new(),
        }
    }

    fn partition(&self, index: usize) -> Result<&[Piece]> {
        let partition = self.partitions.get(index).map(Vec::as_slice);
        partition.ok_or_else(|| Error::internal(format_args!("a scan has no partition {index}")))
    }
}

impl DisplayAs for SegmentScanExec {
    fn fmt_as(&self, format: DisplayFormatType, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let schema = self.schema();
        let names: Vec<&str> = schema.fields().iter().map(|field| field.name().as_str()).collect();
        let row_groups = || self.partitions.iter().flatten();
        let mut facts = vec![
            format!("table={}", self.source.table_name),
            format!("columns=[{}]", names.join(", ")),
            format!("rows={}", row_groups().map(|piece| piece.row_count).sum::<usize>()),
            format!("row_groups={}", row_groups().count()),
            format!("partitions={}", self.partitions.len()),
        ];
        facts.extend(
            self.source.partitions_text.iter().map(|text| format!("table_partitions={text}")),
        );
        match format {
            DisplayFormatType::TreeRender => out.write_str(&facts.join("\n")),
            _ => write!(out, "{}: {}", self.name(), facts.join(", ")),
        }
    }
}

impl ExecutionPlan for SegmentScanExec {
    fn name(&self) -> &str {
        Self::static_name()
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        Vec::new()
    }

    fn with_new_children(
        self: Arc<Self>,
        _: Vec<Arc<dyn ExecutionPlan>>,
    ) -> DataFusionResult<Arc<dyn ExecutionPlan>> {
        Ok(self)
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> DataFusionResult<SendableRecordBatchStream> {
        let scanner = Arc::new(Scanner {
            source: Arc::clone(&self.source),
            wanted: context.session_config().get_extension(),
            row_groups_skipped: MetricBuilder::new(&self.metrics)
                .counter("row_groups_skipped", partition),
            baseline: BaselineMetrics::new(&self.metrics, partition),
            chunks_decoded: MetricBuilder::new(&self.metrics).counter("chunks_decoded", partition),
        });
        let batches = stream::iter(self.partition(partition)?.to_vec())
            .enumerate()
            .then(move |(index, piece)| {
                let scanner = Arc::clone(&scanner);
                async move {
                    // Tokio's own budget would let a long query keep its thread for 128 batches.
                    if index > 0 {
                        tokio::task::yield_now().await;
                    }
                    scanner.read(piece).await
                }
            })
            .map_ok(|batches| stream::iter(batches).map(Ok::<_, Error>))
            .try_flatten()
            .map_err(DataFusionError::from);
        Ok(Box::pin(cooperative(RecordBatchStreamAdapter::new(self.schema(), batches.boxed()))))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }

    fn partition_statistics(&self, partition: Option<usize>) -> DataFusionResult<Arc<Statistics>> {
        let Some(partition) = partition else { return Ok(Arc::clone(&self.statistics)) };
        let row_count = self.partition(partition)?.iter().map(|piece| piece.row_count).sum();
        let unknown = Statistics::new_unknown(&self.schema());
        Ok(Arc::new(unknown.with_num_rows(Precision::Exact(row_count))))
    }
}

struct Scanner {
    source: Arc<Source>,
    wanted: Option<Arc<WantedKeys>>,
    row_groups_skipped: Count,
    baseline: BaselineMetrics,
    /// Counts the columns of row groups that were not in the cache.
    chunks_decoded: Count,
}

impl Scanner {
    async fn read(self: Arc<Self>, piece: Piece) -> Result<Vec<RecordBatch>> {
        let reader = &self.source.reader;
        let footer = self.wanted.as_ref().and_then(|_| reader.cached_footer(piece.segment()));
        if footer.as_ref().is_some_and(|footer| self.skips(&piece, footer)) {
            return Ok(Vec::new());
        }
        let cached = |column: &TableColumn| match is_filtered_once(&piece) {
            true => reader.cached_without(&piece.row_group, column.id, &piece.left_out),
            false => reader.cached(&piece.row_group, column.id),
        };
        let columns: Vec<_> = self.source.columns.iter().map(cached).collect();
        if columns.iter().all(Option::is_some) {
            return self.complete(&piece, columns);
        }
        let needs_footer = self.wanted.is_some() && footer.is_none();
        spawn_blocking_in_turn(Arc::clone(&reader.decoders), move || {
            match needs_footer && self.skips(&piece, &self.source.reader.footer(piece.segment())?) {
                true => Ok(Vec::new()),
                false => self.complete(&piece, columns),
            }
        })
        .await
    }

    fn skips(&self, piece: &Piece, footer: &ArrowReaderMetadata) -> bool {
        let may_be_wanted =
            |wanted| may_be_wanted(piece, footer.metadata(), &self.source.columns, wanted);
        let skips = !self.wanted.as_deref().is_none_or(may_be_wanted);
        self.row_groups_skipped.add(skips.into());
        skips
    }

    /// Blocks if any column is missing.
    fn complete(
        &self,
        piece: &Piece,
        cached: Vec<Option<DecodedColumn>>,
    ) -> Result<Vec<RecordBatch>> {
        let _timer = self.baseline.elapsed_compute().timer();
        let columns = cached.into_iter().zip(&self.source.columns);
        let columns =
            columns.map(|(arrays, column)| arrays.map_or_else(|| self.load(piece, column), Ok));
        let columns: Vec<DecodedColumn> = columns.collect::<Result<_>>()?;
        self.baseline.record_output(piece.row_count);
        let is_filtered = is_filtered_once(piece);
        let mut batches = Vec::new();
        for (index, all) in piece.row_group.batches().enumerate() {
            let wanted = all.start.max(piece.rows.start)..all.end.min(piece.rows.end);
            if wanted.is_empty() {
                continue;
            }
            let row_count = count_without(wanted.clone(), &piece.left_out);
            let arrays = columns.iter().map(|column| Arc::clone(&column[index])).collect();
            let held_rows = if is_filtered { row_count } else { all.len() };
            let options = RecordBatchOptions::new().with_row_count(Some(held_rows));
            let schema = Arc::clone(&self.source.schema);
            let mut batch = RecordBatch::try_new_with_options(schema, arrays, &options)?;
            if held_rows > row_count {
                batch = batch.slice((wanted.start - all.start) as usize, wanted.len());
                batch = filter_record_batch(&batch, &mask_without(wanted, &piece.left_out))?;
            }
            batches.extend(Some(batch).filter(|_| row_count > 0));
        }
        Ok(batches)
    }

    fn load(&self, piece: &Piece, column: &TableColumn) -> Result<DecodedColumn> {
        let (reader, is_filtered) = (&self.source.reader, is_filtered_once(piece));
        if column.id == ColumnId::ADDRESS {
            // A segment that only earlier versions read has no address.
            let first =
                self.source.first_addresses.get(&piece.segment().id).copied().unwrap_or(i64::MIN);
            let addresses = piece.row_group.batches().map(|rows| {
                let kept = rows.filter(|row| !is_filtered || !piece.left_out.contains(*row));
                Arc::new(Int64Array::from_iter_values(kept.map(|row| first + i64::from(row)))) as _
            });
            return Ok(addresses.collect());
        }
        self.chunks_decoded.add(1);
        match is_filtered {
            true => reader.column_without(&piece.row_group, column, &piece.left_out),
            false => reader.column(&piece.row_group, column),
        }
    }
}

/// Whether the piece is read from filtered copies of its columns, which later scans can use too.
fn is_filtered_once(piece: &Piece) -> bool {
    piece.rows == piece.row_group.rows && piece.row_count < piece.rows.len()
}
