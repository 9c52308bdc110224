use arrow::array::Array;
use datafusion::execution::memory_pool::MemoryConsumer;
use datafusion::physical_plan::{ExecutionPlanProperties, displayable};
use nerite_types::ErrorKind;

use super::*;

fn leaf(plan: &Arc<dyn ExecutionPlan>) -> Arc<dyn ExecutionPlan> {
    plan.children().first().map_or_else(|| Arc::clone(plan), |child| leaf(child))
}

async fn scan_text(fixture: &Fixture, sql: &str) -> String {
    displayable(leaf(&fixture.plan(sql).await.unwrap()).as_ref()).one_line().to_string()
}

async fn chunks_decoded(fixture: &Fixture, sql: &str) -> usize {
    let plan = fixture.plan(sql).await.unwrap();
    fixture.run(Arc::clone(&plan)).await.unwrap();
    leaf(&plan).metrics().unwrap().sum_by_name("chunks_decoded").unwrap().as_usize()
}

#[tokio::test]
async fn filters_and_limits_leave_out_segments_and_row_groups() {
    let fixture = Fixture::with_ids().await;
    fixture.insert("SELECT 139999 - value FROM range(140000)").await;
    fixture.insert("SELECT * FROM (VALUES (500000), (NULL))").await;
    for (clause, rows_scanned, rows_found) in [
        ("WHERE id = 70000", 1, 1),
        ("WHERE id BETWEEN 65535 AND 65536", 131072, 2),
        ("WHERE id >= 139999", 8930, 2),
        ("WHERE id IN (3, 500000)", 65534, 2),
        ("WHERE id IS NULL", 2, 1),
        ("WHERE id < 0", 0, 0),
        ("WHERE id % 100000 = 0", 140002, 3),
        ("LIMIT 5", 65536, 5),
        ("LIMIT 5 OFFSET 65534", 131072, 5),
    ] {
        let sql = format!("SELECT id FROM t {clause}");
        let scan = scan_text(&fixture, &sql).await;
        assert!(scan.contains(&format!(" rows={rows_scanned},")), "{clause}: {scan}");
        assert_eq!(fixture.query(&sql).await.unwrap().len(), rows_found, "{clause}");
    }
}

#[tokio::test]
async fn addresses_prune_in_unsigned_order() {
    let fixture = Fixture::new(&[("v4", SqlType::Ipv4), ("v6", SqlType::Ipv6)]).await;
    let ipv4 = |number: &str| format!("arrow_cast({number}, 'UInt32')");
    let ipv6 = |bytes: &str| format!("arrow_cast({bytes}, 'FixedSizeBinary(16)')");
    let starting = |byte: &str| format!("X'{byte:0<32}'");
    let (low, high) = (starting("7f"), starting("80"));
    // Two row groups, one on each side of the sign bit, and then a segment above both.
    let v6 = ipv6(&format!("CASE WHEN value < 65536 THEN {low} ELSE {high} END"));
    fixture.insert(&format!("SELECT {}, {v6} FROM range(65540)", ipv4("2147418112 + value"))).await;
    fixture.insert(&format!("SELECT {}, {}", ipv4("4294967295"), ipv6(&starting("ff")))).await;
    for (filter, rows) in [
        (format!("v4 < {}", ipv4("2147483648")), 65536),
        (format!("v4 >= {}", ipv4("2147483648")), 5),
        (format!("v6 = {}", ipv6(&high)), 4),
        (format!("v6 > {}", ipv6(&high)), 1),
    ] {
        let sql = format!("SELECT v4 FROM t WHERE {filter}");
        let scan = scan_text(&fixture, &sql).await;
        assert!(scan.contains(&format!(" rows={rows},")), "{filter}: {scan}");
        assert_eq!(fixture.query(&sql).await.unwrap().len(), rows, "{filter}");
    }
}

#[tokio::test]
async fn pruning_keeps_rows_that_bounds_do_not_describe() {
    let columns = [("id", SqlType::BigInt), ("x", SqlType::Double), ("s", SqlType::String)];
    let fixture = Fixture::new(&columns).await;
    let long = "z".repeat(200);
    fixture
        .insert(&format!(
            "SELECT value - 1, CASE WHEN value = 5 THEN 'NaN'::double ELSE 1.0 END,
                 arrow_cast(CASE WHEN value = 6 THEN '{long}' ELSE 'a' END, 'Utf8View')
             FROM range(70000)"
        ))
        .await;
    for (filter, id) in [
        ("x > 2.0", "4"),
        ("x <> 1.0", "4"),
        (&format!("s = '{long}'"), "5"),
        ("CAST(id AS BOOLEAN) < true", "0"),
    ] {
        let found = fixture.query(&format!("SELECT id FROM t WHERE {filter}")).await.unwrap();
        assert_eq!(found, [id], "{filter}");
    }
}

