-- What happened before each state was saved. No test plays this file; it explains the recorded tables.
DROP DATABASE IF EXISTS sys;
CREATE DATABASE d;
USE d;
CREATE TABLE account (Id INT, region CHAR(2), code INT(10) ZEROFILL, mood ENUM('fine', 'it''s late'), junk INT,
  name VARCHAR(20) CHARACTER SET latin1, big BIGINT UNSIGNED, seen DATETIME(3), tags SET('a', 'b'), raw VARBINARY(4),
  PRIMARY KEY (region, id));
CREATE TABLE stock (sku VARCHAR(8) PRIMARY KEY, qty INT);
CREATE TABLE blue (id INT PRIMARY KEY, blue_value INT);
CREATE TABLE green (id INT PRIMARY KEY, green_value INT);
CREATE TABLE draft (id INT PRIMARY KEY, body TEXT);
CREATE TABLE doomed (id INT);
CREATE TABLE noise (id INT PRIMARY KEY, hits INT);
CREATE VIEW recent AS SELECT Id, name FROM account;
INSERT INTO stock VALUES ('bolt', 10), ('nut', 20), ('washer', NULL);
INSERT INTO noise VALUES (1, 0);

-- Step 1: Maxwell starts, takes its snapshot, and follows these.
INSERT INTO account VALUES (1, 'eu', 7, 'fine', 0, 'Zoë', 1, '2024-01-31 12:00:00.5', 'a', x'00FF');
ALTER TABLE account DROP COLUMN junk, ADD COLUMN score SMALLINT UNSIGNED AFTER region;
CREATE TABLE ticket (id INT PRIMARY KEY, serial_no SMALLINT(5) ZEROFILL, state ENUM('open', 'won''t fix'), took TIME(2));
CREATE TABLE badge (id INT PRIMARY KEY, label VARCHAR(10) COLLATE latin1_bin, mask BINARY(4));
INSERT INTO ticket VALUES (1, 1, 'open', '00:00:01');
RENAME TABLE draft TO article;
DROP TABLE doomed;
CREATE DATABASE e CHARACTER SET utf8mb4;
CREATE TABLE e.wide (t VARCHAR(10));
ALTER DATABASE e CHARACTER SET latin1;
INSERT INTO article VALUES (1, 'sent by Maxwell');
INSERT INTO blue VALUES (1, 1);
INSERT INTO maxwell.bootstrap (database_name, table_name) VALUES ('d', 'article');

-- Step 2: Maxwell restarts with bootstrapper=none, so these requests stay open. The second looks interrupted, and goes
-- first. The binlog before this step is purged.
FLUSH BINARY LOGS;
INSERT INTO maxwell.bootstrap (database_name, table_name, where_clause, comment) VALUES ('d', 'stock', 'qty > 15', 'large only');
INSERT INTO maxwell.bootstrap (database_name, table_name, started_at, inserted_rows) VALUES ('d', 'stock', NOW(), 2);
INSERT INTO maxwell.bootstrap (database_name, table_name, client_id) VALUES ('d', 'article', 'another');

-- Step 3, inside-sent only: Maxwell sends the row of blue, filters those of noise, and is killed.
BEGIN;
UPDATE blue STRAIGHT_JOIN noise USING (id) SET blue_value = 2, hits = 1;
UPDATE noise SET hits = 2;
COMMIT;

-- Step 3, inside-unsent only: a script suppresses row 2, the Kafka broker does not answer for row 3, Maxwell is killed.
BEGIN;
INSERT INTO blue VALUES (2, 2);
INSERT INTO blue VALUES (3, 3), (4, 4);
UPDATE blue SET blue_value = 5 WHERE id = 2;
COMMIT;

-- Step 4: Maxwell is stopped. A second one, with client_id=another, follows these and stores the swap.
INSERT INTO blue VALUES (5, 50);
RENAME TABLE blue TO spare, green TO blue, spare TO green;
INSERT INTO blue VALUES (6, 60);

-- Step 5, misread only: the first Maxwell catches up and stops. It stores this with an older heartbeat than the swap's.
ALTER TABLE noise CHANGE hits visits INT;
