//! Loops that are compiled twice: for any processor, and for one with AVX2. The choice is made as
//! they run. Every 64-bit Arm processor has the vector instructions that the first kind uses.

use arrow::buffer::BooleanBuffer;

const WORD_BITS: usize = 64;

/// Only what is inlined into `work` gains, so mark the closure `#[inline(always)]`.
#[inline(always)]
pub(crate) fn with_best_instructions<R>(work: impl FnOnce() -> R) -> R {
    #[cfg(target_arch = "x86_64")]
    {
        #[target_feature(enable = "avx2,bmi2,popcnt")]
        fn with_avx2<R>(work: impl FnOnce() -> R) -> R {
            work()
        }
        if is_x86_feature_detected!("avx2")
            && is_x86_feature_detected!("bmi2")
            && is_x86_feature_detected!("popcnt")
        {
            // SAFETY: this processor has each of the features.
            return unsafe { with_avx2(work) };
        }
    }
    work()
}

/// Only a hint that this memory will soon be read. Any address will do.
#[inline(always)]
pub(crate) fn prefetch(_address: *const u8) {
    #[cfg(target_arch = "x86_64")]
    {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        // SAFETY: it reads nothing and never faults, and every x86-64 processor has it.
        unsafe { _mm_prefetch::<_MM_HINT_T0>(_address.cast()) };
    }
}

/// A flag for each value. `passes` should have no branch.
#[inline]
pub(crate) fn mask_of<T: Copy>(values: &[T], passes: impl Fn(T) -> bool) -> BooleanBuffer {
    mask_of_pairs(values, values, move |value, _| passes(value))
}

/// The slices are equally long.
#[inline]
pub(crate) fn mask_of_pairs<T: Copy>(
    left: &[T],
    right: &[T],
    passes: impl Fn(T, T) -> bool,
) -> BooleanBuffer {
    let words = with_best_instructions(
        #[inline(always)]
        move || {
            let (lefts, left_rest) = left.as_chunks::<WORD_BITS>();
            let (rights, right_rest) = right.as_chunks::<WORD_BITS>();
            let mut words = Vec::with_capacity(lefts.len() + 1);
            for (left, right) in lefts.iter().zip(rights) {
                words.push(word_of(left, right, &passes));
            }
            words.push(word_of(left_rest, right_rest, &passes));
            words
        },
    );
    BooleanBuffer::new(words.into(), 0, left.len())
}

/// A byte for each flag comes first, so that no step waits for the one before.
#[inline(always)]
fn word_of<T: Copy>(left: &[T], right: &[T], passes: &impl Fn(T, T) -> bool) -> u64 {
    /// Moves the low bit of each of eight bytes into the top byte.
    const GATHER: u64 = 0x0102_0408_1020_4080;
    let mut flags = [0; WORD_BITS];
    for ((flag, left), right) in flags.iter_mut().zip(left).zip(right) {
        *flag = u8::from(passes(*left, *right));
    }
    let mut word = 0;
    for (index, eight) in flags.as_chunks().0.iter().enumerate() {
        word |= u64::from_le_bytes(*eight).wrapping_mul(GATHER) >> 56 << (8 * index);
    }
    word.to_le()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::integers::scramble;

    #[test]
    fn a_mask_of_any_length_has_each_flag_in_its_place() {
        let values: Vec<u64> = (0..200).map(|seed| scramble(scramble(seed)) >> 62).collect();
        for length in 0..values.len() {
            let expected: BooleanBuffer = values[..length].iter().map(|it| *it > 0).collect();
            assert_eq!(mask_of(&values[..length], |value| value > 0), expected);
        }
    }
}
