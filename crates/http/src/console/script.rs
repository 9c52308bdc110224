//! Runs statements for the page. Every value goes to it as text, so no digit is lost.

use std::time::Instant;

use nerite_engine::{Response, Session, Statement};
use nerite_types::{Error, ErrorKind, Result, SqlType};
use serde_json::{Value, json};

use crate::rows::{Room, read_rows};

const STATEMENTS_MAX: usize = 1000;
/// Of one statement.
const ROWS_MAX: usize = 10_000;
/// Of all the rows of a script.
const BYTES_MAX: usize = 32 << 20;
const HEADING_BYTES_MAX: usize = 200;
const WARNINGS_MAX: usize = 20;

/// Goes on until a statement fails.
pub(super) async fn run(session: &mut Session, sql: &str) -> Value {
    let (mut results, mut room) = (Vec::new(), Room { rows: 0, bytes: BYTES_MAX });
    let running = async {
        for statement in session.script(sql) {
            if results.len() == STATEMENTS_MAX {
                let message = format!(
                    "the console runs {STATEMENTS_MAX} statements at a time, and the rest were not \
                     run; use nerite sql"
                );
                return Err(Error::new(ErrorKind::Limit, message));
            }
            results.push(result_of(session, statement?, &mut room).await?);
        }
        Ok(())
    };
    let error = running.await.err().as_ref().map(error_text);
    let (catalog, database) = session.place();
    json!({"results": results, "error": error, "catalog": catalog, "database": database})
}

/// For one statement that is not the user's.
pub(super) async fn run_own(session: &mut Session, sql: &str) -> Result<Value> {
    let statement = session.script(sql).next();
    let statement = statement.ok_or_else(|| Error::internal("the console has no statement"))??;
    result_of(session, statement, &mut Room { rows: 0, bytes: BYTES_MAX }).await
}

/// As the shell shows it.
pub(super) fn error_text(error: &Error) -> String {
    let (code, state) = error.kind().mysql_code();
    format!("ERROR {code} ({state}): {error}")
}

async fn result_of(
    session: &mut Session,
    statement: Statement<'_>,
    room: &mut Room,
) -> Result<Value> {
    let (text, began) = (statement.text(), Instant::now());
    let heading = text[..text.floor_char_boundary(HEADING_BYTES_MAX)].to_owned();
    let mut result = match session.execute(statement).await? {
        Response::Done { affected_rows, info } => {
            json!({"affectedRows": affected_rows, "info": info})
        }
        Response::Rows(mut rows) => {
            let columns = Vec::from_iter(rows.columns.iter().map(|column| {
                let ty = &column.ty;
                let is_number =
                    ty.is_integer() || ty.is_float() || matches!(ty, SqlType::Decimal { .. });
                json!({"name": column.name, "type": ty.to_string(), "isNumber": is_number})
            }));
            let mut all = Vec::new();
            room.rows = ROWS_MAX;
            let is_whole = read_rows(&mut rows, (&mut all, room), |text, _| text.into()).await?;
            rows.stop().await;
            json!({"table": {"columns": columns, "rows": all, "isWhole": is_whole}})
        }
    };
    let warnings = session.warnings().into_iter().take(WARNINGS_MAX);
    result["warnings"] = warnings.map(|warning| warning.0).collect();
    result["statement"] = heading.into();
    result["queryId"] = session.query_id().into();
    result["milliseconds"] = (began.elapsed().as_secs_f64() * 1e3).into();
    Ok(result)
}
