CREATE CATALOG lake PROPERTIES ("type" = "lance", "warehouse" = "/srv/lake");
CREATE TABLE lake.default.products (emb VECTOR(3));
INSERT INTO lake.default.products SELECT array(number, 1, 2) FROM numbers("number" = "300");
