//! Lets a client in, whatever its protocol.

use std::net::IpAddr;
use std::sync::Arc;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use nerite_catalog::{Password, User, UserId};
use nerite_types::{Error, ErrorKind, Result};

use crate::access::Caller;
use crate::drain::shutting_down;
use crate::{Engine, Session};

#[derive(Debug, Clone)]
pub struct Login {
    pub connection_id: u32,
    pub user: String,
    pub address: IpAddr,
}

/// A user and a password, as HTTP's Basic scheme sends them.
pub struct Credentials {
    pub user: String,
    pub password: String,
}

impl Credentials {
    pub fn decode(encoded: &str) -> Option<Self> {
        // Some clients pad, and some do not.
        let bytes = STANDARD_NO_PAD.decode(encoded.trim().trim_end_matches('=')).ok()?;
        let (user, password) = str::from_utf8(&bytes).ok()?.split_once(':')?;
        Some(Self { user: user.to_owned(), password: password.to_owned() })
    }

    pub fn connect(self, engine: &Arc<Engine>, address: IpAddr) -> Result<Session> {
        let login = Login { connection_id: engine.next_connection_id(), user: self.user, address };
        engine.connect(login, Proof::Text(&self.password))
    }
}

/// How a client shows that it knows a password. Empty text or bytes say that there is none.
#[derive(Clone, Copy)]
pub enum Proof<'a> {
    Text(&'a str),
    /// Of `mysql_native_password`.
    Native {
        challenge: &'a [u8],
        answer: &'a [u8],
    },
    /// Of `caching_sha2_password`.
    Sha2 {
        challenge: &'a [u8],
        answer: &'a [u8],
    },
}

impl Proof<'_> {
    fn proves(self, password: Option<&Password>) -> bool {
        match (self, password) {
            (Self::Text(text), None) => text.is_empty(),
            (Self::Native { answer, .. } | Self::Sha2 { answer, .. }, None) => answer.is_empty(),
            (Self::Text(text), Some(password)) => password.is_text(text),
            (Self::Native { challenge, answer }, Some(password)) => {
                password.accepts_native(challenge, answer)
            }
            (Self::Sha2 { challenge, answer }, Some(password)) => {
                password.accepts_sha2(challenge, answer)
            }
        }
    }
}

impl Engine {
    pub fn next_connection_id(&self) -> u32 {
        self.connections.next_id()
    }

    /// The error is the same whether the name or the password is wrong.
    pub fn connect(self: &Arc<Self>, login: Login, proof: Proof) -> Result<Session> {
        if self.is_draining() {
            return Err(shutting_down());
        }
        let address = login.address.to_canonical();
        let is_admitted = |user: &User| {
            let is_open_root = user.id == UserId::ROOT && user.password.is_none();
            proof.proves(user.password.as_ref()) && (address.is_loopback() || !is_open_root)
        };
        let Some(User { id, identity, .. }) = self.user_of(&login).filter(is_admitted) else {
            let message = format!(
                "Access denied for user '{}'@'{address}'; check the name and password",
                login.user
            );
            return Err(Error::new(ErrorKind::AccessDenied, message));
        };
        let caller = Caller { id, identity, address: address.to_string() };
        Ok(Session::new(Arc::clone(self), login.connection_id, caller))
    }

    /// For whoever has the data folder itself, and so can already read and change all of it.
    pub fn connect_as_root(self: &Arc<Self>) -> Session {
        Session::new(Arc::clone(self), self.next_connection_id(), Caller::root())
    }

    /// Not for a password that was given only as MySQL's digest.
    pub fn takes_sha2(&self, login: &Login) -> bool {
        self.user_of(login).and_then(|user| user.password).is_none_or(|known| known.has_sha2())
    }

    pub fn root_has_password(&self) -> bool {
        let snapshot = self.catalog.snapshot();
        snapshot.accounts().user_by_id(UserId::ROOT).is_some_and(|root| root.password.is_some())
    }

    fn user_of(&self, login: &Login) -> Option<User> {
        let (snapshot, address) = (self.catalog.snapshot(), login.address.to_canonical());
        snapshot
            .accounts()
            .user_at(&login.user, &address.to_string(), address.is_loopback())
            .cloned()
    }
}
