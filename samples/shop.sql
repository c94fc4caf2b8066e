-- The daemon learns each table from the statement that creates it.
CREATE DATABASE shop CHARACTER SET utf8mb4;
CREATE TABLE shop.orders (
  id INT PRIMARY KEY,
  customer VARCHAR(40),
  total DECIMAL(8,2),
  state ENUM('new', 'paid', 'sent'),
  details JSON
);

-- An insert gives the whole row.
INSERT INTO shop.orders VALUES (1, 'Zoë', 19.90, 'new', '{"gift": true}');

-- An update adds "old": what the changed columns held before.
UPDATE shop.orders SET state = 'paid' WHERE id = 1;

-- The rows of a transaction share an "xid", and the last one has "commit".
BEGIN;
INSERT INTO shop.orders VALUES (2, '王小明', 5.00, 'new', NULL);
INSERT INTO shop.orders VALUES (3, 'Sam', 120.50, 'new', NULL);
COMMIT;

-- What is rolled back gives no message.
BEGIN;
DELETE FROM shop.orders;
ROLLBACK;

-- Messages follow a change to the table.
ALTER TABLE shop.orders ADD COLUMN sent_at DATETIME AFTER state;
UPDATE shop.orders SET state = 'sent', sent_at = '2025-03-01 09:30:00' WHERE id = 1;

-- A delete gives the row as it was.
DELETE FROM shop.orders WHERE id = 2;
