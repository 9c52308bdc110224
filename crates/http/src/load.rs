//! The routes of Stream Load.

use hyper::StatusCode;
use hyper::body::Incoming;
use hyper::header::LOCATION;
use nerite_engine::{LoadName, LoadReport, LoadRequest, LoadState};
use nerite_types::{Error, Result};
use serde_json::Value;

use crate::call::{Call, stream};
use crate::reply::{self, Reply, status_of};

/// The headers that mean something to Doris. The engine refuses those that it cannot honour, and any
/// other header is HTTP's or a proxy's.
#[rustfmt::skip]
const OPTIONS: &[&str] = &[
    "cloud_cluster", "column_separator", "columns", "comment", "compress_type", "compute_group", "delete",
    "empty_field_as_null", "enable_profile", "enclose", "escape", "exec_mem_limit", "format",
    "function_column.sequence_col", "fuzzy_parse", "group_commit", "hidden_columns", "json_root", "jsonpaths",
    "label", "line_delimiter", "load_stream_per_node", "load_to_single_tablet", "max_filter_ratio",
    "memtable_on_sink_node", "merge_type", "negative", "num_as_string", "partial_columns",
    "partial_update_new_key_behavior", "partitions", "read_json_by_line", "send_batch_parallelism", "skip_lines",
    "strict_mode", "strip_outer_array", "temporary_partitions", "time_zone", "timeout", "timezone",
    "trim_double_quotes", "two_phase_commit", "unique_key_update_mode", "where",
];

/// Marks the address that a redirect leads to.
const REDIRECTED: &str = "redirected";

pub(crate) async fn stream_load(
    call: &Call<'_>,
    database: &str,
    table: &str,
    body: Incoming,
) -> Reply {
    if call.link.site.redirects_loads && call.parameter(REDIRECTED).is_none() {
        let mut reply = reply::text(StatusCode::TEMPORARY_REDIRECT, String::new());
        let location = call.url(&format!("{}?{REDIRECTED}=true", call.head.uri.path()));
        reply.headers_mut().extend(location.try_into().map(|value| (LOCATION, value)));
        return reply;
    }
    let loading = async {
        let request = LoadRequest {
            database: database.to_owned(),
            table: table.to_owned(),
            options: options_of(call)?,
            error_log_url: call.url("/api/_load_error_log?file="),
        };
        call.log_in()?.stream_load(request, stream(body)).await
    };
    load_reply(loading.await)
}

pub(crate) async fn http_stream(call: &Call<'_>, body: Incoming) -> Reply {
    let loading = async {
        let mut session = call.log_in()?;
        if let Some((name, _)) = options_of(call)?.iter().find(|(name, _)| name != "group_commit") {
            return Err(Error::unsupported(format_args!("the header {name} on this route"))
                .with_hint("say it in the statement, or use _stream_load"));
        }
        let sql = call.header("sql")?.ok_or_else(|| Error::invalid("the header sql is missing"))?;
        session.insert_from_stream(sql, stream(body)).await
    };
    load_reply(loading.await)
}

pub(crate) async fn second_phase(call: &Call<'_>, database: &str) -> Reply {
    let ending = async {
        let mut session = call.log_in()?;
        let operation = call.header("txn_operation")?.unwrap_or_default().to_ascii_lowercase();
        if !["commit", "abort"].contains(&operation.as_str()) {
            return Err(Error::invalid("the header txn_operation must be commit or abort"));
        }
        let name = match (call.header("txn_id")?.map(str::parse), call.header("label")?) {
            (Some(Ok(id)), _) => LoadName::Id(id),
            (None, Some(label)) => LoadName::Label(label.to_owned()),
            _ => {
                return Err(Error::invalid(
                    "name the load by the header txn_id, which is a number, or by label",
                ));
            }
        };
        let id = session.end_load(database.to_owned(), name, operation == "commit").await?;
        Ok(format!("transaction [{id}] {operation} successfully."))
    };
    match ending.await {
        Ok(message) => {
            reply::object(StatusCode::OK, &[("status", "Success".into()), ("msg", message.into())])
        }
        Err(error) => reply::object(
            status_of(&error),
            &[("status", "Fail".into()), ("msg", error.message().into())],
        ),
    }
}

