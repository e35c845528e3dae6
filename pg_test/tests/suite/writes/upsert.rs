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

#[test]
fn subqueries_and_changed_keys() {
    let twin = Twin::new(MEMBERS);
    each(
        [
            "VALUES (1) ON CONFLICT (id) DO UPDATE SET visits = (SELECT max(id) FROM members)",
            "VALUES (2) ON CONFLICT (id) DO UPDATE SET visits = 2 WHERE EXISTS (TABLE members)",
            "VALUES (3), (3) ON CONFLICT (id) DO UPDATE SET id = members.id + 100",
        ],
        |rest| twin.writes_alike("members", &format!("INSERT INTO members (id) {rest}")),
    );
}

#[test]
fn xmax_is_refused_rather_than_made_up() {
    let Pair { local, .. } = &Pair::new(MEMBERS);
    each(["VALUES (99)", "SELECT id FROM members"], |rows| {
        let action = "ON CONFLICT (id) DO UPDATE SET visits = 1 RETURNING xmax = 0";
        local.fails_with("0A000", &format!("INSERT INTO members (id) {rows} {action}"));
    });
}

#[test]
fn a_parents_row_security_holds() {
    let pair = Pair::new(MEMBERS);
    pair.local.run(
        "CREATE TABLE everyone (LIKE members) PARTITION BY RANGE (id);
         ALTER TABLE everyone ATTACH PARTITION members DEFAULT;
         ALTER TABLE everyone ENABLE ROW LEVEL SECURITY;
         CREATE POLICY active ON everyone USING (active)",
    );
    let local = &pair.local;
    local.run(&format!("SET ROLE {}", pair.role("clerk")));
    let takeover = "INSERT INTO everyone (id, active) VALUES (1, true)
                    ON CONFLICT (id) DO UPDATE SET active = true RETURNING email";
    local.fails_with("0A000", takeover);
    local.fails_with("42501", "INSERT INTO everyone (id, active) VALUES (50, false)");
    local.fails_with("42501", "UPDATE everyone SET active = false");
    assert_eq!(local.run("INSERT INTO everyone (id, active) VALUES (50, true)"), 1);
    assert_eq!(local.run("UPDATE everyone SET visits = 1"), 11);
}

#[test]
fn a_prepared_upsert_notices_a_new_local_partition() {
    let Pair { local, .. } = &Pair::new(MEMBERS);
    local.run(
        "CREATE TABLE top (LIKE members) PARTITION BY RANGE (id);
         CREATE TABLE middle PARTITION OF top DEFAULT PARTITION BY RANGE (id);
         ALTER TABLE middle ATTACH PARTITION members FOR VALUES FROM (0) TO (100);
         PREPARE visit AS INSERT INTO top VALUES (150) ON CONFLICT (id) DO UPDATE SET visits = 1",
    );
    local.fails_with("23514", "EXECUTE visit");
    local.run("CREATE TABLE near PARTITION OF middle FOR VALUES FROM (100) TO (200)");
    local.fails_with("42P10", "EXECUTE visit");
}
