//! The operator that stands for a whole stage, and its serialised form.

use std::fmt;
use std::sync::{Arc, Weak};

use arrow::datatypes::{Schema, SchemaRef};
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::EquivalenceProperties;
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties, execute_stream,
};
use datafusion_proto::physical_plan::PhysicalExtensionCodec;
use datafusion_proto::protobuf;
use futures::{StreamExt, TryFutureExt, TryStreamExt};
use nerite_optimizer::{RowSource, fitted};
use nerite_types::Error;
use prost::Message;
use serde::{Deserialize, Serialize};

use super::{Host, StageName};
use crate::cluster_error;

type Plan = Arc<dyn ExecutionPlan>;

#[derive(Debug, Clone)]
pub(super) struct StageExec {
    name: StageName,
    pub(super) is_spread: bool,
    /// Each with the number of the stage that it reads.
    inputs: Vec<(usize, Plan)>,
    /// `None` where it is only planned.
    host: Option<Weak<dyn Host>>,
    properties: Arc<PlanProperties>,
}

impl StageExec {
    pub(super) fn new(
        name: StageName,
        is_spread: bool,
        schema: SchemaRef,
        inputs: Vec<(usize, Plan)>,
    ) -> Self {
        let properties = Arc::new(PlanProperties::new(
            EquivalenceProperties::new(schema),
            Partitioning::UnknownPartitioning(1),
            EmissionType::Incremental,
            Boundedness::Bounded,
        ));
        Self { name, is_spread, inputs, host: None, properties }
    }
}

impl DisplayAs for StageExec {
    fn fmt_as(&self, _: DisplayFormatType, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}: {}", self.name(), self.name.number)
    }
}

impl ExecutionPlan for StageExec {
    fn name(&self) -> &str {
        Self::static_name()
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Plan> {
        self.inputs.iter().map(|(_, input)| input).collect()
    }

    fn with_new_children(self: Arc<Self>, children: Vec<Plan>) -> Result<Plan> {
        let inputs = self.inputs.iter().map(|(stage, _)| *stage).zip(children).collect();
        Ok(Arc::new(Self { inputs, ..Self::clone(&self) }))
    }

    fn execute(&self, _: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let host = self.host.as_ref().and_then(Weak::upgrade);
        let host = host.ok_or_else(|| cluster_error("the node is stopping"))?;
        let inputs = (self.inputs.iter().cloned())
            .map(|(stage, input)| (stage, over_network(input, Arc::clone(&context))));
        let (name, inputs, schema) = (self.name, inputs.collect(), self.schema());
        let started = async move { host.start(name, inputs).await }.map_err(DataFusionError::from);
        let rows = started.try_flatten_stream().map(move |batch| fitted(&batch?, &schema));
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), rows)))
    }
}

/// A task tells the coordinator of its own failure, so any that arrives this way is the network's.
pub(super) fn over_network(input: Plan, context: Arc<TaskContext>) -> RowSource {
    let broken = |cause: DataFusionError| {
        DataFusionError::from(cluster_error(format!("rows did not arrive from a node: {cause}")))
    };
    Box::new(move || {
        let rows = execute_stream(input, context).map_err(broken)?;
        Ok(Box::pin(RecordBatchStreamAdapter::new(rows.schema(), rows.map_err(broken))))
    })
}

#[derive(Debug)]
pub(super) struct StageCodec(pub(super) Weak<dyn Host>);

#[derive(Serialize, Deserialize)]
struct Encoded {
    name: StageName,
    is_spread: bool,
    inputs: Vec<usize>,
    schema: Vec<u8>,
}

impl PhysicalExtensionCodec for StageCodec {
    fn try_decode(&self, bytes: &[u8], children: &[Plan], _: &TaskContext) -> Result<Plan> {
        let Encoded { name, is_spread, inputs, schema } =
            serde_json::from_slice(bytes).map_err(Error::internal)?;
        let schema = protobuf::Schema::decode(&schema[..]).map_err(Error::internal)?;
        let schema = Arc::new(Schema::try_from(&schema)?);
        let inputs = inputs.into_iter().zip(children.iter().cloned()).collect();
        let host = Some(Weak::clone(&self.0));
        Ok(Arc::new(StageExec { host, ..StageExec::new(name, is_spread, schema, inputs) }))
    }

    fn try_encode(&self, node: Plan, bytes: &mut Vec<u8>) -> Result<()> {
        let stage = node.downcast_ref::<StageExec>();
        let stage = stage.ok_or_else(|| Error::internal("an operator is outside its stage"))?;
        let encoded = Encoded {
            name: stage.name,
            is_spread: stage.is_spread,
            inputs: stage.inputs.iter().map(|(number, _)| *number).collect(),
            schema: protobuf::Schema::try_from(stage.schema().as_ref())?.encode_to_vec(),
        };
        Ok(serde_json::to_writer(bytes, &encoded).map_err(Error::internal)?)
    }
}
