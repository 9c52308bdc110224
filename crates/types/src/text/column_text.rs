//! The text form of a whole column: the type is looked at once, then rows are written one by one.

use std::net::{Ipv4Addr, Ipv6Addr};

use arrow::array::{Array, ArrowPrimitiveType, AsArray};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{
    Date32Type, Decimal128Type, Decimal256Type, DurationMicrosecondType, Float32Type, Float64Type,
    Int8Type, Int16Type, Int32Type, Int64Type, TimestampMicrosecondType, UInt32Type,
};

use super::scalar::{
    write_date, write_datetime, write_decimal, write_display, write_float, write_hex,
    write_instant, write_integer, write_time, write_wide_decimal,
};
use crate::{Error, Result, SqlType, json};

type WriteRow<'a> = Box<dyn Fn(usize, &mut Vec<u8>) + Send + Sync + 'a>;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Style {
    Client,
    /// Strings are escaped, keys are strings, and booleans are words.
    Json,
}

/// Writes the values of one array as clients read them. The text is UTF-8, except that a
/// VARBINARY outside a container is its own bytes. A sketch has no text, and reads as NULL.
pub struct ColumnText<'a> {
    nulls: Option<NullBuffer>,
    write_row: WriteRow<'a>,
}

impl<'a> ColumnText<'a> {
    /// `array` must have the Arrow type of `ty`.
    pub fn new(array: &'a dyn Array, ty: &'a SqlType) -> Result<Self> {
        Self::styled(array, ty, Style::Client)
    }

    /// Writes JSON, not yet compact, unless a value holds a NaN or an infinity.
    pub fn json(array: &'a dyn Array, ty: &'a SqlType) -> Result<Self> {
        Ok(Self { nulls: array.logical_nulls(), write_row: member(array, ty, Style::Json)? })
    }

    fn styled(array: &'a dyn Array, ty: &'a SqlType, style: Style) -> Result<Self> {
        let write_row = row_writer(array, ty, style)?.ok_or_else(|| {
            Error::internal(format_args!("a {ty} column holds {}", array.data_type()))
        })?;
        let nulls = if ty.is_sketch() {
            Some(NullBuffer::new_null(array.len()))
        } else {
            array.logical_nulls()
        };
        Ok(Self { nulls, write_row })
    }

    pub fn is_null(&self, row: usize) -> bool {
        self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row))
    }

    /// Appends the value of a row that is not NULL.
    pub fn write(&self, row: usize, out: &mut Vec<u8>) {
        (self.write_row)(row, out);
    }

    /// The value as a string, or `None` for NULL.
    pub fn get(&self, row: usize) -> Option<String> {
        (!self.is_null(row)).then(|| {
            let mut out = Vec::new();
            self.write(row, &mut out);
            String::from_utf8_lossy(&out).into_owned()
        })
    }
}

/// One value as a string, or `None` for NULL.
pub fn value_text(array: &dyn Array, ty: &SqlType, row: usize) -> Result<Option<String>> {
    Ok(ColumnText::new(array, ty)?.get(row))
}

/// `None` when the array is not of the type's Arrow type.
fn row_writer<'a>(
    array: &'a dyn Array,
    ty: &'a SqlType,
    style: Style,
) -> Result<Option<WriteRow<'a>>> {
    Ok(match *ty {
        SqlType::Null
        | SqlType::Bitmap
        | SqlType::Hll
        | SqlType::QuantileState
        | SqlType::AggState { .. } => Some(Box::new(|_, _| {})),
        SqlType::Boolean => array.as_boolean_opt().map(|values| -> WriteRow<'a> {
            match style {
                Style::Client => Box::new(|row, out| out.push(b'0' + u8::from(values.value(row)))),
                Style::Json => Box::new(|row, out| write_display(out, values.value(row))),
            }
        }),
        SqlType::TinyInt => primitive::<Int8Type>(array, write_integer),
        SqlType::SmallInt => primitive::<Int16Type>(array, write_integer),
        SqlType::Int => primitive::<Int32Type>(array, write_integer),
        SqlType::BigInt => primitive::<Int64Type>(array, write_integer),
        SqlType::LargeInt => primitive::<Decimal256Type>(array, write_display),
        SqlType::Float => primitive::<Float32Type>(array, |out, value| write_float(out, value, 7)),
        SqlType::Double => {
            primitive::<Float64Type>(array, |out, value| write_float(out, value, 16))
        }
        SqlType::Decimal { .. } if *array.data_type() != ty.to_arrow() => None,
        SqlType::Decimal { scale, .. } if ty.is_wide_decimal() => {
            primitive::<Decimal256Type>(array, move |out, value| {
                write_wide_decimal(out, value, scale)
            })
        }
        SqlType::Decimal { scale, .. } => {
            primitive::<Decimal128Type>(array, move |out, value| write_decimal(out, value, scale))
        }
        SqlType::Date => primitive::<Date32Type>(array, write_date),
        SqlType::DateTime { precision } => {
            primitive::<TimestampMicrosecondType>(array, move |out, value| {
                write_datetime(out, value, precision);
            })
        }
        SqlType::TimestampTz { precision, zone } => {
            primitive::<TimestampMicrosecondType>(array, move |out, value| {
                write_instant(out, value, precision, zone);
            })
        }
        SqlType::Time { precision } => {
            primitive::<DurationMicrosecondType>(array, move |out, value| {
                write_time(out, value, precision);
            })
        }
        SqlType::Ipv4 => {
            primitive::<UInt32Type>(array, |out, bits| write_display(out, Ipv4Addr::from(bits)))
        }
        SqlType::Ipv6 => {
            let values = array.as_fixed_size_binary_opt();
            values.filter(|_| *array.data_type() == ty.to_arrow()).map(|values| -> WriteRow<'a> {
                let (addresses, _) = values.value_data().as_chunks::<16>();
                Box::new(|row, out| write_display(out, Ipv6Addr::from(addresses[row])))
            })
        }
        SqlType::Char { .. }
        | SqlType::Varchar { .. }
        | SqlType::String
        | SqlType::Json
        | SqlType::Variant => array.as_string_view_opt().map(|values| -> WriteRow<'a> {
            Box::new(|row, out| out.extend_from_slice(values.value(row).as_bytes()))
        }),
        SqlType::Varbinary { .. } => array.as_binary_view_opt().map(|values| -> WriteRow<'a> {
            Box::new(|row, out| out.extend_from_slice(values.value(row)))
        }),
        SqlType::Array(_) | SqlType::Map { .. } | SqlType::Struct(_) => nested(array, ty, style)?,
        SqlType::Unsupported => None,
    })
}

