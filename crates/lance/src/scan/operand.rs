//! A stored column as one side of a comparison whose other side is a constant.
//!
//! The statement compares in SQL's types, which are often wider than Lance's. Lance uses an index
//! only on a bare column, so the constant is moved to the column's type instead:
//!
//! ```text
//! uint8 n:    CAST(n AS DECIMAL) < 2.5  =>  n <= 2
//!             n > -1                    =>  n IS NOT NULL
//! ```

use arrow::datatypes::{DataType, Field, Schema, i256};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Expr, Operator, Volatility, binary_expr, ident, lit};
use nerite_types::{MICROS_PER_DAY, SqlType};

use crate::types::{nanos_in, sql_type};

pub(super) struct Operand<'a> {
    pub field: &'a Field,
    /// Whether a float's zeros are one value and its NaNs above every number. If not, the
    /// statement compares in Arrow's total order.
    is_canonical: bool,
}

/// Where a constant lies among the values of a column's type.
enum Place {
    At(ScalarValue),
    /// Between this value and the next.
    After(ScalarValue),
    BeforeAll,
    AfterAll,
}

impl<'a> Operand<'a> {
    /// The binder leaves a cast to DataFusion only if it changes no value, or else to a float.
    pub fn of(expr: &Expr, stored: &'a Schema) -> Option<Self> {
        let (expr, is_canonical) = match builtin_call(expr) {
            Some(("canonical", [value])) => (value, true),
            _ => (expr, false),
        };
        let column = if let Expr::Cast(cast) = expr { &cast.expr } else { expr };
        let field = stored.field_with_name(&column.try_as_col()?.name).ok()?;
        let is_plain = !matches!(sql_type(field), SqlType::Json | SqlType::Unsupported);
        is_plain.then_some(Self { field, is_canonical })
    }

    pub fn column(&self) -> Expr {
        ident(self.field.name())
    }

    /// Whether Lance is trusted to compare values of this type.
    pub fn is_comparable(&self) -> bool {
        use DataType::*;
        match self.field.data_type() {
            Boolean | Float32 | Float64 | Decimal128(..) | Utf8 | LargeUtf8 | Date32 => true,
            // A nanosecond that we cut would still count there.
            Timestamp(unit, None) => nanos_in(*unit) > 1,
            other => other.is_integer(),
        }
    }

    pub fn text(&self, text: &str) -> Option<ScalarValue> {
        match self.field.data_type() {
            DataType::Utf8 => Some(ScalarValue::Utf8(Some(text.to_owned()))),
            DataType::LargeUtf8 => Some(ScalarValue::LargeUtf8(Some(text.to_owned()))),
            _ => None,
        }
    }

    /// Lance and DataFusion take some negations to be true of NULL, so each rules NULL out.
    pub fn and_not_null(&self, negation: Expr) -> Expr {
        negation.and(self.column().is_not_null())
    }

    /// True of just the rows for which `self op constant` is.
    pub fn compare(&self, op: Operator, constant: &ScalarValue) -> Option<Expr> {
        use Operator::{Eq, Gt, GtEq, Lt, LtEq, NotEq};
        if !matches!(op, Eq | NotEq) && *self.field.data_type() == DataType::Boolean {
            return None;
        }
        let (op, value) = match (self.place(constant)?, op) {
            (Place::At(value), _) => (op, value),
            (Place::After(value), Lt | LtEq) => (LtEq, value),
            (Place::After(value), Gt | GtEq) => (Gt, value),
            (_, NotEq) | (Place::BeforeAll, Gt | GtEq) | (Place::AfterAll, Lt | LtEq) => {
                return Some(self.column().is_not_null());
            }
            _ => return Some(lit(false)),
        };
        let least = match value {
            ScalarValue::Float32(_) if self.is_canonical => Some(lit(f32::NEG_INFINITY)),
            ScalarValue::Float64(_) if self.is_canonical => Some(lit(f64::NEG_INFINITY)),
            _ => None,
        };
        let comparison = binary_expr(self.column(), op, lit(value));
        // Lance takes -0 for 0, as we do, but puts a NaN whose sign is set below -Infinity.
        Some(match (op, least) {
            (NotEq, _) => self.and_not_null(comparison),
            (Gt | GtEq, Some(least)) => comparison.or(self.column().lt(least)),
            (Lt | LtEq, Some(least)) => comparison.and(self.column().gt_eq(least)),
            _ => comparison,
        })
    }

    /// True of just the rows for which `self [NOT] IN (constants)` is.
    pub fn is_in(&self, constants: &[ScalarValue], is_negated: bool) -> Option<Expr> {
        let mut values = Vec::new();
        for constant in constants {
            if let Place::At(value) = self.place(constant)? {
                values.push(lit(value));
            }
        }
        Some(match (values.is_empty(), is_negated) {
            (true, false) => lit(false),
            (true, true) => self.column().is_not_null(),
            (false, false) => self.column().in_list(values, false),
            (false, true) => self.and_not_null(self.column().in_list(values, true)),
        })
    }

