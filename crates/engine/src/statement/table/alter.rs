//! ALTER TABLE. All of a statement's actions are one commit, made under the table's lock.

use std::sync::Arc;

use nerite_binder::Binder;
use nerite_catalog::{
    Alteration, AlterationKind, Definition, Placement, Position, Step, Table, TableDraft,
    TableModel, index_warning, now,
};
use nerite_storage::encode_fill;
use nerite_syntax::ast::{self, AlterAction};
use nerite_types::{Error, Result, Warning};

use super::column::{add_index, distribution};
use crate::statement::Run;

/// What the actions come to, apart from those on partitions, which are already in the draft.
struct Plan {
    definition: Definition,
    polled: Vec<AlterationKind>,
    sets_properties: bool,
    warnings: Vec<Warning>,
}

impl Run {
    pub(in crate::statement) async fn alter_table(
        &self,
        table: Arc<Table>,
        actions: Vec<AlterAction>,
    ) -> Result<()> {
        let (id, started_at) = (table.id, now());
        let mut locked = self.interrupt.guard(self.engine().storage.lock(&[table])).await?;
        let draft = locked.draft(id)?;
        let Plan { definition, polled, sets_properties, warnings } =
            self.with_binder(|binder| self.plan_alter(binder, draft, actions))?;
        let old = Arc::clone(&draft.table().definition);
        if definition.needs_rewrite_of(&old) {
            self.rewrite(&mut locked, id, definition).await?;
        } else if definition != *old {
            draft.step(Step::Define(Arc::new(definition)))?;
        }
        let draft = locked.draft(id)?;
        if sets_properties {
            draft.tend_partitions(now())?;
        }
        for kind in polled {
            draft.step(Step::NoteAlteration(Alteration {
                kind,
                started_at,
                finished_at: now(),
            }))?;
        }
        locked.commit(Vec::new()).await?;
        self.session.warn(warnings);
        Ok(())
    }

    fn plan_alter(
        &self,
        binder: &Binder,
        draft: &mut TableDraft,
        actions: Vec<AlterAction>,
    ) -> Result<Plan> {
        let old = Arc::clone(&draft.table().definition);
        let definition = Definition::clone(&old);
        let mut plan =
            Plan { definition, polled: Vec::new(), sets_properties: false, warnings: Vec::new() };
        for action in actions {
            plan.polled.extend(polled_as(&action).filter(|kind| !plan.polled.contains(kind)));
            self.apply_action(binder, draft, &mut plan, action)?;
        }
        plan.definition.check()?;
        for column in plan.definition.columns.iter_mut() {
            binder.check_default(column)?;
            if old.position(column.id).is_none() && column.default.is_some() {
                column.fill = Some(encode_fill(column, binder.default_value(column)?)?);
            }
        }
        Ok(plan)
    }

    fn apply_action(
        &self,
        binder: &Binder,
        draft: &mut TableDraft,
        plan: &mut Plan,
        action: AlterAction,
    ) -> Result<()> {
        let Plan { definition, warnings, .. } = plan;
        match action {
            AlterAction::AddColumn { column, position } => {
                definition.add_column(self.table_column(&column)?, placement(&column, position))?
            }
            AlterAction::DropColumn(name) => definition.drop_column(&name)?,
            AlterAction::ModifyColumn { column, position } => definition
                .modify_column(self.table_column(&column)?, placement(&column, position))?,
            AlterAction::CommentColumn { name, comment } => {
                definition.comment_column(&name, &comment)?
            }
            AlterAction::RenameColumn { name, new_name } => {
                definition.rename_column(&name, &new_name)?
            }
            AlterAction::OrderBy(names) => definition.reorder_columns(&names)?,
            AlterAction::Comment(comment) => definition.comment = comment,
            AlterAction::Set(properties) => {
                warnings.extend(definition.set_properties(properties)?);
                plan.sets_properties = true;
            }
            AlterAction::Distribute(by) => definition.distribution = Some(distribution(by)),
            AlterAction::AddIndex(index) => warnings.extend(add_index(definition, index)?),
            AlterAction::DropIndex { name, if_exists } => {
                if !if_exists || definition.index(&name).is_ok() {
                    definition.drop_index(&name)?;
                }
            }
            AlterAction::BuildIndex { name, partitions } => {
                if let Some(ast::PartitionNames { names, is_temporary }) = partitions {
                    draft.table().partitions_named(&names, is_temporary)?;
                }
                warnings.push(index_warning(&definition.index(&name)?.name));
            }
            AlterAction::AddRollup(ast::Rollup { name, columns }) => {
                warnings.push(definition.add_rollup(&name, &columns)?)
            }
            AlterAction::DropRollup(name) => definition.drop_rollup(&name)?,
            AlterAction::RenameRollup { name, new_name } => {
                definition.rename_rollup(&name, &new_name)?
            }
            AlterAction::Enable { name, properties } => enable(definition, &name, properties)?,
            AlterAction::Partition(action) => binder.alter_partitions(&action, draft)?,
        }
        Ok(())
    }
}

fn enable(definition: &mut Definition, feature: &str, properties: ast::Properties) -> Result<()> {
    if definition.model != TableModel::Unique {
        return Err(Error::invalid("ENABLE FEATURE needs a UNIQUE table"));
    }
    match feature {
        "SEQUENCE_LOAD" => definition.enable_sequence(properties),
        // Every UNIQUE table has these.
        "BATCH_DELETE" | "UPDATE_FLEXIBLE_COLUMNS" if properties.is_empty() => Ok(()),
        _ => Err(Error::unsupported(format_args!("this form of ENABLE FEATURE \"{feature}\""))
            .with_hint("the features are BATCH_DELETE, SEQUENCE_LOAD and UPDATE_FLEXIBLE_COLUMNS")),
    }
}

/// The listing in which a script looks for the end of this action.
fn polled_as(action: &AlterAction) -> Option<AlterationKind> {
    use AlterAction::*;
    match action {
        AddRollup(rollup) => Some(AlterationKind::AddRollup(rollup.name.clone())),
        BuildIndex { name, .. } => Some(AlterationKind::BuildIndex(name.clone())),
        Set(pairs) => (pairs.iter().any(|(key, _)| key.to_lowercase().starts_with("bloom_filter")))
            .then_some(AlterationKind::Schema),
        AddColumn { .. } | DropColumn(_) | ModifyColumn { .. } | RenameColumn { .. } => {
            Some(AlterationKind::Schema)
        }
        OrderBy(_) | AddIndex(_) | DropIndex { .. } | Enable { .. } => Some(AlterationKind::Schema),
        CommentColumn { .. } | Comment(_) | Distribute(_) => None,
        DropRollup(_) | RenameRollup { .. } | Partition(_) => None,
    }
}

fn placement(column: &ast::ColumnDefinition, position: Option<ast::ColumnPosition>) -> Placement {
    let position = position.map(|position| match position {
        ast::ColumnPosition::First => Position::First,
        ast::ColumnPosition::After(name) => Position::After(name),
    });
    Placement { is_key: column.is_key, position }
}
