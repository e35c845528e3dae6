//! Everyday reports over shards and local tables take few statements, and move few rows.

use super::routing::shop;
use crate::support::*;

/// A buyer comes twice, one is NULL, and some have no orders.
fn with_buyers() -> Shards {
    let shop = shop();
    shop.both(
        "CREATE TABLE buyers AS SELECT nullif(n % 40, 7) AS id, n * 150 AS upto FROM generate_series(1, 45) n;
         CREATE TABLE recent AS SELECT 0 AS tenant, 9000 + n AS id, n % 9 AS buyer, 'new' AS state,
             n::numeric(8, 2) AS total FROM generate_series(1, 50) n;
         CREATE VIEW everything AS TABLE orders UNION ALL TABLE recent;
         CREATE TABLE people (id int PRIMARY KEY, team int);
         INSERT INTO people SELECT n, n % 3 FROM generate_series(1, 20000) n;
         ANALYZE buyers, recent, people",
    );
    shop
}

#[test]
fn a_correlated_subquery_runs_once_for_all_outer_rows() {
    let shop = with_buyers();
    each(
        [
            "SELECT * FROM buyers b, LATERAL (SELECT count(*), sum(total) + 1 FROM {} WHERE buyer = b.id) s",
            "SELECT * FROM buyers b
                 LEFT JOIN LATERAL (SELECT count(*) AS n, 1 FROM {} WHERE buyer = b.id AND id < upto) s ON n < 99",
            "SELECT * FROM buyers b
                 LEFT JOIN LATERAL (SELECT max(id) FROM {} WHERE buyer = b.id GROUP BY state) s ON true",
            "SELECT id, (SELECT total FROM {} WHERE buyer = b.id ORDER BY id DESC LIMIT 1) FROM buyers b",
            "SELECT id FROM buyers b
                 WHERE 50 < (SELECT total FROM {} WHERE buyer = b.id AND id <= upto ORDER BY id DESC LIMIT 1 OFFSET 1)",
            "SELECT * FROM buyers b
                 LEFT JOIN LATERAL (SELECT id FROM {} WHERE buyer = b.id ORDER BY total DESC, id LIMIT 2) s ON true",
            "SELECT b.id, sum(total) FROM buyers b,
                 LATERAL (SELECT total FROM {} WHERE buyer = b.id ORDER BY id LIMIT 2 OFFSET 1) s GROUP BY 1",
            "SELECT p.id, s.*, (SELECT id FROM {} WHERE buyer = b.id ORDER BY id LIMIT 1) FROM products p
                 LEFT JOIN buyers b ON b.id = p.id, LATERAL (SELECT count(*) FROM {} WHERE buyer = b.id) s",
        ],
        |sql| {
            for sql in ["orders", "everything"].map(|table| sql.replace("{}", table)) {
                shop.agrees(&sql);
                let traffic = shop.traffic(&sql);
                let is_batched = traffic.messages < 100 && traffic.bytes_received < 30_000;
                assert!(is_batched, "{sql}\n{}", shop.local.plan(&sql));
            }
        },
    );
}

#[test]
fn a_subquery_is_not_run_for_keys_that_could_change_the_outcome() {
    let shop = with_buyers();
    shop.local.run("SET postgres_fdw_rs.debug_force_rewrite = on");
    each(
        [
            "SELECT (SELECT id FROM orders WHERE buyer IS NOT DISTINCT FROM b.id ORDER BY id LIMIT 1) FROM buyers b",
            "SELECT (SELECT count(*) FROM orders WHERE buyer = b.id OR id = 1) FROM buyers b",
            "SELECT CASE WHEN id <> 3 THEN
                 (SELECT 9 / (buyer - 3) FROM orders WHERE buyer = b.id ORDER BY id LIMIT 1) END FROM buyers b",
            "SELECT s FROM buyers b, LATERAL (SELECT state FROM orders WHERE buyer = b.id ORDER BY id LIMIT 1) s",
            "SELECT s.* FROM buyers b, LATERAL (SELECT state FROM orders WHERE buyer = b.id AND id < 300
                 ORDER BY state FETCH FIRST ROW WITH TIES) s",
            "SELECT s.* FROM buyers b, LATERAL (SELECT id FROM orders WHERE buyer = b.id AND id < 99 LIMIT NULL) s",
            "SELECT * FROM buyers b LEFT JOIN (products p JOIN LATERAL
                 (SELECT id FROM orders WHERE buyer = b.id ORDER BY id LIMIT 2) s ON s.id = p.id) ON true",
            "SELECT (SELECT n::text || id FROM orders WHERE buyer = n ORDER BY id LIMIT 1)
                 FROM (VALUES (1.0), (1.00)) v (n)",
        ],
        |sql| shop.agrees(sql),
    );
}

