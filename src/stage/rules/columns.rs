//! Lists of column names and `/regexes/`.

use std::str::FromStr;

use super::parse::{SyntaxError, check_size};
use super::pattern::{self, Pattern, REGEXES_MAX};

/// A parsed `exclude_columns`. Each item must match a whole name, in its case. The default matches nothing.
#[derive(Clone, Debug, Default)]
pub struct ColumnPatterns(Vec<Pattern>);

impl ColumnPatterns {
    pub fn matches(&self, column: &str) -> bool {
        self.0.iter().any(|pattern| pattern.matches(column.as_bytes()))
    }
}

impl FromStr for ColumnPatterns {
    type Err = SyntaxError;

    fn from_str(text: &str) -> Result<Self, SyntaxError> {
        check_size(text)?;
        let mut patterns = Vec::new();
        let mut regex_count = 0;
        let mut rest = text;
        loop {
            rest = rest.trim_start_matches(|c: char| c == ',' || c.is_whitespace());
            if rest.is_empty() {
                return Ok(Self(patterns));
            }
            let offset = text.len() - rest.len();
            let item = match rest.strip_prefix('/') {
                Some(_) if regex_count == REGEXES_MAX => {
                    Err(format!("there are more than {REGEXES_MAX} regexes; join some with `|`"))
                }
                Some(body) => {
                    regex_count += 1;
                    regex(body)
                }
                None => name(rest),
            };
            let (pattern, after) = item.map_err(|problem| SyntaxError::new(text, offset, problem))?;
            patterns.push(pattern);
            rest = after;
        }
    }
}

fn name(text: &str) -> Result<(Pattern, &str), String> {
    // Taken as part of the name, a quote or a comment would match nothing, and the column would be published.
    if text.starts_with(['\'', '"', '`']) {
        return Err("names are written without quotes here".into());
    }
    let (name, rest) = text.split_once(',').unwrap_or((text, ""));
    if name.contains(" # ") {
        return Err("a comment needs a line of its own; if the name holds ` # `, write it as a /regex/".into());
    }
    Ok((Pattern::Text(name.trim_end().into()), rest))
}

/// A regex may hold commas, so it runs to the slash that ends an item.
fn regex(text: &str) -> Result<(Pattern, &str), String> {
    let (body, rest) = text
        .match_indices('/')
        .map(|(offset, _)| (&text[..offset], text[offset + 1..].trim_start()))
        .find(|(_, rest)| rest.is_empty() || rest.starts_with(','))
        .ok_or("this / is never closed")?;
    Ok((Pattern::Regex(pattern::compile(&format!("^(?:{body})$"))?), rest))
}
