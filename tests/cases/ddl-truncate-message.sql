-- With output_ddl, TRUNCATE gives table-truncate, shaped like table-drop, unless the table is filtered out.
-- expected: our own specification; Maxwell has no such message
-- servers: 8.4 mariadb
-- flags: --output_ddl=true "--filter=exclude: d.hidden"
CREATE DATABASE other;
CREATE TABLE other.u (id INT);
CREATE TABLE hidden (id INT);
CREATE TABLE t (id INT);
-- start
INSERT INTO t VALUES (1);
TRUNCATE TABLE t;
TRUNCATE hidden;
truncate`other`.u;
INSERT INTO t VALUES (2);
