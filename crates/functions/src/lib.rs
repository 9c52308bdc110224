//! Doris's typing rules, operators, casts and built-in functions, as builders of DataFusion
//! expressions in which every cast is explicit.
//!
//! Invariants:
//! - A [`Typed`] evaluates to exactly `ty.to_arrow()`, before and after DataFusion's rewrites, and
//!   never yields NULL when it says that it cannot.
//! - DataFusion's own expression is used wherever its meaning is Doris's, because pruning,
//!   pushdown and join detection recognise nothing else.
//! - A volatile argument is evaluated once for each row.
//! - Calls on literals are folded as they are built. One that fails is kept, and fails only if a
//!   row reaches it.
//!
//! Nothing here knows names, scopes or schemas.

mod aggregate;
mod calendar;
mod cast;
mod coerce;
mod context;
mod exact;
#[cfg(test)]
mod function_list;
#[cfg(test)]
mod invariants;
mod kernel;
mod numbers;
mod operators;
mod registry;
mod scalar;
mod sketch;
mod typed;
mod wide;
mod window;

pub use aggregate::{AggregateCall, aggregate};
pub use cast::{CastMode, cast, refuse_rounding, store, store_cut};
pub use coerce::common_type;
pub use context::Context;
pub use kernel::limit_function_memory;
pub use nerite_types::TimeZone;
pub use numbers::numbers;
pub use operators::arithmetic::{Arithmetic, arithmetic, bit_not, negate};
pub use operators::compare::{Comparison, between, comparable, compare};
pub use operators::in_list::in_list;
pub use operators::interval::add_interval;
pub use operators::keys::{canonical, sort_key, window_sort_key};
pub use operators::like::like;
pub use operators::logic::{and, case, is_false, is_null, is_true, not, or, predicate, xor};
pub use registry::{FunctionKind, kind, names};
pub use scalar::{Lambda, OwnedJsonPath, exploded, is_explode, scalar};
pub use sketch::union_runs;
pub use typed::Typed;
pub use window::{WindowCall, window};
