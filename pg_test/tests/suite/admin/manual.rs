//! The SQL in `README.md` and `docs/*.md` runs.
//!
//! - Each page gets a fresh local database, without the extension, and a fresh remote one that
//!   has `accounts (aid int PRIMARY KEY, bid int, abalance int, filler char(84))` with 1,000 rows.
//! - The page's `sql` blocks run in order, statement by statement, and none may fail.
//! - A block runs locally, unless the line before it is `<!-- remote -->`. After `<!-- skip -->`
//!   it does not run; that is for a synopsis.
//! - `host 'db.example.com', dbname 'shop'`, and any other host under `example.com`, leads to the
//!   remote database. Write `host` first, and directly after it any `port` and `dbname`.
//! - Every `user '...'` option becomes the remote's superuser, whose password is not checked.

use std::fs;
use std::path::PathBuf;

use pg_test::{Database, SUPERUSER};
use regex_lite::Regex;

use crate::support::*;

const ACCOUNTS: &str = "
    CREATE TABLE accounts (aid int PRIMARY KEY, bid int, abalance int, filler char(84));
    INSERT INTO accounts SELECT n, n % 10 + 1, 0, '' FROM generate_series(1, 1000) n;
    ANALYZE accounts";

fn pages() -> Vec<PathBuf> {
    let docs = fs::read_dir(project_root().join("docs")).expect("docs/");
    let docs = docs.map(|entry| entry.unwrap().path());
    let markdown = docs.filter(|path| path.extension().is_some_and(|extension| extension == "md"));
    markdown.chain([project_root().join("README.md")]).collect()
}

/// Each block's marker, which may be empty, and its SQL.
fn blocks(page: &str) -> Vec<(&str, &str)> {
    let block = Regex::new(r"(?ms)(?:<!-- (\w+) -->\s*)?^ *```sql\n(.*?)^ *```").unwrap();
    let found = block.captures_iter(page);
    found.map(|c| (c.get(1).map_or("", |m| m.as_str()), c.get(2).unwrap().as_str())).collect()
}

fn aim_at(remote: &Database, sql: &str) -> String {
    let address = r"host '[\w.-]*example\.com'(,\s*(port|dbname) '\w+')*";
    let real =
        format!("host '127.0.0.1', port '{}', dbname '{}'", remote.cluster.port, remote.name);
    let sql = Regex::new(address).unwrap().replace_all(sql, real);
    // An example must never reach a host that the test did not start.
    for host in Regex::new(r"\bhost(?:addr)? '([^']*)'").unwrap().captures_iter(&sql) {
        assert_eq!(&host[1], "127.0.0.1", "use a host under example.com");
    }
    Regex::new(r"\buser '\w+'").unwrap().replace_all(&sql, format!("user '{SUPERUSER}'")).into()
}

/// Runs statements one by one, as a reader who pastes them into psql does.
fn paste(database: &Database, sql: &str) {
    let mut statement = String::new();
    for line in sql.lines() {
        statement += line;
        statement.push('\n');
        let code = line.split("--").next().unwrap_or_default().trim_end();
        if code.ends_with(';') && statement.matches("$$").count().is_multiple_of(2) {
            database.run(&std::mem::take(&mut statement));
        }
    }
    database.run(&statement);
}

#[test]
fn every_block_runs() {
    let mut blocks_run = 0;
    each(pages(), |path| {
        let page = fs::read_to_string(path).unwrap();
        let (local, remote) = (Database::local(), Database::remote());
        remote.run(ACCOUNTS);
        for (marker, sql) in blocks(&page) {
            match marker {
                "skip" => continue,
                "remote" => paste(&remote, sql),
                _ => paste(&local, &aim_at(&remote, sql)),
            }
            blocks_run += 1;
        }
    });
    assert!(blocks_run > 0, "the manual has no SQL");
}
