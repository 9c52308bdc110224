//! One run of a statement on a team of workers, as the coordinator holds it.

use std::collections::HashMap;
use std::fmt::Write;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;
use std::time::Duration;

use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::display::DisplayableExecutionPlan;
use futures::FutureExt;
use nerite_catalog::{Catalog, Snapshot};
use nerite_optimizer::{ExchangeExec, Optimized, Planner, RowSource};
use nerite_python::StatementCalls;
use nerite_types::{Error, ErrorKind, OperatorProfile, Result};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use crate::control::{Call, Fetched, Note, QUICK_CALL_TIME_MAX, StatementId};
use crate::stages::{Network, StageName, failing_when, run_task, wire_schema};
use crate::{Coordinator, Team, cluster_error};

type Plan = Arc<dyn ExecutionPlan>;

const TEAM_CHECK_INTERVAL: Duration = Duration::from_millis(250);

/// What a worker needs, beside the snapshot, to come to the coordinator's stages.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Assignment {
    /// The statement and its session, for the worker's [`crate::Binder`].
    pub brief: serde_json::Value,
    /// See [`Planner::split`].
    pub rows_min: usize,
    pub is_analyzed: bool,
}

/// Dropping it ends its tasks on every node.
pub struct Statement {
    id: StatementId,
    coordinator: Arc<Coordinator>,
    running: Arc<Running>,
    /// Each stage's heading, and its operators as the coordinator would run them.
    stages: Vec<(String, Plan)>,
}

pub(crate) struct Running {
    assignment: Assignment,
    /// It also pins the files that the workers read.
    snapshot: Arc<Snapshot>,
    team: Team,
    digest: u64,
    python: StatementCalls,
    context: Arc<TaskContext>,
    /// Those that run on the coordinator, until they start.
    own_stages: Mutex<HashMap<usize, Plan>>,
    notes: Mutex<Vec<Note>>,
    ended: CancellationToken,
}

pub(crate) fn digest(plans: &Optimized) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(plans.to_string())
}

impl Statement {
    /// Connects the exchanges of `root`, the operators of `plans`. Nothing is sent until they run.
    pub async fn new(
        coordinator: &Arc<Coordinator>,
        team: Team,
        (assignment, snapshot): (Assignment, Arc<Snapshot>),
        (planner, plans, root): (&Planner, &Optimized, &Plan),
        (python, context): (StatementCalls, Arc<TaskContext>),
    ) -> Result<Self> {
        let position =
            snapshot.position().ok_or_else(|| Error::internal("a draft cannot travel"))?;
        let mut stages = Vec::new();
        for (number, stage) in plans.stages.iter().enumerate() {
            stages.push((stage.to_string(), planner.stage_operators(plans, number).await?));
        }
        let own_stages: HashMap<_, _> = (plans.stages.iter().zip(&stages).enumerate())
            .filter(|(_, (stage, _))| !stage.is_spread)
            .map(|(number, (_, (_, operators)))| (number, Arc::clone(operators)))
            .collect();
        let name = StageName { statement: rand::random(), position, number: 0 };
        let schemas = stages.iter().map(|(_, plan)| wire_schema(&plan.schema())).collect();
        let network = Network::new(&coordinator.tasks, &team, name, &plans.stages, schemas)?;
        for plan in own_stages.values().chain([root]) {
            ExchangeExec::connect_all(plan, |stage| {
                Ok(watched(network.gather(stage)?, Arc::clone(coordinator), team.clone()))
            })?;
        }
        let running = Arc::new(Running {
            assignment,
            snapshot,
            team,
            digest: digest(plans),
            python,
            context,
            own_stages: Mutex::new(own_stages),
            notes: Mutex::default(),
            ended: CancellationToken::new(),
        });
        coordinator.statements.lock().insert(name.statement, Arc::clone(&running));
        Ok(Self { id: name.statement, coordinator: Arc::clone(coordinator), running, stages })
    }

    pub fn team(&self) -> &Team {
        &self.running.team
    }

    /// What lies behind an error of its rows: the failure of a task, if one has told of it.
    pub fn cause_of(&self, error: Error) -> Error {
        let notes = self.running.notes.lock();
        let failures = notes.iter().filter_map(|note| note.failure.as_ref());
        let first = failures.min_by_key(|failure| failure.kind() == ErrorKind::Cluster);
        first.filter(|_| error.kind() == ErrorKind::Cluster).cloned().unwrap_or(error)
    }