#[tokio::test]
async fn large_tables_are_split_evenly_and_described_to_the_planner() {
    let fixture = Fixture::with_ids().await;
    assert_eq!(fixture.query("SELECT count(*), max(id) FROM t").await.unwrap(), ["0 NULL"]);
    fixture.insert("SELECT value % 1000 FROM range(10000)").await;
    fixture.insert("SELECT value % 1000 FROM range(10000)").await;
    let small = fixture.plan("SELECT id FROM t").await.unwrap();
    assert_eq!(small.output_partitioning().partition_count(), 1);

    fixture.insert("SELECT value % 2000 FROM range(131072)").await;
    let large = fixture.plan("SELECT id FROM t").await.unwrap();
    for partition in 0..2 {
        let rows = large.partition_statistics(Some(partition)).unwrap().num_rows;
        assert_eq!(rows.get_value(), Some(&75536));
    }
    let column = &large.partition_statistics(None).unwrap().column_statistics[0];
    assert_eq!(column.max_value.get_value(), Some(&1999_i64.into()));
    assert!(column.distinct_count.get_value().unwrap().abs_diff(2000) < 200);
    assert_eq!(fixture.query("SELECT count(*) FROM t").await.unwrap(), ["151072"]);
    assert_eq!(fixture.query("SELECT sum(2) FROM t").await.unwrap(), ["302144"]);
}

#[tokio::test]
async fn a_hot_scan_decodes_nothing_and_its_batches_are_compact() {
    let fixture = Fixture::new(&[("id", SqlType::BigInt), ("s", SqlType::String)]).await;
    let text = "arrow_cast('twenty bytes: ' || (100000 + value), 'Utf8View')";
    fixture.insert(&format!("SELECT value, {text} FROM range(30000)")).await;
    assert_eq!(chunks_decoded(&fixture, "SELECT id FROM t").await, 1);
    assert_eq!(chunks_decoded(&fixture, "SELECT s, id FROM t").await, 1);
    assert_eq!(chunks_decoded(&fixture, "SELECT s, id FROM t").await, 0);
    for batch in fixture.run(fixture.plan("SELECT id, s FROM t").await.unwrap()).await.unwrap() {
        let held_bytes: usize = batch.columns().iter().map(Array::get_buffer_memory_size).sum();
        assert!(held_bytes <= batch.num_rows() * (8 + 16 + 20 + 1), "{held_bytes}");
    }

    let fixture = fixture.restart(0);
    assert_eq!(chunks_decoded(&fixture, "SELECT s, id FROM t").await, 2);
    assert_eq!(chunks_decoded(&fixture, "SELECT s, id FROM t").await, 2);
}

#[tokio::test]
async fn the_cache_gives_way_to_statements_and_then_fills_again() {
    let fixture = Fixture::with_ids().await;
    fixture.insert("SELECT value FROM range(200000)").await;
    let decoded = || chunks_decoded(&fixture, "SELECT id FROM t");
    assert_eq!((decoded().await, decoded().await), (4, 0));
    let statement = MemoryConsumer::new("test").register(&fixture.scans.memory());
    statement.try_grow(CACHE_BYTES as usize / 2).unwrap();
    assert_eq!(decoded().await, 0);
    statement.try_grow(CACHE_BYTES as usize / 2).unwrap();
    assert_eq!((decoded().await, decoded().await), (4, 4));
    statement.free();
    assert_eq!((decoded().await, decoded().await), (4, 0));
}

#[tokio::test]
async fn any_damage_to_a_segment_is_an_error_that_names_the_file() {
    let fixture = Fixture::with_ids().await;
    fixture.insert("SELECT value FROM range(8192)").await;
    let fixture = fixture.restart(0);
    let plan = fixture.plan("SELECT id FROM t").await.unwrap();
    let path = fixture.files().remove(0);
    let whole = fs::read(&path).unwrap();
    // Nothing reads the four bytes that open the file.
    for position in 4..whole.len() {
        let mut flipped = whole.clone();
        flipped[position] ^= 1;
        for damaged in [&flipped, &whole[..position]] {
            fs::write(&path, damaged).unwrap();
            let error = fixture.run(Arc::clone(&plan)).await.unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Storage);
            assert!(error.message().contains(path.to_str().unwrap()), "{error}");
        }
    }
}

#[tokio::test]
async fn a_dropped_table_keeps_its_files_until_the_last_query_ends() {
    let fixture = Fixture::with_ids().await;
    fixture.insert("SELECT value FROM range(10000)").await;
    let fixture = fixture.restart(CACHE_BYTES);
    let plan = fixture.plan("SELECT id FROM t").await.unwrap();
    let change = Change::DropDatabase { name: "shop".to_owned(), if_exists: false, force: true };
    fixture.catalog.commit(vec![change]).await.unwrap();
    let batches = fixture.run(Arc::clone(&plan)).await.unwrap();
    assert_eq!(batches.iter().map(RecordBatch::num_rows).sum::<usize>(), 10000);
    assert_eq!(fixture.files().len(), 1);
    drop(plan);
    assert!(fixture.files().is_empty());
}

