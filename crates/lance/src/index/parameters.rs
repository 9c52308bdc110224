//! Turns an index's checked properties into Lance's parameters.

use lance::index::vector::VectorIndexParams;
use lance_index::scalar::inverted::InvertedIndexParams;
use lance_index::scalar::{BuiltinIndexType, ScalarIndexParams};
use lance_index::vector::hnsw::builder::HnswBuildParams;
use lance_index::vector::ivf::IvfBuildParams;
use lance_index::vector::pq::PQBuildParams;
use lance_index::vector::sq::builder::SQBuildParams;
use lance_index::{IndexParams, IndexType};
use lance_linalg::distance::DistanceType;
use serde_json::Value;

use super::kind::{IndexKind, Quantizer};
use super::properties::{CONNECTIONS_DEFAULT, CONSTRUCTION_EF_DEFAULT, Properties, number};

/// Rounds of k-means, as in Faiss. Lance's 50 give no better recall in the benchmark.
const TRAINING_ROUNDS: usize = 25;

pub(super) fn of(
    kind: IndexKind,
    properties: &Properties,
) -> lance::Result<(IndexType, Box<dyn IndexParams>)> {
    let scalar = |builtin| Box::new(ScalarIndexParams::for_builtin(builtin));
    Ok(match kind {
        IndexKind::Ivf { has_graph, quantizer } => {
            (IndexType::Vector, Box::new(vector(has_graph, quantizer, properties)?))
        }
        IndexKind::BTree => (IndexType::BTree, scalar(BuiltinIndexType::BTree)),
        IndexKind::Bitmap => (IndexType::Bitmap, scalar(BuiltinIndexType::Bitmap)),
        IndexKind::LabelList => (IndexType::LabelList, scalar(BuiltinIndexType::LabelList)),
        IndexKind::NGram => (IndexType::NGram, scalar(BuiltinIndexType::NGram)),
        IndexKind::Inverted => (IndexType::Inverted, Box::new(inverted(properties)?)),
    })
}

/// Our keys are Lance's own.
fn inverted(properties: &Properties) -> lance::Result<InvertedIndexParams> {
    let fields = properties.iter().map(|(key, text)| {
        let value = match text.split_at_checked(1) {
            Some((first, rest)) if key == "language" => (first.to_uppercase() + rest).into(),
            _ => text.parse().unwrap_or_else(|_| Value::from(text.as_str())),
        };
        (key.clone(), value)
    });
    Ok(serde_json::from_value(Value::Object(fields.collect()))?)
}

fn vector(
    has_graph: bool,
    quantizer: Quantizer,
    properties: &Properties,
) -> lance::Result<VectorIndexParams> {
    let size = |key| number(properties, key).map(|number| number as usize);
    let metric = DistanceType::try_from(properties.get("metric").map_or("l2", String::as_str))?;
    let ivf = IvfBuildParams {
        num_partitions: size("num_partitions"),
        target_partition_size: size("target_partition_size"),
        max_iters: TRAINING_ROUNDS,
        ..IvfBuildParams::default()
    };
    let mut graph = HnswBuildParams::default()
        .num_edges(size("max_connections").unwrap_or(CONNECTIONS_DEFAULT as usize))
        .ef_construction(size("construction_ef").unwrap_or(CONSTRUCTION_EF_DEFAULT as usize));
    graph.max_level = size("max_level").map_or(graph.max_level, |level| level as u16);
    let mut product = PQBuildParams { max_iters: TRAINING_ROUNDS, ..PQBuildParams::default() };
    product.num_sub_vectors = size("num_sub_vectors").unwrap_or(product.num_sub_vectors);
    let scalar = SQBuildParams::default();
    Ok(match (has_graph, quantizer) {
        (false, Quantizer::Flat) => VectorIndexParams::with_ivf_flat_params(metric, ivf),
        (false, Quantizer::Scalar) => VectorIndexParams::with_ivf_sq_params(metric, ivf, scalar),
        (false, Quantizer::Product) => VectorIndexParams::with_ivf_pq_params(metric, ivf, product),
        (true, Quantizer::Flat) => VectorIndexParams::ivf_hnsw(metric, ivf, graph),
        (true, Quantizer::Scalar) => {
            VectorIndexParams::with_ivf_hnsw_sq_params(metric, ivf, graph, scalar)
        }
        (true, Quantizer::Product) => {
            VectorIndexParams::with_ivf_hnsw_pq_params(metric, ivf, graph, product)
        }
    })
}
