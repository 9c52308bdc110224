//! The calls of Flight SQL. Every flight is computed when it is asked for, and kept under a ticket.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Field, Schema};
use arrow::ipc::writer::IpcWriteOptions;
use arrow_flight::decode::FlightRecordBatchStream;
use arrow_flight::error::FlightError;
use arrow_flight::sql::server::{FlightSqlService, PeekableFlightDataStream};
use arrow_flight::sql::{
    ActionClosePreparedStatementRequest, ActionCreatePreparedStatementRequest,
    ActionCreatePreparedStatementResult, CommandGetCatalogs, CommandGetDbSchemas,
    CommandGetSqlInfo, CommandGetTableTypes, CommandGetTables, CommandPreparedStatementQuery,
    CommandPreparedStatementUpdate, CommandStatementQuery, CommandStatementUpdate,
    DoPutPreparedStatementResult, ProstMessageExt, SqlInfo, TicketStatementQuery,
};
use arrow_flight::{
    Action, FlightDescriptor, FlightEndpoint, FlightInfo, HandshakeRequest, HandshakeResponse,
    IpcMessage, SchemaAsIpc, Ticket,
};
use bytes::Bytes;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use nerite_engine::{Credentials, Response as Answer, Session, Tokens};
use nerite_types::portable::portable_schema;
use nerite_types::{Error, ErrorKind};
use prost::Message;
use tokio::sync::OwnedMutexGuard;
use tonic::metadata::MetadataMap;
use tonic::{Request, Response, Status, Streaming};

use crate::client::Client;
use crate::encode::{FlightStream, Outcome};
use crate::listener::Peer;
use crate::status::status;
use crate::{metadata, parameters};

const AUTHORIZATION: &str = "authorization";
/// A `CloseSessionResult` whose status is CLOSED. `arrow-flight` lacks the message.
const SESSION_CLOSED: &[u8] = &[0x08, 0x01];

type Reply<T> = Result<Response<T>, Status>;
type Described = Request<FlightDescriptor>;
type Put = Request<PeekableFlightDataStream>;
type Guard = OwnedMutexGuard<Client>;

pub(crate) struct Service(pub Arc<Tokens<Client>>);

impl Service {
    async fn client(&self, headers: &MetadataMap) -> Result<Guard, Status> {
        self.0.client(credential(headers, "Bearer ")?).await.map_err(status)
    }
}

#[tonic::async_trait]
impl FlightSqlService for Service {
    type FlightService = Self;

