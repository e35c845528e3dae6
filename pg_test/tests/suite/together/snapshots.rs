//! With `global_snapshot`, a read sees a transaction on all servers or on none.

use pg_test::{Cluster, Fault, Installation, Pooler, Session, wait_until};

use super::ledger::{Ledger, add};
use crate::support::*;

const GLOBAL: &str = "two_phase_commit 'on', global_snapshot 'on'";
const FINISH: &str = "COMMIT PREPARED";
const REPEATABLE: &str = "BEGIN ISOLATION LEVEL REPEATABLE READ";
/// The total, which must be 0, and how much of it is positive.
const TOTAL: &str = "SELECT sum(balance), sum(greatest(balance, 0)) FROM accounts";

/// On a local server of its own, since the commits of another database may count as those of this one.
fn ledger() -> Ledger {
    Ledger::on(&Cluster::local(&[]), &Cluster::shared_remote(), GLOBAL)
}

fn transfer(from: u32, to: u32) -> String {
    format!("{}; {}", add(from, -1), add(to, 1))
}

/// Starts a transfer to `s1`, and returns once it has committed everywhere but there.
fn half_commit(ledger: &Ledger, from: u32, fault: Fault) -> Running {
    let proxy = &ledger.shards[1].proxy;
    proxy.on(FINISH, fault);
    let commit = Running::start(ledger.connect(), &transfer(from, 101));
    wait_until("the commit gets there", || proxy.sprung());
    commit
}

/// Starts a statement, and returns once it waits for a commit or for a server.
fn waiting(ledger: &Ledger, session: Session, sql: &str) -> Running {
    let pid = session.int("SELECT pg_backend_pid()");
    let running = Running::start(session, sql);
    let waits = format!(
        "SELECT count(*) FROM pg_stat_activity WHERE pid = {pid} AND wait_event_type = 'Extension'"
    );
    wait_until("it waits", || ledger.int(&waits) > 0);
    running
}

#[test]
fn a_read_waits_for_a_commit_under_way() {
    let ledger = ledger();
    ledger.run(
        "CREATE FUNCTION total() RETURNS text STABLE LANGUAGE plpgsql AS $$ BEGIN
             RETURN (SELECT sum(balance) FROM accounts_0) + (SELECT sum(balance) FROM accounts WHERE id > 100) || '|1';
         END $$;
         CREATE TABLE report (total int, positive int)"
    );
    let reads = [
        TOTAL.into(),
        format!("{REPEATABLE}; {TOTAL}"),
        format!("BEGIN; {}; {}; {TOTAL}", add(2, 0), add(102, 0)),
        format!("BEGIN; DECLARE c CURSOR FOR {TOTAL}; FETCH c"),
        format!("INSERT INTO report {TOTAL} RETURNING *"),
        "SELECT total()".into(),
    ];
    each(reads.iter().flat_map(|sql| [(sql, 1), (sql, 301)]), |&(sql, from)| {
        ledger.run("UPDATE accounts SET balance = 0");
        let reader = ledger.session(&format!("{sql}; ROLLBACK"));
        let commit = half_commit(&ledger, from, Fault::Stall);
        let read = waiting(&ledger, reader, sql);
        ledger.shards[1].proxy.resume();
        commit.rows();
        assert_eq!(read.rows(), ["0|1"]);
    });
}

#[test]
fn a_transaction_in_doubt_is_seen_whole() {
    let ledger = ledger();
    let reads = [
        TOTAL.into(),
        format!("{REPEATABLE}; {TOTAL}"),
        format!("BEGIN; {}; {TOTAL}", add(102, 0)),
    ];
    each((1..).zip(reads), |(transfers, sql)| {
        let reader = ledger.session(TOTAL);
        half_commit(&ledger, 1, Fault::Cut).rows();
        ledger.shards[2].proxy.cut();
        assert_eq!(reader.value(sql), format!("0|{transfers}"));
    });
}

