//! Puts what a service forbids into a form that it takes.

use std::borrow::Cow;

/// Of the characters that "SendMessageBatch" forbids, these are the two that JSON need not escape.
const NONCHARACTERS: [(char, &str); 2] = [('\u{FFFE}', "\\uFFFE"), ('\u{FFFF}', "\\uFFFF")];

/// A message for SQS or SNS. The two characters can stand only inside a string, so their escapes mean the same.
pub(super) fn body(json: &[u8]) -> Cow<'_, str> {
    let mut text = String::from_utf8_lossy(json);
    for (raw, escape) in NONCHARACTERS {
        if text.contains(raw) {
            text = text.replace(raw, escape).into();
        }
    }
    text
}

/// A name as the value of an attribute, which has no escapes.
pub(super) fn attribute(name: &str) -> String {
    name.replace(|c: char| c < ' ' || NONCHARACTERS.iter().any(|&(raw, _)| c == raw), "\u{FFFD}")
}

/// "PutRecordsRequestEntry": 1 to 256 characters.
pub(super) fn partition_key(key: &[u8]) -> Cow<'_, str> {
    key_or_digest(key, |text| text.encode_utf16().count() <= 256)
}

/// "SendMessageBatchRequestEntry" and "PublishBatchRequestEntry": 1 to 128 ASCII letters, digits or punctuation marks.
pub(super) fn group_id(key: &[u8]) -> Cow<'_, str> {
    key_or_digest(key, |text| text.len() <= 128 && text.bytes().all(|byte| byte.is_ascii_graphic()))
}

/// A digest keeps equal keys together and different ones apart, which cutting a key short would not.
fn key_or_digest(key: &[u8], is_legal: fn(&str) -> bool) -> Cow<'_, str> {
    match str::from_utf8(key) {
        Ok(text) if !text.is_empty() && is_legal(text) => text.into(),
        _ => hex(&openssl::sha::sha256(key)).into(),
    }
}

pub(super) fn hex(bytes: &[u8]) -> String {
    let digits = bytes.iter().flat_map(|byte| [byte >> 4, byte & 15]);
    digits.filter_map(|digit| char::from_digit(digit.into(), 16)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const EMPTY_DIGEST: &str = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855";

    #[test]
    fn an_escaped_body_means_the_same() {
        let json = "{\"a\u{FFFF}\":\"\\\\\u{FFFE}\u{FFFD}é\"}";
        let escaped = body(json.as_bytes());
        assert_eq!(escaped, "{\"a\\uFFFF\":\"\\\\\\uFFFE\u{FFFD}é\"}");
        let parse = |text: &str| serde_json::from_str::<serde_json::Value>(text).unwrap();
        assert_eq!(parse(&escaped), parse(json));
    }

    #[test]
    fn a_key_stays_up_to_the_limit_and_becomes_a_digest_past_it() {
        let (key, group) = ("é".repeat(256), "~".repeat(128));
        assert_eq!(partition_key(key.as_bytes()), key);
        assert_eq!(group_id(group.as_bytes()), group);
        assert_eq!(partition_key(format!("{key}a").as_bytes()).len(), 64);
        for illegal in [&format!("{group}a"), "a b", "é", "\u{7F}"] {
            assert_eq!(group_id(illegal.as_bytes()).len(), 64, "{illegal}");
        }
        assert_eq!([partition_key(b""), group_id(b"")], [EMPTY_DIGEST; 2]);
    }
}
