//! Ties a statement's stages together with the library's network operators.
//!
//! Each exchange in a plan that the coordinator runs is a query of its own to the library, made of
//! the stages below it. They start only if that exchange is read.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::execution::TaskContext;
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::{ExecutionPlan, Partitioning};
use datafusion_distributed::{
    BroadcastExec, DistributedExec, DistributedExt, NetworkBoundary, NetworkBroadcastExec,
    NetworkCoalesceExec, NetworkShuffleExec, RouteTasksEvent, RouteTasksEventResponse,
    Stage as LibraryStage,
};
use nerite_optimizer::{Delivery, RowSource, Stage};
use nerite_types::Error;
use uuid::Uuid;

use super::channels::{coordinator_url, url_of};
use super::exec::over_network;
use super::{StageExec, StageName, Tasks};
use crate::Team;

type Plan = Arc<dyn ExecutionPlan>;

pub(crate) struct Network<'a> {
    /// Of any one of the stages.
    name: StageName,
    stages: &'a [Stage],
    /// What each stage gives.
    schemas: Vec<SchemaRef>,
    worker_count: usize,
    context: Arc<TaskContext>,
}

impl<'a> Network<'a> {
    pub(crate) fn new(
        tasks: &Tasks,
        team: &Team,
        name: StageName,
        stages: &'a [Stage],
        schemas: Vec<SchemaRef>,
    ) -> Result<Self> {
        let workers = team.0.iter().map(url_of).collect::<Result<Vec<_>, _>>()?;
        let coordinator = vec![coordinator_url()?];
        let route = move |event: RouteTasksEvent| {
            let urls = if is_spread(event.plan) { &workers } else { &coordinator };
            Some(Ok(RouteTasksEventResponse::new(urls.clone())))
        };
        let mut config = tasks.config();
        config.set_distributed_route_tasks_handler(route);
        let context = Arc::new(tasks.context(config));
        Ok(Self { name, stages, schemas, worker_count: team.size(), context })
    }

    /// The rows of a spread stage, for the coordinator.
    pub(crate) fn gather(&self, number: usize) -> Result<RowSource> {
        let rows = CoalescePartitionsExec::new(self.boundary(number, 1, Uuid::new_v4())?);
        Ok(over_network(Arc::new(DistributedExec::new(Arc::new(rows))), Arc::clone(&self.context)))
    }

    /// What brings a stage's rows to each of `readers` tasks.
    fn boundary(&self, number: usize, readers: usize, query: Uuid) -> Result<Plan> {
        let (stage, schema) = (&self.stages[number], &self.schemas[number]);
        let tasks = if stage.is_spread { self.worker_count } else { 1 };
        let inputs = stage.inputs.iter().filter(|_| stage.is_spread);
        let inputs = inputs.map(|input| Ok((*input, self.boundary(*input, tasks, query)?)));
        let (name, inputs) = (StageName { number, ..self.name }, inputs.collect::<Result<_>>()?);
        let rows = Arc::new(StageExec::new(name, stage.is_spread, Arc::clone(schema), inputs));
        let boundary: Box<dyn NetworkBoundary> = match &stage.delivery {
            Delivery::Gather => Box::new(NetworkCoalesceExec::try_new(rows, tasks, readers)?),
            Delivery::Broadcast => {
                let copies = Arc::new(BroadcastExec::new(rows, 1));
                Box::new(NetworkBroadcastExec::try_new(copies, tasks)?)
            }
            Delivery::Shuffle(keys) => {
                let key = |at: &usize| Arc::new(Column::new(schema.field(*at).name(), *at)) as _;
                let keys: Vec<PhysicalExprRef> = keys.iter().map(key).collect();
                let dealt = RepartitionExec::try_new(rows, Partitioning::Hash(keys, 1))?;
                Box::new(NetworkShuffleExec::try_new(Arc::new(dealt), tasks)?)
            }
        };
        // The library's planner would do this, but would also keep one worker's stage to itself.
        let LibraryStage::Local(mut named) = boundary.input_stage().clone() else {
            return Err(Error::internal("a stage was sent before it was planned").into());
        };
        (named.query_id, named.num) = (query, number);
        Ok(boundary.with_input_stage(LibraryStage::Local(named))?)
    }
}

fn is_spread(head: &Plan) -> bool {
    let mut is_spread = false;
    // The visitor returns no error.
    let _ = head.apply(|node| {
        let Some(stage) = node.downcast_ref::<StageExec>() else {
            return Ok(TreeNodeRecursion::Continue);
        };
        is_spread = stage.is_spread;
        Ok(TreeNodeRecursion::Stop)
    });
    is_spread
}
