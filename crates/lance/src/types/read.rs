//! Lance's arrays to ours. Arrow's types hold values that SQL's do not, so ranges are checked.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, Float32Array, Int64Array, ListArray, MapArray, RecordBatch,
    RecordBatchOptions, StringViewBuilder, StructArray,
};
use arrow::compute::{CastOptions, cast, cast_with_options, max, min};
use arrow::datatypes::{
    DataType, Date32Type, Decimal128Type, Decimal256Type, Int64Type, SchemaRef, TimeUnit,
    TimestampMicrosecondType,
};
use half::bf16;
use lance_arrow::json::decode_json;
use nerite_types::{Column, Error, ErrorKind, MICROS_PER_DAY, Result, SqlType, VALID_DAYS, json};

use super::containers::Lists;
use super::{in_column, in_unit, out_of_range};

const MILLIS_PER_DAY: i64 = MICROS_PER_DAY / 1000;

/// Picks `columns` from the batch by name. `schema` is theirs.
pub(crate) fn read_batch(
    batch: &RecordBatch,
    columns: &[Column],
    schema: &SchemaRef,
) -> Result<RecordBatch> {
    let arrays = columns.iter().map(|column| match batch.column_by_name(&column.name) {
        Some(array) => read_array(array, column),
        None => Err(Error::internal(format_args!("Lance gave no column `{}`", column.name))),
    });
    let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    let arrays = arrays.collect::<Result<_>>()?;
    Ok(RecordBatch::try_new_with_options(Arc::clone(schema), arrays, &options)?)
}

pub(crate) fn read_array(array: &ArrayRef, column: &Column) -> Result<ArrayRef> {
    read(array, &column.ty).map_err(|error| in_column("read", &column.name, &error))
}

fn read(array: &ArrayRef, ty: &SqlType) -> Result<ArrayRef> {
    let target = ty.to_arrow();
    Ok(match (array.data_type(), ty, &target) {
        (_, SqlType::Array(element), DataType::List(field)) => {
            let mut lists = Lists::of(array)?;
            // What lies under a NULL row means nothing, so it must not fail a check.
            if element.contains(is_checked) {
                lists = lists.with_null_rows_of(0)?;
            }
            let (offsets, elements) = (lists.offsets()?, read(&lists.members, element)?);
            Arc::new(ListArray::try_new(Arc::clone(field), offsets, elements, lists.nulls)?)
        }
        (_, SqlType::Map { key, value }, DataType::Map(field, _)) => {
            let maps = Lists::of(array)?.with_null_rows_of(0)?;
            let entries = read_fields(&maps.members, [&**key, value], field.data_type())?;
            let offsets = maps.offsets()?;
            Arc::new(MapArray::try_new(Arc::clone(field), offsets, entries, maps.nulls, false)?)
        }
        (_, SqlType::Struct(fields), _) => {
            Arc::new(read_fields(array, fields.iter().map(|field| &field.ty), &target)?)
        }
        (_, SqlType::Json, _) => read_json(array)?,
        (DataType::FixedSizeBinary(2), SqlType::Float, _) => {
            let halves = array.as_fixed_size_binary();
            let (pairs, _) = halves.value_data().as_chunks();
            let values =
                pairs.iter().take(halves.len()).map(|pair| bf16::from_le_bytes(*pair).to_f32());
            Arc::new(Float32Array::new(values.collect(), halves.nulls().cloned()))
        }
        (DataType::Date32, ..) => {
            let days = array.as_primitive::<Date32Type>();
            min(days).into_iter().chain(max(days)).try_for_each(|days| check_days(days.into()))?;
            Arc::clone(array)
        }
        (DataType::Date64, ..) => {
            Arc::new(counts(array)?.try_unary::<_, Date32Type, _>(|millis| {
                if millis % MILLIS_PER_DAY != 0 {
                    return Err(Error::new(ErrorKind::BadValue, "a date is not a whole day"));
                }
                check_days(millis / MILLIS_PER_DAY).map(|()| (millis / MILLIS_PER_DAY) as i32)
            })?)
        }
        (DataType::Timestamp(unit, _), ..) => {
            let micros = micros(array, *unit)?;
            let mut extremes = min(&micros).into_iter().chain(max(&micros));
            extremes.try_for_each(|micros| check_days(micros.div_euclid(MICROS_PER_DAY)))?;
            Arc::new(micros.reinterpret_cast::<TimestampMicrosecondType>().with_data_type(target))
        }
        (DataType::Time32(unit) | DataType::Time64(unit), ..) => {
            let micros = micros(array, *unit)?;
            let mut extremes = min(&micros).into_iter().chain(max(&micros));
            if extremes.any(|micros| !(0..=MICROS_PER_DAY).contains(&micros)) {
                return Err(out_of_range("a time is outside the day"));
            }
            cast(&micros, &target)?
        }
        (stored, SqlType::Decimal { precision, .. }, _) => {
            let fits = match stored {
                DataType::Decimal128(..) => {
                    array.as_primitive::<Decimal128Type>().validate_decimal_precision(*precision)
                }
                _ => array.as_primitive::<Decimal256Type>().validate_decimal_precision(*precision),
            };
            fits.map_err(|_| out_of_range(format!("a value has too many digits for {ty}")))?;
            cast(array, &target)?
        }
        _ => cast_with_options(array, &target, &CastOptions { safe: false, ..Default::default() })?,
    })
}

