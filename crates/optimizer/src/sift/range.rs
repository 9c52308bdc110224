//! A column of numbers, dates or times between constants, tested in one pass with no branch.

use arrow::array::{Array, AsArray};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::{Decimal128Type, Schema};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::expressions::{BinaryExpr, Column, Literal};
use datafusion::physical_expr::{PhysicalExprRef, conjunction};

use crate::integers::{Integers, with_integers};
use crate::vectors::mask_of;

/// Both ends are included. They are as Arrow keeps the column's values.
#[derive(Debug, Clone, Copy)]
pub(super) struct Range {
    least: i128,
    greatest: i128,
}

impl Range {
    /// `None` unless `condition` compares one column with constants of its own type.
    pub(super) fn of(condition: &PhysicalExprRef, input: &Schema) -> Option<(usize, Self)> {
        let binary = condition.downcast_ref::<BinaryExpr>()?;
        if *binary.op() == Operator::And {
            let ((column, left), (other, right)) =
                (Self::of(binary.left(), input)?, Self::of(binary.right(), input)?);
            let both = Self {
                least: left.least.max(right.least),
                greatest: left.greatest.min(right.greatest),
            };
            return (column == other).then_some((column, both));
        }
        let column = binary.left().downcast_ref::<Column>()?.index();
        let bound = binary.right().downcast_ref::<Literal>()?.value();
        let bound: i128 = match *bound {
            _ if bound.data_type() != *input.field(column).data_type() => return None,
            ScalarValue::Int8(bound) => bound?.into(),
            ScalarValue::Int16(bound) => bound?.into(),
            ScalarValue::Int32(bound) | ScalarValue::Date32(bound) => bound?.into(),
            ScalarValue::Int64(bound) | ScalarValue::TimestampMicrosecond(bound, _) => {
                bound?.into()
            }
            ScalarValue::Decimal128(bound, ..) => bound?,
            _ => return None,
        };
        let (least, greatest) = match binary.op() {
            Operator::Eq => (bound, bound),
            Operator::Lt => (i128::MIN, bound.checked_sub(1)?),
            Operator::LtEq => (i128::MIN, bound),
            Operator::Gt => (bound.checked_add(1)?, i128::MAX),
            Operator::GtEq => (bound, i128::MAX),
            _ => return None,
        };
        Some((column, Self { least, greatest }))
    }

    /// With the neighbours that bound one column made into one condition.
    pub(super) fn paired(conjuncts: Vec<&PhysicalExprRef>, input: &Schema) -> Vec<PhysicalExprRef> {
        let column =
            |conjunct: &PhysicalExprRef| Self::of(conjunct, input).map(|(column, _)| column);
        let runs = conjuncts
            .chunk_by(|left, right| column(left).is_some() && column(left) == column(right));
        runs.map(|run| conjunction(run.iter().copied().cloned())).collect()
    }

    pub(super) fn passing(self, column: &dyn Array) -> BooleanBuffer {
        let mask = match Integers::of(column) {
            Some(integers) => with_integers!(integers, values => self.mask(values)),
            None => self.mask(column.as_primitive::<Decimal128Type>().values()),
        };
        match column.nulls() {
            Some(nulls) => &mask & nulls.inner(),
            None => mask,
        }
    }

    fn mask<T: Copy + Ord + TryFrom<i128>>(self, values: &[T]) -> BooleanBuffer {
        let type_max = i128::MAX >> (128 - 8 * size_of::<T>());
        match (T::try_from(self.least.max(!type_max)), T::try_from(self.greatest.min(type_max))) {
            (Ok(least), Ok(greatest)) => {
                mask_of(values, move |it| (it >= least) & (it <= greatest))
            }
            _ => BooleanBuffer::new_unset(values.len()),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::{Int8Array, RecordBatch};
    use arrow::compute::cast;
    use arrow::datatypes::DataType;
    use datafusion::physical_expr::expressions::lit;

    use super::*;
    use crate::batches::passing_rows;

    #[test]
    fn every_pair_of_bounds_agrees_with_arrow() {
        use Operator::{Eq, Gt, GtEq, Lt, LtEq};
        let values: Int8Array =
            [i8::MIN, -1, 0, 1, i8::MAX].map(Some).into_iter().chain([None]).collect();
        for ty in [DataType::Int8, DataType::Int64, DataType::Decimal128(38, 30)] {
            let column = cast(&values, &ty).unwrap();
            let batch = RecordBatch::try_from_iter([("x", Arc::clone(&column))]).unwrap();
            let mut bounds: Vec<PhysicalExprRef> = Vec::new();
            for (row, operator) in
                (0..5).flat_map(|row| [Eq, Gt, GtEq, Lt, LtEq].map(|it| (row, it)))
            {
                let bound = lit(ScalarValue::try_from_array(&column, row).unwrap());
                bounds.push(Arc::new(BinaryExpr::new(
                    Arc::new(Column::new("x", 0)),
                    operator,
                    bound,
                )));
            }
            for (left, right) in
                bounds.iter().flat_map(|left| bounds.iter().map(move |it| (left, it)))
            {
                let both: PhysicalExprRef =
                    Arc::new(BinaryExpr::new(left.clone(), Operator::And, right.clone()));
                let (_, range) = Range::of(&both, &batch.schema()).unwrap();
                assert_eq!(
                    range.passing(&column),
                    passing_rows(both.as_ref(), &batch).unwrap(),
                    "{both}"
                );
            }
        }
    }
}
