//! `row_number`, `rank` and `dense_rank`.

use std::sync::Arc;

use arrow::array::{ArrayRef, UInt64Array};
use arrow::buffer::BooleanBuffer;
use datafusion::physical_expr::window::StandardWindowExpr;
use datafusion::physical_plan::WindowExpr;
use datafusion::physical_plan::windows::WindowUDFExpr;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Kind {
    RowNumber,
    Rank,
    DenseRank,
}

#[derive(Debug, Clone)]
pub(super) struct Ranks {
    pub(super) kind: Kind,
    /// Of the latest row.
    row_number: u64,
    rank: u64,
}

impl Ranks {
    pub(super) fn of(call: &dyn WindowExpr) -> Option<Self> {
        let function = call.as_any().downcast_ref::<StandardWindowExpr>()?.get_standard_func_expr();
        let kind = match function.as_any().downcast_ref::<WindowUDFExpr>()?.fun().name() {
            "row_number" => Kind::RowNumber,
            "rank" => Kind::Rank,
            "dense_rank" => Kind::DenseRank,
            _ => return None,
        };
        Some(Self { kind, row_number: 0, rank: 0 })
    }

    /// The flags are on the rows that start a partition, and a set of peers.
    pub(super) fn advance(
        &mut self,
        partitions: &BooleanBuffer,
        peers: &BooleanBuffer,
    ) -> ArrayRef {
        let ranks = partitions.iter().zip(peers).map(|(starts_partition, starts_peers)| {
            if starts_partition {
                (self.row_number, self.rank) = (0, 0);
            }
            self.row_number += 1;
            self.rank = match (self.kind, starts_peers) {
                (Kind::RowNumber, _) | (Kind::Rank, true) => self.row_number,
                (Kind::DenseRank, true) => self.rank + 1,
                (_, false) => self.rank,
            };
            self.rank
        });
        Arc::new(UInt64Array::from_iter_values(ranks))
    }
}
