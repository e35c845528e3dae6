//! With `scan_connections`, a large scan is read by page ranges over several connections.

use pg_test::{Fault, Pooler, Session, wait_until};

use crate::support::*;

const FOUR: &str = "scan_connections '4'";
/// It has some 700 pages.
pub const BIG: &str = "
    CREATE TABLE big AS SELECT generate_series(1, 5000) AS id, 0 AS n, repeat('b', 1000) AS body;
    ALTER TABLE big ADD PRIMARY KEY (id); CREATE TABLE small AS SELECT 1 AS id; ANALYZE big, small";
pub const SUM: &str = "SELECT count(*), sum(opaque(id)), sum(n), max(body) > '' FROM big";
const RIGHT: &str = "5000|12502500|0|t";

/// How many connections the query's first scan has, and why if that is one.
pub fn connections(session: &Session, sql: &str) -> String {
    let plan = session.analyze(sql);
    let first = |label| properties(&plan, label).first().map(|it| it.to_string());
    first("Not Split").or(first("Scan Connections")).unwrap_or_else(|| panic!("{plan}"))
}

#[test]
fn every_row_comes_once() {
    let others = [
        "",
        ", fetch_size '70'",
        ", transparent 'on'",
        ", read_committed 'on'",
        ", two_phase_commit 'on'",
    ];
    each(others, |other| {
        let twin = Twin::with(&format!("{FOUR}{other}"), "", BIG);
        twin.both(
            "CREATE TEMP TABLE keys AS SELECT generate_series(1, 9000, 2) AS id; ANALYZE keys",
        );
        twin.local.run("SET postgres_fdw_rs.enable_lookup_join = off; SET postgres_fdw_rs.enable_local_input = off");
        let queries = [
            SUM,
            "SELECT id FROM big WHERE n = 0 AND (id % 7 = 0 OR id = 5000)",
            "SELECT id FROM big WHERE id + 0 > 4990",
            "WITH b AS (SELECT id, n FROM big) SELECT id FROM (TABLE b) c",
            "SELECT id FROM big WHERE n < (SELECT min(id) FROM keys)",
            "SELECT count(*), sum(opaque(big.id)), max(body) FROM big JOIN keys ON keys.id = opaque(big.id)",
        ];
        for sql in queries {
            twin.agrees(sql);
            assert_eq!(connections(&twin.local, sql), "4", "{sql}");
        }
        wait_until("all have ended", || twin.remote_sessions("state <> 'idle'") == 0);
        wait_until("one spare is kept", || twin.remote_sessions("true") == 2);
    });
}

#[test]
fn shards_are_split_side_by_side() {
    let shards = Shards::new(2);
    shards.create("big", "id int, n int, body text", "id", "id");
    shards.both("INSERT INTO big SELECT generate_series(1, 5000), 0, repeat('b', 1000)");
    shards.local.run("ALTER SERVER shard0 OPTIONS (scan_connections '2'); ALTER SERVER shard1 OPTIONS (scan_connections '2')");
    shards.agrees(SUM);
    assert_eq!(properties(&shards.local.analyze(SUM), "Scan Connections"), ["2", "2"]);
}

#[test]
fn the_parts_share_one_snapshot() {
    each(["", ", transparent 'on'", ", two_phase_commit 'on'"], |other| {
        let pair = Pair::with(&format!("{FOUR}{other}"), BIG);
        let reader = pair.local.connect();
        reader.run(SUM);
        pair.proxy.on("SET TRANSACTION SNAPSHOT", Fault::Stall);
        let read = Running::start(reader, SUM);
        wait_until("the snapshot has been exported", || pair.proxy.sprung());
        pair.remote.run("UPDATE big SET n = 1");
        pair.proxy.resume();
        assert_eq!(read.rows(), [RIGHT]);
    });
}

#[test]
fn it_keeps_the_transactions_earlier_snapshot() {
    let pair = Pair::with(FOUR, BIG);
    pair.local.run("BEGIN; TABLE small");
    pair.remote.run("UPDATE big SET n = 1");
    assert_eq!((pair.local.value(SUM), connections(&pair.local, SUM)), (RIGHT.into(), "4".into()));
    // Its helpers hold no lock any more.
    pair.local.run(&format!("{IMPATIENT}; TRUNCATE big"));
}

#[test]
fn the_transaction_can_still_be_prepared() {
    let pair = Pair::with(&format!("{FOUR}, two_phase_commit 'on'"), BIG);
    pair.local.run("BEGIN");
    assert_eq!(connections(&pair.local, SUM), "4");
    assert_has(&connections(&pair.local, SUM), "may yet have to be prepared");
    let traffic = pair.traffic("CREATE TABLE here (); INSERT INTO small VALUES (2); COMMIT");
    assert_eq!(
        (traffic.count("PREPARE TRANSACTION"), pair.remote.int("SELECT count(*) FROM small")),
        (1, 2)
    );
}

