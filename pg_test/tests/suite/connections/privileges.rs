//! Local permissions hold however much of a query is sent, and users' text stays text.

use super::ONE_ROW;
use crate::support::*;

const PAYROLL: &str = "
    CREATE TABLE staff AS SELECT n AS id, n % 3 AS team, n * 100 AS pay
        FROM generate_series(1, 30) n;
    CREATE TABLE teams AS SELECT generate_series(0, 2) AS id";

#[test]
fn the_password_rule_holds_for_a_connection_that_a_superuser_opened() {
    let pair = Pair::new(ONE_ROW);
    let guest = pair.unmapped_role("guest");
    pair.local.run(
        "DROP USER MAPPING FOR CURRENT_USER SERVER far;
         CREATE USER MAPPING FOR PUBLIC SERVER far OPTIONS (user 'postgres')",
    );
    each(["TABLE t", "UPDATE t SET n = 2", "INSERT INTO t VALUES (2)"], |sql| {
        pair.local.run(&format!("ROLLBACK; BEGIN; TABLE t; SET LOCAL ROLE {guest}"));
        pair.local.fails_with("2F003", sql);
    });
}

#[test]
fn only_a_superuser_may_waive_the_password_or_name_key_files() {
    let pair = Pair::new(ONE_ROW);
    let guest = pair.unmapped_role("guest");
    pair.local.run(&format!("GRANT USAGE ON FOREIGN SERVER far TO {guest}; SET ROLE {guest}"));
    pair.local.fails_with("42704", "TABLE t").mentions("user mapping");
    each(["password_required 'false'", "sslcert 'a.crt'", "sslkey 'a.key'"], |option| {
        let sql = format!("CREATE USER MAPPING FOR CURRENT_USER SERVER far OPTIONS ({option})");
        pair.local.fails_with("42501", &sql);
    });
}

#[test]
fn dbname_is_not_a_connection_string() {
    let Pair { local, remote, .. } = &Pair::new(ONE_ROW);
    local.run(&format!("ALTER SERVER far OPTIONS (SET dbname 'dbname={}')", remote.name));
    local.fails_with("08001", "TABLE t").mentions("does not exist");
}

#[test]
fn table_and_column_privileges_hold_inside_a_query_sent_whole() {
    let pair = Pair::new(PAYROLL);
    let clerk = pair.role("clerk");
    pair.local.run(&format!(
        "REVOKE ALL ON staff FROM {clerk}; GRANT SELECT (id, team) ON staff TO {clerk};
         SET ROLE {clerk}"
    ));
    assert_eq!(
        pair.local.int("SELECT count(*) FROM teams WHERE id IN (SELECT team FROM staff)"),
        3
    );
    each(
        [
            "SELECT (SELECT max(pay) FROM staff WHERE team = t.id) FROM teams t",
            "WITH p AS MATERIALIZED (SELECT pay FROM staff) SELECT count(*) FROM p",
            "SELECT id FROM teams EXCEPT SELECT pay FROM staff",
            "INSERT INTO teams SELECT pay FROM staff",
            "DELETE FROM teams WHERE EXISTS (SELECT FROM staff WHERE pay > 0)",
        ],
        |sql| drop(pair.local.fails_with("42501", sql)),
    );
}

#[test]
fn a_security_barrier_filters_before_the_users_clauses() {
    let twin = Twin::new(PAYROLL);
    twin.both(
        "CREATE VIEW visible WITH (security_barrier) AS
             SELECT * FROM staff s WHERE EXISTS (SELECT FROM teams WHERE id = s.team AND id > 0)",
    );
    // Only a hidden row would divide by zero.
    twin.agrees("SELECT count(*) FROM visible WHERE 1 / (pay - 300) = 0");
}

#[test]
fn row_security_of_a_parent_holds_for_each_role_in_turn() {
    let pair = Pair::new(PAYROLL);
    let (first, second) = (pair.role("first"), pair.role("second"));
    pair.local.run(&format!(
        "CREATE TABLE everyone (LIKE staff) PARTITION BY LIST (team);
         ALTER TABLE everyone ATTACH PARTITION staff DEFAULT;
         ALTER TABLE everyone ENABLE ROW LEVEL SECURITY;
         CREATE POLICY one ON everyone TO {first} USING (team = 1);
         CREATE POLICY two ON everyone TO {second} USING (team = 2);
         GRANT ALL ON everyone TO PUBLIC;
         PREPARE teams_seen AS SELECT DISTINCT team FROM everyone WHERE 1 / (pay - 300) = 0"
    ));
    for (role, team) in [(&first, "1"), (&second, "2"), (&first, "1")] {
        assert_eq!(pair.local.value(&format!("SET ROLE {role}; EXECUTE teams_seen")), team);
        assert_eq!(pair.local.run("UPDATE everyone SET id = id"), 10);
    }
}

#[test]
fn a_view_uses_its_owners_mapping() {
    let pair = Pair::new("CREATE VIEW backend AS SELECT pg_backend_pid() AS pid");
    let (owner, reader) = (pair.role("owner"), pair.role("reader"));
    pair.local.run(&format!(
        "CREATE VIEW lent AS TABLE backend;
         ALTER VIEW lent OWNER TO {owner};
         GRANT SELECT ON lent TO PUBLIC;
         PREPARE same_session AS SELECT (TABLE lent) = (TABLE backend)"
    ));
    for (role, same) in [(&owner, "t"), (&reader, "f"), (&owner, "t")] {
        assert_eq!(pair.local.value(&format!("SET ROLE {role}; EXECUTE same_session")), same);
    }
}

#[test]
fn restrict_nonsystem_relation_kind_is_obeyed() {
    let Pair { local, .. } = &Pair::new(ONE_ROW);
    local.run("SET restrict_nonsystem_relation_kind = 'foreign-table'");
    each(
        ["TABLE t", "SELECT DISTINCT n FROM t", "INSERT INTO t VALUES (1)", "DELETE FROM t"],
        |sql| {
            local.fails_with("55000", sql);
        },
    );
}

#[test]
fn quotes_and_backslashes_stay_data() {
    let twin = Twin::new("CREATE TABLE quotes (words text)");
    twin.remote
        .run(&format!("ALTER DATABASE {} SET standard_conforming_strings = off", twin.remote.name));
    twin.kill_remote_sessions();
    each(["'", r"\", r"\'; SELECT 1 / 0; --", "$1", "$$", "*/ /*", "\"", "%s"], |words| {
        let words = format!("$w$ {words} $w$");
        twin.agrees(&format!("INSERT INTO quotes VALUES ({words})"));
        twin.agrees(&format!(
            "UPDATE quotes SET words = words || {words} WHERE words IN ({words}, '') RETURNING *"
        ));
    });
}
