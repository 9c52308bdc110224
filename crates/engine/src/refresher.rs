//! Refreshes the materialized views that are due, by a schedule or by a commit.
//!
//! Whether one is due follows from the catalog alone, so there is no queue to lose or to bound.
//! Each refresh is an ordinary statement in a session of its own.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use nerite_catalog::{CATALOG_NAME, Materialization, Micros, Snapshot, TableId, now};
use nerite_syntax::ast::{MaterializedStatement, ObjectName, Statement};
use tokio::task::JoinHandle;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::Engine;

/// All the commits of one such period share a refresh.
const LOOK_INTERVAL: Duration = Duration::from_millis(500);
const RUNNING_MAX: usize = 2;
/// A refresh that could not even note its failure, as on a full disk, would be due again at once.
const UNNOTED_FAILURE_REST: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(crate) struct Refresher {
    stopping: CancellationToken,
}

struct Attempt {
    task: JoinHandle<()>,
    began: Instant,
    /// When the refresh before it ended.
    follows: Option<Micros>,
}

impl Refresher {
    pub(crate) fn start(engine: &Arc<Engine>) {
        let stopping = engine.refresher.stopping.clone();
        engine
            .resources
            .threads
            .spawn(stopping.run_until_cancelled_owned(watch(Arc::downgrade(engine))));
    }

    /// Starts no more, and cancels those that are running.
    pub(crate) fn stop(&self) {
        self.stopping.cancel();
    }

    pub(crate) fn is_stopping(&self) -> bool {
        self.stopping.is_cancelled()
    }
}

async fn watch(engine: Weak<Engine>) {
    let mut attempts: HashMap<TableId, Attempt> = HashMap::new();
    loop {
        tokio::time::sleep(LOOK_INTERVAL).await;
        let Some(engine) = engine.upgrade() else { return };
        let is_running = |attempt: &&Attempt| !attempt.task.is_finished();
        attempts.retain(|_, attempt| {
            is_running(&&*attempt) || attempt.began.elapsed() < UNNOTED_FAILURE_REST
        });
        let room = RUNNING_MAX.saturating_sub(attempts.values().filter(is_running).count());
        let mut due = due_views(&engine.catalog.snapshot());
        due.retain(|(last, id, _)| {
            attempts.get(id).is_none_or(|attempt| !is_running(&attempt) && attempt.follows != *last)
        });
        for (follows, id, name) in due.into_iter().take(room) {
            let stopping = engine.refresher.stopping.clone();
            let work = refresh(Arc::clone(&engine), name);
            let task = tokio::spawn(async move { _ = stopping.run_until_cancelled(work).await });
            attempts.insert(id, Attempt { task, began: Instant::now(), follows });
        }
    }
}

/// Each with the end of its last refresh. The one that has waited longest is first.
fn due_views(snapshot: &Snapshot) -> Vec<(Option<Micros>, TableId, ObjectName)> {
    let (now, mut due) = (now(), Vec::new());
    for (database, table) in snapshot.tables() {
        let view: Option<&Materialization> = table.definition.materialized.as_deref();
        if let Some(view) = view.filter(|view| view.is_due(snapshot, now)) {
            let (catalog, database) = (Some(CATALOG_NAME.to_owned()), Some(database.to_owned()));
            let name = ObjectName { catalog, database, name: table.name.clone() };
            due.push((view.last_refresh.as_ref().map(|last| last.ended_at), table.id, name));
        }
    }
    due.sort_by_key(|(last, id, _)| (*last, *id));
    due
}

async fn refresh(engine: Arc<Engine>, name: ObjectName) {
    let text = format!("REFRESH MATERIALIZED VIEW {name} AUTO");
    let statement = MaterializedStatement::Refresh { name: name.clone(), is_complete: None };
    let statement = crate::Statement::new(Statement::Materialized(statement), &text);
    if let Err(error) = engine.connect_as_root().execute(statement).await {
        tracing::warn!("cannot refresh materialized view '{name}': {error}");
    }
}
