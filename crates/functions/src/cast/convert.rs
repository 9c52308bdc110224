//! Converts an array of one type to another.
//!
//! Every conversion first makes NULL of what it cannot convert. Where that is to be an error, the
//! new NULLs then show which value to name.

use std::fmt::Write;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Decimal128Array, StringViewBuilder, new_null_array};
use arrow::datatypes::DataType;
use chrono::{Datelike, NaiveDateTime, Timelike};
use nerite_types::text::{ColumnText, value_text};
use nerite_types::{Error, ErrorKind, Result, SqlType, json};

use super::address::to_address;
use super::binary::binary_to_text;
use super::instant::{to_instant, to_local};
use super::json::{to_json, to_plain_text, without_json_nulls};
use super::parse_time::{parse_datetime, parse_time};
use super::{CastMode, limits_text, text_length};
use crate::calendar::{self, MICROS_PER_DAY, round_micros};
use crate::coerce::is_number;
use crate::exact::{Exact, narrow, power_of_ten, widen};
use crate::kernel::Batch;
use crate::{sketch, wide};

/// How much of a value an error shows.
const SHOWN_CHARACTERS_MAX: usize = 80;

pub(super) struct Conversion {
    pub mode: CastMode,
    /// Set when the value is being stored, where long text is an error instead of being cut.
    pub column: Option<Box<str>>,
}

impl Conversion {
    pub fn apply(&self, array: &ArrayRef, from: &SqlType, to: &SqlType) -> Result<ArrayRef> {
        if (from == to && !limits_text(to)) || (from.is_json() && to.is_json()) {
            return Ok(Arc::clone(array));
        }
        let array = &if from.is_json() { without_json_nulls(array)? } else { Arc::clone(array) };
        let converted = if *from == SqlType::Null {
            new_null_array(&to.to_arrow(), array.len())
        } else if to.is_nested() {
            self.to_nested(array, from, to)?
        } else if to.is_sketch() {
            sketch::convert_states(array, from, to, |values, from, to| {
                self.apply(values, from, to)
            })?
        } else if from.is_json() {
            self.to_flat(&to_plain_text(array, to)?, &SqlType::String, to)?
        } else {
            self.to_flat(array, from, to)?
        };
        if self.mode == CastMode::ErrorOnFailure
            && converted.logical_null_count() > array.logical_null_count()
            && let Some(row) =
                (0..array.len()).find(|row| converted.is_null(*row) && array.is_valid(*row))
        {
            let text = value_text(array, from, row)?.unwrap_or_default();
            let value = shown(&text);
            let kind = if from.is_numeric() && to.is_numeric() {
                ErrorKind::OutOfRange
            } else {
                ErrorKind::BadValue
            };
            let message = match &self.column {
                Some(column) => format!("cannot convert {value} to {to} for column `{column}`"),
                None => format!("cannot convert {value} to {to}"),
            };
            let reason = (from.is_text() && to.is_json())
                .then(|| json::compact(&text, &mut String::new()).err());
            return Err(reason
                .flatten()
                .into_iter()
                .fold(Error::new(kind, message), Error::with_hint));
        }
        Ok(converted)
    }

    /// To any type but a container.
    fn to_flat(&self, array: &ArrayRef, from: &SqlType, to: &SqlType) -> Result<ArrayRef> {
        if to.is_text() {
            self.fit_text(to_text(array, from)?, to)
        } else if to.is_json() {
            to_json(array, from)
        } else if to.is_address() {
            to_address(array, from, to)
        } else if let SqlType::Varbinary { length } = to {
            self.to_binary(array, *length as usize, to)
        } else {
            to_scalar_type(array, from, to)
        }
    }

    /// A column's length counts bytes; a cast's counts characters, as in Doris.
    fn fit_text(&self, array: ArrayRef, to: &SqlType) -> Result<ArrayRef> {
        let Some(length) = text_length(to) else { return Ok(array) };
        let texts = array.as_string_view();
        let mut lengths = texts.lengths().enumerate();
        let Some((row, bytes)) =
            lengths.find(|(row, bytes)| *bytes as usize > length && texts.is_valid(*row))
        else {
            return Ok(Arc::clone(&array));
        };
        if let Some(column) = &self.column {
            let value = shown(texts.value(row));
            let message =
                format!("{value} is too long for column `{column}`: {bytes} bytes in {to}");
            return Err(Error::new(ErrorKind::StringTooLong, message));
        }
        Batch::of_array(&array, DataType::Utf8View).map1::<&str, _>(|text| prefix(text, length))
    }
}

