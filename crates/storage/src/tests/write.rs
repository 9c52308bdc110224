use std::time::Duration;

use arrow::array::{
    Array, ArrayRef, FixedSizeBinaryArray, Int32Builder, MapBuilder, MapFieldNames,
    StringViewBuilder,
};
use arrow::compute::{cast, concat_batches};
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use futures::FutureExt;
use nerite_types::{ErrorKind, StructField, arrow_schema};

use super::*;

const LONG: &str = "a string too long to be held in its view";

async fn wait_until(condition: impl Fn() -> bool) {
    while !condition() {
        tokio::time::sleep(Duration::from_millis(2)).await;
    }
}

fn limit_memory(fixture: &mut Fixture, bytes: usize) {
    let runtime = RuntimeEnvBuilder::new().with_memory_limit(bytes, 1.0).build_arc().unwrap();
    fixture.session = SessionContext::new_with_config_rt(config(), runtime);
}

/// Three rows, of which the second is NULL.
fn sample(ty: &SqlType) -> ArrayRef {
    let (low, high) = match ty {
        SqlType::Boolean => ("false", "true"),
        SqlType::TinyInt | SqlType::SmallInt | SqlType::Int => ("-128", "127"),
        SqlType::BigInt => ("-9223372036854775808", "9223372036854775807"),
        SqlType::LargeInt => ("-170141183460469231731687303715884105727", "7"),
        SqlType::Float | SqlType::Double => ("-0.0", "NaN"),
        SqlType::Decimal { .. } => ("-1.25", "9.99"),
        SqlType::Date => ("0000-01-01", "9999-12-31"),
        SqlType::DateTime { .. } => ("0000-01-01 00:00:00", "9999-12-31 23:59:59.999999"),
        SqlType::Ipv4 => ("0", "4294967295"),
        SqlType::Ipv6 => {
            let octets = [Some([0; 16]), None, Some([255; 16])].into_iter();
            let addresses = FixedSizeBinaryArray::try_from_sparse_iter_with_size(octets, 16);
            return Arc::new(addresses.unwrap());
        }
        SqlType::Json | SqlType::Variant => ("null", r#"{"b":1.50,"a":[]}"#),
        SqlType::Array(element) => return cast(&sample(element), &ty.to_arrow()).unwrap(),
        SqlType::Struct(fields) => {
            let values = sample(&fields[0].ty);
            let nulls = values.nulls().cloned();
            let arrow::datatypes::DataType::Struct(fields) = ty.to_arrow() else { unreachable!() };
            return Arc::new(arrow::array::StructArray::new(fields, vec![values], nulls));
        }
        SqlType::Map { .. } => {
            let [entry, key, value] = ["entries", "key", "value"].map(str::to_owned);
            let names = Some(MapFieldNames { entry, key, value });
            let mut map = MapBuilder::new(names, StringViewBuilder::new(), Int32Builder::new());
            map.keys().append_value(LONG);
            map.values().append_null();
            [true, false, true].into_iter().for_each(|is_valid| map.append(is_valid).unwrap());
            return Arc::new(map.finish());
        }
        _ => ("", LONG),
    };
    let text = arrow::array::StringArray::from(vec![Some(low), None, Some(high)]);
    let values = cast(&text, &ty.to_arrow()).unwrap();
    assert_eq!(values.null_count(), 1, "{ty}");
    values
}

#[tokio::test]
async fn every_type_comes_back_unchanged_and_sorted_after_a_restart() {
    let text_list = SqlType::Array(Box::new(SqlType::String));
    let columns = [
        ("k", SqlType::Varchar { length: 60 }),
        ("bool", SqlType::Boolean),
        ("i8", SqlType::TinyInt),
        ("i16", SqlType::SmallInt),
        ("i32", SqlType::Int),
        ("i64", SqlType::BigInt),
        ("i128", SqlType::LargeInt),
        ("f32", SqlType::Float),
        ("f64", SqlType::Double),
        ("d9", SqlType::Decimal { precision: 9, scale: 2 }),
        ("d38", SqlType::Decimal { precision: 38, scale: 9 }),
        ("day", SqlType::Date),
        ("a.b `c`", SqlType::DateTime { precision: 6 }),
        ("v4", SqlType::Ipv4),
        ("v6", SqlType::Ipv6),
        ("json", SqlType::Json),
        ("variant", SqlType::Variant),
        ("list", text_list.clone()),
        ("map", SqlType::Map { key: Box::new(SqlType::String), value: Box::new(SqlType::Int) }),
        ("record", SqlType::Struct(vec![StructField { name: "f".to_owned(), ty: text_list }])),
    ];
    let fixture = Fixture::new(&columns).await;
    let schema = arrow_schema(&fixture.table().definition.to_columns());
    let arrays = columns.iter().map(|(_, ty)| sample(ty)).collect();
    let rows = RecordBatch::try_new(schema.clone(), arrays).unwrap();
    let batches = vec![rows.slice(2, 1), rows.slice(0, 2)];
    let input = MemorySourceConfig::try_new_exec(&[batches], schema.clone(), None).unwrap();
    fixture.commit(fixture.stage(input).await.unwrap()).await.unwrap();

    let fixture = fixture.restart(CACHE_BYTES);
    let read = fixture.run(fixture.plan("SELECT * FROM t").await.unwrap()).await.unwrap();
    let sorted = [rows.slice(1, 1), rows.slice(0, 1), rows.slice(2, 1)];
    assert_eq!(read, [concat_batches(&schema, &sorted).unwrap()]);
    let statistics =
        fixture.scans.provider(TableSlice::latest(fixture.table())).statistics().unwrap();
    for ((name, ty), column) in columns.iter().zip(statistics.column_statistics) {
        let expected = (!ty.is_nested() && !ty.is_float() && !ty.is_json()).then(|| ty.to_arrow());
        assert_eq!(column.max_value.get_value().map(|max| max.data_type()), expected, "{name}");
    }
}

#[tokio::test]
async fn short_memory_gives_smaller_segments_and_is_all_returned() {
    let mut fixture = Fixture::with_ids().await;
    limit_memory(&mut fixture, 1 << 20);
    fixture.insert("SELECT -value FROM range(50000)").await;
    assert!(fixture.files().len() > 1);
    assert_eq!(fixture.session.runtime_env().memory_pool.reserved(), 0);
    assert_eq!(fixture.query("SELECT sum(id) FROM t").await.unwrap(), ["-1249975000"]);

    limit_memory(&mut fixture, 1 << 10);
    let error = fixture.write("SELECT value FROM range(50000)").await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Limit);
}

