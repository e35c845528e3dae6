//! A prepared statement that names its shard by a parameter has a generic plan for each shard.

use pg_test::{Session, wait_until};

use crate::support::*;

const READ: &str = "PREPARE r (int) AS SELECT balance FROM accounts WHERE id = $1";
const PAY: &str = "PREPARE pay (int) AS UPDATE accounts SET balance = balance + 1 WHERE id = $1";

/// The plan cache tries five custom plans first.
fn warm_up(session: &Session, execute: &str) {
    (0..7).for_each(|_| _ = session.run(execute));
}

fn items() -> Shards {
    let shards = Shards::new(3);
    shards.create("items", "id int, kind text, n int", "id", "id");
    shards.both("INSERT INTO items SELECT i, 'k' || i % 3, i FROM generate_series(1, 30) i");
    shards
}

#[test]
fn it_is_neither_planned_here_nor_parsed_there_again() {
    let shards = TwoShards::with("transparent 'on'");
    shards.local.run(&format!("{READ}; {PAY}"));
    each(["EXECUTE r (1)", "EXECUTE pay (1)"], |sql| {
        warm_up(&shards.local, sql);
        assert_has(&remote_sql(&shards.local.plan(sql)), "$1");
        shards.costs_at_most(1, sql);
    });
    assert_eq!(shards.traffic("EXECUTE pay (1)").count("UPDATE"), 0);
    let custom = "SELECT custom_plans FROM pg_prepared_statements";
    assert_eq!(shards.local.rows(custom), ["5", "5"]);

    let mut client = shards.local.client();
    let read = client.prepare("SELECT id FROM accounts WHERE id = $1").unwrap();
    let mut read = |id: i32| client.query_one(&read, &[&id]).unwrap().get::<_, i32>(0);
    (0..9).for_each(|_| assert_eq!([read(1), read(101)], [1, 101]));
    assert_eq!(shards.proxy.measure(|| read(1)).count("FROM public.accounts_0"), 0);
}

#[test]
fn the_remote_plans_for_the_values_unless_they_are_a_unique_key() {
    let shards = TwoShards::with("");
    shards.remote.run("ALTER TABLE accounts_0 DROP CONSTRAINT accounts_0_pkey");
    shards.local.run(PAY);
    (0..2).for_each(|_| warm_up(&shards.local, "EXECUTE pay (1)"));
    assert_eq!(shards.traffic("EXECUTE pay (1)").count("WHERE ((id = $1"), 1);
}

#[test]
fn it_gives_the_answers_of_a_plain_table() {
    let shards = items();
    let statements = [
        "SELECT * FROM items WHERE id = $1",
        "SELECT n FROM items i WHERE $1 = i.id AND kind <> 'k1' FOR UPDATE",
        "SELECT count(*), max(n) FROM items WHERE id = $1 + 1",
        "SELECT kind, opaque(n) FROM items WHERE id = $1 AND opaque(n) > 3 ORDER BY 1",
        "SELECT items FROM items WHERE id = $1",
        "SELECT n FROM items WHERE id = $1 AND id = 2",
        "UPDATE items SET n = n + 1 WHERE id = $1 RETURNING *",
        "UPDATE items SET n = opaque(n) + 1 WHERE id = $1 RETURNING n",
        "DELETE FROM items WHERE id = $1 AND n % 4 = 0 RETURNING kind",
    ];
    for mode in ["auto", "force_generic_plan"] {
        each(statements, |sql| {
            shards.both(&format!(
                "DEALLOCATE ALL; SET plan_cache_mode = {mode}; PREPARE s (bigint) AS {sql}"
            ));
            for id in ["1", "2", "3", "4", "5", "6", "7", "8", "2", "99", "NULL", "5000000000", "1"]
            {
                shards.agrees(&format!("EXECUTE s ({id})"));
            }
            shards.agrees("TABLE items");
        });
    }
}

#[test]
fn functions_and_cursors_are_routed_too() {
    let shards = items();
    shards.both(
        "SET plan_cache_mode = force_generic_plan;
         CREATE FUNCTION n_of(wanted int) RETURNS int LANGUAGE sql AS 'SELECT n FROM items WHERE id = wanted';
         CREATE FUNCTION twice(wanted int) RETURNS int LANGUAGE plpgsql AS $$
         DECLARE c SCROLL CURSOR FOR SELECT n FROM items WHERE id = wanted; one int; other int;
         BEGIN OPEN c; FETCH LAST FROM c INTO one; FETCH FIRST FROM c INTO other; CLOSE c; RETURN one + other; END $$;
         CREATE FUNCTION down(wanted int) RETURNS int LANGUAGE plpgsql AS $$
         DECLARE r record;
         BEGIN FOR r IN SELECT n FROM items WHERE id = wanted LOOP RETURN r.n + down(wanted - 1); END LOOP; RETURN 0; END $$",
    );
    shards.agrees("SELECT i, n_of(i), twice(i), down(i) FROM generate_series(0, 8) i");
}

