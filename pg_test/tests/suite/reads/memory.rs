//! Memory does not grow with the data, nor with the number of statements.

use crate::support::*;

const MB: i64 = 1024;

/// How much the peak rises, in kB, while `large` runs after `small`.
fn growth(pair: &Pair, small: &str, large: &str) -> i64 {
    pair.local.run(small);
    let before = Usage::of(&pair.local).peak_memory;
    pair.local.run(large);
    Usage::of(&pair.local).peak_memory - before
}

#[test]
fn a_scan_ten_times_as_long_needs_no_more() {
    let pair = Pair::new(
        "CREATE VIEW short AS SELECT generate_series(1, 15000), repeat('m', 1000) AS body;
         CREATE VIEW long AS SELECT generate_series(1, 150000), repeat('m', 1000) AS body",
    );
    let scan = |view| format!("SELECT count(opaque(body)) FROM {view}");
    let growth = growth(&pair, &scan("short"), &scan("long"));
    assert!(growth < 24 * MB, "the peak rose by {growth} kB");
}

#[test]
fn batches_of_wide_rows_are_capped_by_bytes() {
    let pair = Pair::new(
        "CREATE VIEW wide AS SELECT generate_series(1, 150), repeat('w', 1000000) AS body",
    );
    let growth = growth(&pair, "SELECT FROM wide LIMIT 1", "SELECT count(opaque(body)) FROM wide");
    assert!(growth < 64 * MB, "the peak rose by {growth} kB");
}

#[test]
fn a_bulk_insert_does_not_hold_its_rows() {
    let pair = Pair::new("CREATE UNLOGGED TABLE sink (n int, body text)");
    let load =
        |rows| format!("INSERT INTO sink SELECT generate_series(1, {rows}), repeat('s', 50000)");
    let growth = growth(&pair, &load(300), &load(3000));
    assert!(growth < 64 * MB, "the peak rose by {growth} kB");
}

#[test]
fn statements_leave_nothing_behind_whether_they_succeed_or_fail() {
    let Pair { local, .. } = &Pair::new(
        "CREATE TABLE pages (n int PRIMARY KEY, body text);
         INSERT INTO pages SELECT n, repeat('p', 1000) FROM generate_series(1, 100) n",
    );
    let usage_after = |rounds| {
        for _ in 0..rounds {
            local.run("SELECT count(opaque(body)) FROM pages");
            local.run("UPDATE pages SET body = opaque(body) WHERE n = 1");
            local.fails_with("22012", "SELECT body, 1 / (opaque(n) - 20) FROM pages");
            local.fails_with("23505", "INSERT INTO pages VALUES (1, repeat('q', 100000))");
        }
        Usage::of(local)
    };
    let (warm, later) = (usage_after(20), usage_after(150));
    assert!(later.memory - warm.memory < 4 * MB, "{warm:?} became {later:?}");
    assert!(later.descriptors <= warm.descriptors + 4, "{warm:?} became {later:?}");
}

#[test]
fn a_pass_through_query_does_not_hold_its_rows() {
    let query = |rows| {
        format!(
            "SELECT count(body) FROM postgres_fdw_rs_query(
                 'far', $$SELECT repeat('t', 1000) FROM generate_series(1, {rows})$$
             ) AS result (body text)"
        )
    };
    let growth = growth(&Pair::new(""), &query(15000), &query(150000));
    assert!(growth < 24 * MB, "the peak rose by {growth} kB");
}
