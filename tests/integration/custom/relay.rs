//! An `exec` program that only joins its pipes to a socket, at whose other end the test speaks the protocol. So the
//! suite can silence it, and end it by breaking the link.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

use serde_json::Value;

use crate::conformance::{Mistake, Target, WRONG_SECRET};
use crate::support::Proxy;

const MESSAGE_BYTES_MAX: usize = 300_000;

pub struct Relay {
    link: Proxy,
    stored: Arc<Mutex<Vec<String>>>,
}

impl Relay {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let relay = Self { link: Proxy::to(listener.local_addr().unwrap().port()), stored: Arc::default() };
        let stored = Arc::clone(&relay.stored);
        thread::spawn(move || {
            for socket in listener.incoming().flatten() {
                let stored = Arc::clone(&stored);
                thread::spawn(move || serve(&socket, &stored));
            }
        });
        relay
    }

    fn stored(&self, are_dead_letters: bool) -> Vec<String> {
        let mut lines = self.stored.lock().unwrap().clone();
        lines.retain(|line| line.contains(r#""reason":"#) == are_dead_letters);
        lines
    }
}

fn serve(mut socket: &TcpStream, stored: &Mutex<Vec<String>>) -> io::Result<()> {
    let mut batch: Vec<String> = Vec::new();
    for line in BufReader::new(socket).lines() {
        let line = line?;
        let answer = if let Some(settings) = line.strip_prefix("settings ") {
            greet(&serde_json::from_str(settings)?).into()
        } else if let Some(number) = line.strip_prefix("flush ") {
            let batch = std::mem::take(&mut batch);
            if batch.iter().any(|message| message.len() > MESSAGE_BYTES_MAX) {
                format!("too-large {number} {MESSAGE_BYTES_MAX} bytes")
            } else {
                stored.lock().unwrap().extend(batch);
                format!("ok {number}")
            }
        } else {
            batch.push(line);
            continue;
        };
        socket.write_all((answer + "\n").as_bytes())?;
    }
    Ok(())
}

fn greet(settings: &Value) -> &'static str {
    if settings["token"] == "right" { "ready" } else { "stop the token is wrong" }
}

impl Target for Relay {
    fn flags(&self) -> Vec<String> {
        let (socket, copy) = (format!("exec 3<>/dev/tcp/127.0.0.1/{}", self.link.port), "cat <&3 & cat <&0 >&3 &");
        let command = format!("--exec_command=bash -c '{socket}; {copy} wait -n; kill $(jobs -p)'");
        vec!["--producer=exec".into(), command, "--custom_producer.token=right".into()]
    }

    fn received(&mut self) -> Vec<String> {
        self.stored(false)
    }

    fn link(&self) -> Option<&Proxy> {
        Some(&self.link)
    }

    fn message_bytes_max(&self) -> Option<usize> {
        Some(MESSAGE_BYTES_MAX)
    }

    fn dead_letter_topic(&self) -> Option<String> {
        Some("any".into())
    }

    fn dead_letters(&mut self) -> Vec<String> {
        self.stored(true)
    }

    fn wrong_credentials(&self) -> Option<Mistake> {
        Some(Mistake::new(format!("--custom_producer.token={WRONG_SECRET}"), &["asks to stop: the token is wrong"]))
    }

    fn missing_place(&self) -> Option<Mistake> {
        Some(Mistake::new(format!("--exec_command=./absent --token={WRONG_SECRET}"), &["cannot run", "exec_command"]))
    }
}
