CREATE TABLE products AS SELECT id, 'product ' || id AS name FROM generate_series(1, 200) AS id;
CREATE TABLE stock AS SELECT id AS product, 0 AS reserved FROM products;
CREATE TABLE orders (id serial PRIMARY KEY, customer int, placed timestamptz DEFAULT now());
ALTER ROLE shop SET statement_timeout = '2s';
