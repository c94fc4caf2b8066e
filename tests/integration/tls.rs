//! The five TLS modes, and client certificates. An account that requires TLS shows that every connection has it.

use crate::support::Flavor::{MariaDb, Mysql84};
use crate::support::{Certificates, Daemon, Flavor, Server, Trial};

pub fn tests() -> Vec<Trial> {
    tests![
        each_mode_checks_what_it_promises for [Mysql84, MariaDb],
        a_client_certificate for [Mysql84, MariaDb],
        a_server_without_tls,
    ]
}

fn each_mode_checks_what_it_promises(flavor: Flavor) {
    let files = Certificates::new();
    let server = server(&files, flavor, "REQUIRE SSL");
    let mut daemon = Daemon::new(&server, &["--user=app"]);
    // The server's certificate is for 127.0.0.1, and not for localhost.
    for (mode, authority, host, refusal) in [
        ("DISABLED", "ca", "127.0.0.1", Some("Access denied")),
        ("PREFERRED", "stranger", "localhost", None),
        ("REQUIRED", "stranger", "localhost", None),
        ("VERIFY_CA", "stranger", "127.0.0.1", Some("certificate")),
        ("VERIFY_CA", "ca", "localhost", None),
        ("VERIFY_IDENTITY", "stranger", "127.0.0.1", Some("certificate")),
        ("VERIFY_IDENTITY", "ca", "localhost", Some("mismatch")),
        ("VERIFY_IDENTITY", "ca", "127.0.0.1", None),
    ] {
        daemon.set(&[&format!("--ssl={mode}"), &files.flag("ssl_ca", authority, "pem"), &format!("--host={host}")]);
        match refusal {
            Some(words) => drop(daemon.spawn().expect_error(&[words])),
            None => drop(daemon.start().expect_every_row().stop()),
        }
    }
}

fn a_client_certificate(flavor: Flavor) {
    let files = Certificates::new();
    let server = server(&files, flavor, "REQUIRE SUBJECT '/CN=client'");
    let mut daemon = Daemon::new(&server, &["--user=app", "--ssl=VERIFY_CA", &files.flag("ssl_ca", "ca", "pem")]);
    daemon.spawn().expect_error(&["Access denied"]);

    daemon.set(&[&files.flag("ssl_cert", "client", "pem"), &files.flag("ssl_key", "missing", "key")]);
    daemon.spawn().expect_error(&["ssl_key", "missing.key"]);

    daemon.set(&[&files.flag("ssl_key", "client", "key")]).start();
    // One event of many TLS records.
    server.insert_wide(1..=1, 3 << 20);
    daemon.expect_every_row();
}

fn a_server_without_tls() {
    let server = Server::shared(MariaDb, &["--skip-ssl"]);
    server.create_table();
    let mut daemon = Daemon::new(&server, &["--ssl=REQUIRED"]);
    daemon.spawn().expect_error(&["TLS"]);
    daemon.set(&["--ssl=PREFERRED"]).start().expect_every_row();
}

fn server(files: &Certificates, flavor: Flavor, requirement: &str) -> Server {
    let (certificate, key) = (files.flag("ssl-cert", "server", "pem"), files.flag("ssl-key", "server", "key"));
    let server = Server::private(flavor, &[&files.flag("ssl-ca", "ca", "pem"), &certificate, &key]);
    server.create_table();
    server.create_app_account(&format!("IDENTIFIED BY 'maxwell' {requirement}"));
    server
}