    async fn do_handshake(
        &self,
        request: Request<Streaming<HandshakeRequest>>,
    ) -> Reply<BoxStream<'static, Result<HandshakeResponse, Status>>> {
        let peer = request.extensions().get::<Peer>();
        let Peer(address) = peer.ok_or_else(|| status(Error::internal("a call has no peer")))?;
        let credentials = Credentials::decode(credential(request.metadata(), "Basic ")?);
        let credentials =
            credentials.ok_or_else(|| denied("the Basic credentials cannot be read"))?;
        let session = credentials.connect(self.0.engine(), *address).map_err(status)?;
        let token = self.0.add(Client::new(session)).map_err(status)?;
        let header =
            format!("Bearer {token}").parse().map_err(|error| status(Error::internal(error)))?;
        let answer = HandshakeResponse { protocol_version: 0, payload: token.into() };
        let mut response = Response::new(stream::iter([Ok(answer)]).boxed());
        response.metadata_mut().insert(AUTHORIZATION, header);
        Ok(response)
    }

    async fn get_flight_info_statement(
        &self,
        command: CommandStatementQuery,
        request: Described,
    ) -> Reply<FlightInfo> {
        let mut client = self.client(request.metadata()).await?;
        let answer = run(&mut client.session, &command.query).await;
        flight(client, answer.and_then(Outcome::of), request)
    }

    async fn get_flight_info_prepared_statement(
        &self,
        command: CommandPreparedStatementQuery,
        request: Described,
    ) -> Reply<FlightInfo> {
        let mut client = self.client(request.metadata()).await?;
        let Client { session, statements, .. } = &mut *client;
        let kept = statements.get(&command.prepared_statement_handle).map_err(status)?;
        let answer = session.execute(kept.prepared.with(&kept.values).map_err(status)?).await;
        flight(client, answer.and_then(Outcome::of), request)
    }

    async fn get_flight_info_catalogs(
        &self,
        command: CommandGetCatalogs,
        request: Described,
    ) -> Reply<FlightInfo> {
        let mut client = self.client(request.metadata()).await?;
        let listing = metadata::catalogs(&mut client.session, command).await;
        flight(client, listing.map(Outcome::Whole), request)
    }

    async fn get_flight_info_schemas(
        &self,
        command: CommandGetDbSchemas,
        request: Described,
    ) -> Reply<FlightInfo> {
        let mut client = self.client(request.metadata()).await?;
        let listing = metadata::schemas(&mut client.session, command).await;
        flight(client, listing.map(Outcome::Whole), request)
    }

    async fn get_flight_info_tables(
        &self,
        command: CommandGetTables,
        request: Described,
    ) -> Reply<FlightInfo> {
        let mut client = self.client(request.metadata()).await?;
        let listing = metadata::tables(&mut client.session, command).await;
        flight(client, listing.map(Outcome::Whole), request)
    }

    async fn get_flight_info_table_types(
        &self,
        command: CommandGetTableTypes,
        request: Described,
    ) -> Reply<FlightInfo> {
        let client = self.client(request.metadata()).await?;
        flight(client, metadata::table_types(command).map(Outcome::Whole), request)
    }

    async fn get_flight_info_sql_info(
        &self,
        command: CommandGetSqlInfo,
        request: Described,
    ) -> Reply<FlightInfo> {
        let client = self.client(request.metadata()).await?;
        flight(client, metadata::sql_info(command).map(Outcome::Whole), request)
    }

    async fn do_get_statement(
        &self,
        ticket: TicketStatementQuery,
        request: Request<Ticket>,
    ) -> Reply<FlightStream> {
        let mut client = self.client(request.metadata()).await?;
        let outcome = client.fetch(&ticket.statement_handle).map_err(status)?;
        // The session is not idle while its rows are read.
        Ok(Response::new(outcome.into_stream(Arc::clone(OwnedMutexGuard::mutex(&client)))))
    }

    async fn do_put_statement_update(
        &self,
        command: CommandStatementUpdate,
        request: Put,
    ) -> Result<i64, Status> {
        let mut client = self.client(request.metadata()).await?;
        affected_rows(run(&mut client.session, &command.query).await).await
    }

    async fn do_put_prepared_statement_query(
        &self,
        command: CommandPreparedStatementQuery,
        request: Put,
    ) -> Result<DoPutPreparedStatementResult, Status> {
        let (headers, mut batches) = bound_batches(request);
        let mut client = self.client(&headers).await?;
        let (mut rows, mut bytes) = (Vec::new(), 0);
        while let Some(batch) = batches.try_next().await? {
            if rows.len() + batch.num_rows() > 1 {
                return Err(status(Error::unsupported(
                    "more than one row of parameters for a query",
                )));
            }
            bytes += batch.get_array_memory_size();
            rows.extend(parameters::rows_of(&batch).map_err(status)?);
        }
        let handle = command.prepared_statement_handle;
        client.statements.bind(&handle, rows.pop().unwrap_or_default(), bytes).map_err(status)?;
        Ok(DoPutPreparedStatementResult { prepared_statement_handle: Some(handle) })
    }

    /// Each row of parameters is a statement of its own.
    async fn do_put_prepared_statement_update(
        &self,
        command: CommandPreparedStatementUpdate,
        request: Put,
    ) -> Result<i64, Status> {
        let (headers, mut batches) = bound_batches(request);
        let mut client = self.client(&headers).await?;
        let Client { session, statements, .. } = &mut *client;
        let prepared =
            &statements.get(&command.prepared_statement_handle).map_err(status)?.prepared;
        if prepared.parameter_count == 0 {
            return affected_rows(session.execute(prepared.with(&[]).map_err(status)?).await).await;
        }
        let mut total = 0;
        while let Some(batch) = batches.try_next().await? {
            for row in 0..batch.num_rows() {
                let values = parameters::rows_of(&batch.slice(row, 1)).map_err(status)?.concat();
                total +=
                    affected_rows(session.execute(prepared.with(&values).map_err(status)?).await)
                        .await?;
            }
        }
        Ok(total)
    }

    async fn do_action_create_prepared_statement(
        &self,
        command: ActionCreatePreparedStatementRequest,
        request: Request<Action>,
    ) -> Result<ActionCreatePreparedStatementResult, Status> {
        let mut client = self.client(request.metadata()).await?;
        let prepared = client.session.prepare(&command.query).await.map_err(status)?;
        // Any type may be bound. JDBC needs one named, and text converts to all the others.
        let marks = (1..=prepared.parameter_count)
            .map(|at| Field::new(format!("${at}"), DataType::Utf8, true));
        let parameter_schema = schema_bytes(&Schema::new(Vec::from_iter(marks)))?;
        let dataset_schema = schema_bytes(&portable_schema(&prepared.columns))?;
        let prepared_statement_handle = client.statements.add(prepared).map_err(status)?;
        Ok(ActionCreatePreparedStatementResult {
            prepared_statement_handle,
            dataset_schema,
            parameter_schema,
        })
    }

    async fn do_action_close_prepared_statement(
        &self,
        command: ActionClosePreparedStatementRequest,
        request: Request<Action>,
    ) -> Result<(), Status> {
        self.client(request.metadata()).await?.statements.close(&command.prepared_statement_handle);
        Ok(())
    }

    async fn do_action_fallback(
        &self,
        request: Request<Action>,
    ) -> Reply<BoxStream<'static, Result<arrow_flight::Result, Status>>> {
        let token = credential(request.metadata(), "Bearer ")?;
        if request.get_ref().r#type != "CloseSession" {
            let action = &request.get_ref().r#type;
            return Err(status(Error::unsupported(format_args!("the action {action}"))));
        }
        self.0.close(token);
        Ok(Response::new(stream::iter([Ok(arrow_flight::Result::new(SESSION_CLOSED))]).boxed()))
    }

    async fn register_sql_info(&self, _id: i32, _result: &SqlInfo) {}
}

