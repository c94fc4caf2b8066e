//! A request's `where` is SQL by design. This keeps it one condition.

/// Fails if `text`, put between brackets, could end them or hide what follows. It is read as under a `sql_mode` with
/// backslash escapes, which the copying session has.
pub fn check_condition(text: &str) -> Result<(), String> {
    let refuse = |cause: &str| Err(format!("`where` must be one condition, but it has {cause}"));
    let (mut depth, mut rest) = (0_usize, text.as_bytes());
    while let Some((&byte, after)) = rest.split_first() {
        rest = after;
        match (byte, after) {
            (b'\'' | b'"' | b'`', _) => match after_quoted(byte, after) {
                Some(after) => rest = after,
                None => return refuse("a quote that is not closed"),
            },
            (b'(', _) => depth += 1,
            (b')', _) if depth == 0 => return refuse("a `)` that closes nothing"),
            (b')', _) => depth -= 1,
            (b';' | 0, _) => return refuse("the end of a statement"),
            (b'#', _) | (b'/', [b'*', ..]) | (b'-', [b'-'] | [b'-', ..=b' ' | 0x7f, ..]) => return refuse("a comment"),
            _ => {}
        }
    }
    if depth == 0 { Ok(()) } else { refuse("a `(` that is not closed") }
}

/// A doubled quote reads as two quoted texts side by side, which comes to the same.
fn after_quoted(quote: u8, mut rest: &[u8]) -> Option<&[u8]> {
    loop {
        match rest {
            [b'\\', _, after @ ..] if quote != b'`' => rest = after,
            [byte, after @ ..] if *byte == quote => return Some(after),
            [_, after @ ..] => rest = after,
            [] => return None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_one_condition_passes() {
        for good in [r"a = 'it''s; -- )' OR (`b)\` > 1--1)", r#"a IN (SELECT 1) AND b = "\")""#] {
            assert_eq!(check_condition(good), Ok(()), "{good}");
        }
        for bad in ["1; DROP TABLE t", "1) UNION (SELECT 1", "1 -- ", "1 --", "1 #", "1 /*! )*/", r"a = '\'", "(1"] {
            assert!(check_condition(bad).is_err(), "{bad}");
        }
    }
}
