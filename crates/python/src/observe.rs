//! What SQL can see of the workers: the rows of SHOW PYTHON OUTPUT and SHOW PYTHON WORKERS.

use std::time::SystemTime;

use chrono::{DateTime, Utc};
use nerite_catalog::FunctionId;
use nerite_types::SqlType;

use crate::PythonRuntime;

const TIME: SqlType = SqlType::DateTime { precision: 3 };

#[derive(Debug, Clone)]
pub struct PrintedLine {
    pub(crate) time: SystemTime,
    pub(crate) function: String,
    /// Its process id.
    pub(crate) worker: u32,
    pub(crate) text: String,
}

#[derive(Debug, Clone)]
pub struct WorkerStatus {
    worker: u32,
    function: String,
    function_id: FunctionId,
    pub is_idle: bool,
    pub memory_bytes: Option<u64>,
    started: SystemTime,
}

impl PrintedLine {
    pub const COLUMNS: [(&'static str, SqlType); 4] = [
        ("Function", SqlType::String),
        ("Worker", SqlType::BigInt),
        ("TimeUtc", TIME),
        ("Line", SqlType::String),
    ];

    pub fn into_cells(self) -> [Option<String>; 4] {
        [self.function, self.worker.to_string(), utc_text(self.time), self.text].map(Some)
    }
}

impl WorkerStatus {
    pub const COLUMNS: [(&'static str, SqlType); 6] = [
        ("Function", SqlType::String),
        ("FunctionId", SqlType::BigInt),
        ("Worker", SqlType::BigInt),
        ("State", SqlType::String),
        ("MemoryBytes", SqlType::BigInt),
        ("StartTimeUtc", TIME),
    ];

    pub fn into_cells(self) -> [Option<String>; 6] {
        [
            Some(self.function),
            Some(self.function_id.to_string()),
            Some(self.worker.to_string()),
            Some(if self.is_idle { "idle" } else { "busy" }.to_owned()),
            self.memory_bytes.map(|bytes| bytes.to_string()),
            Some(utc_text(self.started)),
        ]
    }
}

impl PythonRuntime {
    /// The newest lines that functions have printed, oldest first.
    pub fn printed_lines(&self) -> Vec<PrintedLine> {
        self.pool.printed_lines.to_vec()
    }

    /// Oldest first.
    pub fn workers(&self) -> Vec<WorkerStatus> {
        let statuses = self.pool.census().into_iter().map(|worker| WorkerStatus {
            worker: worker.process.id(),
            function: worker.member.function_name,
            function_id: worker.member.function_id,
            is_idle: worker.is_idle,
            memory_bytes: worker.process.memory_bytes(),
            started: worker.member.started,
        });
        statuses.collect()
    }
}

fn utc_text(time: SystemTime) -> String {
    DateTime::<Utc>::from(time).format("%Y-%m-%d %H:%M:%S%.3f").to_string()
}
