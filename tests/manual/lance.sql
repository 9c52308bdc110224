CREATE FUNCTION embed(STRING) RETURNS ARRAY<FLOAT> AS $$
def embed(text): return [len(text)] * 384
$$;
CREATE TABLE pages AS SELECT 1 AS id, 'text' AS body;
CREATE CATALOG given PROPERTIES ("type" = "lance", "warehouse" = "s3://pond/lake", "s3.region" = "us-east-1");
CREATE TABLE given.default.products AS SELECT 1 AS sku;
