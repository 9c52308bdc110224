//! Nerite's plan nodes, rewrites and operators, and the planner that adds them to DataFusion's.
//!
//! Every plan handed to this crate keeps two invariants, which the binder provides:
//! - a column's name is unique in its statement, so a reference means the same anywhere in the plan;
//! - a computed column has an alias, so rewriting its expression does not rename it.

mod batches;
mod buckets;
pub mod build;
mod compile;
mod dependent_join;
mod estimate;
mod explode;
mod group;
mod integers;
mod join;
mod join_order;
mod memory_pool;
mod metered_pool;
mod names;
mod once;
mod optimizations;
mod optimized;
mod plain;
mod planner;
mod profile;
mod repeats;
mod rules;
mod shared;
mod sift;
mod single_row;
mod stages;
#[cfg(test)]
mod testing;
mod vectors;
mod window;

pub use batches::row_bytes;
pub use compile::compile;
pub use dependent_join::{DependentJoin, DependentKind, outer_columns};
pub use estimate::memory_wanted;
pub use explode::explode;
pub use memory_pool::memory_pool;
pub use metered_pool::MeteredPool;
pub use names::Names;
pub use optimizations::{Optimization, Optimizations};
pub use optimized::Optimized;
pub use planner::Planner;
pub use profile::profile_of;
pub use shared::{is_repeatable, share};
pub use single_row::single_row;
pub use stages::{Delivery, ExchangeExec, RowSource, Stage, fitted, loosened};
