//! The default stream of BigQuery's Storage Write API, after storage.proto: tables of project `p` and dataset `s`.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::future::{Ready, ready};
use std::sync::{Arc, Mutex, MutexGuard};
use std::task::{Context, Poll};

use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int64Type};
use arrow_array::{Array, RecordBatch};
use arrow_ipc::reader::StreamReader;
use arrow_schema::DataType;
use futures_util::StreamExt;
use serde_json::Value;
use tonic::body::Body;
use tonic::codegen::{BoxFuture, BoxStream, Service, http};
use tonic::server::{Grpc, StreamingService, UnaryService};
use tonic::transport::server::{Server, TcpIncoming};
use tonic::{Code, Request, Response, Status, Streaming};
use tonic_prost::ProstCodec;

const REQUEST_BYTES_MAX: usize = 10_000_000;
/// A row that holds this breaks a constraint.
pub const MISFIT: &str = "misfit";

#[derive(prost::Message)]
struct AppendRowsRequest {
    #[prost(string, tag = "1")]
    write_stream: String,
    #[prost(message, optional, tag = "5")]
    arrow_rows: Option<ArrowData>,
}

#[derive(prost::Message)]
struct ArrowData {
    #[prost(message, optional, tag = "1")]
    writer_schema: Option<Serialized>,
    #[prost(message, optional, tag = "2")]
    rows: Option<Serialized>,
}

/// `ArrowSchema` or `ArrowRecordBatch`.
#[derive(prost::Message)]
struct Serialized {
    #[prost(bytes = "vec", tag = "1")]
    bytes: Vec<u8>,
}

#[derive(prost::Message)]
struct AppendRowsResponse {
    #[prost(message, optional, tag = "1")]
    append_result: Option<()>,
    #[prost(message, optional, tag = "2")]
    error: Option<RpcStatus>,
    #[prost(message, repeated, tag = "4")]
    row_errors: Vec<RowError>,
}

#[derive(prost::Message)]
struct RpcStatus {
    #[prost(int32, tag = "1")]
    code: i32,
    #[prost(string, tag = "2")]
    message: String,
}

#[derive(prost::Message)]
struct RowError {
    #[prost(int64, tag = "1")]
    index: i64,
    #[prost(string, tag = "3")]
    message: String,
}

/// `GetWriteStreamRequest` or `WriteStream`.
#[derive(prost::Message)]
struct Named {
    #[prost(string, tag = "1")]
    name: String,
}

#[derive(Default)]
pub struct Table {
    /// Each like `ts INT64`.
    pub columns: Vec<&'static str>,
    /// Without their nulls.
    pub rows: Vec<Value>,
    /// The number of rows in each request that was appended.
    pub appends: Vec<usize>,
    /// Of every five requests, one is throttled and one ends its stream.
    pub is_unsteady: bool,
    pub requests: usize,
}

#[derive(Clone, Default)]
pub struct Fake(Arc<Mutex<BTreeMap<String, Table>>>);

impl Fake {
    /// Returns the port.
    pub fn serve(&self) -> u16 {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let incoming = runtime.block_on(async { TcpIncoming::bind(([127, 0, 0, 1], 0).into()).unwrap() });
        let (port, fake) = (incoming.local_addr().unwrap().port(), self.clone());
        let incoming = incoming.with_nodelay(Some(true));
        std::thread::spawn(move || runtime.block_on(Server::builder().serve_with_incoming(fake, incoming)));
        port
    }

    pub fn tables(&self) -> MutexGuard<'_, BTreeMap<String, Table>> {
        self.0.lock().unwrap()
    }

    fn with_table<T>(&self, stream: &str, work: impl FnOnce(&mut Table) -> Result<T, Status>) -> Result<T, Status> {
        let name = stream.strip_prefix("projects/p/").ok_or_else(|| Status::permission_denied("Permission denied"))?;
        let name = name.strip_prefix("datasets/s/tables/").and_then(|name| name.strip_suffix("/streams/_default"));
        let mut tables = self.tables();
        work(name.and_then(|name| tables.get_mut(name)).ok_or_else(|| Status::not_found("Entity was not found"))?)
    }
}

impl Table {
    fn append(&mut self, batch: &RecordBatch) -> Result<AppendRowsResponse, Status> {
        let failure = |code: Code, message: &str, row_errors| {
            let error = Some(RpcStatus { code: code as i32, message: message.into() });
            Ok(AppendRowsResponse { append_result: None, error, row_errors })
        };
        self.requests += 1;
        match self.requests % 5 {
            2 if self.is_unsteady => return failure(Code::ResourceExhausted, "Exceeds quota", Vec::new()),
            4 if self.is_unsteady => return Err(Status::unavailable("Server is restarting")),
            _ => self.check_schema(batch)?,
        }
        let rows: Vec<Value> = (0..batch.num_rows()).map(|index| row(batch, index)).collect();
        let misfits =
            rows.iter().zip(0..).filter(|(row, _)| row["data"].as_str().is_some_and(|it| it.contains(MISFIT)));
        let row_errors: Vec<_> =
            misfits.map(|(row, index)| RowError { index, message: format!("Field data: {}", row["data"]) }).collect();
        if !row_errors.is_empty() {
            return failure(Code::InvalidArgument, "Errors found while processing rows.", row_errors);
        }
        self.appends.push(rows.len());
        self.rows.extend(rows);
        Ok(AppendRowsResponse { append_result: Some(()), error: None, row_errors })
    }

