//! Runs one statement, and answers with all its rows as JSON.

use std::time::Instant;

use hyper::body::Incoming;
use nerite_engine::{Response, Rows};
use nerite_types::{Error, ErrorKind, Result, SqlType};
use serde_json::{Value, json};

use crate::call::{Call, json_text};
use crate::rows::{Room, read_rows};

/// What connectors call the built-in catalog here.
const DEFAULT_CATALOG: &str = "default_cluster";
const RESULT_BYTES_MAX: usize = 64 << 20;

pub(crate) async fn run(
    call: &Call<'_>,
    catalog: &str,
    database: &str,
    body: Incoming,
) -> Result<Value> {
    let (mut session, started) = (call.log_in()?, Instant::now());
    let catalog = if catalog == DEFAULT_CATALOG { "internal" } else { catalog };
    session.enter(&format!("{catalog}.{database}")).await?;
    let sql = json_text(body, "stmt").await?;
    let mut script = session.script(&sql);
    let statement = script.next().transpose()?.filter(|_| script.is_finished());
    let statement =
        statement.ok_or_else(|| Error::new(ErrorKind::Syntax, "stmt must hold one statement"))?;
    let mut answer = match session.execute(statement).await? {
        Response::Done { .. } => json!({"type": "exec_status", "status": {}}),
        Response::Rows(mut rows) => {
            let data = all_rows(&mut rows).await?;
            let meta = rows.columns.iter().map(|column| {
                json!({"name": column.name, "type": column.ty.to_string().split(['(', '<']).next()})
            });
            json!({"type": "result_set", "meta": Vec::from_iter(meta), "data": data})
        }
    };
    answer["time"] = u64::try_from(started.elapsed().as_millis()).unwrap_or(u64::MAX).into();
    Ok(answer)
}

async fn all_rows(rows: &mut Rows) -> Result<Vec<Vec<Value>>> {
    let (mut all, mut room) = (Vec::new(), Room { rows: usize::MAX, bytes: RESULT_BYTES_MAX });
    if read_rows(rows, (&mut all, &mut room), value_of).await? {
        return Ok(all);
    }
    let limit = RESULT_BYTES_MAX >> 20;
    let message = format!("the result is over {limit} MiB; add a LIMIT, or use Flight SQL");
    Err(Error::new(ErrorKind::Limit, message))
}

/// A DECIMAL stays text, since a JSON number would lose digits.
fn value_of(text: String, ty: &SqlType) -> Value {
    match ty {
        SqlType::Boolean => (text == "1").into(),
        _ if ty.is_float() || ty.is_integer() && *ty != SqlType::LargeInt => {
            text.parse().map_or_else(|_| text.into(), Value::Number)
        }
        _ => text.into(),
    }
}
