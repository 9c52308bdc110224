//! Reads what a plan's operators have counted.

use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::display::DisplayableExecutionPlan;
use nerite_types::OperatorProfile;

const OPERATORS_MAX: usize = 2000;
const DETAIL_BYTES_MAX: usize = 500;

/// From the top down, beginning at `depth`. A last entry says so if some were left out.
pub fn profile_of(root: &dyn ExecutionPlan, depth: usize) -> Vec<OperatorProfile> {
    let (mut profile, mut pending) = (Vec::new(), vec![(root, depth)]);
    while let Some((operator, depth)) = pending.pop() {
        if profile.len() == OPERATORS_MAX {
            let detail = format!("only the first {OPERATORS_MAX} operators are kept");
            profile.push(OperatorProfile { depth, name: "More".into(), detail, ..<_>::default() });
            break;
        }
        let line = DisplayableExecutionPlan::new(operator).one_line().to_string();
        let detail = line.split_once(": ").map_or("", |(_, detail)| detail.trim_end());
        let metrics = operator.metrics().unwrap_or_default();
        profile.push(OperatorProfile {
            depth,
            name: operator.name().to_owned(),
            detail: detail[..detail.floor_char_boundary(DETAIL_BYTES_MAX)].to_owned(),
            rows: metrics.output_rows().map(|rows| rows as u64),
            nanos: metrics.elapsed_compute().map(|nanos| nanos as u64),
        });
        let inputs = operator.children().into_iter().rev();
        pending.extend(inputs.map(|input| (input.as_ref(), depth + 1)));
    }
    profile
}
