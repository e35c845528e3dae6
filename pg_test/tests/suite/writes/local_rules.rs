//! Local triggers, check options and generated columns apply to a foreign table's writes.

use super::STOCKROOM;
use crate::support::*;

const WRITES: [&str; 5] = [
    "INSERT INTO items SELECT n, 1, 1, 'new' FROM generate_series(501, 512) n RETURNING *",
    "INSERT INTO items SELECT n, 1, 1, 'new' FROM generate_series(601, 612) n",
    "UPDATE items SET amount = amount + 1 WHERE id < 12 RETURNING *",
    "UPDATE items SET amount = 0 WHERE id < 0",
    "DELETE FROM items WHERE id BETWEEN 20 AND 30",
];

#[test]
fn triggers_fire_in_order_and_see_the_same_rows() {
    let twin = Twin::new(STOCKROOM);
    twin.both(
        "CREATE TABLE trace (step serial, event text);
         CREATE FUNCTION trace() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
             INSERT INTO trace (event) SELECT concat_ws(' ', tg_when, tg_op, old, new, sum(amount))
             FROM items;
             IF tg_level = 'STATEMENT' OR coalesce(new.id, old.id) % 4 = 0 THEN RETURN NULL; END IF;
             IF tg_op = 'DELETE' THEN RETURN old; END IF;
             new.label := new.label || '+';
             RETURN new;
         END $$",
    );
    each(
        [("BEFORE", "ROW"), ("AFTER", "ROW"), ("BEFORE", "STATEMENT"), ("AFTER", "STATEMENT")],
        |(when, level)| {
            twin.both(&format!(
                "ROLLBACK; BEGIN;
             CREATE TRIGGER trace {when} INSERT OR UPDATE OR DELETE ON items
                 FOR EACH {level} EXECUTE FUNCTION trace()"
            ));
            for sql in WRITES {
                twin.writes_alike("items", sql);
            }
            for session in [&twin.plain, &twin.local] {
                session.copy_in("COPY items FROM STDIN", b"700\t1\t1\ta\n701\t1\t1\tb\n").unwrap();
            }
            twin.agrees("SELECT event FROM trace ORDER BY step");
        },
    );
}

#[test]
fn check_options_judge_the_row_that_the_remote_stored() {
    let twin = Twin::new(&format!(
        "{STOCKROOM};
         CREATE FUNCTION double() RETURNS trigger LANGUAGE plpgsql
             AS 'BEGIN new.amount := new.amount * 2; RETURN new; END';
         CREATE TRIGGER double BEFORE INSERT OR UPDATE ON items
             FOR EACH ROW EXECUTE FUNCTION double()"
    ));
    twin.both("CREATE VIEW scarce AS SELECT * FROM items WHERE amount < 10 WITH CHECK OPTION");
    twin.agrees("INSERT INTO scarce VALUES (501, 0, 4), (502, 0, 3)");
    twin.fails_alike("INSERT INTO scarce VALUES (503, 0, 1), (504, 0, 6)");
    twin.agrees("UPDATE scarce SET amount = 2 WHERE shelf = 3");
    twin.fails_alike("UPDATE scarce SET amount = 7");
    twin.agrees("TABLE items");
}

#[test]
fn generated_columns_are_left_to_the_remote() {
    let twin = Twin::new(
        "CREATE TABLE boxes (side int, volume int GENERATED ALWAYS AS (side ^ 3) STORED)",
    );
    for session in [&twin.plain, &twin.local] {
        assert_eq!(session.copy_in("COPY boxes FROM STDIN", b"1\n2\n"), Ok(2));
    }
    each(
        [
            "INSERT INTO boxes VALUES (3, DEFAULT) RETURNING *",
            "INSERT INTO boxes SELECT generate_series(4, 300)",
            "UPDATE boxes SET side = side + 1 WHERE side < 9 RETURNING volume",
            "UPDATE boxes SET side = opaque(side) + 1 WHERE side < 9 RETURNING volume",
        ],
        |sql| twin.writes_alike("boxes", sql),
    );
}
