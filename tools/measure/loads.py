"""The writes that speed is judged on. `scale` multiplies their size."""

from collections.abc import Callable
from dataclasses import dataclass

from rig import install
from rig.mysql import MySQL
from rig.shell import output


@dataclass(frozen=True)
class Load:
    """`prepare` runs before a reader takes its position. `write` fills the binlog and returns the rows changed.

    `columns` of `table` go into the checksum. The first is the key, and every reader spells their values alike.
    """

    prepare: Callable[[MySQL, float], object]
    write: Callable[[MySQL, float], int]
    table: str
    columns: list[str]


def sysbench(server: MySQL, *words: str) -> None:
    folder = install.debian("sysbench", packages=["sysbench"], bare=[], programs=["usr/bin/sysbench"])
    login = [f"--mysql-socket={server.folder}/socket", "--mysql-user=root", "--mysql-db=sbtest"]
    scripts = folder / "usr/share/sysbench"
    # Where the client library was unpacked too, it does not find its login plugins by itself.
    program = ["env", *(f"MARIADB_PLUGIN_DIR={path}" for path in folder.glob("usr/lib/*/libmariadb3/plugin"))]
    output(*program, folder / "bin/sysbench", "oltp_write_only.lua", *login, "--rand-seed=1", *words, cwd=scripts)


def numbers(first: int, last: int) -> str:
    """A table `s` of the numbers `n` in this range, for a SELECT that follows."""
    return f"WITH RECURSIVE s(n) AS (SELECT {first} UNION ALL SELECT n + 1 FROM s WHERE n < {last})"


def ranges(count: int, size: int) -> list[tuple[int, int]]:
    return [(first, min(first + size - 1, count)) for first in range(1, count + 1, size)]


def write_bulk(server: MySQL, scale: float) -> int:
    """sysbench's table load: inserts of about 190 bytes, some 2,700 to a transaction."""
    rows = round(2_000_000 * scale)
    sysbench(server, f"--table-size={rows}", "--create-secondary=off", "prepare")
    return rows


def oltp_table_size(scale: float) -> str:
    return f"--table-size={round(100_000 * scale)}"


def write_oltp(server: MySQL, scale: float) -> int:
    """sysbench's oltp_write_only: transactions of two updates, a delete and an insert."""
    transactions = round(200_000 * scale)
    sysbench(server, oltp_table_size(scale), f"--events={transactions}", "--time=0", "--threads=1", "run")
    return 4 * transactions


WIDE_TABLE = """CREATE TABLE sbtest.orders (
  id BIGINT UNSIGNED PRIMARY KEY, customer_id BIGINT, shop_id INT UNSIGNED, quantity SMALLINT, paid BOOL,
  flags BIT(12), total DECIMAL(12,2), tax DECIMAL(10,4), rate DECIMAL(20,10), latitude DOUBLE, longitude DOUBLE,
  score FLOAT, created_at DATETIME(6), updated_at TIMESTAMP(3) NULL, due DATE, slot TIME, season YEAR,
  state ENUM('new','paid','sent','lost'), tags SET('gift','fragile','cold','bulk'), token BINARY(16),
  currency CHAR(3) CHARSET ascii, email VARCHAR(120), name VARCHAR(80), city VARCHAR(60) CHARSET latin1,
  note TEXT, details JSON, thumbnail BLOB, coupon VARCHAR(20), refunded_at DATETIME, parent_id BIGINT)"""
WIDE_ROW = r"""n, n*7919%1000003, n%5000, n%40, n%2, n%4096, n*37%100000/100, n%9973/1000, n/7777,
  RAND(n)*90, RAND(n+1)*180, RAND(n+2), '2024-01-01' + INTERVAL n*61000001 MICROSECOND,
  '2024-06-01' + INTERVAL n*1001000 MICROSECOND, '2025-01-01' + INTERVAL n%700 DAY, SEC_TO_TIME(n%86400), 2000+n%30,
  1+n%4, n%16, UNHEX(MD5(n)), 'EUR', CONCAT('user', n, '@example.com'),
  ELT(1+n%4, 'Zoë Müller', '王小明', 'Sam O''Neil', 'Ирина 😀'), ELT(1+n%3, 'Köln', 'Oslo', 'São Paulo'),
  CONCAT('Leave it at the "back" door.\nCode ', MD5(n), REPEAT(' Thank you.', n%12)),
  JSON_OBJECT('sku', MD5(n), 'price', n%1000*0.25e0, 'sizes', JSON_ARRAY(n%50, n%7, 'XL'),
    'gift', JSON_OBJECT('wrap', n%2=0, 'to', NULL)),
  UNHEX(REPEAT(SHA1(n), 5)), IF(n%10, NULL, 'SPRING'), NULL, NULL"""


def write_wide(server: MySQL, scale: float) -> int:
    """30 columns of every common type: inserts, then as many updates, 500 to a transaction."""
    rows = round(200_000 * scale)
    batches = ranges(rows, 500)
    server.sql("".join(f"INSERT INTO sbtest.orders {numbers(*batch)} SELECT {WIDE_ROW} FROM s;" for batch in batches))
    change = "UPDATE sbtest.orders SET state = 1 + state % 4, total = total + 1 WHERE id BETWEEN {} AND {};"
    server.sql("".join(change.format(*batch) for batch in batches))
    return 2 * rows


NARROW_TABLE = "CREATE TABLE sbtest.events (id INT PRIMARY KEY, k INT, c VARCHAR(60))"


def write_one_transaction(server: MySQL, scale: float) -> int:
    """Inserts of about 50 bytes, all in one transaction."""
    rows = round(10_000_000 * scale)
    insert = "INSERT INTO sbtest.events {} SELECT n, n % 1000, SHA1(n) FROM s;"
    server.sql(f"BEGIN; {''.join(insert.format(numbers(*batch)) for batch in ranges(rows, 1000))} COMMIT")
    return rows


SYSBENCH_CHECK = "sbtest1", ["id", "k", "c", "pad"]
WIDE_CHECK = "orders", ["id", "customer_id", "quantity", "state", "email", "city"]
CATCH_UP = {
    "bulk": Load(lambda server, scale: None, write_bulk, *SYSBENCH_CHECK),
    "oltp": Load(
        lambda server, scale: sysbench(server, oltp_table_size(scale), "prepare"), write_oltp, *SYSBENCH_CHECK
    ),
    "wide": Load(lambda server, scale: server.sql(WIDE_TABLE), write_wide, *WIDE_CHECK),
}
ONE_TRANSACTION = Load(lambda server, scale: server.sql(NARROW_TABLE), write_one_transaction, "events", ["id", "c"])
