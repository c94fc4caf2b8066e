//! Subjects that hold the names of databases and tables.

use async_nats::Subject;

use crate::producer::courier::Letter;

/// A server closes the connection on a line over 4,096 bytes, which also holds a reply subject and sizes.
const SUBJECT_BYTES_MAX: usize = 3900;

pub fn check_subject(subject: &str) -> Result<(), &'static str> {
    if subject.contains(char::is_whitespace) || subject.split('.').any(|token| matches!(token, "*" | ">")) {
        return Err("a subject to publish to can hold no blank and no wildcard");
    }
    if subject.len() > SUBJECT_BYTES_MAX { Err("the subject is too long") } else { Ok(()) }
}

/// No subscription matches an empty token, and DDL on a database has an empty table.
pub(super) fn subject(topic: &str) -> Subject {
    let tokens: Vec<_> = topic.split('.').map(|token| if token.is_empty() { "_" } else { token }).collect();
    tokens.join(".").into()
}

/// Letters that follow each other with one topic share their subject.
pub(super) fn with_subjects<'l, 'a>(letters: &'l [Letter<'a>]) -> impl Iterator<Item = (Subject, &'l Letter<'a>)> {
    let runs = letters.chunk_by(|one, next| one.topic == next.topic);
    runs.flat_map(|run| std::iter::repeat(subject(run[0].topic)).zip(run))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_empty_name_is_still_a_token() {
        assert_eq!(subject("cdc.d.").as_str(), "cdc.d._");
    }

    #[test]
    fn wildcards_and_blanks_are_refused() {
        assert!(["a.*", "a.>", "a b", &"a".repeat(4000)].iter().all(|subject| check_subject(subject).is_err()));
        assert_eq!(check_subject("a.b*.c-d"), Ok(()));
    }
}
