//! The statements that define materialized views. Their rows are computed in [`refresh`].

mod refresh;

use std::sync::Arc;

use chrono::NaiveDateTime;
use nerite_binder::{DatabaseName, TableName};
use nerite_catalog::{
    Change, Definition, Inputs, Materialization, Properties, RETENTION_PROPERTY, Schedule, Step,
    Table, Trigger, ViewColumn, now,
};
use nerite_syntax::ast::{
    self, CreateMode, MaterializedChange, MaterializedStatement, RefreshClause, RefreshTrigger,
};
use nerite_system::{self as system, Listing};
use nerite_types::text::{name_quoted, string_quoted};
use nerite_types::{Error, ErrorKind, Result, Warning};

use self::refresh::KEPT_VARIABLES;
use super::Run;
use super::bind::{Action, Binding};
use super::catalogs::lower_case_keys;
use super::table::replacement;
use crate::access::Privilege;

pub(super) enum MaterializedAction {
    Create { database: String, table: Box<Table>, if_not_exists: bool },
    Refresh { table: Arc<Table>, is_complete: Option<bool> },
    Edit { table: Arc<Table>, edit: Edit },
    Commit(Vec<Change>),
}

pub(super) enum Edit {
    Refresh { is_complete: Option<bool>, trigger: Option<Trigger> },
    Set(Properties),
    SetPaused(bool),
}

impl Binding<'_> {
    pub(super) fn materialized(&mut self, statement: MaterializedStatement) -> Result<Action> {
        Ok(Action::Materialized(Box::new(match statement {
            MaterializedStatement::Create(create) => return self.create_materialized(*create),
            MaterializedStatement::Refresh { name, is_complete } => {
                let (_, table) = self.materialized_view(Privilege::Alter, &name)?;
                MaterializedAction::Refresh { table, is_complete }
            }
            MaterializedStatement::Alter { name, change } => {
                self.alter_materialized(name, change)?
            }
            MaterializedStatement::Drop { name, if_exists } => {
                let TableName { database, name, .. } = self.view_access(Privilege::Drop, &name)?;
                if let Ok(relation) = self.run.snapshot.relation(&database, &name) {
                    relation.as_materialized()?;
                }
                let change = Change::DropTable { database, name, if_exists, force: false };
                return Ok(Action::Commit(change));
            }
            MaterializedStatement::ShowCreate(name) => {
                let (_, table) = self.materialized_view(Privilege::ShowView, &name)?;
                let zone = self.run.state.variables.time_zone()?;
                return self.list(system::show_create_materialized(&table, zone)?, None);
            }
        })))
    }

    /// Gives the name of its database too.
    fn materialized_view(
        &mut self,
        privilege: Privilege,
        name: &ast::ObjectName,
    ) -> Result<(String, Arc<Table>)> {
        let TableName { database, name, .. } = self.view_access(privilege, name)?;
        let table = Arc::clone(self.run.snapshot.relation(&database, &name)?.as_materialized()?);
        Ok((database, table))
    }

    fn create_materialized(&mut self, create: ast::CreateMaterialized) -> Result<Action> {
        let ast::CreateMaterialized { view, is_deferred, refresh, partition_by, mut options } =
            create;
        let if_not_exists = view.mode == CreateMode::IfNotExists;
        let TableName { database, name, .. } = self.view_access(Privilege::Create, &view.name)?;
        if !self.is_name_free(&database, &name, if_not_exists)? {
            return Ok(Action::Nothing);
        }
        let view = self.defined_view(view)?;
        let mut properties = Properties::new();
        let given = lower_case_keys(options.properties)?;
        options.properties = Materialization::take_properties(&mut properties, given)?;
        let columns = view.columns.iter().map(ViewColumn::to_column).collect();
        let mut table = self.table_for(name, columns, options)?;
        let definition = Arc::make_mut(&mut table.definition);
        // Each version is a whole copy of the rows.
        definition
            .properties
            .entry(RETENTION_PROPERTY.to_owned())
            .or_insert_with(|| "0".to_owned());
        for (column, declared) in definition.columns.iter_mut().zip(&view.columns) {
            column.comment.clone_from(&declared.comment);
        }
        let variables = &self.run.state.variables;
        let variables = (KEPT_VARIABLES.iter())
            .filter_map(|name| Some(((*name).to_owned(), variables.changed(name)?.clone())));
        definition.materialized = Some(Arc::new(Materialization {
            view,
            variables: variables.collect(),
            is_deferred,
            is_complete: refresh.is_complete.unwrap_or(false),
            trigger: self.trigger(refresh.trigger.unwrap_or(RefreshTrigger::Manual))?,
            is_paused: false,
            partition_by: partition_by.map(|by| self.partition_text(by, definition)).transpose()?,
            properties,
            inputs: Inputs::default(),
            last_refresh: None,
        }));
        let action = MaterializedAction::Create { database, table: Box::new(table), if_not_exists };
        Ok(Action::Materialized(Box::new(action)))
    }

    fn alter_materialized(
        &mut self,
        name: ast::ObjectName,
        change: MaterializedChange,
    ) -> Result<MaterializedAction> {
        let (database, table) = self.materialized_view(Privilege::Alter, &name)?;
        let edit = match change {
            MaterializedChange::Rename(new_name) => {
                let renamed = ast::ObjectName { name: new_name.clone(), ..name.clone() };
                self.view_access(Privilege::Create, &renamed)?;
                let rename = Change::Rename { database, name: name.name, new_name };
                return Ok(MaterializedAction::Commit(vec![rename]));
            }
            MaterializedChange::Replace { other, properties } => {
                let other_name = ast::ObjectName { name: other.clone(), ..name.clone() };
                self.materialized_view(Privilege::Alter, &other_name)?;
                let swaps = swaps(properties)?;
                if !swaps {
                    self.view_access(Privilege::Drop, &name)?;
                }
                let changes = replacement(database, name.name, other, swaps, false);
                return Ok(MaterializedAction::Commit(changes));
            }
            MaterializedChange::Refresh(RefreshClause { is_complete, trigger }) => {
                let trigger = trigger.map(|trigger| self.trigger(trigger)).transpose()?;
                Edit::Refresh { is_complete, trigger }
            }
            MaterializedChange::Set(properties) => Edit::Set(lower_case_keys(properties)?),
            MaterializedChange::SetPaused(is_paused) => Edit::SetPaused(is_paused),
        };
        Ok(MaterializedAction::Edit { table, edit })
    }

    fn trigger(&self, trigger: RefreshTrigger) -> Result<Trigger> {
        let zone = self.run.state.variables.time_zone()?;
        let instant = |text: String| {
            let local = NaiveDateTime::parse_from_str(&text, "%Y-%m-%d %H:%M:%S").ok();
            let utc = local.and_then(|local| zone.utc_from_local(local));
            let utc =
                utc.ok_or_else(|| Error::invalid("STARTS must be like '2030-01-31 02:00:00'"));
            utc.map(|utc| utc.and_utc().timestamp_micros())
        };
        Ok(match trigger {
            RefreshTrigger::Manual => Trigger::Manual,
            RefreshTrigger::Commit => Trigger::Commit,
            RefreshTrigger::Schedule { every_seconds, starts } => {
                let starts = starts.map(instant).transpose()?;
                Trigger::Schedule(Schedule::new(every_seconds, starts, now()))
            }
        })
    }

    fn partition_text(&self, by: ast::ViewPartitioning, definition: &Definition) -> Result<String> {
        if definition.column_index(&by.column).is_none() {
            let message = format!("Unknown column '{}' in PARTITION BY", by.column);
            return Err(Error::new(ErrorKind::UnknownColumn, message));
        }
        let warning = "PARTITION BY has no effect: a materialized view is always refreshed whole";
        self.run.session.warn([Warning(warning.to_owned())]);
        let column = name_quoted(&by.column);
        Ok(match by.unit {
            Some(unit) => format!("DATE_TRUNC({column}, {})", string_quoted(&unit)),
            None => column,
        })
    }
}

