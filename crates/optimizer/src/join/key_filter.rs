//! The values of one key column of a join's build side, for dropping rows of the probe side early.

use std::ops::RangeInclusive;
use std::sync::Arc;

use arrow::array::Array;
use arrow::buffer::BooleanBuffer;
use datafusion::execution::memory_pool::MemoryReservation;
use nerite_types::KeySet;
use parking_lot::Mutex;

use super::index::suits_bitmap;
use crate::integers::{Integers, Span, scramble, with_integers};
use crate::vectors::mask_of;

/// One value in sixteen to thirty-two then passes by mistake.
const HASHED_BITS_PER_ROW: usize = 16;

/// Filled by the join before it starts its probe side. An empty slot drops nothing.
pub(crate) type KeyFilterSlot = Arc<Mutex<Option<Arc<KeyFilter>>>>;

/// It may pass a value that is not there, never drop one that is. It drops every NULL.
#[derive(Debug)]
pub(crate) struct KeyFilter {
    span: Span,
    /// Ends with a word of zeros, which stands for every offset past it.
    bits: Vec<u64>,
    /// If the span is too wide for a bit each, what takes a value's hash to its bit.
    hash_shift: Option<u32>,
    _reservation: MemoryReservation,
}

impl KeyFilter {
    /// `None` unless the column holds whole numbers, and there is memory to spare.
    pub(super) fn of(keys: &dyn Array, reservation: MemoryReservation) -> Option<Self> {
        let span = Span::of(keys)?;
        let (bit_count, hash_shift) = match span.width.checked_add(1) {
            Some(count) if suits_bitmap(count, keys.len()) => (count, None),
            _ => {
                let count = (keys.len() * HASHED_BITS_PER_ROW).next_power_of_two() as u64;
                (count, Some(64 - count.trailing_zeros()))
            }
        };
        let word_count = bit_count.div_ceil(64) as usize + 1;
        reservation.try_grow(word_count * size_of::<u64>()).ok()?;
        let mut bits = vec![0; word_count];
        with_integers!(Integers::of(keys)?, values => {
            let mut insert = |row: usize| {
                let offset = span.offset(values[row]);
                let bit = hash_shift.map_or(offset, |shift| scramble(offset) >> shift);
                bits[(bit / 64) as usize] |= 1 << (bit % 64);
            };
            match keys.nulls() {
                Some(nulls) => nulls.valid_indices().for_each(&mut insert),
                None => (0..values.len()).for_each(&mut insert),
            }
        });
        Some(Self { span, bits, hash_shift, _reservation: reservation })
    }

    /// A flag for each row: whether it may match.
    pub(crate) fn mask(&self, keys: &dyn Array) -> BooleanBuffer {
        let Some(integers) = Integers::of(keys) else { return BooleanBuffer::new_set(keys.len()) };
        let (span, bits, last) = (self.span, &self.bits[..], self.bits.len() - 1);
        let has_bit = move |bit: u64| bits[((bit / 64) as usize).min(last)] >> (bit % 64) & 1 != 0;
        let mask = with_integers!(integers, values => match self.hash_shift {
            None => mask_of(values, move |value| has_bit(span.offset(value))),
            Some(shift) => mask_of(values, move |value| {
                let offset = span.offset(value);
                (offset <= span.width) & has_bit(scramble(offset) >> shift)
            }),
        });
        match keys.nulls() {
            Some(nulls) => &mask & nulls.inner(),
            None => mask,
        }
    }
}

impl KeySet for KeyFilter {
    fn may_have_any(&self, range: RangeInclusive<i64>) -> bool {
        let greatest = self.span.least.wrapping_add_unsigned(self.span.width);
        let (low, high) = (self.span.least.max(*range.start()), greatest.min(*range.end()));
        if low > high || self.hash_shift.is_some() {
            return low <= high;
        }
        let (low, high) = (self.span.offset(low), self.span.offset(high));
        let words = &self.bits[(low / 64) as usize..=(high / 64) as usize];
        let (from_low, to_high) = (u64::MAX << (low % 64), u64::MAX >> (63 - high % 64));
        match words {
            [first, between @ .., last] => {
                first & from_low != 0 || last & to_high != 0 || between.iter().any(|it| *it != 0)
            }
            _ => words[0] & from_low & to_high != 0,
        }
    }
}

#[cfg(test)]
mod tests {
    use arrow::array::Int64Array;
    use datafusion::execution::memory_pool::MemoryConsumer;

    use super::*;

    fn filter(keys: &[i64]) -> KeyFilter {
        let reservation = MemoryConsumer::new("test").register(&crate::memory_pool(1 << 20));
        KeyFilter::of(&Int64Array::from(keys.to_vec()), reservation).unwrap()
    }

    #[test]
    fn a_range_is_wanted_just_if_it_holds_a_key() {
        let keys = [-70, -7, -6, 57, 58, 260];
        let filter = filter(&keys);
        for range in (-80..270).flat_map(|low| (low..270).map(move |high| low..=high)) {
            let expected = keys.iter().any(|key| range.contains(key));
            assert_eq!(filter.may_have_any(range.clone()), expected, "{range:?}");
        }
    }

    #[test]
    fn scattered_keys_rule_out_only_what_lies_beyond_them() {
        let filter = filter(&[i64::MIN + 1, i64::MAX - 1]);
        let ranges = [i64::MIN..=i64::MIN, i64::MIN..=i64::MIN + 1, 0..=0, i64::MAX..=i64::MAX];
        assert_eq!(ranges.map(|range| filter.may_have_any(range)), [false, true, true, false]);
    }
}
