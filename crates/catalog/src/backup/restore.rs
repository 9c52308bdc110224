//! The changes that bring an [`Image`] back, to be made in one commit.
//!
//! Whatever they displace goes to the recycle bin: a table if none of its partitions stays, and
//! otherwise each partition that is replaced. Views and functions cannot go there, so one that
//! differs from the backup's is never replaced.

use std::collections::HashMap;
use std::sync::Arc;

use nerite_types::{Error, ErrorKind, Result, Warning};

use super::image::{FunctionImage, Image, PartitionImage, TableImage};
use crate::properties::{DYNAMIC_PREFIX, RETENTION_COUNT};
use crate::{
    Change, Database, Definition, Function, OnExisting, Operation, Package, PartitionId, Relation,
    Segment, Snapshot, Step, Table, TableColumn, TableDraft, View,
};

const DYNAMIC_SWITCH: &str = "dynamic_partition.enable";

#[derive(Debug, Clone, Default)]
pub struct RestoreOptions {
    /// The names given with AS, which must be free.
    pub new_names: Vec<String>,
    pub keeps_dynamic_partitions: bool,
    pub cleans_tables: bool,
    pub cleans_partitions: bool,
    /// Whether a table that has another structure is replaced, rather than refused.
    pub forces_replacement: bool,
}

/// The image's files as new files of this data folder, by number.
#[derive(Debug, Default)]
pub struct Copies {
    pub segments: HashMap<usize, Arc<Segment>>,
    pub packages: HashMap<usize, Arc<Package>>,
}

#[derive(Debug)]
pub struct Restoration {
    /// Its database is the one to restore into.
    image: Image,
    options: RestoreOptions,
}

impl Restoration {
    pub fn new(mut image: Image, database: &str, options: RestoreOptions) -> (Self, Vec<Warning>) {
        let source = std::mem::replace(&mut image.database, database.to_owned());
        let move_view = |view: &mut View| {
            if view.default_database.as_ref() == Some(&source) {
                view.default_database = Some(database.to_owned());
            }
        };
        image.views.iter_mut().for_each(move_view);
        let mut warnings = Vec::new();
        for TableImage { name, definition, .. } in &mut image.tables {
            if let Some(materialization) = definition.materialized.as_mut().map(Arc::make_mut) {
                move_view(&mut materialization.view);
                materialization.inputs.move_database(&source, database);
            }
            if !options.keeps_dynamic_partitions {
                warnings.extend(stop_dropping_partitions(definition).map(|(key, value)| {
                    Warning(format!(
                        "table '{name}' is restored with '{key}' = '{value}'; \
                         turn it on again with ALTER TABLE"
                    ))
                }));
            }
        }
        (Self { image, options }, warnings)
    }

    pub fn image(&self) -> &Image {
        &self.image
    }

    /// The tables that must be locked from before [`Self::changes`] until they are committed.
    pub fn existing_tables(&self, snapshot: &Snapshot) -> Vec<Arc<Table>> {
        let existing = |table: &TableImage| snapshot.table(&self.image.database, &table.name).ok();
        self.image.tables.iter().filter_map(existing).cloned().collect()
    }

    /// Without `copies` they lack the files, and serve only to be checked.
    pub fn changes(&self, snapshot: &Snapshot, copies: Option<&Copies>) -> Result<Vec<Change>> {
        let Image { database: name, properties, tables, views, functions } = &self.image;
        let database = snapshot.database(name).cloned().unwrap_or_default();
        if let Some(taken) =
            self.options.new_names.iter().find(|new| database.relation(new).is_ok())
        {
            return Err(in_the_way(format!("Table '{taken}' already exists"), "use another name"));
        }
        let mut changes = vec![Change::CreateDatabase {
            name: name.clone(),
            properties: properties.clone(),
            if_not_exists: true,
        }];
        if self.options.cleans_tables {
            let is_extra = |old: &&Arc<Table>| tables.iter().all(|table| table.name != old.name);
            changes
                .extend(database.tables().filter(is_extra).map(|old| self.drop_table(&old.name)));
        }
        for table in tables {
            changes.extend(self.restore_table(table, &database, copies)?);
        }
        for view in views {
            changes.extend(self.restore_view(view, &database)?);
        }
        for function in functions {
            changes.extend(self.restore_function(function, &database, copies)?);
        }
        Ok(changes)
    }

