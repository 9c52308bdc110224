//! Finds neighbouring rows with the same key, as the lines of one order have, so that a costly key
//! is looked up once for all of them.

use arrow::array::{Array, ArrayRef, BooleanArray};
use arrow::buffer::BooleanBuffer;
use arrow::compute::FilterBuilder;
use arrow::datatypes::ArrowNativeType;
use datafusion::error::Result;

use super::packing::values;

const ROWS_PER_RUN_MIN: usize = 2;

pub(super) struct Runs {
    /// A flag for each row: whether its key may differ from that of the row before.
    starts: BooleanBuffer,
}

impl Runs {
    /// `None` if they are too short to be worth it. Every key can be packed.
    pub(super) fn of(keys: &[ArrayRef]) -> Option<Self> {
        let row_count = keys.first()?.len();
        let mut starts = BooleanBuffer::collect_bool(row_count, |row| row == 0);
        for key in keys {
            // Within one array, equal views are equal texts.
            let changes = match key.data_type().primitive_width() {
                Some(1) => changes(&values::<u8>(key)),
                Some(2) => changes(&values::<u16>(key)),
                Some(4) => changes(&values::<u32>(key)),
                Some(8) => changes(&values::<u64>(key)),
                _ => changes(&values::<u128>(key)),
            };
            starts = &starts | &changes;
            if let Some(nulls) = key.nulls().filter(|nulls| nulls.null_count() > 0) {
                let turns = |row: usize| nulls.is_null(row) != nulls.is_null(row.saturating_sub(1));
                starts = &starts | &BooleanBuffer::collect_bool(row_count, turns);
            }
            if starts.count_set_bits() * ROWS_PER_RUN_MIN > row_count {
                return None;
            }
        }
        Some(Self { starts })
    }

    /// The key of each run.
    pub(super) fn keys(&self, keys: &[ArrayRef]) -> Result<Vec<ArrayRef>> {
        let starts = BooleanArray::new(self.starts.clone(), None);
        let filter = FilterBuilder::new(&starts).optimize().build();
        keys.iter().map(|key| Ok(filter.filter(key)?)).collect()
    }

    /// From a number for each run to one for each row.
    pub(super) fn spread(&self, numbers: &[usize]) -> Vec<usize> {
        let mut begun = 0;
        let of_row = |is_start| {
            begun += usize::from(is_start);
            numbers[begun - 1]
        };
        self.starts.iter().map(of_row).collect()
    }
}

fn changes<T: ArrowNativeType>(values: &[T]) -> BooleanBuffer {
    BooleanBuffer::collect_bool(values.len(), |row| values[row] != values[row.saturating_sub(1)])
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::{Int32Array, StringViewArray};

    use super::*;

    #[test]
    fn a_run_ends_where_any_key_changes_even_to_null() {
        let rows = [(0, "a"), (0, "a"), (0, "a"), (0, "b"), (1, "b"), (2, "b")].map(|it| [it; 3]);
        let rows = rows.as_flattened();
        // The NULLs hide zeros.
        let numbers: Int32Array =
            (0..rows.len()).map(|at| (at / 3 != 1).then_some(rows[at].0)).collect();
        let texts = StringViewArray::from_iter_values(rows.iter().map(|(_, text)| text));
        let keys: [ArrayRef; 2] = [Arc::new(numbers.slice(1, 14)), Arc::new(texts.slice(1, 14))];
        let runs = Runs::of(&keys).unwrap();
        assert_eq!(runs.keys(&keys).unwrap()[0].len(), 5);
        assert_eq!(runs.spread(&[0, 1, 2, 3, 4]), [0, 0, 1, 1, 1, 2, 2, 2, 3, 3, 3, 4, 4, 4]);
        assert!(Runs::of(&[keys[0].slice(1, 2)]).is_none());
    }
}
