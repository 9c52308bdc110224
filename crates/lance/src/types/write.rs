//! Our arrays to the types of a dataset, which may be narrower.

use std::sync::{Arc, LazyLock};

use arrow::array::{
    Array, ArrayRef, AsArray, FixedSizeBinaryArray, FixedSizeListArray, GenericListArray,
    Int64Array, LargeBinaryArray, MapArray, OffsetSizeTrait, RecordBatch, StructArray,
    new_null_array,
};
use arrow::compute::cast;
use arrow::datatypes::{
    DataType, Field, FieldRef, Float16Type, Float32Type, Int64Type, SchemaRef, TimeUnit,
};
use arrow::util::display::array_value_to_string;
use half::{bf16, f16};
use lance_arrow::bfloat16::is_bfloat16_field;
use lance_arrow::json::{encode_json, is_json_field};
use nerite_types::{Error, ErrorKind, MICROS_PER_DAY, Result};
use regex::Regex;

use super::containers::Lists;
use super::{in_column, in_unit, out_of_range};

/// The batch has a column for each field of `schema`, in order, of the field's SQL type or of the
/// type from which the field was made.
pub(crate) fn write_batch(batch: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
    let arrays = batch.columns().iter().zip(schema.fields()).map(|(array, field)| {
        if !field.is_nullable() && array.logical_null_count() > 0 {
            let message = format!("cannot store NULL in NOT NULL column `{}`", field.name());
            return Err(Error::new(ErrorKind::NullInNotNull, message));
        }
        write(array, field).map_err(|error| in_column("write", field.name(), &error))
    });
    Ok(RecordBatch::try_new(Arc::clone(schema), arrays.collect::<Result<_>>()?)?)
}

fn write(array: &ArrayRef, field: &Field) -> Result<ArrayRef> {
    let target = field.data_type();
    if array.data_type().is_null() {
        return Ok(new_null_array(target, array.len()));
    }
    Ok(match target {
        DataType::List(element) => write_lists::<i32>(array, element)?,
        DataType::LargeList(element) => write_lists::<i64>(array, element)?,
        DataType::FixedSizeList(element, dimension) => write_vectors(array, element, *dimension)?,
        DataType::Map(entry, is_sorted) => {
            let maps = Lists::of(array)?.with_null_rows_of(0)?;
            let (offsets, entries) = (maps.offsets()?, write(&maps.members, entry)?);
            let entries = entries.as_struct().clone();
            Arc::new(MapArray::try_new(
                Arc::clone(entry),
                offsets,
                entries,
                maps.nulls,
                *is_sorted,
            )?)
        }
        DataType::Struct(fields) => {
            let members = array.as_struct().flatten().1;
            let members = members.iter().zip(fields).map(|(member, field)| {
                check_nulls(member, field, array.null_count())?;
                write(member, field)
            });
            let members = members.collect::<Result<_>>()?;
            Arc::new(StructArray::try_new(fields.clone(), members, array.nulls().cloned())?)
        }
        _ if is_json_field(field) => {
            array.as_string_view().iter().flatten().try_for_each(check_json_numbers)?;
            let values =
                array.as_string_view().iter().map(|text| text.map(encode_json).transpose());
            Arc::new(values.collect::<Result<LargeBinaryArray, _>>().map_err(|cause| {
                Error::new(ErrorKind::BadValue, format!("Lance does not take the JSON: {cause}"))
            })?)
        }
        _ if is_bfloat16_field(field) => {
            let floats = array.as_primitive::<Float32Type>();
            check_floats(
                floats.iter().flatten(),
                |value| bf16::from_f32(value).to_f32(),
                "bfloat16",
            )?;
            let halves = floats.iter().map(|value| Some(bf16::from_f32(value?).to_le_bytes()));
            Arc::new(FixedSizeBinaryArray::try_from_sparse_iter_with_size(halves, 2)?)
        }
        DataType::Float16 => {
            let floats = array.as_primitive::<Float32Type>();
            check_floats(
                floats.iter().flatten(),
                |value| f16::from_f32(value).to_f32(),
                "Float16",
            )?;
            Arc::new(floats.unary::<_, Float16Type>(f16::from_f32))
        }
        DataType::FixedSizeBinary(size) => {
            let values = array.as_binary_view();
            if let Some(bytes) = values.iter().flatten().find(|bytes| bytes.len() != *size as usize)
            {
                let message =
                    format!("a value has {} bytes, but needs exactly {size}", bytes.len());
                return Err(Error::new(ErrorKind::BadValue, message));
            }
            Arc::new(FixedSizeBinaryArray::try_from_sparse_iter_with_size(values.iter(), *size)?)
        }
        DataType::Timestamp(unit, _) => {
            let reason = "nanoseconds reach only from 1677-09-21 to 2262-04-11";
            let counts = cast(array, &DataType::Int64)?;
            let counts =
                counts.as_primitive::<Int64Type>().try_unary::<_, Int64Type, _>(|micros| {
                    in_unit(micros, TimeUnit::Microsecond, *unit)
                        .ok_or_else(|| out_of_range(reason))
                })?;
            cast(&counts, target)?
        }
        DataType::Time32(unit) => {
            cast(&cast(&times_of_day(array, *unit)?, &DataType::Int32)?, target)?
        }
        DataType::Time64(unit) => cast(&times_of_day(array, *unit)?, target)?,
        _ => narrowed(array, target)?,
    })
}

