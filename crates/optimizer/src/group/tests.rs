use datafusion::functions_aggregate::expr_fn::{avg, count, count_distinct, max, min, sum};
use datafusion::logical_expr::{
    Expr, JoinType, LogicalPlan, LogicalPlanBuilder, col, cube, grouping_set, lit,
};

use crate::build;
use crate::testing::{AMPLE_BYTES, KEYS, assert_agrees, has_spilled, table};

fn grouped(row_count: usize, key_count: u64, keys: Vec<Expr>) -> LogicalPlan {
    let calls = vec![count(col("int")), min(col("text")), max(col("row")), avg(col("double"))];
    build::aggregate(table("t", row_count, key_count), keys, calls).unwrap()
}

#[tokio::test]
async fn keys_of_every_type_group_as_in_datafusion() {
    let alone = KEYS.map(|key| vec![col(key)]);
    let pairs = KEYS.windows(2).map(|pair| vec![col(pair[0]), col(pair[1])]);
    for keys in alone.into_iter().chain(pairs).chain([KEYS.map(col).to_vec()]) {
        for (row_count, key_count) in [(0, 1), (3000, 7), (3000, 5000)] {
            let plan = grouped(row_count, key_count, keys.clone());
            assert!(assert_agrees(&plan, AMPLE_BYTES).await.contains("GroupExec"));
        }
    }
}

#[tokio::test]
async fn a_number_keeps_its_group_as_the_range_of_numbers_grows() {
    let row = || col("row");
    let (falling, spreading) = (lit(9000i64) - row(), row() * row() * row());
    for key in [row() / lit(3i64), falling / lit(3i64), spreading / lit(1000i64)] {
        assert_agrees(&grouped(9000, 5, vec![key.alias("key")]), AMPLE_BYTES).await;
    }
}

#[tokio::test]
async fn grouping_sets_are_rolled_up_even_from_no_rows() {
    for row_count in [0, 3000] {
        let plan =
            grouped(row_count, 9, vec![cube(vec![col("tiny"), col("text"), col("decimal")])]);
        assert!(assert_agrees(&plan, AMPLE_BYTES).await.contains("sets=8"));
    }
}

#[tokio::test]
async fn many_large_tables_are_merged_pile_by_pile() {
    let plan = build::aggregate(table("t", 110_000, 9), vec![col("row")], vec![count(col("int"))]);
    assert!(!has_spilled(&assert_agrees(&plan.unwrap(), AMPLE_BYTES).await, "GroupExec"));
}

#[tokio::test]
async fn groups_that_do_not_fit_spill_and_give_the_same_rows() {
    for memory_bytes in [400_000, 30_000] {
        let plan = grouped(12_000, 8000, vec![col("text"), col("int")]);
        assert!(has_spilled(&assert_agrees(&plan, memory_bytes).await, "GroupExec"));
    }
}

#[tokio::test]
async fn runs_of_equal_keys_group_as_in_datafusion() {
    for key in KEYS.into_iter().filter(|key| *key != "text") {
        let sorted = [key, "text", "row"].map(|name| col(name).sort(true, true));
        let rows =
            LogicalPlanBuilder::from(table("t", 3000, 7)).sort_with_limit(sorted, Some(2999));
        let (keys, calls) = (vec![col("text"), col(key)], vec![max(col("row"))]);
        let plan = build::aggregate(rows.unwrap().build().unwrap(), keys, calls).unwrap();
        assert!(assert_agrees(&plan, AMPLE_BYTES).await.contains("GroupExec"));
    }
}

#[tokio::test]
async fn rows_that_are_piled_group_as_in_datafusion_even_if_memory_then_runs_short() {
    let keys = KEYS.map(col).to_vec();
    let plan = build::aggregate(table("t", 100_000, 30_000), keys, vec![max(col("row"))]).unwrap();
    for memory_bytes in [AMPLE_BYTES, 50 << 20] {
        let operators = assert_agrees(&plan, memory_bytes).await;
        assert!(
            operators.contains("piled_rows=") && !operators.contains("piled_rows=0"),
            "{operators}"
        );
    }
}

#[tokio::test]
async fn piles_are_given_up_when_their_keys_begin_to_repeat() {
    let pairs = build::join(table("l", 500, 9), table("r", 2100, 9), JoinType::Inner, vec![]);
    let number = col("l.row") * lit(2100i64) + col("r.row");
    let key =
        |index: i64| (number.clone() % lit(25_013i64) + lit(index)).alias(format!("k{index}"));
    let keys = (1..12).map(key).collect();
    let plan = build::aggregate(pairs.unwrap(), keys, vec![sum(col("l.row"))]).unwrap();
    let operators = assert_agrees(&plan, AMPLE_BYTES).await;
    let thousands = operators.split("piled_rows=").nth(1).and_then(|it| it.split(" K").next());
    let thousands: f64 = thousands.unwrap().parse().expect(&operators);
    assert!((200.0..950.0).contains(&thousands), "{operators}");
}

#[tokio::test]
async fn grouping_sets_of_any_shape_agree_with_datafusion_in_any_memory() {
    let sets =
        [&["int", "text"][..], &["text"], &[], &["int", "text"], &["tiny", "int"], &[], &["int"]];
    let sets = sets.map(|keys| keys.iter().map(|key| col(*key)).collect()).to_vec();
    let plan = grouped(9000, 4000, vec![grouping_set(sets)]);
    for memory_bytes in [AMPLE_BYTES, 2_000_000, 300_000] {
        assert!(assert_agrees(&plan, memory_bytes).await.contains("sets=7"));
    }
}

#[tokio::test]
async fn a_join_that_only_adds_texts_is_given_groups() {
    let calls = vec![count(col("r.text")), sum(col("r.double")), max(col("r.row"))];
    let cases = [
        (vec![col("l.text"), col("r.tiny"), col("r.int")], calls.clone(), true),
        (vec![col("l.text")], vec![], true),
        (vec![col("l.row")], calls.clone(), false),
        (vec![col("l.text"), col("r.text")], calls, false),
        (vec![col("l.text")], vec![max(col("l.row"))], false),
        // It could overflow on rows that match nothing.
        (vec![col("l.text")], vec![sum(col("r.row"))], false),
    ];
    for (keys, calls, is_early) in cases {
        let on = vec![col("l.int").eq(col("r.int"))];
        let join = build::join(table("l", 90, 60), table("r", 4000, 80), JoinType::Inner, on);
        let plan = build::aggregate(join.unwrap(), keys, calls).unwrap();
        for memory_bytes in [AMPLE_BYTES, 60_000] {
            let operators = assert_agrees(&plan, memory_bytes).await;
            assert_eq!(operators.contains("EarlyGroupExec"), is_early, "{operators}");
        }
    }
}

#[tokio::test]
async fn distinct_values_of_every_type_are_counted_by_grouping() {
    for (key, row_count) in KEYS.map(|key| (key, 2000)).into_iter().chain([("int", 0)]) {
        for keys in [vec![], vec![(col("row") % lit(3i64)).alias("key")]] {
            let (calls, groups) = (vec![count_distinct(col(key)).alias("n")], keys.len() + 1);
            let plan = build::aggregate(table("t", row_count, 50), keys, calls).unwrap();
            assert_eq!(
                assert_agrees(&plan, AMPLE_BYTES).await.matches("GroupExec").count(),
                groups
            );
        }
    }
}
