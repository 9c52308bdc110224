CREATE FUNCTION embed(STRING) RETURNS ARRAY<FLOAT> AS $$
def embed(text): return [len(text)] * 3
$$;
CREATE CATALOG lake PROPERTIES ("type" = "lance", "warehouse" = "/srv/lake");
CREATE TABLE lake.default.products (sku INT, stock INT, blurb STRING, emb VECTOR(3));
INSERT INTO lake.default.products VALUES (1, 5, 'wool socks', [0.5, 1, 0]);
CREATE TABLE lake.default.articles (id INT, emb VECTOR(3));
INSERT INTO lake.default.articles VALUES (1, [1, 1, 1]);
SET lance_index_wait = true;
CREATE INDEX words ON lake.default.products (blurb) USING INVERTED;
