//! Where work that blocks, or computes for long, is done.

use std::num::NonZero;
use std::sync::{Arc, LazyLock};
use std::thread;

use datafusion::common::runtime::SpawnedTask;
use futures::future::BoxFuture;
use nerite_types::{Error, Result};
use tokio::sync::Semaphore;

pub(crate) static CORES: LazyLock<usize> =
    LazyLock::new(|| thread::available_parallelism().map_or(1, NonZero::get));

/// Starts work away from the threads that run plans. Dropping the future does not stop the work,
/// but discards its result.
pub(crate) fn spawn_blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> BoxFuture<'static, Result<T>> {
    let task = tokio::task::spawn_blocking(work);
    Box::pin(async { task.await.map_err(Error::internal)? })
}

/// As [`spawn_blocking`], once one of `turns` is free. A task of its own waits for that, since a
/// caller that had stopped polling would keep its turn from everyone.
pub(crate) async fn spawn_blocking_in_turn<T: Send + 'static>(
    turns: Arc<Semaphore>,
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    if let Ok(turn) = Arc::clone(&turns).try_acquire_owned() {
        return spawn_blocking(move || (work(), turn).0).await;
    }
    let task = SpawnedTask::spawn(async move {
        let turn = turns.acquire_owned().await.map_err(Error::internal)?;
        spawn_blocking(move || (work(), turn).0).await
    });
    task.await.map_err(Error::internal)?
}

/// Gives the results in order. A thread is started only for several items. Blocks.
pub(crate) fn map<T: Sync, U: Send>(
    items: &[T],
    work: impl Fn(&T) -> Result<U> + Sync,
) -> Result<Vec<U>> {
    const ITEMS_PER_THREAD_MIN: usize = 8;
    let run = |share: &[T]| share.iter().map(&work).collect::<Result<Vec<U>>>();
    let mut shares = items.chunks(items.len().div_ceil(*CORES).max(ITEMS_PER_THREAD_MIN));
    let own_share = shares.next().unwrap_or_default();
    thread::scope(|scope| {
        let others: Vec<_> = shares.map(|share| scope.spawn(|| run(share))).collect();
        let mut results = run(own_share)?;
        for other in others {
            results.extend(other.join().map_err(|_| Error::internal("a thread panicked"))??);
        }
        Ok(results)
    })
}
