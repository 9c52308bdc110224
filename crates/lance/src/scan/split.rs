//! Divides a table's rows among partitions, in runs of about equal length.

use datafusion::logical_expr::Expr;
use lance::Dataset;
use lance::dataset::scanner::FragmentSlice;
use lance::index::DatasetIndexExt;
use lance_file::version::ConcreteFileVersion;
use lance_table::format::Fragment;
use nerite_types::{Result, Share};

use super::scanner::fields_named;
use crate::LanceTable;

/// Fewer rows than this are not worth a partition of their own.
const PARTITION_ROWS_MIN: u64 = 32_768;

/// What one partition reads.
#[derive(Debug, Clone, Default)]
pub(super) struct Split {
    pub fragments: Vec<Fragment>,
    /// The part that is read of each fragment, if that of any is not the whole.
    pub slices: Option<Vec<FragmentSlice>>,
    /// Without deleted rows. Exact in sum over the splits, and for each that has no slices.
    pub row_count: u64,
}

/// A fragment's rows, with and without those that were deleted.
#[derive(Debug, Clone, Copy)]
struct Size {
    physical: u64,
    live: u64,
}

impl Split {
    /// Reads only the manifest, unless an old writer left the row counts out of it.
    pub async fn plan(
        table: &LanceTable,
        share: Option<&Share>,
        filter: Option<&Expr>,
        limit: Option<usize>,
        partitions_max: usize,
    ) -> Result<Vec<Self>> {
        let dataset = table.dataset();
        let mut rows_missing = limit.filter(|_| filter.is_none()).map(|limit| limit as u64);
        let (mut fragments, mut sizes) = (Vec::new(), Vec::new());
        for fragment in dataset.get_fragments() {
            if rows_missing == Some(0) {
                break;
            }
            if share.is_some_and(|share| !share.owns(fragment.id() as u64)) {
                continue;
            }
            let physical = fragment.physical_rows().await.map_err(|error| table.error(error))?;
            let deleted = fragment.count_deletions().await.map_err(|error| table.error(error))?;
            let live = physical.saturating_sub(deleted) as u64;
            rows_missing = rows_missing.map(|rows| rows.saturating_sub(live));
            sizes.push(Size { physical: physical as u64, live });
            fragments.push(fragment.metadata().clone());
        }
        // Each piece of a fragment would search an index, or meet the limit, for itself.
        let is_indexed = tests_indexed_column(dataset, filter).await;
        let is_indexed = is_indexed.map_err(|error| table.error(error))?;
        let format = dataset.manifest().data_storage_format.lance_file_format();
        let may_cut = !is_indexed && limit.is_none() && format != ConcreteFileVersion::V1;
        let partitions_max = if rows_missing.is_some() { 1 } else { partitions_max };
        Ok(divide(&fragments, &sizes, may_cut, partitions_max as u64))
    }
}

async fn tests_indexed_column(dataset: &Dataset, filter: Option<&Expr>) -> lance::Result<bool> {
    let Some(filter) = filter else { return Ok(false) };
    let tested = fields_named(dataset, filter.column_refs().into_iter().map(|it| &it.name));
    let indices = dataset.load_indices().await?;
    Ok(indices.iter().any(|index| tested.iter().any(|field| index.fields.contains(&field.id))))
}

fn divide(
    fragments: &[Fragment],
    sizes: &[Size],
    may_cut: bool,
    partitions_max: u64,
) -> Vec<Split> {
    let total: u64 = sizes.iter().map(|size| size.physical).sum();
    let share = total.div_ceil(partitions_max.min(total / PARTITION_ROWS_MIN).max(1));
    let mut splits = Vec::new();
    let (mut split, mut slices, mut is_cut) = (Split::default(), Vec::new(), false);
    let mut dealt = 0;
    for (fragment, size) in fragments.iter().zip(sizes) {
        let live_before =
            |row| (u128::from(size.live) * u128::from(row) / u128::from(size.physical)) as u64;
        let mut row_offset = 0;
        while row_offset < size.physical {
            let (rest, room) = (size.physical - row_offset, share - dealt % share);
            let row_count = if may_cut { rest.min(room) } else { rest };
            split.fragments.push(fragment.clone());
            split.row_count += live_before(row_offset + row_count) - live_before(row_offset);
            slices.push(FragmentSlice { fragment_id: fragment.id as u32, row_offset, row_count });
            is_cut |= row_count < size.physical;
            row_offset += row_count;
            dealt += row_count;
            if row_count >= room || dealt == total {
                let (slices, is_cut) = (std::mem::take(&mut slices), std::mem::take(&mut is_cut));
                splits
                    .push(Split { slices: is_cut.then_some(slices), ..std::mem::take(&mut split) });
            }
        }
    }
    if splits.is_empty() {
        splits.push(split);
    }
    splits
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_row_is_in_exactly_one_split() {
        let layouts: [&[u64]; 6] = [
            &[],
            &[0, 5],
            &[1_000_000],
            &[40_000, 40_000, 0],
            &[1, 300_001, 0, 7, 90_000],
            &[10_000; 37],
        ];
        for (rows, may_cut) in layouts.iter().flat_map(|rows| [(rows, false), (rows, true)]) {
            let fragments: Vec<_> = (0..rows.len() as u64).map(Fragment::new).collect();
            let sizes: Vec<_> =
                rows.iter().map(|&physical| Size { physical, live: physical / 3 }).collect();
            for partitions_max in 1..=9 {
                let splits = divide(&fragments, &sizes, may_cut, partitions_max);
                assert!((1..=partitions_max).contains(&(splits.len() as u64)));
                let mut read = vec![0; rows.len()];
                for split in &splits {
                    assert!(may_cut || split.slices.is_none());
                    for (place, fragment) in split.fragments.iter().enumerate() {
                        let id = fragment.id as usize;
                        let slice = split.slices.as_ref().map(|slices| slices[place]);
                        assert_eq!(read[id], slice.map_or(0, |slice| slice.row_offset));
                        read[id] += slice.map_or(rows[id], |slice| slice.row_count);
                    }
                }
                assert_eq!(read, *rows);
                let live: u64 = sizes.iter().map(|size| size.live).sum();
                assert_eq!(splits.iter().map(|split| split.row_count).sum::<u64>(), live);
            }
        }
    }
}
