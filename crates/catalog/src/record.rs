//! What the log holds: changes that were judged and passed, with their ids filled in.
//!
//! A commit and a restart apply records through the same function, so they reach the same state.
//! Applying checks no rule of SQL, so a stricter release can still replay an older log.

use std::sync::Arc;

use nerite_jobs::{Job, JobId, Setting};
use nerite_types::{Error, Result};
use serde::{Deserialize, Serialize};

use crate::accounts::AccountRecord;
use crate::backup::BackupRecord;
use crate::store::FileOwner;
use crate::{
    CatalogId, Database, DroppedObject, ExternalCatalog, Function, FunctionId, Functions, Micros,
    Outcome, PreparedLoad, Properties, Relation, Snapshot, TableEdit, WriteId, prepared, recycle,
};

/// The serialised form is part of the log's format.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Record {
    AddDatabase {
        name: String,
        properties: Properties,
    },
    /// With a time, it goes to the recycle bin.
    RemoveDatabase {
        name: String,
        recycled_at: Option<Micros>,
    },
    PutRelation {
        database: String,
        relation: Relation,
    },
    RemoveRelation {
        database: String,
        name: String,
        recycled_at: Option<Micros>,
    },
    /// Each relation takes its new name at once, so two may swap.
    RenameRelations {
        database: String,
        renames: Vec<(String, String)>,
    },
    EditTable {
        database: String,
        edit: TableEdit,
    },
    /// Brings an entry of the recycle bin back under this name.
    Recover {
        id: u64,
        name: String,
    },
    Purge {
        ids: Vec<u64>,
    },
    AddLabel {
        database: String,
        label: String,
        at: WriteId,
    },
    PrepareLoad {
        database: String,
        load: Arc<PreparedLoad>,
    },
    EndLoad {
        database: String,
        id: WriteId,
        commits: bool,
    },
    /// Forgets, in every database, the labels that were used before this.
    ForgetLabels {
        before: Micros,
    },
    AddFunction {
        database: Option<String>,
        function: Arc<Function>,
    },
    RemoveFunction {
        database: Option<String>,
        id: FunctionId,
    },
    SetGlobalVariable {
        name: String,
        value: Option<String>,
    },
    /// Takes the place of the one with the same id, whose name may differ.
    PutCatalog {
        catalog: Arc<ExternalCatalog>,
    },
    RemoveCatalog {
        id: CatalogId,
    },
    AddJob {
        job: Arc<Job>,
    },
    UpdateJobs {
        jobs: Vec<Arc<Job>>,
    },
    RemoveJobs {
        ids: Vec<JobId>,
    },
    SetConfig(Setting),
    Backups(BackupRecord),
    Accounts(AccountRecord),
    /// Changes nothing. It takes the number that the coordinator before would have used next.
    TakeOver {
        /// Random, so that no two coordinators write the same entry.
        term: u64,
    },
}

