//! Where a dataset or a warehouse is, and the options that reach it.

use std::collections::{BTreeMap, HashMap};
use std::fmt::{self, Display};
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use lance::Dataset;
use lance::dataset::builder::DatasetBuilder;
use lance::session::Session;
use lance_io::object_store::{ObjectStore, ObjectStoreParams, StorageOptionsAccessor};
use nerite_types::{Error, Result};
use serde::{Deserialize, Serialize};
use url::Url;

use super::stores;
use crate::error::{self, is_secret_property};

#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Location {
    /// An absolute path or `s3://bucket/key`, with no slash at the end.
    pub uri: String,
    pub storage_options: BTreeMap<String, String>,
}

impl Location {
    /// `subject` names the text in errors, which never repeat it: it may hold a password.
    pub(crate) fn parse(subject: &str, text: &str) -> Result<Self> {
        let invalid = || {
            Error::invalid(format!(
                "{subject} must be an absolute path, file:///path or s3://bucket/path, without '..'"
            ))
        };
        let uri = if text.starts_with('/') {
            normal_path(Path::new(text))
        } else {
            let url = Url::parse(text).map_err(|_| invalid())?;
            match url.scheme() {
                "file" => url.to_file_path().ok().and_then(|path| normal_path(&path)),
                "s3" => url.host_str().map(|_| url.as_str().trim_end_matches('/').to_owned()),
                _ if url.cannot_be_a_base() => None,
                scheme => {
                    let refusal = Error::unsupported(format_args!("{scheme}:// as {subject}"));
                    return Err(refusal.with_hint("use a local path or s3://"));
                }
            }
        };
        Ok(Self { uri: uri.ok_or_else(invalid)?, storage_options: BTreeMap::new() })
    }

    pub(crate) fn local_path(&self) -> Option<&Path> {
        self.uri.starts_with('/').then(|| Path::new(&self.uri))
    }

    /// `None` unless `relative` leads to something strictly inside this location.
    pub(crate) fn join(&self, relative: &str) -> Option<Self> {
        let parts: Vec<&str> = relative.split('/').filter(|part| !part.is_empty()).collect();
        if parts.is_empty() || parts.iter().any(|part| matches!(*part, "." | "..")) {
            return None;
        }
        let uri = match self.local_path() {
            Some(path) => path.join(parts.join("/")).to_str()?.to_owned(),
            None => {
                let mut url = Url::parse(&self.uri).ok()?;
                url.path_segments_mut().ok()?.pop_if_empty().extend(parts);
                url.into()
            }
        };
        Some(Self { uri, storage_options: self.storage_options.clone() })
    }

    pub(crate) fn error(&self, subject: impl Display, error: lance::Error) -> Error {
        error::convert(subject, &error, &self.secrets())
    }

    fn secrets(&self) -> Vec<String> {
        let options = self.storage_options.iter().filter(|(name, _)| is_secret_property(name));
        options.map(|(_, value)| value.clone()).chain(private_parts(&self.uri)).collect()
    }

    /// Opens a version of the main branch, or its latest, with caches of its own.
    pub(crate) async fn open(&self, version: Option<u64>) -> lance::Result<Dataset> {
        let mut builder = self.builder(stores::private_session());
        if let Some(version) = version {
            builder = builder.with_version(version);
        }
        Box::pin(builder.load()).await
    }

    pub(crate) fn builder(&self, session: Arc<Session>) -> DatasetBuilder {
        let builder = DatasetBuilder::from_uri(&self.uri);
        builder.with_store_params(self.store_params()).with_session(session)
    }

    pub(crate) async fn store(
        &self,
    ) -> lance::Result<(Arc<ObjectStore>, object_store::path::Path)> {
        ObjectStore::from_uri_and_params(stores::registry(), &self.uri, &self.store_params()).await
    }

    pub(crate) fn store_params(&self) -> ObjectStoreParams {
        let accessor = StorageOptionsAccessor::with_static_options(self.options());
        ObjectStoreParams { storage_options_accessor: Some(accessor.into()), ..Default::default() }
    }

    pub(crate) fn options(&self) -> HashMap<String, String> {
        self.storage_options.clone().into_iter().collect()
    }
}

impl fmt::Debug for Location {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let uri = error::redact(&self.uri, &private_parts(&self.uri));
        out.debug_struct("Location").field("uri", &uri).finish_non_exhaustive()
    }
}

/// The user name, password, query and fragment of a URI: the places where it can hold credentials.
pub(crate) fn private_parts(uri: &str) -> Vec<String> {
    let Ok(url) = Url::parse(uri) else {
        return Vec::new();
    };
    let user = Some(url.username()).filter(|user| !user.is_empty());
    let parts = [user, url.password(), url.query(), url.fragment()];
    parts.into_iter().flatten().map(str::to_owned).collect()
}

fn normal_path(path: &Path) -> Option<String> {
    let parts = path.components().map(|part| (part != Component::ParentDir).then_some(part));
    parts.collect::<Option<PathBuf>>()?.into_os_string().into_string().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Location {
        Location::parse("the warehouse", text).unwrap()
    }

    #[test]
    fn each_place_has_one_spelling() {
        for text in ["/srv/my lake", "/srv//my lake/./", "file:///srv/my%20lake/"] {
            assert_eq!(parse(text).uri, "/srv/my lake");
        }
        assert_eq!(parse("s3://bucket/").uri, "s3://bucket");
    }

    #[test]
    fn a_joined_name_stays_inside_and_stays_a_name() {
        assert_eq!(parse("s3://b/w").join("a?b#c%d").unwrap().uri, "s3://b/w/a%3Fb%23c%25d");
        assert_eq!(parse("/w").join("/etc").unwrap().uri, "/w/etc");
        for outside in ["", "/", ".", "../t", "t/../.."] {
            assert_eq!(parse("/w").join(outside), None, "{outside}");
        }
    }

    #[test]
    fn debug_output_holds_no_credentials() {
        let mut location = parse("s3://ann:hunter2@b/w?signature=s1gned");
        location.storage_options.insert("aws_secret_access_key".into(), "s3cret".into());
        assert_eq!(format!("{location:?}"), r#"Location { uri: "s3://***:***@b/w?***", .. }"#);
    }
}
