//! Implicit conversions: the type that several values share, and what a value becomes where a
//! number or a date is wanted.

use datafusion::common::ScalarValue;
use nerite_types::{Error, Result, SqlType, StructField};

use crate::calendar::{self, fraction_digits};
use crate::cast::{CastMode, cast, parse_datetime};
use crate::exact::Exact;
use crate::{Typed, wide};

/// The decimals that survive when a DECIMAL needs more than 38 digits.
pub(crate) const SCALE_KEPT_MIN: u8 = 6;
/// The decimals that an average of DECIMALs has at least.
pub(crate) const AVERAGE_SCALE_MIN: u8 = 4;

/// The type of a UNION's column, a VALUES column or a CASE.
pub fn common_type(types: &[&SqlType]) -> Result<SqlType> {
    types.iter().try_fold(SqlType::Null, |common, ty| common_pair(&common, ty))
}

fn common_pair(left: &SqlType, right: &SqlType) -> Result<SqlType> {
    use SqlType::{
        AggState, Array, Char, DateTime, Map, Null, Struct, Time, TimestampTz, Varbinary, Varchar,
    };
    let precision = fraction_digits(left).max(fraction_digits(right));
    Ok(match (left, right) {
        _ if left == right => left.clone(),
        (Null, other) | (other, Null) => other.clone(),
        (Array(left), Array(right)) => Array(Box::new(common_pair(left, right)?)),
        (Map { key, value }, Map { key: other_key, value: other_value }) => Map {
            key: Box::new(common_pair(key, other_key)?),
            value: Box::new(common_pair(value, other_value)?),
        },
        (Struct(left), Struct(right)) if left.len() == right.len() => {
            let fields = left.iter().zip(right).map(|(left, right)| {
                Ok(StructField { name: left.name.clone(), ty: common_pair(&left.ty, &right.ty)? })
            });
            Struct(fields.collect::<Result<_>>()?)
        }
        (AggState { function, arguments }, AggState { function: other, arguments: others })
            if function == other && arguments.len() == others.len() =>
        {
            let common = arguments.iter().zip(others).map(|(left, right)| common_pair(left, right));
            function.state_type(common.collect::<Result<_>>()?)?
        }
        _ if left.is_sketch() || right.is_sketch() => {
            return Err(Error::invalid(format!("{left} and {right} have no common type")));
        }
        (
            Char { length: left } | Varchar { length: left },
            Char { length } | Varchar { length },
        ) => Varchar { length: *left.max(length) },
        (Varbinary { length: left }, Varbinary { length }) => {
            Varbinary { length: *left.max(length) }
        }
        (Varbinary { .. }, other) | (other, Varbinary { .. }) if other.is_text() => {
            Varbinary { length: SqlType::VARBINARY_LENGTH_MAX }
        }
        (Time { .. }, Time { .. }) => Time { precision },
        (TimestampTz { zone, .. }, other) | (other, TimestampTz { zone, .. })
            if other.is_timestamptz() || other.is_date_or_datetime() =>
        {
            TimestampTz { precision, zone: *zone }
        }
        _ if left.is_address() && right.is_address() => SqlType::Ipv6,
        _ if left.is_json() && right.is_json() => SqlType::Json,
        _ if left.is_date_or_datetime() && right.is_date_or_datetime() => DateTime { precision },
        _ if is_number(left) && is_number(right) => common_number(left, right),
        _ if (left.is_text() || right.is_text()) && !left.is_nested() && !right.is_nested() => {
            SqlType::String
        }
        _ => {
            return Err(Error::invalid(format!("{left} and {right} have no common type"))
                .with_hint("cast one of them"));
        }
    })
}

/// Booleans count as numbers.
pub(crate) fn is_number(ty: &SqlType) -> bool {
    ty.is_numeric() || *ty == SqlType::Boolean
}

pub(crate) fn is_decimal(ty: &SqlType) -> bool {
    matches!(ty, SqlType::Decimal { .. })
}

