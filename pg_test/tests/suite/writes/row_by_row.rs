//! An `UPDATE` or `DELETE` that needs local work for each row.

use super::STOCKROOM;
use crate::support::*;

#[test]
fn counts_and_returning_are_exact() {
    let twin = Twin::new(STOCKROOM);
    twin.both("CREATE TABLE picks AS SELECT n % 30 AS id FROM generate_series(1, 90) n");
    each(
        [
            "UPDATE items SET amount = opaque(amount) + 1",
            "UPDATE items SET id = opaque(id) + 1000 WHERE id > 350 RETURNING *",
            "UPDATE items SET (shelf, label) = (SELECT opaque(amount), 'both') WHERE id < 5",
            "UPDATE items SET label = 'none' WHERE opaque(id) < 0 RETURNING id",
            // Each target row is joined three times, and must change once.
            "UPDATE items i SET amount = amount + 1 FROM picks p WHERE p.id = i.id RETURNING i.id",
            "DELETE FROM items i USING picks p WHERE p.id = i.id AND p.id > 20 RETURNING i.*",
            "DELETE FROM items WHERE opaque(shelf) = 4",
        ],
        |sql| twin.writes_alike("items", sql),
    );
}

#[test]
fn an_error_belongs_to_its_statement_and_keeps_its_fields() {
    let twin = Twin::new(STOCKROOM);
    twin.both("BEGIN; DELETE FROM items WHERE id = 1; SAVEPOINT s");
    let sql = "UPDATE items SET amount = CASE opaque(id) WHEN 400 THEN -1 ELSE 7 END";
    let [ours, oracle] = [&twin.local, &twin.plain].map(|session| session.fails_with("23514", sql));
    assert_eq!((ours.constraint, ours.detail), (oracle.constraint, oracle.detail));
    twin.writes_alike("items", "ROLLBACK TO s; COMMIT");
}

#[test]
fn remote_triggers_may_skip_and_change_rows() {
    let twin = Twin::new(&format!(
        "{STOCKROOM};
         CREATE FUNCTION veto() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
             IF coalesce(new.id, old.id) % 3 = 0 THEN RETURN NULL; END IF;
             IF tg_op = 'DELETE' THEN RETURN old; END IF;
             new.label := upper(new.label);
             RETURN new;
         END $$;
         CREATE TRIGGER veto BEFORE INSERT OR UPDATE OR DELETE ON items
             FOR EACH ROW EXECUTE FUNCTION veto()"
    ));
    each(
        [
            "UPDATE items SET amount = opaque(amount) + 1",
            "UPDATE items SET label = opaque(label) || 'x' WHERE id < 20 RETURNING id, label",
            "INSERT INTO items SELECT n, 0, 0, 'new' FROM generate_series(500, 900) n",
            "INSERT INTO items SELECT n, 0, 0, 'new' FROM generate_series(1000, 1100) n
             RETURNING *",
            "DELETE FROM items WHERE opaque(id) > 200",
        ],
        |sql| twin.writes_alike("items", sql),
    );
}

#[test]
fn a_statement_does_not_see_its_own_writes() {
    let twin = Twin::with("fetch_size '10'", "", STOCKROOM);
    each(
        [
            "UPDATE items i
             SET amount = (SELECT amount + 1 FROM items WHERE id = opaque(i.id) - 1) WHERE id < 40",
            "INSERT INTO items SELECT opaque(id) + 400, shelf, amount FROM items",
            "INSERT INTO items (id, amount)
             SELECT -g, (SELECT count(*) FROM items WHERE id < opaque(g))
                 FROM generate_series(1, 9) g",
            "DELETE FROM items i
             WHERE id < 60 AND EXISTS (SELECT FROM items WHERE id = opaque(i.id) - 1 OFFSET 0)",
        ],
        |sql| twin.writes_alike("items", sql),
    );
}

#[test]
fn only_named_or_changed_columns_are_set() {
    let Pair { local, remote, .. } = &Pair::new(&format!(
        "{STOCKROOM};
         CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql
             AS $$ BEGIN RAISE 'shelf is in the SET list'; END $$;
         CREATE TRIGGER refuse BEFORE UPDATE OF shelf ON items
             FOR EACH ROW EXECUTE FUNCTION refuse()"
    ));
    local.run(
        "CREATE FUNCTION mark() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
             IF new.id = 2 THEN new.label := 'marked'; END IF;
             RETURN new;
         END $$;
         CREATE TRIGGER mark BEFORE UPDATE ON items FOR EACH ROW EXECUTE FUNCTION mark();
         UPDATE items SET amount = 77 WHERE id <= 3",
    );
    let changed = remote.rows("SELECT label FROM items WHERE amount = 77 ORDER BY id");
    assert_eq!(changed, ["item 1", "marked", "item 3"]);
}

#[test]
fn remote_triggers_find_their_tables_through_search_path() {
    let Pair { local, remote, .. } = &Pair::new(
        "CREATE TABLE notes (n int);
         CREATE SCHEMA \"Audit\";
         CREATE TABLE \"Audit\".trail (n int);
         CREATE FUNCTION audit() RETURNS trigger LANGUAGE plpgsql
             AS 'BEGIN INSERT INTO trail VALUES (new.n); RETURN new; END';
         CREATE TRIGGER audit AFTER INSERT ON notes FOR EACH ROW EXECUTE FUNCTION audit()",
    );
    local.fails_with("42P01", "INSERT INTO notes VALUES (1)");
    local.run("ALTER SERVER far OPTIONS (search_path 'public, \"Audit\"')");
    local.run("INSERT INTO notes VALUES (2)");
    assert_eq!(remote.rows("TABLE \"Audit\".trail"), ["2"]);
}
