//! The statements behind the console's listings. They are fixed here, since they leave no record,
//! and they run with the user's own privileges.

use nerite_types::text::{name_quoted, string_quoted};
use nerite_types::{Error, Result};

use crate::call::Asked;

const HISTORY: &str = "SELECT QUERY_ID, START_TIME, DURATION_MS, STATE, ROW_COUNT, \
    PEAK_MEMORY_BYTES, `USER`, STATEMENT, ERROR_MESSAGE \
    FROM information_schema.query_history ORDER BY START_TIME DESC LIMIT 200";
const PROFILE: &str =
    "SELECT DEPTH, OPERATOR, ROW_COUNT, TIME_MS, DETAIL FROM information_schema.query_profiles";

pub(super) fn statement(asked: &Asked) -> Result<String> {
    let parameter = |name| {
        let missing = || Error::invalid(format!("the parameter {name} is missing"));
        asked.parameter(name).ok_or_else(missing)
    };
    let path = |depth: usize| -> Result<String> {
        let levels = ["catalog", "database", "table"].into_iter().take(depth);
        let names = levels.map(|level| Ok(name_quoted(&parameter(level)?)));
        Ok(names.collect::<Result<Vec<_>>>()?.join("."))
    };
    let query_id = || parameter("query").map(|id| string_quoted(&id));
    Ok(match parameter("name")?.as_str() {
        "catalogs" => "SHOW CATALOGS".to_owned(),
        "databases" => format!("SHOW DATABASES FROM {}", path(1)?),
        "tables" => format!("SHOW TABLES FROM {}", path(2)?),
        "columns" => format!("DESC {}", path(3)?),
        "sessions" => "SHOW FULL PROCESSLIST".to_owned(),
        "kill" => format!("KILL QUERY {}", query_id()?),
        "history" => HISTORY.to_owned(),
        "profile" => {
            format!("{PROFILE} WHERE QUERY_ID = {} ORDER BY ORDINAL_POSITION", query_id()?)
        }
        "jobs" => "SHOW LANCE INDEX JOBS".to_owned(),
        "python-workers" => "SHOW PYTHON WORKERS".to_owned(),
        "python-output" => "SHOW PYTHON OUTPUT".to_owned(),
        "frontends" => "SHOW FRONTENDS".to_owned(),
        "backends" => "SHOW BACKENDS".to_owned(),
        other => return Err(Error::unsupported(format_args!("the console's view {other:?}"))),
    })
}
