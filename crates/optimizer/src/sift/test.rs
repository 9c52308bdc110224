//! One of the conditions that a row must pass, and what has been seen of it.

use std::fmt;
use std::sync::Arc;

use arrow::array::{RecordBatch, UInt32Array};
use arrow::buffer::BooleanBuffer;
use arrow::compute::take_arrays;
use arrow::datatypes::{DataType, Schema, SchemaRef};
use datafusion::common::cast::as_string_view_array;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::expressions::{
    BinaryExpr, CastExpr, Column, InListExpr, IsNotNullExpr, IsNullExpr, LikeExpr, Literal, NotExpr,
};
use datafusion::physical_expr::utils::collect_columns;
use nerite_types::KeySet;

use super::pieces::Pieces;
use super::range::Range;
use crate::batches::{batch_of, passing_rows};
use crate::join::KeyFilterSlot;

/// Costs per row, against 1 for comparing two numbers.
const KEY_FILTER_COST: f64 = 2.0;
const TEXT_COST: f64 = 4.0;
const LIST_COST: f64 = 6.0;
const PATTERN_COST: f64 = 30.0;

#[derive(Debug, Clone)]
pub(super) struct Test {
    /// The columns that it reads.
    columns: Vec<usize>,
    schema: SchemaRef,
    kind: Kind,
    /// `None` if it might raise an error. It then sees only the rows that passed all before it.
    pub(super) cost: Option<f64>,
}

#[derive(Debug, Clone)]
enum Kind {
    /// As written, and as it is evaluated on `columns` alone.
    Condition(PhysicalExprRef, PhysicalExprRef),
    Pattern(PhysicalExprRef, Arc<Pieces>),
    Range(PhysicalExprRef, Range),
    Keys(KeyFilterSlot),
}

impl Test {
    pub(super) fn of_condition(condition: &PhysicalExprRef, input: &Schema) -> Result<Self> {
        let mut columns: Vec<_> = collect_columns(condition).iter().map(Column::index).collect();
        columns.sort_unstable();
        columns.dedup();
        let narrowed = Arc::clone(condition).transform_up(|node| {
            let Some(column) = node.downcast_ref::<Column>() else {
                return Ok(Transformed::no(node));
            };
            let index = columns.partition_point(|index| *index < column.index());
            Ok(Transformed::yes(Arc::new(Column::new(column.name(), index)) as PhysicalExprRef))
        });
        let range = Range::of(condition, input).map(|(_, range)| range);
        Ok(Self {
            schema: Arc::new(input.project(&columns)?),
            kind: match (Pieces::of(condition), range) {
                (Some(pieces), _) => Kind::Pattern(Arc::clone(condition), Arc::new(pieces)),
                (None, Some(range)) => Kind::Range(Arc::clone(condition), range),
                (None, None) => Kind::Condition(Arc::clone(condition), narrowed.data()?),
            },
            cost: if range.is_some() { Some(1.0) } else { cost_if_safe(condition, input)? },
            columns,
        })
    }

    pub(super) fn of_keys(column: usize, slot: KeyFilterSlot, input: &Schema) -> Result<Self> {
        let schema = Arc::new(input.project(&[column])?);
        Ok(Self {
            columns: vec![column],
            schema,
            kind: Kind::Keys(slot),
            cost: Some(KEY_FILTER_COST),
        })
    }

    /// Whether the answer is the same without it, since a join above drops the same rows.
    pub(super) fn is_optional(&self) -> bool {
        matches!(self.kind, Kind::Keys(_))
    }

    /// The column and its keys, if it is a join's and that join has found them.
    pub(super) fn wanted_keys(&self) -> Option<(usize, Arc<dyn KeySet>)> {
        let Kind::Keys(slot) = &self.kind else { return None };
        Some((self.columns[0], slot.lock().clone()?))
    }

    /// A flag for each of `rows`, or for each row of the batch.
    pub(super) fn passing(
        &self,
        batch: &RecordBatch,
        rows: Option<&UInt32Array>,
    ) -> Result<BooleanBuffer> {
        let mut columns: Vec<_> =
            self.columns.iter().map(|index| Arc::clone(batch.column(*index))).collect();
        let row_count = rows.map_or(batch.num_rows(), UInt32Array::len);
        if let Some(rows) = rows {
            columns = take_arrays(&columns, rows, None)?;
        }
        match &self.kind {
            Kind::Condition(_, condition) => {
                passing_rows(condition.as_ref(), &batch_of(&self.schema, columns, row_count)?)
            }
            Kind::Pattern(_, pieces) => Ok(pieces.passing(as_string_view_array(&columns[0])?)),
            Kind::Range(_, range) => Ok(range.passing(&columns[0])),
            Kind::Keys(slot) => {
                let filter = slot.lock().clone();
                Ok(filter
                    .map_or_else(|| BooleanBuffer::new_set(row_count), |it| it.mask(&columns[0])))
            }
        }
    }
}

impl fmt::Display for Test {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match &self.kind {
            Kind::Condition(condition, _)
            | Kind::Pattern(condition, _)
            | Kind::Range(condition, _) => {
                write!(out, "{condition}")
            }
            Kind::Keys(_) => write!(out, "{} IN join keys", self.schema.field(0).name()),
        }
    }
}

/// `None` unless `condition` is made only of parts that no value can make fail.
fn cost_if_safe(condition: &PhysicalExprRef, input: &Schema) -> Result<Option<f64>> {
    let mut total = 0.0;
    let search = condition.apply(|node| {
        let cost = if let Some(binary) = node.downcast_ref::<BinaryExpr>() {
            use Operator::{And, Eq, Gt, GtEq, Lt, LtEq, NotEq, Or};
            let is_text = binary.left().data_type(input)? == DataType::Utf8View;
            matches!(binary.op(), And | Or | Eq | NotEq | Lt | LtEq | Gt | GtEq)
                .then_some(if is_text { TEXT_COST } else { 1.0 })
        } else if let Some(cast) = node.downcast_ref::<CastExpr>() {
            cast.is_bigger_cast(&cast.expr().data_type(input)?).then_some(1.0)
        } else if let Some(like) = node.downcast_ref::<LikeExpr>() {
            like.pattern().is::<Literal>().then_some(PATTERN_COST)
        } else if node.is::<InListExpr>() {
            Some(LIST_COST)
        } else {
            let is_test =
                node.is::<IsNullExpr>() || node.is::<IsNotNullExpr>() || node.is::<NotExpr>();
            (is_test || node.is::<Column>() || node.is::<Literal>()).then_some(0.0)
        };
        total += cost.unwrap_or(0.0);
        Ok(if cost.is_some() { TreeNodeRecursion::Continue } else { TreeNodeRecursion::Stop })
    })?;
    Ok((search != TreeNodeRecursion::Stop).then_some(total))
}
