CREATE TABLE stock (item INT, qty INT) UNIQUE KEY (item);
CREATE TABLE sales (item INT, sold INT);
CREATE TABLE retired (item INT);
CREATE TABLE events (id INT, ver INT) UNIQUE KEY (id) PROPERTIES ("function_column.sequence_col" = "ver");
CREATE TABLE users (id INT, name STRING, city STRING) UNIQUE KEY (id);
CREATE TABLE accounts (id INT, balance INT) UNIQUE KEY (id);
CREATE TABLE ledger (payer INT, payee INT, amount INT);