    fn check_schema(&self, batch: &RecordBatch) -> Result<(), Status> {
        let mut extra = Vec::new();
        for field in batch.schema_ref().fields() {
            let given = match field.data_type() {
                DataType::Utf8 => "STRING",
                DataType::Int64 => "INT64",
                DataType::Float64 => "FLOAT64",
                DataType::Boolean => "BOOL",
                DataType::List(item) if *item.data_type() == DataType::Utf8 => "ARRAY<STRING>",
                _ => "",
            };
            match self.columns.iter().find_map(|column| column.strip_prefix(field.name())?.strip_prefix(' ')) {
                None => extra.push(field.name().as_str()),
                Some(declared) if declared == given => {}
                Some(_) => return Err(Status::invalid_argument(format!("Type mismatch at {}", field.name()))),
            }
        }
        let message = format!("Input schema has more fields than BigQuery schema, extra fields: '{}'", extra.join(","));
        if extra.is_empty() { Ok(()) } else { Err(Status::invalid_argument(message)) }
    }
}

fn row(batch: &RecordBatch, index: usize) -> Value {
    let cells = batch.schema_ref().fields().iter().zip(batch.columns()).filter(|(_, array)| array.is_valid(index));
    cells.map(|(field, array)| (field.name(), cell(array, index))).collect()
}

fn cell(array: &dyn Array, index: usize) -> Value {
    match array.data_type() {
        DataType::Utf8 => array.as_string::<i32>().value(index).into(),
        DataType::Int64 => array.as_primitive::<Int64Type>().value(index).into(),
        DataType::Float64 => array.as_primitive::<Float64Type>().value(index).into(),
        DataType::Boolean => array.as_boolean().value(index).into(),
        _ => array.as_list::<i32>().value(index).as_string::<i32>().iter().collect(),
    }
}

impl StreamingService<AppendRowsRequest> for Fake {
    type Response = AppendRowsResponse;
    type ResponseStream = BoxStream<AppendRowsResponse>;
    type Future = Ready<Result<Response<Self::ResponseStream>, Status>>;

    /// Only the first request of a connection need name the stream and give the schema.
    fn call(&mut self, requests: Request<Streaming<AppendRowsRequest>>) -> Self::Future {
        let (fake, mut stream, mut schema) = (self.clone(), String::new(), Vec::new());
        let answers = requests.into_inner().map(move |request| {
            let AppendRowsRequest { write_stream, arrow_rows } = request?;
            let ArrowData { writer_schema, rows } = arrow_rows.unwrap();
            if stream.is_empty() {
                (stream, schema) = (write_stream, writer_schema.unwrap().bytes);
            }
            let bytes = [schema.clone(), rows.unwrap().bytes].concat();
            let batch = StreamReader::try_new(&bytes[..], None).unwrap().next().unwrap().unwrap();
            fake.with_table(&stream, |table| table.append(&batch))
        });
        ready(Ok(Response::new(Box::pin(answers))))
    }
}

impl UnaryService<Named> for Fake {
    type Response = Named;
    type Future = Ready<Result<Response<Named>, Status>>;

    fn call(&mut self, request: Request<Named>) -> Self::Future {
        let stream = request.into_inner();
        ready(self.with_table(&stream.name, |_| Ok(())).map(|()| Response::new(stream)))
    }
}

impl Service<http::Request<Body>> for Fake {
    type Response = http::Response<Body>;
    type Error = Infallible;
    type Future = BoxFuture<Self::Response, Infallible>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: http::Request<Body>) -> Self::Future {
        let fake = self.clone();
        Box::pin(async move {
            Ok(match request.uri().path().strip_prefix("/google.cloud.bigquery.storage.v1.BigQueryWrite/") {
                Some("AppendRows") => {
                    let grpc = Grpc::new(ProstCodec::<AppendRowsResponse, AppendRowsRequest>::default());
                    grpc.max_decoding_message_size(REQUEST_BYTES_MAX).streaming(fake, request).await
                }
                Some("GetWriteStream") => Grpc::new(ProstCodec::<Named, Named>::default()).unary(fake, request).await,
                _ => Status::unimplemented("").into_http(),
            })
        })
    }
}
