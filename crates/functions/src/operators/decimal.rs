//! DECIMAL arithmetic with Doris's result types.
//!
//! Each operation is exact in 256 bits, then rounded to the result's scale; a quotient is cut
//! instead. Rows whose operands are small, as nearly all are, stay in 128 bits. Types
//! of over 38 digits go to [`decimal_wide`].

use std::sync::Arc;

use arrow::array::{ArrayRef, Decimal128Array};
use arrow::datatypes::i256;
use nerite_types::{Error, Result, SqlType};

use super::arithmetic::Arithmetic;
use super::decimal_wide;
use crate::coerce::{SCALE_KEPT_MIN, implicit};
use crate::exact::{Exact, divide_rounded, power_of_ten};
use crate::kernel::{Batch, Input};
use crate::{Typed, wide};

const PRECISION_MAX: u8 = SqlType::DECIMAL_PRECISION_MAX;
/// The decimals that a quotient has beyond those of its dividend.
const QUOTIENT_EXTRA_SCALE: u8 = 4;

/// How many digits a type has before and after the point.
#[derive(Clone, Copy)]
pub(super) struct Digits {
    whole: u8,
    pub scale: u8,
}

impl Digits {
    pub fn precision(self) -> u8 {
        self.whole + self.scale
    }

    /// Past the limit, gives up decimals for whole digits, but keeps the first few.
    fn fitted(whole: u8, scale: u8, precision_max: u8) -> Self {
        let scale = scale.min(precision_max.saturating_sub(whole).max(SCALE_KEPT_MIN));
        Self { whole: whole.min(precision_max - scale), scale }
    }
}

/// Both operands are integers or DECIMALs. `decimal256` is true if either is wide.
pub(super) fn arithmetic(
    op: Arithmetic,
    left: Typed,
    right: Typed,
    decimal256: bool,
) -> Result<Typed> {
    let precision_max = if decimal256 { wide::PRECISION_MAX } else { PRECISION_MAX };
    let digits = |value: &Typed| match wide::digits(&value.ty) {
        Some((whole, scale)) => Ok(Digits { whole: whole.min(precision_max), scale }),
        None => Err(Error::internal("DECIMAL arithmetic on an inexact type")),
    };
    let (first, second) = (digits(&left)?, digits(&right)?);
    let result = result_type(op, first, second, precision_max);
    if [first, second, result].iter().any(|digits| digits.precision() > PRECISION_MAX) {
        return decimal_wide::arithmetic(op, [(left, first), (right, second)], result);
    }
    let [mut first, mut second, result] =
        [first, second, result].map(|digits| Exact::decimal(digits.precision(), digits.scale));
    if matches!(op, Arithmetic::Add | Arithmetic::Subtract) {
        // A literal can take the result's scale now, instead of in every row.
        for (operand, exact) in [(&left, &mut first), (&right, &mut second)] {
            let holds = Exact::of(&operand.ty).is_some_and(|own| result.holds(own));
            if operand.as_literal().is_some() && holds {
                *exact = result;
            }
        }
    }
    let left = implicit(left, &first.as_decimal_type())?;
    let right = implicit(right, &second.as_decimal_type())?;
    let operation = Operation { op, left_scale: first.scale, right_scale: second.scale, result };
    op.kernel(left, right).returns(result.as_decimal_type(), move |batch| match op {
        Arithmetic::Add => operation.add(batch, |right| right),
        Arithmetic::Subtract => operation.add(batch, i128::wrapping_neg),
        Arithmetic::Multiply => operation.multiply(batch),
        Arithmetic::Divide => operation.divide(batch),
        _ => operation.modulo(batch),
    })
}

fn result_type(op: Arithmetic, left: Digits, right: Digits, precision_max: u8) -> Digits {
    match op {
        Arithmetic::Multiply => {
            Digits::fitted(left.whole + right.whole, left.scale + right.scale, precision_max)
        }
        Arithmetic::Divide => {
            let whole = left.whole + right.scale + QUOTIENT_EXTRA_SCALE;
            let Digits { whole, scale } = Digits::fitted(whole, left.scale, precision_max);
            Digits { whole: whole - QUOTIENT_EXTRA_SCALE, scale: scale + QUOTIENT_EXTRA_SCALE }
        }
        _ => {
            let whole = left.whole.max(right.whole);
            let scale = left.scale.max(right.scale).min(precision_max - whole);
            let carry = u8::from(op != Arithmetic::Modulo);
            Digits { whole: (whole + carry).min(precision_max - scale), scale }
        }
    }
}

#[derive(Clone, Copy)]
struct Operation {
    op: Arithmetic,
    left_scale: u8,
    right_scale: u8,
    result: Exact,
}

impl Operation {
    fn add(self, batch: &Batch, sign: impl Fn(i128) -> i128) -> Result<ArrayRef> {
        let (scale, left_factor, right_factor) = self.alignment();
        let keeps_scale = scale == self.result.scale;
        let small = match (i64::try_from(left_factor), i64::try_from(right_factor)) {
            (Ok(1), Ok(1)) if keeps_scale => {
                if_all_small(batch, |left, right| i128::from(left) + sign(right.into()))?
            }
            (Ok(left_factor), Ok(right_factor)) if keeps_scale => {
                if_all_small(batch, |left, right| {
                    product(left, left_factor) + sign(product(right, right_factor))
                })?
            }
            _ => None,
        };
        if let Some(sums) = small {
            return Ok(sums);
        }
        batch.map2(|left: i128, right: i128| {
            let right = sign(right);
            match (small_product(left, left_factor), small_product(right, right_factor)) {
                (Some(left), Some(right)) if keeps_scale => self.fit(left.checked_add(right)),
                _ => {
                    let sum = wide_product(left, left_factor) + wide_product(right, right_factor);
                    self.round(sum, scale)
                }
            }
        })
    }