#[tokio::test]
async fn pruning_orders_negative_values_of_every_numeric_and_date_type() {
    let types = [
        ("Int32", SqlType::Int),
        ("Decimal128(9, 2)", SqlType::Decimal { precision: 9, scale: 2 }),
        ("Decimal128(38, 9)", SqlType::Decimal { precision: 38, scale: 9 }),
        ("Decimal256(39, 0)", SqlType::LargeInt),
        ("Date32", SqlType::Date),
        ("Timestamp(Microsecond, None)", SqlType::DateTime { precision: 6 }),
    ];
    for (arrow_type, ty) in types {
        let typed = |value: &str| format!("arrow_cast({value}, '{arrow_type}')");
        let fixture = Fixture::new(&[("k", ty)]).await;
        fixture.insert(&format!("SELECT {} FROM range(66000)", typed("value - 300"))).await;
        for (bound, rows_scanned, count) in [("-299", 65536, "1"), ("-300", 0, "0")] {
            let sql = format!("SELECT count(k) FROM t WHERE k < {}", typed(bound));
            let scan = scan_text(&fixture, &sql).await;
            assert!(scan.contains(&format!(" rows={rows_scanned},")), "{sql}: {scan}");
            assert_eq!(fixture.query(&sql).await.unwrap(), [count], "{sql}");
        }
    }
}

#[tokio::test]
async fn a_bloom_filter_leaves_out_row_groups_for_every_type_that_has_one() {
    let types = [
        ("Int8", SqlType::TinyInt),
        ("Int32", SqlType::Int),
        ("Int64", SqlType::BigInt),
        ("Decimal128(9, 2)", SqlType::Decimal { precision: 9, scale: 2 }),
        ("Decimal128(18, 2)", SqlType::Decimal { precision: 18, scale: 2 }),
        ("Decimal128(25, 9)", SqlType::Decimal { precision: 25, scale: 9 }),
        ("Decimal256(39, 0)", SqlType::LargeInt),
        ("Date32", SqlType::Date),
        ("Timestamp(Microsecond, None)", SqlType::DateTime { precision: 6 }),
        ("Utf8View", SqlType::String),
    ];
    for (arrow_type, ty) in types {
        let typed = |value: &str| format!("arrow_cast({value}, '{arrow_type}')");
        let (columns, properties) =
            ([("k", SqlType::BigInt), ("x", ty)], [("bloom_filter_columns", "x")]);
        let fixture = Fixture::of(definition(TableModel::Duplicate, &columns, &properties)).await;
        // Only the second row group has -5, and the bounds of both hold it.
        let x = typed("CASE WHEN value = 65540 THEN -5 WHEN value % 2 = 0 THEN -100 ELSE 100 END");
        fixture.insert(&format!("SELECT value, {x} FROM range(65550)")).await;
        for (value, rows_scanned, count) in
            [("-5", 14, "1"), ("-6", 0, "0"), ("100", 65550, "32775")]
        {
            let sql = format!("SELECT count(k) FROM t WHERE x = {}", typed(value));
            let scan = scan_text(&fixture, &sql).await;
            assert!(scan.contains(&format!(" rows={rows_scanned},")), "{sql}: {scan}");
            assert_eq!(fixture.query(&sql).await.unwrap(), [count], "{sql}");
        }
    }
}

#[tokio::test]
async fn a_hot_scan_of_a_table_with_replaced_rows_filters_only_what_has_changed_since() {
    let fixture = Fixture::of(unique(&[])).await;
    fixture.insert(&upserts("140000", "1")).await;
    fixture.insert(&upserts("0, 140000, 10", "2")).await;
    let sql = "SELECT sum(v) FROM t";
    assert_eq!(chunks_decoded(&fixture, sql).await, 4);
    assert_eq!(chunks_decoded(&fixture, sql).await, 0);
    fixture.insert(&upserts("7, 8", "5")).await;
    assert_eq!(chunks_decoded(&fixture, sql).await, 2);
    assert_eq!(fixture.query(sql).await.unwrap(), ["154004"]);
    assert_eq!(fixture.query_at(3, sql).await, ["154000"]);
    assert_eq!(fixture.query(sql).await.unwrap(), ["154004"]);
    let found = fixture.query("SELECT v FROM t WHERE k IN (7, 9, 10, 8193) ORDER BY k").await;
    assert_eq!(found.unwrap(), ["5", "1", "2", "1"]);
}
