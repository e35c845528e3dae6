-- 1. Reach the remote server's tables. No option needs tuning.
CREATE EXTENSION postgres_fdw_rs;
CREATE SERVER bank FOREIGN DATA WRAPPER postgres_fdw_rs
    OPTIONS (host '127.0.0.1', port :'remote_port', dbname 'postgres');
CREATE USER MAPPING FOR CURRENT_USER SERVER bank OPTIONS (user 'postgres');
IMPORT FOREIGN SCHEMA public FROM SERVER bank INTO public;

-- 2. An UPDATE goes to the remote as one statement.
EXPLAIN (ANALYZE, VERBOSE, COSTS OFF)
UPDATE pgbench_accounts SET abalance = abalance + aid WHERE aid <= 10000;

SELECT aid, bid, abalance FROM pgbench_accounts WHERE aid BETWEEN 9999 AND 10001 ORDER BY aid;

-- 3. Scan all million rows.
EXPLAIN (ANALYZE, VERBOSE, COSTS OFF, TIMING OFF) SELECT * FROM pgbench_accounts;

-- 4. The same scan through PostgreSQL's own postgres_fdw. Compare the execution times.
CREATE EXTENSION IF NOT EXISTS postgres_fdw;
CREATE SERVER stock FOREIGN DATA WRAPPER postgres_fdw
    OPTIONS (host '127.0.0.1', port :'remote_port', dbname 'postgres');
CREATE USER MAPPING FOR CURRENT_USER SERVER stock OPTIONS (user 'postgres');
CREATE SCHEMA stock;
IMPORT FOREIGN SCHEMA public FROM SERVER stock INTO stock;

EXPLAIN (ANALYZE, VERBOSE, COSTS OFF, TIMING OFF) SELECT * FROM stock.pgbench_accounts;
