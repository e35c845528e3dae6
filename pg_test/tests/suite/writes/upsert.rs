//! `ON CONFLICT` with a target.

use crate::support::*;

const MEMBERS: &str = "
    CREATE TABLE members (id int PRIMARY KEY, email text, active bool, visits int);
    CREATE UNIQUE INDEX ON members (email) WHERE active;
    INSERT INTO members SELECT n, n || '@example.com', n % 2 = 0, 0 FROM generate_series(1, 20) n";

#[test]
fn do_nothing_and_do_update() {
    let twin = Twin::new(MEMBERS);
    twin.both(
        "CREATE TABLE arrivals AS SELECT generate_series(10, 600) AS id;
         SET plan_cache_mode = force_generic_plan;
         PREPARE visit (int, int) AS INSERT INTO members (id, visits) VALUES ($1, 1)
             ON CONFLICT (id) DO UPDATE SET visits = members.visits + $2 RETURNING visits",
    );
    each(
        [
            "INSERT INTO members (id) VALUES (1), (21), (21) ON CONFLICT (id) DO NOTHING
             RETURNING id",
            "INSERT INTO members AS m (id, visits) VALUES (2, 5), (22, 5)
             ON CONFLICT (id) DO UPDATE SET visits = m.visits + excluded.visits RETURNING *",
            "INSERT INTO members (id, visits) VALUES (3, 1), (4, 1)
             ON CONFLICT (id) DO UPDATE SET (visits, email) = (9, NULL) WHERE members.active",
            "INSERT INTO members
             VALUES (30, '6@example.com', true, 1), (31, '7@example.com', true, 1)
             ON CONFLICT (email) WHERE active DO UPDATE SET visits = 100 RETURNING id, visits",
            "INSERT INTO members (id, visits) SELECT id, 1 FROM arrivals
             ON CONFLICT (id) DO UPDATE SET visits = coalesce(members.visits, 0) + 1",
            "INSERT INTO members (id, visits) SELECT id + 1, visits FROM members
             ON CONFLICT (id) DO UPDATE SET visits = excluded.visits",
            "EXECUTE visit (5, 40)",
            "EXECUTE visit (5000, 40)",
        ],
        |sql| twin.writes_alike("members", sql),
    );
}

#[test]
fn errors_are_those_of_postgresql() {
    let twin = Twin::new(MEMBERS);
    each(
        [
            "INSERT INTO members (id) VALUES (1), (1) ON CONFLICT (id) DO UPDATE SET visits = 1",
            // The two rows for one key are far enough apart to land in different batches.
            "INSERT INTO members (id) SELECT n % 5000 FROM generate_series(1, 5001) n
             ON CONFLICT (id) DO UPDATE SET visits = 1",
            "INSERT INTO members (id) VALUES (1) ON CONFLICT (visits) DO NOTHING",
            "INSERT INTO members VALUES (50, '2@example.com', true) ON CONFLICT (id) DO NOTHING",
        ],
        |sql| twin.fails_alike(sql),
    );
    twin.agrees("TABLE members");
}

#[test]
fn an_action_that_cannot_be_sent_is_refused() {
    let twin = Twin::new(MEMBERS);
    twin.local.fails_with(
        "0A000",
        "INSERT INTO members (id) VALUES (1)
         ON CONFLICT (id) DO UPDATE SET visits = opaque(members.visits) + 1",
    );
    twin.agrees("TABLE members");
}

#[test]
fn a_local_update_trigger_is_never_silently_skipped() {
    let twin = Twin::new(MEMBERS);
    twin.local.run(
        "CREATE FUNCTION refuse() RETURNS trigger
         LANGUAGE plpgsql AS $$ BEGIN RAISE 'frozen'; END $$;
         CREATE TRIGGER refuse BEFORE UPDATE ON members FOR EACH ROW EXECUTE FUNCTION refuse()",
    );
    twin.local.error("INSERT INTO members VALUES (1) ON CONFLICT (id) DO UPDATE SET visits = 9");
    twin.agrees("TABLE members");
}
