//! A query that is its whole transaction goes with no BEGIN, and is kept prepared if repeated.

use super::ONE_ROW;
use crate::support::*;

/// Runs a query until the remote has it prepared, and checks its answer each time.
#[track_caller]
fn repeat(pair: &Pair, sql: &str, answer: &str) {
    (0..5).for_each(|_| assert_eq!(pair.local.value(sql), answer));
}

#[test]
fn a_repeated_query_is_neither_wrapped_nor_sent_again() {
    let pair = Pair::new(ONE_ROW);
    repeat(&pair, "TABLE t", "1");
    pair.remote.run("UPDATE t SET n = 2");
    let transcript = pair.traffic("TABLE t").transcript();
    assert_lacks(&transcript, "SELECT");
    assert_lacks(&transcript, "COMMIT");
    assert_eq!(pair.local.value("TABLE t"), "2");
}

#[test]
fn a_remote_column_may_change_its_type() {
    let pair = Pair::new(ONE_ROW);
    repeat(&pair, "TABLE t", "1");
    for (step, new_type) in ["bigint", "numeric", "text", "int"].into_iter().enumerate() {
        pair.remote.run(&format!("ALTER TABLE t ALTER n TYPE {new_type} USING n::int + 1"));
        repeat(&pair, "TABLE t", &(step + 2).to_string());
    }
}

#[test]
fn the_remote_may_end_the_session_between_two_uses() {
    let pair = Pair::new(ONE_ROW);
    for n in 1..4 {
        repeat(&pair, "TABLE t", &n.to_string());
        pair.kill_remote_sessions();
        (0..4).for_each(|_| assert_eq!(pair.local.run("UPDATE t SET n = n"), 1));
        pair.local.run("UPDATE t SET n = n + 1");
        repeat(&pair, "TABLE t", &(n + 1).to_string());
        pair.kill_remote_sessions();
    }
}

#[test]
fn more_queries_than_are_kept() {
    let pair = Pair::new("CREATE TABLE t AS SELECT generate_series(1, 120) AS n");
    for n in (1..=120).chain(1..=5) {
        repeat(&pair, &format!("SELECT n FROM t WHERE n = {n}"), &n.to_string());
    }
}

#[test]
fn a_failed_commit_is_not_blamed_for_a_later_error() {
    let pair =
        Pair::new("CREATE TABLE t (n int UNIQUE INITIALLY DEFERRED); INSERT INTO t VALUES (1)");
    repeat(&pair, "TABLE t", "1");
    pair.local.fails_with("23505", "INSERT INTO t VALUES (1)");
    pair.local.fails_with("22012", "SELECT n FROM t WHERE 1 / (n - 1) = 0");
    pair.remote.run("ALTER TABLE t ALTER n TYPE bigint");
    assert_eq!(pair.local.value("TABLE t"), "1");
}

#[test]
fn a_column_that_is_compared_with_a_parameter_may_be_widened() {
    let pair = Pair::new("CREATE TABLE t AS SELECT 1 AS n, 'one'::text AS name");
    pair.local
        .run("ALTER FOREIGN TABLE t ALTER n TYPE bigint; SET plan_cache_mode = force_generic_plan");
    let lookup = pair.local.client().prepare("SELECT name FROM t WHERE n = $1").unwrap();
    let find = |n: i64| pair.local.client().query_one(&lookup, &[&n]).unwrap().get::<_, String>(0);
    (0..5).for_each(|_| assert_eq!(find(1), "one"));
    pair.remote.run("ALTER TABLE t ALTER n TYPE bigint USING n * 5000000000");
    assert_eq!(find(5_000_000_000), "one");
}
