//! Which queries may run on a cluster's workers, and what becomes of one if a worker fails.

use nerite_cluster::{Statement, Team};
use nerite_syntax::ast::Argument;
use nerite_types::{Error, ErrorKind, Result, Warning};
use serde_json::Value;

use super::Run;
use crate::brief::{Brief, Constant};
use crate::parse::Written;

/// After so many, the query runs on the coordinator.
const TEAMS_TRIED_MAX: usize = 3;

impl Run {
    /// `None` if there is no worker, or if the statement reads what only this node can open.
    pub(super) fn brief(&self, statement: Written, has_variables: bool) -> Option<Value> {
        self.team()?;
        self.snapshot.position()?;
        let (resolved, state) = (&self.resolved, &self.state);
        let is_plain = |(_, value): &(String, Argument)| matches!(value, Argument::Text(_));
        let mut calls = resolved.table_functions.keys();
        if resolved.lance_versions.len() < resolved.tables.len()
            || !calls.all(|call| call.name == "numbers" && call.arguments.iter().all(is_plain))
        {
            return None;
        }
        let user_variables = (state.user_variables.iter().filter(|_| has_variables))
            .map(|(name, value)| Ok((name.clone(), Constant::of(value)?)));
        let brief = Brief {
            statement,
            internal_database: state.place.internal_database.clone(),
            external_place: state.place.external.clone(),
            variables: state.variables.clone(),
            user_variables: user_variables.collect::<Result<_>>().ok()?,
            circumstances: self.circumstances(),
            lance_versions: resolved.lance_versions.clone(),
        };
        serde_json::to_value(brief).ok()
    }

    pub(super) fn team(&self) -> Option<Team> {
        self.engine().cluster.as_ref()?.team()
    }

    /// Whom to try next, after a run that gave no row has failed. `None` is the coordinator alone.
    pub(super) async fn next_team(
        &self,
        failed: Option<Statement>,
        error: Error,
        tried_count: usize,
    ) -> Result<Option<Team>> {
        let (Some(failed), Some(cluster)) = (failed, &self.engine().cluster) else {
            return Err(error);
        };
        let (error, team) = (failed.cause_of(error), failed.team().clone());
        if error.kind() != ErrorKind::Cluster {
            return Err(error);
        }
        drop(failed);
        self.interrupt.python.take_usage();
        let loss = cluster.loss_in(&team).await;
        let next = self.team().filter(|_| loss.is_some() && tried_count < TEAMS_TRIED_MAX);
        let reason = loss.unwrap_or_else(|| error.to_string());
        let place =
            if next.is_some() { "on the workers that are left" } else { "on the coordinator" };
        let warning = format!("the query was run again {place}, because {reason}");
        tracing::warn!("{warning}");
        self.session.warn([Warning(warning)]);
        Ok(next)
    }
}

/// For a failure after the first row.
pub(super) fn final_error(statement: Option<&Statement>, error: Error) -> Error {
    let error = statement.map_or(error.clone(), |statement| statement.cause_of(error));
    match error.kind() {
        ErrorKind::Cluster => error.with_hint("the result is incomplete; run the query again"),
        _ => error,
    }
}