    fn restore_table(
        &self,
        image: &TableImage,
        database: &Database,
        copies: Option<&Copies>,
    ) -> Result<Vec<Change>> {
        let name = &image.name;
        let mut changes = Vec::new();
        match database.relation(name) {
            Err(_) => {}
            Ok(Relation::View(_)) => {
                return Err(in_the_way(format!("'{name}' exists as a view"), "drop it first"));
            }
            Ok(Relation::Table(old)) => match difference(old, image) {
                Some(what) if !self.options.forces_replacement => {
                    return Err(in_the_way(
                        format!("table '{name}' exists, and differs from the backup's in {what}"),
                        "restore it under another name with AS, or set the properties \
                         'atomic_restore' and 'force_replace'",
                    ));
                }
                None if !self.options.cleans_partitions && has_other_partitions(old, image) => {
                    return Ok(vec![self.replace_partitions(old, image, copies)?]);
                }
                _ => changes.push(self.drop_table(name)),
            },
        }
        let empty = Arc::new(Table::empty(name.clone(), image.definition.clone()));
        let mut draft = TableDraft::on(Arc::clone(&empty));
        for partition in &image.partitions {
            let id = match empty.partitions.first() {
                Some(whole) => whole.id,
                None => draft.add_partition(partition.spec.clone())?,
            };
            fill(&mut draft, id, partition, copies)?;
        }
        draft.step(Step::RaiseAutoIncrement(image.next_auto_increment))?;
        draft.note(Operation::Restore);
        let (database, table) = (self.image.database.clone(), draft.into_table()?);
        changes.push(Change::CreateTable { database, table, if_not_exists: false });
        Ok(changes)
    }

    fn replace_partitions(
        &self,
        old: &Arc<Table>,
        image: &TableImage,
        copies: Option<&Copies>,
    ) -> Result<Change> {
        // Segments name their columns by id, and read `fill` for those that they lack.
        let mut pairs = old.definition.columns.iter().zip(&image.definition.columns);
        if !pairs.all(|(ours, theirs)| ours.id == theirs.id && ours.fill == theirs.fill) {
            return Err(in_the_way(
                format!(
                    "table '{}' has other partitions, and its columns were not added as the \
                     backup's were",
                    old.name
                ),
                "restore it under another name with AS and copy the rows, or set the property \
                 'clean_partitions'",
            ));
        }
        let mut definition = Definition::clone(&old.definition);
        // A column that is added later must not show one that the backup's table had dropped.
        let last_id = &mut definition.last_column_id.0;
        *last_id = image.definition.last_column_id.0.max(*last_id);
        if !self.options.keeps_dynamic_partitions {
            stop_dropping_partitions(&mut definition);
        }
        let mut draft = TableDraft::on(Arc::clone(old));
        draft.step(Step::Define(Arc::new(definition)))?;
        for partition in &image.partitions {
            if let Some(old) =
                old.regular_partitions().find(|old| partition.is_named(&old.spec.name))
            {
                draft.step(Step::DropPartition { id: old.id, is_recoverable: true })?;
            }
            let id = draft.add_checked_partition(partition.spec.clone())?;
            fill(&mut draft, id, partition, copies)?;
        }
        draft.step(Step::RaiseAutoIncrement(image.next_auto_increment))?;
        draft.note(Operation::Restore);
        Ok(draft.into_change())
    }

    fn restore_view(&self, view: &View, database: &Database) -> Result<Option<Change>> {
        let on_existing = match database.relation(&view.name) {
            Ok(Relation::View(old)) if **old == *view => return Ok(None),
            Ok(Relation::Table(_)) if self.options.cleans_tables => OnExisting::Fail,
            Ok(_) => {
                let what = format!("'{}' exists, and differs from the backup's view", view.name);
                return Err(in_the_way(what, "drop it first, or leave it out with EXCLUDE"));
            }
            Err(_) => OnExisting::Fail,
        };
        let (database, view) = (self.image.database.clone(), view.clone());
        Ok(Some(Change::CreateView { database, view, on_existing }))
    }

