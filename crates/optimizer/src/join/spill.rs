//! A join whose build side does not fit in memory: both sides are dealt into files by key, and
//! each pair of files is joined in turn.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::error::{DataFusionError, Result};
use datafusion::physical_expr::PhysicalExprRef;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};

use super::Job;
use super::probe::probe;
use super::table::{Loaded, Table};
use crate::batches::{Batches, evaluate_all};
use crate::buckets::{Bucket, DEALS_MAX, Dealer};

pub(super) async fn deal_build_side(job: &Job, rows: Batches, deals: u32) -> Result<Vec<Bucket>> {
    deal(job, rows, (&job.spec.build_schema, &job.spec.build_keys), deals).await
}

async fn deal(
    job: &Job,
    mut rows: Batches,
    (schema, keys): (&SchemaRef, &[PhysicalExprRef]),
    deals: u32,
) -> Result<Vec<Bucket>> {
    let mut dealer = Dealer::new(Arc::clone(schema), deals, &job.context, &job.spills)?;
    while let Some(batch) = rows.try_next().await? {
        dealer.push(&batch, &evaluate_all(keys, &batch)?, job.spec.nulls_match)?;
    }
    dealer.finish()
}

/// `deals` is as it was for the build side.
pub(super) fn join_buckets(job: Job, built: Vec<Bucket>, probed: Batches, deals: u32) -> Batches {
    let joined = async move {
        let probed =
            deal(&job, probed, (&job.spec.probe_schema, &job.spec.probe_keys), deals).await?;
        let pairs = stream::iter(built.into_iter().zip(probed));
        let joined =
            pairs.then(move |(built, probed)| join_pair(job.clone(), built, probed, deals));
        Ok::<_, DataFusionError>(joined.try_flatten())
    };
    joined.into_stream().try_flatten().boxed()
}

async fn join_pair(job: Job, built: Bucket, probed: Bucket, deals: u32) -> Result<Batches> {
    match Table::load(&job, built.read()?, 1).await? {
        Loaded::Whole(table) => Ok(probe(job, table, probed.read()?)),
        // One key has more rows than fit.
        Loaded::TooLarge(rows, refusal) if deals + 1 == DEALS_MAX => {
            match job.spec.marks_probe_rows() {
                true => Err(refusal),
                false => Ok(join_in_parts(job, rows, probed)),
            }
        }
        Loaded::TooLarge(rows, _) => {
            let built = deal_build_side(&job, rows, deals + 1).await?;
            Ok(join_buckets(job, built, probed.read()?, deals + 1))
        }
    }
}

/// Reads the probe side once for each part of the build side that fits. No part can tell that a row
/// of the probe side matches nothing, or has matched before, so the join must not need to know.
fn join_in_parts(job: Job, built: Batches, probed: Bucket) -> Batches {
    let parts = stream::try_unfold((job, Some(built), probed), |(job, built, probed)| async move {
        let Some(mut built) = built else { return Ok::<_, DataFusionError>(None) };
        let (table, has_more) = Table::load_part(&job, &mut built).await?;
        let rows = probe(job.clone(), table, probed.read()?);
        Ok(Some((rows, (job, has_more.then_some(built), probed))))
    });
    parts.try_flatten().boxed()
}
