use serde_json::Value;

use super::*;
use crate::value::tests::{hex, mutate};
use crate::value::{NESTING_MAX, ValueError};

/// Builds binary JSON in the small format, as a server would.
fn document(json: &str) -> Vec<u8> {
    let (tag, bytes) = encode(&serde_json::from_str(json).unwrap());
    [vec![tag], bytes].concat()
}

fn encode(value: &Value) -> (u8, Vec<u8>) {
    match value {
        Value::Null => (4, vec![0]),
        Value::Bool(truth) => (4, vec![2 - u8::from(*truth)]),
        Value::Number(number) => match number.as_i64() {
            Some(small @ -32768..32768) => (5, small.to_le_bytes()[..2].into()),
            Some(medium) => (7, i32::try_from(medium).unwrap().to_le_bytes().into()),
            None => (11, number.as_f64().unwrap().to_le_bytes().into()),
        },
        Value::String(text) => (12, [&[u8::try_from(text.len()).unwrap()], text.as_bytes()].concat()),
        Value::Array(values) => (2, container(&[], values.iter().map(encode).collect())),
        Value::Object(members) => {
            (0, container(&members.keys().collect::<Vec<_>>(), members.values().map(encode).collect()))
        }
    }
}

fn container(keys: &[&String], values: Vec<(u8, Vec<u8>)>) -> Vec<u8> {
    let field = |number: usize| u16::try_from(number).unwrap().to_le_bytes();
    let head = 4 + 4 * keys.len() + 3 * values.len();
    let (mut entries, mut data) = (Vec::new(), Vec::new());
    for key in keys {
        entries.extend([field(head + data.len()), field(key.len())].concat());
        data.extend(key.bytes());
    }
    for (tag, bytes) in &values {
        entries.push(*tag);
        if matches!(tag, 4 | 5) {
            entries.extend([bytes[0], bytes.get(1).copied().unwrap_or(0)]);
        } else {
            entries.extend(field(head + data.len()));
            data.extend(bytes);
        }
    }
    [&field(values.len())[..], &field(head + data.len()), &entries, &data].concat()
}

fn print(document: &[u8]) -> Result<String, ValueError> {
    let mut out = Vec::new();
    write_binary(document, &mut out).map(|()| String::from_utf8(out).unwrap())
}

const REPLACE: u8 = 0;
const INSERT: u8 = 1;
const REMOVE: u8 = 2;

fn diff(operation: u8, path: &str, value: &str) -> Vec<u8> {
    let counted = |bytes: &[u8]| [&[bytes.len() as u8], bytes].concat();
    let value = if operation == REMOVE { Vec::new() } else { counted(&document(value)) };
    [vec![operation], counted(path.as_bytes()), value].concat()
}

fn apply(before: &[u8], diffs: &[u8]) -> Result<String, ValueError> {
    let mut after = vec![b'>'];
    apply_json_diffs(before, diffs, &mut after)?;
    print(&after[1..])
}

const SAMPLE: &str = r#"{"a":[1,-70000,2.5,"é😀\u001f"],"b":{},"a \"b\"":{"c":null,"d":[true,false]}}"#;

#[test]
fn documents_print_without_spaces() {
    for json in [SAMPLE, "[]", "null", "-5", r#""""#] {
        assert_eq!(print(&document(json)).unwrap(), json);
    }
    assert_eq!(print(b"").unwrap(), "null");
}

