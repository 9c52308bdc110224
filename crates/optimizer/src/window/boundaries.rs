//! Finds the rows whose keys differ from those of the row before, across batches.

use arrow::array::{ArrayRef, BooleanBufferBuilder, RecordBatch, make_comparator};
use arrow::buffer::BooleanBuffer;
use arrow::compute::SortOptions;
use arrow::compute::kernels::cmp::distinct;
use datafusion::error::Result;
use datafusion::physical_expr::PhysicalExprRef;

use crate::batches::evaluate_all;

pub(super) struct Boundaries {
    keys: Vec<PhysicalExprRef>,
    /// The keys of the latest row.
    latest: Option<Vec<ArrayRef>>,
}

impl Boundaries {
    pub(super) fn new(keys: &[PhysicalExprRef]) -> Self {
        Self { keys: keys.to_vec(), latest: None }
    }

    /// A flag for each row of `batch`, which has some. The very first row is a start.
    pub(super) fn starts(&mut self, batch: &RecordBatch) -> Result<BooleanBuffer> {
        let (keys, pair_count) = (evaluate_all(&self.keys, batch)?, batch.num_rows() - 1);
        let mut first_is_start = self.latest.is_none();
        for (latest, key) in self.latest.iter().flatten().zip(&keys) {
            first_is_start |= differences(latest, &key.slice(0, 1))?.value(0);
        }
        let mut others = BooleanBuffer::new_unset(pair_count);
        for key in &keys {
            others = &others | &differences(&key.slice(0, pair_count), &key.slice(1, pair_count))?;
        }
        self.latest = Some(keys.iter().map(|key| key.slice(pair_count, 1)).collect());
        let mut starts = BooleanBufferBuilder::new(batch.num_rows());
        starts.append(first_is_start);
        starts.append_buffer(&others);
        Ok(starts.finish())
    }
}

fn differences(left: &ArrayRef, right: &ArrayRef) -> Result<BooleanBuffer> {
    if !left.data_type().is_nested() {
        return Ok(distinct(left, right)?.values().clone());
    }
    let compare = make_comparator(left, right, SortOptions::default())?;
    Ok(BooleanBuffer::collect_bool(left.len(), |row| compare(row, row).is_ne()))
}
