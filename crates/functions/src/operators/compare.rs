//! Comparisons and BETWEEN.
//!
//! A literal is converted to the other side's type whenever that is exact, which leaves the column
//! bare for pruning.

use arrow::datatypes::{DECIMAL256_MAX_PRECISION, DataType};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Expr, Operator, binary_expr, cast, lit};
use nerite_types::{Error, Result, SqlType};

use super::keys::{canonical, check_ordered};
use crate::calendar::MICROS_PER_DAY;
use crate::coerce::{
    common_type, date_literal, implicit, is_decimal, is_number, number_from_text, to_moment,
};
use crate::exact::Exact;
use crate::kernel::{evaluate_once, is_copyable};
use crate::{Typed, and, wide};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Comparison {
    Eq,
    NotEq,
    Lt,
    LtEq,
    Gt,
    GtEq,
    NullSafeEq,
}

pub fn compare(op: Comparison, left: Typed, right: Typed) -> Result<Typed> {
    let operator = match op {
        Comparison::Eq => Operator::Eq,
        Comparison::NotEq => Operator::NotEq,
        Comparison::Lt => Operator::Lt,
        Comparison::LtEq => Operator::LtEq,
        Comparison::Gt => Operator::Gt,
        Comparison::GtEq => Operator::GtEq,
        Comparison::NullSafeEq => Operator::IsNotDistinctFrom,
    };
    let (left, right) = adapt_literals(left, right)?;
    let (left, right) = match wide_decimal(&left.ty, &right.ty) {
        Some(wide) => (cast(left.expr, wide.clone()), cast(right.expr, wide)),
        None => {
            let may_be_nan =
                |side: &Typed| Exact::of(&side.ty).is_none() && may_be_zero_or_nan(side);
            let is_order =
                !matches!(op, Comparison::Eq | Comparison::NotEq | Comparison::NullSafeEq);
            let may_meet_nan = is_order && (may_be_nan(&left) || may_be_nan(&right));
            let (left, right) = comparable(left, right)?;
            if may_meet_nan && left.ty.is_float() {
                return Ok(Typed::new(order_floats(left, operator, right)?, SqlType::Boolean));
            }
            (left.expr, right.expr)
        }
    };
    Ok(Typed::new(binary_expr(left, operator, right), SqlType::Boolean))
}

/// Puts every NaN above every number. Arithmetic may set a NaN's sign, and Arrow then puts it below
/// -Infinity. A column is tested for that instead of being made canonical, so that it still prunes.
fn order_floats(left: Typed, operator: Operator, right: Typed) -> Result<Expr> {
    let (value, operator, number) = match (may_be_zero_or_nan(&left), may_be_zero_or_nan(&right)) {
        (true, false) => (left, operator, right),
        (false, true) => (right, operator.swap().unwrap_or(operator), left),
        // Both are canonical already, or neither is NaN.
        _ => return Ok(binary_expr(left.expr, operator, right.expr)),
    };
    let uncast = if let Expr::Cast(cast) = &value.expr { &cast.expr } else { &value.expr };
    if uncast.try_as_col().is_none() {
        return Ok(binary_expr(canonical(value)?.expr, operator, number.expr));
    }
    let least =
        if value.ty == SqlType::Float { lit(f32::NEG_INFINITY) } else { lit(f64::NEG_INFINITY) };
    let comparison = binary_expr(value.expr.clone(), operator, number.expr);
    Ok(match operator {
        Operator::Gt | Operator::GtEq => comparison.or(value.expr.lt(least)),
        _ => comparison.and(value.expr.gt_eq(least)),
    })
}

/// Casts both sides to the type in which they are compared.
pub fn comparable(left: Typed, right: Typed) -> Result<(Typed, Typed)> {
    let (left, right) = adapt_literals(left, right)?;
    let (left, mut right) = comparable_with_each(left, vec![right])?;
    Ok((left, right.pop().ok_or_else(|| Error::internal("a comparison lost its operand"))?))
}

