//! A row of a prepared statement's result: numbers and times in binary, all else as text.

use arrow::array::{Array, ArrowPrimitiveType, AsArray};
use arrow::datatypes::{
    Date32Type, DurationMicrosecondType, Float32Type, Float64Type, Int8Type, Int16Type, Int32Type,
    Int64Type, TimestampMicrosecondType, ToByteSlice,
};
use bytes::BufMut;
use chrono::{Datelike, NaiveDate};
use nerite_types::text::ColumnText;
use nerite_types::{MICROS_PER_DAY, SqlType};

use crate::reply::write_text;

const MICROS_PER_SECOND: u64 = 1_000_000;
/// The first two bits of a row's map of NULLs are unused.
const NULL_BITS_SKIPPED: usize = 2;

type WriteValue<'a> = Box<dyn Fn(usize, &mut Vec<u8>) + Send + Sync + 'a>;

/// `None` for a type that is sent as text. `array` has the Arrow type of `ty`.
pub(crate) fn binary_form<'a>(array: &'a dyn Array, ty: &SqlType) -> Option<WriteValue<'a>> {
    Some(match ty {
        SqlType::Boolean => {
            let values = array.as_boolean_opt()?;
            Box::new(move |row, out| out.put_u8(values.value(row).into()))
        }
        SqlType::TinyInt => number::<Int8Type>(array)?,
        SqlType::SmallInt => number::<Int16Type>(array)?,
        SqlType::Int => number::<Int32Type>(array)?,
        SqlType::BigInt => number::<Int64Type>(array)?,
        SqlType::Float => number::<Float32Type>(array)?,
        SqlType::Double => number::<Float64Type>(array)?,
        SqlType::Date => each::<Date32Type>(array, |days, out| {
            out.put_u8(4);
            write_day(out, days);
        })?,
        SqlType::DateTime { .. } => each::<TimestampMicrosecondType>(array, |micros, out| {
            out.put_u8(11);
            write_day(out, micros.div_euclid(MICROS_PER_DAY) as i32);
            write_clock(out, micros.rem_euclid(MICROS_PER_DAY).unsigned_abs());
        })?,
        SqlType::Time { .. } => each::<DurationMicrosecondType>(array, |micros, out| {
            out.put_slice(&[12, (micros < 0).into()]);
            out.put_u32_le((micros / MICROS_PER_DAY).unsigned_abs() as u32);
            write_clock(out, (micros % MICROS_PER_DAY).unsigned_abs());
        })?,
        _ => return None,
    })
}

pub(crate) fn write_row(
    out: &mut Vec<u8>,
    texts: &[ColumnText<'_>],
    binary: &[Option<WriteValue<'_>>],
    row: usize,
) {
    out.put_u8(0);
    let nulls_at = out.len();
    out.put_bytes(0, (texts.len() + NULL_BITS_SKIPPED).div_ceil(8));
    for (bit, (text, binary)) in (NULL_BITS_SKIPPED..).zip(texts.iter().zip(binary)) {
        match binary {
            _ if text.is_null(row) => out[nulls_at + bit / 8] |= 1 << (bit % 8),
            Some(write) => write(row, out),
            None => write_text(out, text, row),
        }
    }
}

fn number<T: ArrowPrimitiveType>(array: &dyn Array) -> Option<WriteValue<'_>> {
    const { assert!(cfg!(target_endian = "little")) };
    each::<T>(array, |value, out| out.put_slice(value.to_byte_slice()))
}

fn each<'a, T: ArrowPrimitiveType>(
    array: &'a dyn Array,
    write: impl Fn(T::Native, &mut Vec<u8>) + Send + Sync + 'a,
) -> Option<WriteValue<'a>> {
    let values = array.as_primitive_opt::<T>()?.values();
    Some(Box::new(move |row, out| write(values[row], out)))
}

/// A day that the protocol cannot hold is sent as MySQL's zero date.
fn write_day(out: &mut Vec<u8>, days_since_epoch: i32) {
    let parts = NaiveDate::from_epoch_days(days_since_epoch)
        .and_then(|day| Some((u16::try_from(day.year()).ok()?, day.month(), day.day())));
    let (year, month, day) = parts.unwrap_or_default();
    out.put_u16_le(year);
    out.put_slice(&[month as u8, day as u8]);
}

fn write_clock(out: &mut Vec<u8>, micros_of_day: u64) {
    let seconds = micros_of_day / MICROS_PER_SECOND;
    out.put_slice(&[seconds / 3600, seconds / 60 % 60, seconds % 60].map(|part| part as u8));
    out.put_u32_le((micros_of_day % MICROS_PER_SECOND) as u32);
}
