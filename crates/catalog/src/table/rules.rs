//! The rules that a definition must meet, whether CREATE TABLE or ALTER TABLE made it.

use std::collections::HashSet;

use nerite_types::{Error, ErrorKind, Result, SqlType};

use super::{
    ADDRESS_COLUMN, Aggregation, ColumnDefault, DELETE_SIGN, Definition, Distribution,
    HIDDEN_SEQUENCE, TableColumn, TableModel, VERSION_COLUMN, check_partition_properties,
};
use crate::properties::BLOOM_FILTER_COLUMNS;

const RESERVED_NAMES: [&str; 4] = [DELETE_SIGN, HIDDEN_SEQUENCE, VERSION_COLUMN, ADDRESS_COLUMN];

impl Definition {
    pub fn check(&self) -> Result<()> {
        self.check_structure()?;
        check_partition_properties(self)
    }

    /// The column that a user wrote in `clause`. A hidden one cannot be named.
    pub(super) fn column_in(&self, name: &str, clause: &str) -> Result<&TableColumn> {
        let column = self.column_index(name).map(|position| &self.columns[position]);
        column.filter(|column| !column.is_hidden).ok_or_else(|| {
            Error::new(ErrorKind::UnknownColumn, format!("Unknown column '{name}' in {clause}"))
        })
    }

    pub(super) fn check_structure(&self) -> Result<()> {
        if self.visible_columns().next().is_none() {
            return Err(Error::invalid("a table needs at least one column"));
        }
        check_column_names(self.visible_columns().map(|column| column.name.as_str()))?;
        if self.key_column_count == 0 && self.model != TableModel::Duplicate {
            return Err(Error::invalid(format!(
                "a table with {} KEY needs a key column, before its other columns",
                self.model.name()
            )));
        }
        for (position, column) in self.visible_columns().enumerate() {
            let is_key = position < self.key_column_count;
            column.check_alone(is_key)?;
            self.check_aggregation(column, is_key)?;
            self.check_automatic_value(column, is_key)?;
            self.check_generated(column, position)?;
        }
        self.check_sequence()?;
        self.check_distribution()?;
        self.check_bloom_filters()
    }

    fn check_aggregation(&self, column: &TableColumn, is_key: bool) -> Result<()> {
        let TableColumn { name, ty, .. } = column;
        let problem = match (column.aggregation, self.model) {
            (None, TableModel::Aggregate) if !is_key => format!(
                "column '{name}' of an AGGREGATE table needs an aggregation; \
                 add one such as SUM or REPLACE, or make it a key"
            ),
            (None, _) => return Ok(()),
            (Some(aggregation), TableModel::Aggregate) if is_key => {
                format!("key column '{name}' cannot have {}; leave it out", aggregation.name())
            }
            (Some(aggregation), TableModel::Aggregate) if aggregation.suits(ty) => return Ok(()),
            (Some(aggregation), TableModel::Aggregate) => format!(
                "{} cannot fold column '{name}' of type {ty}; use {}",
                aggregation.name(),
                union_of(ty).unwrap_or(Aggregation::Replace).name()
            ),
            (Some(aggregation), model) => format!(
                "column '{name}' of a {} table cannot have {}; leave it out, or use AGGREGATE KEY",
                model.name(),
                aggregation.name()
            ),
        };
        Err(Error::invalid(problem))
    }

    /// AUTO_INCREMENT and ON UPDATE.
    fn check_automatic_value(&self, column: &TableColumn, is_key: bool) -> Result<()> {
        let TableColumn { name, ty, nullable, default, .. } = column;
        if column.auto_increment.is_some() {
            let first = self.columns.iter().find(|other| other.auto_increment.is_some());
            let broken = [
                (*ty != SqlType::BigInt || *nullable, "must be BIGINT NOT NULL"),
                (default.is_some(), "cannot have a DEFAULT"),
                (self.model == TableModel::Aggregate, "needs a DUPLICATE or UNIQUE table"),
                (first.is_some_and(|first| first.id != column.id), "must be the only one"),
            ];
            refuse_first(&broken, "AUTO_INCREMENT", name)?;
        }
        if column.on_update_precision.is_some() {
            let broken = [
                (!matches!(ty, SqlType::DateTime { .. }), "must be a DATETIME"),
                (self.model != TableModel::Unique, "needs a UNIQUE table"),
                (is_key, "cannot be a key column"),
            ];
            refuse_first(&broken, "ON UPDATE", name)?;
        }
        Ok(())
    }

