//! Turns the key of each row, of any columns and types, into one number.

use arrow::array::ArrayRef;
use datafusion::common::hash_utils::{RandomState, create_hashes};
use datafusion::error::Result;
use nerite_types::Error;

use crate::batches::for_rows_with_null;
use crate::integers::{Integers, Span, with_integers};
use crate::vectors::with_best_instructions;

/// The code of a key that can match nothing. Every other code is less.
pub(super) const NO_MATCH: u64 = 1 << 63;

#[derive(Debug)]
pub(super) enum Coder {
    /// Whole numbers, as the digits of one: equal codes are equal keys. If NULLs match, the last
    /// value of each span stands for NULL.
    Packed { spans: Vec<Span>, code_count: u64, nulls_match: bool },
    /// Equal codes are only likely to be equal keys.
    Hashed { nulls_match: bool },
}

impl Coder {
    pub(super) fn fitted_to(keys: &[ArrayRef], nulls_match: bool) -> Self {
        let span = |key: &ArrayRef| {
            let span = Span::of(key)?;
            Some(Span { width: span.width.checked_add(nulls_match.into())?, ..span })
        };
        let packed = keys.iter().map(span).collect::<Option<Vec<_>>>().and_then(|spans| {
            let mut radixes = spans.iter().map(|span| span.width.checked_add(1));
            let code_count = radixes.try_fold(1u64, |count, radix| count.checked_mul(radix?))?;
            (code_count <= NO_MATCH).then_some(Self::Packed { spans, code_count, nulls_match })
        });
        packed.unwrap_or(Self::Hashed { nulls_match })
    }

    pub(super) fn codes(&self, keys: &[ArrayRef], row_count: usize) -> Result<Vec<u64>> {
        let mut codes = vec![0; row_count];
        match self {
            Self::Packed { spans, nulls_match, .. } => {
                for (index, (key, span)) in keys.iter().zip(spans).enumerate() {
                    let radix = span.width + 1;
                    let mut of_nulls = Vec::new();
                    for_rows_with_null(std::slice::from_ref(key), |row| {
                        let matches = *nulls_match && codes[row] != NO_MATCH;
                        of_nulls.push((
                            row,
                            if matches { codes[row] * radix + span.width } else { NO_MATCH },
                        ));
                    });
                    let of_values = Span { width: span.width - u64::from(*nulls_match), ..*span };
                    let key = Integers::of(key)
                        .ok_or_else(|| Error::internal("a join's keys differ in type"))?;
                    with_integers!(key, values => match index {
                        0 => set_digit(&mut codes, values, of_values),
                        _ => append_digit(&mut codes, values, of_values, radix),
                    });
                    of_nulls.into_iter().for_each(|(row, code)| codes[row] = code);
                }
            }
            Self::Hashed { nulls_match } => {
                create_hashes(keys, &RandomState::default(), &mut codes)?;
                codes.iter_mut().for_each(|code| *code >>= 1);
                if !nulls_match {
                    for_rows_with_null(keys, |row| codes[row] = NO_MATCH);
                }
            }
        }
        Ok(codes)
    }
}

fn set_digit<T: Copy + Into<i64>>(codes: &mut [u64], values: &[T], span: Span) {
    with_best_instructions(
        #[inline(always)]
        move || {
            for (code, value) in codes.iter_mut().zip(values) {
                let digit = span.offset(*value);
                *code = if digit <= span.width { digit } else { NO_MATCH };
            }
        },
    );
}

fn append_digit<T: Copy + Into<i64>>(codes: &mut [u64], values: &[T], span: Span, radix: u64) {
    with_best_instructions(
        #[inline(always)]
        move || {
            for (code, value) in codes.iter_mut().zip(values) {
                let digit = span.offset(*value);
                let longer = code.wrapping_mul(radix).wrapping_add(digit);
                *code = if (digit <= span.width) & (*code != NO_MATCH) { longer } else { NO_MATCH };
            }
        },
    );
}
