//! Columns whose values are whole numbers of 64 bits at most: integers, dates and times.

use arrow::array::{Array, ArrowPrimitiveType, AsArray};
use arrow::datatypes::{
    DataType, Date32Type, Int8Type, Int16Type, Int32Type, Int64Type, TimeUnit,
    TimestampMicrosecondType,
};

/// The slot of a NULL holds any value.
#[derive(Clone, Copy)]
pub(crate) enum Integers<'a> {
    Of8(&'a [i8]),
    Of16(&'a [i16]),
    Of32(&'a [i32]),
    Of64(&'a [i64]),
}

/// Compiles `$body` once for each width, with `$values` a slice of that width.
macro_rules! with_integers {
    ($integers:expr, $values:ident => $body:expr) => {
        match $integers {
            $crate::integers::Integers::Of8($values) => $body,
            $crate::integers::Integers::Of16($values) => $body,
            $crate::integers::Integers::Of32($values) => $body,
            $crate::integers::Integers::Of64($values) => $body,
        }
    };
}
pub(crate) use with_integers;

impl<'a> Integers<'a> {
    pub(crate) fn can_hold(ty: &DataType) -> bool {
        ty.is_signed_integer()
            || matches!(ty, DataType::Date32 | DataType::Timestamp(TimeUnit::Microsecond, _))
    }

    pub(crate) fn of(array: &'a dyn Array) -> Option<Self> {
        fn values<T: ArrowPrimitiveType>(array: &dyn Array) -> Option<&[T::Native]> {
            Some(array.as_primitive_opt::<T>()?.values())
        }
        match array.data_type() {
            DataType::Int8 => values::<Int8Type>(array).map(Self::Of8),
            DataType::Int16 => values::<Int16Type>(array).map(Self::Of16),
            DataType::Int32 => values::<Int32Type>(array).map(Self::Of32),
            DataType::Date32 => values::<Date32Type>(array).map(Self::Of32),
            DataType::Int64 => values::<Int64Type>(array).map(Self::Of64),
            _ => values::<TimestampMicrosecondType>(array).map(Self::Of64),
        }
    }
}

/// The values from `least` to `least + width`, both included.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Span {
    pub(crate) least: i64,
    pub(crate) width: u64,
}

impl Span {
    /// `None` if the array is of another type, or has no value.
    pub(crate) fn of(array: &dyn Array) -> Option<Self> {
        fn ends<T: Copy + Ord + Into<i64>>(mut values: impl Iterator<Item = T>) -> Option<Span> {
            let first = values.next()?;
            let (least, greatest) = values.fold((first, first), |(least, greatest), value| {
                (least.min(value), greatest.max(value))
            });
            Some(Span { least: least.into(), width: greatest.into().abs_diff(least.into()) })
        }
        with_integers!(Integers::of(array)?, values => match array.nulls() {
            Some(nulls) => ends(nulls.valid_indices().map(|row| values[row])),
            None => ends(values.iter().copied()),
        })
    }

    /// More than `width` for a value outside the span.
    #[inline]
    pub(crate) fn offset(self, value: impl Into<i64>) -> u64 {
        value.into().wrapping_sub(self.least).cast_unsigned()
    }
}

/// Spreads a code over all 64 bits. The high ones are the best mixed.
///
/// A table that probes its next slots needs two rounds. After one, keys with regular gaps, such as
/// the first 8 of every 32, fall in long crowded stretches.
#[inline]
pub(crate) fn scramble(code: u64) -> u64 {
    const GOLDEN_RATIO: u64 = 0x9E37_79B9_7F4A_7C15;
    (code ^ code >> 32).wrapping_mul(GOLDEN_RATIO)
}
