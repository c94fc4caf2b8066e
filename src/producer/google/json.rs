//! Takes a message apart without printing any value anew, so that no digit or member order changes.

use std::borrow::Cow;

/// The keys and values of an object by turns, or the elements of an array. `json` has no blanks between tokens.
pub(super) fn items(json: &[u8]) -> Vec<&[u8]> {
    let inner = json.get(1..json.len().saturating_sub(1)).unwrap_or_default();
    let (mut items, mut start, mut at, mut depth) = (Vec::new(), 0, 0, 0_usize);
    while let Some(byte) = inner.get(at) {
        match byte {
            b'"' => at = closing_quote(inner, at + 1),
            b'{' | b'[' => depth += 1,
            b'}' | b']' => depth = depth.saturating_sub(1),
            b',' | b':' if depth == 0 => {
                items.push(&inner[start..at]);
                start = at + 1;
            }
            _ => {}
        }
        at += 1;
    }
    items.extend(Some(&inner[start..]).filter(|last| !last.is_empty()));
    items
}

fn closing_quote(json: &[u8], mut at: usize) -> usize {
    while let Some(offset) = json.get(at..).and_then(|rest| memchr::memchr2(b'"', b'\\', rest)) {
        if json[at + offset] == b'"' {
            return at + offset;
        }
        at += offset + 2;
    }
    json.len()
}

/// What a string holds, or the JSON of any other value.
pub(super) fn text(json: &[u8]) -> Option<Cow<'_, str>> {
    match json {
        [b'"', .., b'"'] if json.contains(&b'\\') => simd_json::from_slice(&mut json.to_vec()).ok().map(Cow::Owned),
        [b'"', plain @ .., b'"'] | plain => str::from_utf8(plain).ok().map(Cow::Borrowed),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn splits_only_at_the_top() {
        let json = br#"{"a,\"":"\\","b":{"c":[1,"]}:"]},"d":1.0E7}"#;
        let expected = [r#""a,\"""#, r#""\\""#, r#""b""#, r#"{"c":[1,"]}:"]}"#, r#""d""#, "1.0E7"];
        assert_eq!(items(json), expected.map(str::as_bytes));
        assert!(items(b"[]").is_empty());
        assert_eq!(text(br#""\uD83D\uDE00\n""#).unwrap(), "😀\n");
        assert_eq!(text(br#"["\n"]"#).unwrap(), r#"["\n"]"#);
    }

    #[test]
    fn takes_any_bytes() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let json: Vec<u8> = (0..random.usize(..10)).map(|_| *random.choice(br#""\{}[],:a"#).unwrap()).collect();
            assert!(items(&json).concat().len() <= json.len());
            assert!(text(&json).is_none_or(|text| text.len() <= json.len()));
        }
    }
}