impl Record {
    /// Gives the segments and packages that the state no longer refers to.
    pub(crate) fn apply(&self, state: &mut Snapshot) -> Result<Vec<Arc<dyn FileOwner>>> {
        let mut released = Vec::new();
        match self {
            Self::TakeOver { .. } => {}
            Self::AddDatabase { name, properties } => {
                let (name, properties) = (name.clone(), properties.clone());
                let database = Database { name, properties, ..Database::default() };
                state.databases.insert(database.name.as_str().into(), Arc::new(database));
            }
            Self::RemoveDatabase { name, recycled_at } => {
                let database = Arc::clone(state.database(name)?);
                state.databases.remove(name.as_str());
                released = recycle::drop(state, DroppedObject::Database(database), *recycled_at);
            }
            Self::PutRelation { database, relation } => {
                if let Relation::Table(table) = relation {
                    state.last_id = state.last_id.max(table.id.0);
                }
                let relations = &mut state.database_mut(database)?.relations;
                relations.insert(relation.name().into(), relation.clone());
            }
            Self::RemoveRelation { database, name, recycled_at } => {
                if let Relation::Table(table) = take_relation(state, database, name)? {
                    let dropped = DroppedObject::Table { database: database.clone(), table };
                    released = recycle::drop(state, dropped, *recycled_at);
                }
            }
            Self::RenameRelations { database, renames } => {
                let taken = (renames.iter())
                    .map(|(old, new)| Ok(take_relation(state, database, old)?.renamed(new)));
                for relation in taken.collect::<Result<Vec<_>>>()? {
                    state
                        .database_mut(database)?
                        .relations
                        .insert(relation.name().into(), relation);
                }
            }
            Self::EditTable { database, edit } => {
                let relation = state.database_mut(database)?.relations.get_mut(edit.table.as_str());
                let Some(Relation::Table(table)) = relation else {
                    return Err(Error::invalid(format!("there is no table '{}'", edit.table)));
                };
                released = owners(&edit.apply(Arc::make_mut(table))?);
            }
            Self::Recover { id, name } => recycle::recover(state, *id, name)?,
            Self::Purge { ids } => released = recycle::purge(state, ids),
            Self::AddLabel { database, label, at } => {
                state.database_mut(database)?.labels.add(label, *at);
            }
            Self::PrepareLoad { database, load } => {
                state.database_mut(database)?.prepared.insert(load.id, Arc::clone(load));
            }
            Self::EndLoad { database, id, commits } => {
                released = prepared::end(state, database, *id, *commits)?;
            }
            Self::ForgetLabels { before } => {
                for database in state.databases.values_mut() {
                    Arc::make_mut(database).labels.forget(*before);
                }
            }
            Self::AddFunction { database, function } => {
                state.last_id = state.last_id.max(function.id.0);
                functions_mut(state, database.as_deref())?.insert(Arc::clone(function));
            }
            Self::RemoveFunction { database, id } => {
                let functions = functions_mut(state, database.as_deref())?;
                let gone = functions.iter().filter(|function| function.id == *id);
                released = owners(gone.flat_map(|function| &function.package));
                functions.remove(*id);
            }
            Self::SetGlobalVariable { name, value } => {
                let variables = Arc::make_mut(&mut state.global_variables);
                match value {
                    Some(value) => variables.insert(name.clone(), value.clone()),
                    None => variables.remove(name),
                };
            }
            Self::PutCatalog { catalog } => {
                state.last_id = state.last_id.max(catalog.id.0);
                let catalogs = Arc::make_mut(&mut state.external_catalogs);
                catalogs.retain(|_, other| other.id != catalog.id);
                catalogs.insert(catalog.name.clone(), Arc::clone(catalog));
            }
            Self::RemoveCatalog { id } => {
                Arc::make_mut(&mut state.external_catalogs).retain(|_, other| other.id != *id);
            }
            Self::AddJob { job } => Arc::make_mut(&mut state.jobs).add(job),
            Self::UpdateJobs { jobs } => {
                jobs.iter().for_each(|job| Arc::make_mut(&mut state.jobs).update(job));
            }
            Self::RemoveJobs { ids } => {
                ids.iter().for_each(|id| Arc::make_mut(&mut state.jobs).remove(*id));
            }
            Self::SetConfig(setting) => Arc::make_mut(&mut state.jobs).configure(setting),
            Self::Backups(record) => record.apply(state),
            Self::Accounts(record) => record.apply(state),
        }
        Ok(released)
    }

    pub(crate) fn outcome(&self) -> Outcome {
        match self {
            Self::AddJob { job } => Outcome::Admitted(job.id),
            _ => Outcome::Applied,
        }
    }

    pub(crate) fn added_files(&self) -> Vec<Arc<dyn FileOwner>> {
        match self {
            Self::PutRelation { relation, .. } => owners(relation.segments()),
            Self::EditTable { edit, .. } => owners(edit.added_segments()),
            Self::PrepareLoad { load, .. } => owners(load.segments()),
            Self::AddFunction { function, .. } => owners(&function.package),
            _ => Vec::new(),
        }
    }
}

pub(crate) fn owners<'a, T: FileOwner + 'static>(
    values: impl IntoIterator<Item = &'a Arc<T>>,
) -> Vec<Arc<dyn FileOwner>> {
    values.into_iter().map(|value| Arc::clone(value) as _).collect()
}

fn take_relation(state: &mut Snapshot, database: &str, name: &str) -> Result<Relation> {
    let relation = state.relation(database, name)?.clone();
    state.database_mut(database)?.relations.remove(name);
    Ok(relation)
}

fn functions_mut<'a>(state: &'a mut Snapshot, database: Option<&str>) -> Result<&'a mut Functions> {
    Ok(Arc::make_mut(match database {
        Some(database) => &mut state.database_mut(database)?.functions,
        None => &mut state.global_functions,
    }))
}