fn credential<'a>(headers: &'a MetadataMap, scheme: &str) -> Result<&'a str, Status> {
    let values = headers.get_all(AUTHORIZATION).iter();
    (values.filter_map(|value| value.to_str().ok()?.strip_prefix(scheme)).next_back())
        .ok_or_else(|| denied("log in with a user name and password"))
}

fn denied(reason: &str) -> Status {
    status(Error::new(ErrorKind::AccessDenied, format!("Access denied: {reason}")))
}

/// The text holds one statement.
async fn run(session: &mut Session, sql: &str) -> Result<Answer, Error> {
    let mut script = session.script(sql);
    let Some(statement) = script.next().transpose()? else {
        return Ok(Answer::Done { affected_rows: 0, info: String::new() });
    };
    if !script.is_finished() {
        let message = "the query holds several statements; send them one at a time";
        return Err(Error::new(ErrorKind::Syntax, message));
    }
    session.execute(statement).await
}

/// A query that is sent as an update is run to its end, so that its failure is not lost.
async fn affected_rows(answer: Result<Answer, Error>) -> Result<i64, Status> {
    match answer.map_err(status)? {
        Answer::Done { affected_rows, .. } => Ok(affected_rows.try_into().unwrap_or(i64::MAX)),
        Answer::Rows(mut rows) => {
            while rows.next_batch().await.map_err(status)?.is_some() {}
            Ok(0)
        }
    }
}

/// The endpoint has no location, so the client fetches over the connection that it has.
fn flight(
    mut client: Guard,
    outcome: Result<Outcome, Error>,
    request: Described,
) -> Reply<FlightInfo> {
    let outcome = outcome.map_err(status)?;
    let info = FlightInfo::new().try_with_schema(&outcome.schema()).map_err(status)?;
    let ticket = TicketStatementQuery { statement_handle: client.keep(outcome) };
    let endpoint = FlightEndpoint::new().with_ticket(Ticket::new(ticket.as_any().encode_to_vec()));
    Ok(Response::new(info.with_descriptor(request.into_inner()).with_endpoint(endpoint)))
}

fn bound_batches(request: Put) -> (MetadataMap, BoxStream<'static, Result<RecordBatch, Status>>) {
    let (headers, _, messages) = request.into_parts();
    // The first message may hold only the command.
    let messages =
        messages.try_filter(|message| std::future::ready(!message.data_header.is_empty()));
    let messages = messages.and_then(|message| {
        let checked = parameters::check_unpacked_size(&message).map_err(status);
        std::future::ready(checked.map(|()| message))
    });
    let batches =
        FlightRecordBatchStream::new_from_flight_data(messages.map_err(FlightError::from));
    (headers, batches.map_err(Status::from).boxed())
}

fn schema_bytes(schema: &Schema) -> Result<Bytes, Status> {
    let IpcMessage(bytes) =
        SchemaAsIpc::new(schema, &IpcWriteOptions::default()).try_into().map_err(status)?;
    Ok(bytes)
}