fn prefix(text: &str, characters: usize) -> &str {
    text.char_indices().nth(characters).map_or(text, |(end, _)| &text[..end])
}

pub(crate) fn shown(value: &str) -> String {
    let start = prefix(value, SHOWN_CHARACTERS_MAX);
    format!("'{start}{}'", if start.len() < value.len() { "..." } else { "" })
}

fn to_text(array: &ArrayRef, from: &SqlType) -> Result<ArrayRef> {
    if from.is_text() {
        return Ok(Arc::clone(array));
    }
    if from.is_binary() {
        return Ok(binary_to_text(array));
    }
    let column = ColumnText::new(array, from)?;
    let mut builder = StringViewBuilder::with_capacity(array.len());
    let mut bytes = Vec::new();
    for row in 0..array.len() {
        if column.is_null(row) {
            builder.append_null();
        } else {
            bytes.clear();
            column.write(row, &mut bytes);
            builder.try_append_value(std::str::from_utf8(&bytes).map_err(Error::internal)?)?;
        }
    }
    Ok(Arc::new(builder.finish()))
}

fn to_scalar_type(array: &ArrayRef, from: &SqlType, to: &SqlType) -> Result<ArrayRef> {
    if let SqlType::TimestampTz { precision, zone } = *from
        && !to.is_timestamptz()
    {
        return to_scalar_type(&to_local(array, zone)?, &SqlType::DateTime { precision }, to);
    }
    // A wide DECIMAL is converted through its digits.
    if from.is_wide_decimal() {
        return to_scalar_type(&to_text(array, from)?, &SqlType::String, to);
    }
    let batch = Batch::of_array(array, to.to_arrow());
    match (to, Exact::of(to)) {
        (SqlType::Boolean, _) if from.is_text() => batch.map1(parse_boolean),
        (SqlType::Boolean, _) => Batch::of_array(&to_double(array, from)?, DataType::Boolean)
            .map1(|value: f64| value != 0.0),
        (_, Some(target)) => narrow(to_exact(array, from, target)?, &batch.result),
        (SqlType::Decimal { precision, scale }, _) if from.is_text() || is_number(from) => {
            Batch::of_array(&to_text(array, from)?, batch.result)
                .map1(|text| wide::parse(text, *precision, *scale))
        }
        (SqlType::Decimal { .. }, _) => {
            to_scalar_type(&to_scalar_type(array, from, &SqlType::BigInt)?, &SqlType::BigInt, to)
        }
        (SqlType::Double, _) => to_double(array, from),
        (SqlType::Float, _) => {
            Batch::of_array(&to_double(array, from)?, DataType::Float32).map1(|value: f64| {
                Some(value as f32).filter(|narrow| narrow.is_finite() || !value.is_finite())
            })
        }
        // A number is read as its digits: 20310409 is a date.
        _ if from.is_numeric() => to_scalar_type(&to_text(array, from)?, &SqlType::String, to),
        (SqlType::Date, _) if from.is_text() => batch.map1(|text: &str| {
            Ok(parse_datetime(text)?.map(|parsed| parsed.micros.div_euclid(MICROS_PER_DAY) as i32))
        }),
        (SqlType::Date, _) => batch.map1(|micros: i64| micros.div_euclid(MICROS_PER_DAY) as i32),
        (SqlType::DateTime { precision }, _) => match from {
            SqlType::Date => batch.map1(|days: i32| i64::from(days).saturating_mul(MICROS_PER_DAY)),
            SqlType::DateTime { .. } => {
                batch.map1(|micros: i64| calendar::checked(round_micros(micros, *precision)))
            }
            _ => batch.map1(|text: &str| {
                let parsed = parse_datetime(text)?;
                Ok(parsed.and_then(|parsed| calendar::checked(parsed.rounded(*precision))))
            }),
        },
        (SqlType::TimestampTz { precision, zone }, _) => to_instant(array, from, *precision, *zone),
        (SqlType::Time { precision }, _) => match from {
            SqlType::DateTime { .. } => batch
                .map1(|micros: i64| round_micros(micros.rem_euclid(MICROS_PER_DAY), *precision)),
            SqlType::Time { .. } => batch.map1(|micros: i64| {
                micros.signum() * round_micros(micros.saturating_abs(), *precision)
            }),
            _ => batch.map1(|text: &str| match parse_time(text, *precision) {
                Some(micros) => Ok(Some(micros)),
                None => Ok(parse_datetime(text)?
                    .map(|parsed| parsed.rounded(*precision).rem_euclid(MICROS_PER_DAY))),
            }),
        },
        _ => Err(Error::internal(format_args!("no conversion from {from} to {to}"))),
    }
}