/// Whether reading a value of this type can fail.
fn is_checked(ty: &SqlType) -> bool {
    matches!(ty, SqlType::Decimal { .. } | SqlType::Time { .. } | SqlType::Json)
        || ty.is_date_or_datetime()
        || ty.is_timestamptz()
}

fn read_fields<'a>(
    array: &dyn Array,
    types: impl IntoIterator<Item = &'a SqlType>,
    target: &DataType,
) -> Result<StructArray> {
    let (Some(structs), DataType::Struct(fields)) = (array.as_struct_opt(), target) else {
        return Err(Error::internal(format_args!("{} is not a struct", array.data_type())));
    };
    let members = structs.flatten().1;
    let members = members.iter().zip(types).map(|(member, ty)| read(member, ty));
    let members = members.collect::<Result<_>>()?;
    Ok(StructArray::try_new(fields.clone(), members, structs.nulls().cloned())?)
}

/// From Lance's binary form, or from text.
fn read_json(array: &ArrayRef) -> Result<ArrayRef> {
    let mut builder = StringViewBuilder::with_capacity(array.len());
    let mut compact = String::new();
    let mut append = |text: Option<&str>| -> Result<()> {
        let Some(text) = text else {
            builder.append_null();
            return Ok(());
        };
        json::compact(text, &mut compact).map_err(|reason| {
            Error::new(ErrorKind::BadValue, format!("a value is not JSON: {reason}"))
        })?;
        Ok(builder.try_append_value(&compact)?)
    };
    if let Some(values) = array.as_binary_opt::<i64>() {
        values.iter().try_for_each(|value| append(value.map(decode_json).as_deref()))?;
    } else {
        cast(array, &DataType::Utf8View)?.as_string_view().iter().try_for_each(append)?;
    }
    Ok(Arc::new(builder.finish()))
}

/// The stored integers of a date or a time.
fn counts(array: &dyn Array) -> Result<Int64Array> {
    let counts = match array.data_type() {
        DataType::Time32(_) => cast(&cast(array, &DataType::Int32)?, &DataType::Int64)?,
        _ => cast(array, &DataType::Int64)?,
    };
    Ok(counts.as_primitive::<Int64Type>().clone())
}

fn micros(array: &dyn Array, unit: TimeUnit) -> Result<Int64Array> {
    let counts = counts(array)?;
    if unit == TimeUnit::Microsecond {
        return Ok(counts);
    }
    // A count that overflows is far outside every range that is checked next.
    Ok(counts.unary(|count| in_unit(count, unit, TimeUnit::Microsecond).unwrap_or(i64::MAX)))
}

fn check_days(days: i64) -> Result<()> {
    if VALID_DAYS.contains(&days) {
        return Ok(());
    }
    Err(out_of_range("a date is outside the years 0000 to 9999"))
}