#[test]
fn a_statement_does_not_read_its_own_writes() {
    each(["", ", transparent 'on'"], |other| {
        let twin = Twin::with(&format!("{FOUR}{other}"), "", BIG);
        let double = "INSERT INTO big SELECT opaque(id) + 5000, n, body FROM big";
        twin.plain.run(double);
        assert_eq!(connections(&twin.local, double), "4");
        twin.agrees(SUM);
    });
}

#[test]
fn explain_says_why_it_has_one_connection() {
    let tables = format!("{BIG}; CREATE VIEW seen AS TABLE big; CREATE TABLE fresh (id int)");
    each(["", ", transparent 'on'"], |other| {
        let twin = Twin::with(&format!("{FOUR}{other}"), "", &tables);
        let cases = [
            ("BEGIN; UPDATE big SET n = 1 WHERE id % 9 = 0", SUM, "has written"),
            ("BEGIN; INSERT INTO big VALUES (0)", SUM, "has written"),
            ("BEGIN; SAVEPOINT s", SUM, "savepoint"),
            ("BEGIN ISOLATION LEVEL SERIALIZABLE", SUM, "serializable"),
            ("BEGIN", "SELECT id FROM seen", "not a plain table"),
            ("BEGIN", "TABLE small", "small"),
            ("BEGIN", "TABLE fresh", "small"),
            ("BEGIN", "SELECT n FROM big WHERE opaque(id) > 0 LIMIT 1", "may be wanted"),
            ("BEGIN", "SELECT id FROM big ORDER BY id", "sorts"),
            ("BEGIN", "SELECT id FROM big FOR UPDATE", "locked"),
            ("BEGIN", "SELECT id FROM big WHERE id = 7", "index"),
            ("BEGIN", "SELECT id FROM big WHERE id = 7 OR id = 9", "index"),
            ("BEGIN", "SELECT sum(id) FROM big", "more than a scan"),
        ];
        each(cases, |(before, sql, why)| {
            twin.both(&format!("ROLLBACK; {before}"));
            twin.agrees(sql);
            assert_has(&connections(&twin.local, sql), why);
        });
    });
}

#[test]
fn a_table_that_has_become_a_view_is_read_whole() {
    let pair = Pair::with(FOUR, BIG);
    pair.local.run(SUM);
    pair.remote.run("ALTER TABLE big RENAME TO old; CREATE VIEW big AS TABLE old");
    assert_eq!(pair.local.value(SUM), RIGHT);
}

/// Reads `big`, and writes to the same server meanwhile.
const COPY_OVER: &str = "INSERT INTO small SELECT opaque(id) FROM big";

#[test]
fn a_pooler_gets_one_connection() {
    each(["", ", transparent 'on'"], |other| {
        let pair = Pair::with(&format!("{FOUR}{other}"), BIG);
        let pooler = Pooler::start(&pair.remote, 1);
        pair.local
            .run(&format!("ALTER SERVER far OPTIONS (SET port '{}'); {IMPATIENT}", pooler.port));
        assert_eq!(pair.local.value(SUM), RIGHT);
        assert_has(&connections(&pair.local, COPY_OVER), "pooler");
    });
}

#[test]
fn it_makes_do_with_what_the_remote_user_may_have() {
    each(["", ", transparent 'on'"], |other| {
        let pair = Pair::with(&format!("{FOUR}{other}"), BIG);
        let user = format!("few_{}", pair.remote.name);
        pair.remote.run(&format!(
            "CREATE ROLE {user} LOGIN CONNECTION LIMIT 1; GRANT ALL ON big, small TO {user}"
        ));
        pair.local.run(&format!(
            "ALTER USER MAPPING FOR CURRENT_USER SERVER far OPTIONS (SET user '{user}')"
        ));
        assert_has(&connections(&pair.local, COPY_OVER), "no other connection could be had");
        for function in ["pg_export_snapshot()", "pg_relation_size(regclass)"] {
            pair.remote.run(&format!("REVOKE ALL ON FUNCTION {function} FROM PUBLIC"));
            assert_eq!(pair.local.value(SUM), RIGHT);
            assert_has(&connections(&pair.local, SUM), "may not measure");
        }
    });
}

#[test]
fn at_read_committed_a_table_that_is_being_reloaded_is_read_afterwards() {
    each([FOUR, "scan_connections '1'"], |option| {
        let pair = Pair::with(&format!("{option}, transparent 'on'"), BIG);
        let (reader, loader) = (pair.local.connect(), pair.remote.connect());
        (0..2).for_each(|_| _ = reader.run("SELECT id FROM big"));
        loader.run("BEGIN; TRUNCATE big; INSERT INTO big SELECT generate_series(1, 4000), 0, repeat('b', 1000)");
        let read = Running::start(reader, "SELECT id FROM big");
        pair.wait_for_remote_lock();
        loader.run("COMMIT");
        assert_eq!(read.rows().len(), 4000);
    });
}

