use arrow::datatypes::DataType;
use datafusion::common::JoinType::{self, *};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Expr, LogicalPlan, col, lit, when};

use crate::build;
use crate::testing::{AMPLE_BYTES, KEYS, assert_agrees, has_spilled, run, table};

const KINDS: [JoinType; 9] =
    [Inner, Left, Right, Full, LeftSemi, LeftAnti, LeftMark, RightSemi, RightAnti];

fn equal(key: &str) -> Expr {
    col(format!("l.{key}")).eq(col(format!("r.{key}")))
}

fn join(rows: (usize, usize), key_count: u64, kind: JoinType, on: Vec<Expr>) -> LogicalPlan {
    build::join(table("l", rows.0, key_count), table("r", rows.1, key_count), kind, on).unwrap()
}

#[tokio::test]
async fn every_kind_of_join_agrees_with_datafusions() {
    for kind in KINDS {
        // Repeated keys, keys that are nearly all different, and a side with no rows.
        for (rows, key_count) in [((90, 1500), 40), ((1500, 30), 2000), ((0, 9), 5), ((9, 0), 5)] {
            for condition in [None, Some((col("l.row") + col("r.row")).gt(lit(800i64)))] {
                let on = [equal("int")].into_iter().chain(condition).collect();
                assert_agrees(&join(rows, key_count, kind, on), AMPLE_BYTES).await;
            }
        }
    }
}

#[tokio::test]
async fn keys_of_every_type_match_alone_in_pairs_and_with_nulls() {
    for key in KEYS {
        let same = build::same(col(format!("l.{key}")), col(format!("r.{key}")));
        for on in [vec![equal(key)], vec![equal(key), equal("sparse")], vec![same]] {
            for kind in [Inner, Full] {
                let plan = join((60, 750), 90, kind, on.clone());
                assert!(assert_agrees(&plan, AMPLE_BYTES).await.contains("JoinExec: kind="));
            }
        }
    }
}

#[tokio::test]
async fn a_join_with_no_keys_that_carries_an_array_agrees_with_datafusions() {
    let array = ScalarValue::List(ScalarValue::new_list_nullable(&[7i64.into()], &DataType::Int64));
    let conditions = [lit(true), (col("l.row") * lit(3i64)).gt(col("r.row") + lit(20i64))];
    for (kind, condition) in
        KINDS.into_iter().flat_map(|kind| conditions.clone().map(|it| (kind, it)))
    {
        for (left_rows, right_rows) in [(30, 80), (0, 9), (9, 0), (1, 9)] {
            let side = |name, rows| {
                let array = when(col("row").gt(lit(2i64)), lit(array.clone())).end().unwrap();
                build::extend(table(name, rows, 5), vec![array.alias(name)]).unwrap()
            };
            let plan = build::join(
                side("l", left_rows),
                side("r", right_rows),
                kind,
                vec![condition.clone()],
            );
            let operators = assert_agrees(&plan.unwrap(), AMPLE_BYTES).await;
            assert!(
                kind != Inner || operators.contains("JoinExec: kind=Inner, on=[]"),
                "{operators}"
            );
        }
    }
}

#[tokio::test]
async fn one_batch_may_give_many_batches_of_pairs() {
    let pairs = join((150, 200), 1, Inner, vec![equal("int")]);
    let rows = build::project(pairs, vec![col("l.row"), col("r.row")]).unwrap();
    assert_agrees(&rows, AMPLE_BYTES).await;
}

#[tokio::test]
async fn a_join_that_does_not_fit_spills_and_gives_the_same_rows() {
    for kind in KINDS {
        let plan = join((3000, 3000), 4000, kind, vec![equal("text")]);
        assert!(has_spilled(&assert_agrees(&plan, 200_000).await, "JoinExec"));
    }
    // Each bucket is dealt again.
    let plan = join((3000, 3000), 4000, Inner, vec![equal("int")]);
    assert_agrees(&plan, 20_000).await;
}

#[tokio::test]
async fn one_key_whose_rows_do_not_fit_is_joined_in_parts_unless_the_probe_side_is_marked() {
    for kind in [Inner, Left, LeftSemi, LeftAnti] {
        let condition = (col("l.row") % lit(700i64) + col("r.row")).lt(lit(30i64));
        let plan = join((1200, 1400), 1, kind, vec![equal("int"), condition]);
        let plan = build::project(plan, vec![col("l.row")]).unwrap();
        assert!(has_spilled(&assert_agrees(&plan, 100_000).await, "JoinExec"));
    }
    let plan = join((3000, 3000), 1, Full, vec![equal("int")]);
    let refusal = run(&plan, "", 200_000).await.unwrap_err();
    assert!(refusal.to_string().contains("Resources exhausted"), "{refusal}");
}
