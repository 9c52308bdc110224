//! The nodes that the coordinator has heard from.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use nerite_catalog::jobs::Backend;
use nerite_catalog::{Micros, now};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::node::address;

const SILENCE_MAX: Duration = Duration::from_secs(6);
const LISTED_WHILE_SILENT: Duration = Duration::from_secs(3600);

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Role {
    Worker,
    Standby,
}

#[derive(Debug, Clone)]
pub struct Member {
    pub node: Backend,
    pub role: Role,
    pub host: String,
    pub port: u16,
    pub version: String,
    pub last_heartbeat: Micros,
    pub(crate) heard_at: Instant,
    /// Why it is given no work, although its heartbeats arrive.
    pub(crate) fault: Option<String>,
    pub is_draining: bool,
}

/// The workers of one statement, in the order of its tasks. Never empty.
#[derive(Debug, Clone)]
pub struct Team(pub(crate) Vec<Member>);

#[derive(Default)]
pub(crate) struct Members(Mutex<BTreeMap<u64, Member>>);

impl Member {
    pub(crate) fn new(node: Backend, role: Role, host: String, port: u16, version: String) -> Self {
        let (last_heartbeat, heard_at) = (now(), Instant::now());
        Self {
            node,
            role,
            host,
            port,
            version,
            last_heartbeat,
            heard_at,
            fault: None,
            is_draining: false,
        }
    }

    /// `None` if it is alive.
    pub fn problem(&self) -> Option<String> {
        let silence = self.heard_at.elapsed();
        let silent = || format!("no heartbeat for {} s", silence.as_secs());
        (silence > SILENCE_MAX).then(silent).or_else(|| self.fault.clone())
    }

    pub(crate) fn address(&self) -> String {
        address(&self.host, self.port)
    }

    fn is_same_as(&self, other: &Self) -> bool {
        (self.node, &self.host, self.port) == (other.node, &other.host, other.port)
    }
}

impl Team {
    pub fn size(&self) -> usize {
        self.0.len()
    }
}

impl Members {
    pub(crate) fn all(&self) -> Vec<Member> {
        let mut members = self.0.lock();
        members.retain(|_, member| member.heard_at.elapsed() < LISTED_WHILE_SILENT);
        members.values().cloned().collect()
    }

    pub(crate) fn team(&self) -> Option<Team> {
        let members = self.0.lock();
        let works = |member: &&Member| {
            member.role == Role::Worker && !member.is_draining && member.problem().is_none()
        };
        let workers: Vec<_> = members.values().filter(works).cloned().collect();
        (!workers.is_empty()).then_some(Team(workers))
    }

    /// Why that very process cannot be counted on, if it cannot.
    pub(crate) fn problem_of(&self, member: &Member) -> Option<String> {
        match self.0.lock().get(&member.node.id) {
            Some(current) if current.is_same_as(member) => current.problem(),
            Some(_) => Some("it has been restarted".to_owned()),
            None => Some("it has left".to_owned()),
        }
    }

    /// `false` if a later process has the same id, as after a scratch folder was copied.
    pub(crate) fn hear(&self, member: Member) -> bool {
        let mut members = self.0.lock();
        let earlier = members.get(&member.node.id);
        if earlier.is_some_and(|it| it.node.epoch > member.node.epoch && it.problem().is_none()) {
            return false;
        }
        if member.fault.is_none()
            && earlier
                .is_none_or(|earlier| !earlier.is_same_as(&member) || earlier.problem().is_some())
        {
            tracing::info!(
                id = member.node.id,
                "{:?} {} has joined",
                member.role,
                member.address()
            );
        }
        members.insert(member.node.id, member);
        true
    }

    /// Gives `fault` back.
    pub(crate) fn blame(&self, node: Backend, fault: String) -> String {
        if let Some(member) = self.0.lock().get_mut(&node.id).filter(|member| member.node == node) {
            member.fault = Some(fault.clone());
        }
        fault
    }

    pub(crate) fn remove(&self, node: Backend) {
        for (id, member) in self.0.lock().extract_if(.., |_, member| member.node == node) {
            tracing::info!(id, "{:?} {} has left", member.role, member.address());
        }
    }
}
