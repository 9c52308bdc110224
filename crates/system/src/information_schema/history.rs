//! The statements that have ended, and their profiles.

use nerite_catalog::Micros;
use nerite_types::{Error, ErrorKind, OperatorProfile, TimeZone};

use super::cells;
use crate::listing::NamedCells;
use crate::text::exact_time_text;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum StatementKind {
    Query,
    Write,
    Load,
    Other,
}

/// It holds no secret.
pub struct StatementRecord {
    pub query_id: String,
    pub connection_id: u32,
    pub user: String,
    pub address: String,
    pub catalog: String,
    pub database: Option<String>,
    pub kind: StatementKind,
    pub text: String,
    pub started_at: Micros,
    pub micros: u64,
    /// Those that it gave, or else those that it wrote.
    pub rows: u64,
    pub peak_memory_bytes: u64,
    pub failure: Option<Error>,
    pub profile: Vec<OperatorProfile>,
}

impl StatementKind {
    pub const ALL: [Self; 4] = [Self::Query, Self::Write, Self::Load, Self::Other];

    pub fn name(self) -> &'static str {
        match self {
            Self::Query => "QUERY",
            Self::Write => "WRITE",
            Self::Load => "LOAD",
            Self::Other => "OTHER",
        }
    }
}

impl StatementRecord {
    pub const STATES: [&str; 3] = ["OK", "FAILED", "CANCELLED"];

    pub fn state(&self) -> &'static str {
        let [ok, failed, cancelled] = Self::STATES;
        match self.failure.as_ref().map(Error::kind) {
            None => ok,
            Some(ErrorKind::Cancelled | ErrorKind::ShuttingDown) => cancelled,
            Some(_) => failed,
        }
    }

    pub fn milliseconds(&self) -> f64 {
        self.micros as f64 / 1e3
    }

    pub(super) fn row(&self, zone: TimeZone) -> NamedCells {
        let mut row = cells([
            ("QUERY_ID", &self.query_id),
            ("START_TIME", &exact_time_text(self.started_at, zone)),
            ("DURATION_MS", &self.milliseconds().to_string()),
            ("KIND", self.kind.name()),
            ("STATE", self.state()),
            ("ROW_COUNT", &self.rows.to_string()),
            ("PEAK_MEMORY_BYTES", &self.peak_memory_bytes.to_string()),
            ("USER", &self.user),
            ("HOST", &self.address),
            ("CONNECTION_ID", &self.connection_id.to_string()),
            ("CATALOG_NAME", &self.catalog),
            ("STATEMENT", &self.text),
        ]);
        row.extend(self.database.clone().map(|name| ("DB", name)));
        if let Some(error) = &self.failure {
            let code = error.kind().mysql_code().0.to_string();
            row.extend(cells([("ERROR_CODE", &code), ("ERROR_MESSAGE", error.message())]));
        }
        row
    }

    pub(super) fn profile_rows(&self) -> impl Iterator<Item = NamedCells> {
        self.profile.iter().zip(1..).map(|(operator, position): (_, u32)| {
            let mut row = cells([
                ("QUERY_ID", &self.query_id),
                ("ORDINAL_POSITION", &position.to_string()),
                ("DEPTH", &operator.depth.to_string()),
                ("OPERATOR", &operator.name),
                ("DETAIL", &operator.detail),
            ]);
            row.extend(operator.rows.map(|rows| ("ROW_COUNT", rows.to_string())));
            row.extend(operator.nanos.map(|nanos| ("TIME_MS", (nanos as f64 / 1e6).to_string())));
            row
        })
    }
}
