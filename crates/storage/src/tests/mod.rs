//! Storage against a real folder and real DataFusion plans.

mod compaction;
mod crashes;
mod scan;
mod write;

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::util::display::{ArrayFormatter, FormatOptions};
use datafusion::physical_plan::{ExecutionPlan, collect, execute_stream};
use datafusion::prelude::{SessionConfig, SessionContext};
use futures::TryStreamExt;
use nerite_catalog::{
    Catalog, Change, LocalStore, NewTable, Operation, Part, Properties, Store, Table, TableModel,
    TableSlice,
};
use nerite_types::{Column, Result, SqlType};
use tempfile::TempDir;

use crate::{Scans, Staged, Storage, WriteOptions};

const CACHE_BYTES: u64 = 64 << 20;

/// The table `shop.t`, whose key is its first column.
struct Fixture {
    catalog: Arc<Catalog>,
    storage: Storage,
    scans: Scans,
    session: SessionContext,
    folder: TempDir,
}

impl Fixture {
    fn open(folder: TempDir, cache_bytes: u64) -> Self {
        Self::on(Arc::new(LocalStore::open(folder.path()).unwrap()), folder, cache_bytes).unwrap()
    }

    fn on(store: Arc<dyn Store>, folder: TempDir, cache_bytes: u64) -> Result<Self> {
        let catalog = Arc::new(Catalog::open(store)?);
        let session = SessionContext::new_with_config(config());
        let memory = Arc::clone(&session.runtime_env().memory_pool);
        let scans = Scans::new(Arc::clone(catalog.store()), cache_bytes, memory);
        let storage = Storage::new(Arc::clone(&catalog), &scans);
        Ok(Self { catalog, storage, scans, session, folder })
    }

    async fn new(columns: &[(&str, SqlType)]) -> Self {
        Self::of(definition(TableModel::Duplicate, columns, &[])).await
    }

    async fn of(new: NewTable) -> Self {
        let fixture = Self::open(tempfile::tempdir().unwrap(), CACHE_BYTES);
        fixture.create(new).await.unwrap();
        fixture
    }

    async fn create(&self, new: NewTable) -> Result<()> {
        let table = Table::empty("t".to_owned(), new.define()?.0);
        let (shop, properties) = ("shop".to_owned(), Properties::new());
        let changes = vec![
            Change::CreateDatabase { name: shop.clone(), properties, if_not_exists: false },
            Change::CreateTable { database: shop, table, if_not_exists: false },
        ];
        self.catalog.commit(changes).await.map(drop)
    }

    async fn with_ids() -> Self {
        Self::new(&[("id", SqlType::BigInt)]).await
    }

    fn restart(self, cache_bytes: u64) -> Self {
        let Self { catalog, storage, scans, session, folder } = self;
        drop((session, storage, scans, catalog));
        Self::open(folder, cache_bytes)
    }

    fn table(&self) -> Arc<Table> {
        Arc::clone(self.catalog.snapshot().table("shop", "t").unwrap())
    }

    fn files(&self) -> Vec<PathBuf> {
        let entries = fs::read_dir(self.folder.path().join("segments")).unwrap();
        entries.map(|entry| entry.unwrap().path()).collect()
    }

    fn parts(&self) -> Vec<Arc<Part>> {
        self.table().partitions[0].parts.clone()
    }

    /// Waits for the compactions that have been started.
    async fn settle(&self) {
        self.storage.background.close();
        self.storage.background.wait().await;
    }

    /// `t` has the table's visible columns, `raw` all that a scan offers.
    async fn plan_on(&self, slice: TableSlice, sql: &str) -> Result<Arc<dyn ExecutionPlan>> {
        let session = SessionContext::new_with_config_rt(config(), self.session.runtime_env());
        let visible = slice.table.definition.visible_columns();
        let visible: Vec<_> =
            visible.map(|column| datafusion::prelude::ident(&column.name)).collect();
        session.register_table("raw", self.scans.provider(slice))?;
        session.register_table("t", session.table("raw").await?.select(visible)?.into_view())?;
        Ok(session.sql(sql).await?.create_physical_plan().await?)
    }

    async fn plan(&self, sql: &str) -> Result<Arc<dyn ExecutionPlan>> {
        self.plan_on(TableSlice::latest(self.table()), sql).await
    }

    async fn stage(&self, input: Arc<dyn ExecutionPlan>) -> Result<Staged> {
        let (options, context) = (WriteOptions::new(Operation::Insert), self.session.task_ctx());
        let mut writer = self.storage.writer(self.table(), options, &context)?;
        let mut batches = execute_stream(input, context)?;
        let pushed = async {
            while let Some(batch) = batches.try_next().await? {
                writer.push(batch).await?;
            }
            Ok(())
        };
        match pushed.await {
            Ok(()) => writer.finish().await,
            Err(error) => {
                writer.abandon().await;
                Err(error)
            }
        }
    }

    async fn write(&self, sql: &str) -> Result<Staged> {
        self.stage(self.plan(sql).await?).await
    }

    async fn commit(&self, staged: Staged) -> Result<()> {
        self.storage.commit(staged, Vec::new(), std::future::pending()).await
    }

    async fn insert(&self, sql: &str) {
        self.commit(self.write(sql).await.unwrap()).await.unwrap();
    }

    async fn run(&self, plan: Arc<dyn ExecutionPlan>) -> Result<Vec<RecordBatch>> {
        Ok(collect(plan, self.session.task_ctx()).await?)
    }

    /// Each row as its values with spaces between.
    async fn query(&self, sql: &str) -> Result<Vec<String>> {
        self.rows_of(self.plan(sql).await?).await
    }

    async fn query_at(&self, version: u64, sql: &str) -> Vec<String> {
        let plan = self.plan_on(TableSlice::at(self.table(), version).unwrap(), sql).await;
        self.rows_of(plan.unwrap()).await.unwrap()
    }

    async fn rows_of(&self, plan: Arc<dyn ExecutionPlan>) -> Result<Vec<String>> {
        let options = FormatOptions::new().with_null("NULL");
        let mut rows = Vec::new();
        for batch in self.run(plan).await? {
            let columns = batch.columns().iter().map(|a| ArrayFormatter::try_new(a, &options));
            let columns = columns.collect::<Result<Vec<_>, _>>()?;
            for row in 0..batch.num_rows() {
                let cells: Vec<_> =
                    columns.iter().map(|text| text.value(row).to_string()).collect();
                rows.push(cells.join(" "));
            }
        }
        Ok(rows)
    }
}

fn definition(
    model: TableModel,
    columns: &[(&str, SqlType)],
    properties: &[(&str, &str)],
) -> NewTable {
    NewTable {
        key: Some((model, vec![columns[0].0.to_owned()])),
        properties: properties
            .iter()
            .map(|(key, value)| (key.to_string(), value.to_string()))
            .collect(),
        ..NewTable::of("t", columns.iter().map(|(name, ty)| Column::new(*name, ty.clone(), true)))
    }
}

/// A UNIQUE table of `k` and `v`.
fn unique(properties: &[(&str, &str)]) -> NewTable {
    definition(TableModel::Unique, &[("k", SqlType::BigInt), ("v", SqlType::BigInt)], properties)
}

/// Rows for such a table, with `keys` as the arguments of `range`.
fn upserts(keys: &str, value: &str) -> String {
    format!("SELECT value AS k, {value} AS v, arrow_cast(0, 'Int8') AS sign FROM range({keys})")
}

fn config() -> SessionConfig {
    SessionConfig::new().with_target_partitions(2)
}
