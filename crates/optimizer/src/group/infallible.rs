//! Recognises the expressions and aggregates that no value can make fail.

use arrow::datatypes::{DataType, Schema};
use datafusion::logical_expr::{Operator, Volatility};
use datafusion::physical_expr::expressions::{BinaryExpr, CaseExpr, CastExpr, Column, Literal};
use datafusion::physical_expr::{PhysicalExprRef, ScalarFunctionExpr};

use super::Call;

/// A DECIMAL type that was not cut down to 38 digits holds every result of its arithmetic. With this
/// many, a sum of ten thousand million such values fits in 38 too.
const DECIMAL_DIGITS_MAX: u8 = 28;

pub(super) fn call_cannot_fail(call: &Call, input: &Schema) -> bool {
    let [argument] = &call.arguments[..] else { return false };
    let widened = argument.downcast_ref::<CastExpr>().map_or(argument, CastExpr::expr);
    let is_small = match argument.data_type(input) {
        Ok(DataType::Int64) => {
            widened.data_type(input).is_ok_and(|ty| holds_all(&DataType::Int32, &ty))
        }
        ty => ty.is_ok_and(|ty| ty.is_floating() || is_short_decimal(&ty)),
    };
    let is_total = match call.function.fun().name() {
        "count" | "min" | "max" => true,
        "sum" | "avg" => is_small,
        _ => false,
    };
    is_total
        && call.filter.is_none()
        && !call.function.is_distinct()
        && cannot_fail(argument, input)
}

#[recursive::recursive]
pub(super) fn cannot_fail(expr: &PhysicalExprRef, input: &Schema) -> bool {
    let is_safe = if let Some(cast) = expr.downcast_ref::<CastExpr>() {
        cast.expr().data_type(input).is_ok_and(|from| holds_all(cast.cast_type(), &from))
    } else if let Some(call) = expr.downcast_ref::<ScalarFunctionExpr>() {
        matches!(call.name(), "add" | "subtract" | "multiply" | "divide")
            && call.fun().signature().volatility == Volatility::Immutable
            && is_short_decimal(call.return_type())
    } else if let Some(binary) = expr.downcast_ref::<BinaryExpr>() {
        use Operator::{And, Eq, Gt, GtEq, Lt, LtEq, NotEq, Or};
        matches!(binary.op(), And | Or | Eq | NotEq | Lt | LtEq | Gt | GtEq)
    } else {
        expr.is::<Column>() || expr.is::<Literal>() || expr.is::<CaseExpr>()
    };
    is_safe && expr.children().into_iter().all(|operand| cannot_fail(operand, input))
}

fn is_short_decimal(ty: &DataType) -> bool {
    matches!(ty, DataType::Decimal128(..=DECIMAL_DIGITS_MAX, _))
}

fn holds_all(wide: &DataType, narrow: &DataType) -> bool {
    let whole_digits = |ty: &DataType| match *ty {
        DataType::Int8 => Some(3),
        DataType::Int16 => Some(5),
        DataType::Int32 => Some(10),
        DataType::Int64 => Some(19),
        DataType::Decimal128(precision, scale) => Some(i16::from(precision) - i16::from(scale)),
        _ => None,
    };
    let scale = |ty: &DataType| if let DataType::Decimal128(_, scale) = ty { *scale } else { 0 };
    match (whole_digits(wide), whole_digits(narrow)) {
        (Some(wide_digits), Some(digits)) if wide.is_decimal() || narrow.is_integer() => {
            wide_digits >= digits && scale(wide) >= scale(narrow)
        }
        (None, Some(_)) => *wide == DataType::Float64,
        _ => false,
    }
}