#[test]
fn every_level_of_partitions_is_routed() {
    let pair = Pair::new("");
    pair.local.run(
        "CREATE TABLE t (region text, id int) PARTITION BY LIST (region);
         CREATE TABLE east PARTITION OF t FOR VALUES IN ('east') PARTITION BY RANGE (id)",
    );
    let leaves = [
        ("low", "east FOR VALUES FROM (0) TO (10)"),
        ("high", "east FOR VALUES FROM (10) TO (20)"),
        ("rest", "t DEFAULT"),
    ];
    for (name, place) in leaves {
        pair.remote.run(&format!("CREATE TABLE {name} (region text, id int)"));
        pair.local.run(&format!("CREATE FOREIGN TABLE {name} PARTITION OF {place} SERVER far"));
    }
    pair.local.run(
        "INSERT INTO t VALUES ('east', 1), ('east', 11), ('west', 1); SET plan_cache_mode = force_generic_plan;
         PREPARE one AS SELECT tableoid::regclass FROM t WHERE region = $1 AND id = $2;
         PREPARE some_ AS SELECT id FROM t WHERE region = $1 ORDER BY 1",
    );
    let cases: [(_, &[_]); 6] = [
        ("one ('east', 1)", &["low"]),
        ("one ('east', 11)", &["high"]),
        ("one ('east', 21)", &[]),
        ("one ('west', 1)", &["rest"]),
        ("some_ ('east')", &["1", "11"]),
        ("some_ ('west')", &["1"]),
    ];
    each(cases, |(call, rows)| assert_eq!(pair.local.rows(&format!("EXECUTE {call}")), *rows));
}

#[test]
fn it_locks_no_other_shard() {
    let shards = TwoShards::with("");
    let other = shards.local.connect();
    other.run(
        "BEGIN; ALTER FOREIGN TABLE accounts_1 ALTER balance SET STATISTICS 5; TRUNCATE accounts_1",
    );
    shards.local.run(&format!("{IMPATIENT}; {PAY}"));
    warm_up(&shards.local, "EXECUTE pay (1)");
    assert_eq!(shards.remote.int("SELECT balance FROM accounts_0"), 7);
}

#[test]
fn a_change_that_it_has_waited_for_is_heeded() {
    let shards = TwoShards::with("");
    shards.remote.run("CREATE TABLE elsewhere AS SELECT 1 AS id, 42 AS balance");
    let reader = shards.local.connect();
    reader.run(READ);
    warm_up(&reader, "EXECUTE r (1)");
    shards.local.run("BEGIN; ALTER FOREIGN TABLE accounts_0 OPTIONS (table_name 'elsewhere')");
    let read = Running::start(reader, "EXECUTE r (1)");
    wait_until("it waits", || {
        shards.local.int(
            "SELECT count(*) FROM pg_locks WHERE relation = 'accounts_0'::regclass AND NOT granted",
        ) > 0
    });
    shards.local.run("COMMIT");
    let (reader, rows) = read.finish();
    assert_eq!(rows.unwrap(), ["42"]);
    assert_has(&reader.plan("EXECUTE r (1)"), "public.elsewhere WHERE ((id = $1");
}

#[test]
fn it_follows_partitions_and_functions_that_change() {
    let shards = TwoShards::with("");
    shards.remote.run("CREATE TABLE accounts_2 AS SELECT 201 AS id, 5 AS balance");
    let bonus = |n| format!("CREATE OR REPLACE FUNCTION bonus() RETURNS int STABLE RETURN {n}");
    shards.local.run(&format!(
        "{}; CREATE FUNCTION outer_bonus() RETURNS int STABLE RETURN bonus(); SET plan_cache_mode = force_generic_plan;
         PREPARE r (int) AS SELECT balance FROM accounts WHERE id = $1 AND balance < outer_bonus()",
        bonus(9)
    ));
    assert_eq!(shards.local.rows("EXECUTE r (201)"), NO_ROWS);
    shards.local.run("CREATE FOREIGN TABLE accounts_2 PARTITION OF accounts DEFAULT SERVER far");
    assert_eq!(shards.local.rows("EXECUTE r (201)"), ["5"]);
    shards.local.run(&bonus(1));
    assert_eq!(shards.local.rows("EXECUTE r (201)"), NO_ROWS);
}

#[test]
fn the_parents_triggers_and_bounds_still_apply() {
    let shards = TwoShards::with("two_phase_commit 'on'");
    shards.local.run(&format!(
        "SET plan_cache_mode = force_generic_plan; {PAY};
         PREPARE renumber (int) AS UPDATE accounts SET id = id + 101 WHERE id = $1;
         CREATE TABLE log (n int);
         CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN INSERT INTO log VALUES (1); RETURN NULL; END'"
    ));
    shards.local.run("EXECUTE pay (1)");
    shards.local.run("EXECUTE renumber (1)");
    assert_eq!(shards.remote.rows("SELECT * FROM accounts_1 ORDER BY 1"), ["101|0", "102|1"]);
    shards.local.run("CREATE TRIGGER t AFTER UPDATE ON accounts EXECUTE FUNCTION note()");
    assert_eq!(["EXECUTE pay (101)", "EXECUTE pay (999)"].map(|sql| shards.local.run(sql)), [1, 0]);
    assert_eq!(shards.local.int("SELECT count(*) FROM log"), 2);
}

#[test]
fn the_parents_privileges_and_policies_still_apply() {
    let shards = TwoShards::with("");
    let role = shards.role("teller");
    shards.local.run(&format!(
        "REVOKE ALL ON accounts_0 FROM {role}; SET plan_cache_mode = force_generic_plan; {READ}; {PAY}; EXECUTE pay (1)"
    ));
    let as_role = |sql: &str| format!("BEGIN; SET LOCAL ROLE {role}; {sql}; COMMIT");
    assert_eq!(shards.local.rows(&as_role("EXECUTE r (1)")), ["1"]);
    shards.local.run("ALTER TABLE accounts ENABLE ROW LEVEL SECURITY; CREATE POLICY p ON accounts USING (balance > 1)");
    assert_eq!(shards.local.rows(&as_role("EXECUTE pay (1); EXECUTE r (1)")), NO_ROWS);
    assert_eq!(shards.local.rows("EXECUTE r (1)"), ["1"]);
    shards.local.run(&format!("REVOKE UPDATE ON accounts FROM {role}"));
    shards.local.fails_with("42501", &as_role("EXECUTE pay (1)")).mentions("for table accounts");
}
