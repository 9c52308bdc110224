//! A join's build side, held in memory.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use arrow::array::{ArrayRef, RecordBatch};
use arrow::compute::concat_batches;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use futures::{StreamExt, TryStreamExt, stream};

use super::Job;
use super::index::{INDEX_BYTES_PER_ROW_MAX, KeyIndex};
use super::key_filter::KeyFilter;
use crate::batches::{Batches, batch_of, compacted, evaluate_all, row_bytes};

/// Rows are numbered in 32 bits.
const ROWS_MAX: usize = i32::MAX as usize;
const TEXT_BUFFERS_MAX: usize = 16;

pub(super) struct Table {
    pub(super) rows: RecordBatch,
    keys: Vec<ArrayRef>,
    pub(super) index: KeyIndex,
    /// A flag for each row, if the kind of join depends on which of them matched.
    pub(super) matched: Vec<AtomicBool>,
    /// The last reader to finish gives the rows that depend on `matched`.
    pub(super) readers_left: AtomicUsize,
    reservation: MemoryReservation,
}

pub(super) enum Loaded {
    Whole(Arc<Table>),
    /// All the rows still, and why they could not be held.
    TooLarge(Batches, DataFusionError),
}

impl Table {
    pub(super) async fn load(job: &Job, mut input: Batches, readers: usize) -> Result<Loaded> {
        let (batches, reservation, refusal) = gather(job, &mut input).await?;
        let Some(refusal) = refusal else {
            drop(input);
            return Self::of(job, batches, reservation, readers).map(Loaded::Whole);
        };
        let held = stream::iter(batches).map(move |batch| {
            reservation.shrink(row_bytes(&batch)?.min(reservation.size()));
            Ok(batch)
        });
        Ok(Loaded::TooLarge(held.chain(input).boxed(), refusal))
    }

    /// As many rows as fit, and one batch more, for one reader. Also says whether some may be left.
    pub(super) async fn load_part(job: &Job, input: &mut Batches) -> Result<(Arc<Self>, bool)> {
        let (batches, reservation, refusal) = gather(job, input).await?;
        Ok((Self::of(job, batches, reservation, 1)?, refusal.is_some()))
    }

    fn of(
        job: &Job,
        batches: Vec<RecordBatch>,
        reservation: MemoryReservation,
        readers: usize,
    ) -> Result<Arc<Self>> {
        let row_count = batches.iter().map(RecordBatch::num_rows).sum();
        let _timers = (job.build_time.timer(), job.time.timer());
        let rows = concat_batches(&job.spec.build_schema, &batches)?;
        drop(batches);
        let columns = rows.columns().iter().map(in_few_buffers).collect();
        let rows = batch_of(&job.spec.build_schema, columns, row_count)?;
        let keys = evaluate_all(&job.spec.build_keys, &rows)?;
        let index = KeyIndex::new(&keys, row_count, job.spec.nulls_match)?;
        let flag_count = if job.spec.marks_build_rows() { row_count } else { 0 };
        reservation.resize(row_bytes(&rows)? + index.bytes() + flag_count);
        let matched = (0..flag_count).map(|_| AtomicBool::new(false)).collect();
        job.build_rows.add(row_count);
        let readers_left = AtomicUsize::new(readers);
        Ok(Arc::new(Self { rows, keys, index, matched, readers_left, reservation }))
    }

    pub(super) fn key_filter(&self, key: usize) -> Option<KeyFilter> {
        KeyFilter::of(&self.keys[key], self.reservation.new_empty())
    }

    /// Whether the row was not marked before. Reading first keeps the cores off each other's caches.
    #[inline]
    pub(super) fn mark(&self, row: u32) -> bool {
        let flag = &self.matched[row as usize];
        let is_new = !flag.load(Relaxed);
        if is_new {
            flag.store(true, Relaxed);
        }
        is_new
    }
}

/// Reads to the end, or to the first batch that is refused memory.
async fn gather(
    job: &Job,
    input: &mut Batches,
) -> Result<(Vec<RecordBatch>, MemoryReservation, Option<DataFusionError>)> {
    let consumer = MemoryConsumer::new("JoinExec").with_can_spill(true);
    let reservation = consumer.register(job.context.memory_pool());
    let (mut batches, mut row_count) = (Vec::new(), 0);
    while let Some(batch) = input.try_next().await? {
        row_count += batch.num_rows();
        // The rows are held twice while they are put together.
        let bytes = 2 * row_bytes(&batch)? + batch.num_rows() * INDEX_BYTES_PER_ROW_MAX;
        batches.push(batch);
        let granted = match row_count <= ROWS_MAX {
            true => reservation.try_grow(bytes),
            false => Err(DataFusionError::ResourcesExhausted("too many rows to join".into())),
        };
        if let Err(refusal) = granted {
            return Ok((batches, reservation, Some(refusal)));
        }
    }
    Ok((batches, reservation, None))
}

/// Every batch that is taken from a column lists all its buffers, and a join above would add those
/// lists together.
fn in_few_buffers(column: &ArrayRef) -> ArrayRef {
    match column.to_data().buffers().len() > TEXT_BUFFERS_MAX {
        true => compacted(column),
        false => Arc::clone(column),
    }
}
