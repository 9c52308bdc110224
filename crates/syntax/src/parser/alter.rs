//! ALTER TABLE.

use nerite_types::{Error, Result};

use super::Parser;
use super::name::is_name;
use crate::ast::{AlterAction, ColumnPosition, ObjectName, TableStatement};
use crate::lexer::TokenKind;

#[rustfmt::skip]
const REFUSED_ACTIONS: &[&str] = &[
    "ADD CONSTRAINT", "ADD FOREIGN KEY", "ADD PRIMARY KEY", "ADD UNIQUE", "ALTER COLUMN", "CHANGE",
    "CREATE", "DROP BRANCH", "DROP CONSTRAINT", "DROP PRIMARY KEY", "DROP STATS", "DROP TAG",
    "EXECUTE", "MODIFY ENGINE", "SET STATS",
];

impl Parser<'_> {
    /// What follows ALTER TABLE.
    pub(super) fn alter_table(&mut self) -> Result<TableStatement> {
        let table = self.object_name()?;
        if self.eat("REPLACE WITH TABLE") {
            return self.replace_table(table);
        }
        let renames_a_part =
            ["COLUMN", "PARTITION", "ROLLUP"].iter().any(|part| self.peek(1).is(part));
        if !renames_a_part && self.eat("RENAME") {
            return Ok(TableStatement::Rename { table, new_name: self.new_name()? });
        }
        let mut actions = Vec::new();
        self.list(|parser| parser.alter_action(&mut actions))?;
        Ok(TableStatement::Alter { table, actions })
    }

    fn replace_table(&mut self, table: ObjectName) -> Result<TableStatement> {
        let (other, mut swap) = (self.name()?, true);
        for (key, value) in self.optional_properties()? {
            let switch = value.to_ascii_lowercase().parse().ok();
            swap = switch.filter(|_| key.eq_ignore_ascii_case("swap")).ok_or_else(|| {
                Error::invalid("REPLACE WITH TABLE takes only 'swap' = 'true' or 'false'")
            })?;
        }
        Ok(TableStatement::Replace { table, other, swap, force: self.eat("FORCE") })
    }

    /// One action as written may be several in `actions`.
    fn alter_action(&mut self, actions: &mut Vec<AlterAction>) -> Result<()> {
        self.refuse_after("ALTER TABLE with", REFUSED_ACTIONS)?;
        if let Some(action) = self.partition_action()? {
            actions.push(AlterAction::Partition(action));
        } else if let Some(column_actions) = self.column_actions()? {
            actions.extend(column_actions);
            if self.at_any(&["TO", "IN", "FROM"]) {
                return Err(Error::unsupported("changing the columns of a rollup")
                    .with_hint("drop the rollup, and add it again"));
            }
            let mut properties = self.optional_properties()?;
            // That of the background job which Doris would start.
            properties.retain(|(key, _)| !key.eq_ignore_ascii_case("timeout"));
            actions.extend((!properties.is_empty()).then_some(AlterAction::Set(properties)));
        } else {
            actions.push(self.table_action(actions.last())?);
        }
        Ok(())
    }

    fn column_actions(&mut self) -> Result<Option<Vec<AlterAction>>> {
        let action = if self.at("ADD COLUMN (") && self.eat("ADD COLUMN") {
            let columns = self.parenthesized_list(Self::column_definition)?.into_iter();
            let add = |column| AlterAction::AddColumn { column, position: None };
            return Ok(Some(columns.map(add).collect()));
        } else if self.eat("ADD COLUMN") {
            let column = self.column_definition()?;
            AlterAction::AddColumn { column, position: self.column_position()? }
        } else if self.eat("DROP COLUMN") {
            AlterAction::DropColumn(self.name()?)
        } else if self.peek(3).is("COMMENT") && self.eat("MODIFY COLUMN") {
            let name = self.name()?;
            self.expect("COMMENT")?;
            AlterAction::CommentColumn { name, comment: self.string()? }
        } else if self.eat("MODIFY COLUMN") {
            if self.peek(1).is("SET") {
                return Err(Error::unsupported("MODIFY COLUMN with SET STATS"));
            }
            let column = self.column_definition()?;
            AlterAction::ModifyColumn { column, position: self.column_position()? }
        } else if self.eat("RENAME COLUMN") {
            AlterAction::RenameColumn { name: self.name()?, new_name: self.new_name()? }
        } else if self.eat("ORDER BY") {
            AlterAction::OrderBy(self.column_names()?)
        } else {
            return Ok(None);
        };
        Ok(Some(vec![action]))
    }

    /// After ADD ROLLUP or DROP ROLLUP, more rollups may follow without those words.
    fn table_action(&mut self, previous: Option<&AlterAction>) -> Result<AlterAction> {
        let next = self.peek(1);
        let is_alone =
            next.kind == TokenKind::End || [",", ";", "PROPERTIES"].iter().any(|end| next.is(end));
        let adds_another = matches!(previous, Some(AlterAction::AddRollup(_))) && next.is("(");
        let drops_another = matches!(previous, Some(AlterAction::DropRollup(_))) && is_alone;
        Ok(if self.eat("MODIFY COMMENT") {
            AlterAction::Comment(self.string()?)
        } else if self.eat("MODIFY DISTRIBUTION") {
            self.expect("DISTRIBUTED")?;
            AlterAction::Distribute(self.distribution()?)
        } else if self.eat_any(&["SET PROPERTIES", "SET"]) {
            AlterAction::Set(self.properties()?)
        } else if self.eat("ADD INDEX") {
            AlterAction::AddIndex(self.table_index()?)
        } else if self.eat("DROP INDEX") {
            AlterAction::DropIndex { if_exists: self.eat("IF EXISTS"), name: self.name()? }
        } else if self.eat("ADD ROLLUP") || adds_another {
            AlterAction::AddRollup(self.table_rollup()?)
        } else if self.eat("DROP ROLLUP") || drops_another {
            let name = self.name()?;
            self.optional_properties()?;
            AlterAction::DropRollup(name)
        } else if self.eat("RENAME ROLLUP") {
            AlterAction::RenameRollup { name: self.name()?, new_name: self.new_name()? }
        } else if self.eat("ENABLE FEATURE") {
            let name = self.string()?.to_ascii_uppercase();
            let properties = self.after("WITH PROPERTIES", Self::properties)?.unwrap_or_default();
            AlterAction::Enable { name, properties }
        } else if self.at_any(&["RENAME", "REPLACE WITH TABLE"]) {
            return Err(Error::invalid(
                "RENAME and REPLACE WITH TABLE need a statement to themselves",
            ));
        } else {
            return Err(self.mismatch("an action, such as ADD COLUMN, MODIFY COLUMN or SET"));
        })
    }

    fn column_position(&mut self) -> Result<Option<ColumnPosition>> {
        if self.eat("FIRST") {
            return Ok(Some(ColumnPosition::First));
        }
        Ok(self.after("AFTER", Self::name)?.map(ColumnPosition::After))
    }

    /// Doris has no TO here, and MySQL needs it.
    fn new_name(&mut self) -> Result<String> {
        if is_name(self.peek(1)) {
            self.eat("TO");
        }
        self.name()
    }
}
