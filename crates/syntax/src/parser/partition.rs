//! PARTITION BY, lists of partitions, and the statements that change them.

use nerite_types::{Error, Result};

use super::Parser;
use super::name::is_name;
use crate::ast::{
    AlterAction, IntervalUnit, NewPartitions, PartitionAction, PartitionExtent, PartitionMethod,
    PartitionNames, PartitionValue, PartitionValues, Partitioning, Properties, TableStatement,
};
use crate::lexer::TokenKind;

const SERIES_UNITS: &[(&str, IntervalUnit)] = &[
    ("YEAR", IntervalUnit::Year),
    ("MONTH", IntervalUnit::Month),
    ("WEEK", IntervalUnit::Week),
    ("DAY", IntervalUnit::Day),
    ("HOUR", IntervalUnit::Hour),
];

impl Parser<'_> {
    /// `[AUTO] PARTITION BY ..`, if it comes next.
    pub(super) fn partitioning(&mut self) -> Result<Option<Partitioning>> {
        let Some(is_auto) =
            self.eat_one_of(&[("AUTO PARTITION BY", true), ("PARTITION BY", false)])
        else {
            return Ok(None);
        };
        self.refuse_after("PARTITION BY", &["HASH", "KEY", "LINEAR", "RANGE COLUMNS"])?;
        let (method, columns) = if self.eat("LIST") {
            let method = if is_auto { PartitionMethod::AutoList } else { PartitionMethod::List };
            (method, self.parenthesized_list(Self::partition_column)?)
        } else if !self.eat("RANGE") {
            return Err(self.mismatch("RANGE or LIST"));
        } else if self.at("( DATE_TRUNC (") {
            let (column, unit) = self.parenthesized(Self::truncated_column)?;
            (PartitionMethod::AutoRange { unit }, vec![column])
        } else {
            (PartitionMethod::Range, self.parenthesized_list(Self::partition_column)?)
        };
        if is_auto && method == PartitionMethod::Range {
            return Err(Error::invalid("AUTO PARTITION BY RANGE needs a period")
                .with_hint("write RANGE (date_trunc(column, 'day'))"));
        }
        let has_list = !self.at_parenthesized_query() && self.eat("(");
        let partitions =
            if has_list { self.list_until(")", Self::new_partitions)? } else { Vec::new() };
        Ok(Some(Partitioning { method, columns, partitions }))
    }

    fn partition_column(&mut self) -> Result<String> {
        let name = self.name()?;
        if self.at("(") {
            return Err(Error::unsupported(format_args!("partitioning by {name}(..) here"))
                .with_hint("name columns, or write RANGE (date_trunc(column, 'day'))"));
        }
        Ok(name)
    }

    /// The column and the unit of a `date_trunc`, which takes them in either order.
    fn truncated_column(&mut self) -> Result<(String, String)> {
        self.expect("DATE_TRUNC")?;
        self.parenthesized(|parser| {
            if parser.token.kind == TokenKind::String {
                let unit = parser.string()?;
                parser.expect(",")?;
                return Ok((parser.name()?, unit));
            }
            let column = parser.name()?;
            parser.expect(",")?;
            Ok((column, parser.string()?))
        })
    }

    fn new_partitions(&mut self) -> Result<NewPartitions> {
        let extent = if self.at("FROM") {
            self.partition_series()?
        } else {
            self.expect("PARTITION")?;
            let (if_not_exists, name) = (self.eat("IF NOT EXISTS"), self.name()?);
            PartitionExtent::One { name, if_not_exists, values: self.partition_values()? }
        };
        let has_properties = self.eat("PROPERTIES") || self.at("(");
        let properties = if has_properties { self.properties()? } else { Properties::new() };
        Ok(NewPartitions { extent, properties })
    }

    fn partition_series(&mut self) -> Result<PartitionExtent> {
        self.expect("FROM")?;
        let from = self.parenthesized(Self::partition_text)?;
        self.expect("TO")?;
        let to = self.parenthesized(Self::partition_text)?;
        self.expect("INTERVAL")?;
        let step = self.whole_number()?;
        if step == 0 {
            return Err(Error::invalid("the INTERVAL between partitions must be above 0"));
        }
        self.refuse_after("a partition INTERVAL in", &["QUARTER", "MINUTE", "SECOND"])?;
        Ok(PartitionExtent::Series { from, to, step, unit: self.eat_one_of(SERIES_UNITS) })
    }

    fn partition_values(&mut self) -> Result<PartitionValues> {
        let has_none = self.token.kind == TokenKind::End || self.at_any(&[",", ")", ";"]);
        if has_none || self.at_any(&["DEFAULT", "VALUES IN ( DEFAULT", "VALUES IN ( )"]) {
            return Err(Error::unsupported("a default partition, which has no VALUES,")
                .with_hint("list its values, or use AUTO PARTITION BY LIST"));
        }
        self.expect("VALUES")?;
        if self.eat("LESS THAN MAXVALUE") {
            Ok(PartitionValues::LessThan(vec![PartitionValue::MaxValue]))
        } else if self.eat("LESS THAN") {
            self.partition_tuple().map(PartitionValues::LessThan)
        } else if self.eat("IN") {
            let tuple = |parser: &mut Self| match parser.at("(") {
                true => parser.partition_tuple(),
                false => Ok(vec![parser.partition_value()?]),
            };
            self.parenthesized_list(tuple).map(PartitionValues::In)
        } else if self.eat("[") {
            let from = self.partition_tuple()?;
            self.expect(",")?;
            let to = self.partition_tuple()?;
            self.expect(")")?;
            Ok(PartitionValues::Between(from, to))
        } else {
            Err(self.mismatch("LESS THAN, IN or '['"))
        }
    }

    fn partition_tuple(&mut self) -> Result<Vec<PartitionValue>> {
        self.parenthesized_list(Self::partition_value)
    }

    fn partition_value(&mut self) -> Result<PartitionValue> {
        if self.eat("NULL") {
            Ok(PartitionValue::Null)
        } else if self.eat("MAXVALUE") {
            Ok(PartitionValue::MaxValue)
        } else {
            self.partition_text().map(PartitionValue::Text)
        }
    }

    fn partition_text(&mut self) -> Result<String> {
        if let Some(digit) = self.eat_one_of(&[("TRUE", "1"), ("FALSE", "0")]) {
            return Ok(digit.to_owned());
        }
        if self.token.kind == TokenKind::String {
            return self.string();
        }
        self.signed_number("a string or a number")
    }

    /// `[TEMPORARY] PARTITION[S] (name | (names))`, if it comes next.
    pub(super) fn partition_names(&mut self) -> Result<Option<PartitionNames>> {
        let is_temporary = self.at("TEMPORARY");
        let keyword = self.peek(usize::from(is_temporary));
        let next = self.peek(usize::from(is_temporary) + 1);
        // With nothing after it, the word is an alias.
        if !(keyword.is("PARTITION") || keyword.is("PARTITIONS"))
            || !(next.is("(") || is_name(next))
        {
            return Ok(None);
        }
        self.eat("TEMPORARY");
        self.advance();
        Ok(Some(PartitionNames { names: self.one_or_more_names()?, is_temporary }))
    }

    fn one_or_more_names(&mut self) -> Result<Vec<String>> {
        if self.at("(") { self.parenthesized_list(Self::any_name) } else { Ok(vec![self.name()?]) }
    }

    /// An action of ALTER TABLE, if one on partitions comes next.
    pub(super) fn partition_action(&mut self) -> Result<Option<PartitionAction>> {
        let is_temporary = self.peek(1).is("TEMPORARY");
        let keyword = self.peek(usize::from(is_temporary) + 1);
        if !keyword.is("PARTITION") && !keyword.is("PARTITIONS") {
            return Ok(None);
        }
        let rule: fn(&mut Self, bool) -> Result<PartitionAction> = match self.key.as_str() {
            "ADD" => Self::add_partitions,
            "DROP" => Self::drop_partition,
            "MODIFY" => Self::modify_partitions,
            "RENAME" if !is_temporary => |parser, _| parser.rename_partition(),
            "REPLACE" if !is_temporary => |parser, _| parser.replace_partitions(),
            _ => return Ok(None),
        };
        self.advance();
        self.eat("TEMPORARY");
        rule(self, is_temporary).map(Some)
    }

    fn add_partitions(&mut self, is_temporary: bool) -> Result<PartitionAction> {
        if self.eat("PARTITIONS") && !self.at("FROM") {
            return Err(self.mismatch("FROM"));
        }
        let mut partitions = self.new_partitions()?;
        let distribution = self.after("DISTRIBUTED", Self::distribution)?;
        let buckets = distribution.and_then(|distribution| distribution.buckets);
        partitions.properties.extend(buckets.map(|count| ("buckets".into(), count.to_string())));
        partitions.properties.extend(self.optional_properties()?);
        Ok(PartitionAction::Add { partitions, is_temporary })
    }

    fn drop_partition(&mut self, is_temporary: bool) -> Result<PartitionAction> {
        self.refuse_after("DROP", &["PARTITIONS"])?;
        self.expect("PARTITION")?;
        let (if_exists, name) = (self.eat("IF EXISTS"), self.name()?);
        Ok(PartitionAction::Drop { name, is_temporary, if_exists, force: self.eat("FORCE") })
    }

    fn modify_partitions(&mut self, is_temporary: bool) -> Result<PartitionAction> {
        self.advance();
        let names = (!self.eat("( * )")).then(|| self.one_or_more_names()).transpose()?;
        self.expect("SET")?;
        Ok(PartitionAction::Modify { names, is_temporary, properties: self.properties()? })
    }

    fn rename_partition(&mut self) -> Result<PartitionAction> {
        self.expect("PARTITION")?;
        let name = self.name()?;
        self.eat("TO");
        Ok(PartitionAction::Rename { name, new_name: self.name()? })
    }

    /// What is replaced can never be recovered, so FORCE adds nothing.
    fn replace_partitions(&mut self) -> Result<PartitionAction> {
        self.advance();
        let regular = self.one_or_more_names()?;
        if !self.eat_any(&["WITH TEMPORARY PARTITION", "WITH TEMPORARY PARTITIONS"]) {
            return Err(self.mismatch("WITH TEMPORARY PARTITION"));
        }
        let temporary = self.one_or_more_names()?;
        self.eat("FORCE");
        let properties = self.optional_properties()?;
        Ok(PartitionAction::Replace { regular, temporary, properties })
    }

    /// What follows RECOVER PARTITION.
    pub(super) fn recover_partition(&mut self) -> Result<TableStatement> {
        let (name, (id, new_name)) = (self.name()?, self.recovered_as()?);
        self.expect("FROM")?;
        let actions = vec![AlterAction::Partition(PartitionAction::Recover { name, id, new_name })];
        Ok(TableStatement::Alter { table: self.object_name()?, actions })
    }
}