#[test]
fn it_holds_across_a_crash_of_either_side() {
    let (local, remote) = (Cluster::local(&["max_worker_processes = 0"]), Cluster::remote(&[]));
    let mut ledger = Ledger::on(&local, &remote, GLOBAL);
    for (transfers, crashed) in [(1, &local), (2, &remote)] {
        let commit = half_commit(&ledger, 301, Fault::Stall);
        crashed.crash();
        ledger.shards[1].proxy.cut();
        ledger.shards[1].proxy.resume();
        drop(commit.finish());
        crashed.up();
        ledger.local.reconnect();
        ledger.shards.iter_mut().for_each(|shard| shard.database.reconnect());
        assert_eq!(ledger.prepared(), 1);
        assert_eq!(ledger.value(TOTAL), format!("0|{transfers}"));
    }
}

#[test]
fn a_first_read_takes_the_snapshots_of_pruned_shards_too() {
    let ledger = ledger();
    let firsts = [
        "SELECT FROM accounts WHERE id = 1".into(),
        "SELECT FROM accounts WHERE id = 301".into(),
        "SELECT FROM accounts_2".into(),
        "INSERT INTO accounts VALUES (203, 0)".into(),
        add(202, 0),
    ];
    each(firsts, |first| {
        let (before, reader) =
            (ledger.value(TOTAL), ledger.session(&format!("{REPEATABLE}; {first}")));
        ledger.run(&format!("{}; {}", transfer(1, 101), transfer(301, 201)));
        assert_eq!(reader.value(TOTAL), before);
    });
}

#[test]
fn a_cursor_has_its_snapshot_from_the_start() {
    let ledger = ledger();
    each(["", &add(2, 0)], |earlier| {
        let before = ledger.value(TOTAL);
        let reader = ledger.session(&format!("BEGIN; {earlier}; DECLARE c CURSOR FOR {TOTAL}"));
        ledger.run(&format!("{}; {}", transfer(1, 101), transfer(301, 201)));
        assert_eq!(reader.value("FETCH c"), before);
    });
    let of_one_shard = "SELECT balance FROM accounts WHERE id = 101";
    let reader = ledger.connect();
    for _ in 0..3 {
        let before = reader.value(of_one_shard);
        reader.run(&format!("BEGIN; DECLARE c CURSOR FOR {of_one_shard}"));
        ledger.run(&transfer(1, 101));
        assert_eq!(reader.value("FETCH c; COMMIT"), before);
    }
}

#[test]
fn a_server_that_is_first_read_too_late_is_an_error() {
    let ledger = ledger();
    ledger.run(
        "CREATE FOREIGN TABLE first (balance int) SERVER s0 OPTIONS (table_name 'accounts_0');
         CREATE FOREIGN TABLE second (balance int) SERVER s1 OPTIONS (table_name 'accounts_1');
         CREATE TABLE journal (balance int)",
    );
    let journaled = format!("{}; INSERT INTO journal VALUES (-1)", add(101, 1));
    let cases = [
        ("TABLE first", transfer(1, 101), "TABLE second", true),
        ("TABLE journal", journaled.clone(), "TABLE second", true),
        ("SELECT", journaled.clone(), "TABLE second; TABLE journal", true),
        ("SELECT", journaled.clone(), "TABLE second; COPY journal TO '/dev/null'", true),
        (
            "TABLE journal",
            journaled.clone(),
            "INSERT INTO accounts VALUES (101, 0) ON CONFLICT (id) DO UPDATE SET balance = 0",
            true,
        ),
        ("TABLE journal", journaled.clone(), "INSERT INTO accounts VALUES (103, 0)", false),
        ("SELECT", journaled, "TABLE second", false),
        ("TABLE first", transfer(101, 201), "TABLE second", false),
        ("TABLE journal", transfer(1, 101), "TABLE accounts", false),
        ("TABLE first", add(101, 0), "TABLE second; TABLE journal", false),
    ];
    each(cases, |(first, between, later, is_too_late)| {
        let reader = ledger.session(&format!("{REPEATABLE}; {first}"));
        ledger.run(between);
        assert_eq!(
            reader.try_run(later).err().map(|it| it.code),
            is_too_late.then(|| "40001".into())
        );
    });
}

