//! A cluster's worker, and how it binds the coordinator's queries. They have been authorized there.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use async_trait::async_trait;
use nerite_binder::{Binder, ExternalTable, Place, References, Source};
use nerite_catalog::Snapshot;
use nerite_cluster::{Link, Node, Worker, WorkerParts};
use nerite_optimizer::Optimized;
use nerite_python::StatementCalls;
use nerite_syntax::ast::{Argument, Statement, TableFunction};
use nerite_types::{Error, ErrorKind, Result};

use crate::brief::{Brief, LanceVersion, table_key};
use crate::resources::Resources;
use crate::statement::{Resolved, source_of};
use crate::surroundings::Surroundings;

pub struct WorkerNode {
    pub worker: Arc<Worker>,
    pub(crate) resources: Arc<Resources>,
}

impl WorkerNode {
    /// `addresses` are where a coordinator may be. Blocks.
    pub fn open(
        node: Arc<Node>,
        link: Link,
        addresses: Vec<String>,
        memory_limit_bytes: Option<u64>,
    ) -> Result<Arc<Self>> {
        let resources =
            Arc::new(Resources::open(&node.store, None, &node.folder, memory_limit_bytes)?);
        let parts = WorkerParts {
            planner: resources.planner.clone(),
            python: Arc::clone(&resources.python),
            builds: resources.builds.clone(),
            threads: resources.threads.clone(),
            binder: Arc::clone(&resources) as _,
        };
        Ok(Arc::new(Self { worker: Worker::new(node, link, addresses, parts), resources }))
    }
}

#[async_trait]
impl nerite_cluster::Binder for Resources {
    async fn bind(
        &self,
        brief: serde_json::Value,
        snapshot: Arc<Snapshot>,
        python: &StatementCalls,
        is_cancelled: &Arc<AtomicBool>,
    ) -> Result<Optimized> {
        let brief: Brief = serde_json::from_value(brief).map_err(Error::internal)?;
        let (statement, variables) = (brief.statement.parse()?, &brief.variables);
        let place =
            Place { internal_database: brief.internal_database, external: brief.external_place };
        let references = References::of(&statement, &snapshot, &place);
        let mut resolved = Resolved::default();
        for call in references.table_functions {
            resolved.table_functions.insert(call.clone(), numbers(call));
        }
        for table in references.external_tables.into_keys() {
            let source = self.open_lance(&snapshot, &table, &brief.lance_versions).await;
            resolved.tables.insert(table, source);
        }
        let query = match statement {
            Statement::Query(mut query) => {
                query.limit = query.limit.or(variables.select_limit());
                query
            }
            Statement::Explain { query, .. } => query,
            _ => return Err(Error::internal("a worker was sent more than a query")),
        };
        let user_variables = brief.user_variables.into_iter();
        let user_variables = user_variables.map(|(name, value)| Ok((name, value.to_typed()?)));
        let surroundings = Surroundings {
            scans: &self.scans,
            python,
            snapshot: &snapshot,
            variables,
            user_variables: &user_variables.collect::<Result<_>>()?,
            resolved: &resolved,
            first_run: None,
        };
        let context = brief.circumstances.into_context(variables, &place, is_cancelled)?;
        tokio::task::block_in_place(|| {
            let bound =
                Binder::new(&snapshot, &place, &context, &surroundings).bind_query(&query)?;
            Ok(self.planner.optimize(bound.plan, variables.optimizations()?, is_cancelled)?)
        })
    }
}

impl Resources {
    /// The very version that the coordinator opened.
    async fn open_lance(
        &self,
        snapshot: &Snapshot,
        table: &ExternalTable,
        versions: &HashMap<String, LanceVersion>,
    ) -> Result<Source> {
        let name = &table.name;
        let version = versions.get(&table_key(table));
        let version = version.ok_or_else(|| Error::internal("a Lance table has no version"))?;
        let catalog = self.lance().catalog(snapshot.external_catalog(&name.catalog)?)?;
        let open = async || {
            let opened = catalog.open(&name.database, &name.name, &version.to_spec()).await?;
            match LanceVersion::of(&opened) == *version {
                true => Ok(source_of(&opened)),
                false => Err(Error::new(ErrorKind::Cluster, format!("it sees another {name}"))),
            }
        };
        // No DROP, CREATE or REFRESH reaches a worker's caches.
        match open().await {
            Ok(source) => Ok(source),
            Err(_) => {
                catalog.refresh();
                open().await
            }
        }
    }
}

fn numbers(call: TableFunction) -> Result<Source> {
    let texts = call.arguments.into_iter().filter_map(|(key, value)| match value {
        Argument::Text(text) => Some((key, text)),
        Argument::UserVariable(_) => None,
    });
    let (columns, provider) = nerite_functions::numbers(&texts.collect::<Vec<_>>())?;
    Ok(Source { columns, provider })
}
