//! Our own rewrites and operators that only save time, each of which a session can switch off.

use nerite_types::{Error, Result};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Optimization {
    JoinOrder,
    JoinOperator,
    JoinKeyFilters,
    GroupOperator,
    EarlyGrouping,
    DistinctGrouping,
    FilterOperator,
    WindowOperator,
    RankPruning,
    CteNarrowing,
    QuickPlanning,
    PythonGathering,
}

const NAMES: [(&str, Optimization); 12] = [
    ("join_order", Optimization::JoinOrder),
    ("join_operator", Optimization::JoinOperator),
    ("join_key_filters", Optimization::JoinKeyFilters),
    ("group_operator", Optimization::GroupOperator),
    ("early_grouping", Optimization::EarlyGrouping),
    ("distinct_grouping", Optimization::DistinctGrouping),
    ("filter_operator", Optimization::FilterOperator),
    ("window_operator", Optimization::WindowOperator),
    ("rank_pruning", Optimization::RankPruning),
    ("cte_narrowing", Optimization::CteNarrowing),
    ("quick_planning", Optimization::QuickPlanning),
    ("python_gathering", Optimization::PythonGathering),
];

/// Those that are on: by default, all.
#[derive(Debug, Clone, Copy, Default)]
pub struct Optimizations {
    off: u32,
}

impl Optimizations {
    /// `names` has commas between them, and may be `all`.
    pub fn all_but(names: &str) -> Result<Self> {
        let mut off = 0;
        for name in names.split(',').map(str::trim).filter(|name| !name.is_empty()) {
            off |= match NAMES.iter().find(|(known, _)| known.eq_ignore_ascii_case(name)) {
                Some((_, optimization)) => 1 << *optimization as u32,
                None if name.eq_ignore_ascii_case("all") => u32::MAX,
                None => {
                    let known = NAMES.map(|(known, _)| known).join(", ");
                    return Err(Error::invalid(format!("use all, or some of {known}")));
                }
            };
        }
        Ok(Self { off })
    }

    pub fn has(self, optimization: Optimization) -> bool {
        self.off & 1 << optimization as u32 == 0
    }
}
