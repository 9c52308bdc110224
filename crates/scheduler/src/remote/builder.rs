//! A node's side: it runs the builds that it is told to, and keeps its news until it is heard.

use std::collections::VecDeque;

use nerite_jobs::{Identity, Proof, Report, Ticket};
use tokio::sync::mpsc;

use super::{Orders, Visit};
use crate::SchedulerConfig;
use crate::backend::{Backend, Message, Request};
use crate::local::{Program, Supervisor};
use crate::scheduler::WAITING_MESSAGES_MAX;

/// Only an order that a deposed coordinator repeats could be older than these.
const REMEMBERED_ATTEMPTS_MAX: usize = 4096;

/// Dropping it kills its workers, and waits for them.
pub struct Builder {
    supervisor: Supervisor,
    messages: mpsc::Receiver<Message>,
    next: Visit,
    /// Those that have been started, or stopped before they were.
    known: VecDeque<Identity>,
}

impl Builder {
    pub fn new(config: SchedulerConfig, node: nerite_jobs::Backend) -> Self {
        let (outbox, messages) = mpsc::channel(WAITING_MESSAGES_MAX);
        Self {
            supervisor: Supervisor::new(Program::this_binary(), config, outbox),
            messages,
            next: Visit { node, taken: Vec::new(), messages: Vec::new() },
            known: VecDeque::new(),
        }
    }

    /// It has all that the last one had, unless that was answered.
    pub fn visit(&mut self) -> Visit {
        self.next.messages.retain(|message| !matches!(message, Message::Progress(..)));
        self.next.messages.extend(std::iter::from_fn(|| self.messages.try_recv().ok()));
        self.next.clone()
    }

    /// `orders` answer the last visit.
    pub fn obey(&mut self, orders: Orders) {
        self.next.messages.clear();
        self.next.taken.clear();
        for ticket in orders.stops {
            match self.learn(&ticket.identity) {
                true => self.report_never_launched(ticket, None),
                false => self.supervisor.stop(&ticket),
            }
        }
        for (identity, request) in orders.starts {
            if self.learn(&identity)
                && let Err(cause) = self.supervisor.send(&request)
                && let Ok(request) = Request::decode(&request)
            {
                self.report_never_launched(request.ticket, Some(cause));
            }
            self.next.taken.push(identity);
        }
    }

    /// Whether the attempt is new, and meant for this process.
    fn learn(&mut self, identity: &Identity) -> bool {
        if identity.epoch != self.next.node.epoch || self.known.contains(identity) {
            return false;
        }
        self.known.truncate(REMEMBERED_ATTEMPTS_MAX - 1);
        self.known.push_front(identity.clone());
        true
    }

    fn report_never_launched(&mut self, ticket: Ticket, cause: Option<String>) {
        self.next.messages.push(Message::Ended(ticket.identity.clone(), cause));
        let report = Report::Termination { ticket, proof: Proof::NeverLaunched };
        self.next.messages.push(Message::Report(report.encode()));
    }
}

impl Drop for Builder {
    fn drop(&mut self) {
        self.messages.close();
        self.supervisor.shut_down();
    }
}
