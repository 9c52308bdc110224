//! Expressions. Parentheses leave no trace, and `NOT IN`, `NOT LIKE`, `IS NOT NULL` and the like are
//! `Not` around the plain form.

use nerite_types::SqlType;

use super::{OrderItem, Query};

#[derive(Debug, Clone, PartialEq)]
pub enum Expr {
    Literal(Literal),
    /// One or more dotted parts: `c`, `t.c`, `db.t.c`, or a path into a STRUCT.
    Column(Vec<String>),
    /// `@name`, in the case it was written in.
    UserVariable(String),
    /// `@@[global.|session.]name`.
    SystemVariable {
        scope: VariableScope,
        name: String,
    },
    /// Two or more operands.
    And(Vec<Expr>),
    /// Two or more operands.
    Or(Vec<Expr>),
    /// `NOT x` and `!x`.
    Not(Box<Expr>),
    /// `-x`. A minus sign before a number is part of the literal instead, and `+x` is just `x`.
    Negate(Box<Expr>),
    /// `~x`.
    BitNot(Box<Expr>),
    Binary {
        left: Box<Expr>,
        op: BinaryOp,
        right: Box<Expr>,
    },
    Compare {
        left: Box<Expr>,
        op: CompareOp,
        right: Box<Expr>,
    },
    /// `x IS NULL` and `x IS UNKNOWN`.
    IsNull(Box<Expr>),
    /// `x IS TRUE` or `x IS FALSE`.
    IsBoolean {
        operand: Box<Expr>,
        value: bool,
    },
    Between {
        operand: Box<Expr>,
        low: Box<Expr>,
        high: Box<Expr>,
    },
    /// `x REGEXP p` and `x RLIKE p` are calls of `regexp` instead.
    Like {
        operand: Box<Expr>,
        pattern: Box<Expr>,
        escape: Option<char>,
    },
    /// The list is never empty.
    InList {
        operand: Box<Expr>,
        list: Vec<Expr>,
    },
    /// `x op ANY (query)` or `x op ALL (query)`. `x IN (query)` is `x = ANY (query)`.
    Quantified {
        operand: Box<Expr>,
        op: CompareOp,
        quantifier: Quantifier,
        query: Box<Query>,
    },
    Exists(Box<Query>),
    /// A query used as one value.
    Subquery(Box<Query>),
    /// `(a, b)`: two or more values.
    Row(Vec<Expr>),
    Case {
        operand: Option<Box<Expr>>,
        /// `(WHEN, THEN)`; never empty.
        branches: Vec<(Expr, Expr)>,
        otherwise: Option<Box<Expr>>,
    },
    /// CAST, TRY_CAST and CONVERT. SIGNED is BIGINT, UNSIGNED is LARGEINT, and CHAR or VARCHAR
    /// without a length is STRING.
    Cast {
        operand: Box<Expr>,
        ty: SqlType,
        is_try: bool,
    },
    /// `INTERVAL amount unit`, which may appear wherever an expression may.
    Interval {
        amount: Box<Expr>,
        unit: IntervalUnit,
    },
    Call(Box<Call>),
    /// `x -> body` or `(x, y) -> body`, which may appear wherever an expression may.
    Lambda {
        /// Never empty.
        parameters: Vec<String>,
        body: Box<Expr>,
    },
}

#[derive(Debug, Clone, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Literal {
    Null,
    Boolean(bool),
    /// As written, perhaps with a leading `-`: `7`, `-007`, `1.50`, `.5`, `1.`, `2E-3`.
    Number(String),
    /// With its escapes resolved. `X'6869'` is one too.
    String(String),
    /// An `X'..'` string or a parameter that is not UTF-8.
    Bytes(Vec<u8>),
    /// `DATE '...'`; the text is not checked.
    Date(String),
    /// `TIMESTAMP '...'` or `DATETIME '...'`; the text is not checked.
    DateTime(String),
}

impl Literal {
    pub fn of_bytes(bytes: Vec<u8>) -> Self {
        String::from_utf8(bytes).map_or_else(|error| Self::Bytes(error.into_bytes()), Self::String)
    }

    /// Digits with perhaps a sign and a point. Any other text stays text, for a cast to judge.
    pub fn of_decimal(text: &[u8]) -> Self {
        let digits = text.strip_prefix(b"-").unwrap_or(text);
        let is_number = digits.iter().any(u8::is_ascii_digit)
            && digits.iter().filter(|byte| !byte.is_ascii_digit()).all(|byte| *byte == b'.')
            && digits.iter().filter(|byte| **byte == b'.').nth(1).is_none();
        match Self::of_bytes(text.to_vec()) {
            Self::String(digits) if is_number => Self::Number(digits),
            other => other,
        }
    }

