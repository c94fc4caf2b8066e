//! Random JSON documents, and random edits of them.

use fastrand::Rng;

use super::literals::{self, hex, list, pick, string};

/// Few, so that edits hit members that exist. Most need quotes in a path.
const KEYS: [&str; 7] = ["a", "b", "zz", "é", "two words", "q\"\\\n.[", ""];

/// An expression for one of MySQL's documents, with values of SQL types that JSON text cannot hold.
pub fn binary(rng: &mut Rng) -> String {
    match rng.u8(..10) {
        0 => format!("JSON_EXTRACT(JSON_ARRAY({}), '$[0]')", scalar(rng)),
        // Past 64 KiB a container takes the large format.
        1 => format!("JSON_ARRAY(REPEAT('x', 66000), {})", list(rng, 5..=20, |rng| value(rng, 1))),
        2 => format!("JSON_OBJECT('long', REPEAT('x', 66000), {})", list(rng, 1..=6, |rng| member(rng, 1))),
        _ => format!("JSON_ARRAY({})", list(rng, 0..=20, |rng| value(rng, 3))),
    }
}

fn value(rng: &mut Rng, depth: u8) -> String {
    match rng.u8(..5) {
        0 if depth > 0 => format!("JSON_ARRAY({})", list(rng, 0..=4, |rng| value(rng, depth - 1))),
        1 if depth > 0 => format!("JSON_OBJECT({})", list(rng, 0..=4, |rng| member(rng, depth - 1))),
        _ => scalar(rng),
    }
}

fn member(rng: &mut Rng, depth: u8) -> String {
    format!("{}, {}", string(pick(rng, &KEYS)), value(rng, depth))
}

fn scalar(rng: &mut Rng) -> String {
    let bits = pick(rng, &[16, 32, 64]);
    match rng.u8(..12) {
        0 => pick(rng, &["NULL", "TRUE", "FALSE"]).into(),
        1 => literals::integer(rng, bits, true),
        2 => format!("CAST({} AS UNSIGNED)", literals::integer(rng, bits, false)),
        3..=5 => literals::double(rng),
        6 => {
            let scale = rng.usize(..=20);
            format!("CAST({} AS DECIMAL(30, {scale}))", literals::decimal(rng, 30, scale))
        }
        7 => format!(
            "CAST('{} {}' AS {})",
            literals::date(rng),
            literals::time(rng, 23, 6),
            pick(rng, &["DATE", "DATETIME(6)"])
        ),
        8 => format!("CAST('{}{}' AS TIME(6))", pick(rng, &["", "-"]), literals::time(rng, 837, 6)),
        9 => hex(&literals::bytes(rng, 0..=130)),
        _ => string(&literals::text(rng, 70)),
    }
}

/// A document long enough that the server logs differences, and not the whole.
pub fn editable(rng: &mut Rng) -> String {
    let array = |rng: &mut Rng| format!("JSON_ARRAY({})", list(rng, 2..=5, |rng| value(rng, 1)));
    let object = |rng: &mut Rng| format!("JSON_OBJECT({})", list(rng, 3..=7, |rng| member(rng, 1)));
    let members = KEYS.map(|key| format!("{}, {}", string(key), if rng.bool() { array(rng) } else { object(rng) }));
    format!(
        "JSON_OBJECT('padding', REPEAT('x', {}), {})",
        pick(rng, &[3_000, 3_000, 3_000, 66_000]),
        members.join(", ")
    )
}

/// Nested calls of the three functions that the server can log as differences.
pub fn edit(column: &str, rng: &mut Rng) -> String {
    (0..rng.u8(1..=4)).fold(column.into(), |inner, _| match pick(rng, &["SET", "SET", "REPLACE", "REMOVE"]) {
        "REMOVE" => format!("JSON_REMOVE({inner}, {})", list(rng, 1..=2, path)),
        name => {
            format!("JSON_{name}({inner}, {})", list(rng, 1..=3, |rng| format!("{}, {}", path(rng), value(rng, 1))))
        }
    })
}

fn path(rng: &mut Rng) -> String {
    let key = |rng: &mut Rng| format!(".{}", serde_json::to_string(pick(rng, &KEYS)).unwrap());
    let mut path = format!("${}", key(rng));
    for _ in 0..pick(rng, &[0, 1, 1, 1, 1, 1, 2, 2]) {
        path += &if rng.bool() {
            key(rng)
        } else {
            pick(rng, &["[0]", "[1]", "[9]", "[last]", "[last-1]", "[last-9]"]).into()
        };
    }
    string(&path)
}

/// JSON text with whitespace between its tokens, as MariaDB keeps it.
pub fn text(rng: &mut Rng, depth: u8) -> String {
    let quoted = |rng: &mut Rng| serde_json::to_string(&literals::text(rng, 20)).unwrap();
    let token = match rng.u8(..6) {
        0 | 1 if depth > 0 => format!("[{} ]", list(rng, 0..=4, |rng| text(rng, depth - 1))),
        2 if depth > 0 => {
            format!("{{ {}}}", list(rng, 0..=4, |rng| format!("{} :{}", quoted(rng), text(rng, depth - 1))))
        }
        3 => literals::double(rng),
        4 => pick(rng, &["true", "false", "null", "1.50", "-0", "1E+3"]).into(),
        _ => quoted(rng),
    };
    let space = |rng: &mut Rng| pick(rng, &["", "", " ", "\t", "\r\n  "]);
    format!("{}{token}{}", space(rng), space(rng))
}