fn parse_boolean(text: &str) -> Option<bool> {
    let text = text.trim_ascii();
    let is_one_of = |words: [&str; 4]| words.iter().any(|word| text.eq_ignore_ascii_case(word));
    if is_one_of(["true", "t", "yes", "on"]) {
        Some(true)
    } else if is_one_of(["false", "f", "no", "off"]) {
        Some(false)
    } else {
        text.parse::<f64>().ok().filter(|value| value.is_finite()).map(|value| value != 0.0)
    }
}

/// The unscaled values, and their scale, of a type that is neither text nor a float. A date is its
/// digits, and a TIME its microseconds.
fn unscaled_values(array: &ArrayRef, from: &SqlType) -> Result<(Decimal128Array, u8)> {
    if let Some(source) = Exact::of(from) {
        return Ok((widen(array)?, source.scale));
    }
    let digits = |high: i64, middle: u32, low: u32| high * 10_000 + i64::from(middle * 100 + low);
    let date_digits = |at: NaiveDateTime| digits(at.year().into(), at.month(), at.day());
    let batch = Batch::of_array(array, DataType::Int64);
    let numbers = match from {
        SqlType::Date => batch.map1(date_digits),
        SqlType::DateTime { .. } => batch.map1(|at: NaiveDateTime| {
            digits(date_digits(at) * 100 + i64::from(at.hour()), at.minute(), at.second())
        }),
        _ => batch.map1(|micros: i64| micros),
    };
    Ok((widen(&numbers?)?, 0))
}

fn to_exact(array: &ArrayRef, from: &SqlType, target: Exact) -> Result<Decimal128Array> {
    let wide = DataType::Decimal128(SqlType::DECIMAL_PRECISION_MAX, 0);
    let batch = Batch::of_array(array, wide);
    // A float stands for its shortest digits, so 0.285 rounds up although it is stored lower.
    let mut digits = String::new();
    let mut from_digits = |value: &dyn std::fmt::LowerExp| {
        digits.clear();
        write!(digits, "{value:e}").ok()?;
        target.parse(&digits)
    };
    let values = match from {
        SqlType::Double if !target.rounds => batch.map1(|value: f64| truncate(value, target)),
        SqlType::Float if !target.rounds => batch.map1(|value: f32| truncate(value.into(), target)),
        SqlType::Double => batch.map1(|value: f64| from_digits(&value)),
        SqlType::Float => batch.map1(|value: f32| from_digits(&value)),
        _ if from.is_text() => batch.map1(|text: &str| target.parse(text)),
        _ => {
            let (values, scale) = unscaled_values(array, from)?;
            return Ok(values.unary_opt(|value| target.rescale(value, scale)));
        }
    };
    widen(&values?)
}

fn truncate(value: f64, target: Exact) -> Option<i128> {
    (value.abs() < i128::MAX as f64).then(|| target.checked(value as i128))?
}

fn to_double(array: &ArrayRef, from: &SqlType) -> Result<ArrayRef> {
    let batch = Batch::of_array(array, DataType::Float64);
    match from {
        SqlType::Double => Ok(Arc::clone(array)),
        SqlType::Float => batch.map1(|value: f32| f64::from(value)),
        _ if from.is_text() => batch.map1(|text: &str| text.trim_ascii().parse::<f64>().ok()),
        _ => {
            let (values, scale) = unscaled_values(array, from)?;
            let values: ArrayRef = Arc::new(values);
            Batch::of_array(&values, DataType::Float64).map1(|value| nearest_double(value, scale))
        }
    }
}

fn nearest_double(unscaled: i128, scale: u8) -> f64 {
    // When both operands are exact as doubles, one division rounds correctly.
    if unscaled.unsigned_abs() <= 1 << f64::MANTISSA_DIGITS && scale <= 18 {
        return unscaled as i64 as f64 / power_of_ten(scale) as i64 as f64;
    }
    format!("{unscaled}e-{scale}").parse().unwrap_or(f64::NAN)
}
