//! Caches that are bounded by the memory of their entries.

use std::cell::Cell;
use std::collections::HashSet;
use std::hash::Hash;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef};
use datafusion::execution::memory_pool::MemoryPool;
use nerite_catalog::{ColumnId, RowSet, SegmentId};
use parquet::arrow::arrow_reader::ArrowReaderMetadata;
use parquet::bloom_filter::Sbbf;
use quick_cache::Weighter;
use quick_cache::sync::Cache;

const BLOOM_BLOCK_BYTES: usize = 32;
/// Sizes the caches' tables, which grow if they must.
const TYPICAL_ENTRY_BYTES: u64 = 256 << 10;
const ESTIMATED_ENTRIES_MAX: u64 = 1 << 16;
const ENTRY_OVERHEAD_BYTES: usize = 128;
/// The columns leave one part in this many free, so that most statements evict nothing.
const SPARE_DIVISOR: u64 = 10;
/// Giving way visits every entry, so it frees one part in this many more than it must.
const EVICTED_AHEAD_DIVISOR: u64 = 32;

/// One column of one row group, as an array for each batch.
pub(crate) type DecodedColumn = Arc<[ArrayRef]>;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct ChunkKey {
    pub(crate) segment: SegmentId,
    pub(crate) row_group: usize,
    pub(crate) column: ColumnId,
    /// Without the rows that some scan left out. A chunk has one such entry at most.
    pub(crate) is_filtered: bool,
}

#[derive(Clone)]
pub(crate) struct Chunk {
    pub(crate) arrays: DecodedColumn,
    /// Of the whole segment, if the chunk is filtered.
    pub(crate) left_out: Option<RowSet>,
}

/// Decoded columns, in whatever memory the statements leave.
pub(crate) struct ChunkCache {
    entries: Cache<ChunkKey, Chunk, MemoryBytes>,
    /// For the entries and the statements together.
    bytes_max: u64,
    statements: Arc<dyn MemoryPool>,
}

impl ChunkCache {
    pub(crate) fn new(bytes_max: u64, statements: Arc<dyn MemoryPool>) -> Self {
        Self { entries: cache(bytes_max - bytes_max / SPARE_DIVISOR), bytes_max, statements }
    }

    pub(crate) fn get(&self, key: &ChunkKey) -> Option<Chunk> {
        self.entries.get(key)
    }

    pub(crate) fn insert(&self, key: ChunkKey, chunk: Chunk) {
        self.entries.insert(key, chunk);
        self.give_way();
    }

    pub(crate) fn keep_only(&self, segments: &HashSet<SegmentId>) {
        self.entries.retain(|key, _| segments.contains(&key.segment));
    }

    pub(crate) fn bytes(&self) -> u64 {
        self.entries.weight()
    }

    /// Evicts what no longer fits. Resizing the cache instead would wear down its record of misses.
    pub(crate) fn give_way(&self) {
        let taken = self.statements.reserved() as u64;
        let room = self.bytes_max.saturating_sub(taken);
        if taken <= self.bytes_max / SPARE_DIVISOR || self.bytes() <= room {
            return;
        }
        let kept_max = room.saturating_sub(self.bytes_max / EVICTED_AHEAD_DIVISOR);
        let excess = Cell::new(self.bytes().saturating_sub(kept_max));
        self.entries.retain(|key, chunk| {
            let is_kept = excess.get() == 0;
            if !is_kept {
                excess.set(excess.get().saturating_sub(MemoryBytes.weight(key, chunk)));
            }
            is_kept
        });
    }
}

pub(crate) fn cache<K: Eq + Hash, V: Clone>(bytes_max: u64) -> Cache<K, V, MemoryBytes>
where
    MemoryBytes: Weighter<K, V>,
{
    let entries = (bytes_max / TYPICAL_ENTRY_BYTES).clamp(1, ESTIMATED_ENTRIES_MAX);
    Cache::with_weighter(entries as usize, bytes_max, MemoryBytes)
}

#[derive(Clone)]
pub(crate) struct MemoryBytes;

impl<K> Weighter<K, ArrowReaderMetadata> for MemoryBytes {
    fn weight(&self, _: &K, footer: &ArrowReaderMetadata) -> u64 {
        (ENTRY_OVERHEAD_BYTES + footer.metadata().memory_size()) as u64
    }
}

impl<K> Weighter<K, Arc<Sbbf>> for MemoryBytes {
    fn weight(&self, _: &K, filter: &Arc<Sbbf>) -> u64 {
        (ENTRY_OVERHEAD_BYTES + filter.num_blocks() * BLOOM_BLOCK_BYTES) as u64
    }
}

impl<K> Weighter<K, Chunk> for MemoryBytes {
    fn weight(&self, _: &K, chunk: &Chunk) -> u64 {
        let array_bytes: usize = chunk.arrays.iter().map(Array::get_array_memory_size).sum();
        let set_bytes = chunk.left_out.as_ref().map_or(0, |rows| rows.serialized_size());
        (ENTRY_OVERHEAD_BYTES + array_bytes + set_bytes) as u64
    }
}
