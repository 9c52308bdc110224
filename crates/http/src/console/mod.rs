//! The web console's side of the server. The page itself is in `console/`, beside `src/`.
//!
//! The page logs in as any HTTP client does, and gets a token that it sends in a header. No cookie
//! is set, so a browser adds nothing by itself to a request that another site makes it send.

mod assets;
mod script;
mod views;

use hyper::StatusCode;
use hyper::body::Incoming;
use nerite_engine::{Session, Tokens};
use nerite_types::{Error, Result};
use serde_json::{Value, json};

pub(crate) use self::assets::{asset, is_wanted, page};
use crate::call::{Call, json_text};
use crate::gate::denied;
use crate::reply::{self, JSON, Reply, status_of};

pub(crate) async fn act(
    call: &Call<'_>,
    sessions: &Tokens<Session>,
    action: &str,
    body: Incoming,
) -> Reply {
    let (status, answer) = match perform(call, sessions, action, body).await {
        Ok(answer) => (StatusCode::OK, answer),
        Err(error) => (status_of(&error), json!({"error": script::error_text(&error)})),
    };
    reply::with_type(status, JSON, answer.to_string())
}

async fn perform(
    call: &Call<'_>,
    sessions: &Tokens<Session>,
    action: &str,
    body: Incoming,
) -> Result<Value> {
    if action == "login" {
        let mut session = call.log_in()?;
        script::run_own(&mut session, "SET enable_profile = true").await?;
        return Ok(json!({"token": sessions.add(session)?, "version": env!("CARGO_PKG_VERSION")}));
    }
    let token = call.authorization("bearer")?.ok_or_else(|| denied("log in first"))?;
    match action {
        "run" => {
            let mut session = sessions.client(token).await?;
            Ok(script::run(&mut session, &json_text(body, "sql").await?).await)
        }
        "view" => script::run_own(&mut sessions.observer(token)?, &views::statement(call)?).await,
        "cancel" => sessions.cancel_statement(token).map(|()| json!({})),
        "logout" => {
            sessions.cancel_statement(token)?;
            sessions.close(token);
            Ok(json!({}))
        }
        _ => Err(Error::unsupported(format_args!("the console's action {action:?}"))),
    }
}