#[test]
fn a_preserved_side_sends_its_keys() {
    let shop = with_buyers();
    each(
        [
            "SELECT p.id, b.id, count(*), sum(count * 2.5) FROM products p CROSS JOIN buyers b
                 LEFT JOIN lines ON product = p.id AND order_id = b.id WHERE p.id < 9 GROUP BY 1, 2",
            "SELECT upto, count(*), count(o.id), avg(total), count(*) FILTER (WHERE total > 9) FROM buyers b
                 LEFT JOIN orders o ON o.id >= upto AND o.id < upto + 100 AND b.id > 3 GROUP BY 1",
            "SELECT b.id, count(DISTINCT state) FROM buyers b LEFT JOIN everything ON buyer = b.id AND b.id < 9 GROUP BY 1",
        ],
        |sql| shop.moves_little(sql),
    );
    shop.local.run("SET postgres_fdw_rs.debug_force_rewrite = on");
    each(
        [
            "SELECT b.id, count(*) FROM buyers b LEFT JOIN orders ON buyer IS NOT DISTINCT FROM b.id GROUP BY 1",
            "SELECT b.id, sum(coalesce(total, 1)), count(1) FROM buyers b LEFT JOIN orders ON buyer = b.id GROUP BY 1",
            "SELECT buyer, count(*) FROM buyers b FULL JOIN orders ON buyer = b.id GROUP BY 1",
            "SELECT count(*) FROM products p LEFT JOIN (buyers b LEFT JOIN orders ON buyer = b.id) ON b.id = p.id",
        ],
        |sql| shop.agrees(sql),
    );
}

#[test]
fn a_preserved_side_with_more_keys_than_groups_is_read_once() {
    let shop = with_buyers();
    let sql =
        "SELECT p.id, count(o.id) FROM people p LEFT JOIN orders o ON buyer = p.id GROUP BY 1";
    shop.agrees(sql);
    assert_eq!(shop.local.plan(sql).matches("on public.people").count(), 1);
}

#[test]
fn each_shard_sends_only_its_lowest_ranks() {
    let shop = with_buyers();
    let ranked = |outputs: &str, condition: &str| {
        format!(
            "SELECT * FROM (SELECT state, total, {outputs} FROM everything
                 WINDOW w AS (PARTITION BY state ORDER BY total DESC)) x WHERE {condition}"
        )
    };
    shop.moves_little(&ranked("row_number() OVER w AS r", "r <= 3"));
    shop.moves_little(&ranked("rank() OVER w AS r, dense_rank() OVER w", "r < 4"));
    shop.moves_little(&ranked("dense_rank() OVER w AS r, rank() OVER w", "r = 2"));
    shop.agrees(&ranked("rank() OVER w AS r, count(*) OVER ()", "r = 1"));
    shop.agrees(&ranked("rank() OVER w AS r, percent_rank() OVER w", "r < 9"));
    shop.agrees(&ranked("rank() OVER w AS r", "r > 2240"));
    // The rows that are ranked cannot be divided.
    shop.agrees(
        "SELECT * FROM (SELECT b.id, rank() OVER (PARTITION BY state ORDER BY upto) AS r
             FROM buyers b FULL JOIN orders o ON o.id = b.id) x WHERE r = 1",
    );
}

