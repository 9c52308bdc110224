//! Parses and converts a load's chunks, several at once, and hands their rows to storage in order.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use arrow::compute::filter_record_batch;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use nerite_binder::BoundLoad;
use nerite_catalog::{Operation, Table, TableColumn};
use nerite_ingest::{Body, Chunk, Parsed, Upload, WantedField};
use nerite_storage::{Staged, WriteOptions, Writer};
use nerite_types::text::value_text;
use nerite_types::{Error, ErrorKind, Result, SqlType};
use tokio::task::spawn_blocking;
use tokio_util::task::AbortOnDropHandle;

use super::plan::LoadPlan;
use super::tally::Tally;
use crate::statement::Run;
use crate::statement::write::{Conversion, Converted, partial_update, partition_ids};

/// From a batch of fields to the rows of the table.
struct Shaping {
    conversion: Conversion,
    table_columns: Range<usize>,
    filter: Option<usize>,
}

struct Shaped {
    parsed: Parsed,
    converted: Converted,
    unselected_rows: usize,
}

impl Run {
    /// As [`Self::stage`]. If it `is_durable`, no rows stay in memory.
    pub(super) async fn stage_load(
        &self,
        plan: &LoadPlan,
        table: &Arc<Table>,
        body: Body,
        is_durable: bool,
        tally: &mut Tally,
    ) -> Result<Staged> {
        let staging = async {
            let upload = Upload::open(
                &plan.format,
                self.wanted_fields(plan, table)?,
                body,
                &self.engine().resources.spill_folder,
            )
            .await?;
            check_fields(plan, table, &upload, tally)?;
            let bind = || {
                self.bind_with(|binding| {
                    binding.binder.bind_load(&plan.rules, &upload.fields, table)
                })
            };
            let BoundLoad { schema, steps, table_columns, filter, given } =
                tokio::task::block_in_place(bind)?;
            let shaping =
                Shaping { conversion: Conversion::of_load(schema, steps)?, table_columns, filter };
            let options = WriteOptions {
                partitions: partition_ids(table, plan.partitions.as_ref())?,
                partial: given.map(partial_update),
                ..WriteOptions::new(Operation::Insert)
            };
            let context = self.task_context();
            let mut writer = self.engine().storage.writer(Arc::clone(table), options, &context)?;
            match self.feed_load(&mut writer, upload, shaping, plan.filter_ratio_max, tally).await {
                Ok(()) if is_durable => writer.finish_in_files().await,
                Ok(()) => writer.finish().await,
                Err(error) => {
                    writer.abandon().await;
                    Err(error)
                }
            }
        };
        let staged = self.interrupt.guard(staging).await;
        let warnings = self.interrupt.python.release();
        tally.notes.extend(warnings.into_iter().map(|warning| warning.0));
        staged
    }

    fn wanted_fields(&self, plan: &LoadPlan, table: &Table) -> Result<Vec<WantedField>> {
        self.bind_with(|binding| {
            let default_text =
                |column: &TableColumn| match column.default.is_some() && plan.format.is_json() {
                    true => value_text(&binding.binder.default_value(column)?, &column.ty, 0),
                    false => Ok(None),
                };
            let field = |(name, column): (&str, Option<&TableColumn>)| {
                // An expression makes it of the field, and expects text.
                let is_computed = plan
                    .rules
                    .columns
                    .iter()
                    .any(|one| one.value.is_some() && one.name.eq_ignore_ascii_case(name));
                let column = column.filter(|_| !is_computed);
                let if_absent = column.map_or(Ok(None), default_text)?;
                Ok(WantedField {
                    name: name.to_owned(),
                    ty: column.map_or(SqlType::String, |it| it.ty.clone()),
                    if_absent,
                })
            };
            plan.rules.fields(&table.definition).into_iter().map(field).collect()
        })
    }

    async fn feed_load(
        &self,
        writer: &mut Writer,
        upload: Upload,
        shaping: Shaping,
        ratio_max: f64,
        tally: &mut Tally,
    ) -> Result<()> {
        self.interrupt.python.lease(1).await?;
        let mut shaped =
            shaping.of_all(upload.chunks, self.engine().resources.planner.partitions() + 1);
        while let Some(Shaped { parsed, converted, unselected_rows }) = shaped.try_next().await? {
            let Converted { batch, positions, mut bad_rows, coerced } = converted;
            let homeless =
                if batch.num_rows() == 0 { Vec::new() } else { writer.push(batch.clone()).await? };
            tally.loaded_rows += (batch.num_rows() - homeless.len()) as u64;
            tally.unselected_rows += unselected_rows as u64;
            bad_rows.extend(
                homeless
                    .into_iter()
                    .map(|row| (positions[row], writer.no_partition_error(&batch, row))),
            );
            tally.add(&parsed, bad_rows, coerced);
            tally.check_early(ratio_max)?;
        }
        tally.check(ratio_max)
    }
}

impl Shaping {
    fn of_all(
        self,
        chunks: BoxStream<'static, Result<Chunk>>,
        at_once: usize,
    ) -> BoxStream<'static, Result<Shaped>> {
        let shaping = Arc::new(self);
        let tasks = chunks.map_ok(move |chunk| {
            let shaping = Arc::clone(&shaping);
            let task = AbortOnDropHandle::new(spawn_blocking(move || shaping.apply(chunk)));
            async { task.await.map_err(Error::internal)? }
        });
        tasks.try_buffered(at_once).boxed()
    }

    fn apply(&self, chunk: Chunk) -> Result<Shaped> {
        let parsed = chunk()?;
        let mut converted = self.conversion.apply(None, parsed.batch.clone())?;
        let (all, count) = (&converted.batch, converted.positions.len());
        let mut batch: RecordBatch = all.project(&Vec::from_iter(self.table_columns.clone()))?;
        if let Some(position) = self.filter {
            let is_wanted = all.column(position).as_boolean();
            batch = filter_record_batch(&batch, is_wanted)?;
            let mut verdicts = is_wanted.iter();
            converted.positions.retain(|_| verdicts.next() == Some(Some(true)));
            converted.coerced.retain(|(row, _)| converted.positions.binary_search(row).is_ok());
        }
        let unselected_rows = count - batch.num_rows();
        Ok(Shaped { parsed, converted: Converted { batch, ..converted }, unselected_rows })
    }
}

/// A typed format's columns go by name. One that the load does not list may be missing, or extra.
fn check_fields(plan: &LoadPlan, table: &Table, upload: &Upload, tally: &mut Tally) -> Result<()> {
    let is_found = |name: &str| {
        upload.fields.iter().any(|field| field.name.to_lowercase() == name.to_lowercase())
    };
    let missing =
        plan.rules.fields(&table.definition).into_iter().find(|(name, _)| !is_found(name));
    match missing {
        Some((name, _)) if plan.rules.lists_fields() => {
            let message = format!(
                "the data has no column '{name}'; its others are: {}",
                upload.unwanted.join(", ")
            );
            return Err(Error::new(ErrorKind::UnknownColumn, message));
        }
        _ if !plan.rules.lists_fields() && !upload.unwanted.is_empty() => {
            tally
                .notes
                .push(format!("the table lacks the data's columns {}", upload.unwanted.join(", ")));
        }
        _ => {}
    }
    Ok(())
}
