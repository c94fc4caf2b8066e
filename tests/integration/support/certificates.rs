//! Throwaway keys and certificates for 127.0.0.1.

use std::path::PathBuf;

use openssl::asn1::Asn1Time;
use openssl::error::ErrorStack;
use openssl::hash::MessageDigest;
use openssl::pkcs12::Pkcs12;
use openssl::pkey::{PKey, Private};
use openssl::rsa::Rsa;
use openssl::stack::Stack;
use openssl::x509::extension::{BasicConstraints, SubjectAlternativeName};
use openssl::x509::{X509, X509Name};
use tempfile::TempDir;

use super::scratch;

/// An authority `ca` that has signed `server` and `client`, and another, `stranger`. Each has a `.pem` and a `.key`.
pub struct Certificates(TempDir);

impl Certificates {
    pub fn new() -> Self {
        let files = Self(scratch());
        let authority = files.issue("ca", None).unwrap();
        files.issue("stranger", None).unwrap();
        files.issue("server", Some(&authority)).unwrap();
        files.issue("client", Some(&authority)).unwrap();
        files
    }

    pub fn path(&self, name: &str, extension: &str) -> PathBuf {
        self.0.path().join(format!("{name}.{extension}"))
    }

    pub fn flag(&self, option: &str, name: &str, extension: &str) -> String {
        format!("--{option}={}", self.path(name, extension).display())
    }

    /// Writes `NAME.p12`, with the key, the certificate and the authority's.
    pub fn write_pkcs12(&self, name: &str, password: &str) {
        let read = |name, extension| std::fs::read(self.path(name, extension)).unwrap();
        let mut authorities = Stack::new().unwrap();
        authorities.push(X509::from_pem(&read("ca", "pem")).unwrap()).unwrap();
        let key = PKey::private_key_from_pem(&read(name, "key")).unwrap();
        let certificate = X509::from_pem(&read(name, "pem")).unwrap();
        let store = Pkcs12::builder().pkey(&key).cert(&certificate).ca(authorities).build2(password).unwrap();
        std::fs::write(self.path(name, "p12"), store.to_der().unwrap()).unwrap();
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

        std::fs::write(self.path(name, "pem"), certificate.to_pem()?).unwrap();
        std::fs::write(self.path(name, "key"), key.private_key_to_pem_pkcs8()?).unwrap();
        Ok((certificate, key))
    }
}
