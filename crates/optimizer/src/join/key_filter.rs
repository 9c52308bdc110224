//! The values of one key column of a join's build side, for dropping rows of the probe side early.

use std::sync::Arc;

use arrow::array::Array;
use arrow::buffer::BooleanBuffer;
use datafusion::execution::memory_pool::MemoryReservation;
use parking_lot::Mutex;

use super::index::suits_bitmap;
use crate::integers::{Integers, Span, scramble, with_integers};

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
        let mask = with_integers!(integers, values => match self.hash_shift {
            None => mask_of(values, |value| self.has_bit(self.span.offset(value))),
            Some(shift) => mask_of(values, |value| self.has_hash(self.span.offset(value), shift)),
        });
        match keys.nulls() {
            Some(nulls) => &mask & nulls.inner(),
            None => mask,
        }
    }

    #[inline]
    fn has_bit(&self, bit: u64) -> bool {
        self.bits[((bit / 64) as usize).min(self.bits.len() - 1)] >> (bit % 64) & 1 != 0
    }

    #[inline]
    fn has_hash(&self, offset: u64, shift: u32) -> bool {
        (offset <= self.span.width) & self.has_bit(scramble(offset) >> shift)
    }
}

fn mask_of<T: Copy>(values: &[T], passes: impl Fn(T) -> bool) -> BooleanBuffer {
    // Reading backwards would defeat the processor's prefetching.
    let word = |values: &[T]| {
        let bits = values.iter().fold(0u64, |word, it| word >> 1 | u64::from(passes(*it)) << 63);
        (bits >> (64 - values.len())).to_le()
    };
    BooleanBuffer::new(values.chunks(64).map(word).collect(), 0, values.len())
}
