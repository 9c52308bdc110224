//! A database's files under a prefix of an S3 bucket.
//!
//! The client retries what is throttled, and follows a listing's pages. What is left for us is that
//! a write may have landed although it seemed to fail.

use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};
use nerite_catalog::{MARKER_FILE, Store};
use nerite_types::{Error, ErrorKind, Result};
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey};
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt, PutMode, RetryConfig};
use tokio::runtime::Runtime;
use tokio::sync::mpsc;

use crate::s3::split_location;

const RETRY_TIME_MAX: Duration = Duration::from_secs(20);
/// One request carries a whole segment.
const REQUEST_TIMEOUT: &str = "600s";
const WRITES_MAX: usize = 3;
const WAITING_DELETES_MAX: usize = 1 << 18;
const DELETES_AT_ONCE: usize = 16;
/// One of these must be set. Otherwise the client would ask the cloud's metadata address unbidden.
const CREDENTIAL_VARIABLES: [&str; 5] = [
    "AWS_ACCESS_KEY_ID",
    "AWS_WEB_IDENTITY_TOKEN_FILE",
    "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
    "AWS_CONTAINER_CREDENTIALS_FULL_URI",
    "AWS_METADATA_ENDPOINT",
];

#[derive(Debug)]
pub struct BucketStore {
    bucket: Arc<dyn ObjectStore>,
    prefix: Path,
    location: String,
    discarded: mpsc::Sender<Path>,
    /// Of its own, since a caller may block any other. `None` only while it is dropped.
    threads: Option<Runtime>,
}

impl BucketStore {
    /// The endpoint, the region and the credentials come from the usual `AWS_*` variables. Blocks.
    pub fn open(location: &str) -> Result<Self> {
        let (bucket, prefix) = split_location(location)?;
        Self::connect(bucket, prefix).and_then(|store| store.check().map(|()| store)).map_err(
            |cause| Error::new(ErrorKind::Storage, format!("cannot use {location}: {cause}")),
        )
    }

    fn connect(bucket_name: &str, prefix: &str) -> io::Result<Self> {
        let is_set = |name: &&str| std::env::var_os(name).is_some_and(|value| !value.is_empty());
        if !CREDENTIAL_VARIABLES.iter().any(is_set) {
            return Err(io::Error::other(
                "there are no credentials; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY",
            ));
        }
        let client = AmazonS3ConfigKey::Client;
        let bucket = AmazonS3Builder::from_env()
            .with_bucket_name(bucket_name)
            .with_config(client(object_store::ClientConfigKey::AllowHttp), "true")
            .with_config(client(object_store::ClientConfigKey::Timeout), REQUEST_TIMEOUT)
            .with_disable_bulk_delete(true)
            .with_retry(RetryConfig { retry_timeout: RETRY_TIME_MAX, ..RetryConfig::default() });
        let bucket: Arc<dyn ObjectStore> = Arc::new(bucket.build().map_err(io_error)?);
        let mut threads = tokio::runtime::Builder::new_multi_thread();
        let threads = threads.thread_name("nerite-s3").enable_all().build()?;
        let (discarded, waiting) = mpsc::channel(WAITING_DELETES_MAX);
        threads.spawn(delete_all(Arc::clone(&bucket), waiting));
        let prefix = Path::parse(prefix).map_err(io::Error::other)?;
        let location = format!("s3://{bucket_name}/{prefix}").trim_end_matches('/').to_owned();
        Ok(Self { bucket, prefix, location, discarded, threads: Some(threads) })
    }

    /// Refuses a prefix that holds other files, and a store that would let two coordinators write.
    fn check(&self) -> io::Result<()> {
        let prefix = self.prefix.clone();
        let first =
            self.call(|bucket| async move { bucket.list(Some(&prefix)).try_next().await })?;
        if first.is_some()
            && self.read(MARKER_FILE).is_err_and(|it| it.kind() == io::ErrorKind::NotFound)
        {
            return Err(io::Error::other(format!(
                "it is not empty, and has no {MARKER_FILE} to mark it as Nerite's; name a new prefix"
            )));
        }
        let put = || self.put(MARKER_FILE, Bytes::from_static(b"nerite\n"));
        match put().and_then(|()| put()) {
            Err(cause) if cause.kind() == io::ErrorKind::AlreadyExists => Ok(()),
            Err(cause) => Err(io::Error::other(format!("a conditional write failed: {cause}"))),
            Ok(()) => Err(io::Error::other(
                "the store ignores conditional writes (If-None-Match), without which a takeover \
                 could lose data; use a store that has them",
            )),
        }
    }