impl Run {
    pub(super) async fn perform_materialized(&self, action: MaterializedAction) -> Result<()> {
        match action {
            MaterializedAction::Create { database, table, if_not_exists } => {
                let table = self.built(*table).await?;
                self.commit(vec![Change::CreateTable { database, table, if_not_exists }]).await
            }
            MaterializedAction::Refresh { table, is_complete } => {
                self.refresh_materialized(table, is_complete).await
            }
            MaterializedAction::Edit { table, edit } => self.edit_materialized(table, edit).await,
            MaterializedAction::Commit(changes) => self.commit(changes).await,
        }
    }

    /// `mv_infos()`.
    pub(super) fn materialized_infos(&self, database: &str) -> Result<Listing> {
        self.require(DatabaseName::internal(database).access(Privilege::Show))?;
        let zone = self.state.variables.time_zone()?;
        system::materialized_infos(&self.snapshot, &self.seen_database(database)?, zone)
    }

    async fn edit_materialized(&self, table: Arc<Table>, edit: Edit) -> Result<()> {
        let locking = self.engine().storage.lock(std::slice::from_ref(&table));
        let mut locked = self.interrupt.guard(locking).await?;
        let draft = locked.draft(table.id)?;
        let mut materialization = Materialization::clone(draft.table().materialization()?);
        let mut definition = Definition::clone(&draft.table().definition);
        match edit {
            Edit::Refresh { is_complete, trigger } => {
                materialization.is_complete = is_complete.unwrap_or(materialization.is_complete);
                materialization.trigger = trigger.unwrap_or(materialization.trigger);
            }
            Edit::Set(given) => {
                let others =
                    Materialization::take_properties(&mut materialization.properties, given)?;
                self.session.warn(definition.set_properties(others)?);
                definition.check()?;
            }
            Edit::SetPaused(is_paused) => materialization.is_paused = is_paused,
        }
        definition.materialized = Some(Arc::new(materialization));
        draft.step(Step::Define(Arc::new(definition)))?;
        locked.commit(Vec::new()).await
    }
}

/// Whether REPLACE keeps the view that it displaces.
fn swaps(properties: ast::Properties) -> Result<bool> {
    let mut properties = lower_case_keys(properties)?;
    let swaps = properties.remove("swap").map_or(Ok(true), |text| text.to_lowercase().parse());
    swaps.ok().filter(|_| properties.is_empty()).ok_or_else(|| {
        Error::invalid("REPLACE takes only the property 'swap', which is true or false")
    })
}
