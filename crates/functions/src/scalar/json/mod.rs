//! JSON and VARIANT. This file parses JSON, and reads parts of it.

pub(super) mod build;
pub(super) mod edit;
pub(super) mod inspect;
mod path;

use std::borrow::Cow;

use arrow::array::ArrayRef;
use nerite_types::{Error, ErrorKind, Result, SqlType, json};

use self::build::check_depth;
use self::path::LatestPath;
pub use self::path::OwnedJsonPath;
use super::{Call, Parameter, Scalar};
use crate::coerce::implicit;
use crate::kernel::{Batch, Kernel, evaluate_once};
use crate::registry::MANY;
use crate::{CastMode, Typed, and, case, cast, is_null, not};

pub(super) static FUNCTIONS: &[Scalar] = &[
    Scalar::new("json_parse", &["jsonb_parse"], 1..=1, |call| call.strict_cast(&SqlType::Json)),
    Scalar::new("json_parse_error_to_null", &["jsonb_parse_error_to_null"], 1..=1, |call| {
        let [text] = call.exactly()?;
        parsed(text)
    }),
    Scalar::new("json_parse_error_to_value", &["jsonb_parse_error_to_value"], 1..=2, parse_or),
    Scalar::new("json_valid", &[], 1..=1, |call| {
        let is_json = call.arguments.iter().all(|value| value.ty.is_json());
        let parameter = if is_json { Parameter::Json } else { Parameter::Text };
        call.taking(&[parameter])?.returns(SqlType::Int, |batch| {
            let mut compact = String::new();
            batch.map1(|text: &str| i32::from(json::compact(text, &mut compact).is_ok()))
        })
    }),
    Scalar::new("json_unquote", &[], 1..=1, |call| {
        if call.arguments.iter().all(|value| value.ty.is_json()) {
            let [value] = call.exactly()?;
            return without_quotes(value);
        }
        call.taking(&[Parameter::Text])?.returns(SqlType::String, |batch| batch.map1(unquote_text))
    }),
    Scalar::new("json_extract", &["jsonb_extract"], 2..=MANY, extract),
    Scalar::new(
        "json_extract_string",
        &["jsonb_extract_string", "get_json_string"],
        2..=2,
        |call| without_quotes(extract(call)?),
    ),
    Scalar::new("json_extract_bool", &["jsonb_extract_bool"], 2..=2, |call| {
        extract_as(call, &SqlType::Boolean)
    }),
    Scalar::new("json_extract_int", &["jsonb_extract_int", "get_json_int"], 2..=2, |call| {
        extract_as(call, &SqlType::Int)
    }),
    Scalar::new(
        "json_extract_bigint",
        &["jsonb_extract_bigint", "get_json_bigint"],
        2..=2,
        |call| extract_as(call, &SqlType::BigInt),
    ),
    Scalar::new("json_extract_largeint", &["jsonb_extract_largeint"], 2..=2, |call| {
        extract_as(call, &SqlType::LargeInt)
    }),
    Scalar::new(
        "json_extract_double",
        &["jsonb_extract_double", "get_json_double"],
        2..=2,
        |call| extract_as(call, &SqlType::Double),
    ),
];

fn parsed(text: Typed) -> Result<Typed> {
    cast(text, &SqlType::Json, CastMode::NullOnFailure)
}

/// NULL stays NULL: only text that is not JSON gives the other value.
fn parse_or(call: Call) -> Result<Typed> {
    let [text, otherwise] = call.default(1, Typed::string("{}")).exactly()?;
    let otherwise = cast(otherwise, &SqlType::Json, CastMode::ErrorOnFailure)?;
    evaluate_once([text, otherwise], |[text, otherwise]| {
        let value = parsed(text.clone())?;
        let is_invalid = and(vec![not(is_null(text)?)?, is_null(value.clone())?])?;
        case(None, vec![(is_invalid, otherwise)], Some(value))
    })
}

/// Unlike a cast, this gives the text `null` for JSON's null.
fn without_quotes(value: Typed) -> Result<Typed> {
    Kernel::new("json_text", vec![value]).returns(SqlType::String, |batch| {
        batch.map1(|value: &str| json::unquoted(value).unwrap_or(value.into()))
    })
}

/// Text that is not in double quotes stays as it is.
fn unquote_text(text: &str) -> Result<Cow<'_, str>> {
    if text.strip_prefix('"').is_none_or(|rest| !rest.ends_with('"')) {
        return Ok(text.into());
    }
    let mut compact = String::new();
    json::compact(text, &mut compact).map_err(|reason| {
        Error::new(ErrorKind::BadValue, "`json_unquote` cannot read a text in double quotes")
            .with_hint(reason)
    })?;
    Ok(json::unquoted(&compact).unwrap_or_default().into_owned().into())
}

fn extract(call: Call) -> Result<Typed> {
    let kernel = call.taking(&[Parameter::Json, Parameter::Text])?;
    kernel.nullable().returns(SqlType::Json, extract_batch)
}

fn extract_as(call: Call, ty: &SqlType) -> Result<Typed> {
    cast(extract(call)?, ty, CastMode::NullOnFailure)
}

/// Several paths, or one with a wildcard, give an array of what they find.
fn extract_batch(batch: &Batch) -> Result<ArrayRef> {
    let (documents, arguments) = (batch.argument::<&str>(0)?, batch.all::<&str>()?);
    let mut paths: Vec<_> =
        arguments.iter().skip(1).map(|texts| (texts, LatestPath::default())).collect();
    let mut found = Vec::new();
    batch.write_each(|row, out| {
        found.clear();
        let mut is_array = paths.len() > 1;
        for (texts, latest) in &mut paths {
            let path = latest.parse(texts.get(row))?;
            is_array |= path.has_wildcard();
            path.find_all(documents.get(row), &mut found);
        }
        match found[..] {
            [] => out.null(),
            [value] if !is_array => out.push(value),
            _ => {
                for (position, value) in found.iter().enumerate() {
                    // Any smaller part has a level to spare.
                    if value.len() == documents.get(row).len() {
                        check_depth(&format!("[{value}]"))?;
                    }
                    out.push(if position == 0 { "[" } else { "," })?;
                    out.push(value)?;
                }
                out.push("]")
            }
        }
    })
}

/// `v['a']`. As in Doris, `v['a.b']` also finds `v['a']['b']`, and JSON's null is NULL.
pub(super) fn variant_member(variant: Typed, key: Typed) -> Result<Typed> {
    if key.ty.is_numeric() {
        return Err(Error::unsupported("a VARIANT subscript that is a number")
            .with_hint("cast the value to an ARRAY first"));
    }
    let arguments = vec![variant, implicit(key, &SqlType::String)?];
    Kernel::new("variant_member", arguments).nullable().returns(SqlType::Variant, |batch| {
        batch.map2(|object: &str, key: &str| {
            let nested =
                || key.contains('.').then(|| key.split('.').try_fold(object, json::member));
            json::member(object, key).or_else(|| nested()?).filter(|value| *value != "null")
        })
    })
}
