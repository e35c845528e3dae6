//! A lending library: enough rows that fetching a whole table shows in the traffic.

use pg_test::Database;

use super::Twin;

const TYPES: &str = "
    CREATE TYPE binding AS ENUM ('paper', 'cloth', 'leather');
    CREATE DOMAIN page_count AS int CHECK (VALUE > 0)";

const TABLES: &str = "
    CREATE TABLE authors (id int PRIMARY KEY, name text, country char(2), mentor_id int);
    INSERT INTO authors
    SELECT n, 'author ' || n, (ARRAY['NZ', 'PE', 'FI', 'KE', NULL])[n % 5 + 1], nullif(n / 3, 0)
    FROM generate_series(1, 300) n;

    CREATE TABLE books (
        id int PRIMARY KEY, author_id int, title varchar(40), pages page_count,
        price numeric(8, 2), published date, in_print bool, binding binding,
        tags text[], details jsonb
    );
    INSERT INTO books
    SELECT n, nullif(n * 7 % 280, 0), 'title ' || n, 40 + n * 13 % 900,
           CASE WHEN n % 97 > 0 THEN n * 31 % 5000 / 100.0 END, date '1990-01-01' + n * 3,
           CASE WHEN n % 101 > 0 THEN n % 50 = 0 END,
           CASE WHEN n % 200 = 0 THEN 'leather'
                WHEN n % 2 = 0 THEN 'cloth' ELSE 'paper' END::binding,
           ARRAY['tag' || n % 150, 'shelf' || n % 7],
           jsonb_build_object('edition', n % 120, 'isbn', 'x' || n, 'size', ARRAY[n % 9, 20])
    FROM generate_series(1, 3000) n;
    CREATE INDEX ON books (author_id);

    CREATE TABLE loans (id int PRIMARY KEY, book_id int, reader int2, days int, at timestamptz);
    INSERT INTO loans
    SELECT n, n * 11 % 2990 + 1, n % 60, nullif(n % 45, 0),
           timestamptz '2020-01-01 00:00Z' + n * interval '5 hours'
    FROM generate_series(1, 5000) n;
    CREATE INDEX ON loans (book_id);
    ANALYZE authors, books, loans";

pub fn library() -> Twin {
    library_between(Database::local(), Database::remote())
}

pub fn library_between(local: Database, remote: Database) -> Twin {
    Twin::between(local, remote, "", TYPES, TABLES)
}