    fn check_generated(&self, column: &TableColumn, position: usize) -> Result<()> {
        let Some(generated) = &column.generated else { return Ok(()) };
        let earlier = &self.columns[..position];
        let inputs = || earlier.iter().filter(|input| generated.inputs.contains(&input.id));
        let is_filled = column.default.is_some()
            || column.auto_increment.is_some()
            || column.on_update_precision.is_some();
        let broken = [
            (is_filled, "cannot have DEFAULT, AUTO_INCREMENT or ON UPDATE"),
            (
                column.aggregation.is_some_and(|aggregation| !aggregation.replaces()),
                "must be a key, or have REPLACE or REPLACE_IF_NOT_NULL",
            ),
            (
                generated.inputs.iter().any(|id| !inputs().any(|input| input.id == *id)),
                "must come after the columns that it reads",
            ),
            (
                inputs().any(|input| input.auto_increment.is_some()),
                "cannot read an AUTO_INCREMENT column",
            ),
        ];
        refuse_first(&broken, "generated", &column.name)
    }

    fn check_sequence(&self) -> Result<()> {
        let Some(position) = self.sequence_position() else { return Ok(()) };
        let TableColumn { name, ty, .. } = &self.columns[position];
        let broken = [
            (self.model != TableModel::Unique, "needs a UNIQUE table"),
            (position < self.key_column_count, "cannot be a key column"),
            (!ty.is_integer() && !ty.is_date_or_datetime(), "must be an integer, DATE or DATETIME"),
        ];
        refuse_first(&broken, "sequence", name)
    }

    fn check_distribution(&self) -> Result<()> {
        let Some(Distribution { hash_columns, buckets }) = &self.distribution else {
            return Ok(());
        };
        if *buckets == Some(0) {
            return Err(Error::invalid("BUCKETS must be at least 1, or AUTO"));
        }
        check_column_names(hash_columns.iter().map(String::as_str))?;
        for name in hash_columns {
            let column = self.column_in(name, "DISTRIBUTED BY")?;
            if self.model != TableModel::Duplicate && !self.is_key(column.id) {
                return Err(Error::invalid(format!(
                    "hash column '{name}' must be in the {} KEY; distribute by key columns",
                    self.model.name()
                )));
            }
        }
        Ok(())
    }

    fn check_bloom_filters(&self) -> Result<()> {
        self.bloom_filter_names().try_for_each(|name| {
            let ty = &self.column_in(name, BLOOM_FILTER_COLUMNS)?.ty;
            if has_order(ty) {
                return Ok(());
            }
            Err(Error::invalid(format!(
                "column '{name}' of type {ty} cannot have a bloom filter; \
                 leave it out of '{BLOOM_FILTER_COLUMNS}'"
            )))
        })
    }
}

impl TableColumn {
    pub(super) fn can_be_key(&self) -> bool {
        has_order(&self.ty) && self.ty != SqlType::String && !self.ty.is_float()
    }

