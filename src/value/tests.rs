use fastrand::Rng;

use super::*;
use crate::binlog::{Storage, Width};
use crate::charset::Charset;
use crate::schema::{Column, ColumnType as Type};

pub(super) fn hex(text: &str) -> Vec<u8> {
    let digits: Vec<u8> = text.chars().filter_map(|digit| digit.to_digit(16)).map(|digit| digit as u8).collect();
    digits.chunks(2).map(|pair| pair[0] << 4 | pair[1]).collect()
}

/// Changes, removes or moves a byte or two.
pub(super) fn mutate(bytes: &[u8], rng: &mut Rng) -> Vec<u8> {
    let mut bytes = bytes.to_vec();
    for _ in 0..rng.usize(1..=2) {
        let (here, there) = (rng.usize(..bytes.len()), rng.usize(..bytes.len()));
        match rng.u8(..4) {
            0 => bytes[here] = rng.u8(..),
            1 => bytes[here] = rng.u8(..16),
            2 => bytes.swap(here, there),
            _ => drop(bytes.remove(here)),
        }
    }
    bytes
}

fn codec(storage: Storage, kind: Type) -> Codec {
    let labels = ["a", "b\"", "😀"].map(String::from).into();
    Codec::new(storage, &Column { charset: Some(Charset::Latin1), labels, ..Column::new("c", kind) }).unwrap()
}

type Writer = fn(&Codec, &[u8], &mut Vec<u8>) -> Result<(), ValueError>;

fn through(write: Writer, codec: &Codec, bytes: &[u8]) -> Result<String, ValueError> {
    let mut out = b"10".to_vec();
    write(codec, bytes, &mut out)?;
    Ok(str::from_utf8(out.strip_prefix(b"10").unwrap()).unwrap().into())
}

fn json(codec: &Codec, bytes: &[u8]) -> String {
    through(Codec::write, codec, bytes).unwrap()
}

fn printed<T>(write: fn(T, &mut Vec<u8>), value: T) -> String {
    let mut out = Vec::new();
    write(value, &mut out);
    String::from_utf8(out).unwrap()
}

const BLOB: Storage = Storage::Blob { length_bytes: 2, compressed: false };
const COMPRESSED: Storage = Storage::Blob { length_bytes: 2, compressed: true };
const GEOMETRY: Storage = Storage::Geometry { length_bytes: 4 };

