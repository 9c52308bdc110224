//! Expressions: each form of the syntax tree, handed to its typing rule.

use datafusion::common::tree_node::TreeNode;
use nerite_functions::{self as functions, Arithmetic, CastMode, Comparison, Typed};
use nerite_syntax::ast::{self, BinaryOp, CompareOp, Literal};
use nerite_types::{Error, ErrorKind, Result, SqlType};

use crate::block::{Block, Clause};

/// A row before IN is copied for each item, so nesting one in another multiplies its size.
const COPIED_NODES_MAX: usize = 10_000;

impl<'a> Block<'a> {
    #[recursive::recursive]
    pub(crate) fn expr(&mut self, expr: &'a ast::Expr) -> Result<Typed> {
        if let Some(key) = self.as_group_key(expr) {
            return Ok(key);
        }
        match expr {
            ast::Expr::Literal(literal) => self::literal(literal, self.binder.context),
            ast::Expr::Column(path) => self.name(path),
            ast::Expr::UserVariable(name) => {
                let Typed { expr, ty } = self.binder.environment.user_variable(name);
                Ok(Typed { expr, ty: ty.in_zone(self.binder.context.time_zone) })
            }
            ast::Expr::SystemVariable { scope, name } => {
                self.binder.environment.system_variable(*scope, name)
            }
            ast::Expr::And(operands) => functions::and(self.exprs(operands)?),
            ast::Expr::Or(operands) => functions::or(self.exprs(operands)?),
            ast::Expr::Not(operand) => functions::not(self.expr(operand)?),
            ast::Expr::Negate(operand) => functions::negate(self.expr(operand)?),
            ast::Expr::BitNot(operand) => functions::bit_not(self.expr(operand)?),
            ast::Expr::Binary { left, op, right } => self.binary(left, *op, right),
            ast::Expr::Compare { left, op, right } => {
                let (mut left, mut right) = (self.row(left)?, self.row(right)?);
                if left.iter().any(|value| self.holds_keywords(value)) {
                    (left, right) = (self.in_upper_case(left)?, self.in_upper_case(right)?);
                }
                compare_rows(*op, left, right)
            }
            ast::Expr::IsNull(operand) => functions::is_null(self.expr(operand)?),
            ast::Expr::IsBoolean { operand, value: true } => {
                functions::is_true(self.expr(operand)?)
            }
            ast::Expr::IsBoolean { operand, value: false } => {
                functions::is_false(self.expr(operand)?)
            }
            ast::Expr::Between { operand, low, high } => {
                functions::between(self.expr(operand)?, self.expr(low)?, self.expr(high)?)
            }
            ast::Expr::Like { operand, pattern, escape } => {
                functions::like(self.expr(operand)?, self.expr(pattern)?, *escape)
            }
            ast::Expr::InList { operand, list } => self.in_list(operand, list),
            ast::Expr::Quantified { .. } | ast::Expr::Exists(_) | ast::Expr::Subquery(_)
                if self.clause == Clause::Lambda =>
            {
                Err(Error::unsupported("a subquery in a lambda")
                    .with_hint("compute it as a column in FROM, and use that"))
            }
            ast::Expr::Quantified { operand, op, quantifier, query } => {
                self.quantified(operand, *op, *quantifier, query)
            }
            ast::Expr::Exists(query) => self.exists(query),
            ast::Expr::Subquery(query) => self.scalar_subquery(query),
            ast::Expr::Case { operand, branches, otherwise } => {
                let operand = operand.as_deref().map(|operand| self.expr(operand)).transpose()?;
                let branches = (branches.iter())
                    .map(|(when, then)| Ok((self.expr(when)?, self.expr(then)?)))
                    .collect::<Result<_>>()?;
                let otherwise = otherwise.as_deref().map(|value| self.expr(value)).transpose()?;
                functions::case(operand, branches, otherwise)
            }
            ast::Expr::Cast { operand, ty, is_try } => {
                let mode = if *is_try { CastMode::NullOnFailure } else { self.cast_mode() };
                let ty = ty.in_zone(self.binder.context.time_zone);
                functions::cast(self.expr(operand)?, &ty, mode)
            }
            ast::Expr::Call(call) => self.call(call),
            ast::Expr::Lambda { .. } => Err(Error::invalid(
                "a lambda is not a value; it comes first in a function such as array_map. \
                 To read JSON, use json_extract",
            )),
            ast::Expr::Row(_) => Err(Error::invalid(
                "a row such as (a, b) is not a value; it can only be compared, or come before IN",
            )),
            ast::Expr::Interval { .. } => Err(Error::invalid(
                "an INTERVAL is not a value; add it to a date, or subtract it from one",
            )),
        }
    }

    pub(crate) fn exprs(&mut self, exprs: &'a [ast::Expr]) -> Result<Vec<Typed>> {
        exprs.iter().map(|expr| self.expr(expr)).collect()
    }

    /// The values of `(a, b)`, or the one value of anything else.
    pub(crate) fn row(&mut self, expr: &'a ast::Expr) -> Result<Vec<Typed>> {
        match expr {
            ast::Expr::Row(values) => self.exprs(values),
            value => Ok(vec![self.expr(value)?]),
        }
    }

    fn holds_keywords(&self, value: &Typed) -> bool {
        let columns = self.binder.keyword_columns.borrow();
        value.expr.try_as_col().is_some_and(|column| columns.contains(column))
    }

    fn in_upper_case(&self, values: Vec<Typed>) -> Result<Vec<Typed>> {
        let upper = |value| functions::scalar("upper", vec![value], self.binder.context);
        values.into_iter().map(upper).collect()
    }