    fn restore_function(
        &self,
        FunctionImage { function, zip }: &FunctionImage,
        database: &Database,
        copies: Option<&Copies>,
    ) -> Result<Option<Change>> {
        if let Some(old) = database.functions.get(&function.name, &function.argument_types) {
            let as_backed_up = Function { id: function.id, package: None, ..Function::clone(old) };
            let old_md5 = old.package.as_ref().map(|package| &package.md5);
            if as_backed_up == *function && old_md5 == zip.as_ref().map(|zip| &zip.md5) {
                return Ok(None);
            }
            let message = format!(
                "function {} exists, and differs from the backup's; drop it first, or list the \
                 tables to restore with ON",
                old.signature()
            );
            return Err(Error::new(ErrorKind::Function, message));
        }
        let package =
            zip.as_ref().zip(copies).map(|(zip, copies)| copy(&copies.packages, zip.file));
        Ok(Some(Change::CreateFunction {
            database: Some(self.image.database.clone()),
            function: Function { package: package.transpose()?, ..function.clone() },
            if_not_exists: false,
        }))
    }

    fn drop_table(&self, name: &str) -> Change {
        let (database, name) = (self.image.database.clone(), name.to_owned());
        Change::DropTable { database, name, if_exists: false, force: false }
    }
}

fn fill(
    draft: &mut TableDraft,
    partition: PartitionId,
    image: &PartitionImage,
    copies: Option<&Copies>,
) -> Result<()> {
    let Some(copies) = copies else { return Ok(()) };
    for part in &image.parts {
        let segment = copy(&copies.segments, part.file)?;
        let id = segment.id;
        draft.step(Step::AddSegment { partition, segment })?;
        if !part.deleted.is_empty() {
            draft.step(Step::DeleteRows { partition, segment: id, rows: part.deleted.clone() })?;
        }
    }
    Ok(())
}

fn copy<T>(copies: &HashMap<usize, Arc<T>>, file: usize) -> Result<Arc<T>> {
    copies.get(&file).cloned().ok_or_else(|| Error::internal("a file of a backup was not copied"))
}

/// The first part of their structure in which the two differ.
fn difference(old: &Table, image: &TableImage) -> Option<String> {
    let (ours, theirs) = (old.definition.as_ref(), &image.definition);
    let column = |column: &TableColumn| {
        let expression = column.generated.as_ref().map(|generated| generated.expression.clone());
        (column.to_column(), column.aggregation, expression)
    };
    let key = |table: &Definition| (table.model, table.key_column_count, table.sequence_position());
    let partitioning = |table: &Definition| {
        let partitioning = table.partitioning.as_ref()?;
        let positions = partitioning.columns.iter().map(|id| table.position(*id));
        Some((partitioning.kind, Vec::from_iter(positions)))
    };
    let query = |table: &Definition| table.materialized.as_ref().map(|its| its.view.query.clone());
    let aspects = [
        ("its columns", !ours.columns.iter().map(column).eq(theirs.columns.iter().map(column))),
        ("its key", key(ours) != key(theirs)),
        ("its partitioning", partitioning(ours) != partitioning(theirs)),
        ("its query", query(ours) != query(theirs)),
    ];
    if let Some((what, _)) = aspects.into_iter().find(|(_, differs)| *differs) {
        return Some(what.to_owned());
    }
    let moved = old.regular_partitions().find(|old| {
        (image.partitions.iter())
            .any(|new| new.is_named(&old.spec.name) && new.spec.bounds != old.spec.bounds)
    });
    moved.map(|old| format!("the bounds of partition '{}'", old.spec.name))
}

fn has_other_partitions(old: &Table, image: &TableImage) -> bool {
    old.definition.partitioning.is_some()
        && old.partitions.iter().any(|old| {
            old.spec.is_temporary
                || !image.partitions.iter().any(|new| new.is_named(&old.spec.name))
        })
}

/// Turns off the rule that would soon drop the old partitions that were just restored, and gives
/// the property that it set. A table has at most one such rule.
fn stop_dropping_partitions(
    Definition { properties, .. }: &mut Definition,
) -> Option<(&'static str, &'static str)> {
    let is_dynamic = properties.keys().any(|key| key.starts_with(DYNAMIC_PREFIX))
        && properties.get(DYNAMIC_SWITCH).is_none_or(|value| value.eq_ignore_ascii_case("true"));
    let retains = properties.get(RETENTION_COUNT).is_some_and(|count| count != "-1");
    let (key, value) = match (is_dynamic, retains) {
        (true, _) => (DYNAMIC_SWITCH, "false"),
        (_, true) => (RETENTION_COUNT, "-1"),
        _ => return None,
    };
    properties.insert(key.to_owned(), value.to_owned());
    Some((key, value))
}

fn in_the_way(what: String, way_out: &str) -> Error {
    Error::new(ErrorKind::TableExists, what).with_hint(way_out)
}
