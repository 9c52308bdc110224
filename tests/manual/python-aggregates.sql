CREATE TABLE sales AS SELECT 1 AS shop, DATE '2031-04-09' AS day, 5 AS price;
