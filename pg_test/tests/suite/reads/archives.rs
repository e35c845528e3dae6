//! The local partitions of a table that has a foreign one too are still read in parallel.

use crate::support::*;

const COLUMNS: &str = "year int, id int, kind int";

/// The year 0 is on the remote, and so is a part of the year 2.
fn archive() -> Twin {
    let twin = Twin::beside(Pair::new(""), "");
    twin.remote.run(&format!("CREATE TABLE old ({COLUMNS}); CREATE TABLE odd ({COLUMNS})"));
    twin.plain.run(&format!("CREATE TABLE events ({COLUMNS})"));
    twin.local.run(&format!(
        "CREATE TABLE events ({COLUMNS}) PARTITION BY LIST (year);
         CREATE FOREIGN TABLE old PARTITION OF events FOR VALUES IN (0) SERVER far;
         CREATE TABLE one PARTITION OF events FOR VALUES IN (1);
         CREATE TABLE two PARTITION OF events FOR VALUES IN (2) PARTITION BY RANGE (id);
         CREATE FOREIGN TABLE odd PARTITION OF two FOR VALUES FROM (0) TO (50) SERVER far;
         CREATE TABLE even PARTITION OF two DEFAULT"
    ));
    twin.both(
        "INSERT INTO events SELECT i % 3, i, i % 7 FROM generate_series(1, 60000) i WHERE i % 3 > 0 OR i < 200;
         CREATE TABLE kinds AS SELECT kind, 'k' || kind % 2 AS name FROM generate_series(1, 8) kind;
         ANALYZE events, kinds",
    );
    twin.local.run("SET parallel_setup_cost = 10; SET parallel_tuple_cost = 0.001; SET min_parallel_table_scan_size = 0");
    twin
}

#[test]
fn the_local_part_has_workers() {
    let twin = archive();
    let queries = [
        "SELECT sum(sqrt(id)::int) FROM events",
        "SELECT kind, count(*), avg(id), max(id) FROM events GROUP BY 1 HAVING count(*) > 9 ORDER BY 1",
        "SELECT year, sum(id) FROM events GROUP BY 1",
        "SELECT name, sum(id) FROM events JOIN kinds USING (kind) GROUP BY 1",
        "SELECT count(DISTINCT kind) FROM events",
        "SELECT * FROM events WHERE id % 1000 = 3",
        "SELECT tableoid::regclass IS NULL, e FROM events e WHERE id % 1000 = 3",
        "SELECT id FROM events WHERE kind = 3 ORDER BY id % 97, id LIMIT 9 OFFSET 2",
        "SELECT name FROM kinds WHERE kind < (SELECT avg(kind) FROM events)",
    ];
    each(queries, |sql| {
        twin.agrees(sql);
        assert_has(&twin.local.plan(sql), "Workers Planned");
    });
}

#[test]
fn a_small_archive_does_not_shape_the_plan_for_the_rest() {
    let twin = archive();
    twin.both(
        "INSERT INTO events SELECT 0, -i, 1 FROM generate_series(1, 500) i;
         CREATE TABLE picked AS SELECT generate_series(1, 60000, 20) AS id; ANALYZE events, picked",
    );
    let queries = [
        "SELECT count(*), sum(kind) FROM picked JOIN events USING (id)",
        "SELECT id, kind FROM picked LEFT JOIN events USING (id)",
    ];
    each(queries, |sql| {
        twin.agrees(sql);
        ["Group Key", "Lookup Join"].iter().for_each(|it| assert_lacks(&twin.local.plan(sql), it));
    });
}

#[test]
fn its_groups_are_estimated_as_the_whole_tables() {
    let twin = archive();
    let rows = |line: &str| {
        line.split_once("rows=").and_then(|it| it.1.split(' ').next()?.parse::<f64>().ok())
    };
    twin.both("CREATE TABLE many AS SELECT generate_series(0, 2999) AS m; ANALYZE many");
    let plan = twin
        .local
        .rows("EXPLAIN SELECT m, count(*) FROM events JOIN many ON m = id % 3000 GROUP BY 1");
    assert!(rows(&plan[0]) > Some(1000.0) && plan.concat().contains("Workers"), "{plan:#?}");
}

#[test]
fn what_cannot_be_divided_is_still_right() {
    let twin = archive();
    twin.local.run("SET postgres_fdw_rs.debug_force_rewrite = on");
    let queries = [
        "SELECT name, count(id) FROM kinds LEFT JOIN events USING (kind) GROUP BY 1",
        "SELECT year, stddev(id)::int FROM events GROUP BY 1",
        "SELECT count(*) FROM events a JOIN events b ON a.id = b.id + 1",
        "SELECT sum(r) FROM (SELECT rank() OVER (ORDER BY kind) AS r FROM events) q",
        "SELECT count(*) FROM (SELECT DISTINCT kind FROM events) q",
        "SELECT count(*) FROM kinds k WHERE NOT EXISTS (SELECT FROM events e WHERE e.kind = k.kind)",
        "SELECT kind, count(*) FROM events GROUP BY ROLLUP (kind)",
    ];
    each(queries, |sql| twin.agrees(sql));
}

#[test]
fn it_still_prunes_and_checks_privileges() {
    let twin = archive();
    twin.both("SET plan_cache_mode = force_generic_plan; PREPARE since AS SELECT sum(id) FROM events WHERE year >= $1");
    each(0..4, |year| twin.agrees(&format!("EXECUTE since ({year})")));
    assert_eq!(twin.traffic("EXECUTE since (1)").count("public.old"), 0);
    let role = twin.role("analyst");
    twin.local.run(&format!(
        "REVOKE ALL ON one, old FROM {role}; ALTER TABLE events ENABLE ROW LEVEL SECURITY;
         CREATE POLICY p ON events USING (id < 10); SET ROLE {role}"
    ));
    assert_eq!(twin.local.int("EXECUTE since (0)"), 45);
    twin.local.run(&format!("RESET ROLE; REVOKE ALL ON events FROM {role}; SET ROLE {role}"));
    twin.local.fails_with("42501", "EXECUTE since (0)");
}
