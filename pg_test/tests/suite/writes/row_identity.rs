//! Exactly the intended rows change, also where `ctid` does not identify one.

use crate::support::*;

const CHANGES: [&str; 3] = [
    "UPDATE pets SET name = opaque(name) || '!' WHERE opaque(id) = 1 RETURNING *",
    "UPDATE pets SET id = opaque(id) + 10 WHERE opaque(id) = 2",
    "DELETE FROM pets WHERE opaque(id) = 13 RETURNING *",
];

fn changes_agree(twin: &Twin) {
    for sql in CHANGES {
        twin.writes_alike("pets", sql);
    }
}

#[test]
fn a_remote_partitioned_table() {
    changes_agree(&Twin::new(
        "CREATE TABLE pets (id int, name text) PARTITION BY RANGE (id);
         CREATE TABLE cats PARTITION OF pets FOR VALUES FROM (0) TO (10);
         CREATE TABLE dogs PARTITION OF pets DEFAULT;
         INSERT INTO pets SELECT n, 'pet' FROM unnest('{1,2,3,11,12,13}'::int[]) n",
    ));
}

#[test]
fn a_remote_table_with_children() {
    changes_agree(&Twin::new(
        "CREATE TABLE pets AS SELECT generate_series(1, 3) AS id, 'pet' AS name;
         CREATE TABLE dogs () INHERITS (pets);
         INSERT INTO dogs SELECT generate_series(11, 13), 'dog'",
    ));
}

fn view() -> Twin {
    Twin::new(
        "CREATE TABLE animals AS
             SELECT n AS id, n % 2 AS home, 'pet' AS name FROM generate_series(1, 14) n;
         CREATE VIEW pets AS TABLE animals",
    )
}

#[test]
fn a_remote_view_needs_a_key() {
    let twin = view();
    twin.writes_alike("pets", "UPDATE pets SET name = 'direct' WHERE id = 5");
    twin.local.error(CHANGES[0]).mentions("key");
    twin.local.run("ALTER FOREIGN TABLE pets ALTER id OPTIONS (key 'true')");
    changes_agree(&twin);
}

#[test]
fn a_key_of_several_columns() {
    let twin = view();
    twin.both("INSERT INTO pets VALUES (1, 0, 'namesake')");
    twin.local.run(
        "ALTER FOREIGN TABLE pets ALTER id OPTIONS (key 'true'), ALTER home OPTIONS (key 'true')",
    );
    twin.writes_alike("pets", "DELETE FROM pets WHERE opaque(name) = 'namesake'");
    changes_agree(&twin);
}

#[test]
fn a_key_that_matches_several_rows_changes_nothing() {
    let twin = view();
    twin.local.run("ALTER FOREIGN TABLE pets ALTER home OPTIONS (key 'true')");
    each(CHANGES, |sql| drop(twin.local.fails_with("21000", sql)));
    twin.agrees("TABLE pets");
}
