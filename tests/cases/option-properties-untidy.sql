-- A properties file with a byte-order mark, CRLF, blanks after booleans, numbers and mode names, and no last line end reads like a clean one.
-- expected: our own specification; Maxwell exits 1 at the tab after the number
-- flags: --config={dir}/option-properties-untidy.properties
CREATE TABLE card (card_no INT PRIMARY KEY, pin INT, held_by VARCHAR(10));
CREATE TABLE noise (id INT);
-- start
INSERT INTO card VALUES (1, 1111, 'Ada'), (2, 2222, NULL);
INSERT INTO noise VALUES (3);
