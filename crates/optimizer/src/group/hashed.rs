//! Groups rows that are all at hand by a 64-bit hash of their key alone, and then checks the keys.
//!
//! DataFusion's hash skips NULLs, so that `(1, NULL)` and `(NULL, 1)` may share one. This does not.

use std::hash::BuildHasher;

use arrow::array::{Array, ArrayRef, AsArray, ByteView, MAX_INLINE_VIEW_LEN, StringViewArray};
use datafusion::common::hash_utils::RandomState;

use super::packing::{values, with_bits};
use crate::vectors::prefetch;

const NO_ROW: u32 = u32::MAX;
const SLOTS_PER_ROW: usize = 3;
const WARMED_PAIRS: usize = 64;

/// Every key can be packed.
pub(super) fn append_hashes(keys: &[ArrayRef], hashes: &mut Vec<u64>) {
    const SEED: u64 = 0x243F_6A88_85A3_08D3;
    const NULL_BITS: u128 = 0x1319_8A2E_0370_7344_A409_3822_299F_31D0;
    let start = hashes.len();
    hashes.resize(start + keys.first().map_or(0, Array::len), SEED);
    let hashes = &mut hashes[start..];
    for key in keys {
        let null_rows = key.nulls().filter(|nulls| nulls.null_count() > 0).map(|it| !it.inner());
        let null_rows = null_rows.iter().flat_map(|rows| rows.set_indices());
        let of_nulls: Vec<_> = null_rows.map(|row| (row, mixed(hashes[row], NULL_BITS))).collect();
        match key.as_string_view_opt() {
            Some(texts) => {
                for (row, (hash, view)) in hashes.iter_mut().zip(texts.views()).enumerate() {
                    let is_whole = *view as u32 <= MAX_INLINE_VIEW_LEN || texts.is_null(row);
                    let long = || RandomState::default().hash_one(texts.value(row)).into();
                    *hash = mixed(*hash, if is_whole { *view } else { long() });
                }
            }
            None => with_bits!(key, bits => {
                hashes.iter_mut().zip(&bits).for_each(|(hash, bits)| *hash = mixed(*hash, *bits));
            }),
        }
        of_nulls.into_iter().for_each(|(row, hash)| hashes[row] = hash);
    }
}

#[inline]
fn mixed<T: Into<u128>>(hash: u64, bits: T) -> u64 {
    let fold = |word: u64| {
        let product = u128::from(word) * 0x9E37_79B9_7F4A_7C15;
        product as u64 ^ (product >> 64) as u64
    };
    let (is_wide, bits) = (size_of::<T>() > size_of::<u64>(), bits.into());
    let low = fold(hash ^ bits as u64);
    fold(if is_wide { low ^ (bits >> 64) as u64 } else { low })
}

pub(super) struct Numbering {
    /// Of each row.
    pub(super) groups: Vec<usize>,
    /// Of each group.
    pub(super) first_rows: Vec<u32>,
    /// Each of the other rows, after the first of its group.
    repeats: Vec<(u32, u32)>,
}

impl Numbering {
    pub(super) fn of(hashes: &[u64]) -> Self {
        let mut slots = vec![NO_ROW; (hashes.len() * SLOTS_PER_ROW).next_power_of_two()];
        let (mut groups, mut first_rows) =
            (Vec::with_capacity(hashes.len()), Vec::with_capacity(hashes.len()));
        let (mask, mut repeats) = (slots.len() - 1, Vec::new());
        for (row, hash) in (0..).zip(hashes) {
            let mut at = *hash as usize & mask;
            while slots[at] != NO_ROW && hashes[slots[at] as usize] != *hash {
                at = (at + 1) & mask;
            }
            if slots[at] == NO_ROW {
                slots[at] = row;
                groups.push(first_rows.len());
                first_rows.push(row);
            } else {
                groups.push(groups[slots[at] as usize]);
                repeats.push((slots[at], row));
            }
        }
        Self { groups, first_rows, repeats }
    }

    /// Whether the rows of each group do have the same key.
    pub(super) fn fits(&self, keys: &[ArrayRef]) -> bool {
        keys.iter().all(|key| match key.as_string_view_opt() {
            Some(texts) => self.agrees(key, |pairs| warm(texts, pairs), |first, row| {
                texts.views()[first] == texts.views()[row] || texts.value(first) == texts.value(row)
            }),
            None => {
                with_bits!(key, bits => self.agrees(key, |_| {}, |first, row| bits[first] == bits[row]))
            }
        })
    }

    fn agrees(
        &self,
        key: &ArrayRef,
        warm: impl Fn(&[(u32, u32)]),
        are_equal: impl Fn(usize, usize) -> bool,
    ) -> bool {
        let nulls = key.nulls();
        self.repeats.chunks(WARMED_PAIRS).all(|pairs| {
            warm(pairs);
            let mut pairs = pairs.iter().map(|(first, row)| (*first as usize, *row as usize));
            match nulls {
                None => pairs.all(|(first, row)| are_equal(first, row)),
                Some(nulls) => pairs.all(|(first, row)| match nulls.is_null(first) {
                    true => nulls.is_null(row),
                    false => nulls.is_valid(row) && are_equal(first, row),
                }),
            }
        })
    }
}

/// Asks for the long texts that will be compared, so that their cache misses overlap.
fn warm(texts: &StringViewArray, pairs: &[(u32, u32)]) {
    if texts.data_buffers().is_empty() {
        return;
    }
    for (first, row) in pairs {
        let views = [first, row].map(|row| texts.views()[*row as usize]);
        if views[0] != views[1] && views[0] as u32 > MAX_INLINE_VIEW_LEN {
            for view in views.map(ByteView::from) {
                if let Some(buffer) = texts.data_buffers().get(view.buffer_index as usize) {
                    let start = buffer.as_ptr().wrapping_add(view.offset as usize);
                    prefetch(start);
                    prefetch(start.wrapping_add(view.length as usize));
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::{Int32Array, StringViewArray};

    use super::*;

    #[test]
    fn rows_with_one_hash_are_a_group_only_if_their_keys_are_equal() {
        let long = ["a rather long text 1", "a rather long text 1", "a rather long text 2"];
        let texts = long.map(Some).into_iter().chain([Some(""), None, None]);
        let texts: ArrayRef = Arc::new(texts.collect::<StringViewArray>());
        let numbers = Int32Array::from(vec![Some(1), Some(1), Some(2), Some(0), None, None]);
        for key in [texts, Arc::new(numbers)] {
            let fits = |start| Numbering::of(&[7, 7]).fits(&[key.slice(start, 2)]);
            assert_eq!([0, 1, 2, 3, 4].map(fits), [true, false, false, false, true]);
        }
    }

    #[test]
    fn a_null_counts_in_its_own_column() {
        let column = |values: [Option<i32>; 5]| Arc::new(Int32Array::from(values.to_vec())) as _;
        let keys = [
            column([Some(1), None, None, Some(0), None]),
            column([None, Some(1), None, Some(0), Some(1)]),
        ];
        let mut hashes = Vec::new();
        append_hashes(&keys, &mut hashes);
        assert_eq!(Numbering::of(&hashes).groups, [0, 1, 2, 3, 1]);
    }
}