    fn put(&self, name: &str, content: Bytes) -> io::Result<()> {
        let path = self.path(name);
        self.call(|bucket| async move {
            bucket.put_opts(&path, content.into(), PutMode::Create.into()).await.map(drop)
        })
    }

    fn path(&self, name: &str) -> Path {
        self.prefix.parts().chain(Path::from(name).parts()).collect()
    }

    fn call<T, Call>(&self, start: impl FnOnce(Arc<dyn ObjectStore>) -> Call) -> io::Result<T>
    where
        T: Send + 'static,
        Call: Future<Output = object_store::Result<T>> + Send + 'static,
    {
        let (call, (reply, outcome)) =
            (start(Arc::clone(&self.bucket)), std::sync::mpsc::channel());
        if let Some(threads) = &self.threads {
            threads.spawn(async move { drop(reply.send(call.await)) });
        }
        outcome.recv().map_err(io::Error::other)?.map_err(io_error)
    }
}

impl Store for BucketStore {
    /// A file with this very content counts as ours. What fences a writer, a takeover or a lease,
    /// names it, so no other writer gives that the same bytes.
    fn create(&self, name: &str, content: &[u8]) -> io::Result<()> {
        let content = Bytes::copy_from_slice(content);
        let mut failure = io::Error::other("it was not tried");
        for _ in 0..WRITES_MAX {
            let Err(cause) = self.put(name, content.clone()) else { return Ok(()) };
            match self.read(name) {
                Ok(found) if found == content => return Ok(()),
                Ok(_) => return Err(io::ErrorKind::AlreadyExists.into()),
                // It has gone again, or another write of it is under way.
                Err(absent) if absent.kind() == io::ErrorKind::NotFound => {
                    failure = io::Error::other(cause);
                }
                Err(_) => return Err(io::Error::other(cause)),
            }
        }
        Err(failure)
    }

    fn read(&self, name: &str) -> io::Result<Bytes> {
        let path = self.path(name);
        self.call(|bucket| async move { bucket.get(&path).await?.bytes().await })
    }

    fn read_range(&self, name: &str, range: Range<u64>) -> io::Result<Bytes> {
        let (path, length) = (self.path(name), range.end.saturating_sub(range.start));
        if length == 0 {
            return Ok(Bytes::new());
        }
        let bytes = self.call(|bucket| async move { bucket.get_range(&path, range).await })?;
        (bytes.len() as u64 == length).then_some(bytes).ok_or(io::ErrorKind::UnexpectedEof.into())
    }

    fn list(&self, folder: &str) -> io::Result<Vec<String>> {
        let path = self.path(folder);
        let listed =
            self.call(|bucket| async move { bucket.list_with_delimiter(Some(&path)).await });
        let objects = listed?.objects;
        let names = objects.iter().filter_map(|object| object.location.filename());
        Ok(names.map(|name| format!("{folder}/{name}")).collect())
    }

    fn delete(&self, name: &str) -> io::Result<()> {
        let path = self.path(name);
        match self.call(|bucket| async move { bucket.delete(&path).await }) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(()),
            outcome => outcome,
        }
    }

    fn discard(&self, name: &str) {
        if self.discarded.try_send(self.path(name)).is_err() {
            tracing::warn!("{} stays until the next start-up", self.locate(name));
        }
    }

    fn sync(&self, _: &str) -> io::Result<()> {
        Ok(())
    }

    fn locate(&self, name: &str) -> String {
        format!("{}/{name}", self.location)
    }

    fn is_shared(&self) -> bool {
        true
    }
}

impl Drop for BucketStore {
    fn drop(&mut self) {
        // The last owner may be a task, where waiting would panic.
        if let Some(threads) = self.threads.take() {
            threads.shutdown_background();
        }
    }
}

async fn delete_all(bucket: Arc<dyn ObjectStore>, mut waiting: mpsc::Receiver<Path>) {
    let bucket = &bucket;
    let paths = futures::stream::poll_fn(|task| waiting.poll_recv(task));
    let delete = |path: Path| async move {
        if let Err(cause) = bucket.delete(&path).await {
            tracing::warn!("cannot delete {path}: {cause}");
        }
    };
    paths.for_each_concurrent(DELETES_AT_ONCE, delete).await;
}

fn io_error(cause: object_store::Error) -> io::Error {
    let kind = match cause {
        object_store::Error::NotFound { .. } => io::ErrorKind::NotFound,
        object_store::Error::AlreadyExists { .. } => io::ErrorKind::AlreadyExists,
        _ => io::ErrorKind::Other,
    };
    io::Error::new(kind, cause)
}