    /// With an exponent, which is what makes a number a DOUBLE.
    pub fn of_double(value: f64) -> Self {
        match value.is_finite() {
            true => Self::Number(format!("{value}e0")),
            false => Self::String(value.to_string()),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum VariableScope {
    Session,
    Global,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum BinaryOp {
    Add,
    Subtract,
    Multiply,
    Divide,
    /// `DIV`.
    IntegerDivide,
    /// `%` and `MOD`.
    Modulo,
    BitAnd,
    BitOr,
    /// `^`.
    BitXor,
    /// The logical `XOR`.
    Xor,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CompareOp {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    /// `<=>` and `IS NOT DISTINCT FROM`.
    NullSafeEqual,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Quantifier {
    Any,
    All,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum IntervalUnit {
    Year,
    Quarter,
    Month,
    Week,
    Day,
    Hour,
    Minute,
    Second,
    Millisecond,
    Microsecond,
}

impl IntervalUnit {
    /// Lower case and singular.
    pub fn name(self) -> &'static str {
        match self {
            Self::Year => "year",
            Self::Quarter => "quarter",
            Self::Month => "month",
            Self::Week => "week",
            Self::Day => "day",
            Self::Hour => "hour",
            Self::Minute => "minute",
            Self::Second => "second",
            Self::Millisecond => "millisecond",
            Self::Microsecond => "microsecond",
        }
    }
}

/// A scalar, aggregate or window call. Special syntax arrives as a plain call:
///
/// | Written | Call |
/// |---|---|
/// | `count(*)` | `count()` |
/// | `EXTRACT(YEAR FROM x)` | `year(x)` |
/// | `TRIM([BOTH \| LEADING \| TRAILING] t FROM s)` | `trim(s, t)`, `ltrim(s, t)`, `rtrim(s, t)` |
/// | `SUBSTRING(s FROM a FOR n)` | `substring(s, a, n)` |
/// | `POSITION(t IN s)` | `locate(t, s)` |
/// | `group_concat(x SEPARATOR s)` | `group_concat(x, s)` |
/// | `timestampadd(DAY, n, x)`, `timestampdiff(DAY, a, b)` | the unit is the string `'day'` |
/// | `CURRENT_DATE`, `CURRENT_TIME`, `CURRENT_TIMESTAMP`, `CURRENT_USER` | the same name, with no arguments |
/// | `LOCALTIME`, `LOCALTIMESTAMP` | `current_timestamp()` |
/// | `[1, 2]`, `{'a': 1}` | `array(1, 2)`, `map('a', 1)` |
/// | `a[i]`, `f(x).name` | `element_at(a, i)`, `struct_element(f(x), 'name')` |
/// | `s REGEXP p` | `regexp(s, p)` |
/// | `a << n`, `a >> n` | `bit_shift_left(a, n)`, `bit_shift_right(a, n)` |
/// | `a \|\| b` under PIPES_AS_CONCAT | `concat(a, b)` |
#[derive(Debug, Clone, PartialEq)]
pub struct Call {
    /// The `db` of `db.f(..)`.
    pub database: Option<String>,
    /// Lower case.
    pub name: String,
    pub arguments: Vec<Expr>,
    pub distinct: bool,
    /// An aggregate's own ORDER BY.
    pub order_by: Vec<OrderItem>,
    pub ignore_nulls: bool,
    pub over: Option<Window>,
}

/// `OVER w` is a window with only a `base`.
#[derive(Debug, Clone, PartialEq, Default)]
pub struct Window {
    /// A window of the WINDOW clause that this one extends.
    pub base: Option<String>,
    pub partition_by: Vec<Expr>,
    pub order_by: Vec<OrderItem>,
    pub frame: Option<Frame>,
}

/// The parser has checked that `start` is not of a later kind than `end`, that `start` is not
/// UNBOUNDED FOLLOWING, and that `end` is not UNBOUNDED PRECEDING.
#[derive(Debug, Clone, PartialEq)]
pub struct Frame {
    pub units: FrameUnits,
    pub start: FrameBound,
    /// CURRENT ROW if only a start was written.
    pub end: FrameBound,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FrameUnits {
    Rows,
    Range,
}

#[derive(Debug, Clone, PartialEq)]
pub enum FrameBound {
    UnboundedPreceding,
    Preceding(Expr),
    CurrentRow,
    Following(Expr),
    UnboundedFollowing,
}
