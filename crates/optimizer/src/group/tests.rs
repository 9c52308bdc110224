use datafusion::functions_aggregate::expr_fn::{avg, count, max, min};
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, col, cube, lit};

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
async fn many_large_tables_are_merged_bucket_by_bucket() {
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
