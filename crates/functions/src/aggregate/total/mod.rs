//! `sum` and `avg`, which report an overflow where DataFusion's wrap around.
//!
//! The state is the sum, which is NULL until a value is seen, and for `avg` also the count.

mod accumulators;

use std::sync::Arc;

use arrow::array::ArrowPrimitiveType;
use arrow::datatypes::{
    DataType, Decimal128Type, Decimal256Type, Field, FieldRef, Float64Type, Int64Type, i256,
};
use datafusion::common::Result;
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::utils::{AggregateOrderSensitivity, format_state_name};
use datafusion::logical_expr::{
    Accumulator, AggregateUDFImpl, GroupsAccumulator, ReversedUDAF, Signature, Volatility,
};
use nerite_types::{Error, ErrorKind, SqlType};

use self::accumulators::{Distinct, Groups, Single};
use super::sliding::{Queue, Replay};
use super::{Aggregate, AggregateCall, Call, zero_if_null};
use crate::coerce::{AVERAGE_SCALE_MIN, implicit};
use crate::exact::{Exact, power_of_ten};
use crate::operators::arithmetic::is_largeint;
use crate::wide;

const PRECISION: u8 = SqlType::DECIMAL_PRECISION_MAX;

pub(super) static FUNCTIONS: &[Aggregate] = &[
    Aggregate::new("sum", &[], 1..=1, |call| total(call, Measure::Sum)),
    Aggregate::new("sum0", &[], 1..=1, sum_or_zero),
    Aggregate::new("avg", &[], 1..=1, |call| total(call, Measure::Average)),
    Aggregate::new("multi_distinct_sum", &[], 1..=1, |call| {
        total(call.into_distinct()?, Measure::Sum)
    }),
    Aggregate::new("multi_distinct_sum0", &[], 1..=1, |call| sum_or_zero(call.into_distinct()?)),
];

fn total(call: Call, measure: Measure) -> nerite_types::Result<AggregateCall> {
    let value = call.number(0)?;
    let (input, ty) = match (&value.ty, measure) {
        (&SqlType::Decimal { scale, .. }, _) if call.decimal256 || value.ty.is_wide_decimal() => {
            let precision = wide::PRECISION_MAX;
            (SqlType::Decimal { precision, scale }, measure.decimal_type(precision, scale))
        }
        (&SqlType::Decimal { scale, .. }, _) => {
            (value.ty.clone(), measure.decimal_type(PRECISION, scale))
        }
        (SqlType::Double, _) | (_, Measure::Average) => (SqlType::Double, SqlType::Double),
        (SqlType::LargeInt, _) => (SqlType::LargeInt, SqlType::LargeInt),
        _ => (SqlType::BigInt, SqlType::BigInt),
    };
    let argument = implicit(value, &input)?.expr;
    Ok(AggregateCall::new(Total::new(measure), vec![argument], call.distinct, ty))
}

fn sum_or_zero(call: Call) -> nerite_types::Result<AggregateCall> {
    Ok(AggregateCall { finish: zero_if_null, ..total(call, Measure::Sum)? })
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Measure {
    Sum,
    Average,
}

impl Measure {
    fn name(self) -> &'static str {
        match self {
            Self::Sum => "sum",
            Self::Average => "avg",
        }
    }

    fn decimal_type(self, precision: u8, scale: u8) -> SqlType {
        let scale = if self == Self::Sum { scale } else { scale.max(AVERAGE_SCALE_MIN) };
        SqlType::Decimal { precision, scale }
    }

    fn result_type(self, input: &DataType) -> DataType {
        match input {
            DataType::Decimal128(_, scale) => self.decimal_type(PRECISION, *scale as u8).to_arrow(),
            DataType::Decimal256(wide::PRECISION_MAX, scale) => {
                self.decimal_type(wide::PRECISION_MAX, *scale as u8).to_arrow()
            }
            other => other.clone(),
        }
    }
}

/// A type that sums are kept in.
trait Summand: ArrowPrimitiveType + Send + Sync + std::fmt::Debug {
    /// The sum, and whether it overflowed.
    fn add(sum: Self::Native, value: Self::Native) -> (Self::Native, bool);

    /// `sum * plan.factor / count`, if that is in the range of the result's type.
    fn finish(sum: Self::Native, plan: &Plan, count: i64) -> Option<Self::Native>;
}

impl Summand for Int64Type {
    fn add(sum: i64, value: i64) -> (i64, bool) {
        sum.overflowing_add(value)
    }

    fn finish(sum: i64, _: &Plan, count: i64) -> Option<i64> {
        sum.checked_div(count)
    }
}

impl Summand for Float64Type {
    fn add(sum: f64, value: f64) -> (f64, bool) {
        (sum + value, false)
    }

    fn finish(sum: f64, _: &Plan, count: i64) -> Option<f64> {
        Some(sum / count as f64)
    }
}

impl Summand for Decimal128Type {
    fn add(sum: i128, value: i128) -> (i128, bool) {
        sum.overflowing_add(value)
    }

    fn finish(sum: i128, &Plan { factor, .. }: &Plan, count: i64) -> Option<i128> {
        let result = match (factor, count) {
            (1, 1) => sum,
            _ => {
                let (whole, rest) = (sum.checked_div(count.into())?, sum % i128::from(count));
                whole.checked_mul(factor)?.checked_add(rest * factor / i128::from(count))?
            }
        };
        Exact::decimal(PRECISION, 0).checked(result)
    }
}

impl Summand for Decimal256Type {
    fn add(sum: i256, value: i256) -> (i256, bool) {
        sum.checked_add(value).map_or((sum, true), |sum| (sum, false))
    }

