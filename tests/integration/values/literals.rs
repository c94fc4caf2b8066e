//! Random SQL values, which lean towards the edges of their ranges.

use std::ops::RangeInclusive;

use fastrand::Rng;

pub fn pick<T: Clone>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())].clone()
}

pub fn list(rng: &mut Rng, count: RangeInclusive<usize>, mut item: impl FnMut(&mut Rng) -> String) -> String {
    (0..rng.usize(count)).map(|_| item(rng)).collect::<Vec<_>>().join(", ")
}

pub fn hex(bytes: &[u8]) -> String {
    format!("x'{}'", bytes.iter().map(|byte| format!("{byte:02x}")).collect::<String>())
}

pub fn string(text: &str) -> String {
    format!("CONVERT({} USING utf8mb4)", hex(text.as_bytes()))
}

fn edgy(rng: &mut Rng, range: RangeInclusive<usize>) -> usize {
    let between = rng.usize(range.clone());
    pick(rng, &[*range.start(), *range.end(), between, between, between])
}

pub fn integer(rng: &mut Rng, bits: u32, is_signed: bool) -> String {
    let most = u64::MAX >> (64 - bits) >> u32::from(is_signed);
    let any = (rng.u64(..) & most) >> rng.u32(..bits);
    let number = i128::from(pick(rng, &[0, most, any, any, any, any]));
    if is_signed && rng.bool() { -number - 1 } else { number }.to_string()
}

pub fn decimal(rng: &mut Rng, precision: usize, scale: usize) -> String {
    let (zeros, style) = (edgy(rng, 0..=precision), rng.u8(..4));
    let digit = |place| match style {
        _ if place < zeros => '0',
        0 => '9',
        1 if rng.u8(..12) > 0 => '0',
        _ => rng.digit(10),
    };
    let digits: String = (0..precision).map(digit).collect();
    let (whole, fraction) = digits.split_at(precision - scale);
    format!("'{}0{whole}.{fraction}'", pick(rng, &["", "-"]))
}

pub fn double(rng: &mut Rng) -> String {
    let number = match rng.u8(..4) {
        0 => f64::from_bits(rng.u64(..f64::MAX.to_bits())),
        1 => f64::from(rng.u16(..)) / 8.0,
        2 => format!("{}e{}", rng.u16(..200), rng.i8(-20..20)).parse().unwrap(),
        _ => rng.f64() * 10_f64.powi(rng.i32(-20..20)),
    };
    format!("{:e}", if rng.bool() && number > 0.0 { -number } else { number })
}

pub fn single(rng: &mut Rng) -> f32 {
    let number = if rng.bool() { f32::from_bits(rng.u32(..f32::MAX.to_bits())) } else { rng.f32() * 1e4 };
    if rng.bool() { -number } else { number }
}

/// With zero parts, and days that the month lacks.
pub fn date(rng: &mut Rng) -> String {
    format!("{:04}-{:02}-{:02}", edgy(rng, 0..=9999), edgy(rng, 0..=12), edgy(rng, 0..=31))
}

pub fn time(rng: &mut Rng, hours_max: usize, digits: usize) -> String {
    let fraction = edgy(rng, 0..=10_usize.pow(digits as u32) - 1);
    format!("{:02}:{:02}:{:02}.{fraction:0digits$}", edgy(rng, 0..=hours_max), edgy(rng, 0..=59), edgy(rng, 0..=59))
}

pub fn timestamp(rng: &mut Rng, digits: usize) -> String {
    match edgy(rng, 0..=i32::MAX as usize) {
        0 => "0".into(),
        seconds => format!("FROM_UNIXTIME({seconds}.{:0digits$})", rng.u32(..10_u32.pow(digits as u32))),
    }
}

/// Often with zeros at the end, which the binlog leaves out of a BINARY.
pub fn bytes(rng: &mut Rng, len: RangeInclusive<usize>) -> Vec<u8> {
    let zeros_in_four = rng.u8(..4);
    (0..edgy(rng, len)).map(|_| if rng.u8(..4) < zeros_in_four { 0 } else { rng.u8(..) }).collect()
}

pub fn text(rng: &mut Rng, chars_max: usize) -> String {
    let plain_in_ten = pick(rng, &[0, 5, 9, 10]);
    let len = edgy(rng, 0..=chars_max);
    let char = |_| match (rng.u8(..10) < plain_in_ten, rng.u8(..8)) {
        (true, _) => rng.char(' '..='~'),
        (_, 0) => pick(rng, &['"', '\\', ' ', '\'', '\u{7F}', '\u{2028}', '\u{FEFF}', '\u{FFFF}']),
        (_, 1) => rng.char('\0'..' '),
        (_, 2 | 3) => rng.char('\u{80}'..'\u{700}'),
        (_, 4 | 5) => rng.char('\u{4E00}'..'\u{A000}'),
        (_, 6) => rng.char('\u{800}'..='\u{FFFF}'),
        _ => rng.char('\u{10000}'..),
    };
    (0..len).map(char).collect()
}

pub const SHAPES: [&str; 7] =
    ["POINT", "LINESTRING", "POLYGON", "MULTIPOINT", "MULTILINESTRING", "MULTIPOLYGON", "GEOMETRYCOLLECTION"];

pub fn wkt(rng: &mut Rng, shape: &str) -> String {
    // Of few digits, since not every server prints all seventeen.
    let point = |rng: &mut Rng| format!("{}e{} {}", rng.i32(..), rng.i8(-25..20), f64::from(rng.i16(..)) / 16.0);
    let line = |rng: &mut Rng| format!("({})", list(rng, 2..=4, point));
    let ring = |rng: &mut Rng| format!("({0}, {1}, {0})", point(rng), list(rng, 2..=4, point));
    let polygon = |rng: &mut Rng| format!("({})", list(rng, 1..=3, ring));
    let inside = match shape {
        "POINT" => point(rng),
        "LINESTRING" | "MULTIPOINT" => list(rng, 2..=5, point),
        "POLYGON" => list(rng, 1..=3, ring),
        "MULTILINESTRING" => list(rng, 1..=3, line),
        "MULTIPOLYGON" => list(rng, 1..=3, polygon),
        _ => list(rng, 1..=3, any_wkt),
    };
    format!("{shape}({inside})")
}

pub fn any_wkt(rng: &mut Rng) -> String {
    let shape = pick(rng, &SHAPES);
    wkt(rng, shape)
}
