//! From the Arrow types that files hold to SQL types, and their values likewise.

use arrow::array::{Array, ArrayRef, AsArray, PrimitiveArray};
use arrow::compute::{CastOptions, cast_with_options, max, min};
use arrow::datatypes::{
    ArrowPrimitiveType, DataType, Date32Type, Decimal128Type, FieldRef, TimeUnit,
    TimestampMicrosecondType,
};
use nerite_types::{Error, MICROS_PER_DAY, Result, SqlType, StructField, VALID_DAYS};

/// As deep as a type in a statement may nest.
const NESTING_MAX: usize = 16;

/// `None` if no SQL type holds every value. `depth` counts the types around this one.
pub(super) fn sql_type(data_type: &DataType, depth: usize) -> Option<SqlType> {
    if depth > NESTING_MAX {
        return None;
    }
    let inner = |field: &FieldRef| sql_type(field.data_type(), depth + 1);
    Some(match data_type {
        DataType::Null => SqlType::Null,
        DataType::Boolean => SqlType::Boolean,
        DataType::Int8 => SqlType::TinyInt,
        DataType::Int16 | DataType::UInt8 => SqlType::SmallInt,
        DataType::Int32 | DataType::UInt16 => SqlType::Int,
        DataType::Int64 | DataType::UInt32 => SqlType::BigInt,
        DataType::UInt64 => SqlType::LargeInt,
        DataType::Float16 | DataType::Float32 => SqlType::Float,
        DataType::Float64 => SqlType::Double,
        DataType::Decimal32(precision, scale)
        | DataType::Decimal64(precision, scale)
        | DataType::Decimal128(precision, scale)
        | DataType::Decimal256(precision, scale)
            if *precision <= SqlType::DECIMAL_PRECISION_MAX =>
        {
            SqlType::Decimal { precision: *precision, scale: u8::try_from(*scale).ok()? }
        }
        DataType::Date32 | DataType::Date64 => SqlType::Date,
        DataType::Timestamp(TimeUnit::Second, _) => SqlType::DateTime { precision: 0 },
        DataType::Timestamp(TimeUnit::Millisecond, _) => SqlType::DateTime { precision: 3 },
        DataType::Timestamp(..) => SqlType::DateTime { precision: SqlType::FRACTION_DIGITS_MAX },
        DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View => SqlType::String,
        // Older writers leave text unmarked. Bytes that are not UTF-8 fail when they are read.
        DataType::Binary | DataType::LargeBinary | DataType::BinaryView => SqlType::String,
        // No column can have the type TIME.
        DataType::Time32(_) | DataType::Time64(_) => SqlType::String,
        DataType::Dictionary(_, values) => sql_type(values, depth)?,
        DataType::List(element)
        | DataType::LargeList(element)
        | DataType::FixedSizeList(element, _) => SqlType::Array(Box::new(inner(element)?)),
        DataType::Map(entries, _) => {
            let DataType::Struct(entry) = entries.data_type() else { return None };
            let [key, value] = &entry[..] else { return None };
            SqlType::Map { key: Box::new(inner(key)?), value: Box::new(inner(value)?) }
        }
        DataType::Struct(fields) => SqlType::Struct(
            fields
                .iter()
                .map(|field| Some(StructField { name: field.name().clone(), ty: inner(field)? }))
                .collect::<Option<_>>()?,
        ),
        _ => return None,
    })
}

/// Gives decoded values the Arrow type of `ty`. An instant becomes its time in UTC.
pub(super) fn conform(decoded: &ArrayRef, ty: &SqlType) -> Result<ArrayRef> {
    let strict = CastOptions { safe: false, ..CastOptions::default() };
    let array = cast_with_options(decoded, &ty.to_arrow(), &strict)?;
    check_range(&array, ty)?;
    Ok(array)
}

/// Arrow's types hold values that SQL's do not.
fn check_range(array: &dyn Array, ty: &SqlType) -> Result<()> {
    match ty {
        SqlType::Date => check_days(array.as_primitive::<Date32Type>(), 1),
        SqlType::DateTime { .. } => {
            check_days(array.as_primitive::<TimestampMicrosecondType>(), MICROS_PER_DAY)
        }
        SqlType::Decimal { precision, .. } => {
            Ok(array.as_primitive::<Decimal128Type>().validate_decimal_precision(*precision)?)
        }
        SqlType::Array(element) => check_range(array.as_list::<i32>().values(), element),
        SqlType::Map { key, value } => {
            check_range(array.as_map().keys(), key)?;
            check_range(array.as_map().values(), value)
        }
        SqlType::Struct(fields) => {
            let children = array.as_struct().columns();
            children.iter().zip(fields).try_for_each(|(child, field)| check_range(child, &field.ty))
        }
        _ => Ok(()),
    }
}

fn check_days<T>(array: &PrimitiveArray<T>, units_per_day: i64) -> Result<()>
where
    T: ArrowPrimitiveType<Native: Into<i64>>,
{
    let mut extremes = min(array).into_iter().chain(max(array));
    if extremes.all(|value| VALID_DAYS.contains(&value.into().div_euclid(units_per_day))) {
        Ok(())
    } else {
        Err(Error::invalid("a date is outside the years 0 to 9999"))
    }
}
