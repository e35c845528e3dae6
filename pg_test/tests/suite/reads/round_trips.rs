//! The budget of round trips, counted on the wire.

use crate::support::*;

const COUNTERS: &str = "
    CREATE TABLE counters (id int PRIMARY KEY, n int);
    INSERT INTO counters SELECT generate_series(1, 500), 0;
    CREATE TABLE log (n int);
    ANALYZE counters";

#[test]
fn a_small_select_takes_one() {
    let pair = Pair::new(COUNTERS);
    pair.local.run("PREPARE one (int) AS SELECT n FROM counters WHERE id = $1");
    each(
        ["SELECT n FROM counters WHERE id = 7", "EXECUTE one (7)", "SELECT sum(n) FROM counters"],
        |sql| pair.costs_at_most(1, sql),
    );
}

#[test]
fn a_small_write_takes_two() {
    let pair = Pair::new(COUNTERS);
    each(
        [
            "UPDATE counters SET n = n + 1 WHERE id = 7",
            "INSERT INTO log VALUES (1)",
            "DELETE FROM log RETURNING n",
        ],
        |sql| pair.costs_at_most(2, sql),
    );
}

#[test]
fn many_rows_share_round_trips() {
    let pair = Pair::new(COUNTERS);
    each(
        [
            "INSERT INTO log SELECT generate_series(1, 300)",
            "INSERT INTO log SELECT generate_series(1, 300) RETURNING n",
            "UPDATE counters SET n = opaque(n) + 1 WHERE id <= 300",
            "UPDATE counters SET n = opaque(n) + 1 WHERE id <= 300 RETURNING n",
        ],
        |sql| pair.costs_at_most(20, sql),
    );
}

#[test]
fn a_transaction_that_touches_no_foreign_table_takes_none() {
    let pair = Pair::new(COUNTERS);
    pair.local.run("UPDATE counters SET n = 1");
    assert_eq!(pair.traffic("BEGIN; SAVEPOINT s; SELECT 1; COMMIT").messages, 0);
}
