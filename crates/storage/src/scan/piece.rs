//! The unit of a scan's work: the rows of one row group that belong to the version being read.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::AsArray;
use arrow::datatypes::Int64Type;
use nerite_catalog::{Part, Partition, RowSet, Segment, TableColumn, TableSlice};
use nerite_types::Result;
use roaring::RoaringBitmap;

use crate::columns::{RowGroupRef, count_without};
use crate::reader::SegmentReader;

#[derive(Debug, Clone)]
pub(super) struct Piece {
    pub(super) row_group: RowGroupRef,
    /// Positions in the segment: the row group's, or a range of keys within it.
    pub(super) rows: Range<u32>,
    /// Of the whole segment.
    pub(super) left_out: RowSet,
    /// Those of `rows` that are not left out. Never 0.
    pub(super) row_count: usize,
}

/// The parts that may have rows of the slice's version.
pub(super) fn parts<'a>(
    slice: &'a TableSlice,
    partition: &'a Partition,
) -> impl Iterator<Item = &'a Arc<Part>> {
    let spent = partition.spent_parts.iter().filter(|_| slice.version.is_some());
    let all = partition.parts.iter().chain(spent);
    all.filter(|part| slice.version.is_none_or(|version| part.added.0 <= version))
}

impl Piece {
    /// Blocks if the slice has a version.
    pub(super) fn all_of(
        part: &Arc<Part>,
        slice: &TableSlice,
        reader: &SegmentReader,
    ) -> Result<Vec<Self>> {
        let mut left_out = match slice.version {
            None => part.deletions.all().clone(),
            Some(version) => part.deletions.as_of(version),
        };
        let markers = &part.segment.layout.markers;
        if !slice.has_markers && !markers.is_empty() {
            left_out = (&*left_out | &**markers).into();
        }
        if let Some(version) = slice.version.filter(|version| *version < part.added.1) {
            left_out = (added_after(part, version.cast_signed(), reader)? | &*left_out).into();
        }
        let whole =
            |row_group: RowGroupRef| Self::of(row_group.rows.clone(), row_group, left_out.clone());
        Ok(RowGroupRef::all_of(part).filter_map(whole).collect())
    }

    /// `None` if no row is left.
    pub(super) fn narrowed_to(self, rows: Range<u32>) -> Option<Self> {
        Self::of(rows, self.row_group, self.left_out)
    }

    pub(super) fn segment(&self) -> &Segment {
        &self.row_group.part.segment
    }

    /// Names its row group, for sharing a table among workers.
    pub(super) fn unit(&self) -> u64 {
        self.segment().id.short().wrapping_add(self.row_group.index as u64)
    }

    fn of(rows: Range<u32>, row_group: RowGroupRef, left_out: RowSet) -> Option<Self> {
        let row_count = count_without(rows.clone(), &left_out);
        (row_count > 0).then_some(Self { row_group, rows, left_out, row_count })
    }
}

fn added_after(part: &Arc<Part>, version: i64, reader: &SegmentReader) -> Result<RoaringBitmap> {
    let mut later = RoaringBitmap::new();
    for row_group in RowGroupRef::all_of(part) {
        let arrays = reader.column(&row_group, &TableColumn::version())?;
        let added = arrays.iter().flat_map(|array| array.as_primitive::<Int64Type>().values());
        later
            .extend(row_group.rows.zip(added).filter(|(_, by)| **by > version).map(|(row, _)| row));
    }
    Ok(later)
}