    /// `None` for NULL, and for any pair of types that is not known to be safe.
    fn place(&self, constant: &ScalarValue) -> Option<Place> {
        if !self.is_comparable() {
            return None;
        }
        let stored = self.field.data_type();
        match (stored, constant) {
            (DataType::Boolean, ScalarValue::Boolean(Some(_)))
            | (DataType::Date32, ScalarValue::Date32(Some(_))) => Some(Place::At(constant.clone())),
            (DataType::Utf8 | DataType::LargeUtf8, _) => {
                self.text(constant.try_as_str()??).map(Place::At)
            }
            (DataType::Float32, ScalarValue::Float32(Some(value))) => {
                self.place_float((*value).into())
            }
            (DataType::Float32 | DataType::Float64, ScalarValue::Float64(Some(value))) => {
                self.place_float(*value)
            }
            (DataType::Date32, ScalarValue::TimestampMicrosecond(Some(micros), None)) => {
                place_count((*micros).into(), MICROS_PER_DAY.into(), stored)
            }
            (
                DataType::Timestamp(unit, _),
                ScalarValue::TimestampMicrosecond(Some(micros), None),
            ) => place_count((*micros).into(), (nanos_in(*unit) / 1000).into(), stored),
            (DataType::Decimal128(_, scale), _) => place_number(constant, *scale, stored),
            _ if stored.is_integer() => place_number(constant, 0, stored),
            _ => None,
        }
    }

    fn place_float(&self, value: f64) -> Option<Place> {
        if value.is_nan() || (value == 0.0 && !self.is_canonical) {
            return None;
        }
        let narrow = value as f32;
        Some(match self.field.data_type() {
            DataType::Float64 => Place::At(value.into()),
            _ if f64::from(narrow) == value => Place::At(narrow.into()),
            _ if f64::from(narrow) < value => Place::After(narrow.into()),
            _ => Place::After(narrow.next_down().into()),
        })
    }
}

/// The name and arguments of a call of one of our functions. Users' functions are volatile.
pub(super) fn builtin_call(expr: &Expr) -> Option<(&str, &[Expr])> {
    let Expr::ScalarFunction(call) = expr else { return None };
    (call.func.signature().volatility == Volatility::Immutable)
        .then(|| (call.name(), &call.args[..]))
}

fn place_number(constant: &ScalarValue, stored_scale: i8, stored: &DataType) -> Option<Place> {
    let (unscaled, scale): (i256, i8) = match *constant {
        ScalarValue::Int8(value) => (value?.into(), 0),
        ScalarValue::Int16(value) => (value?.into(), 0),
        ScalarValue::Int32(value) => (value?.into(), 0),
        ScalarValue::Int64(value) => (value?.into(), 0),
        ScalarValue::Decimal128(value, _, scale) => (i256::from_i128(value?), scale),
        ScalarValue::Decimal256(value, _, scale) => (value?, scale),
        _ => return None,
    };
    let extra_digits = u32::try_from(scale.checked_sub(stored_scale)?).ok()?;
    place_count(unscaled, i256::from(10).checked_pow(extra_digits)?, stored)
}

/// Places `count`, of which `step` make one of the column's units.
fn place_count(count: i256, step: i256, stored: &DataType) -> Option<Place> {
    let rest = count.checked_rem(step)?;
    let floor = count.checked_div(step)? - i256::from(i8::from(rest.is_negative()));
    let value = floor.to_i128().and_then(|floor| match *stored {
        DataType::Int8 => Some(i8::try_from(floor).ok()?.into()),
        DataType::Int16 => Some(i16::try_from(floor).ok()?.into()),
        DataType::Int32 => Some(i32::try_from(floor).ok()?.into()),
        DataType::UInt8 => Some(u8::try_from(floor).ok()?.into()),
        DataType::UInt16 => Some(u16::try_from(floor).ok()?.into()),
        DataType::UInt32 => Some(u32::try_from(floor).ok()?.into()),
        DataType::UInt64 => Some(u64::try_from(floor).ok()?.into()),
        DataType::Date32 => Some(ScalarValue::Date32(Some(floor.try_into().ok()?))),
        DataType::Decimal128(precision, scale) => {
            let digits = floor.unsigned_abs().checked_ilog10().map_or(1, |power| power + 1);
            (digits <= precision.into()).then_some(ScalarValue::Decimal128(
                Some(floor),
                precision,
                scale,
            ))
        }
        _ => ScalarValue::from(i64::try_from(floor).ok()?).cast_to(stored).ok(),
    });
    Some(match value {
        Some(value) if rest == i256::ZERO => Place::At(value),
        Some(value) => Place::After(value),
        None if floor.is_negative() => Place::BeforeAll,
        None => Place::AfterAll,
    })
}
