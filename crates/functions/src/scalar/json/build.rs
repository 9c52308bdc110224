//! Makes JSON of other values. Unlike in a cast, text becomes a JSON string, and is not parsed.

use arrow::array::{Array, ArrayRef, AsArray};
use nerite_types::text::ColumnText;
use nerite_types::{Error, ErrorKind, Result, SqlType, json};

use crate::Typed;
use crate::coerce::implicit;
use crate::kernel::{Batch, Kernel, TextOut};
use crate::registry::MANY;
use crate::scalar::nested::in_pairs;
use crate::scalar::{Call, Parameter, Scalar, wrong_type};

pub(in crate::scalar) static FUNCTIONS: &[Scalar] = &[
    Scalar::new("to_json", &[], 1..=1, |call| {
        let [value] = call.exactly()?;
        to_json("to_json", value)
    }),
    Scalar::new("json_quote", &[], 1..=1, |call| {
        call.taking(&[Parameter::Text])?.returns(SqlType::String, |batch| {
            let texts = batch.argument::<&str>(0)?;
            batch.write_each(|row, out| out.push(&json::quoted(texts.get(row))))
        })
    }),
    Scalar::new("json_array", &["jsonb_array"], 0..=MANY, |call| array(call, Some("null"))),
    Scalar::new("json_array_ignore_null", &["jsonb_array_ignore_null"], 0..=MANY, |call| {
        array(call, None)
    }),
    Scalar::new("json_object", &["jsonb_object"], 0..=MANY, object),
];

fn has_json_form(ty: &SqlType) -> bool {
    let is_plain =
        ty.is_numeric() || ty.is_text() || matches!(ty, SqlType::Null | SqlType::Boolean);
    is_plain || ty.is_temporal() || ty.is_address() || ty.is_json() || ty.is_nested()
}

pub(super) fn to_json(function: &str, value: Typed) -> Result<Typed> {
    let ty = value.ty.clone();
    if ty.contains(|ty| !has_json_form(ty)) {
        return Err(wrong_type(function, &ty));
    }
    if ty.is_json() || ty == SqlType::Null {
        return implicit(value, &SqlType::Json);
    }
    Kernel::new("to_json", vec![value]).parameter(&ty).returns(SqlType::Json, move |batch| {
        let values = batch.array(0)?;
        let column = ColumnText::json(&values, &ty)?;
        let (mut written, mut compact) = (Vec::new(), String::new());
        batch.write_each(|row, out| {
            written.clear();
            column.write(row, &mut written);
            let text = std::str::from_utf8(&written).map_err(Error::internal)?;
            json::compact(text, &mut compact).map_err(|reason| match reason {
                json::JsonError::TooDeep => too_deep(),
                json::JsonError::Syntax(_) => {
                    Error::new(ErrorKind::BadValue, "JSON cannot hold a NaN or an infinity")
                }
            })?;
            out.push(&compact)
        })
    })
}

fn too_deep() -> Error {
    Error::new(ErrorKind::Limit, json::JsonError::TooDeep.to_string())
}

/// For a value that was put together from others, each of them within the limit.
pub(super) fn check_depth(value: &str) -> Result<()> {
    if value.bytes().filter(|byte| matches!(byte, b'[' | b'{')).nth(json::NESTING_MAX).is_none() {
        return Ok(());
    }
    json::compact(value, &mut String::new()).map_err(|_| too_deep())
}

/// A row's value of a compact argument that holds text or JSON.
pub(super) fn text_in(column: &ArrayRef, row: usize) -> Option<&str> {
    let (texts, row) = (column.as_string_view(), Batch::row_in(column, row));
    texts.is_valid(row).then(|| texts.value(row))
}

/// `null` is what a NULL becomes, if it is not left out.
fn array(call: Call, null: Option<&'static str>) -> Result<Typed> {
    let elements = call.arguments.into_iter().map(|value| to_json(call.name, value));
    let kernel = Kernel::new(call.name, elements.collect::<Result<_>>()?).never_null();
    kernel.returns(SqlType::Json, move |batch| {
        let mut array = String::new();
        batch.write_except(None, |row, out| {
            array.clear();
            for element in batch.compact().iter().filter_map(|column| text_in(column, row).or(null))
            {
                array.extend([if array.is_empty() { "" } else { "," }, element]);
            }
            write_enclosed(["[", &array, "]"], out)
        })
    })
}

/// As in Doris, a key that is given twice is kept twice.
fn object(call: Call) -> Result<Typed> {
    let (keys, values) = in_pairs(call.name, call.arguments, "keys")?;
    let mut arguments = Vec::new();
    for (key, value) in keys.into_iter().zip(values) {
        arguments.extend([implicit(key, &SqlType::String)?, to_json(call.name, value)?]);
    }
    Kernel::new(call.name, arguments).never_null().returns(SqlType::Json, |batch| {
        let mut object = String::new();
        batch.write_except(None, |row, out| {
            object.clear();
            for [keys, values] in batch.compact().as_chunks().0 {
                let key = text_in(keys, row).ok_or_else(|| {
                    Error::new(ErrorKind::BadValue, "a key of `json_object` cannot be NULL")
                })?;
                let comma = if object.is_empty() { "" } else { "," };
                object.extend([
                    comma,
                    &json::quoted(key),
                    ":",
                    text_in(values, row).unwrap_or("null"),
                ]);
            }
            write_enclosed(["{", &object, "}"], out)
        })
    })
}

fn write_enclosed(pieces: [&str; 3], out: &mut TextOut) -> Result<()> {
    let value = pieces.concat();
    check_depth(&value)?;
    out.push(&value)
}
