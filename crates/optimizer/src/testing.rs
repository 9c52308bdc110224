//! Seeded tables, and a way to run one plan with our operators and with DataFusion's.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use arrow::array::{ArrayRef, Int64Array, RecordBatch, StringViewArray};
use arrow::compute::cast;
use arrow::datatypes::DataType;
use arrow::util::display::array_value_to_string;
use datafusion::datasource::{MemTable, provider_as_source};
use datafusion::error::Result;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder};
use datafusion::physical_plan::collect;
use datafusion::physical_plan::display::DisplayableExecutionPlan;

use crate::integers::scramble;
use crate::{Optimizations, Planner, memory_pool};

pub(crate) const AMPLE_BYTES: usize = 1 << 30;
/// Each names the column of that kind, which [`table`] fills from the same small numbers.
pub(crate) const KEYS: [&str; 7] =
    ["tiny", "int", "sparse", "extreme", "decimal", "double", "text"];

/// Besides [`KEYS`], it has the row's number in `row`. One key in ten is NULL.
pub(crate) fn table(name: &str, row_count: usize, key_count: u64) -> LogicalPlan {
    let seed = name.bytes().map(u64::from).sum::<u64>();
    let random = |row: usize, salt: u64| scramble(scramble(row as u64 + (seed << 32)) ^ salt) >> 24;
    let numbers = |salt: u64, spread: fn(i64) -> i64| -> Int64Array {
        let key = |row| (random(row, 0) % key_count) as i64 - 3;
        (0..row_count).map(|row| (random(row, salt) % 10 > 0).then(|| spread(key(row)))).collect()
    };
    let as_type = |numbers: Int64Array, ty| cast(&numbers, &ty).unwrap();
    let text = |key: i64| format!("{key}{}", "é".repeat(key.unsigned_abs() as usize % 9));
    let columns: [ArrayRef; 7] = [
        as_type(numbers(1, |key| key % 100), DataType::Int8),
        as_type(numbers(2, |key| key + 3), DataType::Int32),
        Arc::new(numbers(3, |key| (key + 3) * 1_000_003)),
        Arc::new(numbers(4, |key| {
            if key % 2 == 0 { i64::MIN + key.abs() } else { i64::MAX - key.abs() }
        })),
        as_type(numbers(5, |key| key << 40), DataType::Decimal128(38, 10)),
        as_type(numbers(6, |key| key), DataType::Float64),
        Arc::new(
            numbers(7, |key| key).iter().map(|key| key.map(text)).collect::<StringViewArray>(),
        ),
    ];
    let rows: ArrayRef = Arc::new(Int64Array::from_iter_values(0..row_count as i64));
    let columns = KEYS.into_iter().zip(columns).chain([("row", rows)]);
    let all = RecordBatch::try_from_iter(columns).unwrap();
    let mut partitions = vec![Vec::new(); 3];
    for (index, at) in (0..row_count).step_by(700).enumerate() {
        partitions[index % 3].push(all.slice(at, 700.min(row_count - at)));
    }
    let source = provider_as_source(Arc::new(MemTable::try_new(all.schema(), partitions).unwrap()));
    LogicalPlanBuilder::scan(name, source, None).unwrap().build().unwrap()
}

/// The rows as sorted text, and the operators with their metrics.
pub(crate) async fn run(
    plan: &LogicalPlan,
    disabled: &str,
    memory_bytes: usize,
) -> Result<(Vec<String>, String)> {
    let runtime = RuntimeEnvBuilder::new().with_memory_pool(memory_pool(memory_bytes));
    let planner =
        Planner::new(runtime.build_arc()?, vec![], vec![], |plan, _| Ok(plan)).with_partitions(3);
    let on = Optimizations::all_but(disabled)?;
    let optimized = planner.optimize(plan.clone(), on, &Arc::new(AtomicBool::new(false)))?;
    let operators = planner.operators(&optimized).await?;
    let mut rows = Vec::new();
    for batch in collect(Arc::clone(&operators), planner.task_context()).await? {
        rows.extend((0..batch.num_rows()).map(|row| {
            let value = |column: &ArrayRef| array_value_to_string(column, row).unwrap() + "|";
            batch.columns().iter().map(value).collect::<String>()
        }));
    }
    rows.sort();
    let text = DisplayableExecutionPlan::with_metrics(operators.as_ref()).indent(false).to_string();
    drop(operators);
    assert_eq!(planner.task_context().memory_pool().reserved(), 0);
    Ok((rows, text))
}

/// Gives our operators with their metrics.
pub(crate) async fn assert_agrees(plan: &LogicalPlan, memory_bytes: usize) -> String {
    let (expected, _) = run(plan, "all", AMPLE_BYTES).await.unwrap();
    let (rows, operators) = run(plan, "", memory_bytes).await.unwrap();
    let first_difference = rows.iter().zip(&expected).find(|(ours, theirs)| ours != theirs);
    assert_eq!((rows.len(), first_difference), (expected.len(), None), "{operators}");
    operators
}

pub(crate) fn has_spilled(operators: &str, name: &str) -> bool {
    let mut lines = operators.lines().filter(|line| line.trim_start().starts_with(name));
    lines.any(|line| !line.contains("spill_count=0"))
}