#[test]
fn views_with_queries_and_local_keys_hide_nothing() {
    let shop = with_buyers();
    shop.both(
        "CREATE VIEW staffed AS SELECT o.*, team FROM orders o JOIN people p ON p.id = buyer;
         CREATE VIEW labelled AS SELECT o.*, team FROM orders o LEFT JOIN people p ON p.id = o.id;
         CREATE FUNCTION band(numeric) RETURNS bool IMMUTABLE LANGUAGE sql AS 'SELECT $1 > 100';
         CREATE FUNCTION kind_of(int) RETURNS text STABLE LANGUAGE sql AS 'SELECT kind FROM products WHERE id = $1';
         SET work_mem = '128kB'",
    );
    each(
        [
            "SELECT team, sum(total) FROM staffed WHERE state <> 'state 1' GROUP BY 1 HAVING count(*) > 1",
            "SELECT state, count(DISTINCT buyer % 3) FROM labelled GROUP BY 1",
            "WITH big AS (SELECT * FROM orders WHERE total > 9)
                 SELECT (SELECT count(DISTINCT buyer) FROM big), (SELECT sum(total) FROM big WHERE tenant = 1)",
            "SELECT (SELECT kind FROM products WHERE id = product), sum(count) FROM lines GROUP BY 1",
            "SELECT kind_of(product), sum(count) FROM lines GROUP BY 1",
            "SELECT band(total), count(DISTINCT state) FROM orders GROUP BY 1",
            "SELECT kind, sum(count) + floor(random()) FROM lines JOIN products ON id = product
                 GROUP BY 1 ORDER BY sum(count), 1 LIMIT 3",
        ],
        |sql| shop.moves_little(sql),
    );
    shop.agrees("SELECT state, count(DISTINCT buyer) + count(*) FROM orders LEFT JOIN buyers b ON b.id = buyer GROUP BY 1");
    shop.agrees(
        "WITH few AS (SELECT * FROM orders WHERE buyer::text NOT LIKE '3')
             SELECT (SELECT count(*) FROM few WHERE 9 / (buyer - 3) > 0), (SELECT count(*) FROM few)",
    );
}

#[test]
fn several_distinct_aggregates_do_not_multiply() {
    let shards = Shards::new(2);
    shards.create("hits", "id int, a int, b int, c int", "id", "id");
    shards.both("INSERT INTO hits SELECT n, n % 41, nullif(n % 37, 0), n % 31 FROM generate_series(1, 20000) n");
    shards.local.run("ANALYZE hits");
    shards.moves_little(
        "SELECT count(DISTINCT a), sum(DISTINCT b), count(DISTINCT c), count(*), avg(id) FROM hits",
    );
    shards.agrees("SELECT c % 2, count(DISTINCT a), avg(DISTINCT b), count(DISTINCT c), max(a) FROM hits GROUP BY ROLLUP (1)");
    shards.agrees("SELECT count(DISTINCT a), count(DISTINCT b) FILTER (WHERE a > 3), array_agg(DISTINCT c) FROM hits");
}

#[test]
fn a_report_within_a_write_is_reduced() {
    let shop = shop();
    shop.create("totals", "kind text, n bigint", "kind", "kind, n");
    shop.both("ALTER TABLE products ADD sold bigint CHECK (sold < 1e6)");
    let report =
        "SELECT kind AS k, sum(count) AS n FROM lines JOIN products ON id = product GROUP BY 1";
    each(
        [
            "UPDATE products SET sold = n FROM ({}) r WHERE k = kind",
            "DELETE FROM products WHERE (kind, sold) IN ({}) AND id > 45",
            "MERGE INTO products USING ({}) r ON k = kind AND id > 44
                 WHEN MATCHED THEN UPDATE SET sold = 1 WHEN NOT MATCHED THEN INSERT VALUES (99, k, n)",
            "INSERT INTO totals {}",
            "WITH r AS ({}), saved AS (INSERT INTO totals SELECT k, -n FROM r RETURNING n) SELECT * FROM r, saved",
        ],
        |sql| {
            let sql = sql.replace("{}", report);
            let moved = shop.traffic(&format!("BEGIN; {sql}; ROLLBACK")).bytes_received;
            assert!(moved < 8000, "{sql}\nmoved {moved} bytes:\n{}", shop.local.plan(&sql));
            shop.writes_alike("products", &sql);
            shop.agrees("TABLE totals");
        },
    );
    shop.fails_alike(&format!(
        "UPDATE products SET sold = n * 1000 FROM ({report}) r WHERE k = kind"
    ));
    shop.fails_alike(&format!("INSERT INTO products SELECT 0, k, n * 1000 FROM ({report}) r"));
    shop.writes_alike(
        "lines",
        "INSERT INTO lines SELECT tenant, -order_id, id, count FROM lines JOIN products ON id = product WHERE kind = 'kind 1'",
    );
}

#[test]
fn an_insert_whose_source_has_an_input_is_not_sent_as_one_statement() {
    let twin = Twin::new(
        "CREATE TABLE facts AS SELECT n, n % 9 AS k FROM generate_series(1, 3000) n;
         CREATE TABLE totals (name text, n bigint); ANALYZE facts",
    );
    twin.both("CREATE TABLE names AS SELECT k, 'n' || k AS name FROM generate_series(1, 9) k; ANALYZE names");
    twin.writes_alike(
        "totals",
        "INSERT INTO totals SELECT name, count(*) FROM facts JOIN names USING (k) GROUP BY 1",
    );
}
