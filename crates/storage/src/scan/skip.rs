//! Passes over the row groups whose bounds hold none of the keys that a join wants.

use nerite_catalog::{ColumnId, TableColumn};
use nerite_types::{KeySet, WantedKeys};
use parquet::file::metadata::ParquetMetaData;
use parquet::file::statistics::Statistics;

use super::piece::Piece;

/// `columns` are the scan's, and `footer` is that of the piece's segment.
pub(super) fn may_be_wanted(
    piece: &Piece,
    footer: &ParquetMetaData,
    columns: &[TableColumn],
    wanted: &WantedKeys,
) -> bool {
    let verdict = |column: usize, keys| judge(piece, footer, columns.get(column)?.id, keys);
    wanted.0.iter().all(|(column, keys)| verdict(*column, keys.as_ref()).unwrap_or(true))
}

fn judge(piece: &Piece, footer: &ParquetMetaData, id: ColumnId, keys: &dyn KeySet) -> Option<bool> {
    // A restored segment keeps the versions of the table that it came from.
    let mut stored = piece.segment().layout.columns.iter();
    let root = stored.position(|column| column.id == id).filter(|_| id != ColumnId::VERSION)?;
    let schema = footer.file_metadata().schema_descr();
    let leaf =
        (root..schema.num_columns()).find(|leaf| schema.get_column_root_idx(*leaf) == root)?;
    let range = match footer.row_group(piece.row_group.index).column(leaf).statistics()? {
        any if any.null_count_opt() == Some(piece.row_group.rows.len() as u64) => {
            return Some(false);
        }
        Statistics::Int32(it) => i64::from(*it.min_opt()?)..=i64::from(*it.max_opt()?),
        Statistics::Int64(it) => *it.min_opt()?..=*it.max_opt()?,
        _ => return None,
    };
    Some(keys.may_have_any(range))
}
