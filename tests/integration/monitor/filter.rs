//! Changing the filter over HTTP, and what is refused.

use std::io::{Read, Write};
use std::net::TcpStream;

use reqwest::Method;

use super::{Site, daemon, send};
use crate::support::Flavor::Mysql84;
use crate::support::{Daemon, PATIENCE, Server, Shape, Trial, Writer, assert_exactly, id_of};

pub fn tests() -> Vec<Trial> {
    tests![
        a_change_holds_at_once_and_costs_no_row for Shape::ALL,
        only_a_trusted_client_changes_it_or_sees_names,
        a_token_is_needed_once_it_is_set,
        a_standby_keeps_a_change_for_its_turn,
        requests_past_the_limits_are_refused,
    ]
}

const EXCLUDING: &str = r#"{"filter":"exclude: d.other"}"#;
const UNSET: &str = r#"{"filter":null}"#;

fn put(site: &Site, body: &str, headers: &[(&str, &str)]) -> (u16, String) {
    let request = site.request(Method::PUT, "/config").body(body.to_owned());
    send(headers.iter().fold(request, |request, (name, value)| request.header(*name, *value)))
}

fn a_change_holds_at_once_and_costs_no_row(shape: Shape) {
    let server = Server::shared(Mysql84, &[]);
    server.create_table();
    server.sql("CREATE TABLE d.other (id INT)");
    let (mut daemon, site) = daemon(&server, &["--http_config=true", "--filter=exclude: d.other"]);
    daemon.set(shape.flags()).start();
    assert_eq!(site.get("/config"), (200, EXCLUDING.into()));
    let (writer, mut session) = (Writer::start(&server), server.session());
    for (id, method) in (1..=6).zip([Method::PUT, Method::POST, Method::PATCH].into_iter().cycle()) {
        let (body, answer) = if id % 2 == 1 { (r#"{"filter":""}"#, UNSET) } else { (EXCLUDING, EXCLUDING) };
        assert_eq!(send(site.request(method, "/config").body(body)), (200, answer.into()));
        session.execute(&format!("INSERT INTO d.other VALUES ({id})")).unwrap();
        daemon.settle();
    }
    drop(writer);
    let messages = daemon.settle().stop().messages();
    let ids = |table: &str| messages.iter().filter(|it| it["table"] == table).map(id_of).collect::<Vec<_>>();
    assert_eq!(ids("other"), [1, 3, 5]);
    assert_exactly(&ids("t"), &server.ids());
    assert!(!daemon.log().contains("WARN"));
}

fn only_a_trusted_client_changes_it_or_sees_names() {
    let server = Server::shared(Mysql84, &[]);
    server.sql("CREATE TABLE d.salaries (id INT)");
    let (mut daemon, site) = daemon(&server, &["--http_config=true"]);
    daemon.start();
    server.sql("INSERT INTO d.salaries VALUES (1)");
    let sees_names = |name: &str, value: &str| {
        ["/status", "/metrics", "/prometheus"].map(|path| {
            let (status, body) = send(site.request(Method::GET, path).header(name, value));
            status == 200 && body.contains("salaries")
        })
    };
    daemon.wait_for("the table to show", || sees_names("Host", "localhost") == [true; 3]);
    for (name, value) in [("Host", "shop.example"), ("X-Forwarded-For", "192.0.2.7")] {
        assert_eq!((put(&site, EXCLUDING, &[(name, value)]).0, sees_names(name, value)), (403, [false; 3]));
        assert_eq!(send(site.request(Method::GET, "/config").header(name, value)).0, 403);
    }
    assert_eq!(put(&site, EXCLUDING, &[("Origin", "http://shop.example"), ("Content-Type", "text/plain")]).0, 403);

    let (status, error) = put(&site, r#"{"filter":"exclude d"}"#, &[]);
    assert!(status == 400 && error.starts_with(r#"{"error":{"code":400,"message":"invalid filter"#), "{error}");
    assert_eq!([put(&site, "{}", &[]), site.get("/config")], [(200, UNSET.into()), (200, UNSET.into())]);

    daemon.stop().set(&["--http_public_details=true"]).start();
    server.sql("INSERT INTO d.salaries VALUES (2)");
    daemon.wait_for("the table to show", || sees_names("Host", "shop.example") == [true; 3]);
    assert_eq!(put(&site, EXCLUDING, &[("Host", "shop.example")]).0, 403);
    assert_eq!(send(site.request(Method::GET, "/config").header("Host", "shop.example")), (200, UNSET.into()));
}

fn a_token_is_needed_once_it_is_set() {
    let server = Server::shared(Mysql84, &[]);
    let (mut daemon, site) =
        daemon(&server, &["--http_config=true", "--http_config_token=hunter2", "--log_level=trace"]);
    daemon.start();
    let (right, wrong) = (("Authorization", "Bearer hunter2"), ("Authorization", "Bearer hunter"));
    let refused = [&[][..], &[wrong], &[right, ("Origin", "null")]].map(|headers| put(&site, EXCLUDING, headers).0);
    assert_eq!((refused, site.get("/config").1), ([401, 401, 403], UNSET.into()));
    assert_eq!(put(&site, EXCLUDING, &[right, ("Host", "cdc.example")]), (200, EXCLUDING.into()));
    let from_afar = || site.request(Method::GET, "/config").header("Host", "cdc.example");
    assert_eq!((send(from_afar()).0, send(from_afar().header(right.0, right.1))), (401, (200, EXCLUDING.into())));
    assert!(!daemon.stop().log().contains("hunter"));
}

fn a_standby_keeps_a_change_for_its_turn() {
    let server = Server::shared(Mysql84, &[]);
    server.create_table();
    server.sql("CREATE TABLE d.other (id INT)");
    let mut leader = Daemon::started(&server, &[]);
    let (mut standby, site) = daemon(&server, &["--http_config=true"]);
    standby.spawn().wait_log("waiting for the lease");
    standby.wait_for("it to stand by", || site.series("heaviside_standby") == Some(1.0));
    assert_eq!(put(&site, EXCLUDING, &[]), (202, EXCLUDING.into()));
    leader.stop();
    server.sql("INSERT INTO d.other VALUES (7)");
    server.insert(1..=1);
    assert_eq!(standby.wait_ready().settle().ids(), [1]);
}

fn requests_past_the_limits_are_refused() {
    let server = Server::shared(Mysql84, &[]);
    let (mut daemon, site) = daemon(&server, &["--http_config=true"]);
    daemon.start();
    let connect = || TcpStream::connect(("127.0.0.1", site.port)).unwrap();
    let status = |request: &str| {
        let (mut stream, mut line) = (connect(), [0; 12]);
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream.write_all(request.as_bytes()).unwrap();
        stream.read_exact(&mut line).unwrap();
        String::from_utf8_lossy(&line[9..]).into_owned()
    };
    let _silent_clients: Vec<_> = std::iter::repeat_with(connect).take(20).collect();
    assert_eq!(status(&format!("GET /ping HTTP/1.1\r\nCookie: {}", "a".repeat(40_000))), "431");
    assert_eq!(status("PUT /config HTTP/1.1\r\nContent-Length: 4000000000000\r\n\r\n"), "413");
    assert_eq!(status("\x16\x03\x01 not HTTP\r\n\r\n"), "400");
    assert_eq!(status("GET /ping HTTP/1.0\r\n\r\n"), "200");
    daemon.stop();
}