fn write_lists<O: OffsetSizeTrait>(array: &dyn Array, element: &FieldRef) -> Result<ArrayRef> {
    let lists = Lists::of(array)?.with_null_rows_of(0)?;
    check_nulls(&lists.members, element, 0)?;
    let (offsets, elements) = (lists.offsets::<O>()?, write(&lists.members, element)?);
    Ok(Arc::new(GenericListArray::try_new(Arc::clone(element), offsets, elements, lists.nulls)?))
}

fn write_vectors(array: &dyn Array, element: &FieldRef, dimension: i32) -> Result<ArrayRef> {
    let (lists, size) = (Lists::of(array)?, dimension as usize);
    if let Some(length) = lists.lengths().find(|length| *length != size) {
        let message = format!("a vector has {length} elements, but the dimension is {dimension}");
        return Err(Error::new(ErrorKind::BadValue, message));
    }
    let lists = lists.with_null_rows_of(size)?;
    check_nulls(&lists.members, element, array.null_count() * size)?;
    // A search would read it as 0, and an index would leave its row out.
    if element.data_type().is_floating()
        && lists.members.logical_null_count() > array.null_count() * size
    {
        return Err(Error::new(
            ErrorKind::BadValue,
            "a vector cannot hold NULL; make the whole vector NULL",
        ));
    }
    let elements = write(&lists.members, element)?;
    Ok(Arc::new(FixedSizeListArray::try_new(
        Arc::clone(element),
        dimension,
        elements,
        lists.nulls,
    )?))
}

/// `hidden` of the members are NULL only because their container is.
fn check_nulls(members: &dyn Array, field: &Field, hidden: usize) -> Result<()> {
    if field.is_nullable() || members.logical_null_count() <= hidden {
        return Ok(());
    }
    let message = format!("its member `{}` cannot be NULL", field.name());
    Err(Error::new(ErrorKind::NullInNotNull, message))
}

/// Lance keeps a number as 64 bits. A fraction may round, but not to an infinity.
fn check_json_numbers(json: &str) -> Result<()> {
    static STRING_OR_NUMBER: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#""(?:[^"\\]|\\.)*"|-?[0-9][-+.0-9eE]*"#).expect("a valid pattern")
    });
    let is_kept = |token: &&str| match token.contains(['.', 'e', 'E']) {
        _ if token.starts_with('"') => true,
        true => token.parse::<f64>().is_ok_and(f64::is_finite),
        false => token.parse::<i64>().is_ok() || token.parse::<u64>().is_ok(),
    };
    match STRING_OR_NUMBER.find_iter(json).map(|found| found.as_str()).find(|token| !is_kept(token))
    {
        Some(number) => Err(out_of_range(format!(
            "{number:.100} does not fit a number of Lance's JSON; quote it"
        ))),
        None => Ok(()),
    }
}

/// A narrow float may round a number, but not to an infinity.
fn check_floats(
    mut values: impl Iterator<Item = f32>,
    narrow: impl Fn(f32) -> f32,
    stored: &str,
) -> Result<()> {
    match values.find(|value| value.is_finite() && !narrow(*value).is_finite()) {
        Some(value) => Err(out_of_range(format!("{value} does not fit {stored}"))),
        None => Ok(()),
    }
}

fn times_of_day(array: &dyn Array, unit: TimeUnit) -> Result<Int64Array> {
    cast(array, &DataType::Int64)?.as_primitive::<Int64Type>().try_unary(|micros| {
        in_unit(micros, TimeUnit::Microsecond, unit)
            .filter(|_| (0..MICROS_PER_DAY).contains(&micros))
            .ok_or_else(|| out_of_range("a time must be from 00:00:00 to 23:59:59"))
    })
}

/// Arrow's cast makes NULL of what does not fit, which shows the value to name.
fn narrowed(array: &ArrayRef, target: &DataType) -> Result<ArrayRef> {
    let stored = cast(array, target)?;
    if stored.null_count() > array.null_count()
        && let Some(row) = (0..array.len()).find(|row| stored.is_null(*row) && array.is_valid(*row))
    {
        let value = array_value_to_string(array, row)?;
        return Err(out_of_range(format!("{value} does not fit {target}")));
    }
    Ok(stored)
}
