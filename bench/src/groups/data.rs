//! Tables that several experiments use.

/// pgbench's accounts.
pub fn accounts(rows: u32) -> String {
    format!(
        "CREATE TABLE accounts (aid int, bid int, abalance int, filler char(84));
         INSERT INTO accounts SELECT n, 1, 0, '' FROM generate_series(1, {rows}) n;
         ALTER TABLE accounts ADD PRIMARY KEY (aid)"
    )
}

/// The statement that undoes any update of the accounts up to `last`, and a query that shows one.
pub fn reset_and_view_accounts(last: u32) -> (String, String) {
    (
        format!("UPDATE accounts SET bid = 1, abalance = 0, filler = '' WHERE aid <= {last}"),
        format!("SELECT * FROM accounts WHERE aid <= {last} + 1"),
    )
}

/// Rows of an integer, a timestamp and 128 characters.
pub fn events(table: &str, rows: u32) -> String {
    format!(
        "CREATE TABLE {table} AS
         SELECT n AS id, timestamp '2020-01-01' + n * interval '1 min' AS at,
                repeat(md5(n::text), 4) AS note
         FROM generate_series(1, {rows}) n"
    )
}

pub const SCAN_EVENTS: &str = "SELECT * FROM events";