#[test]
fn at_read_committed_the_transaction_keeps_the_tables_lock() {
    let pair = Pair::with(&format!("{FOUR}, transparent 'on'"), BIG);
    pair.local.run(&format!("{IMPATIENT}; BEGIN; SELECT id FROM big; TABLE small"));
    let alter = Running::start(pair.remote.connect(), "ALTER TABLE big ADD extra int");
    pair.wait_for_remote_lock();
    pair.local.run("UPDATE big SET n = 1 WHERE id = 1; COMMIT");
    assert_eq!(alter.rows(), NO_ROWS);
}

#[test]
fn no_part_queues_behind_an_alter_that_waits_for_another() {
    let pair = Pair::with(FOUR, BIG);
    pair.local.run(&format!("{IMPATIENT}; BEGIN; SELECT FROM big LIMIT 1"));
    let alter = Running::start(pair.remote.connect(), "ALTER TABLE big ADD extra int");
    pair.wait_for_remote_lock();
    assert_eq!(pair.local.value(SUM), RIGHT);
    assert_has(&connections(&pair.local, SUM), "could lock the table");
    pair.local.run("COMMIT");
    assert_eq!(alter.rows(), NO_ROWS);
}

#[test]
fn a_schema_that_is_swapped_meanwhile_fails_the_scan() {
    let pair = Pair::with(FOUR, BIG);
    let reader = pair.local.connect();
    reader.run(SUM);
    pair.proxy.on("FROM ONLY", Fault::Stall);
    let read = Running::start(reader, SUM);
    wait_until("the parts are on their way", || pair.proxy.sprung());
    pair.remote.run("ALTER SCHEMA public RENAME TO old; CREATE SCHEMA public; CREATE TABLE public.big (LIKE old.big)");
    pair.proxy.resume();
    read.finish().1.unwrap_err().mentions("was replaced");
}

#[test]
fn a_cancel_or_a_failure_stops_every_part() {
    const NAP: &str = "CREATE FUNCTION nap(int) RETURNS bool IMMUTABLE LANGUAGE plpgsql
        AS 'BEGIN PERFORM pg_catalog.pg_sleep(600); RETURN true; END'";
    let pair = Pair::with(&format!("{FOUR}, functions 'public.nap'"), &format!("{BIG}; {NAP}"));
    pair.local.run(NAP);
    let endless = "SELECT id FROM big WHERE nap(id)";
    let at_work = || pair.remote_sessions("state = 'active' AND query LIKE '%ONLY%'");
    let mut session = pair.local.connect();
    for is_cancelled in [true, false] {
        let read = Running::start(session, endless);
        wait_until("all parts are at work", || at_work() == 4);
        if is_cancelled {
            read.cancel();
        } else {
            pair.remote.run("SELECT pg_terminate_backend(max(pid)) FROM pg_stat_activity WHERE datname = current_database() AND query LIKE '%ctid%' AND pid <> pg_backend_pid()");
        }
        let failure;
        (session, failure) = read.finish();
        assert_eq!(failure.unwrap_err().code, if is_cancelled { "57014" } else { "08006" });
        wait_until("all have stopped", || pair.remote_sessions("state <> 'idle'") == 0);
        assert_eq!(session.value(SUM), RIGHT);
    }
}

#[test]
fn parts_that_a_join_leaves_unread_neither_fail_it_nor_linger() {
    let pair = Pair::with(FOUR, BIG);
    pair.local.run(
        "CREATE TABLE nothing AS SELECT generate_series(1, 2000) AS id; ANALYZE nothing; DELETE FROM nothing;
         SET postgres_fdw_rs.enable_lookup_join = off; SET postgres_fdw_rs.enable_local_input = off;
         ALTER SERVER far OPTIONS (fdw_startup_cost '0'); SET enable_mergejoin = off; BEGIN",
    );
    let join = "SELECT body FROM big JOIN nothing USING (id) WHERE 1 / (big.id - 4000) < 9";
    assert_eq!(connections(&pair.local, join), "4");
    wait_until("the helpers have ended", || pair.remote_sessions("state <> 'idle'") == 1);
    pair.local.run("COMMIT");
}

#[test]
fn memory_does_not_grow_with_the_table() {
    let pair = Pair::with(
        FOUR,
        &format!(
            "{BIG}; CREATE UNLOGGED TABLE huge AS SELECT big.* FROM big, generate_series(1, 16)"
        ),
    );
    pair.local.run(&format!("SET temp_file_limit = 0; {SUM}"));
    let before = Usage::of(&pair.local).peak_memory;
    assert_eq!(connections(&pair.local, "SELECT count(opaque(body)) FROM huge"), "4");
    let growth = Usage::of(&pair.local).peak_memory - before;
    assert!(growth < 16 * 1024, "the peak rose by {growth} kB");
}

#[test]
fn the_option_has_bounds() {
    let pair = Pair::with("scan_connections '32'", "");
    each(["0", "-1", "33", "many"], |value| {
        let alter = format!("ALTER SERVER far OPTIONS (SET scan_connections '{value}')");
        pair.local.fails_with("22023", &alter).mentions("from 1 to 32");
    });
}
