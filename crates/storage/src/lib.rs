//! Table data: writes rows as sorted Parquet segments, merges them by key, and scans them through
//! a cache.
//!
//! A write has two halves. It *stages* its rows with no lock, as segments that nothing refers to.
//! Then, under the table's lock, it *merges* them with the stored rows and commits. The catalog
//! decides when a segment's file may be deleted. Nothing here knows SQL: rows arrive already in
//! their table's types.

pub mod backup;
mod bucket_store;
mod cache;
mod columns;
mod commit;
mod compaction;
mod fill;
mod giving_way;
mod inline;
mod merge;
mod parallel;
mod prepared;
mod reader;
pub mod s3;
mod scan;
mod scans;
mod storage;
#[cfg(test)]
mod tests;
mod trim;
mod upkeep;
mod write;

pub use bucket_store::BucketStore;
pub use commit::Locked;
pub use fill::encode_fill;
pub use scans::Scans;
pub use storage::Storage;
pub use write::{Overwrite, PartialUpdate, Staged, WriteOptions, Writer};

/// The rows in a cached array, and so the most in a batch that a scan gives.
const BATCH_ROWS: usize = 8192;
