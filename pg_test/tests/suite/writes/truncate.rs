//! `TRUNCATE` reaches the remote, with its options.

use crate::support::*;

const TABLES: &str = "
    CREATE TABLE teams (id serial PRIMARY KEY);
    CREATE TABLE players (team int REFERENCES teams);
    INSERT INTO teams DEFAULT VALUES;
    INSERT INTO players VALUES (1)";

const STATE: &str = "SELECT (SELECT count(*) FROM teams), (SELECT count(*) FROM players), is_called
                     FROM teams_id_seq";

#[test]
fn tables_of_one_server_go_together_and_within_the_transaction() {
    let Pair { local, remote, .. } = &Pair::new(TABLES);
    local.fails_with("0A000", "TRUNCATE teams");
    assert_eq!(
        local.int("BEGIN; TRUNCATE teams, players; SELECT count(*) FROM teams; ROLLBACK"),
        0
    );
    assert_eq!(remote.value(STATE), "1|1|t");
    local.run("TRUNCATE teams, players");
    assert_eq!(remote.value(STATE), "0|0|t");
}

#[test]
fn cascade_and_restart_identity() {
    let Pair { local, remote, .. } = &Pair::new(TABLES);
    local.run("TRUNCATE teams RESTART IDENTITY CASCADE");
    assert_eq!(remote.value(STATE), "0|0|f");
}

#[test]
fn truncatable_off_refuses() {
    let Pair { local, remote, .. } = &Pair::with("truncatable 'false'", TABLES);
    local.fails_with("55000", "TRUNCATE players");
    local.run("ALTER FOREIGN TABLE players OPTIONS (truncatable 'true'); TRUNCATE players");
    assert_eq!(remote.value(STATE), "1|0|t");
}
