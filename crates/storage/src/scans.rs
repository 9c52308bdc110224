//! The way in for reads. It needs no catalog, so a cluster's worker has it too.

use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::execution::memory_pool::MemoryPool;
use nerite_catalog::{Store, TableSlice};

use crate::giving_way::GivingWay;
use crate::reader::SegmentReader;
use crate::scan::SegmentTable;

/// Clones share everything.
#[derive(Debug, Clone)]
pub struct Scans {
    pub(crate) reader: Arc<SegmentReader>,
    memory: Arc<dyn MemoryPool>,
}

impl Scans {
    /// The caches have `cache_bytes_max`, less what `memory` has granted.
    pub fn new(store: Arc<dyn Store>, cache_bytes_max: u64, memory: Arc<dyn MemoryPool>) -> Self {
        let reader = Arc::new(SegmentReader::new(store, cache_bytes_max, Arc::clone(&memory)));
        Self { memory: Arc::new(GivingWay { pool: memory, reader: Arc::clone(&reader) }), reader }
    }

    /// The pool for statements to use, so that the caches give way to them.
    pub fn memory(&self) -> Arc<dyn MemoryPool> {
        Arc::clone(&self.memory)
    }

    /// What the decoded columns take now.
    pub fn cached_bytes(&self) -> u64 {
        self.reader.chunks.bytes()
    }

    /// Its columns are `slice.columns()`. The files stay until the provider and its plans go.
    pub fn provider(&self, slice: TableSlice) -> Arc<dyn TableProvider> {
        Arc::new(SegmentTable::new(slice, Arc::clone(&self.reader)))
    }
}