/// Storage, type, bytes and JSON.
const SAMPLES: &[(Storage, Type, &str, &str)] = &[
    (Storage::Integer { bytes: 1 }, Type::TinyInt, "80", "-128"),
    (Storage::Integer { bytes: 3 }, Type::MediumInt, "FFFFFF", "-1"),
    (Storage::Integer { bytes: 8 }, Type::BigInt, "0000000000000080", "-9223372036854775808"),
    (Storage::Float, Type::Float, "CDCCCC3D", "0.1"),
    (Storage::Double, Type::Double, "000000000000F0BF", "-1.0"),
    (Storage::Decimal { precision: 14, scale: 4 }, Type::Decimal, "81 0DFB38D2 04D2", "1234567890.1234"),
    (Storage::Decimal { precision: 14, scale: 4 }, Type::Decimal, "7E F204C72D FB2D", "-1234567890.1234"),
    (Storage::Decimal { precision: 4, scale: 4 }, Type::Decimal, "8001", "0.0001"),
    (Storage::Decimal { precision: 10, scale: 0 }, Type::Decimal, "81 00000000", "1000000000"),
    (Storage::Decimal { precision: 10, scale: 8 }, Type::Decimal, "80 00000000", "0E-8"),
    (Storage::Decimal { precision: 10, scale: 8 }, Type::Decimal, "8A 00000000", "10.00000000"),
    (Storage::Decimal { precision: 10, scale: 8 }, Type::Decimal, "80 00000064", "0.00000100"),
    (Storage::Decimal { precision: 10, scale: 8 }, Type::Decimal, "7F FFFFFFF3", "-1.2E-7"),
    (Storage::Bit { bits: 33 }, Type::Bit, "0100000000", "4294967296"),
    (Storage::Year, Type::Year, "00", "0"),
    (Storage::Year, Type::Year, "7C", "2024"),
    (Storage::Date, Type::Date, "5FCE0F", r#""2023-02-31""#),
    (Storage::Time { digits: 0 }, Type::Time, "4B9105", r#""-838:59:59""#),
    (Storage::Time { digits: 1 }, Type::Time, "7FFFFF F6", r#""-00:00:00.1""#),
    (Storage::Time { digits: 6 }, Type::Time, "801083 01E240", r#""01:02:03.123456""#),
    (Storage::OldTime { digits: 0 }, Type::Time, "590A80", r#""-838:59:59""#),
    (Storage::OldTime { digits: 1 }, Type::Time, "01CCE05F", r#""-00:00:00.1""#),
    (Storage::DateTime { digits: 3 }, Type::DateTime, "99B27EC000 04B0", r#""2024-01-31 12:00:00.120""#),
    (Storage::OldDateTime { digits: 0 }, Type::DateTime, "7787D105F15A0000", r#""9999-12-31 23:59:59""#),
    (Storage::Timestamp { digits: 0 }, Type::Timestamp, "FFFFFFFF", r#""2106-02-07 06:28:15""#),
    (Storage::Timestamp { digits: 1 }, Type::Timestamp, "00000000 32", r#""1970-01-01 00:00:00.5""#),
    (Storage::OldTimestamp { digits: 0 }, Type::Timestamp, "01000000", r#""1970-01-01 00:00:01""#),
    (Storage::OldTimestamp { digits: 1 }, Type::Timestamp, "00000001 05", r#""1970-01-01 00:00:01.5""#),
    (Storage::Enum { bytes: 1 }, Type::Enum, "00", r#""""#),
    (Storage::Enum { bytes: 2 }, Type::Enum, "0200", r#""b\"""#),
    (Storage::Set { bytes: 1 }, Type::Set, "05", r#"["a","\uD83D\uDE00"]"#),
    (Storage::Char { max_bytes: 9 }, Type::Char, "E90A", r#""é\n""#),
    (Storage::Char { max_bytes: 4 }, Type::Binary, "01", r#""AQAAAA==""#),
    (BLOB, Type::Blob, "0100", r#""AQA=""#),
    (BLOB, Type::Json, "5B 20 31 5D", "[1]"),
    (COMPRESSED, Type::Text, "00 E9", r#""é""#),
    (COMPRESSED, Type::Text, "89 01 4B0400", r#""a""#),
    (COMPRESSED, Type::Text, "81 01 789C4B040000620062", r#""a""#),
    (Storage::Json { length_bytes: 4 }, Type::Json, "05 FBFF", "-5"),
    (Storage::Vector { length_bytes: 4 }, Type::Vector, "0000803F 0000C07F", r#"[1.0,"NaN"]"#),
    (Storage::Char { max_bytes: 16 }, Type::Uuid, "0123456789AB", r#""01234567-89ab-0000-0000-000000000000""#),
    (Storage::Char { max_bytes: 4 }, Type::Inet4, "0A", r#""10.0.0.0""#),
    (Storage::Char { max_bytes: 16 }, Type::Inet6, "", r#""::""#),
    (Storage::Char { max_bytes: 16 }, Type::Inet6, "20010DB8 00000000 00010000 00000001", r#""2001:db8::1:0:0:1""#),
    (Storage::Char { max_bytes: 16 }, Type::Inet6, "00000000 00000000 0000FFFF C0000201", r#""::ffff:192.0.2.1""#),
    (GEOMETRY, Type::Point, "E6100000 00 00000001 4008000000000000 C004000000000000", r#""POINT (3 -2.5)""#),
    (GEOMETRY, Type::Geometry, "00000000 01 07000000 00000000", r#""GEOMETRYCOLLECTION EMPTY""#),
    (
        GEOMETRY,
        Type::Geometry,
        "00000000 01 07000000 01000000 01 04000000 01000000 01 01000000 000000000000F03F 0000000000000000",
        r#""GEOMETRYCOLLECTION (MULTIPOINT ((1 0)))""#,
    ),
];

#[test]
fn every_type_prints() {
    for &(storage, kind, bytes, expected) in SAMPLES {
        assert_eq!(json(&codec(storage, kind), &hex(bytes)), expected, "{storage:?}");
    }
}

#[test]
fn integers_print_as_the_standard_library_prints_them() {
    let signed = codec(Storage::Integer { bytes: 8 }, Type::BigInt);
    let column = Column { unsigned: true, ..Column::new("c", Type::BigInt) };
    let unsigned = Codec::new(Storage::Integer { bytes: 8 }, &column).unwrap();
    let mut rng = Rng::with_seed(5);
    let edges = (0..20).flat_map(|power| [10_u64.pow(power) - 1, 10_u64.pow(power)]);
    for number in edges.chain((0..20_000).map(|_| rng.u64(..) >> rng.u32(..64))) {
        assert_eq!(json(&unsigned, &number.to_le_bytes()), number.to_string());
        assert_eq!(json(&signed, &(!number).to_le_bytes()), (!number).cast_signed().to_string());
    }
}

#[test]
fn doubles_have_three_layouts() {
    for (number, column, document, coordinate) in [
        (-0.0, "-0.0", "-0.0", "-0"),
        (0.001, "0.001", "0.001", "0.001"),
        (-0.00099, "-9.9E-4", "-0.00099", "-0.00099"),
        (9999999.0, "9999999.0", "9999999.0", "9999999"),
        (1e7, "1.0E7", "10000000.0", "10000000"),
        (1.5e15, "1.5E15", "1.5e15", "1500000000000000"),
        (1234567890123456.8, "1.2345678901234568E15", "1234567890123456.8", "1234567890123456.8"),
        (1e-15, "1.0E-15", "0.000000000000001", "0.000000000000001"),
        (1e-16, "1.0E-16", "1e-16", "0.0000000000000001"),
        (2e23, "2.0E23", "2e23", "200000000000000000000000"),
    ] {
        assert_eq!(printed(float::write_double, number), column);
        assert_eq!(printed(float::write_json_double, number), document);
        assert_eq!(printed(float::write_coordinate, number), coordinate);
    }
    assert_eq!(printed(float::write_double, f64::from_bits(1)), "4.9E-324");
    assert_eq!(printed(float::write_float, f32::from_bits(1)), "1.4E-45");
}

#[test]
fn floats_read_back_to_the_same_bits() {
    let mut rng = Rng::with_seed(6);
    for _ in 0..10_000 {
        let double = if rng.bool() { f64::from_bits(rng.u64(..)) } else { rng.f64() * 10_f64.powi(rng.i32(-20..20)) };
        for write in [float::write_double, float::write_json_double, float::write_coordinate] {
            assert!(!double.is_finite() || printed(write, double).parse() == Ok(double), "{double}");
        }
        let single = f32::from_bits(rng.u32(..));
        assert!(!single.is_finite() || printed(float::write_float, single).parse() == Ok(single), "{single}");
    }
}

#[test]
fn timestamps_follow_the_calendar() {
    let codec = codec(Storage::Timestamp { digits: 0 }, Type::Timestamp);
    let mut seconds = 1_u32;
    for year in 1970..2106 {
        let february = if year % 4 == 0 && year != 2100 { 29 } else { 28 };
        for (month, days) in (1..).zip([31, february, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31]) {
            for day in 1..=days {
                assert_eq!(json(&codec, &seconds.to_be_bytes()), format!("\"{year}-{month:02}-{day:02} 00:00:01\""));
                seconds += 86_400;
            }
        }
    }
}

#[test]
fn only_a_wholly_zero_date_is_zero() {
    for (storage, kind, bytes, expected) in [
        (Storage::Date, Type::Date, "000000", true),
        (Storage::Date, Type::Date, "00D00F", false),
        (Storage::DateTime { digits: 2 }, Type::DateTime, "8000000000 00", true),
        (Storage::DateTime { digits: 2 }, Type::DateTime, "8000000000 01", false),
        (Storage::OldDateTime { digits: 1 }, Type::DateTime, "000000000000", true),
        (Storage::Timestamp { digits: 0 }, Type::Timestamp, "00000000", true),
        (Storage::Time { digits: 0 }, Type::Time, "800000", false),
    ] {
        assert_eq!(codec(storage, kind).is_zero_date(&hex(bytes)), expected, "{storage:?} {bytes}");
    }
}

#[test]
fn keys_and_text_have_their_own_forms() {
    for (storage, kind, bytes, key, text) in [
        (Storage::Char { max_bytes: 4 }, Type::Binary, "01", r#""AQ==""#, "AQ=="),
        (Storage::Char { max_bytes: 4 }, Type::Binary, "01000000", r#""AQ==""#, "AQ=="),
        (BLOB, Type::Blob, "0100", r#""AQA=""#, "AQA="),
        (COMPRESSED, Type::Text, "00 22E9", r#""\"é""#, "\"é"),
        (Storage::Date, Type::Date, "000000", r#""0000-00-00""#, "0000-00-00"),
        (Storage::Enum { bytes: 1 }, Type::Enum, "02", r#""b\"""#, "b\""),
        (Storage::Set { bytes: 1 }, Type::Set, "03", r#"["a","b\""]"#, "[a, b\"]"),
        (Storage::Year, Type::Year, "01", "1901", "1901"),
        (BLOB, Type::Json, "226122", r#""a""#, r#""a""#),
    ] {
        assert_eq!(through(Codec::write_key, &codec(storage, kind), &hex(bytes)).unwrap(), key);
        assert_eq!(through(Codec::write_text, &codec(storage, kind), &hex(bytes)).unwrap(), text);
    }
}

#[test]
fn a_definition_that_does_not_fit_is_refused() {
    for (storage, kind) in [(Storage::Integer { bytes: 8 }, Type::Int), (BLOB, Type::Enum), (Storage::Date, Type::Time)]
    {
        let error = Codec::new(storage, &Column::new("c", kind)).unwrap_err();
        assert_eq!(error, ValueError::TypeMismatch { storage, kind });
    }
    assert_eq!(Codec::new(BLOB, &Column::new("c", Type::Text)).unwrap_err(), ValueError::UnknownCharset);
    for codec in [codec(Storage::Enum { bytes: 1 }, Type::Enum), codec(Storage::Set { bytes: 1 }, Type::Set)] {
        assert_eq!(through(Codec::write, &codec, &[8]), Err(ValueError::UnknownMember { known: 3 }));
    }
}

#[test]
fn input_past_a_limit_is_refused() {
    let nested = hex(&format!("00000000{}", "01 07000000 01000000".repeat(NESTING_MAX + 2)));
    assert_eq!(through(Codec::write, &codec(GEOMETRY, Type::Geometry), &nested), Err(ValueError::TooDeep));
    let compressed = |bytes| through(Codec::write, &codec(COMPRESSED, Type::Blob), &hex(bytes));
    assert_eq!(compressed("8C 40000001 4B0400"), Err(ValueError::TooLarge));
    assert_eq!(compressed("89 00 4B0400"), Err(ValueError::Malformed("compressed column")));
}

#[test]
fn garbage_gives_json_or_an_error() {
    let mut rng = Rng::with_seed(7);
    let temporals = (0..=6).flat_map(|digits| {
        [
            (Storage::Time { digits }, Type::Time),
            (Storage::OldTime { digits }, Type::Time),
            (Storage::DateTime { digits }, Type::DateTime),
            (Storage::OldDateTime { digits }, Type::DateTime),
            (Storage::Timestamp { digits }, Type::Timestamp),
            (Storage::OldTimestamp { digits }, Type::Timestamp),
        ]
    });
    let samples = SAMPLES.iter().map(|&(storage, kind, bytes, _)| (storage, kind, hex(bytes)));
    for (storage, kind, sample) in samples.chain(temporals.map(|(storage, kind)| (storage, kind, Vec::new()))) {
        let codec = codec(storage, kind);
        for _ in 0..500 {
            let bytes = match (rng.u8(..3), storage.width()) {
                (0, _) if sample.len() > 1 => mutate(&sample, &mut rng),
                (1, Width::Fixed(len)) => (0..len).map(|_| rng.u8(..)).collect(),
                _ => (0..rng.u8(..24)).map(|_| rng.u8(..)).collect(),
            };
            let json = through(Codec::write, &codec, &bytes);
            assert_eq!(
                through(Codec::write_text, &codec, &bytes).is_ok(),
                through(Codec::write_key, &codec, &bytes).is_ok()
            );
            assert!(!codec.is_zero_date(&bytes) || json.as_ref().unwrap().starts_with("\"0000-00-00"));
            assert!(json.iter().all(|json| serde_json::from_str::<serde_json::Value>(json).is_ok()), "{json:?}");
        }
    }
}
