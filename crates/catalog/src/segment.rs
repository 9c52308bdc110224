//! A segment: some of a table's rows, as immutable Parquet in a file or in the log itself.
//!
//! A segment owns its file, so to pin the file is simply to hold the segment.

use std::fmt;
use std::io;
use std::ops::Range;
use std::sync::Arc;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use bytes::Bytes;
use nerite_types::Result;
use serde::{Deserialize, Serialize};

use crate::store::{Fate, FileOwner};
use crate::{Bound, ColumnId, ColumnStatistics, RowSet, Store};

pub(crate) const SEGMENT_FOLDER: &str = "segments";

/// Random, so that writers need not agree on names.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct SegmentId(u128);

#[derive(Debug, Serialize, Deserialize)]
pub struct Segment {
    pub id: SegmentId,
    pub layout: SegmentLayout,
    /// The bytes of a segment that has no file.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    inline: Option<Blob>,
    #[serde(skip)]
    fate: Fate,
}

/// What is known of a segment without reading it.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct SegmentLayout {
    pub size_bytes: u64,
    /// Parquet's metadata runs from here to the end.
    pub footer_offset: u64,
    pub footer_checksum: u32,
    pub row_groups: Vec<RowGroup>,
    /// In the order of the file's columns.
    pub columns: Vec<ColumnStatistics>,
    /// The rows that only record that their key was deleted.
    #[serde(default, skip_serializing_if = "RowSet::is_empty")]
    pub markers: RowSet,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct RowGroup {
    pub row_count: u64,
    /// One for each of Parquet's column chunks.
    pub checksums: Vec<u32>,
    /// The keys of its first and last row, unless one has a value that has no [`Bound`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub keys: Option<(Key, Key)>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub bloom_filters: Vec<BloomFilter>,
}

/// Compares as rows sort. `None` is NULL.
pub type Key = Vec<Option<Bound>>;

/// Where in the file Parquet's bloom filter for one column of a row group lies.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct BloomFilter {
    pub column: ColumnId,
    pub bytes: Range<u64>,
    pub checksum: u32,
}

impl Segment {
    /// A segment that travels inside the log entry that adds it.
    pub fn inline(layout: SegmentLayout, parquet: Bytes) -> Self {
        let id = SegmentId(rand::random());
        Self { id, layout, inline: Some(Blob(parquet)), fate: Fate::default() }
    }

    /// Writes a segment's file and syncs it. Blocks.
    pub fn create(store: &Arc<dyn Store>, layout: SegmentLayout, parquet: &[u8]) -> Result<Self> {
        let id = SegmentId(rand::random());
        let segment = Self { id, layout, inline: None, fate: Fate::default() };
        segment.write_file(store, parquet)?;
        Ok(segment)
    }

    /// Blocks.
    pub fn read(&self, store: &dyn Store, range: Range<u64>) -> io::Result<Bytes> {
        let Some(Blob(bytes)) = &self.inline else {
            return store.read_range(&self.file_name(), range);
        };
        let part = bytes.get(range.start as usize..range.end as usize);
        part.map(|part| bytes.slice_ref(part)).ok_or_else(|| io::ErrorKind::UnexpectedEof.into())
    }

    pub fn is_inline(&self) -> bool {
        self.inline.is_some()
    }

    pub fn file_name(&self) -> String {
        format!("{SEGMENT_FOLDER}/{}.parquet", self.id)
    }

    pub fn row_count(&self) -> u64 {
        self.layout.row_groups.iter().map(|row_group| row_group.row_count).sum()
    }

    /// The keys of its first and last row, if they are known.
    pub fn key_range(&self) -> Option<(&Key, &Key)> {
        let (first, _) = self.layout.row_groups.first()?.keys.as_ref()?;
        let (_, last) = self.layout.row_groups.last()?.keys.as_ref()?;
        Some((first, last))
    }

    pub fn column(&self, id: ColumnId) -> Option<&ColumnStatistics> {
        self.layout.columns.iter().find(|column| column.id == id)
    }
}

impl FileOwner for Segment {
    fn fate(&self) -> &Fate {
        &self.fate
    }

    fn owned_file(&self) -> Option<String> {
        (!self.is_inline()).then(|| self.file_name())
    }
}

impl SegmentId {
    /// 64 of its random bits.
    pub fn short(self) -> u64 {
        self.0 as u64
    }

    /// The inverse of [`Segment::file_name`].
    pub(crate) fn from_file_name(name: &str) -> Option<Self> {
        let stem =
            name.strip_prefix(SEGMENT_FOLDER)?.strip_prefix('/')?.strip_suffix(".parquet")?;
        Self::try_from(stem.to_owned()).ok().filter(|id| id.to_string() == stem)
    }
}

impl fmt::Display for SegmentId {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{:032x}", self.0)
    }
}

impl From<SegmentId> for String {
    fn from(id: SegmentId) -> Self {
        id.to_string()
    }
}

impl TryFrom<String> for SegmentId {
    type Error = std::num::ParseIntError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        u128::from_str_radix(&text, 16).map(Self)
    }
}

/// Bytes that the log holds as Base64.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Blob(pub Bytes);

impl From<Blob> for String {
    fn from(blob: Blob) -> Self {
        BASE64_STANDARD.encode(blob.0)
    }
}

impl TryFrom<String> for Blob {
    type Error = base64::DecodeError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        BASE64_STANDARD.decode(text).map(|bytes| Self(bytes.into()))
    }
}