/// Whether one type for all would keep the text `value` from matching text, as in `s IN ('x', 9)`.
pub(crate) fn needs_separate_comparisons(value: &Typed, items: &[Typed]) -> bool {
    value.ty.is_text()
        && items.iter().any(|item| item.ty.is_text())
        && items.iter().any(|item| !item.ty.is_text() && item.ty != SqlType::Null)
}

/// `value`, for use in several comparisons.
pub(crate) fn repeatable(value: Typed) -> Result<Typed> {
    if value.expr.is_volatile() {
        return Err(Error::unsupported(
            "comparing volatile text with a mix of text and other types",
        )
        .with_hint("cast the values to one type"));
    }
    Ok(value)
}

/// Casts a value, and the items that it is compared with, to one type.
pub(crate) fn comparable_with_each(value: Typed, items: Vec<Typed>) -> Result<(Typed, Vec<Typed>)> {
    let value = resolve_variant(value, &items)?;
    let items = items
        .into_iter()
        .map(|item| adapt_literal(resolve_variant(item, std::slice::from_ref(&value))?, &value.ty));
    let items = items.collect::<Result<Vec<_>>>()?;
    items.iter().chain([&value]).try_for_each(|side| check_ordered(&side.ty))?;
    let ty =
        match items.iter().try_fold(value.ty.clone(), |ty, item| comparison_type(&ty, &item.ty))? {
            SqlType::Null => SqlType::Boolean,
            SqlType::Map { .. } => return Err(Error::unsupported("comparing MAP values")),
            ty => ty,
        };
    let value = implicit(value, &ty)?;
    let items = items.into_iter().map(|item| implicit(item, &ty)).collect::<Result<Vec<_>>>()?;
    let may_differ_in_bits = match ty.is_float() {
        true => may_be_zero_or_nan(&value) && items.iter().any(may_be_zero_or_nan),
        false => ty.contains(SqlType::is_float),
    };
    if may_differ_in_bits {
        return Ok((canonical(value)?, items.into_iter().map(canonical).collect::<Result<_>>()?));
    }
    Ok((value, items))
}

/// Reads a VARIANT as the kind of value that it is compared with, or as NULL if it is not one.
fn resolve_variant(value: Typed, others: &[Typed]) -> Result<Typed> {
    if value.ty != SqlType::Variant {
        return Ok(value);
    }
    let other = common_type(&others.iter().map(|other| &other.ty).collect::<Vec<_>>())?;
    let ty = match Exact::of(&other) {
        _ if other.is_json() || other.is_nested() => return Ok(value),
        _ if other == SqlType::Boolean || other.is_address() || other.is_wide_decimal() => other,
        // A DOUBLE would take neighbouring ids for equal.
        Some(exact) if u32::from(exact.precision) > f64::DIGITS => {
            let precision = SqlType::DECIMAL_PRECISION_MAX;
            SqlType::Decimal { precision, scale: precision - exact.whole_digits() }
        }
        _ if other.is_numeric() => SqlType::Double,
        _ => SqlType::String,
    };
    implicit(value, &ty)
}

fn may_be_zero_or_nan(value: &Typed) -> bool {
    match value.as_literal() {
        Some(ScalarValue::Float32(Some(value))) => !value.is_normal(),
        Some(ScalarValue::Float64(Some(value))) => !value.is_normal(),
        literal => literal.is_none(),
    }
}

fn adapt_literals(left: Typed, right: Typed) -> Result<(Typed, Typed)> {
    let right = adapt_literal(right, &left.ty)?;
    Ok((adapt_literal(left, &right.ty)?, right))
}

