//! A fault at each protocol message of a transaction, in turn.

use pg_test::{Cluster, Database, Failure, Fault, wait_until};

use super::UNKNOWN;
use crate::support::*;

const TABLES: &str = "
    CREATE TABLE cells AS SELECT n, 0 AS value FROM generate_series(1, 3) n;
    CREATE TABLE marks (n int)";

/// Uses each kind of request.
const WORK: &str = "
    BEGIN;
    UPDATE cells SET value = value + 1;
    SAVEPOINT s;
    DELETE FROM cells;
    ROLLBACK TO s;
    SELECT * FROM cells;
    UPDATE cells SET value = opaque(value) + 10 WHERE n = 1;
    INSERT INTO marks SELECT generate_series(1, 4);
    COMMIT";
const STATE: &str = "SELECT sum(value), (SELECT count(*) FROM marks) FROM cells";
const RESET: &str = "ROLLBACK; UPDATE cells SET value = 0; DELETE FROM marks";

/// Asserts that the client was told the truth, and that the work was done whole or not at all.
fn judge(pair: &Pair, failure: Option<Failure>) {
    pair.proxy.resume();
    let state = pair.remote.value(STATE);
    let allowed: &[&str] = match &failure {
        None => &["13|4"],
        Some(failure) if failure.code == UNKNOWN => &["13|4", "0|0"],
        Some(_) => &["0|0"],
    };
    assert!(allowed.contains(&state.as_str()), "the remote has {state} after {failure:?}");
    if let Some(failure) = failure {
        assert!(failure.code.starts_with("08") || failure.code == "57P01", "{failure}");
    }
}

/// Calls `attempt` with the number of each message that the work sends.
fn at_each_step(pair: &Pair, mut attempt: impl FnMut(u64)) {
    pair.local.run(WORK);
    let messages = pair.traffic(WORK).messages;
    each(0..messages, |&step| {
        pair.local.run(RESET);
        attempt(step);
    });
}

fn breaks_at_each_step(fault: Fault) {
    let pair = Pair::new(TABLES);
    at_each_step(&pair, |step| {
        pair.proxy.after(step, fault);
        judge(&pair, pair.local.try_run(WORK).err());
    });
}

#[test]
fn a_request_is_lost() {
    breaks_at_each_step(Fault::Cut);
}

#[test]
fn a_reply_is_lost() {
    breaks_at_each_step(Fault::LoseReply);
}

/// Stalls at each step, calls `meanwhile`, and lets the work go on.
fn stalls_at_each_step(meanwhile: impl Fn(&Pair), check: impl Fn(&Option<Failure>)) {
    let pair = Pair::new(TABLES);
    let mut client = None;
    at_each_step(&pair, |step| {
        let session = client.take().unwrap_or_else(|| pair.local.connect());
        session.run(RESET);
        pair.proxy.after(step, Fault::Stall);
        let work = Running::start(session, WORK);
        wait_until("the link stalls", || pair.proxy.sprung() || work.is_done());
        meanwhile(&pair);
        pair.proxy.resume();
        let (session, result) = work.finish();
        session.run("ROLLBACK");
        client = Some(session);
        let failure = result.err();
        check(&failure);
        judge(&pair, failure);
    });
}

#[test]
fn a_passing_stall_does_no_harm() {
    stalls_at_each_step(|_| (), |failure| assert_eq!(*failure, None));
}

#[test]
fn the_remote_session_is_killed() {
    stalls_at_each_step(Pair::kill_remote_sessions, |_| ());
}

#[test]
fn a_lost_reply_to_commit_is_reported_as_unknown() {
    let Pair { local, remote, proxy, .. } = &Pair::new(TABLES);
    local.run("BEGIN; INSERT INTO marks VALUES (1)");
    proxy.on("COMMIT", Fault::LoseReply);
    local.fails_with(UNKNOWN, "COMMIT");
    assert_eq!(remote.rows("TABLE marks"), ["1"]);
}

#[test]
fn a_transaction_that_lost_its_connection_cannot_go_on_over_another() {
    let Pair { local, remote, proxy, .. } = &Pair::new(TABLES);
    each(["INSERT INTO marks VALUES (2); COMMIT", "COMMIT"], |ending| {
        local.run("ROLLBACK; BEGIN; INSERT INTO marks VALUES (1); SAVEPOINT s");
        proxy.cut();
        local.error("TABLE cells");
        local.error(&format!("ROLLBACK TO s; {ending}"));
        assert_eq!(remote.rows("TABLE marks"), NO_ROWS);
    });
}

#[test]
fn a_scan_that_is_cut_short_is_an_error() {
    let Pair { local, proxy, .. } =
        &Pair::new("CREATE VIEW long AS SELECT generate_series(1, 100000000) AS n");
    local.run("BEGIN; DECLARE c CURSOR FOR TABLE long; MOVE 5000 c");
    proxy.cut();
    assert_eq!(&local.error("MOVE ALL c").code[..2], "08");
    assert_eq!(local.value("ROLLBACK; SELECT n FROM long LIMIT 1"), "1");
}

#[test]
fn a_remote_crash_between_transactions_goes_unnoticed() {
    let cluster = Cluster::remote(&[]);
    let Pair { local, .. } =
        &Pair::between(Database::local(), Database::create(&cluster), "", TABLES);
    local.run(WORK);
    cluster.crash();
    cluster.up();
    local.run(WORK);
    assert_eq!(local.value(STATE), "26|8");
}
