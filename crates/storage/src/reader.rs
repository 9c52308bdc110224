//! Reads segments, and keeps their footers, bloom filters and decoded columns in bounded caches.
//!
//! Invariants:
//! - No byte is decoded before it has matched the checksum in the catalog.
//! - A segment never changes and its id is never reused, so no cache entry is ever stale.
//! - A cached array is one batch long and owns just the memory that it needs.

use std::collections::HashSet;
use std::fmt::{self, Display};
use std::ops::Range;
use std::sync::Arc;

use arrow::array::Array;
use bytes::{Buf, Bytes};
use datafusion::execution::memory_pool::MemoryPool;
use nerite_catalog::{BloomFilter, ColumnId, Segment, SegmentId, Store, store_error};
use nerite_types::{Error, ErrorKind, Result};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder,
};
use parquet::bloom_filter::Sbbf;
use parquet::errors::ParquetError;
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaDataReader};
use parquet::file::reader::{ChunkReader, Length};
use quick_cache::sync::Cache;
use tokio::sync::Semaphore;

use crate::BATCH_ROWS;
use crate::cache::{ChunkCache, DecodedColumn, MemoryBytes, cache};
use crate::parallel::CORES;
use crate::trim::compact_text;

/// Footers get one part in this many of the cache's memory, and so do bloom filters.
const FOOTER_SHARE_DIVISOR: u64 = 64;
/// Each thread that has decoded keeps some megabytes in the allocator, which nothing counts. So
/// scans get one for this much of the cache's memory, or one for each core if that is more.
const CACHE_BYTES_PER_DECODER: u64 = 64 << 20;

pub(crate) struct SegmentReader {
    store: Arc<dyn Store>,
    footers: Cache<SegmentId, ArrowReaderMetadata, MemoryBytes>,
    bloom_filters: Cache<(SegmentId, u64), Arc<Sbbf>, MemoryBytes>,
    pub(crate) chunks: ChunkCache,
    pub(crate) decoders: Arc<Semaphore>,
}

impl SegmentReader {
    /// What `statements` has granted counts towards `cache_bytes_max`.
    pub(crate) fn new(
        store: Arc<dyn Store>,
        cache_bytes_max: u64,
        statements: Arc<dyn MemoryPool>,
    ) -> Self {
        let footer_bytes_max = cache_bytes_max / FOOTER_SHARE_DIVISOR;
        let decoders = (cache_bytes_max / CACHE_BYTES_PER_DECODER).min(u16::MAX.into()) as usize;
        Self {
            store,
            decoders: Arc::new(Semaphore::new(decoders.max(*CORES))),
            footers: cache(footer_bytes_max),
            bloom_filters: cache(footer_bytes_max),
            chunks: ChunkCache::new(cache_bytes_max - 2 * footer_bytes_max, statements),
        }
    }

    /// Blocks.
    pub(crate) fn decode(
        &self,
        segment: &Segment,
        row_group: usize,
        id: ColumnId,
    ) -> Result<DecodedColumn> {
        let footer = self.footer(segment)?;
        let root = segment.layout.columns.iter().position(|column| column.id == id);
        let root = root.ok_or_else(|| self.damaged(segment, "a column is missing"))?;
        let chunks = self.read_chunks(segment, &footer, row_group, root)?;
        let projection = ProjectionMask::roots(footer.parquet_schema(), [root]);
        let batches = ParquetRecordBatchReaderBuilder::new_with_metadata(chunks, footer)
            .with_row_groups(vec![row_group])
            .with_projection(projection)
            .with_batch_size(BATCH_ROWS)
            .build()
            .map_err(|cause| self.damaged(segment, cause))?;
        let arrays = batches.map(|batch| {
            let mut batch = batch.map_err(|cause| self.damaged(segment, cause))?;
            let mut array = compact_text(batch.remove_column(0))?;
            array.shrink_to_fit();
            Ok(array)
        });
        arrays.collect()
    }

    /// Empties the caches of every other segment.
    pub(crate) fn keep_only(&self, segments: &HashSet<SegmentId>) {
        self.chunks.keep_only(segments);
        self.footers.retain(|segment, _| segments.contains(segment));
        self.bloom_filters.retain(|(segment, _), _| segments.contains(segment));
    }

    /// Blocks, unless it is cached.
    pub(crate) fn bloom_filter(&self, segment: &Segment, at: &BloomFilter) -> Result<Arc<Sbbf>> {
        self.bloom_filters.get_or_insert_with(&(segment.id, at.bytes.start), || {
            let bytes = self.read_checked(segment, at.bytes.clone(), at.checksum)?;
            Sbbf::from_bytes(&bytes).map(Arc::new).map_err(|cause| self.damaged(segment, cause))
        })
    }

