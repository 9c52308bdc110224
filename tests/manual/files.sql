CREATE TABLE sales AS SELECT 1 AS id;
SELECT * FROM sales INTO OUTFILE "file://sales/a" FORMAT AS PARQUET;
SELECT * FROM sales INTO OUTFILE "s3://pond/sales/day=1/a" FORMAT AS JSON
PROPERTIES ("compress_type" = "gz", "s3.region" = "us-east-1");
