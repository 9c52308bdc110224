CREATE TABLE t (id INT, s STRING);
INSERT INTO t VALUES (1, 'aab'), (2, '');
