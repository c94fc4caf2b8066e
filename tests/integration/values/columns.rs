//! Every column type, with a way to make its values.

use fastrand::Rng;

use super::documents;
use super::literals::{self, hex, list, pick, string};
use super::oracle::Oracle;
use crate::support::Flavor;

pub struct Column {
    pub definition: String,
    pub oracle: Oracle,
    pub literal: Box<dyn Fn(&mut Rng) -> String>,
}

fn column(definition: impl Into<String>, oracle: Oracle, literal: impl Fn(&mut Rng) -> String + 'static) -> Column {
    Column { definition: definition.into(), oracle, literal: Box::new(literal) }
}

pub fn numbers(rng: &mut Rng) -> Vec<Column> {
    let mut columns = vec![
        column("FLOAT", Oracle::Float, |rng| format!("{:e}", f64::from(literals::single(rng)))),
        column("DOUBLE", Oracle::Double, literals::double),
        column("YEAR", Oracle::Exact, |rng| if rng.u8(..8) == 0 { 0 } else { rng.u16(1901..=2155) }.to_string()),
    ];
    for (name, bits) in [("TINYINT", 8), ("SMALLINT", 16), ("MEDIUMINT", 24), ("INT", 32), ("BIGINT", 64)] {
        for suffix in ["", " UNSIGNED", " ZEROFILL"] {
            let literal = move |rng: &mut Rng| literals::integer(rng, bits, suffix.is_empty());
            columns.push(column(format!("{name}{suffix}"), Oracle::Exact, literal));
        }
    }
    for bits in [1, 7, 8, 9, 17, 31, 32, 33, 47, 56, 63, 64] {
        columns.push(column(format!("BIT({bits})"), Oracle::Bit, move |rng| literals::integer(rng, bits, false)));
    }
    let any_sizes = (0..30).map(|_| (rng.usize(1..=35), rng.usize(..=30))).map(|(whole, scale)| (whole + scale, scale));
    for (precision, scale) in any_sizes.chain([(1, 0), (1, 1), (9, 9), (18, 9), (30, 30), (65, 0), (65, 30)]) {
        let literal = move |rng: &mut Rng| literals::decimal(rng, precision, scale);
        columns.push(column(format!("DECIMAL({precision},{scale})"), Oracle::Exact, literal));
    }
    columns
}

pub fn temporals() -> Vec<Column> {
    let with_fraction = |digits| {
        [
            column(format!("TIME({digits})"), Oracle::Text, move |rng| {
                format!("'{}{}'", pick(rng, &["", "-"]), literals::time(rng, 838, digits))
            }),
            column(format!("DATETIME({digits})"), Oracle::Text, move |rng| {
                format!("'{} {}'", literals::date(rng), literals::time(rng, 23, digits))
            }),
            column(format!("TIMESTAMP({digits})"), Oracle::Text, move |rng| literals::timestamp(rng, digits)),
        ]
    };
    let date = column("DATE", Oracle::Text, |rng| format!("'{}'", literals::date(rng)));
    (0..=6).flat_map(with_fraction).chain([date]).collect()
}

pub fn bytes() -> Vec<Column> {
    let sizes = [
        ("BINARY(1)", 1),
        ("BINARY(16)", 16),
        ("BINARY(255)", 255),
        ("CHAR(5) CHARACTER SET binary", 5),
        ("VARBINARY(255)", 255),
        ("VARBINARY(256)", 256),
        ("TINYBLOB", 255),
        ("BLOB", 600),
        ("MEDIUMBLOB", 100),
        ("LONGBLOB", 100),
    ];
    sizes.map(|(name, most)| column(name, Oracle::Base64, move |rng| hex(&literals::bytes(rng, 0..=most)))).into()
}

/// Of every stored width. A number past an ENUM's last member gives the empty value.
pub fn members(rng: &mut Rng) -> Vec<Column> {
    let mut labels = |count: u32| {
        let label = |index| format!("'{}{index}'", pick(rng, &["a", "é", "中", "it''s", r"back\\", "\"", r"\t", " "]));
        (0..count).map(label).collect::<Vec<_>>().join(", ")
    };
    let mut columns = Vec::new();
    for (count, charset) in [(3, "utf8mb4"), (255, "latin1"), (256, "gbk"), (20, "utf16")] {
        let definition = format!("ENUM({}) CHARACTER SET {charset}", labels(count));
        columns.push(column(definition, Oracle::Text, move |rng| rng.u32(..=count + 1).to_string()));
    }
    for count in [1, 8, 9, 17, 32, 33, 64] {
        let definition = format!("SET({})", labels(count));
        columns.push(column(definition, Oracle::Set, move |rng| literals::integer(rng, count, false)));
    }
    columns
}

