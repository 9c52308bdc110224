//! Sessions that outlast a connection, for protocols whose clients name them by a token.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use nerite_types::{Error, ErrorKind, Result};
use parking_lot::Mutex;
use tokio::sync::OwnedMutexGuard;

use crate::connections::Connection;
use crate::{Engine, Session};

const SESSIONS_MAX: usize = 1024;
/// Many clients never close their session, so it ends sooner than `wait_timeout` would have it.
const IDLE_TIME_MAX: Duration = Duration::from_secs(3600);
const SWEEP_INTERVAL: Duration = Duration::from_secs(1);

/// A `Client` is a session, and whatever its protocol keeps beside it.
pub struct Tokens<Client> {
    engine: Arc<Engine>,
    by_token: Mutex<HashMap<String, Entry<Client>>>,
}

struct Entry<Client> {
    /// Held by a call too, while there is one.
    client: Arc<tokio::sync::Mutex<Client>>,
    connection: Arc<Connection>,
    used_at: Instant,
}

impl<Client: AsRef<Session>> Tokens<Client> {
    pub fn new(engine: Arc<Engine>) -> Self {
        Self { engine, by_token: Mutex::default() }
    }

    pub fn engine(&self) -> &Arc<Engine> {
        &self.engine
    }

    /// Gives its token.
    pub fn add(&self, client: Client) -> Result<String> {
        let mut by_token = self.by_token.lock();
        if by_token.len() >= SESSIONS_MAX {
            let message = format!("Too many sessions: the limit is {SESSIONS_MAX}; KILL idle ones");
            return Err(Error::new(ErrorKind::TooManyConnections, message));
        }
        let token = format!("{:032x}{:032x}", rand::random::<u128>(), rand::random::<u128>());
        let connection = Arc::clone(&client.as_ref().core().connection);
        let entry = Entry { client: Arc::new(client.into()), connection, used_at: Instant::now() };
        by_token.insert(token.clone(), entry);
        Ok(token)
    }

    /// Waits for the session's call before it, if there is one.
    pub async fn client(&self, token: &str) -> Result<OwnedMutexGuard<Client>> {
        let client = self.read(token, |entry| Arc::clone(&entry.client))?.lock_owned().await;
        self.read(token, |_| client)
    }

    /// A new session of the same user, whose statements leave no record. It is for statements of
    /// our own, which watch the server while the token's session may be busy.
    pub fn observer(&self, token: &str) -> Result<Session> {
        let caller = self.read(token, |entry| entry.connection.caller.clone())?;
        let id = self.engine.next_connection_id();
        Ok(Session::new(Arc::clone(&self.engine), id, caller).unrecorded())
    }

    pub fn cancel_statement(&self, token: &str) -> Result<()> {
        self.read(token, |entry| Arc::clone(&entry.connection))?.cancel_statement();
        Ok(())
    }

    pub fn close(&self, token: &str) {
        self.by_token.lock().remove(token);
    }

    /// Ends the sessions that are idle or killed, until the future is dropped.
    pub async fn sweep(&self) -> Infallible {
        loop {
            tokio::time::sleep(SWEEP_INTERVAL).await;
            self.by_token.lock().retain(|_, entry| entry.is_wanted());
        }
    }

    fn read<T>(&self, token: &str, part: impl FnOnce(&Entry<Client>) -> T) -> Result<T> {
        let mut by_token = self.by_token.lock();
        let found = by_token.get_mut(token).filter(|it| !it.connection.killed.is_cancelled());
        let entry = found.ok_or_else(|| {
            let message = "Access denied: the session has ended, or never began; connect again";
            Error::new(ErrorKind::AccessDenied, message)
        })?;
        entry.used_at = Instant::now();
        Ok(part(entry))
    }
}

impl<Client: AsRef<Session>> Entry<Client> {
    fn is_wanted(&mut self) -> bool {
        if Arc::strong_count(&self.client) > 1 {
            self.used_at = Instant::now();
            return true;
        }
        self.client.try_lock().ok().is_none_or(|client| {
            let idle_time_max = client.as_ref().idle_time_max().min(IDLE_TIME_MAX);
            !self.connection.killed.is_cancelled() && self.used_at.elapsed() < idle_time_max
        })
    }
}
