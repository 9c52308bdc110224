//! Finds neighbouring rows with the same key, as the lines of one order have, so that a costly key
//! is looked up once for all of them.

use arrow::array::{Array, ArrayRef, BooleanArray, BooleanBufferBuilder};
use arrow::buffer::BooleanBuffer;
use arrow::compute::FilterBuilder;
use datafusion::error::Result;

use super::packing::{values, with_bits};
use crate::vectors::mask_of_pairs;

const ROWS_PER_RUN_MIN: usize = 2;
/// After a batch with no runs, so many are not searched for any.
const RESTED_BATCHES: u32 = 15;

#[derive(Default)]
pub(super) struct RunFinder {
    batches_to_rest: u32,
}

impl RunFinder {
    pub(super) fn find(&mut self, keys: &[ArrayRef]) -> Option<Runs> {
        if self.batches_to_rest > 0 {
            self.batches_to_rest -= 1;
            return None;
        }
        let runs = Runs::of(keys);
        self.batches_to_rest = if runs.is_some() { 0 } else { RESTED_BATCHES };
        runs
    }
}

pub(super) struct Runs {
    /// A flag for each row: whether its key may differ from that of the row before.
    starts: BooleanBuffer,
}

impl Runs {
    /// `None` if they are too short to be worth it. Every key can be packed.
    fn of(keys: &[ArrayRef]) -> Option<Self> {
        let row_count = keys.first()?.len();
        let pair_count = row_count.checked_sub(1)?;
        let mut all_changes = BooleanBuffer::new_unset(pair_count);
        for key in keys {
            // Within one array, equal views are equal texts.
            let changes = with_bits!(key, bits => {
                mask_of_pairs(&bits[..pair_count], &bits[1..], |before, after| before != after)
            });
            all_changes = &all_changes | &changes;
            if let Some(nulls) = key.nulls().filter(|nulls| nulls.null_count() > 0) {
                let [before, after] = [0, 1].map(|start| nulls.inner().slice(start, pair_count));
                all_changes = &all_changes | &(&before ^ &after);
            }
            if (all_changes.count_set_bits() + 1) * ROWS_PER_RUN_MIN > row_count {
                return None;
            }
        }
        let mut starts = BooleanBufferBuilder::new(row_count);
        starts.append(true);
        starts.append_buffer(&all_changes);
        Some(Self { starts: starts.finish() })
    }

    pub(super) fn count(&self) -> usize {
        self.starts.count_set_bits()
    }

    /// The key of each run.
    pub(super) fn keys(&self, keys: &[ArrayRef]) -> Result<Vec<ArrayRef>> {
        let starts = BooleanArray::new(self.starts.clone(), None);
        let filter = FilterBuilder::new(&starts).optimize().build();
        keys.iter().map(|key| Ok(filter.filter(key)?)).collect()
    }

    /// From a number for each run to one for each row.
    pub(super) fn spread(&self, number_of: impl Fn(usize) -> usize) -> Vec<usize> {
        let (mut numbers, mut begun) = (vec![0; self.starts.len()], 0);
        for (numbers, starts) in numbers.chunks_mut(64).zip(self.starts.bit_chunks().iter_padded())
        {
            for (bit, number) in numbers.iter_mut().enumerate() {
                begun += (starts >> bit & 1) as usize;
                *number = number_of(begun - 1);
            }
        }
        numbers
    }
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
        assert_eq!(runs.spread(|run| run), [0, 0, 1, 1, 1, 2, 2, 2, 3, 3, 3, 4, 4, 4]);
        assert!(Runs::of(&[keys[0].slice(1, 2)]).is_none());
    }
}
