//! What `EXPLAIN` tells.

use crate::support::*;

const ITEMS: &str = "
    CREATE TABLE items AS SELECT n, md5(n::text) AS code FROM generate_series(1, 321) n;
    ANALYZE items";

#[test]
fn a_join_names_its_relations() {
    let Pair { local, .. } = &Pair::new(ITEMS);
    let plan = local.plan("SELECT a.n FROM items a JOIN items b ON a.n = b.n WHERE a.n < 3");
    assert_has(properties(&plan, "Relations")[0], "items");
    assert_has(&remote_sql(&plan), "public.items");
}

#[test]
fn analyze_counts_the_traffic() {
    let Pair { local, .. } = &Pair::new(ITEMS);
    let plan = local.analyze("TABLE items");
    let figure = |label| -> f64 {
        let text = properties(&plan, label).pop().unwrap_or_else(|| panic!("no {label}:\n{plan}"));
        text.split(' ').next().unwrap().parse().unwrap()
    };
    assert_eq!(figure("Remote Rows"), 321.0);
    assert!(figure("Round Trips") >= 1.0, "{plan}");
    assert!(figure("Bytes Received") >= 321.0 * 32.0, "{plan}");
    assert!(figure("Remote Wait") >= 0.0, "{plan}");
    assert_lacks(&local.plan("TABLE items"), "Round Trips");
}

#[test]
fn structured_formats_stay_valid() {
    let Pair { local, .. } = &Pair::new(ITEMS);
    let plan = local
        .value("EXPLAIN (ANALYZE, VERBOSE, FORMAT JSON) SELECT * FROM items WHERE opaque(n) = 1");
    assert_has(
        &local.value(&format!("SELECT $j${plan}$j$::jsonb #>> '{{0,Plan,Remote SQL}}'")),
        "items",
    );
}

#[test]
fn a_clause_that_stays_local_has_a_reason() {
    let Pair { local, .. } = &Pair::new(ITEMS);
    let plan = local.plan("SELECT n FROM items WHERE opaque(n) = 1");
    assert_has(plan.split_once("Kept Local:").map_or("", |(_, reason)| reason), "opaque");
    assert_lacks(&local.plan("SELECT n FROM items WHERE n = 1"), "Kept Local");
}

#[test]
fn the_remote_plan_is_shown_on_request() {
    let Pair { local, .. } = &Pair::new(ITEMS);
    let sql = "SELECT code FROM items WHERE n = 1";
    assert_lacks(&local.plan(sql), "Seq Scan");
    local.run("SET postgres_fdw_rs.explain_remote_plan = on");
    assert_has(&local.plan(sql), "Seq Scan");
    local.plan("DELETE FROM items");
    assert_eq!(local.int("SELECT count(*) FROM items"), 321);
}
