//! Window calls: `f(..) OVER (..)`, named windows and frames.

use datafusion::common::ScalarValue;
use datafusion::logical_expr::expr::{NullTreatment, Sort as SortKey, WindowFunction};
use datafusion::logical_expr::{WindowFrame, WindowFrameBound, WindowFrameUnits, lit};
use nerite_functions::{self as functions, CastMode, FunctionKind, Typed};
use nerite_syntax::ast::{self, FrameBound, FrameUnits, Literal};
use nerite_types::{Error, Result, SqlType};

use crate::block::Block;
use crate::call::result_as;
use crate::overload::Overloads;
use crate::scope::same_name;

/// Far more rows than any partition, and small enough that adding a row's position cannot overflow.
const FRAME_ROWS_MAX: u64 = 1 << 48;

/// A window with its named base merged in.
#[derive(Default)]
struct Definition<'a> {
    partition_by: &'a [ast::Expr],
    order_by: &'a [ast::OrderItem],
    frame: Option<&'a ast::Frame>,
}

impl<'a> Block<'a> {
    pub(crate) fn window_call(
        &mut self,
        call: &'a ast::Call,
        kind: FunctionKind,
        overloads: Option<Overloads>,
        window: &'a ast::Window,
    ) -> Result<Typed> {
        let name = &call.name;
        if !self.clause.allows_windows() || self.in_window_call {
            let place =
                if self.in_window_call { "another window call" } else { self.clause.name() };
            return Err(Error::invalid(format!(
                "window function `{name}` cannot be used in {place}; use QUALIFY, or a subquery"
            )));
        }
        if !call.order_by.is_empty() {
            return Err(Error::unsupported(format_args!("ORDER BY inside `{name}` with OVER")));
        }
        let takes_ignore_nulls =
            matches!(name.as_str(), "first_value" | "last_value" | "nth_value" | "lag" | "lead");
        if call.ignore_nulls && !takes_ignore_nulls {
            return Err(Error::invalid(format!("`{name}` does not take IGNORE NULLS")));
        }
        self.in_window_call = true;
        let bound = self.window_result(call, kind, overloads, window);
        self.in_window_call = false;
        bound
    }

    fn window_result(
        &mut self,
        call: &'a ast::Call,
        kind: FunctionKind,
        overloads: Option<Overloads>,
        window: &'a ast::Window,
    ) -> Result<Typed> {
        let name = &call.name;
        // A frame may be evaluated in pieces, so a volatile argument is computed beforehand.
        let arguments = self.exprs(&call.arguments)?.into_iter().map(|value| self.once(value));
        let arguments = arguments.collect();
        let definition = definition(window, self.named_windows)?;
        if kind == FunctionKind::Aggregate {
            let is_built_in = overloads.is_none();
            let aggregate = self.choose_aggregate(call, overloads, arguments)?;
            let function = if is_built_in && definition.frame.is_some_and(may_empty_and_refill) {
                WindowFunction::new(aggregate.over_any_frame(), aggregate.arguments)
            } else {
                let mut function = WindowFunction::new(aggregate.function, aggregate.arguments);
                function.params.distinct = aggregate.distinct;
                function
            };
            let function = self.over(function, &definition)?;
            return (aggregate.finish)(self.window_column(function, name, aggregate.ty));
        }
        if call.distinct {
            return Err(Error::invalid(format!("`{name}` does not take DISTINCT")));
        }
        let window = functions::window(name, arguments)?;
        let ignores_nulls = call.ignore_nulls || window.ignores_nulls;
        let mut function =
            self.over(WindowFunction::new(window.function, window.arguments), &definition)?;
        function.params.null_treatment = ignores_nulls.then_some(NullTreatment::IgnoreNulls);
        let result = self.window_column(function.clone(), name, window.ty);
        let Some(default) = window.row_default else { return Ok(result) };
        // The same shift of a value that is never NULL tells a missing row from a NULL in one.
        let shifted = if ignores_nulls {
            result.clone()
        } else {
            function.params.args[0] = lit(true);
            self.window_column(function, name, SqlType::Boolean)
        };
        functions::case(None, vec![(functions::is_null(shifted)?, default)], Some(result))
    }

    fn window_column(&mut self, function: WindowFunction, hint: &str, ty: SqlType) -> Typed {
        result_as(self.steps.window(function.into(), hint, &self.binder.names), ty)
    }

