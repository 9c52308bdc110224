//! The Rust values that a kernel's closure may take and return, and the arrays that carry them.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayData, ArrayRef, AsArray, BinaryViewArray, BinaryViewBuilder, BooleanBuilder,
    NullBufferBuilder, StringViewArray, StringViewBuilder, make_array,
};
use arrow::buffer::{BooleanBuffer, Buffer};
use arrow::datatypes::{
    DataType, Date32Type, Decimal128Type, Decimal256Type, DurationMicrosecondType, Float32Type,
    Float64Type, Int8Type, Int16Type, Int32Type, Int64Type, TimestampMicrosecondType, i256,
};
use chrono::{DateTime, NaiveDate, NaiveDateTime};
use nerite_types::Result;

use crate::calendar::{self, MICROS_PER_DAY};

pub(crate) trait Input<'a>: Sized {
    type Values: Copy;
    /// `None` if the array holds something else.
    fn values(array: &'a dyn Array) -> Option<Self::Values>;
    fn get(values: Self::Values, row: usize) -> Self;
}

pub(crate) trait Output: Sized {
    type Builder;
    fn builder(rows: usize) -> Self::Builder;
    fn push_to(self, builder: &mut Self::Builder) -> Result<()>;
    fn push_null(builder: &mut Self::Builder);
    fn finish(builder: Self::Builder, result: &DataType) -> Result<ArrayRef>;
}

macro_rules! number {
    ($native:ty: $($arrow:ty),+) => {
        impl<'a> Input<'a> for $native {
            type Values = &'a [$native];

            fn values(array: &'a dyn Array) -> Option<Self::Values> {
                $(if let Some(array) = array.as_primitive_opt::<$arrow>() {
                    return Some(array.values());
                })+
                None
            }

            #[inline]
            fn get(values: Self::Values, row: usize) -> Self {
                values[row]
            }
        }

        impl Output for $native {
            type Builder = (Vec<$native>, NullBufferBuilder);

            fn builder(rows: usize) -> Self::Builder {
                (Vec::with_capacity(rows), NullBufferBuilder::new(rows))
            }

            #[inline]
            fn push_to(self, (values, nulls): &mut Self::Builder) -> Result<()> {
                values.push(self);
                nulls.append_non_null();
                Ok(())
            }

            fn push_null((values, nulls): &mut Self::Builder) {
                values.push(Self::default());
                nulls.append_null();
            }

            fn finish((values, mut nulls): Self::Builder, result: &DataType) -> Result<ArrayRef> {
                let data = ArrayData::builder(result.clone()).len(values.len());
                let data = data.add_buffer(Buffer::from_vec(values)).nulls(nulls.finish());
                Ok(make_array(data.build()?))
            }
        }
    };
}

number!(i8: Int8Type);
number!(i16: Int16Type);
number!(i32: Int32Type, Date32Type);
number!(i64: Int64Type, TimestampMicrosecondType, DurationMicrosecondType);
number!(i128: Decimal128Type);
number!(i256: Decimal256Type);
number!(f32: Float32Type);
number!(f64: Float64Type);

impl<'a> Input<'a> for bool {
    type Values = &'a BooleanBuffer;

    fn values(array: &'a dyn Array) -> Option<Self::Values> {
        Some(array.as_boolean_opt()?.values())
    }

    fn get(values: Self::Values, row: usize) -> Self {
        values.value(row)
    }
}

impl Output for bool {
    type Builder = BooleanBuilder;

    fn builder(rows: usize) -> Self::Builder {
        BooleanBuilder::with_capacity(rows)
    }

    #[inline]
    fn push_to(self, builder: &mut Self::Builder) -> Result<()> {
        builder.append_value(self);
        Ok(())
    }

    fn push_null(builder: &mut Self::Builder) {
        builder.append_null();
    }

    fn finish(mut builder: Self::Builder, _: &DataType) -> Result<ArrayRef> {
        Ok(Arc::new(builder.finish()))
    }
}

impl<'a> Input<'a> for &'a str {
    type Values = &'a StringViewArray;

    fn values(array: &'a dyn Array) -> Option<Self::Values> {
        array.as_string_view_opt()
    }

    #[inline]
    fn get(values: Self::Values, row: usize) -> Self {
        values.value(row)
    }
}

