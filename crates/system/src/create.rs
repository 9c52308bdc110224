//! SHOW CREATE: statements that make the same object again.
//!
//! Some tools read the text line by line, so a table has one column to a line and each clause at
//! the start of its own. Every name and string is quoted, so nothing a user wrote can become SQL.

use nerite_catalog::{
    ColumnDefault, ColumnId, Definition, Distribution, Index, Properties, Relation, Rollup, Table,
    TableColumn, View,
};
use nerite_types::text::{name_quoted, string_quoted};
use nerite_types::{Error, Result, SqlType};

use crate::partitions::partition_clause;
use crate::{Described, LanceColumn, Listing};

/// With a column's name after it, the table property that fixes the length of that column's vectors.
pub const VECTOR_PROPERTY_PREFIX: &str = "lance.vector.";

pub fn show_create_database(name: &str, properties: &Properties) -> Result<Listing> {
    let statement =
        format!("CREATE DATABASE {}{}", name_quoted(name), properties_clause(properties));
    Listing::from_text(["Database", "Create Database"], [[name.to_owned(), statement]])
}

/// Shows a view too, as MySQL does.
pub fn show_create_table(relation: &Described) -> Result<Listing> {
    let row = match relation {
        Described::Internal(Relation::Table(table)) => [table.name.clone(), create_table(table)?],
        Described::Internal(Relation::View(_)) => return show_create_view(relation),
        Described::Lance { name, columns, comment } => {
            [(*name).to_owned(), create_lance_table(name, columns, comment)]
        }
        Described::System { name, .. } => {
            return Err(Error::invalid(format!("'{name}' is built in; DESC shows its columns")));
        }
    };
    Listing::from_text(["Table", "Create Table"], [row])
}

pub fn show_create_view(relation: &Described) -> Result<Listing> {
    let not_a_view =
        |name| Error::invalid(format!("'{name}' is not a view; use SHOW CREATE TABLE"));
    let view = match relation {
        Described::Internal(Relation::View(view)) => view,
        other => return Err(not_a_view(other.name())),
    };
    let names = ["View", "Create View", "character_set_client", "collation_connection"];
    let row = [&view.name, &create_view(view), "utf8mb4", "utf8mb4_general_ci"];
    Listing::from_text(names, [row.map(str::to_owned)])
}

/// A literal is given without quotes.
pub(crate) fn default_text(column: &TableColumn) -> Option<String> {
    Some(match column.default.as_ref()? {
        ColumnDefault::Literal(text) => text.clone(),
        ColumnDefault::CurrentDate => "CURRENT_DATE".to_owned(),
        ColumnDefault::CurrentTimestamp { precision } => current_timestamp(*precision),
        // A sketch has this default without saying so.
        ColumnDefault::EmptySketch => return None,
    })
}

/// From KEY to PROPERTIES, each clause after a line break.
fn table_options(table: &Table) -> Result<String> {
    let definition = &table.definition;
    let mut text = String::new();
    if definition.key_column_count > 0 {
        let key = name_list(definition.key_columns().iter().map(|column| &column.name));
        text += &format!("\n{} KEY({key})", definition.model.name());
    }
    if !definition.order_by.is_empty() {
        text += &format!("\nORDER BY({})", column_list(definition, &definition.order_by));
    }
    text += &comment_clause("\n", &definition.comment);
    if definition.partitioning.is_some() {
        text += &format!("\n{}", partition_clause(table)?);
    }
    text.extend(definition.distribution.as_ref().map(distribution_clause));
    if !definition.rollups.is_empty() {
        let lines = definition.rollups.iter().map(|Rollup { name, columns }| {
            format!("  {} ({})", name_quoted(name), column_list(definition, columns))
        });
        text += &format!("\nROLLUP (\n{}\n)", Vec::from_iter(lines).join(",\n"));
    }
    Ok(text + &properties_clause(&definition.properties))
}

fn create_table(table: &Table) -> Result<String> {
    let definition = &table.definition;
    let indexes = definition.indexes.iter().map(|index| index_line(index, definition));
    let lines: Vec<String> = definition.visible_columns().map(column_line).chain(indexes).collect();
    let (name, options) = (name_quoted(&table.name), table_options(table)?);
    Ok(format!("CREATE TABLE {name} (\n{}\n) ENGINE=OLAP{options}", lines.join(",\n")))
}

fn column_line(column: &TableColumn) -> String {
    let default = match &column.default {
        Some(ColumnDefault::Literal(text)) => Some(string_quoted(text)),
        _ => default_text(column),
    };
    let parts = [
        Some(format!("  {} {:#}", name_quoted(&column.name), column.ty)),
        column.aggregation.map(|aggregation| aggregation.name().to_owned()),
        column.generated.as_ref().map(|rule| format!("AS ({})", rule.expression)),
        Some(if column.nullable { "NULL" } else { "NOT NULL" }.to_owned()),
        column.auto_increment.map(|start| format!("AUTO_INCREMENT({start})")),
        default.map(|default| format!("DEFAULT {default}")),
        column.on_update_precision.map(|digits| format!("ON UPDATE {}", current_timestamp(digits))),
    ];
    Vec::from_iter(parts.into_iter().flatten()).join(" ") + &comment_clause(" ", &column.comment)
}

