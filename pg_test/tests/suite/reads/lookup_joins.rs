//! A small local table sends its keys, and only matching rows come back.

use crate::support::*;

fn library_with_wishes() -> Twin {
    let twin = library();
    twin.both(
        "CREATE TABLE wishes (book_id int8, author_id int, title text);
         INSERT INTO wishes VALUES
             (3, 21, 'title 3'), (3, 21, 'title 3'), (8, 1, 'it''s {\"odd\"}'), (2999, 273, NULL),
             (NULL, 7, 'title 1'), (-1, NULL, ''), (5000000000, 0, 'NULL');
         ANALYZE wishes",
    );
    twin
}

#[test]
fn every_kind_of_join() {
    let twin = library_with_wishes();
    each(
        [
            "SELECT w.*, b.price FROM wishes w JOIN books b ON b.id = w.book_id",
            "SELECT w.*, b.price FROM wishes w LEFT JOIN books b ON b.id = w.book_id",
            "SELECT w.*, b.id FROM wishes w LEFT JOIN books b ON b.id = w.book_id
             AND b.pages > 100",
            "SELECT * FROM wishes w WHERE EXISTS (SELECT FROM loans WHERE book_id = w.book_id)",
            "SELECT * FROM wishes w WHERE NOT EXISTS (SELECT FROM loans WHERE book_id = w.book_id)",
            "SELECT title FROM books WHERE id IN (SELECT book_id FROM wishes)",
            "SELECT b.id FROM wishes w
             JOIN books b ON (b.id, b.author_id) = (w.book_id, w.author_id)",
            "SELECT b.id FROM wishes w JOIN books b ON b.title = w.title",
            "SELECT b.id FROM wishes w JOIN books b ON b.id = w.book_id + 1
             AND opaque(b.pages) > 99",
            "SELECT b.id FROM wishes w JOIN books b ON upper(b.title) = upper(w.title)",
            "SELECT b.id FROM wishes w JOIN books b ON b.id + opaque(1) = w.book_id",
            "SELECT w.*, b.price FROM wishes w JOIN books b ON b.id = w.book_id FOR UPDATE OF w",
            "SELECT l.id FROM wishes w JOIN books b ON b.id = w.book_id
             JOIN loans l ON l.book_id = b.id",
        ],
        |sql| twin.moves_little(sql),
    );
}

#[test]
fn rescans_and_empty_sides() {
    let twin = library_with_wishes();
    twin.agrees(
        "SELECT g, (SELECT sum(b.pages) FROM wishes w JOIN books b ON b.id = w.book_id + g)
         FROM generate_series(0, 3) g",
    );
    twin.agrees(
        "SELECT b.id FROM wishes w JOIN books b ON b.id = w.book_id WHERE w.title = 'none'",
    );
}

#[test]
fn keys_travel_in_batches() {
    let twin = Twin::new(
        "CREATE TABLE codes AS SELECT n, md5(n::text) FROM generate_series(1, 60000) n;
         ALTER TABLE codes ADD PRIMARY KEY (n);
         ANALYZE codes",
    );
    twin.both("CREATE TABLE keys AS SELECT generate_series(1, 60000, 97) AS n; ANALYZE keys");
    let sql = "SELECT n, md5 FROM keys JOIN codes USING (n)";
    twin.moves_little(sql);
    twin.costs_at_most(8, sql);
}

#[test]
fn later_batches_see_no_later_write() {
    let twin = Twin::new(
        "CREATE TABLE codes AS SELECT n, 0 AS uses FROM generate_series(1, 60000) n;
         ALTER TABLE codes ADD PRIMARY KEY (n);
         ANALYZE codes",
    );
    // So little memory that the wide keys take many batches.
    twin.both(
        "CREATE TABLE keys AS
             SELECT n, repeat('k', 1000) AS padding FROM generate_series(1, 60000, 97) n;
         ANALYZE keys;
         SET work_mem = '64kB';
         CREATE FUNCTION use_next(key int) RETURNS int LANGUAGE plpgsql AS $$ BEGIN
             UPDATE codes SET uses = uses + 1 WHERE n = key + 97;
             RETURN key;
         END $$",
    );
    let join = "SELECT padding, n, uses FROM keys JOIN codes USING (n)";
    assert!(twin.local.plan(join).contains("Foreign Lookup Join"));
    twin.agrees("SELECT padding, use_next(n), uses FROM keys JOIN codes USING (n)");
    for moves in ["", "MOVE 1 c"] {
        twin.both(&format!("BEGIN; DECLARE c CURSOR FOR {join}; {moves}; DELETE FROM codes"));
        twin.agrees("MOVE ALL c");
        twin.both("ROLLBACK");
    }
}

#[test]
fn a_loop_that_writes_does_not_read_the_whole_table() {
    let twin = library();
    twin.both("CREATE TABLE due AS SELECT generate_series(1, 5000, 40) AS id; ANALYZE due");
    let sql = "DO $$ DECLARE loan record; BEGIN
                   FOR loan IN SELECT * FROM due JOIN loans USING (id) LOOP
                       CONTINUE WHEN loan.id > 1;
                       UPDATE loans SET days = 0 WHERE id = loan.id;
                   END LOOP;
               END $$";
    twin.writes_alike("loans", sql);
    assert!(twin.traffic(sql).bytes_received < 20_000);
}

#[test]
fn a_local_table_is_changed_by_what_its_keys_find() {
    let twin = library_with_wishes();
    each(
        [
            "UPDATE wishes w SET title = b.title FROM books b WHERE b.id = w.book_id",
            "DELETE FROM wishes w WHERE NOT EXISTS (SELECT FROM books WHERE id = w.book_id)",
        ],
        |sql| {
            twin.writes_alike("wishes", sql);
            assert!(twin.traffic(sql).bytes_received < 8192, "{}", twin.local.plan(sql));
        },
    );
}

#[test]
fn a_condition_with_no_column_holds() {
    let twin = library_with_wishes();
    each(["opaque(true)", "opaque(false)"], |condition| {
        for join in
            ["JOIN books b ON b.id = book_id WHERE", "LEFT JOIN books b ON b.id = book_id AND"]
        {
            twin.agrees(&format!("SELECT book_id, pages FROM wishes {join} {condition}"));
        }
    });
    twin.agrees(
        "SELECT (SELECT count(*) FROM wishes JOIN books b ON b.id = book_id
                 WHERE g <> 0 AND pages < 900 / g)
         FROM generate_series(0, 1) g",
    );
}

#[test]
fn a_key_is_not_computed_for_rows_that_are_filtered_out() {
    library_with_wishes().agrees(
        "SELECT b.id FROM wishes w JOIN books b ON 900 / (b.id - 1) = w.book_id
         WHERE abs(b.id - 1) * 2 + 1 > 1",
    );
}
