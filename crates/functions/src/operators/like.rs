//! LIKE, with any escape character.

use datafusion::logical_expr::{Expr, Like};
use nerite_types::{Result, SqlType};

use crate::Typed;
use crate::coerce::implicit;
use crate::kernel::Kernel;

pub fn like(value: Typed, pattern: Typed, escape: Option<char>) -> Result<Typed> {
    let value = implicit(value, &SqlType::String)?;
    let mut pattern = implicit(pattern, &SqlType::String)?;
    // DataFusion knows no escape but the backslash.
    if let Some(escape) = escape.filter(|escape| *escape != '\\') {
        pattern = Kernel::new("like_pattern", vec![pattern])
            .parameter(escape)
            .returns(SqlType::String, move |batch| batch.map1(|text| backslashed(text, escape)))?;
    }
    let like = Like::new(false, Box::new(value.expr), Box::new(pattern.expr), None, false);
    Ok(Typed::new(Expr::Like(like), SqlType::Boolean))
}

fn backslashed(pattern: &str, escape: char) -> String {
    let mut rewritten = String::with_capacity(pattern.len());
    let mut letters = pattern.chars();
    while let Some(letter) = letters.next() {
        if letter == escape {
            rewritten.extend(['\\', letters.next().unwrap_or(escape)]);
        } else if letter == '\\' {
            rewritten.push_str("\\\\");
        } else {
            rewritten.push(letter);
        }
    }
    rewritten
}