#[tokio::test]
async fn a_failed_or_abandoned_write_leaves_no_file() {
    let mut fixture = Fixture::with_ids().await;
    limit_memory(&mut fixture, 8 << 20);
    let error = fixture.write("SELECT 1 / (value - 90000) FROM range(99000)").await.unwrap_err();
    assert!(error.message().contains("zero"), "{error}");
    assert!(fixture.files().is_empty());

    let written = fixture.write("SELECT value FROM range(20000)").await.unwrap();
    assert_eq!(written.row_count(), 20000);
    assert!(!fixture.files().is_empty());
    drop(written);
    assert!(fixture.files().is_empty());
}

#[tokio::test]
async fn a_cancelled_write_leaves_no_file() {
    let mut fixture = Fixture::with_ids().await;
    limit_memory(&mut fixture, 8 << 20);
    tokio::select! {
        _ = fixture.write("SELECT value FROM range(1000000000000)") => panic!("it should run on"),
        () = wait_until(|| fixture.files().len() > 2) => {}
    }
    let pool = Arc::clone(&fixture.session.runtime_env().memory_pool);
    wait_until(|| pool.reserved() == 0 && fixture.files().is_empty()).await;
}

#[tokio::test]
async fn start_up_removes_orphans_and_nothing_else() {
    let fixture = Fixture::with_ids().await;
    fixture.insert("SELECT value FROM range(10000)").await;
    let orphan = fixture.folder.path().join(format!("segments/{:032x}.parquet", 7));
    let stranger = fixture.folder.path().join("segments/7.parquet");
    fs::write(&orphan, "half a load").unwrap();
    fs::write(&stranger, "not ours").unwrap();
    let fixture = fixture.restart(CACHE_BYTES);
    assert!(!orphan.exists() && stranger.exists());
    assert_eq!(fixture.query("SELECT max(id) FROM t").await.unwrap(), ["9999"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn concurrent_inserts_and_compactions_lose_no_row() {
    let fixture = Fixture::with_ids().await;
    let insert_all = async |writer: i64| {
        for id in writer * 40..(writer + 1) * 40 {
            fixture.insert(&format!("SELECT {id}")).await;
        }
    };
    futures::future::join_all((0..8).map(insert_all)).await;
    let counts = fixture.query("SELECT count(id), count(DISTINCT id) FROM t").await.unwrap();
    assert_eq!(counts, ["320 320"]);
}

#[tokio::test]
async fn writes_that_wait_together_share_a_commit_and_fail_alone() {
    let mut new =
        definition(TableModel::Aggregate, &[("k", SqlType::BigInt), ("v", SqlType::BigInt)], &[]);
    new.columns[1].aggregation = Some(nerite_catalog::Aggregation::Sum);
    let fixture = Fixture::of(new).await;
    for (values, failing, version, sum) in
        [([1, 2, 3], None, 2, "6"), ([1, i64::MAX, 3], Some(1), 3, "10")]
    {
        let locked = fixture.storage.lock(&[fixture.table()]).await.unwrap();
        let mut commits = Vec::new();
        for value in values {
            let staged = fixture.write(&format!("SELECT 7, {value}")).await.unwrap();
            commits.push(Box::pin(fixture.commit(staged)));
        }
        assert!(commits.iter_mut().all(|commit| commit.now_or_never().is_none()));
        drop(locked);
        let outcomes = futures::future::join_all(commits).await;
        assert_eq!(outcomes.iter().rposition(Result::is_err), failing);
        assert_eq!(fixture.table().history.latest(), version);
        assert_eq!(fixture.query("SELECT v FROM t").await.unwrap(), [sum]);
    }
}

#[tokio::test]
async fn a_write_that_is_interrupted_while_it_waits_is_never_committed() {
    let fixture = Fixture::with_ids().await;
    let locked = fixture.storage.lock(&[fixture.table()]).await.unwrap();
    for sql in ["SELECT 1", "SELECT value FROM range(20000)"] {
        let killed = async { nerite_types::Error::new(ErrorKind::Cancelled, "killed") };
        let outcome =
            fixture.storage.commit(fixture.write(sql).await.unwrap(), vec![], killed).await;
        assert_eq!(outcome.unwrap_err().kind(), ErrorKind::Cancelled);
    }
    drop(locked);
    fixture.insert("SELECT 2").await;
    assert_eq!(fixture.query("SELECT id FROM t").await.unwrap(), ["2"]);
}

#[tokio::test]
async fn the_later_row_wins_across_the_segments_of_one_write() {
    let mut fixture = Fixture::of(unique(&[])).await;
    limit_memory(&mut fixture, 8 << 20);
    let rows = "SELECT value * 7919 % 20011 AS k, value AS v, arrow_cast(0, 'Int8') FROM range(60033) ORDER BY v";
    let plan = SessionContext::new_with_config(config().with_target_partitions(1)).sql(rows).await;
    let staged = fixture.stage(plan.unwrap().create_physical_plan().await.unwrap()).await.unwrap();
    assert!(staged.runs.len() > 3);
    fixture.commit(staged).await.unwrap();
    let found = fixture.query("SELECT count(*), min(v), max(v) FROM t").await.unwrap();
    assert_eq!(found, ["20011 40022 60032"]);
}
