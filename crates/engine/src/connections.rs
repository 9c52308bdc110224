//! The open sessions, so that KILL, SHOW PROCESSLIST and shutdown can reach them.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Weak};

use nerite_binder::Place;
use nerite_catalog::{Micros, UserId, now};
use nerite_system::Process;
use nerite_types::{Error, ErrorKind, Result};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use crate::access::Caller;
use crate::interrupt::{Interrupt, cancelled};

/// How much of a statement SHOW FULL PROCESSLIST and the history show.
const KEPT_TEXT_BYTES_MAX: usize = 4 << 10;

#[derive(Default)]
pub(crate) struct Connections {
    last_id: AtomicU32,
    open: Mutex<HashMap<u32, Arc<Connection>>>,
}

pub(crate) struct Connection {
    pub(crate) id: u32,
    pub(crate) caller: Caller,
    pub(crate) killed: CancellationToken,
    logged_in_at: Micros,
    activity: Mutex<Activity>,
}

#[derive(Default)]
struct Activity {
    /// Weak, so that a finished statement gives its Python workers back at once. A client may
    /// begin a statement while the rows of earlier ones are still open.
    running: Vec<Weak<Interrupt>>,
    /// Of the last statement.
    text: String,
    query_id: Option<String>,
    query_id_before: Option<String>,
    began_at: Micros,
    place: Place,
}

/// Stops whatever statement a session is running.
#[derive(Clone)]
pub struct Canceller(pub(crate) Arc<Connection>);

impl Canceller {
    pub fn cancel(&self) {
        self.0.cancel_statement();
    }
}

impl Connection {
    pub(crate) fn start_statement(&self, interrupt: &Arc<Interrupt>, text: &str) {
        let mut activity = self.activity.lock();
        activity.running.retain(|earlier| earlier.strong_count() > 0);
        activity.running.push(Arc::downgrade(interrupt));
        kept_text(text).clone_into(&mut activity.text);
        activity.began_at = now();
        activity.query_id_before = activity.query_id.replace(interrupt.meter.query_id.clone());
    }

    /// Of the statement before the one that is running.
    pub(crate) fn last_query_id(&self) -> Option<String> {
        self.activity.lock().query_id_before.clone()
    }

    /// Of the statement that began last.
    pub(crate) fn query_id(&self) -> Option<String> {
        self.activity.lock().query_id.clone()
    }

    pub(crate) fn note_place(&self, place: &Place) {
        self.activity.lock().place.clone_from(place);
    }

    pub(crate) fn cancel_statement(&self) {
        self.raise(&cancelled());
    }

    pub(crate) fn raise(&self, reason: &Error) {
        self.running().iter().for_each(|interrupt| interrupt.raise(reason.clone()));
    }

    fn running(&self) -> Vec<Arc<Interrupt>> {
        self.activity.lock().running.iter().filter_map(Weak::upgrade).collect()
    }

    pub(crate) fn kill(&self) {
        self.cancel_statement();
        self.killed.cancel();
    }

    pub(crate) fn as_process(&self, is_current: bool, statement_chars_max: usize) -> Process {
        let activity = self.activity.lock();
        let running = activity.running.last().and_then(Weak::upgrade);
        let shown =
            || nerite_syntax::masked(&activity.text).chars().take(statement_chars_max).collect();
        Process {
            id: self.id,
            is_current,
            user: self.caller.identity.name.clone(),
            address: self.caller.address.clone(),
            logged_in_at: self.logged_in_at,
            catalog: activity.place.catalog().to_owned(),
            database: activity.place.database().map(str::to_owned),
            active_at: activity.began_at.max(self.logged_in_at),
            query_id: activity.query_id.clone(),
            statement: running.is_some().then(shown),
            is_queued: running.is_some_and(|it| it.is_queued.load(Ordering::Relaxed)),
        }
    }
}

pub(crate) fn kept_text(statement: &str) -> &str {
    &statement[..statement.floor_char_boundary(KEPT_TEXT_BYTES_MAX)]
}

impl Connections {
    pub(crate) fn next_id(&self) -> u32 {
        loop {
            let id = self.last_id.fetch_add(1, Ordering::Relaxed).wrapping_add(1);
            if id != 0 && !self.open.lock().contains_key(&id) {
                return id;
            }
        }
    }

    pub(crate) fn add(&self, id: u32, caller: Caller) -> Arc<Connection> {
        let (killed, activity) = Default::default();
        let connection = Arc::new(Connection { id, caller, killed, logged_in_at: now(), activity });
        self.open.lock().insert(id, Arc::clone(&connection));
        connection
    }

    pub(crate) fn remove(&self, id: u32) {
        self.open.lock().remove(&id);
    }

    pub(crate) fn get(&self, id: u64) -> Result<Arc<Connection>> {
        let found = u32::try_from(id).ok().and_then(|id| self.open.lock().get(&id).cloned());
        found.ok_or_else(|| {
            let message = format!("Unknown thread id: {id}; SHOW PROCESSLIST lists the sessions");
            Error::new(ErrorKind::UnknownConnection, message)
        })
    }

    /// A running statement, and whose it is.
    pub(crate) fn statement(&self, query_id: &str) -> Result<(UserId, Arc<Interrupt>)> {
        let found = self.all().into_iter().find_map(|connection| {
            let mut running = connection.running().into_iter();
            Some((connection.caller.id, running.find(|it| it.meter.query_id == query_id)?))
        });
        found.ok_or_else(|| {
            let message =
                format!("Unknown query id: {query_id}; SHOW PROCESSLIST lists those that run");
            Error::new(ErrorKind::UnknownConnection, message)
        })
    }

    pub(crate) fn all(&self) -> Vec<Arc<Connection>> {
        self.open.lock().values().cloned().collect()
    }
}
