//! With `two_phase_commit`, a transaction commits everywhere or nowhere.

use pg_test::{Cluster, Fault, Installation, wait_until};

use super::bank::{Bank, transfer};
use crate::support::*;

const PREPARE: &str = "PREPARE TRANSACTION";
const FINISH: &str = "COMMIT PREPARED";
const IN_DOUBT: &str = "SELECT server_name, gid, decision FROM postgres_fdw_rs_in_doubt";

/// Starts the commit of a transfer, and returns once it has run into the western trap.
fn commit_until(bank: &Bank, id: u32, request: &str, fault: Fault) -> Running {
    let session = bank.local.connect();
    session.run(&format!("SET synchronous_commit = off; {}", transfer(id)));
    bank.west.proxy.on(request, fault);
    let commit = Running::start(session, "COMMIT");
    wait_until("the commit gets there", || bank.west.proxy.sprung() || commit.is_done());
    assert!(bank.west.proxy.sprung(), "no {request} was sent");
    let west = "SELECT count(*) FROM pg_prepared_xacts WHERE database = current_database()";
    wait_until("the west has prepared", || bank.west.database.int(west) > 0);
    commit
}

/// Crashes the local server at a step of the commit, with the western branch prepared.
fn crash_at(bank: &mut Bank, id: u32, request: &str, fault: Fault) {
    let commit = commit_until(bank, id, request, fault);
    bank.local.cluster.crash();
    drop(commit.finish());
    bank.west.proxy.cut();
    bank.west.proxy.resume();
    bank.local.cluster.up();
}

/// A bank with no background worker to race with.
fn unattended() -> Bank {
    Bank::on(&Cluster::start(&Installation::local(), &[]), &Cluster::shared_remote())
}

#[test]
fn commit_and_rollback_reach_everywhere() {
    let bank = Bank::new();
    bank.local.run(&format!("{}; ROLLBACK", transfer(1)));
    bank.local.run(&transfer(2));
    assert_eq!(bank.west.proxy.measure(|| bank.local.run("COMMIT")).count(PREPARE), 1);
    assert_eq!(bank.prepared(), NO_ROWS);
    assert_eq!(bank.audit(), [2]);
    assert_eq!(bank.local.rows(IN_DOUBT), NO_ROWS);
}

#[test]
fn only_a_second_writer_costs_a_prepare() {
    let bank = Bank::new();
    each(
        [
            ("INSERT INTO west.journal VALUES (1)", 0),
            ("TABLE east.accounts; TABLE journal; INSERT INTO west.journal VALUES (2)", 0),
            ("TABLE west.accounts; INSERT INTO journal VALUES (3)", 0),
            ("INSERT INTO west.journal VALUES (4); INSERT INTO journal VALUES (4)", 1),
        ],
        |&(sql, prepares)| {
            assert_eq!(bank.west.proxy.measure(|| bank.local.run(sql)).count(PREPARE), prepares);
        },
    );
}

#[test]
fn a_failure_at_commit_in_any_place_undoes_all() {
    let bank = Bank::new();
    each(["east.journal", "west.journal", "journal"], |journal| {
        bank.local.run(&format!("{}; INSERT INTO {journal} VALUES (1)", transfer(1)));
        bank.local.fails_with("23505", "COMMIT");
        assert_eq!(bank.prepared(), NO_ROWS);
        assert_eq!(bank.audit(), []);
    });
}

#[test]
fn a_remote_that_cannot_prepare_says_so() {
    let remote = Cluster::remote(&["max_prepared_transactions = 0"]);
    let bank = Bank::on(&Cluster::shared_local(), &remote);
    bank.local.error(&format!("{}; COMMIT", transfer(1))).mentions("max_prepared_transactions");
    bank.local.run("ROLLBACK");
    assert_eq!(bank.prepared(), NO_ROWS);
    assert_eq!(bank.audit(), []);
}

#[test]
fn a_cut_at_each_step_of_the_commit() {
    let bank = Bank::new();
    let _deadline = Deadline::set(&bank.local.cluster, Deadline::USUAL);
    let mut id = 0;
    for branch in [&bank.east, &bank.west] {
        id += 1;
        bank.local.run(&transfer(id));
        let messages = branch.proxy.measure(|| bank.local.run("COMMIT")).messages;
        let faults = (0..messages).flat_map(|step| [(step, Fault::Cut), (step, Fault::LoseReply)]);
        each(faults, |&(step, fault)| {
            id += 1;
            bank.local.run(&transfer(id));
            branch.proxy.after(step, fault);
            let committed = bank.local.try_run("COMMIT").is_ok();
            bank.settle();
            assert_eq!(bank.audit().contains(&id), committed);
        });
    }
}

#[test]
fn a_local_crash_is_settled_by_the_decision() {
    let mut bank = unattended();
    for (id, request, fault, decision) in
        [(1, PREPARE, Fault::StallReply, "abort|rollback"), (2, FINISH, Fault::Stall, "commit")]
    {
        crash_at(&mut bank, id, request, fault);
        bank.local.reconnect();
        let gid = bank.local.value(&format!(
            "SELECT gid FROM ({IN_DOUBT}) d
             WHERE server_name = 'west' AND decision::text ~* '{decision}'"
        ));
        assert!(bank.prepared().contains(&gid));
        bank.resolve();
        assert_eq!(bank.prepared(), NO_ROWS);
        assert_eq!(bank.local.rows(IN_DOUBT), NO_ROWS);
    }
    assert_eq!(bank.audit(), [2]);
}

