//! The five TLS modes, and client certificates. An account that requires TLS shows that every connection has it.

use openssl::asn1::Asn1Time;
use openssl::error::ErrorStack;
use openssl::hash::MessageDigest;
use openssl::pkey::{PKey, Private};
use openssl::rsa::Rsa;
use openssl::x509::extension::{BasicConstraints, SubjectAlternativeName};
use openssl::x509::{X509, X509Name};
use tempfile::TempDir;

use crate::support::Flavor::{MariaDb, Mysql84};
use crate::support::{Daemon, Flavor, Server, Trial, scratch};

pub fn tests() -> Vec<Trial> {
    tests![
        each_mode_checks_what_it_promises for [Mysql84, MariaDb],
        a_client_certificate for [Mysql84, MariaDb],
        a_server_without_tls,
    ]
}

fn each_mode_checks_what_it_promises(flavor: Flavor) {
    let files = Certificates::new();
    let server = files.server(flavor, "REQUIRE SSL");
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
    let server = files.server(flavor, "REQUIRE SUBJECT '/CN=client'");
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

/// An authority `ca` that has signed `server` and `client`, and another, `stranger`. Each has a `.pem` and a `.key`.
struct Certificates(TempDir);

impl Certificates {
    fn new() -> Self {
        let files = Self(scratch());
        let authority = files.issue("ca", None).unwrap();
        files.issue("stranger", None).unwrap();
        files.issue("server", Some(&authority)).unwrap();
        files.issue("client", Some(&authority)).unwrap();
        files
    }

    fn flag(&self, option: &str, name: &str, extension: &str) -> String {
        format!("--{option}={}/{name}.{extension}", self.0.path().display())
    }

    fn server(&self, flavor: Flavor, requirement: &str) -> Server {
        let (certificate, key) = (self.flag("ssl-cert", "server", "pem"), self.flag("ssl-key", "server", "key"));
        let server = Server::private(flavor, &[&self.flag("ssl-ca", "ca", "pem"), &certificate, &key]);
        server.create_table();
        server.create_app_account(&format!("IDENTIFIED BY 'maxwell' {requirement}"));
        server
    }

    fn issue(&self, name: &str, issuer: Option<&(X509, PKey<Private>)>) -> Result<(X509, PKey<Private>), ErrorStack> {
        let key = PKey::from_rsa(Rsa::generate(2048)?)?;
        let mut subject = X509Name::builder()?;
        subject.append_entry_by_text("CN", name)?;
        let subject = subject.build();

        let mut draft = X509::builder()?;
        draft.set_version(2)?;
        draft.set_subject_name(&subject)?;
        draft.set_issuer_name(issuer.map_or(&subject, |(certificate, _)| certificate.subject_name()))?;
        draft.set_pubkey(&key)?;
        draft.set_not_before(&*Asn1Time::from_unix(0)?)?;
        draft.set_not_after(&*Asn1Time::days_from_now(1)?)?;
        draft.append_extension(match issuer {
            Some(_) => SubjectAlternativeName::new().ip("127.0.0.1").build(&draft.x509v3_context(None, None))?,
            None => BasicConstraints::new().critical().ca().build()?,
        })?;
        draft.sign(issuer.map_or(&key, |(_, key)| key), MessageDigest::sha256())?;
        let certificate = draft.build();

        std::fs::write(self.0.path().join(format!("{name}.pem")), certificate.to_pem()?).unwrap();
        std::fs::write(self.0.path().join(format!("{name}.key")), key.private_key_to_pem_pkcs8()?).unwrap();
        Ok((certificate, key))
    }
}
