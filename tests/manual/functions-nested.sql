CREATE TABLE orders AS SELECT 1 AS id, 2 AS rate, [5, 20] AS prices, ['a', 'b'] AS names;
CREATE TABLE posts AS SELECT 1 AS id, ['a'] AS tags, {'a': 1} AS counts;