#[test]
fn values_of_sql_types_print_as_select_shows_them() {
    for (bytes, json) in [
        ("0F F6 04 0402 8C32", "12.50"),
        ("0F 0A 08 00000000007EB219", r#""2024-01-31""#),
        ("0F 0C 08 C0D40100C07EB219", r#""2024-01-31 12:00:00.120000""#),
        ("0F 0B 08 E05EF87CEFFFFFFF", r#""-01:02:03.500000""#),
        ("0F 0F 02 CAFE", r#""base64:type15:yv4=""#),
        ("0F FD 02 6122", r#""a\"""#),
        ("08 FFFFFFFF", "4294967295"),
    ] {
        assert_eq!(print(&hex(bytes)).unwrap(), json);
    }
    let two_lines = [&[15, 252, 58][..], &[0; 58]].concat();
    assert_eq!(print(&two_lines).unwrap(), format!(r#""base64:type252:{}\nAA==""#, "A".repeat(76)));
}

#[test]
fn nesting_has_a_limit() {
    let nested =
        |depth| [vec![2], (1..depth).fold(container(&[], vec![]), |inner, _| container(&[], vec![(2, inner)]))];
    assert_eq!(print(&nested(NESTING_MAX).concat()).unwrap(), "[".repeat(NESTING_MAX) + &"]".repeat(NESTING_MAX));
    assert_eq!(print(&nested(NESTING_MAX + 1).concat()), Err(ValueError::TooDeep));
}

#[test]
fn parts_that_overlap_are_refused() {
    // Both elements of each array are the same bytes, which would stand for 2^60 values.
    let doubled = (0..60).fold(container(&[], vec![]), |inner, _| {
        let [low, high] = (10 + inner.len() as u16).to_le_bytes();
        [&[2, 0, low, high, 2, 10, 0, 2, 10, 0], &inner[..]].concat()
    });
    let contains_itself = hex("0100 0700 02 0000");
    for array in [doubled, contains_itself] {
        assert_eq!(print(&[vec![2], array].concat()), Err(binary::MALFORMED));
    }
}

#[test]
fn diffs_apply_in_order() {
    let diffs = [
        diff(REPLACE, "$.a[0]", r#"{"z":1}"#),
        diff(INSERT, "$.a[0].y", "70000"),
        diff(REMOVE, "$.a[last]", ""),
        diff(INSERT, "$.a[9]", r#""end""#),
        diff(INSERT, "$.a[last-1]", "0"),
        diff(REMOVE, r#"$."a \"b\"".d[0]"#, ""),
        diff(INSERT, "$.aa", "null"),
        diff(REMOVE, "$.b", ""),
    ];
    let after = r#"{"a":[{"y":70000,"z":1},-70000,0,2.5,"end"],"aa":null,"a \"b\"":{"c":null,"d":[false]}}"#;
    assert_eq!(apply(&document(SAMPLE), &diffs.concat()).unwrap(), after);
    assert_eq!(apply(&document(SAMPLE), b"").unwrap(), SAMPLE);
}

#[test]
fn a_diff_for_another_document_is_refused() {
    for (operation, path) in
        [(REPLACE, "$.z"), (REMOVE, "$.a[4]"), (INSERT, "$.a"), (INSERT, "$[0]"), (INSERT, "$.z.z")]
    {
        assert_eq!(apply(&document(SAMPLE), &diff(operation, path, "1")), Err(ValueError::DiffMismatch), "{path}");
    }
}

#[test]
fn damaged_documents_and_diffs_give_json_or_an_error() {
    let before = document(SAMPLE);
    let diffs = [diff(INSERT, r#"$."a \"b\"".d[last-1]"#, "[1.5]"), diff(REMOVE, "$.a[1]", "")].concat();
    let mut rng = fastrand::Rng::with_seed(3);
    for _ in 0..10_000 {
        let (bad_before, bad_diffs) = (mutate(&before, &mut rng), mutate(&diffs, &mut rng));
        for json in [print(&bad_before), apply(&bad_before, &diffs), apply(&before, &bad_diffs)].iter().flatten() {
            assert!(serde_json::from_str::<Value>(json).is_ok(), "{json}");
        }
    }
}

fn compact(text: &str) -> String {
    let mut out = Vec::new();
    write_text(text, &mut out);
    String::from_utf8(out).unwrap()
}

#[test]
fn text_loses_only_the_whitespace_between_tokens() {
    let text = "\n{ \"k  \\\" \" :\r\n[ 1.50 , -0E+3,\t\"\\u00e9\\ud83d\\uDE00😀\", { } ] } ";
    assert_eq!(compact(text), r#"{"k  \" ":[1.50,-0E+3,"\u00e9\ud83d\uDE00😀",{}]}"#);
}

#[test]
fn text_that_is_not_json_becomes_a_string() {
    let too_deep = "[".repeat(NESTING_MAX + 1) + &"]".repeat(NESTING_MAX + 1);
    for text in ["", " ", "{\"open\": ", "[1,]", "1 2", "01", "1.", "\"\\x\"", "\"\\ud800\"", "\"\n\"", &too_deep] {
        assert_eq!(compact(text), serde_json::to_string(text).unwrap());
    }
}

#[test]
fn text_is_json_exactly_when_another_parser_says_so() {
    let sample = r#" {"a": [1.5e-3, -0, 10], "b\n\u00e9\ud83d\ude00": {"c": [true, false, null]}} "#;
    let mut rng = fastrand::Rng::with_seed(4);
    for _ in 0..10_000 {
        let text = String::from_utf8_lossy(&mutate(sample.as_bytes(), &mut rng)).into_owned();
        let expected = serde_json::from_str(&text).unwrap_or_else(|_| Value::String(text.clone()));
        assert_eq!(serde_json::from_str::<Value>(&compact(&text)).unwrap(), expected, "{text}");
    }
}
