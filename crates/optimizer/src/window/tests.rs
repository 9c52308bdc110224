use std::sync::Arc;

use datafusion::common::ScalarValue;
use datafusion::functions_aggregate::{count, median, min_max, sum};
use datafusion::functions_window::{lead_lag, nth_value, ntile, rank, row_number};
use datafusion::logical_expr::expr::WindowFunction;
use datafusion::logical_expr::{
    AggregateUDF, Expr, LogicalPlan, WindowFrame, WindowFrameBound, WindowFrameUnits, col, lit,
};

use crate::build;
use crate::testing::{AMPLE_BYTES, KEYS, assert_agrees, has_spilled, run, table};

fn up_to(units: WindowFrameUnits, end: WindowFrameBound) -> WindowFrame {
    WindowFrame::new_bounds(units, WindowFrameBound::Preceding(ScalarValue::UInt64(None)), end)
}

fn to_the_end() -> WindowFrame {
    up_to(WindowFrameUnits::Rows, WindowFrameBound::Following(ScalarValue::UInt64(None)))
}

fn aggregate(function: Arc<AggregateUDF>, column: &str, frame: &WindowFrame) -> WindowFunction {
    let mut call = WindowFunction::new(function, vec![col(column)]);
    call.params.window_frame = frame.clone();
    call
}

fn over(
    input: LogicalPlan,
    calls: Vec<WindowFunction>,
    partition: &[&str],
    order: &[&str],
) -> LogicalPlan {
    let calls = calls.into_iter().enumerate().map(|(index, mut call)| {
        call.params.partition_by = partition.iter().map(|key| col(*key)).collect();
        call.params.order_by = order.iter().map(|key| col(*key).sort(false, true)).collect();
        Expr::from(call).alias(format!("call{index}"))
    });
    build::window(input, calls.collect()).unwrap()
}

fn ranks() -> Vec<WindowFunction> {
    [rank::rank_udwf(), rank::dense_rank_udwf()].map(|it| WindowFunction::new(it, vec![])).into()
}

fn aggregates(frame: &WindowFrame) -> Vec<WindowFunction> {
    vec![
        aggregate(sum::sum_udaf(), "sparse", frame),
        aggregate(sum::sum_udaf(), "double", frame),
        aggregate(count::count_udaf(), "int", frame),
        aggregate(min_max::min_udaf(), "text", frame),
        aggregate(min_max::max_udaf(), "decimal", frame),
    ]
}

#[tokio::test]
async fn frames_that_end_with_a_row_its_peers_or_its_partition_agree_with_datafusion() {
    let rows = up_to(WindowFrameUnits::Rows, WindowFrameBound::CurrentRow);
    let row_number = WindowFunction::new(row_number::row_number_udwf(), vec![]);
    let in_any_order =
        [aggregates(&to_the_end()), ranks(), aggregates(&WindowFrame::new(Some(false)))].concat();
    let in_one_order = [aggregates(&rows), vec![row_number]].concat();
    for (row_count, key_count, partition) in
        [(0, 1, &[][..]), (17_000, 2, &[]), (17_000, 2, &["tiny"]), (900, 300, &["text"])]
    {
        for (calls, order) in [(&in_any_order, &["int"][..]), (&in_one_order, &["text", "row"])] {
            let plan = over(table("t", row_count, key_count), calls.clone(), partition, order);
            assert!(assert_agrees(&plan, AMPLE_BYTES).await.contains("WindowExec"));
        }
    }
}

#[tokio::test]
async fn keys_of_every_type_divide_partitions_and_peers() {
    for pair in KEYS.windows(2) {
        let plan = over(table("t", 500, 6), ranks(), &pair[..1], &pair[1..]);
        assert!(assert_agrees(&plan, AMPLE_BYTES).await.contains("WindowExec"));
    }
}

#[tokio::test]
async fn other_functions_get_their_whole_partition() {
    let picked = |function, arguments| {
        let mut call = WindowFunction::new(function, arguments);
        call.params.window_frame = to_the_end();
        call
    };
    let calls = vec![
        WindowFunction::new(ntile::ntile_udwf(), vec![lit(7i64)]),
        aggregate(min_max::max_udaf(), "int", &to_the_end()),
        aggregate(median::median_udaf(), "double", &to_the_end()),
        picked(nth_value::last_value_udwf(), vec![col("text")]),
        picked(nth_value::nth_value_udwf(), vec![col("text"), lit(400i64)]),
        picked(lead_lag::lag_udwf(), vec![col("text")]),
    ];
    for (row_count, partition) in [(0, &[][..]), (17_000, &[]), (17_000, &["tiny"])] {
        let plan = over(table("t", row_count, 40), calls.clone(), partition, &["row"]);
        assert!(assert_agrees(&plan, AMPLE_BYTES).await.contains("WindowExec"));
    }
}

#[tokio::test]
async fn rows_that_wait_for_a_total_spill_and_a_partition_that_must_be_whole_is_refused() {
    let plan = over(table("t", 12_000, 9), aggregates(&to_the_end()), &[], &[]);
    assert!(has_spilled(&assert_agrees(&plan, 200_000).await, "WindowExec"));
    let median = aggregate(median::median_udaf(), "double", &to_the_end());
    let plan = over(table("t", 60_000, 9), vec![median], &[], &[]);
    let refusal = run(&plan, "", 200_000).await.unwrap_err().to_string();
    assert!(refusal.contains("a window partition needs over"), "{refusal}");
}

#[tokio::test]
async fn a_sliding_frame_is_charged_only_for_the_rows_that_it_waits_for() {
    let looking_ahead = |rows: u64| {
        let end = WindowFrameBound::Following(rows.into());
        let frame =
            WindowFrame::new_bounds(WindowFrameUnits::Rows, WindowFrameBound::CurrentRow, end);
        over(table("t", 60_000, 9), vec![aggregate(count::count_udaf(), "int", &frame)], &[], &[])
    };
    let (rows, operators) = run(&looking_ahead(2), "", 200_000).await.unwrap();
    assert!(rows.len() == 60_000 && operators.contains("row by row"));
    let refusal = run(&looking_ahead(70_000), "", 200_000).await.unwrap_err().to_string();
    assert!(refusal.contains("a window partition needs over"), "{refusal}");
}

#[tokio::test]
async fn rows_that_cannot_rank_high_enough_are_dropped_before_the_sort() {
    let rank = || col("call0");
    let conditions = [
        (rank().lt_eq(lit(40u64)), true),
        (lit(9u64).gt(rank()), true),
        (rank().eq(lit(1u64)).and(col("row").gt(lit(99i64))), true),
        (rank().gt(lit(2900u64)), false),
        (col("call1").lt_eq(lit(2u64)), false),
    ];
    for (condition, drops_rows) in conditions {
        for (partition, order) in
            [(&[][..], "sparse"), (&["tiny"], "text"), (&["text", "tiny"], "row")]
        {
            let window = over(table("t", 3000, 20), ranks(), partition, &[order]);
            let plan = build::filter(window, vec![condition.clone()]).unwrap();
            let operators = assert_agrees(&plan, AMPLE_BYTES).await;
            let leaders = operators.lines().find(|line| line.contains("LeadersExec"));
            assert_eq!(leaders.is_some(), drops_rows, "{operators}");
            assert!(
                !partition.is_empty()
                    || leaders.is_none_or(|it| !it.contains("output_rows=3.00 K"))
            );
        }
    }
}
