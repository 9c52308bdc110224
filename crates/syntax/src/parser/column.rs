//! The definition of a column. Its options may come in any order, each at most once.

use std::f64::consts;

use nerite_types::{Result, SqlType};

use super::Parser;
use crate::ast::{Aggregation, ColumnDefault, ColumnDefinition, Generated};
use crate::lexer::TokenKind;

const AGGREGATIONS: &[(&str, Aggregation)] = &[
    ("SUM", Aggregation::Sum),
    ("MIN", Aggregation::Min),
    ("MAX", Aggregation::Max),
    ("REPLACE", Aggregation::Replace),
    ("REPLACE_IF_NOT_NULL", Aggregation::ReplaceIfNotNull),
    ("BITMAP_UNION", Aggregation::BitmapUnion),
    ("HLL_UNION", Aggregation::HllUnion),
    ("QUANTILE_UNION", Aggregation::QuantileUnion),
    ("GENERIC", Aggregation::Generic),
];

const REFUSED_OPTIONS: &[&str] = &["PRIMARY KEY", "REFERENCES", "UNIQUE", "VIRTUAL"];

impl Parser<'_> {
    pub(super) fn column_definition(&mut self) -> Result<ColumnDefinition> {
        let column = self.typed_column()?;
        self.column_options(column)
    }

    /// A name and a type.
    pub(super) fn typed_column(&mut self) -> Result<ColumnDefinition> {
        let name = self.name()?;
        let (ty, dimension) = self.column_type()?;
        Ok(ColumnDefinition { dimension, ..ColumnDefinition::plain(name, ty) })
    }

    pub(super) fn column_options(
        &mut self,
        mut column: ColumnDefinition,
    ) -> Result<ColumnDefinition> {
        let mut nullable = None;
        loop {
            self.refuse_after("a column with", REFUSED_OPTIONS)?;
            if !column.is_key && self.eat("KEY") {
                column.is_key = true;
            } else if column.aggregation.is_none()
                && let Some(aggregation) = self.eat_one_of(AGGREGATIONS)
            {
                column.aggregation = Some(aggregation);
            } else if column.generated.is_none() && self.eat_any(&["GENERATED ALWAYS AS", "AS"]) {
                column.generated = Some(self.parenthesized(Self::generated)?);
                self.eat("STORED");
            } else if nullable.is_none() && self.at_any(&["NULL", "NOT"]) {
                nullable = Some(!self.eat("NOT"));
                self.expect("NULL")?;
            } else if column.auto_increment.is_none() && self.eat("AUTO_INCREMENT") {
                let start = self.at("(").then(|| self.parenthesized(Self::whole_number));
                column.auto_increment = Some(start.transpose()?.unwrap_or(1));
            } else if column.default.is_none() && self.eat("DEFAULT") {
                column.default = Some(self.column_default()?);
            } else if column.on_update_precision.is_none() && self.eat("ON UPDATE") {
                self.expect("CURRENT_TIMESTAMP")?;
                column.on_update_precision = Some(self.fraction_digits()?);
            } else if column.comment.is_none() && self.eat("COMMENT") {
                column.comment = Some(self.string()?);
            } else {
                column.nullable = nullable.unwrap_or(column.auto_increment.is_none());
                return Ok(column);
            }
        }
    }

    fn generated(&mut self) -> Result<Generated> {
        let start = self.token.start;
        let expr = self.expr()?;
        Ok(Generated { expr, text: self.text_since(start).to_owned() })
    }

    /// A type, and its dimension if it is a VECTOR or an ARRAY of them.
    fn column_type(&mut self) -> Result<(SqlType, Option<u32>)> {
        if self.at("NULL") {
            Err(self.mismatch("a type"))
        } else if !self.peek(1).is("(") && self.eat("CHAR") {
            Ok((SqlType::Char { length: 1 }, None))
        } else if self.eat("VECTOR") {
            self.vector_type().map(|(ty, dimension)| (ty, Some(dimension)))
        } else if self.eat("ARRAY < VECTOR") {
            let (vector, dimension) = self.vector_type()?;
            self.expect(">")?;
            Ok((SqlType::Array(Box::new(vector)), Some(dimension)))
        } else {
            Ok((self.data_type()?, None))
        }
    }

    fn column_default(&mut self) -> Result<ColumnDefault> {
        let constants = [("TRUE", 1.0), ("FALSE", 0.0), ("PI", consts::PI), ("E", consts::E)];
        if self.eat("NULL") {
            Ok(ColumnDefault::Null)
        } else if self.eat_any(&["CURRENT_DATE ( )", "CURRENT_DATE"]) {
            Ok(ColumnDefault::CurrentDate)
        } else if self.eat("BITMAP_EMPTY") {
            Ok(ColumnDefault::BitmapEmpty)
        } else if self.eat("CURRENT_TIMESTAMP") {
            Ok(ColumnDefault::CurrentTimestamp { precision: self.fraction_digits()? })
        } else if let Some(constant) = self.eat_one_of(&constants) {
            Ok(ColumnDefault::Text(constant.to_string()))
        } else if self.token.kind == TokenKind::String {
            self.string().map(ColumnDefault::Text)
        } else {
            self.signed_number("a string, a number, NULL or CURRENT_TIMESTAMP")
                .map(ColumnDefault::Text)
        }
    }
}