    fn over(
        &mut self,
        mut function: WindowFunction,
        definition: &Definition<'a>,
    ) -> Result<WindowFunction> {
        for key in definition.partition_by {
            let value = self.expr(key)?;
            let column = self.key_for(value, "partition")?.into();
            if !function.params.partition_by.contains(&column) {
                function.params.partition_by.push(column);
            }
        }
        (function.params.order_by, function.params.window_frame) =
            self.order_and_frame(definition)?;
        Ok(function)
    }

    fn order_and_frame(&mut self, window: &Definition<'a>) -> Result<(Vec<SortKey>, WindowFrame)> {
        let is_ordered = !window.order_by.is_empty();
        let Some(frame) = window.frame else {
            return Ok((
                self.window_keys(window.order_by)?,
                WindowFrame::new(is_ordered.then_some(false)),
            ));
        };
        let has_offset = [&frame.start, &frame.end]
            .iter()
            .any(|bound| matches!(bound, FrameBound::Preceding(_) | FrameBound::Following(_)));
        match (frame.units, window.order_by) {
            (FrameUnits::Rows, _) => {
                let unbounded = ScalarValue::UInt64(None);
                let frame = bounded(WindowFrameUnits::Rows, frame, unbounded, row_offset)?;
                Ok((self.window_keys(window.order_by)?, frame))
            }
            (FrameUnits::Range, [item]) if has_offset => self.range_with_offset(item, frame),
            (FrameUnits::Range, _) if has_offset => {
                Err(Error::invalid("a RANGE frame with an offset needs exactly one ORDER BY key"))
            }
            // With no order every row is a peer of every other.
            (FrameUnits::Range, []) => Ok((vec![], WindowFrame::new(None))),
            (FrameUnits::Range, _) => {
                let frame = bounded(WindowFrameUnits::Range, frame, ScalarValue::Null, row_offset)?;
                Ok((self.window_keys(window.order_by)?, frame))
            }
        }
    }

    fn window_keys(&mut self, items: &'a [ast::OrderItem]) -> Result<Vec<SortKey>> {
        let key = |item: &'a ast::OrderItem| {
            let value = functions::window_sort_key(self.expr(&item.expr)?)?;
            Ok(SortKey::new(self.sort_key_for(value)?.into(), !item.descending, item.nulls_first))
        };
        items.iter().map(key).collect()
    }

    /// DataFusion adds the offset in the key's own type, so the key is first made wide enough.
    fn range_with_offset(
        &mut self,
        item: &'a ast::OrderItem,
        frame: &ast::Frame,
    ) -> Result<(Vec<SortKey>, WindowFrame)> {
        let key = self.expr(&item.expr)?;
        let wide = match key.ty {
            SqlType::Float | SqlType::Double => SqlType::Double,
            SqlType::Decimal { scale, .. } if !key.ty.is_wide_decimal() => {
                SqlType::Decimal { precision: SqlType::DECIMAL_PRECISION_MAX, scale }
            }
            SqlType::TinyInt | SqlType::SmallInt | SqlType::Int | SqlType::BigInt => {
                SqlType::BigInt
            }
            SqlType::Date | SqlType::DateTime { .. } => {
                SqlType::DateTime { precision: SqlType::FRACTION_DIGITS_MAX }
            }
            ref other => {
                return Err(Error::unsupported(format_args!("a RANGE offset over a {other} key")));
            }
        };
        let frame = bounded(WindowFrameUnits::Range, frame, ScalarValue::Null, |offset| {
            range_offset(offset, &wide)
        })?;
        let key = functions::cast(key, &wide, CastMode::ErrorOnFailure)?;
        let column = self.sort_key_for(key)?;
        Ok((vec![SortKey::new(column.into(), !item.descending, item.nulls_first)], frame))
    }
}

/// A named window may extend only one declared before it, so this ends.
fn definition<'a>(
    window: &'a ast::Window,
    named: &'a [(String, ast::Window)],
) -> Result<Definition<'a>> {
    let mut merged = Definition::default();
    let (mut next, mut in_sight) = (Some(window), named);
    while let Some(window) = next.take() {
        let repeats = (!window.partition_by.is_empty() && !merged.partition_by.is_empty())
            || (!window.order_by.is_empty() && !merged.order_by.is_empty())
            || (window.frame.is_some() && merged.frame.is_some());
        if repeats {
            return Err(Error::invalid(
                "a window may add clauses to a named one, not replace them",
            ));
        }
        if merged.partition_by.is_empty() {
            merged.partition_by = &window.partition_by;
        }
        if merged.order_by.is_empty() {
            merged.order_by = &window.order_by;
        }
        merged.frame = merged.frame.or(window.frame.as_ref());
        if let Some(base) = &window.base {
            let at =
                in_sight.iter().position(|(name, _)| same_name(name, base)).ok_or_else(|| {
                    Error::invalid(format!(
                        "window `{base}` is not defined; declare it with WINDOW"
                    ))
                })?;
            (next, in_sight) = (Some(&in_sight[at].1), &in_sight[..at]);
        }
    }
    Ok(merged)
}