#[test]
fn the_worker_settles_a_crash_unasked() {
    let mut bank = Bank::on(&Cluster::local(&[]), &Cluster::shared_remote());
    crash_at(&mut bank, 1, FINISH, Fault::Stall);
    wait_until("the worker has resolved", || bank.prepared().is_empty());
    bank.local.reconnect();
    assert_eq!(bank.audit(), [1]);
}

#[test]
fn a_remote_crash_after_the_decision_still_commits() {
    let west = Cluster::remote(&[]);
    let mut bank = Bank::on(&Cluster::shared_local(), &west);
    let commit = commit_until(&bank, 1, FINISH, Fault::Stall);
    west.crash();
    bank.west.proxy.cut();
    bank.west.proxy.resume();
    assert_eq!(commit.rows(), NO_ROWS);
    // While the remote is down, resolving may fail but must not forget.
    let _ = bank.local.try_run("SELECT postgres_fdw_rs_resolve()");
    west.up();
    bank.west.database.reconnect();
    bank.settle();
    assert_eq!(bank.audit(), [1]);
}

#[test]
fn resolving_spares_a_commit_in_progress() {
    let bank = Bank::new();
    let commit = commit_until(&bank, 1, PREPARE, Fault::StallReply);
    let before = bank.prepared();
    // The resolver's own connection bypasses the stall.
    let port = bank.west.database.cluster.port;
    bank.local.run(&format!("ALTER SERVER west OPTIONS (SET port '{port}')"));
    bank.resolve();
    assert!(before.iter().all(|gid| bank.prepared().contains(gid)));
    bank.west.proxy.resume();
    assert_eq!(commit.rows(), NO_ROWS);
    assert_eq!(bank.audit(), [1]);
}

#[test]
fn resolving_spares_other_clients_databases_and_clusters() {
    let mut bank = unattended();
    crash_at(&mut bank, 1, FINISH, Fault::Stall);
    bank.local.reconnect();
    let (west, by_hand) = (&bank.west.database, format!("postgres_fdw_rs_{}", bank.local.name));
    west.run(&format!("BEGIN; CREATE TABLE stranger (); PREPARE TRANSACTION '{by_hand}'"));
    let before = bank.prepared();

    for cluster in [&bank.local.cluster, &Cluster::shared_local()] {
        let neighbour = pg_test::Database::create(cluster);
        neighbour.link("west", west).options("two_phase_commit 'true'").create();
        neighbour.run("SELECT postgres_fdw_rs_resolve()");
        assert_eq!(bank.prepared(), before);
    }
    bank.resolve();
    assert_eq!(bank.prepared(), [by_hand.as_str()]);
    west.run(&format!("ROLLBACK PREPARED '{by_hand}'"));
    assert_eq!(bank.audit(), [1]);
}

#[test]
fn a_decision_is_kept_until_its_server_has_been_asked() {
    let bank = unattended();
    let _deadline = Deadline::set(&bank.local.cluster, Deadline::USUAL);
    bank.local.run(&transfer(1));
    for branch in [&bank.east, &bank.west] {
        branch.proxy.on(FINISH, Fault::Cut);
    }
    bank.local.run("COMMIT");
    let resolve = || bank.local.int("SELECT postgres_fdw_rs_resolve()");
    let decisions = || bank.local.int("SELECT count(*) FROM postgres_fdw_rs_decisions");

    bank.east.proxy.stall();
    assert_eq!((resolve(), decisions()), (1, 1));
    let listed = format!("SELECT server_name, decision FROM ({IN_DOUBT}) d");
    assert_eq!(bank.local.rows(&listed), ["east|commit"]);
    bank.east.proxy.resume();
    assert_eq!((resolve(), decisions()), (1, 0));
    assert_eq!(bank.audit(), [1]);
}

#[test]
fn the_worker_settles_a_cut_and_leaves_the_database() {
    let bank = Bank::new();
    bank.local.run(&transfer(1));
    bank.west.proxy.on(FINISH, Fault::Cut);
    bank.local.run("COMMIT");
    assert!(bank.west.proxy.sprung());
    let left = "SELECT FROM postgres_fdw_rs_decisions UNION ALL SELECT FROM pg_stat_activity
                WHERE datname = current_database() AND backend_type ~ 'postgres_fdw_rs'";
    let left = format!("SELECT count(*) FROM ({left}) things");
    wait_until("the worker has come and gone", || bank.local.int(&left) == 0);
    assert_eq!(bank.audit(), [1]);
}

#[test]
fn users_commit_but_cannot_decide_or_borrow_trust() {
    let bank = unattended();
    bank.local.run(
        "CREATE ROLE teller;
         GRANT USAGE ON SCHEMA west TO teller; GRANT ALL ON journal, west.journal TO teller;
         CREATE USER MAPPING FOR teller SERVER west
             OPTIONS (user 'postgres', password_required 'false');
         SET ROLE teller",
    );
    bank.west.proxy.on(FINISH, Fault::Cut);
    bank.local.run("INSERT INTO west.journal VALUES (1); INSERT INTO journal VALUES (1)");
    each(
        [
            "TABLE postgres_fdw_rs_decisions",
            "INSERT INTO postgres_fdw_rs_decisions VALUES ('', 0)",
            "SELECT postgres_fdw_rs_resolve()",
            IN_DOUBT,
        ],
        |sql| _ = bank.local.fails_with("42501", sql),
    );

    let alter = "RESET ROLE; ALTER USER MAPPING FOR teller SERVER west OPTIONS";
    each([("true", 0), ("false", 1)], |&(required, settled)| {
        bank.local.run(&format!("{alter} (SET password_required '{required}')"));
        assert_eq!(bank.local.int("SELECT postgres_fdw_rs_resolve()"), settled);
    });
    assert_eq!(bank.west.database.rows("TABLE journal"), ["1"]);
}