    pub(crate) fn cast_mode(&self) -> CastMode {
        if self.binder.context.strict_cast {
            CastMode::ErrorOnFailure
        } else {
            CastMode::NullOnFailure
        }
    }

    fn binary(&mut self, left: &'a ast::Expr, op: BinaryOp, right: &'a ast::Expr) -> Result<Typed> {
        let operation = match (left, op, right) {
            (date, BinaryOp::Add | BinaryOp::Subtract, ast::Expr::Interval { amount, unit })
            | (ast::Expr::Interval { amount, unit }, BinaryOp::Add, date) => {
                let (date, amount) = (self.expr(date)?, self.expr(amount)?);
                return functions::add_interval(
                    date,
                    amount,
                    unit.name(),
                    op == BinaryOp::Subtract,
                );
            }
            (_, BinaryOp::Xor, _) => return functions::xor(self.expr(left)?, self.expr(right)?),
            (_, BinaryOp::Add, _) => Arithmetic::Add,
            (_, BinaryOp::Subtract, _) => Arithmetic::Subtract,
            (_, BinaryOp::Multiply, _) => Arithmetic::Multiply,
            (_, BinaryOp::Divide, _) => Arithmetic::Divide,
            (_, BinaryOp::IntegerDivide, _) => Arithmetic::IntegerDivide,
            (_, BinaryOp::Modulo, _) => Arithmetic::Modulo,
            (_, BinaryOp::BitAnd, _) => Arithmetic::BitAnd,
            (_, BinaryOp::BitOr, _) => Arithmetic::BitOr,
            (_, BinaryOp::BitXor, _) => Arithmetic::BitXor,
        };
        self.binder.context.arithmetic(operation, self.expr(left)?, self.expr(right)?)
    }

    fn in_list(&mut self, operand: &'a ast::Expr, list: &'a [ast::Expr]) -> Result<Typed> {
        if !matches!(operand, ast::Expr::Row(_)) {
            return functions::in_list(self.expr(operand)?, self.exprs(list)?);
        }
        let operand = self.reusable_row(operand)?;
        if list.len() > 1 && operand.iter().any(is_too_large_to_copy) {
            let message = format!(
                "a member of the row before IN expands to more than {COPIED_NODES_MAX} terms; \
                 simplify the statement"
            );
            return Err(Error::new(ErrorKind::Limit, message));
        }
        let matches = (list.iter())
            .map(|item| compare_rows(CompareOp::Equal, operand.clone(), self.row(item)?))
            .collect::<Result<_>>()?;
        functions::or(matches)
    }

    /// As [`Self::row`], for values that will be copied.
    pub(crate) fn reusable_row(&mut self, expr: &'a ast::Expr) -> Result<Vec<Typed>> {
        let values = self.row(expr)?;
        if self.clause == Clause::Lambda && values.iter().any(|value| value.expr.is_volatile()) {
            return Err(Error::unsupported("a row with a volatile call before IN, in a lambda,")
                .with_hint("compare its members one by one"));
        }
        Ok(values.into_iter().map(|value| self.once(value)).collect())
    }
}

fn is_too_large_to_copy(value: &Typed) -> bool {
    let mut nodes = 0;
    let found = value.expr.exists(|_| {
        nodes += 1;
        Ok(nodes > COPIED_NODES_MAX)
    });
    found.unwrap_or(true)
}

fn literal(literal: &Literal, context: &functions::Context) -> Result<Typed> {
    let parsed =
        |text: &str, ty| functions::cast(Typed::string(text), &ty, CastMode::ErrorOnFailure);
    match literal {
        Literal::Null => Ok(Typed::null()),
        Literal::Boolean(value) => Ok(Typed::boolean(*value)),
        Literal::Number(digits) => context.number(digits),
        Literal::String(text) => Ok(Typed::string(text)),
        Literal::Bytes(bytes) => Ok(Typed::binary(bytes)),
        Literal::Date(text) => parsed(text, SqlType::Date),
        Literal::DateTime(text) => {
            let fraction = text.rsplit_once('.').map_or("", |(_, fraction)| fraction);
            let digits = fraction.bytes().take_while(u8::is_ascii_digit).count();
            let precision = digits.min(SqlType::FRACTION_DIGITS_MAX.into()) as u8;
            parsed(text, SqlType::DateTime { precision })
        }
    }
}

/// Compares single values, or rows of equal length member by member.
pub(crate) fn compare_rows(op: CompareOp, left: Vec<Typed>, right: Vec<Typed>) -> Result<Typed> {
    if left.len() != right.len() {
        return Err(Error::invalid(format!(
            "Operand should contain {} column(s), but has {}; both sides need the same number",
            left.len(),
            right.len()
        )));
    }
    let comparison = match op {
        CompareOp::Equal => Comparison::Eq,
        CompareOp::NotEqual => Comparison::NotEq,
        CompareOp::Less => Comparison::Lt,
        CompareOp::LessOrEqual => Comparison::LtEq,
        CompareOp::Greater => Comparison::Gt,
        CompareOp::GreaterOrEqual => Comparison::GtEq,
        CompareOp::NullSafeEqual => Comparison::NullSafeEq,
    };
    let mut members = (left.into_iter().zip(right))
        .map(|(left, right)| functions::compare(comparison, left, right))
        .collect::<Result<Vec<_>>>()?;
    match op {
        _ if members.len() == 1 => Ok(members.remove(0)),
        CompareOp::Equal | CompareOp::NullSafeEqual => functions::and(members),
        CompareOp::NotEqual => functions::or(members),
        _ => Err(Error::unsupported("comparing rows with <, <=, > or >=")
            .with_hint("compare their members one by one")),
    }
}
