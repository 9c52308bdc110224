//! The listings that describe the server: its connections, and what it has in common with MySQL.

use nerite_catalog::{MICROS_PER_SECOND, Micros};
use nerite_types::{Result, SqlType, TimeZone};

use crate::Listing;
use crate::columns::COLLATION;
use crate::listing::TEXT;
use crate::text::time_text;

pub(crate) const CHARACTER_SET: &str = "utf8mb4";
pub(crate) const ENGINE: &str = "Doris";

/// One session.
pub struct Process {
    pub id: u32,
    pub is_current: bool,
    pub user: String,
    pub address: String,
    pub logged_in_at: Micros,
    pub catalog: String,
    pub database: Option<String>,
    /// When its last statement began, or else when it logged in.
    pub active_at: Micros,
    pub query_id: Option<String>,
    /// The one that is running, with its secrets masked.
    pub statement: Option<String>,
    /// The statement is waiting for memory.
    pub is_queued: bool,
}

impl Process {
    pub(crate) fn command(&self) -> &'static str {
        if self.statement.is_some() { "Query" } else { "Sleep" }
    }

    pub(crate) fn state(&self) -> &'static str {
        if self.is_queued { "QUEUED" } else { "OK" }
    }

    pub(crate) fn seconds(&self, now: Micros) -> i64 {
        (now - self.active_at).max(0) / MICROS_PER_SECOND
    }
}

pub fn show_processes(processes: &[Process], now: Micros, zone: TimeZone) -> Result<Listing> {
    let columns = [
        ("CurrentConnected", TEXT),
        ("Id", SqlType::BigInt),
        ("User", TEXT),
        ("Host", TEXT),
        ("LoginTime", TEXT),
        ("Catalog", TEXT),
        ("Db", TEXT),
        ("Command", TEXT),
        ("Time", SqlType::BigInt),
        ("State", TEXT),
        ("QueryId", TEXT),
        ("Info", TEXT),
    ];
    let rows = processes.iter().map(|process| {
        [
            if process.is_current { "Yes" } else { "No" }.to_owned(),
            process.id.to_string(),
            process.user.clone(),
            process.address.clone(),
            time_text(process.logged_in_at, zone),
            process.catalog.clone(),
            process.database.clone().unwrap_or_default(),
            process.command().to_owned(),
            process.seconds(now).to_string(),
            process.state().to_owned(),
            process.query_id.clone().unwrap_or_default(),
            process.statement.clone().unwrap_or_default(),
        ]
    });
    Listing::from_typed_text(columns, rows)
}

pub fn show_engines() -> Result<Listing> {
    let row = [ENGINE, "DEFAULT", "Parquet segments and a commit log", "YES", "NO", "NO"];
    let names = ["Engine", "Support", "Comment", "Transactions", "XA", "Savepoints"];
    Listing::from_text(names, [row.map(str::to_owned)])
}

pub fn show_character_sets() -> Result<Listing> {
    let columns = [
        ("Charset", TEXT),
        ("Description", TEXT),
        ("Default collation", TEXT),
        ("Maxlen", SqlType::BigInt),
    ];
    Listing::from_typed_text(
        columns,
        [[CHARACTER_SET, "UTF-8 Unicode", COLLATION, "4"].map(str::to_owned)],
    )
}

pub fn show_collations() -> Result<Listing> {
    let columns = [
        ("Collation", TEXT),
        ("Charset", TEXT),
        ("Id", SqlType::BigInt),
        ("Default", TEXT),
        ("Compiled", TEXT),
        ("Sortlen", SqlType::BigInt),
    ];
    let row = [COLLATION, CHARACTER_SET, "46", "Yes", "Yes", "1"];
    Listing::from_typed_text(columns, [row.map(str::to_owned)])
}

pub fn show_plugins() -> Result<Listing> {
    Listing::empty("Name Status Type Library License")
}

pub fn show_triggers() -> Result<Listing> {
    Listing::empty(
        "Trigger Event Table Statement Timing Created sql_mode Definer character_set_client \
         collation_connection",
    )
}

pub fn show_events() -> Result<Listing> {
    Listing::empty("Db Name Definer Type Starts Ends Status Originator")
}

/// Stored procedures and functions. Python functions are in SHOW FUNCTIONS.
pub fn show_routines() -> Result<Listing> {
    Listing::empty("Db Name Type Definer Modified Created Security_type Comment")
}
