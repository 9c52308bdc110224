//! What each operator of a query did.

use serde::{Deserialize, Serialize};

/// In a list of them, an operator's inputs follow it, one level deeper.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct OperatorProfile {
    pub depth: usize,
    pub name: String,
    pub detail: String,
    /// `None` if it keeps no count.
    pub rows: Option<u64>,
    /// Its own work on all threads together, without that of its inputs.
    pub nanos: Option<u64>,
}
