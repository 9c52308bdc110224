//! Deals rows into files by the hash of their key, so that each bucket can be worked on alone.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, UInt32Array};
use arrow::compute::{BatchCoalescer, take_arrays};
use arrow::datatypes::SchemaRef;
use datafusion::common::hash_utils::{RandomState, create_hashes};
use datafusion::error::Result;
use datafusion::execution::TaskContext;
use datafusion::execution::disk_manager::RefCountedTempFile;
use datafusion::physical_plan::SpillManager;
use datafusion::physical_plan::metrics::SpillMetrics;
use futures::{StreamExt, stream};
use nerite_types::Error;

use crate::batches::{Batches, batch_of, for_rows_with_null};
use crate::integers::scramble;

const BUCKET_BITS: u32 = 4;
/// A bucket that is still too large is dealt again, by other bits of the hash.
pub(crate) const DEALS_MAX: u32 = 4;
/// Each bucket gathers this many rows before it stores them.
const STORED_BATCH_ROWS: usize = 1024;

pub(crate) struct Bucket {
    spills: SpillManager,
    file: Option<RefCountedTempFile>,
}

impl Bucket {
    /// The file lasts until the bucket and its readers are gone.
    pub(crate) fn read(&self) -> Result<Batches> {
        Ok(match &self.file {
            Some(file) => self.spills.read_spill_as_stream_unbuffered(file.clone(), None)?.boxed(),
            None => stream::empty().boxed(),
        })
    }
}

/// Takes a bucket's batches, and at last `None`, for which it gives the bucket. It is a closure
/// because DataFusion does not export the type of a spill file that is being written.
type Store = Box<dyn FnMut(Option<RecordBatch>) -> Result<Option<Bucket>> + Send>;

/// A bucket that is being written.
pub(crate) struct BucketWriter {
    gathered: BatchCoalescer,
    store: Store,
}

impl BucketWriter {
    pub(crate) fn new(
        schema: SchemaRef,
        context: &TaskContext,
        metrics: &SpillMetrics,
    ) -> Result<Self> {
        let spills = SpillManager::new(context.runtime_env(), metrics.clone(), Arc::clone(&schema));
        let mut file = spills.create_in_progress_file("spilling")?;
        let store = move |batch| match batch {
            Some(batch) => file.append_batch(&batch).map(|_| None),
            None => Ok(Some(Bucket { spills: spills.clone(), file: file.finish()? })),
        };
        Ok(Self {
            gathered: BatchCoalescer::new(schema, STORED_BATCH_ROWS),
            store: Box::new(store),
        })
    }

    pub(crate) fn push(&mut self, batch: RecordBatch) -> Result<()> {
        self.gathered.push_batch(batch)?;
        self.store_full_batches()
    }

    pub(crate) fn finish(mut self) -> Result<Bucket> {
        self.gathered.finish_buffered_batch()?;
        self.store_full_batches()?;
        (self.store)(None)?.ok_or_else(|| Error::internal("a spill file did not close").into())
    }

    fn store_full_batches(&mut self) -> Result<()> {
        while let Some(full) = self.gathered.next_completed_batch() {
            (self.store)(Some(full))?;
        }
        Ok(())
    }
}

pub(crate) struct Dealer {
    /// How many times these rows have been dealt before.
    deals: u32,
    buckets: Vec<BucketWriter>,
}

impl Dealer {
    pub(crate) fn new(
        schema: SchemaRef,
        deals: u32,
        context: &TaskContext,
        metrics: &SpillMetrics,
    ) -> Result<Self> {
        let bucket = |_| BucketWriter::new(Arc::clone(&schema), context, metrics);
        Ok(Self { deals, buckets: (0..1 << BUCKET_BITS).map(bucket).collect::<Result<_>>()? })
    }

    /// Unless `nulls_match`, rows with a NULL in their key are spread over all the buckets.
    pub(crate) fn push(
        &mut self,
        batch: &RecordBatch,
        keys: &[ArrayRef],
        nulls_match: bool,
    ) -> Result<()> {
        let rows = rows_by_bucket(keys, batch.num_rows(), self.deals, nulls_match)?;
        for (rows, bucket) in rows.into_iter().zip(&mut self.buckets) {
            let rows = UInt32Array::from(rows);
            let columns = take_arrays(batch.columns(), &rows, None)?;
            bucket.push(batch_of(&bucket.gathered.schema(), columns, rows.len())?)?;
        }
        Ok(())
    }

    /// Always the same number of buckets.
    pub(crate) fn finish(self) -> Result<Vec<Bucket>> {
        self.buckets.into_iter().map(BucketWriter::finish).collect()
    }
}

fn rows_by_bucket(
    keys: &[ArrayRef],
    row_count: usize,
    deals: u32,
    nulls_match: bool,
) -> Result<Vec<Vec<u32>>> {
    // A seed of its own, or a bucket's keys would crowd into one part of a hash table.
    const SEED: u64 = 0x6275_636B_6574;
    let mut hashes = vec![0; row_count];
    create_hashes(keys, &RandomState::with_seed(SEED), &mut hashes)?;
    if !nulls_match {
        for_rows_with_null(keys, |row| hashes[row] = row as u64);
    }
    let mut rows = vec![Vec::new(); 1 << BUCKET_BITS];
    for (row, hash) in (0..).zip(hashes) {
        let bucket = scramble(hash) << (deals * BUCKET_BITS) >> (u64::BITS - BUCKET_BITS);
        rows[bucket as usize].push(row);
    }
    Ok(rows)
}
