//! Sets up Lance's scanner for one split.

use arrow::datatypes::{DataType, Schema};
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::utils::conjunction;
use lance::Dataset;
use lance::dataset::scanner::{DatasetRecordBatchStream, MaterializationStyle};
use lance::index::DatasetIndexExt;
use lance_core::datatypes::{BlobHandling, Field, Schema as LanceSchema};
use nerite_types::Column;

use super::join_keys::JoinKey;
use super::split::Split;
use crate::LanceTable;

/// How far each partition's reads may run ahead of its decoding.
const IO_BUFFER_BYTES: u64 = 64 << 20;
const BATCH_BYTES_MAX: u64 = 32 << 20;
/// Lance spends about as much on starting a batch as on decoding 8,192 numbers, so narrow rows come
/// in longer batches: up to this size, and few enough rows that the batches can still be dealt out.
const LONG_BATCH_BYTES: usize = 1 << 20;
const LONG_BATCHES_PER_SPLIT_MIN: usize = 8;

/// What every partition of a scan asks of Lance.
#[derive(Debug, Clone)]
pub(super) struct Request {
    pub table: LanceTable,
    pub columns: Vec<Column>,
    /// In Lance's types.
    pub filter: Option<Expr>,
    pub join_keys: Vec<JoinKey>,
    /// For each partition.
    pub limit: Option<usize>,
}

impl Request {
    pub async fn open(
        &self,
        split: &Split,
        batch_rows: usize,
    ) -> lance::Result<DatasetRecordBatchStream> {
        let dataset = self.table.dataset();
        let from_joins =
            self.join_keys.iter().filter_map(|key| key.filter(&Schema::from(dataset.schema())));
        let filter = conjunction(self.filter.iter().cloned().chain(from_joins));
        let tested = filter.iter().flat_map(Expr::column_refs).map(|column| &column.name);
        let tested = fields_named(dataset, tested);
        let selected = fields_named(dataset, self.columns.iter().map(|column| &column.name));
        let long_batch_rows = long_batch_rows(selected.iter().chain(&tested), split);

        let mut scanner = dataset.scan();
        scanner
            .with_fragments(split.fragments.clone())
            .batch_size(batch_rows.max(long_batch_rows.unwrap_or(0)))
            .batch_size_bytes(BATCH_BYTES_MAX)
            .io_buffer_size(IO_BUFFER_BYTES)
            .blob_handling(BlobHandling::AllBinary)
            // Format 0.1 would skip pages by their least and greatest values, like a zone map.
            .use_stats(false)
            .use_scalar_index(!has_zone_map_on_float(dataset, &tested).await?)
            .limit(self.limit.and_then(|limit| limit.try_into().ok()), None)?
            .project_with_schema(&LanceSchema { fields: selected, metadata: Default::default() })?;
        if self.columns.is_empty() {
            // Format 0.1 cannot count rows with no column at all, and this one costs no read.
            scanner.with_row_address();
        }
        if let Some(slices) = &split.slices {
            scanner.with_fragment_slices(slices).await?;
        }
        if self.filter.is_none() {
            // The range of a join's keys often keeps most rows, and fetching those one by one
            // would be slower than no filter at all.
            scanner.materialization_style(MaterializationStyle::AllEarly);
        }
        if let Some(filter) = filter {
            scanner.filter_expr(filter);
        }
        scanner.try_into_stream().await
    }
}

pub(super) fn fields_named<'a>(
    dataset: &Dataset,
    names: impl Iterator<Item = &'a String>,
) -> Vec<Field> {
    let fields = &dataset.schema().fields;
    names.filter_map(|name| fields.iter().find(|field| field.name == *name).cloned()).collect()
}

/// `None` unless all the fields are of a fixed width.
fn long_batch_rows<'a>(fields: impl Iterator<Item = &'a Field>, split: &Split) -> Option<usize> {
    let width = |field: &Field| match field.data_type() {
        DataType::Boolean => Some(1),
        other => other.primitive_width(),
    };
    let row_bytes = fields.map(width).sum::<Option<usize>>()?.max(size_of::<u64>());
    Some((LONG_BATCH_BYTES / row_bytes).min(split.row_count as usize / LONG_BATCHES_PER_SPLIT_MIN))
}

/// Such an index loses the NaNs that a range should keep.
async fn has_zone_map_on_float(dataset: &Dataset, fields: &[Field]) -> lance::Result<bool> {
    let floats = fields.iter().filter(|field| field.data_type().is_floating());
    let ids: Vec<i32> = floats.map(|field| field.id).collect();
    if ids.is_empty() {
        return Ok(false);
    }
    Ok(dataset.load_indices().await?.iter().any(|index| {
        let kind = index.index_details.as_ref().map(|details| details.type_url.as_str());
        kind.is_some_and(|kind| kind.ends_with("ZoneMapIndexDetails"))
            && index.fields.iter().any(|id| ids.contains(id))
    }))
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::{ArrayRef, Float64Array, RecordBatch, RecordBatchIterator};
    use datafusion::logical_expr::{col, lit};
    use datafusion::prelude::SessionContext;
    use lance_index::IndexType;
    use lance_index::scalar::{BuiltinIndexType, ScalarIndexParams};

    use super::*;
    use crate::{Lance, LanceConfig};

    /// Not among the clients' tests, since pylance writes a newer zone map that Lance passes over.
    #[tokio::test]
    async fn a_zone_map_loses_no_nan() {
        let folder = tempfile::tempdir().unwrap();
        let values: ArrayRef = Arc::new(Float64Array::from(vec![f64::NAN, -f64::NAN, 1.0]));
        let batch = RecordBatch::try_from_iter([("x", values)]).unwrap();
        let rows = RecordBatchIterator::new([Ok(batch.clone())], batch.schema());
        let mut dataset =
            Dataset::write(rows, folder.path().to_str().unwrap(), None).await.unwrap();
        let params = ScalarIndexParams::for_builtin(BuiltinIndexType::ZoneMap)
            .with_params(&serde_json::json!({ "rows_per_zone": 1 }));
        dataset.create_index(&["x"], IndexType::ZoneMap, None, &params, false).await.unwrap();

        let lance = Lance::new(LanceConfig { cache_bytes: 1 << 20 });
        let table = lance.open_local(folder.path()).await.unwrap();
        // As the binder writes `x > 2`.
        let above = col("x").gt(lit(2.0)).or(col("x").lt(lit(f64::NEG_INFINITY)));
        let alone = dataset.scan().filter_expr(above.clone()).try_into_batch().await.unwrap();
        assert!(alone.num_rows() < 2, "Lance keeps NaNs now, so the guard can go");
        let rows = SessionContext::new().read_table(table.provider()).unwrap();
        let kept = rows.filter(above).unwrap().collect().await.unwrap();
        assert_eq!(kept.iter().map(|batch| batch.num_rows()).sum::<usize>(), 2);
    }
}
