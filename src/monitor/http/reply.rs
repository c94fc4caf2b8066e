//! The answers that endpoints give.

use bytes::Bytes;
use http_body_util::Full;
use hyper::header::{CACHE_CONTROL, CONTENT_TYPE, HeaderName, HeaderValue, X_CONTENT_TYPE_OPTIONS};
use hyper::{Response, StatusCode};
use serde::Serialize;

pub(super) struct Reply(pub Response<Full<Bytes>>);

impl Reply {
    pub fn new(content_type: &'static str, body: impl Into<Bytes>) -> Self {
        let reply = Self(Response::new(Full::new(body.into()))).with_header(CONTENT_TYPE, content_type);
        reply.with_header(CACHE_CONTROL, "no-store").with_header(X_CONTENT_TYPE_OPTIONS, "nosniff")
    }

    pub fn json(value: &impl Serialize, is_indented: bool) -> Self {
        // It indents maps well, and structs badly.
        let indented = || simd_json::serde::to_owned_value(value).and_then(|map| simd_json::to_vec_pretty(&map));
        let body = if is_indented { indented() } else { simd_json::to_vec(value) };
        Self::new("application/json", body.expect("our documents have text for keys"))
    }

    pub fn error(status: StatusCode, message: &str) -> Self {
        let error = simd_json::json!({ "error": { "code": status.as_u16(), "message": message } });
        Self::json(&error, false).with_status(status)
    }

    pub fn with_status(mut self, status: StatusCode) -> Self {
        *self.0.status_mut() = status;
        self
    }

    /// `value` must not come from a client.
    pub fn with_header(mut self, name: HeaderName, value: &str) -> Self {
        self.0.headers_mut().insert(name, HeaderValue::from_str(value).expect("our headers are printable"));
        self
    }
}