/// Brings a literal as near to the type `other` as it can go without changing its value.
fn adapt_literal(value: Typed, other: &SqlType) -> Result<Typed> {
    if other.is_wide_decimal() {
        let digits = value.as_long_number().or(value.as_text().map(str::trim_ascii));
        return Ok(digits.and_then(wide::literal).unwrap_or_else(|| number_from_text(value)));
    }
    if value.as_literal().is_none() {
        return Ok(value);
    }
    if other.is_date_or_datetime() && (value.ty.is_text() || value.ty.is_numeric()) {
        return adapt_literal(to_moment(value)?, other);
    }
    if let Some(ScalarValue::TimestampMicrosecond(Some(micros), _)) = value.as_literal()
        && *other == SqlType::Date
        && micros % MICROS_PER_DAY == 0
    {
        return Ok(date_literal(*micros));
    }
    let Some(target) = Exact::of(other) else { return Ok(value) };
    let mut value = number_from_text(value);
    if value.ty.is_text() {
        let ty = if *other == SqlType::Boolean { SqlType::Boolean } else { SqlType::Double };
        value = implicit(value, &ty)?;
    }
    if value.as_literal().is_some_and(ScalarValue::is_null) && is_number(&value.ty) {
        return Typed::null_of(other);
    }
    let adapted = value.as_exact().zip(Exact::of(&value.ty)).and_then(|(unscaled, source)| {
        let rescaled = target.rescale(unscaled, source.scale)?;
        (source.rescale(rescaled, target.scale)? == unscaled)
            .then(|| Typed::exact(rescaled, other))?
    });
    Ok(adapted.unwrap_or(value))
}

fn comparison_type(left: &SqlType, right: &SqlType) -> Result<SqlType> {
    let either = |test: fn(&SqlType) -> bool| test(left) || test(right);
    let both = |test: fn(&SqlType) -> bool| test(left) && test(right);
    let precision = SqlType::FRACTION_DIGITS_MAX;
    let is_time = |ty: &SqlType| matches!(ty, SqlType::Time { .. });
    Ok(match Exact::of(left).zip(Exact::of(right)) {
        // Unlike a common type, this keeps every decimal: rounding could make unequal values equal.
        Some((left, right)) if either(is_decimal) => {
            let scale = left.scale.max(right.scale);
            let precision = left.whole_digits().max(right.whole_digits()) + scale;
            SqlType::Decimal { precision: precision.min(SqlType::DECIMAL_PRECISION_MAX), scale }
        }
        _ if either(|ty| ty.is_nested() || *ty == SqlType::Null)
            || both(SqlType::is_date_or_datetime) =>
        {
            common_type(&[left, right])?
        }
        _ if either(SqlType::is_address) && either(SqlType::is_text) => {
            if left.is_text() { right } else { left }.clone()
        }
        _ if either(SqlType::is_timestamptz) && !either(is_time) => common_type(&[
            if left.is_timestamptz() { left } else { right },
            &SqlType::DateTime { precision },
        ])?,
        _ if either(SqlType::is_date_or_datetime) => SqlType::DateTime { precision },
        _ if either(is_time) => SqlType::Time { precision },
        _ if either(SqlType::is_text) && either(is_number) => SqlType::Double,
        _ => common_type(&[left, right])?,
    })
}

/// The 256-bit type for two exact types that no DECIMAL holds together.
fn wide_decimal(left: &SqlType, right: &SqlType) -> Option<DataType> {
    let (first, second) = (Exact::of(left)?, Exact::of(right)?);
    let common = Exact::of(&comparison_type(left, right).ok()?)?;
    (!common.holds(first) || !common.holds(second))
        .then_some(DataType::Decimal256(DECIMAL256_MAX_PRECISION, common.scale as i8))
}

pub fn between(value: Typed, low: Typed, high: Typed) -> Result<Typed> {
    let build = |[value, low, high]: [Typed; 3]| {
        let above = compare(Comparison::GtEq, value.clone(), low)?;
        and(vec![above, compare(Comparison::LtEq, value, high)?])
    };
    if is_copyable(&value) {
        build([value, low, high])
    } else {
        evaluate_once([value, low, high], build)
    }
}
