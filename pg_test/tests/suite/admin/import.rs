//! `IMPORT FOREIGN SCHEMA`.

use pg_test::{STOCK, Session};

use crate::support::*;

const SOURCE: &str = r#"
    CREATE SCHEMA "So urce";
    SET search_path = "So urce";
    CREATE TABLE plain (
        id int NOT NULL, gone int, "Odd ""Name" varchar(7) COLLATE "POSIX" DEFAULT 'it''s',
        amounts numeric(5, 2)[], twice int GENERATED ALWAYS AS (id * 2) STORED
    );
    ALTER TABLE plain DROP gone;
    CREATE TABLE "no columns" ();
    CREATE TABLE parent (n int) PARTITION BY LIST (n);
    CREATE TABLE part PARTITION OF parent DEFAULT;
    CREATE VIEW seen AS SELECT now() AS at;
    CREATE MATERIALIZED VIEW kept AS SELECT 1 AS one;
    CREATE SEQUENCE ignored;
    RESET search_path"#;

fn definitions(local: &Session, server: &str, clause: &str, options: &str) -> Vec<String> {
    local.rows(&format!(
        r#"BEGIN;
           CREATE SCHEMA target;
           IMPORT FOREIGN SCHEMA "So urce" {clause} FROM SERVER {server} INTO target {options};
           SELECT relname, ftoptions, attname, format_type(atttypid, atttypmod), attnotnull,
                  attcollation::regcollation, attgenerated,
                  pg_get_expr(adbin, adrelid), attfdwoptions
           FROM pg_foreign_table JOIN pg_class c ON c.oid = ftrelid
           LEFT JOIN pg_attribute ON attrelid = ftrelid AND attnum > 0
           LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
           ORDER BY relname, attnum;
           ROLLBACK"#
    ))
}

#[test]
fn definitions_are_those_that_stock_makes() {
    let Pair { local, remote, .. } = &Pair::new(SOURCE);
    local.link("old", remote).wrapper(STOCK).create();
    each(
        [
            ("", ""),
            ("LIMIT TO (plain, part, absent)", ""),
            ("EXCEPT (plain, \"no columns\")", ""),
            ("", "OPTIONS (import_default 'true')"),
            ("", "OPTIONS (import_collate 'false', import_not_null 'false')"),
            ("", "OPTIONS (import_generated 'false')"),
        ],
        |(clause, options)| {
            local.run("ROLLBACK");
            let expected = definitions(local, "old", clause, options);
            assert_ne!(expected, NO_ROWS);
            assert_eq!(definitions(local, "far", clause, options), expected);
        },
    );
}

#[test]
fn a_missing_schema_or_a_wrong_option_is_an_error() {
    let Pair { local, .. } = &Pair::new("");
    local.fails_with("HV00Q", "IMPORT FOREIGN SCHEMA absent FROM SERVER far INTO public");
    let sql = "IMPORT FOREIGN SCHEMA public FROM SERVER far INTO public OPTIONS (import_all 'on')";
    local.fails_with("HV00D", sql).mentions("import_all");
}

#[test]
fn import_types_creates_what_the_tables_need_once() {
    let Pair { local, remote, .. } = &Pair::new("");
    remote.run(
        "CREATE TYPE suit AS ENUM ('clubs', 'spades');
         ALTER TYPE suit ADD VALUE 'jester''s' BEFORE 'clubs';
         CREATE DOMAIN pips AS numeric(2) CHECK (VALUE BETWEEN 1 AND 13);
         CREATE TYPE card AS (suit suit, pips pips);
         CREATE TYPE spare AS ENUM ();
         CREATE TABLE hands (cards card[]);
         CREATE TABLE trumps (suit suit)",
    );
    remote.run("INSERT INTO hands VALUES (ARRAY[('spades', 12)::card])");
    let import = |table| {
        format!("IMPORT FOREIGN SCHEMA public LIMIT TO ({table}) FROM SERVER far INTO public")
    };
    local.fails_with("42704", &import("hands"));

    for table in ["hands", "trumps"] {
        local.run(&format!("{} OPTIONS (import_types 'true')", import(table)));
    }
    assert_eq!(local.value("SELECT (cards[1]).* FROM hands"), "spades|12");
    assert_eq!(local.value("SELECT enum_range(NULL::suit)"), "{jester's,clubs,spades}");
    assert_eq!(local.value("SELECT to_regtype('spare')"), "NULL");
    local.fails_with("23514", "SELECT 14::pips");
}

#[test]
fn import_types_copies_a_domain_whole_and_heeds_except() {
    let Pair { local, remote, .. } = &Pair::new("");
    remote.run(
        r#"CREATE SCHEMA "Ki nds";
           CREATE TYPE "Ki nds".size AS ENUM ('s', 'm');
           CREATE DOMAIN "Ki nds".code AS text COLLATE "POSIX" NOT NULL
               CHECK (VALUE::"Ki nds".size < 'm');
           CREATE DOMAIN codes AS "Ki nds".code[];
           CREATE TYPE spare AS (n int);
           CREATE TABLE wanted (codes codes);
           CREATE TABLE unwanted (spare spare)"#,
    );
    local.run(
        "IMPORT FOREIGN SCHEMA public EXCEPT (unwanted) FROM SERVER far INTO public
         OPTIONS (import_types 'true')",
    );
    assert_eq!(local.value("SELECT to_regtype('spare')"), "NULL");
    assert_eq!(local.value("SELECT pg_collation_for(('{s}'::codes)[1])"), "\"POSIX\"");
    local.fails_with("23514", "SELECT '{m}'::codes");
    local.fails_with("23502", "SELECT '{NULL}'::codes");
}
