//! The connections that carry rows: one for each other process, made when it is first wanted.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::error::Result as DataFusionResult;
use datafusion_distributed::grpc::{BoxCloneSyncChannel, create_worker_client};
use datafusion_distributed::{ChannelResolver, WorkerChannel};
use hyper_util::rt::TokioIo;
use nerite_types::{Error, Result};
use quick_cache::sync::Cache;
use tonic::transport::{Channel, Endpoint};
use url::Url;

use crate::link::Purpose;
use crate::{Link, Member, cluster_error};

const CHANNELS_MAX: usize = 1024;
/// Each node has an address of its own for the coordinator.
const COORDINATOR: &str = "node://coordinator";
const STREAM_WINDOW_BYTES: u32 = 2 << 20;
/// The most that HTTP/2 allows. Less would let streams that wait for their readers stall the rest.
const CONNECTION_WINDOW_BYTES: u32 = i32::MAX as u32;

/// Gives the address and the epoch of the coordinator.
pub(crate) type Locate = Arc<dyn Fn() -> Result<(String, u64)> + Send + Sync>;

#[derive(Clone)]
pub(crate) struct Channels {
    link: Link,
    coordinator: Locate,
    /// By address and epoch.
    open: Arc<Cache<(String, String), Channel>>,
}

pub(super) fn coordinator_url() -> Result<Url> {
    Url::parse(COORDINATOR).map_err(Error::internal)
}

pub(super) fn url_of(worker: &Member) -> Result<Url> {
    let address = worker.address();
    Url::parse(&format!("node://{address}/{}", worker.node.epoch))
        .map_err(|cause| cluster_error(format!("{address} is no address: {cause}")))
}

impl Channels {
    pub(crate) fn new(link: Link, coordinator: Locate) -> Self {
        Self { link, coordinator, open: Arc::new(Cache::new(CHANNELS_MAX)) }
    }

    fn open(&self, address: String) -> Channel {
        let link = self.link.clone();
        let connect = tower::service_fn(move |_| {
            let (link, address) = (link.clone(), address.clone());
            async move { link.connect(&address, Purpose::Rows).await.map(TokioIo::new) }
        });
        Endpoint::from_static("http://nerite")
            .initial_stream_window_size(STREAM_WINDOW_BYTES)
            .initial_connection_window_size(CONNECTION_WINDOW_BYTES)
            .connect_with_connector_lazy(connect)
    }
}

#[async_trait]
impl ChannelResolver for Channels {
    async fn get_worker_client_for_url(
        &self,
        url: &Url,
    ) -> DataFusionResult<Box<dyn WorkerChannel>> {
        let process = match url.as_str() == COORDINATOR {
            true => (self.coordinator)().map(|(address, epoch)| (address, epoch.to_string()))?,
            false => (url.authority().to_owned(), url.path().to_owned()),
        };
        let open = || Ok::<_, Error>(self.open(process.0.clone()));
        let channel = self.open.get_or_insert_with(&process, open)?;
        Ok(create_worker_client(BoxCloneSyncChannel::new(channel)))
    }
}
