//! The recycle bin: tables and databases that were dropped without FORCE, whole, with their files.

use std::collections::HashMap;
use std::sync::Arc;

use nerite_types::{Error, ErrorKind, Result};
use serde::{Deserialize, Serialize};

use crate::change::{check_name, table_exists};
use crate::record::{Record, owners};
use crate::store::FileOwner;
use crate::{
    Change, Database, Function, FunctionId, Functions, MICROS_PER_SECOND, Micros, Relation,
    Segment, Snapshot, Table,
};

/// How long what was dropped can be recovered.
pub const RECOVERY_MICROS: Micros = 24 * 3600 * MICROS_PER_SECOND;
/// A script that drops and refills a table all day must not keep every copy.
const NAMESAKES_MAX: usize = 3;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Dropped {
    /// For a table, its own.
    pub id: u64,
    pub at: Micros,
    pub object: DroppedObject,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DroppedObject {
    Database(Arc<Database>),
    Table { database: String, table: Arc<Table> },
}

/// What RECOVER asks for.
#[derive(Debug, Clone)]
pub struct Recovery {
    pub database: String,
    /// `None` for the database itself.
    pub table: Option<String>,
    /// `None` for the one of that name that was dropped last.
    pub id: Option<u64>,
    pub new_name: Option<String>,
}

impl Dropped {
    /// Of its database, and of the table if it is one.
    pub fn names(&self) -> (&str, Option<&str>) {
        match &self.object {
            DroppedObject::Database(database) => (&database.name, None),
            DroppedObject::Table { database, table } => (database, Some(&table.name)),
        }
    }

    pub fn segments(&self) -> Vec<&Arc<Segment>> {
        match &self.object {
            DroppedObject::Database(database) => database.segments().collect(),
            DroppedObject::Table { table, .. } => table.segments().collect(),
        }
    }

    fn files(&self) -> Vec<Arc<dyn FileOwner>> {
        let mut files = owners(self.segments());
        if let DroppedObject::Database(database) = &self.object {
            files.extend(owners(database.functions.iter().flat_map(|gone| &gone.package)));
        }
        files
    }
}

impl Snapshot {
    /// The entries of the recycle bin that need be kept no longer.
    pub fn overdue_drops(&self, now: Micros) -> Vec<u64> {
        let mut newer_namesakes = HashMap::new();
        let is_overdue = |dropped: &&Dropped| {
            let (database, table) = dropped.names();
            let names = (database.to_owned(), table.map(str::to_owned));
            let count: &mut usize = newer_namesakes.entry(names).or_default();
            *count += 1;
            *count > NAMESAKES_MAX || dropped.at + RECOVERY_MICROS <= now
        };
        self.recycle_bin.iter().rev().filter(is_overdue).map(|dropped| dropped.id).collect()
    }

    /// What empties the recycle bin of the database or table with this id.
    pub fn purge_of(&self, is_database: bool, id: u64) -> Result<Change> {
        let is_it = |entry: &Dropped| entry.id == id && entry.names().1.is_none() == is_database;
        if self.recycle_bin.iter().any(is_it) {
            return Ok(Change::Purge(vec![id]));
        }
        let kind = if is_database { "database" } else { "table" };
        Err(Error::invalid(format!("the recycle bin has no {kind} with the id {id}"))
            .with_hint("SHOW CATALOG RECYCLE BIN lists what it has"))
    }
}

impl Recovery {
    pub(crate) fn judge(self, state: &Snapshot) -> Result<Record> {
        let Self { database, table, id, new_name } = self;
        let (kind, unknown) = match table {
            Some(_) => ("table", ErrorKind::UnknownTable),
            None => ("database", ErrorKind::UnknownDatabase),
        };
        let old_name = table.as_deref().unwrap_or(&database);
        let found = state.recycle_bin.iter().rfind(|dropped| {
            dropped.names() == (&database, table.as_deref()) && id.is_none_or(|id| id == dropped.id)
        });
        let found = found.ok_or_else(|| {
            Error::new(unknown, format!("there is no such {kind} '{old_name}' to recover"))
                .with_hint("SHOW CATALOG RECYCLE BIN lists what can be recovered")
        })?;
        let name = new_name.unwrap_or_else(|| old_name.to_owned());
        check_name(kind, &name)?;
        let clash = match table {
            Some(_) => state.database(&database)?.relation(&name).ok().map(|_| table_exists(&name)),
            None => (state.database(&name).is_ok()
                || name.eq_ignore_ascii_case(crate::INFORMATION_SCHEMA))
            .then(|| Error::new(ErrorKind::DatabaseExists, format!("database '{name}' exists"))),
        };
        match clash {
            Some(error) => Err(error.with_hint("recover it under another name, with AS")),
            None => Ok(Record::Recover { id: found.id, name }),
        }
    }
}

/// With no time, the drop is final, and this gives the files that it frees.
pub(crate) fn drop(
    state: &mut Snapshot,
    object: DroppedObject,
    recycled_at: Option<Micros>,
) -> Vec<Arc<dyn FileOwner>> {
    let id = match &object {
        DroppedObject::Table { table, .. } => table.id.0,
        DroppedObject::Database(_) => state.last_id + 1,
    };
    let dropped = Dropped { id, at: recycled_at.unwrap_or_default(), object };
    if recycled_at.is_none() {
        return dropped.files();
    }
    state.last_id = state.last_id.max(id);
    Arc::make_mut(&mut state.recycle_bin).push(dropped);
    Vec::new()
}

pub(crate) fn recover(state: &mut Snapshot, id: u64, name: &str) -> Result<()> {
    let place = state.recycle_bin.iter().position(|dropped| dropped.id == id);
    let place = place.ok_or_else(|| Error::invalid(format!("nothing dropped has the id {id}")))?;
    match Arc::make_mut(&mut state.recycle_bin).remove(place).object {
        DroppedObject::Table { database, table } => {
            let relation = Relation::Table(table).renamed(name);
            state.database_mut(&database)?.relations.insert(name.into(), relation);
        }
        DroppedObject::Database(dropped) => {
            // A function's id ended with its workers.
            let mut functions = Functions::default();
            for function in dropped.functions.iter() {
                state.last_id += 1;
                let id = FunctionId(state.last_id);
                functions.insert(Arc::new(Function { id, ..Function::clone(function) }));
            }
            let (functions, old) = (Arc::new(functions), Database::clone(&dropped));
            let database = Database { name: name.to_owned(), functions, ..old };
            state.databases.insert(name.into(), Arc::new(database));
        }
    }
    Ok(())
}

pub(crate) fn purge(state: &mut Snapshot, ids: &[u64]) -> Vec<Arc<dyn FileOwner>> {
    let bin = Arc::make_mut(&mut state.recycle_bin);
    let purged = bin.extract_if(.., |dropped| ids.contains(&dropped.id));
    purged.flat_map(|dropped| dropped.files()).collect()
}