pub(crate) fn state(call: &Call, database: &str) -> Result<Value> {
    let label =
        call.parameter("label").ok_or_else(|| Error::invalid("the parameter label is missing"))?;
    Ok(Value::from(match call.log_in()?.load_state(database, label)? {
        None => "UNKNOWN",
        Some(LoadState::Running) => "PREPARE",
        Some(LoadState::Prepared) => "PRECOMMITTED",
        Some(LoadState::Visible) => "VISIBLE",
        Some(LoadState::Aborted) => "ABORTED",
    }))
}

/// It needs no login, as in Doris: its id cannot be guessed.
pub(crate) fn error_log(call: &Call) -> Reply {
    match call.engine.load_error_log(&call.parameter("file").unwrap_or_default()) {
        Ok(log) => reply::text(StatusCode::OK, log.to_string()),
        Err(error) => reply::text(StatusCode::NOT_FOUND, format!("{error}\n")),
    }
}

/// As in Doris, an empty header is as if it were not sent.
fn options_of(call: &Call) -> Result<Vec<(String, String)>> {
    let mut options = Vec::new();
    for name in OPTIONS {
        options.extend(
            call.header(name)?
                .filter(|text| !text.is_empty())
                .map(|text| (name.to_string(), text.to_owned())),
        );
    }
    Ok(options)
}

fn load_reply(outcome: Result<LoadReport>) -> Reply {
    let LoadReport { record, is_two_phase, existing } = match outcome {
        Ok(report) => report,
        Err(error) => {
            return reply::object(
                status_of(&error),
                &[("Status", "Fail".into()), ("Message", error.message().into())],
            );
        }
    };
    let status = match existing {
        Some(_) => "Label Already Exists",
        None if record.has_succeeded => "Success",
        None => "Fail",
    };
    let existing = existing.map(|state| match state {
        LoadState::Visible => "FINISHED",
        LoadState::Prepared => "PRECOMMITTED",
        LoadState::Running | LoadState::Aborted => "RUNNING",
    });
    let milliseconds = (record.finished_at - record.started_at).max(0) / 1000;
    let mut entries = vec![
        ("TxnId", if existing.is_some() { -1 } else { record.id }.into()),
        ("Label", record.label.as_str().into()),
        ("Comment", record.comment.as_str().into()),
        ("TwoPhaseCommit", is_two_phase.to_string().into()),
        ("Status", status.into()),
    ];
    entries.extend(existing.map(|state| ("ExistingJobStatus", state.into())));
    entries.extend([
        ("Message", record.message.as_str().into()),
        ("NumberTotalRows", record.total_rows().into()),
        ("NumberLoadedRows", if record.has_succeeded { record.loaded_rows } else { 0 }.into()),
        ("NumberFilteredRows", record.filtered_rows.into()),
        ("NumberUnselectedRows", record.unselected_rows.into()),
        ("NumberCoercedValues", record.coerced_values.into()),
        ("LoadBytes", record.received_bytes.into()),
        ("LoadTimeMs", milliseconds.into()),
        // Reading, writing and committing overlap, and are not timed apart.
        ("BeginTxnTimeMs", 0.into()),
        ("StreamLoadPutTimeMs", 0.into()),
        ("ReadDataTimeMs", 0.into()),
        ("WriteDataTimeMs", milliseconds.into()),
        ("CommitAndPublishTimeMs", 0.into()),
    ]);
    entries.extend(record.error_url.map(|url| ("ErrorURL", url.into())));
    reply::object(StatusCode::OK, &entries)
}