pub(crate) fn common_number(left: &SqlType, right: &SqlType) -> SqlType {
    match (Exact::of(left), Exact::of(right)) {
        (Some(first), Some(second)) if is_decimal(left) || is_decimal(right) => {
            let whole_digits = first.whole_digits().max(second.whole_digits());
            fit_decimal(whole_digits, first.scale.max(second.scale)).as_decimal_type()
        }
        (Some(first), Some(second)) => if first.holds(second) { left } else { right }.clone(),
        _ if left == right => left.clone(),
        _ => wide::common(left, right).unwrap_or(SqlType::Double),
    }
}

/// Past 38 digits, gives up decimals for whole digits, but keeps the first few.
fn fit_decimal(whole_digits: u8, scale: u8) -> Exact {
    let room = SqlType::DECIMAL_PRECISION_MAX.saturating_sub(whole_digits);
    let scale = scale.min(room.max(SCALE_KEPT_MIN));
    Exact::decimal((whole_digits + scale).min(SqlType::DECIMAL_PRECISION_MAX), scale)
}

/// A cast that the user did not write. Text or JSON that does not convert is NULL, but a number
/// that does not fit is an error.
pub(crate) fn implicit(value: Typed, to: &SqlType) -> Result<Typed> {
    let is_lenient =
        value.ty.is_text() || value.ty.is_json() || to.is_date_or_datetime() || to.is_timestamptz();
    cast(value, to, if is_lenient { CastMode::NullOnFailure } else { CastMode::ErrorOnFailure })
}

/// Casts the values to their common type, and returns that too.
pub(crate) fn unify(values: Vec<Typed>) -> Result<(Vec<Typed>, SqlType)> {
    let ty = common_type(&values.iter().map(|value| &value.ty).collect::<Vec<_>>())?;
    let values = values.into_iter().map(|value| implicit(value, &ty));
    Ok((values.collect::<Result<_>>()?, ty))
}

/// A bare NULL as a TINYINT, for the parts of DataFusion that need a real type.
pub(crate) fn concrete(value: Typed) -> Result<Typed> {
    if value.ty == SqlType::Null { implicit(value, &SqlType::TinyInt) } else { Ok(value) }
}

/// The value as an integer, a DECIMAL or a DOUBLE.
pub(crate) fn to_number(value: Typed) -> Result<Typed> {
    wide::refuse_arithmetic(&value.ty)?;
    let ty = match &value.ty {
        SqlType::Null | SqlType::Boolean => SqlType::TinyInt,
        SqlType::Date => SqlType::Int,
        SqlType::DateTime { .. } | SqlType::TimestampTz { .. } | SqlType::Time { .. } => {
            SqlType::BigInt
        }
        ty if Exact::of(ty).is_some() => return Ok(value),
        SqlType::Json => {
            return Err(Error::invalid("a JSON value is not a number").with_hint("cast it to one"));
        }
        _ => SqlType::Double,
    };
    implicit(value, &ty)
}

/// A text literal that spells a number as that number, so that no digit is lost in a DOUBLE.
pub(crate) fn number_from_text(value: Typed) -> Typed {
    value.as_text().and_then(|text| Typed::number(text.trim_ascii()).ok()).unwrap_or(value)
}

/// The value as a DATE or DATETIME. A literal takes the narrowest type that holds it.
pub(crate) fn to_moment(value: Typed) -> Result<Typed> {
    if value.ty.is_date_or_datetime() {
        return Ok(value);
    }
    if let SqlType::TimestampTz { precision, .. } = value.ty {
        return implicit(value, &SqlType::DateTime { precision });
    }
    let value = value.folded();
    if value.as_literal().is_some() && !value.ty.is_nested() {
        let text = implicit(value, &SqlType::String)?;
        let Some(parsed) = text.as_text().map(parse_datetime).transpose()?.flatten() else {
            return Typed::null_of(&SqlType::DateTime { precision: 0 });
        };
        let Some(precision) = parsed.fraction_digits else {
            return Ok(date_literal(parsed.micros));
        };
        return implicit(text, &SqlType::DateTime { precision });
    }
    let precision = if value.ty.is_integer() { 0 } else { SqlType::FRACTION_DIGITS_MAX };
    implicit(value, &SqlType::DateTime { precision })
}

pub(crate) fn date_literal(micros: i64) -> Typed {
    let days = micros.div_euclid(calendar::MICROS_PER_DAY) as i32;
    Typed::literal(ScalarValue::Date32(Some(days)), SqlType::Date)
}
