//! An HTTP server that keeps what it is sent.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::thread;

use tiny_http::{Header, Response};

use crate::conformance::{Mistake, Target, WRONG_SECRET};
use crate::support::Proxy;

#[derive(Clone, Debug)]
pub struct Post {
    pub path: String,
    /// By their names in lower case.
    pub headers: BTreeMap<String, String>,
    pub body: String,
}

pub struct Webhook {
    pub port: u16,
    server: Arc<tiny_http::Server>,
    answered: Arc<Mutex<Vec<(Post, u16)>>>,
}

impl Webhook {
    /// `judge` gives the status. Every answer quotes the request's body, and names another location.
    pub fn start(mut judge: impl FnMut(&Post) -> u16 + Send + 'static) -> Self {
        let server = Arc::new(tiny_http::Server::http("127.0.0.1:0").unwrap());
        let port = server.server_addr().to_ip().unwrap().port();
        let webhook = Self { port, server: Arc::clone(&server), answered: Arc::default() };
        let answered = Arc::clone(&webhook.answered);
        thread::spawn(move || {
            for mut request in server.incoming_requests() {
                let Some(post) = read(&mut request) else { continue };
                let status = judge(&post);
                let response = Response::from_string(&post.body).with_status_code(status);
                answered.lock().unwrap().push((post, status));
                // The daemon may have been killed meanwhile.
                let _ = request.respond(response.with_header(Header::from_bytes("Location", "/moved").unwrap()));
            }
        });
        webhook
    }

    pub fn url_flag(&self, path: &str) -> String {
        format!("--http_url=http://127.0.0.1:{}{path}", self.port)
    }

    /// Every request so far, with the status that it got.
    pub fn answered(&self) -> Vec<(Post, u16)> {
        self.answered.lock().unwrap().clone()
    }

    /// The messages that were acknowledged at this path.
    pub fn lines(&self, path: &str) -> Vec<String> {
        let mut posts = self.answered();
        posts.retain(|(post, status)| post.path == path && (200..300).contains(status));
        posts.iter().flat_map(|(post, _)| post.body.lines()).map(Into::into).collect()
    }
}

impl Drop for Webhook {
    fn drop(&mut self) {
        self.server.unblock();
    }
}

/// `None` for a request that was cut short.
fn read(request: &mut tiny_http::Request) -> Option<Post> {
    let mut body = String::new();
    let length = request.as_reader().read_to_string(&mut body).ok()?;
    let headers = request.headers().iter().map(|it| (it.field.to_string().to_lowercase(), it.value.to_string()));
    (length == request.body_length().unwrap_or(0)).then(|| Post {
        path: request.url().into(),
        headers: headers.collect(),
        body,
    })
}

/// A webhook with two paths, a token and a limit on bodies.
pub struct Guarded {
    webhook: Webhook,
    link: Proxy,
}

const BODY_BYTES_MAX: usize = 30_000;

impl Guarded {
    pub fn start() -> Self {
        let webhook = Webhook::start(|post| match post.path.as_str() {
            _ if post.headers["authorization"] != "Bearer right" => 401,
            _ if post.body.len() > BODY_BYTES_MAX => 413,
            "/d/t" | "/dead" => 200,
            _ => 404,
        });
        Self { link: Proxy::to(webhook.port), webhook }
    }

    fn url_flag(&self, path: &str) -> String {
        format!("--http_url=http://127.0.0.1:{}{path}", self.link.port)
    }
}

impl Target for Guarded {
    fn flags(&self) -> Vec<String> {
        let token = "--http_header.Authorization=Bearer right";
        vec!["--producer=http".into(), self.url_flag("/%{database}/%{table}"), token.into()]
    }

    fn received(&mut self) -> Vec<String> {
        self.webhook.lines("/d/t")
    }

    fn link(&self) -> Option<&Proxy> {
        Some(&self.link)
    }

    fn message_bytes_max(&self) -> Option<usize> {
        Some(BODY_BYTES_MAX)
    }

    fn dead_letter_topic(&self) -> Option<String> {
        Some("/dead".into())
    }

    fn dead_letters(&mut self) -> Vec<String> {
        self.webhook.lines("/dead")
    }

    fn wrong_credentials(&self) -> Option<Mistake> {
        Some(Mistake::new(format!("--http_header.Authorization=Bearer {WRONG_SECRET}"), &["401", "credentials"]))
    }

    fn missing_place(&self) -> Option<Mistake> {
        Some(Mistake::new(self.url_flag(&format!("/hooks/{WRONG_SECRET}")), &["d.t", "404", "http_url"]))
    }
}
