//! `remote_default`: the remote fills what an insert leaves out.

use crate::support::*;

const TICKETS: &str = "
    CREATE TABLE tickets (
        id int GENERATED ALWAYS AS IDENTITY, number serial, state text DEFAULT 'open', subject text
    )";

fn tickets() -> Twin {
    let twin = Twin::new(TICKETS);
    twin.local.run(
        "DROP FOREIGN TABLE tickets;
         IMPORT FOREIGN SCHEMA public FROM SERVER far INTO public OPTIONS (remote_defaults 'true')",
    );
    twin
}

#[test]
fn omitted_columns_and_default_are_filled_but_null_is_not() {
    let twin = tickets();
    for sql in [
        "INSERT INTO tickets (subject) VALUES ('omitted') RETURNING *",
        "INSERT INTO tickets DEFAULT VALUES RETURNING *",
        "INSERT INTO tickets VALUES (DEFAULT, DEFAULT, DEFAULT, 'keyword') RETURNING *",
        "INSERT INTO tickets (number, state) VALUES (-1, NULL) RETURNING *",
        "INSERT INTO tickets (number, state)
         VALUES (DEFAULT, 'shut'), (-2, DEFAULT), (DEFAULT, NULL)",
        "INSERT INTO tickets (subject) SELECT generate_series(1, 500)",
        "INSERT INTO tickets (subject) SELECT subject FROM tickets WHERE id = 1 RETURNING id",
    ] {
        twin.writes_alike("tickets", sql);
    }
}

#[test]
fn copy_fills_the_columns_that_it_does_not_list() {
    let twin = tickets();
    for session in [&twin.plain, &twin.local] {
        assert_eq!(session.copy_in("COPY tickets (subject) FROM STDIN", b"a\nb\n"), Ok(2));
        assert_eq!(session.copy_in("COPY tickets (state) FROM STDIN", b"\\N\nshut\n"), Ok(2));
    }
    twin.agrees("TABLE tickets");
}

#[test]
fn the_option_applies_to_its_column_alone() {
    let Pair { local, .. } = &Pair::new(TICKETS);
    local.run(
        "ALTER FOREIGN TABLE tickets DROP id;
         ALTER FOREIGN TABLE tickets ALTER number OPTIONS (remote_default 'true')",
    );
    assert_eq!(local.value("INSERT INTO tickets (subject) VALUES ('x') RETURNING *"), "1|NULL|x");
}