fn index_line(index: &Index, definition: &Definition) -> String {
    let Index { name, columns, kind, properties, comment } = index;
    let (name, columns) = (name_quoted(name), column_list(definition, columns));
    let properties = match properties.is_empty() {
        true => String::new(),
        false => format!(" PROPERTIES{}", properties_text(properties)),
    };
    format!("  INDEX {name} ({columns}) USING {kind}{properties}{}", comment_clause(" ", comment))
}

fn current_timestamp(precision: u8) -> String {
    match precision {
        0 => "CURRENT_TIMESTAMP".to_owned(),
        _ => format!("CURRENT_TIMESTAMP({precision})"),
    }
}

fn create_lance_table(name: &str, columns: &[LanceColumn], comment: &str) -> String {
    let mut properties = Properties::new();
    let mut lines = Vec::new();
    for LanceColumn { column, dimension, comment } in columns {
        let vector = dimension.and_then(|dimension| vector_type(&column.ty, dimension));
        if let (Some(dimension), None) = (dimension, &vector) {
            properties
                .insert(format!("{VECTOR_PROPERTY_PREFIX}{}", column.name), dimension.to_string());
        }
        let ty = vector.unwrap_or_else(|| format!("{:#}", column.ty));
        let null = if column.nullable { "NULL" } else { "NOT NULL" };
        let (name, comment) = (name_quoted(&column.name), comment_clause(" ", comment));
        lines.push(format!("  {name} {ty} {null}{comment}"));
    }
    let (name, comment) = (name_quoted(name), comment_clause("\n", comment));
    let properties = properties_clause(&properties);
    format!("CREATE TABLE {name} (\n{}\n) ENGINE=LANCE{comment}{properties}", lines.join(",\n"))
}

/// `None` for a fixed-size list that VECTOR cannot spell.
fn vector_type(ty: &SqlType, dimension: u32) -> Option<String> {
    let vector = |ty: &SqlType| {
        let SqlType::Array(element) = ty else { return None };
        let is_spelled = element.is_float() || **element == SqlType::TinyInt;
        is_spelled.then(|| format!("vector<{element:#}>({dimension})"))
    };
    let SqlType::Array(element) = ty else { return None };
    vector(ty).or_else(|| vector(element).map(|vector| format!("array<{vector}>")))
}

fn create_view(view: &View) -> String {
    let columns: Vec<String> = view
        .columns
        .iter()
        .map(|column| name_quoted(&column.name) + &comment_clause(" ", &column.comment))
        .collect();
    let (name, comment) = (name_quoted(&view.name), comment_clause(" ", &view.comment));
    format!("CREATE VIEW {name} ({}){comment} AS {}", columns.join(", "), view.query)
}

pub(crate) fn distribution_clause(Distribution { hash_columns, buckets }: &Distribution) -> String {
    let method = match hash_columns.as_slice() {
        [] => "RANDOM".to_owned(),
        columns => format!("HASH({})", name_list(columns.iter())),
    };
    let buckets = buckets.map_or_else(|| "AUTO".to_owned(), |count| count.to_string());
    format!("\nDISTRIBUTED BY {method} BUCKETS {buckets}")
}

pub(crate) fn comment_clause(separator: &str, comment: &str) -> String {
    if comment.is_empty() {
        return String::new();
    }
    format!("{separator}COMMENT {}", string_quoted(comment))
}

pub(crate) fn properties_clause(properties: &Properties) -> String {
    if properties.is_empty() {
        return String::new();
    }
    format!("\nPROPERTIES (\n{}\n)", property_pairs(properties).join(",\n"))
}

/// In parentheses, on one line.
pub fn properties_text(properties: &Properties) -> String {
    format!("({})", property_pairs(properties).join(", "))
}

fn property_pairs(properties: &Properties) -> Vec<String> {
    let pairs = properties.iter();
    pairs.map(|(key, value)| format!("{} = {}", string_quoted(key), string_quoted(value))).collect()
}

fn column_list(definition: &Definition, ids: &[ColumnId]) -> String {
    name_list(definition.columns_with(ids).map(|column| &column.name))
}

fn name_list<'a>(names: impl Iterator<Item = &'a String>) -> String {
    names.map(|name| name_quoted(name)).collect::<Vec<_>>().join(", ")
}

#[cfg(test)]
mod tests {
    use nerite_catalog::NewTable;
    use nerite_types::Column;

    use super::*;

    /// SQL tests compare text with its line breaks folded, so the layout is checked here.
    #[test]
    fn each_column_and_clause_has_a_line_whatever_its_text_holds() {
        let columns =
            [Column::new("a`b", SqlType::Int, false), Column::new("s", SqlType::String, true)];
        let mut new = NewTable {
            comment: "say \"hi\"".to_owned(),
            distribution: Some(Distribution { hash_columns: Vec::new(), buckets: Some(2) }),
            properties: vec![("Replication_Num".to_owned(), "1".to_owned())],
            ..NewTable::of("t", columns)
        };
        new.columns[0].comment = "two\nlines".to_owned();
        new.columns[0].default = Some(ColumnDefault::Literal("7".to_owned()));
        let table = Table::empty("t".to_owned(), new.define().unwrap().0);
        let expected = r#"CREATE TABLE `t` (
  `a``b` int NOT NULL DEFAULT "7" COMMENT "two\nlines",
  `s` text NULL
) ENGINE=OLAP
DUPLICATE KEY(`a``b`)
COMMENT "say \"hi\""
DISTRIBUTED BY RANDOM BUCKETS 2
PROPERTIES (
"replication_num" = "1"
)"#;
        assert_eq!(create_table(&table).unwrap(), expected);
    }
}
