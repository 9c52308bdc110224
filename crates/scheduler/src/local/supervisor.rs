//! Gives each request a thread, which starts a worker, watches it, reaps it and then reports.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};
use std::{fs, io};

use nerite_jobs::{Identity, Proof, Report, ResultCode, Ticket, WorkerResult};
use parking_lot::Mutex;
use tokio::sync::mpsc;

use super::process::{Process, Program};
use super::watch::{Ending, Limits, watch};
use crate::SchedulerConfig;
use crate::backend::{Backend, Message, Request};

pub(crate) struct Supervisor {
    launcher: Arc<Launcher>,
    attempts: Mutex<BTreeMap<Identity, Supervised>>,
}

struct Supervised {
    must_stop: Arc<AtomicBool>,
    thread: JoinHandle<()>,
}

struct Launcher {
    program: Program,
    scratch_dir: PathBuf,
    memory_bytes_max: u64,
    outbox: mpsc::Sender<Message>,
}

impl Supervisor {
    pub(crate) fn new(
        program: Program,
        config: SchedulerConfig,
        outbox: mpsc::Sender<Message>,
    ) -> Self {
        let SchedulerConfig { scratch_dir, worker_memory_bytes_max: memory_bytes_max } = config;
        remove_folder(&scratch_dir);
        Self {
            launcher: Arc::new(Launcher { program, scratch_dir, memory_bytes_max, outbox }),
            attempts: Mutex::default(),
        }
    }

    /// Call it once nobody sends, and nobody receives: a full outbox would hold a thread up.
    pub(crate) fn shut_down(&self) {
        let attempts = std::mem::take(&mut *self.attempts.lock());
        attempts.values().for_each(|attempt| attempt.must_stop.store(true, Ordering::Relaxed));
        for attempt in attempts.into_values() {
            if attempt.thread.join().is_err() {
                tracing::error!("an index worker's supervisor panicked");
            }
        }
    }
}

impl Backend for Supervisor {
    fn send(&self, request: &[u8]) -> Result<(), String> {
        let request = Request::decode(request)?;
        let identity = request.ticket.identity.clone();
        let must_stop = Arc::new(AtomicBool::new(false));
        let (launcher, flag) = (Arc::clone(&self.launcher), Arc::clone(&must_stop));
        let thread = thread::Builder::new().name("nerite-supervise".to_owned());
        let thread = thread.spawn(move || launcher.supervise(&request, &flag));
        let thread = thread.map_err(|cause| format!("cannot start a thread: {cause}"))?;
        let mut attempts = self.attempts.lock();
        attempts.retain(|_, attempt| !attempt.thread.is_finished());
        attempts.insert(identity, Supervised { must_stop, thread });
        Ok(())
    }

    /// Nothing is lost within a process, so an attempt that is not here has already been reported.
    fn stop(&self, ticket: &Ticket) {
        if let Some(attempt) = self.attempts.lock().get(&ticket.identity) {
            attempt.must_stop.store(true, Ordering::Relaxed);
        }
    }
}

impl Launcher {
    fn supervise(&self, request: &Request, must_stop: &AtomicBool) {
        let ticket = request.ticket.clone();
        let identity = ticket.identity.clone();
        let scratch_dir = self.scratch_dir.join(&identity.invocation_id);
        let (report, cause) = match self.run(request, &scratch_dir, must_stop) {
            Ok(Ok(result)) => {
                (Report::Result { ticket, result, proof: Some(Proof::ChildReaped) }, None)
            }
            Ok(Err(cause)) => {
                (Report::Termination { ticket, proof: Proof::ChildReaped }, Some(cause))
            }
            Err(cause) => {
                let result = WorkerResult {
                    code: ResultCode::PreInvocationResourceRejected,
                    message: format!("cannot start a worker: {cause}"),
                    advanced: false,
                    metadata: None,
                };
                (Report::Result { ticket, result, proof: Some(Proof::NeverLaunched) }, None)
            }
        };
        remove_folder(&scratch_dir);
        // These fail only at shutdown. The next start's epoch is then the proof.
        let _ = self.outbox.blocking_send(Message::Ended(identity, cause));
        let _ = self.outbox.blocking_send(Message::Report(report.encode()));
    }

    /// Fails if no worker was started. Otherwise gives its result, or why there is none.
    fn run(
        &self,
        request: &Request,
        scratch_dir: &Path,
        must_stop: &AtomicBool,
    ) -> io::Result<Result<WorkerResult, String>> {
        let deadline = Instant::now() + Duration::from_millis(request.allowance_ms);
        let limits = Limits { deadline, memory_bytes_max: self.memory_bytes_max, must_stop };
        fs::create_dir_all(scratch_dir)?;
        let process = Process::start(&self.program, &std::path::absolute(scratch_dir)?)?;
        let ending = watch(&process, &request.work, &limits, |progress| {
            // The next one will do, if the coordinator is behind.
            let identity = request.ticket.identity.clone();
            let _ = self.outbox.try_send(Message::Progress(identity, progress));
        });
        let status = process.finish();
        Ok(match (ending, status) {
            (Ending::Answered(result), _) => Ok(result),
            (Ending::Stopped(cause), _) => Err(cause),
            (Ending::Died, Some(status)) => {
                Err(format!("the worker ended with no result ({status})"))
            }
            (Ending::Died, None) => Err("the worker ended with no result".to_owned()),
        })
    }
}

fn remove_folder(path: &Path) {
    if let Err(cause) = fs::remove_dir_all(path)
        && cause.kind() != io::ErrorKind::NotFound
    {
        tracing::warn!("cannot remove the temporary files in {}: {cause}", path.display());
    }
}