    /// For EXPLAIN, from the top down. Once it has been analyzed, each task shows its own operators.
    pub fn describe(&self, is_verbose: bool) -> String {
        let (mut text, notes) = (String::new(), self.running.notes.lock());
        let indented =
            |plan: &str| String::from_iter(plan.lines().map(|line| format!("  {line}\n")));
        for (number, (heading, operators)) in self.stages.iter().enumerate().rev() {
            let tasks: Vec<_> = notes.iter().filter(|note| note.stage == number).collect();
            let _ = writeln!(text, "Stage {number}: {heading}");
            if tasks.is_empty() {
                let plan = DisplayableExecutionPlan::new(operators.as_ref()).indent(is_verbose);
                text += &indented(&plan.to_string());
            }
            for Note { node, rows, bytes, operators, .. } in tasks {
                let _ = writeln!(text, "  Node {node}: sent_rows={rows}, sent_bytes={bytes}");
                text += &indented(&indented(operators.as_deref().unwrap_or_default()));
            }
        }
        text
    }

    /// If it is analyzed, the call gives each stage, its tasks that have ended, and their operators.
    pub fn profiler(&self) -> Box<dyn FnOnce() -> Vec<OperatorProfile> + Send> {
        let headings = self.stages.iter().map(|(heading, _)| heading.clone()).collect();
        let running = Arc::clone(&self.running);
        Box::new(move || running.profile(headings))
    }
}

impl Drop for Statement {
    fn drop(&mut self) {
        self.coordinator.statements.lock().remove(&self.id);
        self.running.ended.cancel();
        // A worker that misses this learns it from its next heartbeat.
        for worker in &self.running.team.0 {
            let (coordinator, address) = (Arc::clone(&self.coordinator), worker.address());
            let end = Call::End(self.id);
            self.coordinator.threads.spawn(async move {
                drop(coordinator.caller.call::<()>(&address, &end, QUICK_CALL_TIME_MAX).await);
            });
        }
    }
}

impl Running {
    fn profile(&self, stage_headings: Vec<String>) -> Vec<OperatorProfile> {
        let (mut profile, notes) = (Vec::new(), self.notes.lock());
        for (number, detail) in stage_headings.into_iter().enumerate().rev() {
            let name = format!("Stage {number}");
            profile.push(OperatorProfile { name, detail, ..OperatorProfile::default() });
            for note in notes.iter().filter(|note| note.stage == number) {
                profile.push(OperatorProfile {
                    depth: 1,
                    name: format!("Node {}", note.node),
                    detail: format!("sent_bytes={}", note.bytes),
                    rows: Some(note.rows),
                    nanos: None,
                });
                profile.extend_from_slice(&note.profile);
            }
        }
        profile
    }

    pub(crate) fn fetch(&self, catalog: &Catalog, held: Option<u64>) -> Result<Fetched> {
        Ok(Fetched {
            assignment: self.assignment.clone(),
            workers: self.team.0.iter().map(|worker| worker.node.id).collect(),
            digest: self.digest,
            news: catalog.catch_up(held, &self.snapshot)?,
        })
    }

    pub(crate) fn record(&self, note: Note) {
        note.python.iter().for_each(|(function, usage)| self.python.add_usage(*function, usage));
        self.notes.lock().push(note);
    }

    pub(crate) fn start_own_stage(
        self: Arc<Self>,
        number: usize,
        node: u64,
    ) -> Result<SendableRecordBatchStream> {
        let plan = self.own_stages.lock().remove(&number);
        let plan = plan.ok_or_else(|| cluster_error("a stage was started twice"))?;
        let note = Note::new(number, node, self.assignment.is_analyzed);
        let ended = self.ended.clone().cancelled_owned();
        let ended = ended.map(|()| cluster_error("the statement has ended"));
        run_task(plan, Arc::clone(&self.context), note, ended, move |note| {
            self.record(note);
            std::future::ready(Ok(())).boxed()
        })
    }
}

/// A worker that is paused or cut off breaks no connection, but its heartbeats stop.
fn watched(source: RowSource, coordinator: Arc<Coordinator>, team: Team) -> RowSource {
    let loss = async move {
        loop {
            tokio::time::sleep(TEAM_CHECK_INTERVAL).await;
            for worker in &team.0 {
                if let Some(problem) = coordinator.members.problem_of(worker) {
                    return cluster_error(format!("worker {} failed: {problem}", worker.address()));
                }
            }
        }
    };
    Box::new(move || Ok(failing_when(source()?, loss)))
}
