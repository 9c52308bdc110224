//! The library's service on this node, which takes tasks and gives their rows.

use std::collections::HashMap;
use std::io;
use std::sync::{Arc, Weak};
use std::time::Duration;

use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::execution::{SessionStateBuilder, TaskContext};
use datafusion::prelude::SessionConfig;
use datafusion_distributed::{
    DistributedExt, ExecuteTaskRequest, ProducerHeadSpec, TaskKey, Worker, WorkerQueryContext,
};
use futures::FutureExt;
use hyper::server::conn::http2;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::service::TowerToHyperService;
use tokio::runtime::Handle;
use tokio_util::task::AbortOnDropHandle;
use uuid::Uuid;

use super::exec::StageCodec;
use super::{Channels, Host};
use crate::link::Socket;

/// A statement keeps two open for each stage.
const CALLS_PER_CONNECTION_MAX: u32 = 1 << 16;
const SWEEP_INTERVAL: Duration = Duration::from_millis(500);
/// What a reader buffers of one task's rows.
const BUFFERED_BYTES_MAX: usize = 4 << 20;

#[derive(Clone)]
pub(crate) struct Tasks {
    service: Worker,
    settings: Settings,
    runtime: Arc<RuntimeEnv>,
    /// Where statements run.
    threads: Handle,
}

#[derive(Clone)]
struct Settings {
    host: Weak<dyn Host>,
    channels: Channels,
}

impl Settings {
    fn added_to(&self, mut config: SessionConfig) -> SessionConfig {
        config.set_distributed_user_codec(StageCodec(Weak::clone(&self.host)));
        config.set_distributed_channel_resolver(self.channels.clone());
        // These fail only without the settings that the line above has added.
        let _ = config.set_distributed_metrics_collection(false);
        let _ = config.set_distributed_worker_connection_buffer_budget_bytes(BUFFERED_BYTES_MAX);
        config.with_create_default_catalog_and_schema(false)
    }
}

impl Tasks {
    pub(crate) fn new(
        host: Weak<dyn Host>,
        channels: Channels,
        runtime: Arc<RuntimeEnv>,
        threads: Handle,
    ) -> Self {
        let settings = Settings { host, channels };
        let (own, own_runtime) = (settings.clone(), Arc::clone(&runtime));
        let session = move |mut task: WorkerQueryContext| {
            let config = own.added_to(task.builder.config().take().unwrap_or_default());
            let state = SessionStateBuilder::new().with_runtime_env(Arc::clone(&own_runtime));
            std::future::ready(Ok(state.with_config(config).build()))
        };
        Self { service: Worker::from_session_builder(session), settings, runtime, threads }
    }

    pub(crate) async fn serve(&self, socket: Socket) -> io::Result<()> {
        let service = TowerToHyperService::new(self.service.clone().into_worker_server());
        let served = self.threads.spawn(async {
            let mut server = http2::Builder::new(TokioExecutor::new());
            server.max_concurrent_streams(CALLS_PER_CONNECTION_MAX);
            server.max_pending_accept_reset_streams(CALLS_PER_CONNECTION_MAX as usize);
            server.serve_connection(TokioIo::new(socket), service).await
        });
        AbortOnDropHandle::new(served).await?.map_err(io::Error::other)
    }

    /// The service lets go of an ended task, and the rows that it buffered, only when it is next
    /// asked for one. So it is asked, for one that does not exist.
    pub(crate) fn start_sweeper(&self) -> AbortOnDropHandle<()> {
        let service = self.service.clone();
        AbortOnDropHandle::new(self.threads.spawn(async move {
            loop {
                tokio::time::sleep(SWEEP_INTERVAL).await;
                let request = ExecuteTaskRequest {
                    task_key: TaskKey { query_id: Uuid::nil(), stage_id: 0, task_number: 0 },
                    target_partition_start: 0,
                    target_partition_end: 0,
                    producer_head_spec: ProducerHeadSpec::None,
                };
                drop(service.execute_task(request).now_or_never());
            }
        }))
    }

    pub(super) fn config(&self) -> SessionConfig {
        self.settings.added_to(SessionConfig::new())
    }

    pub(super) fn context(&self, config: SessionConfig) -> TaskContext {
        let runtime = Arc::clone(&self.runtime);
        let (id, name) = (None, String::new());
        TaskContext::new(
            id,
            name,
            config,
            HashMap::new(),
            HashMap::new(),
            HashMap::new(),
            HashMap::new(),
            runtime,
        )
    }
}