    fn check_alone(&self, is_key: bool) -> Result<()> {
        let Self { name, ty, .. } = self;
        if RESERVED_NAMES.iter().any(|reserved| reserved.eq_ignore_ascii_case(name)) {
            return Err(Error::invalid(format!("the column name '{name}' is reserved; rename it")));
        }
        if is_key && !self.can_be_key() {
            let way_out = match ty {
                SqlType::String => "make it a VARCHAR",
                SqlType::Float | SqlType::Double => "make it a DECIMAL",
                _ => "leave it out of the key",
            };
            return Err(Error::invalid(format!(
                "column '{name}' of type {ty} cannot be a key column; {way_out}"
            )));
        }
        let needed_type = match self.default {
            Some(ColumnDefault::CurrentDate) if !ty.is_date_or_datetime() => "DATE",
            Some(ColumnDefault::CurrentTimestamp { .. })
                if !matches!(ty, SqlType::DateTime { .. }) =>
            {
                "DATETIME"
            }
            Some(ColumnDefault::EmptySketch)
                if !union_of(ty).is_some_and(Aggregation::has_empty) =>
            {
                "BITMAP"
            }
            _ => return Ok(()),
        };
        Err(Error::invalid(format!(
            "the default of column '{name}' does not suit its type {ty}; \
             make the column a {needed_type}"
        )))
    }
}

impl Aggregation {
    pub(super) fn replaces(self) -> bool {
        matches!(self, Self::Replace | Self::ReplaceIfNotNull)
    }

    /// Whether it merges sketches of which one is empty.
    pub(super) fn has_empty(self) -> bool {
        matches!(self, Self::BitmapUnion | Self::HllUnion | Self::QuantileUnion)
    }

    fn suits(self, ty: &SqlType) -> bool {
        match self {
            Self::Replace | Self::ReplaceIfNotNull => true,
            Self::Sum => ty.is_numeric(),
            Self::Min | Self::Max => has_order(ty),
            union => union_of(ty) == Some(union),
        }
    }
}

/// The aggregation that merges the sketches of a type.
pub(super) fn union_of(ty: &SqlType) -> Option<Aggregation> {
    match ty {
        SqlType::Bitmap => Some(Aggregation::BitmapUnion),
        SqlType::Hll => Some(Aggregation::HllUnion),
        SqlType::QuantileState => Some(Aggregation::QuantileUnion),
        SqlType::AggState { .. } => Some(Aggregation::Generic),
        _ => None,
    }
}

fn has_order(ty: &SqlType) -> bool {
    !ty.is_nested() && !ty.is_json() && union_of(ty).is_none()
}

/// Each rule is whether it is broken, and what it demands of the column.
fn refuse_first(rules: &[(bool, &str)], kind: &str, column: &str) -> Result<()> {
    match rules.iter().find(|(is_broken, _)| *is_broken) {
        Some((_, demand)) => Err(Error::invalid(format!("{kind} column '{column}' {demand}"))),
        None => Ok(()),
    }
}

pub(crate) fn check_column_names<'a>(names: impl Iterator<Item = &'a str>) -> Result<()> {
    let mut seen = HashSet::new();
    for name in names {
        if name.is_empty() {
            return Err(Error::invalid("a column's name cannot be empty"));
        }
        if !seen.insert(name.to_lowercase()) {
            let message = format!("Duplicate column name '{name}'");
            return Err(Error::new(ErrorKind::DuplicateColumn, message));
        }
    }
    Ok(())
}

/// Replaces or refuses the types that only expressions have.
pub(super) fn make_storable(ty: &mut SqlType, column: &str) -> Result<()> {
    match ty {
        SqlType::Null => *ty = SqlType::TinyInt,
        SqlType::Time { .. } => {
            let error = Error::unsupported(format_args!("storing TIME in column '{column}'"));
            return Err(error.with_hint("use DATETIME or VARCHAR"));
        }
        _ if ty.is_external() => {
            let error = Error::unsupported(format_args!("storing {ty} in column '{column}'"));
            return Err(
                error.with_hint("cast it to another type, or use a table in a Lance catalog")
            );
        }
        SqlType::Array(element) => make_storable(element, column)?,
        SqlType::Map { key, value } => {
            make_storable(key, column)?;
            make_storable(value, column)?;
        }
        SqlType::Struct(fields) if fields.is_empty() => {
            return Err(Error::invalid(format!("the STRUCT in column '{column}' needs a field")));
        }
        SqlType::Struct(fields) => {
            fields.iter_mut().try_for_each(|field| make_storable(&mut field.ty, column))?;
        }
        _ => {}
    }
    Ok(())
}