    fn multiply(self, batch: &Batch) -> Result<ArrayRef> {
        let scale = self.left_scale + self.right_scale;
        let keeps_scale = scale == self.result.scale;
        if keeps_scale && let Some(products) = if_all_small(batch, product)? {
            return Ok(products);
        }
        batch.map2(|left: i128, right: i128| match small_product(left, right) {
            Some(product) if keeps_scale => Ok(product),
            _ => self.round(wide_product(left, right), scale),
        })
    }

    fn divide(self, batch: &Batch) -> Result<ArrayRef> {
        // The quotient of the unscaled values has `left_scale - right_scale` decimals.
        let wanted = self.result.scale + self.right_scale;
        let (up, down) =
            (wanted.saturating_sub(self.left_scale), self.left_scale.saturating_sub(wanted));
        let (factor, wide_factor, divisor) =
            (power_of_ten(up), wide_power_of_ten(up), power_of_ten(down));
        batch.map2(|left: i128, right: i128| {
            (right != 0).then(|| match small_product(left, factor) {
                Some(dividend) if down == 0 && up <= PRECISION_MAX => {
                    self.fit(Some(quotient(dividend, right)))
                }
                _ => {
                    let dividend = i256::from_i128(left).checked_mul(wide_factor);
                    let divisor = wide_product(right, divisor);
                    self.fit(dividend.and_then(|dividend| dividend.checked_div(divisor)?.to_i128()))
                }
            })
        })
    }

    fn modulo(self, batch: &Batch) -> Result<ArrayRef> {
        let (scale, left_factor, right_factor) = self.alignment();
        batch.map2(|left: i128, right: i128| {
            (right != 0).then(|| {
                self.round(
                    wide_product(left, left_factor) % wide_product(right, right_factor),
                    scale,
                )
            })
        })
    }

    /// The larger scale, and what brings each operand to it.
    fn alignment(self) -> (u8, i128, i128) {
        let scale = self.left_scale.max(self.right_scale);
        (scale, power_of_ten(scale - self.left_scale), power_of_ten(scale - self.right_scale))
    }

    fn round(self, exact: i256, scale: u8) -> Result<i128> {
        let rounded = match scale - self.result.scale {
            0 => exact,
            dropped => divide_rounded(exact, wide_power_of_ten(dropped)),
        };
        self.fit(rounded.to_i128())
    }

    #[inline]
    fn fit(self, unscaled: Option<i128>) -> Result<i128> {
        let checked = unscaled.and_then(|unscaled| self.result.checked(unscaled));
        checked.ok_or_else(|| self.op.overflow(self.result.as_decimal_type()))
    }
}

/// A loop with no branch, for an operation that cannot overflow on operands of 64 bits. `None` if
/// some operand is larger.
fn if_all_small(batch: &Batch, compute: impl Fn(i64, i64) -> i128) -> Result<Option<ArrayRef>> {
    let operand = |position| {
        let values = i128::values(batch.argument_compact(position)?);
        values.ok_or_else(|| Error::internal("an operand is not a DECIMAL"))
    };
    // Zero while every high half is only the sign of its low half.
    let mut excess = 0;
    let mut one = |left: i128, right: i128| {
        let beyond = |value: i128| (value >> 64) as i64 ^ (value as i64 >> 63);
        excess |= beyond(left) | beyond(right);
        compute(left as i64, right as i64)
    };
    let values: Vec<i128> = match (operand(0)?, operand(1)?) {
        (&[left], right) => right.iter().map(|right| one(left, *right)).collect(),
        (left, &[right]) => left.iter().map(|left| one(*left, right)).collect(),
        (left, right) => left.iter().zip(right).map(|(left, right)| one(*left, *right)).collect(),
    };
    if excess != 0 || values.len() != batch.rows {
        return Ok(None);
    }
    let values = Decimal128Array::try_new(values.into(), batch.nulls())?;
    Ok(Some(Arc::new(values.with_data_type(batch.result.clone()))))
}

/// One machine multiplication, whose result always has 38 digits or fewer.
#[inline]
fn product(left: i64, right: i64) -> i128 {
    i128::from(left) * i128::from(right)
}

#[inline]
fn small_product(left: i128, right: i128) -> Option<i128> {
    Some(product(i64::try_from(left).ok()?, i64::try_from(right).ok()?))
}

/// A division of 128 bits is a call, and several times as slow.
#[inline]
fn quotient(dividend: i128, divisor: i128) -> i128 {
    let small = i64::try_from(dividend).ok().zip(i64::try_from(divisor).ok());
    let small = small.and_then(|(dividend, divisor)| dividend.checked_div(divisor));
    small.map_or_else(|| dividend / divisor, i128::from)
}

fn wide_product(left: i128, right: i128) -> i256 {
    i256::from_i128(left).wrapping_mul(i256::from_i128(right))
}

/// Up to 76.
fn wide_power_of_ten(exponent: u8) -> i256 {
    wide_product(power_of_ten(exponent / 2), power_of_ten(exponent - exponent / 2))
}
