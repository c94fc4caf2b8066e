//! What to `SELECT` for a column, and how a message's value must relate to it. Nothing here uses the daemon's code.

use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::Value;

#[derive(Clone, Copy, Debug)]
pub enum Oracle {
    /// A number with the same digits.
    Exact,
    Bit,
    Float,
    Double,
    Text,
    Base64,
    Set,
    /// The same members in the same order, with numbers spelled alike.
    Json,
    /// For MySQL 5.7, which spells doubles otherwise than later releases, and leaves U+001F and base64's line ends raw.
    JsonByValue,
    Wkt,
    Vector,
}

impl Oracle {
    /// Text comes in hex, so that no byte of it upsets the client's table.
    pub fn select(self, column: &str) -> String {
        let shown = match self {
            Self::Exact => format!("{column} + 0"),
            Self::Bit => format!("CAST({column} AS UNSIGNED)"),
            // MySQL drops digits when it converts a long double to a string, but not when it sends one.
            Self::Float | Self::Double => return format!("{column} * 1e0"),
            Self::Base64 => format!("REPLACE(TO_BASE64({column}), '\\n', '')"),
            Self::Wkt => format!("ST_AsText({column})"),
            Self::Vector => format!("HEX({column})"),
            Self::JsonByValue => format!(r"REPLACE(REPLACE({column}, '\n', '\\n'), _utf8mb4 x'1F', '\\u001f')"),
            Self::Text | Self::Set | Self::Json => column.into(),
        };
        format!("HEX(CONVERT({shown} USING utf8mb4))")
    }

    #[track_caller]
    pub fn check(self, got: &Value, cell: &str, place: &str) {
        if cell == "NULL" {
            return assert!(got.is_null(), "{place}: {got} for NULL");
        }
        let shown = match self {
            Self::Float | Self::Double => cell.into(),
            _ => String::from_utf8(unhex(cell)).expect("SELECT shows UTF-8"),
        };
        let forms = self.comparable(got, &shown);
        let (got, shown) =
            forms.unwrap_or_else(|| panic!("{place}: {:.200} is not a {self:?} like {shown:.200}", got.to_string()));
        let common = got.chars().zip(shown.chars()).take_while(|(a, b)| a == b).count();
        let excerpt = |text: &str| text.chars().skip(common.saturating_sub(60)).take(160).collect::<String>();
        assert!(got == shown, "{place}\nmessage: {:?}\n SELECT: {:?}", excerpt(&got), excerpt(&shown));
    }

    /// Brings the message's value and the selected text to one form.
    fn comparable(self, got: &Value, shown: &str) -> Option<(String, String)> {
        let json = || serde_json::from_str::<Value>(shown).ok();
        Some(match self {
            Self::Exact | Self::Bit => (without_exponent(got.as_number()?.as_str()), shown.into()),
            Self::Float => (single(got)?.to_string(), (shown.parse::<f64>().ok()? as f32).to_string()),
            Self::Double => (got.as_f64()?.to_string(), shown.parse::<f64>().ok()?.to_string()),
            Self::Text | Self::Base64 => (got.as_str()?.into(), shown.into()),
            Self::Set => (got.to_string(), shown.split_terminator(',').collect::<Value>().to_string()),
            Self::Json => (got.to_string(), json()?.to_string()),
            Self::JsonByValue => (respell_numbers(&got.to_string()), respell_numbers(&json()?.to_string())),
            Self::Wkt => (steady_wkt(got.as_str()?), steady_wkt(shown)),
            Self::Vector => {
                let numbers: Vec<f32> = got.as_array()?.iter().map(single).collect::<Option<_>>()?;
                let stored: Vec<f32> = unhex(shown).as_chunks().0.iter().copied().map(f32::from_le_bytes).collect();
                (format!("{numbers:?}"), format!("{stored:?}"))
            }
        })
    }
}

fn unhex(text: &str) -> Vec<u8> {
    (0..text.len()).step_by(2).map(|start| u8::from_str_radix(&text[start..start + 2], 16).unwrap()).collect()
}

fn single(number: &Value) -> Option<f32> {
    number.as_number()?.as_str().parse().ok()
}

/// Turns `-1.20E-7` into `-0.000000120`.
fn without_exponent(number: &str) -> String {
    let Some((mantissa, exponent)) = number.split_once(['e', 'E']) else { return number.into() };
    let zeros = "0".repeat(exponent.strip_prefix('-').unwrap().parse::<usize>().unwrap() - 1);
    let sign = if mantissa.starts_with('-') { "-" } else { "" };
    format!("{sign}0.{zeros}{}", mantissa.replace(['-', '.'], ""))
}

fn respell_numbers(text: &str) -> String {
    static NUMBER: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"[0-9]+(\.[0-9]+)?([eE][-+]?[0-9]+)?").unwrap());
    NUMBER.replace_all(text, |number: &Captures| format!("{:e}", number[0].parse::<f64>().unwrap())).into()
}

/// The servers differ in spaces, and in whether the points of a MULTIPOINT have brackets.
fn steady_wkt(text: &str) -> String {
    static LONE_POINT: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"([(,])\(([^(),]*)\)").unwrap());
    let tight = text.replace(", ", ",").replace(" (", "(").replace("()", " EMPTY");
    respell_numbers(&LONE_POINT.replace_all(&tight, "$1$2"))
}
