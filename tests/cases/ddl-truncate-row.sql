-- With output_truncate, TRUNCATE gives a truncate message among the rows, once, unless the table is filtered out.
-- expected: our own specification; Maxwell has no such option
-- servers: 8.4 mariadb
-- flags: --output_truncate=true "--filter=exclude: d.hidden"
CREATE DATABASE other;
CREATE TABLE other.u (id INT);
CREATE TABLE hidden (id INT);
CREATE TABLE t (id INT PRIMARY KEY);
-- start
INSERT INTO t VALUES (1);
TRUNCATE hidden;
TRUNCATE other.u;
TRUNCATE TABLE t;
-- restart
INSERT INTO t VALUES (1);
