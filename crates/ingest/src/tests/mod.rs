//! Tests of `local()` on real files, through a real DataFusion plan.

mod csv;
mod json;
mod parquet;
mod paths;

use std::fs;
use std::path::Path;

use arrow::array::RecordBatch;
use datafusion::physical_plan::collect_partitioned;
use datafusion::prelude::{SessionConfig, SessionContext};
use nerite_types::text::value_text;
use nerite_types::{Result, arrow_schema};
use tempfile::TempDir;

use crate::{FileTable, Options, local_files};

fn folder(files: &[(&str, &[u8])]) -> TempDir {
    let root = TempDir::new().unwrap();
    for (name, bytes) in files {
        let path = root.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }
    root
}

async fn open(
    root: &Path,
    path: &str,
    format: &str,
    options: &[(&str, &str)],
) -> Result<FileTable> {
    let pairs = [("file_path", path), ("format", format)];
    let pairs =
        pairs.iter().chain(options).map(|(key, value)| (key.to_string(), value.to_string()));
    local_files(Some(root), Options::new("local()", &pairs.collect::<Vec<_>>())?).await
}

/// The batches of each of up to three partitions.
async fn scan(table: &FileTable, projection: Option<Vec<usize>>) -> Result<Vec<Vec<RecordBatch>>> {
    assert_eq!(table.provider.schema(), arrow_schema(&table.columns));
    let config = SessionConfig::new().with_target_partitions(3).with_batch_size(4);
    let state = SessionContext::new_with_config(config).state();
    let plan = table.provider.scan(&state, projection.as_ref(), &[], None).await?;
    Ok(collect_partitioned(plan, state.task_ctx()).await?)
}

/// Each row as the server's text, with `|` between values.
async fn rows(table: &FileTable) -> Result<Vec<String>> {
    let mut rows = Vec::new();
    for batch in scan(table, None).await?.iter().flatten() {
        for row in 0..batch.num_rows() {
            let values = batch.columns().iter().zip(&table.columns).map(|(array, column)| {
                value_text(array, &column.ty, row).unwrap().unwrap_or_else(|| "NULL".to_owned())
            });
            rows.push(values.collect::<Vec<_>>().join("|"));
        }
    }
    Ok(rows)
}

async fn read(
    root: &Path,
    path: &str,
    format: &str,
    options: &[(&str, &str)],
) -> Result<Vec<String>> {
    rows(&open(root, path, format, options).await?).await
}

fn described(table: &FileTable) -> Vec<String> {
    table.columns.iter().map(|column| format!("{} {}", column.name, column.ty)).collect()
}

#[track_caller]
fn assert_fails<T: std::fmt::Debug>(result: Result<T>, phrase: &str) {
    let error = result.expect_err(phrase);
    assert!(error.message().contains(phrase), "expected {phrase:?} in: {error}");
}