#[test]
fn a_local_transaction_of_no_concern_fails_nobody() {
    let ledger = ledger();
    let bystander = ledger.session("BEGIN; CREATE TABLE other ()");
    ledger.run(&format!("CREATE TABLE journal (); {}", transfer(301, 1)));
    let reader = ledger.session(&format!("{REPEATABLE}; TABLE journal"));
    bystander.run("COMMIT");
    assert_eq!(reader.value(TOTAL), "0|1");
}

/// `pause()` lets a transfer commit in the midst of the statement.
#[test]
fn no_part_of_a_statement_escapes() {
    let ledger = ledger();
    ledger.run(
        "CREATE FUNCTION pause() RETURNS int STABLE LANGUAGE plpgsql
             AS 'BEGIN PERFORM pg_advisory_xact_lock_shared(1); RETURN 0; END';
         CREATE FUNCTION part(low int, high int) RETURNS bigint STABLE LANGUAGE plpgsql
             AS $$ DECLARE sum bigint; BEGIN
                 EXECUTE format('SELECT sum(balance) FROM accounts WHERE id > %s AND id < %s', low, high) INTO sum;
                 RETURN sum; END $$;
         CREATE FUNCTION assigned(low int, high int, other int) RETURNS bigint LANGUAGE plpgsql
             AS 'BEGIN RETURN part(low, high) + pause() + part(other, other + 100); END';
         CREATE TABLE report (total bigint)",
    );
    let cases = [
        (1, "WITH RECURSIVE r (i, s) AS (SELECT 0, 0::bigint UNION ALL
                 SELECT i + 100, s + (SELECT sum(balance) FROM accounts WHERE id >= i AND id < i + 100) + pause()
                 FROM r WHERE i < 400) SELECT s FROM r WHERE i = 400"),
        (1, "INSERT INTO report SELECT part(0, 100) + pause() + part(100, 400) RETURNING total"),
        (1, "SELECT assigned(0, 100, 100)"),
        (301, "SELECT assigned(100, 200, 300)"),
        (301, "SELECT assigned(300, 400, 100)"),
        (301, "PREPARE p (bigint) AS SELECT sum(balance) + $1 FROM accounts WHERE id < 400 AND id <> 301;
               EXECUTE p (part(300, 400) + pause())"),
    ];
    each(cases, |&(from, sql)| {
        ledger.run("UPDATE accounts SET balance = 0");
        let (reader, blocker) =
            (ledger.session(TOTAL), ledger.session("SELECT pg_advisory_lock(1)"));
        let read = Running::start(reader, sql);
        ledger.wait_for_waiters(1);
        ledger.run(&transfer(from, 101));
        blocker.run("SELECT pg_advisory_unlock(1)");
        match read.finish().1 {
            Ok(total) => assert_eq!(total, ["0"]),
            Err(failure) => assert_eq!(failure.code, "40001"),
        }
    });
}

#[test]
fn a_commit_that_waits_in_a_deferred_check_holds_up_no_reader() {
    let ledger = ledger();
    ledger.shards[0].database.run("CREATE TABLE keys (key int UNIQUE INITIALLY DEFERRED)");
    ledger.run("CREATE FOREIGN TABLE keys (key int) SERVER s0");
    let reader = ledger.session("BEGIN; INSERT INTO keys VALUES (1)");
    let commit = Running::start(ledger.connect(), "INSERT INTO keys VALUES (1)");
    ledger.wait_for_waiters(1);
    assert_eq!(reader.value(TOTAL), "0|0");
    reader.run("ROLLBACK");
    commit.rows();
}

/// The rows of the new table are visible to any snapshot, with the option or without.
#[test]
fn a_table_that_has_moved_since_the_snapshot_is_an_error() {
    each([GLOBAL, "two_phase_commit 'on'"], |options| {
        let ledger = Ledger::with(options);
        let reader = ledger.session(&format!("{REPEATABLE}; TABLE accounts_0"));
        ledger.run("SELECT postgres_fdw_rs_move('accounts_3', 's0')");
        reader.fails_with("40001", TOTAL).mentions("accounts_3");
    });
}

#[test]
fn a_lock_may_come_first_and_a_pooler_between() {
    let ledger = Ledger::on(
        &Cluster::local(&[]),
        &Cluster::shared_remote(),
        &format!("{GLOBAL}, transparent 'on'"),
    );
    let pooler = Pooler::start(&ledger.shards[0].database, 4);
    ledger.run(&format!("ALTER SERVER s0 OPTIONS (SET port '{}')", pooler.port));
    let reader = ledger.session(&format!("{REPEATABLE}; LOCK accounts IN ACCESS SHARE MODE"));
    half_commit(&ledger, 1, Fault::Cut).rows();
    assert_eq!(reader.value(TOTAL), "0|1");
    ledger.run(&transfer(301, 2));
    assert_eq!(reader.value(TOTAL), "0|1");
    assert_eq!(ledger.value(TOTAL), "0|2");
}

/// After a write, each remote statement of a correlated subquery takes a snapshot of its own.
#[test]
fn statements_that_a_commit_comes_between_are_an_error() {
    let ledger = ledger();
    let sql = "SELECT sum((SELECT balance FROM accounts_0 WHERE id = n)), count(pg_advisory_xact_lock_shared(n))
               FROM generate_series(1, 2) n";
    let reader = ledger.session("BEGIN; INSERT INTO accounts VALUES (3, 0)");
    let blocker = ledger.session("SELECT pg_advisory_lock(1)");
    let read = Running::start(reader, sql);
    ledger.wait_for_waiters(1);
    ledger.run(&transfer(1, 2));
    drop(blocker);
    assert_eq!(read.finish().1.unwrap_err().code, "40001");
}

#[test]
fn a_stalled_server_holds_up_no_commit_and_no_cancel() {
    let ledger = ledger();
    let [reader, patient] = [(); 2].map(|()| ledger.session(TOTAL));
    ledger.shards[2].proxy.stall();
    let read = waiting(&ledger, reader, TOTAL);
    ledger.run(&transfer(1, 101));
    assert_eq!(ledger.value(&format!("{REPEATABLE}; {TOTAL} WHERE id < 200; COMMIT")), "0|1");
    read.cancel();
    assert_eq!(read.finish().1.unwrap_err().code, "57014");
    patient.fails_with("40001", TOTAL).mentions("s2");
}

#[test]
fn a_statement_on_one_shard_pays_nothing() {
    let ledger = ledger();
    ledger.run(
        "SET plan_cache_mode = force_generic_plan;
         PREPARE one AS SELECT balance FROM accounts WHERE id = $1;
         PREPARE joined AS SELECT count(*) FROM accounts a JOIN accounts b USING (id)
             WHERE id = $1 AND id < 300",
    );
    let statements = [
        "SELECT balance FROM accounts WHERE id = 2",
        "EXECUTE one (2)",
        "EXECUTE joined (2)",
        &add(2, 0),
    ];
    statements.iter().for_each(|sql| _ = ledger.run(sql));
    let commit = half_commit(&ledger, 1, Fault::Stall);
    wait_until("the first shard has committed", || ledger.prepared() == 1);
    each(statements, |sql| {
        assert_eq!(ledger.shards[0].proxy.measure(|| ledger.run(sql)).count("SELECT\0"), 0)
    });
    assert!(!commit.is_done());
    ledger.shards[1].proxy.resume();
    commit.rows();
}

#[test]
fn what_it_needs_is_named() {
    let unloaded = Cluster::start(&Installation::local(), &[]);
    let cases = [
        (Ledger::with("global_snapshot 'on'"), "two_phase_commit"),
        (Ledger::on(&unloaded, &Cluster::shared_remote(), GLOBAL), "shared_preload_libraries"),
    ];
    for (ledger, cure) in &cases {
        each([TOTAL, "TABLE accounts_0", "INSERT INTO accounts VALUES (3, 0)"], |sql| {
            ledger.connect().fails_with("55000", sql).mentions(cure);
        });
    }
}