    fn finish(sum: i256, plan: &Plan, count: i64) -> Option<i256> {
        let (factor, count) = (i256::from_i128(plan.factor), i256::from(count));
        let (whole, rest) = (sum.checked_div(count)?, sum % count);
        let result = whole.checked_mul(factor)?.checked_add(rest * factor / count)?;
        let fits = match plan.result_type {
            DataType::Decimal256(SqlType::LARGEINT_PRECISION, _) => is_largeint(result),
            _ => wide::fits(result, wide::PRECISION_MAX),
        };
        fits.then_some(result)
    }
}

/// What one call computes, and in which types.
#[derive(Debug, Clone)]
struct Plan {
    measure: Measure,
    sum_type: DataType,
    result_type: DataType,
    /// Takes a value from the sum's scale to the result's.
    factor: i128,
}

/// Evaluates `$body` with `$summand` standing for the Arrow type of the plan's sum.
macro_rules! with_summand {
    ($plan:expr, $summand:ident => $body:expr) => {
        match $plan.sum_type {
            DataType::Int64 => {
                type $summand = Int64Type;
                $body
            }
            DataType::Decimal128(..) => {
                type $summand = Decimal128Type;
                $body
            }
            DataType::Decimal256(..) => {
                type $summand = Decimal256Type;
                $body
            }
            _ => {
                type $summand = Float64Type;
                $body
            }
        }
    };
}

impl Plan {
    fn new(measure: Measure, inputs: &[FieldRef]) -> Result<Self> {
        let input = only(inputs)?.data_type();
        let (sum_type, result_type) = (Measure::Sum.result_type(input), measure.result_type(input));
        let factor = match (&sum_type, &result_type) {
            (DataType::Decimal128(_, from), DataType::Decimal128(_, to))
            | (DataType::Decimal256(_, from), DataType::Decimal256(_, to)) => {
                power_of_ten(to.abs_diff(*from))
            }
            _ => 1,
        };
        Ok(Self { measure, sum_type, result_type, factor })
    }

    fn accumulator(&self) -> Box<dyn Accumulator> {
        with_summand!(self, T => Box::new(Single::<T>::new(self.clone())))
    }

    fn is_average(&self) -> bool {
        self.measure == Measure::Average
    }

    fn finish<T: Summand>(&self, sum: T::Native, count: i64) -> Result<T::Native> {
        T::finish(sum, self, if self.is_average() { count } else { 1 })
            .ok_or_else(|| self.overflow())
    }

    fn overflow(&self) -> datafusion::common::DataFusionError {
        let message =
            format!("arithmetic overflow: the {} does not fit its type", self.measure.name());
        Error::new(ErrorKind::OutOfRange, message)
            .with_hint("cast the argument to a wider type, or to DOUBLE")
            .into()
    }
}

fn only<T>(items: &[T]) -> Result<&T> {
    items.first().ok_or_else(|| Error::internal("an aggregate's argument is missing").into())
}

/// Takes BIGINT, LARGEINT, DOUBLE, or a DECIMAL of at most 38 digits or of exactly 76. DataFusion
/// may apply whatever is named `sum` to its own results, so the types are worked out from the input.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct Total {
    measure: Measure,
    signature: Signature,
}

impl Total {
    pub fn new(measure: Measure) -> Self {
        Self { measure, signature: Signature::any(1, Volatility::Immutable) }
    }
}

impl AggregateUDFImpl for Total {
    fn name(&self) -> &str {
        self.measure.name()
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        Ok(self.measure.result_type(only(types)?))
    }

    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        AggregateOrderSensitivity::Insensitive
    }

    fn reverse_expr(&self) -> ReversedUDAF {
        ReversedUDAF::Identical
    }

    fn state_fields(&self, call: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        let field = |part, ty| Arc::new(Field::new(format_state_name(call.name, part), ty, true));
        if call.is_distinct {
            let input = only(call.input_fields)?.data_type().clone();
            return Ok(vec![field("distinct", DataType::new_list(input, true))]);
        }
        let plan = Plan::new(self.measure, call.input_fields)?;
        let count = plan.is_average().then(|| field("count", DataType::Int64));
        Ok([field("sum", plan.sum_type)].into_iter().chain(count).collect())
    }

    fn accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        let plan = Plan::new(self.measure, call.expr_fields)?;
        if !call.is_distinct {
            return Ok(plan.accumulator());
        }
        let input_type = only(call.expr_fields)?.data_type().clone();
        Ok(Box::new(Distinct::new(plan.accumulator(), input_type)))
    }

    fn create_sliding_accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        let plan = Plan::new(self.measure, call.expr_fields)?;
        if call.is_distinct {
            let input_type = only(call.expr_fields)?.data_type().clone();
            Replay::boxed(Box::new(move || {
                Ok(Box::new(Distinct::new(plan.accumulator(), input_type.clone())))
            }))
        } else if plan.sum_type.is_floating() {
            Queue::boxed(Box::new(move || Ok(plan.accumulator())))
        } else {
            Ok(plan.accumulator())
        }
    }

    fn groups_accumulator_supported(&self, call: AccumulatorArgs) -> bool {
        !call.is_distinct
    }

    fn create_groups_accumulator(
        &self,
        call: AccumulatorArgs,
    ) -> Result<Box<dyn GroupsAccumulator>> {
        let plan = Plan::new(self.measure, call.expr_fields)?;
        Ok(with_summand!(plan, T => Box::new(Groups::<T>::new(plan))))
    }
}