/// Such a frame is empty while it passes through a gap in the keys.
fn may_empty_and_refill(frame: &ast::Frame) -> bool {
    matches!(
        (frame.units, &frame.start, &frame.end),
        (FrameUnits::Range, FrameBound::Preceding(_), FrameBound::Preceding(_))
            | (FrameUnits::Range, FrameBound::Following(_), FrameBound::Following(_))
    )
}

fn bounded(
    units: WindowFrameUnits,
    frame: &ast::Frame,
    unbounded: ScalarValue,
    offset: impl Fn(&ast::Expr) -> Result<ScalarValue>,
) -> Result<WindowFrame> {
    let bound = |bound: &FrameBound| {
        Ok::<_, Error>(match bound {
            FrameBound::UnboundedPreceding => WindowFrameBound::Preceding(unbounded.clone()),
            FrameBound::Preceding(amount) => WindowFrameBound::Preceding(offset(amount)?),
            FrameBound::CurrentRow => WindowFrameBound::CurrentRow,
            FrameBound::Following(amount) => WindowFrameBound::Following(offset(amount)?),
            FrameBound::UnboundedFollowing => WindowFrameBound::Following(unbounded.clone()),
        })
    };
    let (start, end) = (bound(&frame.start)?, bound(&frame.end)?);
    let is_backwards = match (&start, &end) {
        (WindowFrameBound::Preceding(start), WindowFrameBound::Preceding(end)) => {
            !start.is_null() && start < end
        }
        (WindowFrameBound::Following(start), WindowFrameBound::Following(end)) => {
            !end.is_null() && start > end
        }
        _ => false,
    };
    if is_backwards {
        return Err(Error::invalid("the window's frame ends before it starts; swap its bounds"));
    }
    Ok(WindowFrame::new_bounds(units, start, end))
}

fn row_offset(offset: &ast::Expr) -> Result<ScalarValue> {
    let rows = whole_number(offset)
        .ok_or_else(|| Error::invalid("a ROWS offset must be a whole number, 0 or more"))?;
    Ok(ScalarValue::UInt64(Some(rows.min(FRAME_ROWS_MAX))))
}

fn range_offset(offset: &ast::Expr, key: &SqlType) -> Result<ScalarValue> {
    let value = match (offset, key) {
        (ast::Expr::Interval { amount, unit }, SqlType::DateTime { .. }) => {
            // Ten thousand years hold every date, and fewer than this many of any usable unit.
            whole_number(amount).filter(|amount| *amount <= u64::from(u32::MAX)).and_then(
                |amount| {
                    let text = match unit {
                        ast::IntervalUnit::Quarter => format!("{} month", amount * 3),
                        unit => format!("{amount} {}", unit.name()),
                    };
                    let interval =
                        arrow::compute::kernels::cast_utils::parse_interval_month_day_nano(&text);
                    interval.ok().map(|interval| ScalarValue::IntervalMonthDayNano(Some(interval)))
                },
            )
        }
        (ast::Expr::Literal(Literal::Number(digits)), _)
            if key.is_numeric() && !digits.starts_with('-') =>
        {
            let number = Typed::number(digits)?;
            let is_exact = match (&number.ty, key) {
                (_, SqlType::Double) => true,
                (SqlType::Decimal { scale, .. }, SqlType::Decimal { scale: kept, .. }) => {
                    scale <= kept
                }
                (ty, _) => ty.is_integer(),
            };
            let cast = functions::cast(number, key, CastMode::ErrorOnFailure)?;
            cast.expr.as_literal().filter(|_| is_exact).cloned()
        }
        _ => None,
    };
    value.ok_or_else(|| {
        Error::invalid(
            "a RANGE offset must be a constant, 0 or more, that the ORDER BY key can hold: \
             a number for a number, an INTERVAL for a date",
        )
    })
}

fn whole_number(expr: &ast::Expr) -> Option<u64> {
    match expr {
        ast::Expr::Literal(Literal::Number(digits) | Literal::String(digits)) => {
            digits.parse().ok()
        }
        _ => None,
    }
}
