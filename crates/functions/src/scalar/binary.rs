//! Bytes to and from hexadecimal digits and Base64. In Doris, `to_hex` is the one that gives bytes.
//!
//! Doris's text may hold any bytes, and ours only UTF-8. So `unhex` and its like are two steps,
//! and a function that wants bytes takes them from between the two:
//!
//! ```text
//! unhex(x)         is    bytes_as_text(digits_to_bytes(x))
//! md5(unhex(x))    is    md5(digits_to_bytes(x))
//! ```

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BinaryViewBuilder};
use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use datafusion::logical_expr::Expr;
use nerite_types::text::write_hex;
use nerite_types::{Error, ErrorKind, Result, SqlType};

use super::Parameter::{Bytes, Integer, Text};
use super::{Call, Scalar};
use crate::coerce::{implicit, is_number};
use crate::kernel::{Batch, Kernel, check_memory};
use crate::{Typed, scalar};

pub(super) const BYTES: SqlType = SqlType::Varbinary { length: SqlType::VARBINARY_LENGTH_MAX };
const AS_TEXT: &str = "bytes_as_text";
const BATCH_BYTES_MAX: usize = 1 << 30;

pub(super) static FUNCTIONS: &[Scalar] = &[
    Scalar::new("from_binary", &["from_hex"], 1..=1, |call| {
        let [value] = call.exactly()?;
        hex_digits(implicit(undecoded(value), &BYTES)?)
    }),
    Scalar::new("to_binary", &["to_hex"], 1..=1, |call| decode(call, parse_hex)),
    Scalar::new("hex", &[], 1..=1, |call| {
        if call.arguments.iter().any(|value| is_number(&value.ty)) {
            return call.taking(&[Integer])?.returns(SqlType::String, |batch| {
                let numbers = batch.argument::<i64>(0)?;
                batch.write_each(|row, out| write!(out, "{:X}", numbers.get(row)))
            });
        }
        call.taking(&[Bytes])?.parameter("bytes").returns(SqlType::String, write_digits)
    }),
    // Empty for anything but pairs of digits, and even for NULL.
    Scalar::new("unhex", &[], 1..=1, |call| {
        let context = call.context;
        let [digits] = call.exactly()?;
        let digits = vec![implicit(digits, &SqlType::String)?, Typed::string("")];
        let digits = scalar("ifnull", digits, context)?;
        as_text(Kernel::new("unhex", vec![digits]).returns(BYTES, |batch| {
            let digits = batch.argument(0)?;
            each_bytes(batch, |row| Ok(Some(parse_hex(digits.get(row)).unwrap_or_default())))
        })?)
    }),
    Scalar::new("unhex_null", &[], 1..=1, |call| {
        as_text(decode(call, |digits| parse_hex(digits).filter(|bytes| !bytes.is_empty()))?)
    }),
    Scalar::new("to_base64", &["to_base64_binary"], 1..=1, |call| {
        call.taking(&[Bytes])?.returns(SqlType::String, |batch| {
            let (values, mut encoded) = (batch.argument::<&[u8]>(0)?, String::new());
            batch.write_each(|row, out| {
                encoded.clear();
                BASE64.encode_string(values.get(row), &mut encoded);
                out.push(&encoded)
            })
        })
    }),
    Scalar::new("from_base64", &[], 1..=1, |call| as_text(decode(call, parse_base64)?)),
    Scalar::new("from_base64_binary", &[], 1..=1, |call| decode(call, parse_base64)),
];

/// Bytes that are not UTF-8 are an error, unless [`undecoded`] takes them back first.
pub(super) fn as_text(bytes: Typed) -> Result<Typed> {
    Kernel::new(AS_TEXT, vec![bytes]).returns(SqlType::String, |batch| {
        let texts = batch.array(0)?.as_binary_view().clone().to_string_view().map_err(|_| {
            Error::new(ErrorKind::BadValue, "decoding gave bytes that are not UTF-8 text").with_hint(
                "pass the call straight to a function of bytes, such as hex(), or get a VARBINARY \
                 from to_binary() or from_base64_binary()",
            )
        })?;
        Ok(Arc::new(texts))
    })
}

/// The bytes that [`as_text`] was given, if it made this value, and otherwise the value.
pub(super) fn undecoded(value: Typed) -> Typed {
    match &value.expr {
        Expr::ScalarFunction(call) if call.name() == AS_TEXT && !value.expr.is_volatile_node() => {
            call.args.first().cloned().map_or(value, |bytes| Typed::new(bytes, BYTES))
        }
        _ => value,
    }
}

/// A VARBINARY as it is, and anything else as the bytes of its text.
pub(super) fn to_bytes(value: Typed) -> Result<Typed> {
    let value = undecoded(value);
    implicit(if value.ty.is_binary() { value } else { implicit(value, &SqlType::String)? }, &BYTES)
}

/// Like [`Batch::each`], for a VARBINARY result.
pub(super) fn each_bytes<T: AsRef<[u8]>>(
    batch: &Batch,
    mut compute: impl FnMut(usize) -> Result<Option<T>>,
) -> Result<ArrayRef> {
    let mut builder = BinaryViewBuilder::with_capacity(batch.rows);
    let (nulls, mut batch_bytes) = (batch.nulls(), 0);
    for row in 0..batch.rows {
        let is_null = nulls.as_ref().is_some_and(|nulls| nulls.is_null(row));
        let value = if is_null { None } else { compute(row)? };
        batch_bytes += value.as_ref().map_or(0, |value| value.as_ref().len());
        if batch_bytes > BATCH_BYTES_MAX {
            let message = "a function's bytes are over the limit of 1 GiB for one batch of rows";
            return Err(Error::new(ErrorKind::Limit, message));
        }
        check_memory(batch_bytes)?;
        builder.append_option(value);
    }
    Ok(Arc::new(builder.finish()))
}

fn decode(call: Call, parse: fn(&str) -> Option<Vec<u8>>) -> Result<Typed> {
    call.taking(&[Text])?.nullable().returns(BYTES, move |batch| {
        let texts = batch.argument(0)?;
        each_bytes(batch, |row| Ok(parse(texts.get(row))))
    })
}

/// The digits sort as the bytes do.
pub(crate) fn hex_digits(value: Typed) -> Result<Typed> {
    Kernel::new("from_binary", vec![value]).returns(SqlType::String, write_digits)
}

fn write_digits(batch: &Batch) -> Result<ArrayRef> {
    let (values, mut digits) = (batch.argument::<&[u8]>(0)?, Vec::new());
    batch.write_each(|row, out| {
        digits.clear();
        write_hex(&mut digits, values.get(row));
        out.push(std::str::from_utf8(&digits).map_err(Error::internal)?)
    })
}

fn parse_hex(text: &str) -> Option<Vec<u8>> {
    let (pairs, []) = text.as_bytes().as_chunks() else { return None };
    let digit = |letter: u8| char::from(letter).to_digit(16);
    pairs.iter().map(|&[high, low]| Some((digit(high)? * 16 + digit(low)?) as u8)).collect()
}

/// Skips white space, since MySQL breaks its Base64 into lines.
fn parse_base64(text: &str) -> Option<Vec<u8>> {
    let unbroken = || BASE64.decode(text.split_ascii_whitespace().collect::<String>());
    BASE64.decode(text).or_else(|_| unbroken()).ok()
}
