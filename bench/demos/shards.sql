-- 1. Partition a table over two servers. No option or setting needs tuning.
CREATE EXTENSION postgres_fdw_rs;
CREATE SERVER east FOREIGN DATA WRAPPER postgres_fdw_rs
    OPTIONS (host '127.0.0.1', port :'east_port', dbname 'postgres');
CREATE SERVER west FOREIGN DATA WRAPPER postgres_fdw_rs
    OPTIONS (host '127.0.0.1', port :'west_port', dbname 'postgres');
CREATE USER MAPPING FOR CURRENT_USER SERVER east OPTIONS (user 'postgres');
CREATE USER MAPPING FOR CURRENT_USER SERVER west OPTIONS (user 'postgres');

CREATE TABLE sales (id int, region int, cents int) PARTITION BY HASH (id);
CREATE FOREIGN TABLE sales_east PARTITION OF sales FOR VALUES WITH (MODULUS 2, REMAINDER 0)
    SERVER east OPTIONS (table_name 'sales');
CREATE FOREIGN TABLE sales_west PARTITION OF sales FOR VALUES WITH (MODULUS 2, REMAINDER 1)
    SERVER west OPTIONS (table_name 'sales');

-- 2. A bulk load flows to both shards.
\timing on
INSERT INTO sales SELECT n, n % 4, n % 997 FROM generate_series(1, 200000) n;
\timing off

-- 3. Each shard aggregates its own rows, and the local server combines the results.
EXPLAIN (ANALYZE, VERBOSE, COSTS OFF)
SELECT region, count(*), avg(cents) FROM sales GROUP BY region;

SELECT region, count(*), avg(cents) FROM sales GROUP BY region ORDER BY region;

-- 4. Each shard is asked for no more than the top five.
EXPLAIN (ANALYZE, VERBOSE, COSTS OFF) SELECT * FROM sales ORDER BY id DESC LIMIT 5;

-- 5. An UPDATE is one statement for each shard.
EXPLAIN (ANALYZE, VERBOSE, COSTS OFF) UPDATE sales SET cents = cents + 1 WHERE id <= 1000;

-- 6. A lookup by the key visits one shard.
EXPLAIN (ANALYZE, VERBOSE, COSTS OFF) SELECT * FROM sales WHERE id = 42;