impl<'a> Input<'a> for &'a [u8] {
    type Values = &'a BinaryViewArray;

    fn values(array: &'a dyn Array) -> Option<Self::Values> {
        array.as_binary_view_opt()
    }

    #[inline]
    fn get(values: Self::Values, row: usize) -> Self {
        values.value(row)
    }
}

/// The builder goes with the count of the bytes in it.
macro_rules! view {
    ($builder:ty: $value:ty) => {
        impl Output for $value {
            type Builder = ($builder, usize);

            fn builder(rows: usize) -> Self::Builder {
                (<$builder>::with_capacity(rows), 0)
            }

            #[inline]
            fn push_to(self, (builder, bytes): &mut Self::Builder) -> Result<()> {
                *bytes += self.len();
                super::check_memory(*bytes)?;
                Ok(builder.try_append_value(self)?)
            }

            fn push_null((builder, _): &mut Self::Builder) {
                builder.append_null();
            }

            fn finish((mut builder, _): Self::Builder, _: &DataType) -> Result<ArrayRef> {
                Ok(Arc::new(builder.finish()))
            }
        }
    };
}

view!(StringViewBuilder: &str);
view!(StringViewBuilder: String);
view!(StringViewBuilder: Cow<'_, str>);
view!(BinaryViewBuilder: &[u8]);
view!(BinaryViewBuilder: Vec<u8>);

#[derive(Clone, Copy)]
pub(crate) enum Moments<'a> {
    Days(&'a [i32]),
    Micros(&'a [i64]),
}

/// A DATETIME, or a DATE at midnight.
impl<'a> Input<'a> for NaiveDateTime {
    type Values = Moments<'a>;

    fn values(array: &'a dyn Array) -> Option<Self::Values> {
        i32::values(array).map(Moments::Days).or_else(|| i64::values(array).map(Moments::Micros))
    }

    #[inline]
    fn get(values: Self::Values, row: usize) -> Self {
        // Casts keep dates within years that chrono far exceeds, so the default is never seen.
        match values {
            Moments::Days(days) => NaiveDate::from_epoch_days(days[row]).unwrap_or_default().into(),
            Moments::Micros(micros) => {
                DateTime::from_timestamp_micros(micros[row]).unwrap_or_default().naive_utc()
            }
        }
    }
}

/// A DATETIME or a DATE, as the result's type asks. One outside the valid years is an error.
impl Output for NaiveDateTime {
    type Builder = <i64 as Output>::Builder;

    fn builder(rows: usize) -> Self::Builder {
        i64::builder(rows)
    }

    #[inline]
    fn push_to(self, builder: &mut Self::Builder) -> Result<()> {
        calendar::checked(calendar::to_micros(self))
            .ok_or_else(calendar::out_of_range)?
            .push_to(builder)
    }

    fn push_null(builder: &mut Self::Builder) {
        i64::push_null(builder);
    }

    fn finish((micros, nulls): Self::Builder, result: &DataType) -> Result<ArrayRef> {
        if *result != DataType::Date32 {
            return i64::finish((micros, nulls), result);
        }
        let days = micros.iter().map(|micros| micros.div_euclid(MICROS_PER_DAY) as i32);
        i32::finish((days.collect(), nulls), result)
    }
}

/// `None` is NULL.
impl<T: Output> Output for Option<T> {
    type Builder = T::Builder;

    fn builder(rows: usize) -> Self::Builder {
        T::builder(rows)
    }

    #[inline]
    fn push_to(self, builder: &mut Self::Builder) -> Result<()> {
        match self {
            Some(value) => value.push_to(builder)?,
            None => T::push_null(builder),
        }
        Ok(())
    }

    fn push_null(builder: &mut Self::Builder) {
        T::push_null(builder);
    }

    fn finish(builder: Self::Builder, result: &DataType) -> Result<ArrayRef> {
        T::finish(builder, result)
    }
}

/// An error fails the statement.
impl<T: Output> Output for Result<T> {
    type Builder = T::Builder;

    fn builder(rows: usize) -> Self::Builder {
        T::builder(rows)
    }

    #[inline]
    fn push_to(self, builder: &mut Self::Builder) -> Result<()> {
        self?.push_to(builder)
    }

    fn push_null(builder: &mut Self::Builder) {
        T::push_null(builder);
    }

    fn finish(builder: Self::Builder, result: &DataType) -> Result<ArrayRef> {
        T::finish(builder, result)
    }
}