    pub(crate) fn cached_footer(&self, segment: &Segment) -> Option<ArrowReaderMetadata> {
        self.footers.get(&segment.id)
    }

    /// Blocks, unless it is cached.
    pub(crate) fn footer(&self, segment: &Segment) -> Result<ArrowReaderMetadata> {
        self.footers.get_or_insert_with(&segment.id, || {
            let layout = &segment.layout;
            let range = layout.footer_offset..layout.size_bytes;
            let bytes = self.read_checked(segment, range, layout.footer_checksum)?;
            let footer = ParquetMetaDataReader::new().parse_and_finish(&bytes).and_then(|parsed| {
                ArrowReaderMetadata::try_new(Arc::new(parsed), ArrowReaderOptions::new())
            });
            footer.map_err(|cause| self.damaged(segment, cause))
        })
    }

    /// A nested column has a chunk for each of its leaves.
    fn read_chunks(
        &self,
        segment: &Segment,
        footer: &ArrowReaderMetadata,
        row_group: usize,
        root: usize,
    ) -> Result<Chunks> {
        let chunks = footer.metadata().row_group(row_group).columns().iter();
        let checksums = &segment.layout.row_groups[row_group].checksums;
        let wanted = chunks
            .zip(checksums)
            .enumerate()
            .filter(|(leaf, _)| footer.parquet_schema().get_column_root_idx(*leaf) == root);
        let parts = wanted.map(|(_, (chunk, checksum))| {
            let range = chunk_range(chunk);
            Ok((range.start, self.read_checked(segment, range, *checksum)?))
        });
        Ok(Chunks { parts: parts.collect::<Result<_>>()?, file_bytes: segment.layout.size_bytes })
    }

    fn read_checked(&self, segment: &Segment, range: Range<u64>, checksum: u32) -> Result<Bytes> {
        let store = self.store.as_ref();
        match segment.read(store, range) {
            Ok(bytes) if crc32fast::hash(&bytes) == checksum => Ok(bytes),
            Ok(_) => Err(self.damaged(segment, "a checksum does not match")),
            Err(cause) if cause.kind() == std::io::ErrorKind::UnexpectedEof => {
                Err(self.damaged(segment, "it is too short"))
            }
            Err(cause) => Err(store_error(store, "read", &segment.file_name(), &cause)),
        }
    }

    fn damaged(&self, segment: &Segment, how: impl Display) -> Error {
        let path = match segment.is_inline() {
            true => format!("segment {} in {}", segment.id, self.store.locate("log")),
            false => self.store.locate(&segment.file_name()),
        };
        let message =
            format!("{path} is damaged: {how}; restore it from a backup, or drop its table");
        Error::new(ErrorKind::Storage, message)
    }
}

impl fmt::Debug for SegmentReader {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let cached_bytes =
            self.footers.weight() + self.bloom_filters.weight() + self.chunks.bytes();
        out.debug_struct("SegmentReader").field("cached_bytes", &cached_bytes).finish()
    }
}

pub(crate) fn chunk_range(chunk: &ColumnChunkMetaData) -> Range<u64> {
    let (start, length) = chunk.byte_range();
    start..start + length
}

/// Checked parts of a file, each with its offset, standing in for the whole.
struct Chunks {
    parts: Vec<(u64, Bytes)>,
    file_bytes: u64,
}

impl Chunks {
    /// From `start` to the end of the part that holds it and the next `length` bytes.
    fn tail(&self, start: u64, length: usize) -> parquet::errors::Result<Bytes> {
        let tail = self.parts.iter().find_map(|(offset, bytes)| {
            let skipped = usize::try_from(start.checked_sub(*offset)?).ok()?;
            (bytes.len().checked_sub(skipped)? >= length).then(|| bytes.slice(skipped..))
        });
        tail.ok_or_else(|| ParquetError::EOF("a page lies outside its column chunk".to_owned()))
    }
}

impl Length for Chunks {
    fn len(&self) -> u64 {
        self.file_bytes
    }
}

impl ChunkReader for Chunks {
    type T = bytes::buf::Reader<Bytes>;

    fn get_read(&self, start: u64) -> parquet::errors::Result<Self::T> {
        self.tail(start, 1).map(Buf::reader)
    }

    fn get_bytes(&self, start: u64, length: usize) -> parquet::errors::Result<Bytes> {
        Ok(self.tail(start, length)?.slice(..length))
    }
}