fn primitive<'a, T: ArrowPrimitiveType>(
    array: &'a dyn Array,
    write: impl Fn(&mut Vec<u8>, T::Native) + Send + Sync + 'a,
) -> Option<WriteRow<'a>> {
    let values = array.as_primitive_opt::<T>()?;
    Some(Box::new(move |row, out| write(out, values.value(row))))
}

fn nested<'a>(array: &'a dyn Array, ty: &'a SqlType, style: Style) -> Result<Option<WriteRow<'a>>> {
    if let (SqlType::Array(element), Some(lists)) = (ty, array.as_list_opt::<i32>()) {
        let write_element = member(lists.values(), element, style)?;
        return Ok(Some(Box::new(move |row, out| {
            write_joined(out, *b"[]", span(lists.value_offsets(), row), &write_element);
        })));
    }
    if let (SqlType::Map { key, value }, Some(maps)) = (ty, array.as_map_opt()) {
        let write_key = match style {
            Style::Client => member(maps.keys(), key, style)?,
            Style::Json => quoted(ColumnText::new(maps.keys(), key)?, style),
        };
        let write_value = member(maps.values(), value, style)?;
        return Ok(Some(Box::new(move |row, out| {
            write_joined(out, *b"{}", span(maps.value_offsets(), row), |entry, out| {
                write_key(entry, out);
                out.push(b':');
                write_value(entry, out);
            });
        })));
    }
    if let (SqlType::Struct(fields), Some(structs)) = (ty, array.as_struct_opt()) {
        let members = (structs.columns().iter().zip(fields))
            .map(|(values, field)| member(values, &field.ty, style))
            .collect::<Result<Vec<_>>>()?;
        return Ok(Some(Box::new(move |row, out| {
            write_joined(out, *b"{}", 0..members.len(), |field, out| {
                write_quoted(out, &fields[field].name, style);
                out.push(b':');
                members[field](row, out);
            });
        })));
    }
    Ok(None)
}

/// Inside a container NULL is `null`, bytes are as in `0x4F`, and text, dates, times and addresses
/// are in double quotes.
fn member<'a>(array: &'a dyn Array, ty: &'a SqlType, style: Style) -> Result<WriteRow<'a>> {
    let mut column = ColumnText::styled(array, ty, style)?;
    if let Some(values) = array.as_binary_view_opt() {
        column.write_row = Box::new(|row, out| {
            out.extend_from_slice(b"0x");
            write_hex(out, values.value(row));
        });
    }
    if ty.is_text() || ty.is_temporal() || ty.is_address() {
        return Ok(quoted(column, style));
    }
    Ok(Box::new(move |row, out| {
        if column.is_null(row) { out.extend_from_slice(b"null") } else { column.write(row, out) }
    }))
}

fn quoted(column: ColumnText<'_>, style: Style) -> WriteRow<'_> {
    Box::new(move |row, out| match column.get(row) {
        Some(text) => write_quoted(out, &text, style),
        None => out.extend_from_slice(b"null"),
    })
}

fn write_quoted(out: &mut Vec<u8>, text: &str, style: Style) {
    match style {
        Style::Client => write_display(out, format_args!("\"{text}\"")),
        Style::Json => write_display(out, json::quoted(text)),
    }
}

fn span(offsets: &[i32], row: usize) -> std::ops::Range<usize> {
    offsets[row] as usize..offsets[row + 1] as usize
}

fn write_joined(
    out: &mut Vec<u8>,
    [opening, closing]: [u8; 2],
    items: std::ops::Range<usize>,
    write_item: impl Fn(usize, &mut Vec<u8>),
) {
    out.push(opening);
    for item in items.clone() {
        if item > items.start {
            out.extend_from_slice(b", ");
        }
        write_item(item, out);
    }
    out.push(closing);
}