pub fn spatial() -> Vec<Column> {
    let any = column("GEOMETRY", Oracle::Wkt, |rng| format!("ST_GeomFromText('{}')", literals::any_wkt(rng)));
    let of_shape =
        |shape| column(shape, Oracle::Wkt, move |rng| format!("ST_GeomFromText('{}')", literals::wkt(rng, shape)));
    literals::SHAPES.map(of_shape).into_iter().chain([any]).collect()
}

pub fn is_unicode(charset: &str) -> bool {
    charset.starts_with("utf") || charset == "ucs2"
}

pub fn texts(charsets: &[String]) -> Vec<Column> {
    let sizes = [("CHAR(3)", 3), ("CHAR(130)", 130), ("VARCHAR(70)", 70), ("TINYTEXT", 40), ("LONGTEXT", 100)];
    let of_charset = |charset: &String| {
        sizes.map(|(name, most)| {
            let charset = charset.clone();
            column(format!("{name} CHARACTER SET {charset}"), Oracle::Text, move |rng| text_in(&charset, most, rng))
        })
    };
    charsets.iter().flat_map(of_charset).collect()
}

fn text_in(charset: &str, chars_max: usize, rng: &mut Rng) -> String {
    if is_unicode(charset) || rng.u8(..4) > 0 {
        return format!("CONVERT({} USING {charset})", string(&literals::text(rng, chars_max)));
    }
    // Converted text has no unassigned codes. The server throws out those of these that are malformed.
    let code = |rng: &mut Rng| {
        let bytes = [rng.u8(0x81..), rng.u8(b'0'..=b'9'), rng.u8(0x81..), rng.u8(b'0'..=b'9')];
        let code = if rng.bool() { hex(&bytes) } else { hex(&[bytes[0], bytes[2]]) };
        format!("CONVERT({code} USING {charset})")
    };
    format!("CONCAT_WS('', {})", list(rng, 1..=8, code))
}

pub fn particular_to(flavor: Flavor) -> Vec<Column> {
    match flavor {
        Flavor::Mysql57 => vec![column("JSON", Oracle::JsonByValue, documents::binary)],
        Flavor::Mysql80 | Flavor::Mysql84 => vec![column("JSON", Oracle::Json, documents::binary)],
        Flavor::Mysql9 => vec![
            column("JSON", Oracle::Json, documents::binary),
            column("VECTOR(9)", Oracle::Vector, |rng| {
                hex(&(0..rng.usize(1..=9)).flat_map(|_| literals::single(rng).to_le_bytes()).collect::<Vec<_>>())
            }),
        ],
        Flavor::MariaDb => mariadb(),
    }
}

fn mariadb() -> Vec<Column> {
    let repeated = |rng: &mut Rng| format!("REPEAT({}, {})", string(&literals::text(rng, 12)), rng.u8(..21));
    let repeated_bytes = |rng: &mut Rng| format!("REPEAT({}, {})", hex(&literals::bytes(rng, 0..=9)), rng.u8(..29));
    vec![
        column("JSON", Oracle::Json, |rng| string(&documents::text(rng, 3))),
        column("UUID", Oracle::Text, |rng| {
            let mut bytes = literals::bytes(rng, 16..=16);
            // The server refuses some versions past 7.
            bytes[6] &= 0x7F;
            hex(&bytes)
        }),
        column("INET4", Oracle::Text, |rng| hex(&literals::bytes(rng, 4..=4))),
        column("INET6", Oracle::Text, |rng| {
            let prefix = pick(rng, &[&[][..], &[], &[0; 12], &[0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xFF, 0xFF]]);
            hex(&[prefix, &literals::bytes(rng, 16..=16)].concat()[..16])
        }),
        column("VARCHAR(254) COMPRESSED CHARACTER SET latin1", Oracle::Text, repeated),
        column("VARCHAR(255) COMPRESSED CHARACTER SET latin1", Oracle::Text, repeated),
        column("TEXT COMPRESSED", Oracle::Text, repeated),
        column("LONGTEXT COMPRESSED CHARACTER SET utf16", Oracle::Text, repeated),
        column("VARBINARY(300) COMPRESSED", Oracle::Base64, repeated_bytes),
        column("TINYBLOB COMPRESSED", Oracle::Base64, repeated_bytes),
    ]
}
