//! A remote of an older major version is sent nothing that it lacks.

use std::sync::{Arc, LazyLock};

use pg_test::{Cluster, Database, Installation};

use super::ONE_ROW;
use crate::reads::expressions::FILTERS;
use crate::reads::pushdown::queries;
use crate::reads::split_scans;
use crate::support::*;

fn old_database() -> Database {
    static OLD: LazyLock<Arc<Cluster>> = LazyLock::new(|| {
        Cluster::start(&Installation::from_env("OLD_PG_CONFIG").expect("an older server"), &[])
    });
    Database::create(&OLD)
}

fn old_library() -> Twin {
    library_between(Database::local(), old_database())
}

#[test]
#[cfg_attr(not(feature = "old_remote"), ignore = "needs OLD_PG_CONFIG")]
fn its_schema_can_be_mounted() {
    let Pair { local, remote, .. } = &Pair::between(Database::local(), old_database(), "", "");
    remote.run(
        "CREATE SCHEMA shop; CREATE TYPE shop.mood AS ENUM ('sad'); CREATE COLLATION shop.bytewise FROM \"C\";
         CREATE TABLE shop.t (id serial PRIMARY KEY, mood shop.mood DEFAULT 'sad', name text COLLATE shop.bytewise)",
    );
    local.run("CREATE SCHEMA shop; SELECT postgres_fdw_rs_mount('far', 'shop', 'shop')");
    assert_eq!(local.value("INSERT INTO shop.t DEFAULT VALUES RETURNING *"), "1|sad|NULL");
}

#[test]
#[cfg_attr(not(feature = "old_remote"), ignore = "needs OLD_PG_CONFIG")]
fn reads_and_writes_agree() {
    let twin = old_library();
    each(queries(), |sql| twin.agrees(sql));
    each(FILTERS, |filter| twin.agrees(&format!("SELECT * FROM books WHERE {filter}")));
    each(
        [
            "INSERT INTO authors SELECT generate_series(301, 900)",
            "UPDATE authors SET name = opaque(name) || '.' WHERE id < 50 RETURNING *",
            "DELETE FROM authors a USING books b WHERE b.id = a.id AND in_print",
            "ANALYZE authors",
            "TRUNCATE authors",
        ],
        |sql| twin.writes_alike("authors", sql),
    );
}

#[test]
#[cfg_attr(not(feature = "old_remote"), ignore = "needs OLD_PG_CONFIG")]
fn newer_functions_and_syntax_stay_local() {
    let twin = old_library();
    let by_version = [
        (15, "SELECT id FROM books WHERE regexp_count(title, '9') = 3"),
        (15, "SELECT id FROM books WHERE regexp_like(title, '999')"),
        (15, "SELECT range_agg(int4multirange(int4range(id, id + 1))) FROM authors"),
        (15, "SELECT count(*) FROM books WHERE price::numeric(3, -1) = 10"),
        (16, "SELECT any_value(country) FROM authors WHERE id = 1"),
        (16, "SELECT count(*) FROM books WHERE title IS JSON"),
        (17, "SELECT id FROM authors WHERE to_bin(id) = '101'"),
        (17, "SELECT count(*) FROM loans WHERE days * interval '1 day' < 'infinity'"),
        (18, "SELECT id FROM books WHERE array_reverse(tags) = '{shelf1,tag1}'"),
        (18, "SELECT max(title::bytea) FROM books"),
    ];
    let known = by_version.into_iter().filter(|&(since, _)| since <= twin.local.major());
    each(known, |(_, sql)| twin.agrees(sql));
}

#[test]
fn a_remote_before_10_is_refused_clearly() {
    let pair = Pair::new(ONE_ROW);
    // The handshake's report of the version, with another of the same length in its place.
    let major = pair.remote.major();
    pair.proxy.forge(format!("server_version\0{major}.").as_bytes(), b"server_version\x0009.");
    pair.local.connect().error("TABLE t").mentions("version").mentions("10");
}

#[test]
#[cfg_attr(not(feature = "old_remote"), ignore = "needs OLD_PG_CONFIG")]
fn it_is_the_oldest_on_which_a_scan_is_split() {
    let twin = Twin::between(
        Database::local(),
        old_database(),
        "scan_connections '4'",
        "",
        split_scans::BIG,
    );
    twin.agrees(split_scans::SUM);
    assert_eq!(split_scans::connections(&twin.local, split_scans::SUM), "4");
}
