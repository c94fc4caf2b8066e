//! The JSON paths in a partial update, such as `$.list[last-1]."two words"`.

use std::borrow::Cow;

pub(super) enum Step<'a> {
    Key(Cow<'a, [u8]>),
    Index(usize),
    /// Counted back from the last element.
    FromLast(usize),
}

/// Reads a path as the server prints it: with no spaces, wildcards or ranges.
pub(super) fn steps(path: &[u8]) -> Option<impl Iterator<Item = Option<Step<'_>>>> {
    let mut rest = path.strip_prefix(b"$")?;
    Some(std::iter::from_fn(move || match rest.split_off_first()? {
        b'.' if rest.starts_with(b"\"") => Some(quoted_key(&mut rest)),
        b'.' => Some(bare_key(&mut rest)),
        b'[' => Some(index(&mut rest)),
        _ => Some(None),
    }))
}

fn bare_key<'a>(rest: &mut &'a [u8]) -> Option<Step<'a>> {
    let len = memchr::memchr2(b'.', b'[', rest).unwrap_or(rest.len());
    Some(Step::Key(rest.split_off(..len)?.into()))
}

fn quoted_key<'a>(rest: &mut &'a [u8]) -> Option<Step<'a>> {
    let mut end = 1;
    while *rest.get(end)? != b'"' {
        end += if rest[end] == b'\\' { 2 } else { 1 };
    }
    let key: String = simd_json::from_slice(&mut rest.split_off(..=end)?.to_vec()).ok()?;
    Some(Step::Key(key.into_bytes().into()))
}

fn index<'a>(rest: &mut &'a [u8]) -> Option<Step<'a>> {
    let end = memchr::memchr(b']', rest)?;
    let text = str::from_utf8(&rest.split_off(..=end)?[..end]).ok()?;
    Some(match text.strip_prefix("last") {
        None => Step::Index(text.parse().ok()?),
        Some("") => Step::FromLast(0),
        Some(back) => Step::FromLast(back.strip_prefix('-')?.parse().ok()?),
    })
}
