//! Rows that are put aside by the hash of their key, to be grouped a pile at a time.
//!
//! Where most rows begin a new group, one large table misses the processor's cache on every row,
//! is copied each time it grows, and must then be merged with those of the other tasks. A pile is
//! small, is grouped once, and shares no key with another.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{RecordBatch, UInt32Array};
use arrow::compute::{concat_batches, take_arrays, take_record_batch};
use datafusion::error::Result;
use datafusion::execution::memory_pool::MemoryReservation;
use futures::{StreamExt, TryStreamExt, stream};

use super::Job;
use super::accumulators::Accumulators;
use super::grouped::merged;
use super::hashed::{Numbering, append_hashes};
use crate::batches::{Batches, batch_of, compacted, row_bytes};

const PILE_BITS: u32 = 7;
const PILE_COUNT: usize = 1 << PILE_BITS;
const PILES_PER_TURN: usize = 3;
/// So many rows are gathered and then sorted by pile, so that each pile's share is worth a slice.
const CHUNK_ROWS: usize = 1 << 16;
const CHUNK_BYTES_MAX: usize = 8 << 20;
/// With more rows than this for each group, a table is smaller and quicker.
const ROWS_PER_GROUP_MAX: usize = 4;
const ROWS_PER_GROUP_MAX_IF_MANY: usize = 16;
const MANY_GROUPS: usize = 1 << 18;
const FIRST_REVIEW_ROWS: usize = 1 << 17;
/// A larger pile goes through a table, which can spill and be cancelled.
const PILE_BYTES_MAX: usize = 64 << 20;
/// For a pile's copy, its slots and its states, against its own size.
const WORKING_MEMORY_FACTOR: usize = 4;

/// One task's. The rows are keys and states.
pub(super) struct Piles {
    job: Job,
    gathered: Vec<RecordBatch>,
    gathered_hashes: Vec<u64>,
    gathered_bytes: usize,
    chunks: Vec<Chunk>,
    row_count: usize,
    next_review_rows: usize,
    reservation: MemoryReservation,
}

/// Rows in the order of their piles.
struct Chunk {
    rows: RecordBatch,
    hashes: Vec<u64>,
    starts: [usize; PILE_COUNT + 1],
    reservation: MemoryReservation,
}

