//! Finds the columns of JSON sources. It reads every row, since any may have a key of its own.

use std::collections::HashMap;
use std::sync::Arc;

use nerite_types::{Column, Error, Result, SqlType};

use super::JsonOptions;
use super::documents::Documents;
use super::rows::Key;
use crate::columns::check_distinct_names;
use crate::csv::FIELDS_MAX;
use crate::source::SourceFile;

/// A DOUBLE keeps any number of this many digits, and 17 are what one is written with.
const DOUBLE_DIGITS_MAX: usize = 17;
const EXACT_IN_A_DOUBLE: u64 = 1 << 53;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Kind {
    Null,
    Boolean,
    /// And whether a DOUBLE holds it too.
    Integer(bool),
    Real,
    Text,
    Container,
}

pub(super) fn columns(sources: &[Arc<SourceFile>], options: &JsonOptions) -> Result<Vec<Column>> {
    let paths = options.paths.iter().flatten().enumerate();
    let mut found =
        Vec::from_iter(paths.map(|(at, (text, _))| (name_of_path(text, at), Kind::Null)));
    let (mut positions, mut compact) = (HashMap::new(), String::new());
    for source in sources {
        let mut documents = Documents::open(source, options)?;
        while let Some((block, ranges)) = documents.next(usize::MAX)? {
            for range in ranges {
                // A bad row is reported when it is read.
                let rows = options.rows_of(&block.bytes[range], &mut compact).into_iter().flatten();
                for row in rows {
                    let _ = options.visit(row, |key, value| {
                        let position = match key {
                            Key::Path(number) => number,
                            Key::Name(_) if found.len() > FIELDS_MAX => return,
                            Key::Name(name) => {
                                *positions.entry(name.to_lowercase()).or_insert_with(|| {
                                    found.push((name.to_owned(), Kind::Null));
                                    found.len() - 1
                                })
                            }
                        };
                        found[position].1 = found[position].1.with(Kind::of(&value));
                    });
                }
            }
        }
    }
    if found.len() > FIELDS_MAX {
        return Err(Error::invalid(format!("the rows have more than {FIELDS_MAX} keys"))
            .with_hint("pick some with jsonpaths"));
    }
    let columns = found.into_iter().map(|(name, kind)| Column::new(name, kind.sql_type(), true));
    let columns = Vec::from_iter(columns);
    // Keys were merged by name, but two paths may end in the same key.
    check_distinct_names(&columns, "jsonpaths")
        .map_err(|error| error.with_hint("name the columns with csv_schema"))?;
    Ok(columns)
}

/// Its last key.
fn name_of_path(path: &str, position: usize) -> String {
    let key =
        path.rsplit('.').next().filter(|key| !key.is_empty() && !key.contains(['$', '[', '*']));
    key.map_or_else(|| format!("c{}", position + 1), |key| key.trim_matches('"').to_owned())
}

impl Kind {
    fn of(value: &str) -> Self {
        let mantissa = value.split(['e', 'E']).next().unwrap_or_default();
        match value.as_bytes().first() {
            Some(b'n') => Self::Null,
            Some(b't' | b'f') => Self::Boolean,
            Some(b'[' | b'{') => Self::Container,
            Some(b'"') => Self::Text,
            _ if !value.contains(['.', 'e', 'E']) => {
                value.parse::<i64>().map_or(Self::Text, |whole| {
                    Self::Integer(whole.unsigned_abs() <= EXACT_IN_A_DOUBLE)
                })
            }
            _ if mantissa.trim_matches(['-', '0', '.']).replace('.', "").len()
                <= DOUBLE_DIGITS_MAX =>
            {
                Self::Real
            }
            _ => Self::Text,
        }
    }

    fn with(self, other: Self) -> Self {
        use Kind::{Container, Integer, Null, Real, Text};
        match (self, other) {
            (Null, kind) | (kind, Null) => kind,
            (Integer(one), Integer(another)) => Integer(one && another),
            (Integer(true), Real) | (Real, Integer(true)) => Real,
            (Container, _) | (_, Container) => Container,
            _ if self == other => self,
            _ => Text,
        }
    }

    fn sql_type(self) -> SqlType {
        match self {
            Self::Null | Self::Text => SqlType::String,
            Self::Boolean => SqlType::Boolean,
            Self::Integer(_) => SqlType::BigInt,
            Self::Real => SqlType::Double,
            Self::Container => SqlType::Json,
        }
    }
}