impl Piles {
    pub(super) fn new(job: &Job) -> Self {
        Self {
            job: job.clone(),
            gathered: Vec::new(),
            gathered_hashes: Vec::new(),
            gathered_bytes: 0,
            chunks: Vec::new(),
            row_count: 0,
            next_review_rows: FIRST_REVIEW_ROWS,
            reservation: job.reservation(),
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.row_count == 0
    }

    pub(super) fn add_states(&mut self, states: RecordBatch) -> Result<()> {
        let timer = self.job.time.timer();
        append_hashes(&states.columns()[..self.job.spec.key_count()], &mut self.gathered_hashes);
        self.gathered_bytes += row_bytes(&states)? + states.num_rows() * size_of::<u64>();
        self.reservation.resize(self.gathered_bytes);
        self.row_count += states.num_rows();
        self.job.piled_rows.add(states.num_rows());
        self.gathered.push(states);
        drop(timer);
        match self.gathered_hashes.len() < CHUNK_ROWS && self.gathered_bytes < CHUNK_BYTES_MAX {
            true => Ok(()),
            false => self.sort_gathered(),
        }
    }

    /// Each time that the rows have doubled, one pile is counted as a sample of all the keys.
    pub(super) fn are_worth_keeping(&mut self) -> bool {
        if !self.job.has_ample_memory() {
            return false;
        }
        if self.row_count < self.next_review_rows {
            return true;
        }
        self.next_review_rows *= 2;
        let sample = self.chunks.iter().flat_map(|chunk| &chunk.hashes[chunk.span(0)]);
        let sample: Vec<u64> = sample.copied().collect();
        let group_count = Numbering::of(&sample).first_rows.len();
        let are_many = group_count * PILE_COUNT > MANY_GROUPS;
        sample.len()
            <= group_count * if are_many { ROWS_PER_GROUP_MAX_IF_MANY } else { ROWS_PER_GROUP_MAX }
    }

    /// In no order. The memory of each chunk is freed once it has been read.
    pub(super) fn take_all(&mut self) -> Batches {
        (self.row_count, self.gathered_bytes, self.gathered_hashes) = (0, 0, Vec::new());
        self.reservation.free();
        let gathered = stream::iter(std::mem::take(&mut self.gathered)).map(Ok);
        let chunks = self.chunks.drain(..).map(|it| self.job.paid_for(it.rows, it.reservation));
        gathered.chain(stream::iter(chunks.collect::<Vec<_>>()).flatten()).boxed()
    }

    pub(super) fn sort_gathered(&mut self) -> Result<()> {
        if self.gathered_hashes.is_empty() {
            return Ok(());
        }
        let _timer = self.job.time.timer();
        let pile_of = |hash: &u64| (hash >> (u64::BITS - PILE_BITS)) as usize;
        let mut starts = [0; PILE_COUNT + 1];
        self.gathered_hashes.iter().for_each(|hash| starts[pile_of(hash) + 1] += 1);
        (1..starts.len()).for_each(|pile| starts[pile] += starts[pile - 1]);
        let (mut next, row_count) = (starts, self.gathered_hashes.len());
        let (mut order, mut hashes) = (vec![0; row_count], vec![0; row_count]);
        for (row, hash) in (0..).zip(self.gathered_hashes.drain(..)) {
            let at = &mut next[pile_of(&hash)];
            (order[*at], hashes[*at]) = (row, hash);
            *at += 1;
        }
        let rows = concat_batches(&self.job.spec.state_schema, &std::mem::take(&mut self.gathered));
        let rows = take_record_batch(&rows?, &UInt32Array::from(order))?;
        let reservation = self.reservation.split(std::mem::take(&mut self.gathered_bytes));
        self.chunks.push(Chunk { rows, hashes, starts, reservation });
        Ok(())
    }
}

impl Chunk {
    fn span(&self, pile: usize) -> Range<usize> {
        self.starts[pile]..self.starts[pile + 1]
    }
}

/// The operator's rows, a part for each pile. Every row must have been sorted into one.
pub(super) fn merged_piles(job: &Job, all: Vec<Piles>) -> Vec<Batches> {
    let chunks: Arc<[Chunk]> = all.into_iter().flat_map(|piles| piles.chunks).collect();
    let part = |pile| {
        let (job, chunks) = (job.clone(), Arc::clone(&chunks));
        let rows = async move {
            // Tokio's own budget would let one task keep its thread for all the piles.
            if pile % PILES_PER_TURN == 0 {
                tokio::task::yield_now().await;
            }
            merged_pile(&job, chunks, pile)
        };
        stream::once(rows).try_flatten().boxed()
    };
    (0..PILE_COUNT).map(part).collect()
}

fn merged_pile(job: &Job, chunks: Arc<[Chunk]>, pile: usize) -> Result<Batches> {
    let _timer = job.time.timer();
    let (mut slices, mut hashes, mut bytes) = (Vec::new(), Vec::new(), 0);
    for (chunk, span) in chunks.iter().map(|chunk| (chunk, chunk.span(pile))) {
        slices.extend((!span.is_empty()).then(|| chunk.rows.slice(span.start, span.len())));
        bytes += chunk.reservation.size() * span.len() / chunk.hashes.len();
    }
    if slices.is_empty() {
        return Ok(stream::empty().boxed());
    }
    let reservation = job.reservation();
    if bytes <= PILE_BYTES_MAX && reservation.try_grow(bytes * WORKING_MEMORY_FACTOR).is_ok() {
        chunks.iter().for_each(|chunk| hashes.extend(&chunk.hashes[chunk.span(pile)]));
        let states = concat_batches(&job.spec.state_schema, &slices)?;
        if let Some(rows) = merged_by_hash(job, &states, &hashes)? {
            return Ok(job.paid_for(rows, reservation));
        }
    }
    Ok(merged(job, stream::iter(slices).map(Ok).inspect(move |_| _ = &chunks).boxed(), 0))
}

/// `None` if two keys have one hash.
fn merged_by_hash(job: &Job, states: &RecordBatch, hashes: &[u64]) -> Result<Option<RecordBatch>> {
    let (keys, states) = states.columns().split_at(job.spec.key_count());
    let numbering = Numbering::of(hashes);
    if !numbering.fits(keys) {
        return Ok(None);
    }
    let group_count = numbering.first_rows.len();
    let mut accumulators = Accumulators::new(&job.spec)?;
    accumulators.add_states(states, &numbering.groups, group_count)?;
    let keys = match group_count == hashes.len() {
        true => keys.to_vec(),
        false => take_arrays(keys, &UInt32Array::from(numbering.first_rows), None)?,
    };
    let columns = keys.iter().map(compacted).chain(accumulators.finish(job.spec.output)?);
    batch_of(&job.spec.schema, columns.collect(), group_count).map(Some)
}
