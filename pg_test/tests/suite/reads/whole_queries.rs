//! A query that is sent as it was written means on the remote just what it means here.

use crate::support::*;

#[test]
fn an_unused_output_raises_no_error() {
    let twin = library();
    each(
        [
            "SELECT DISTINCT ON (reader) reader, 1 / (id - id) FROM loans",
            "SELECT 1 / min(reader - reader) FROM (SELECT DISTINCT reader FROM loans) readers",
        ],
        |subquery| twin.agrees(&format!("SELECT g FROM opaque(1) g, ({subquery}) unread")),
    );
}

#[test]
fn a_subquery_that_the_planner_drops_reads_no_forbidden_table() {
    let pair = Pair::new("CREATE TABLE open AS SELECT 1 AS n; CREATE TABLE shut AS SELECT 7 AS n");
    let role = pair.role("reader");
    pair.local.run(&format!(
        "REVOKE ALL ON shut FROM {role};
         CREATE SEQUENCE calls;
         GRANT ALL ON calls TO {role};
         CREATE FUNCTION zero_at_first() RETURNS int
             LANGUAGE plpgsql IMMUTABLE
             AS $$BEGIN RETURN nullif(sign(nextval('calls') - 1), 1); END$$;
         SET ROLE {role}"
    ));
    let sql = "SELECT count(*) FROM open WHERE coalesce(zero_at_first(), (TABLE shut)) = 0";
    assert_eq!(pair.local.int(sql), 1);
    pair.local.fails_with("42501", sql);
}

#[test]
fn grouping_sets_keep_their_keys_apart() {
    let twin = library();
    each(
        [
            "SELECT 1 AS x, 1 AS y, count(*) FROM authors GROUP BY ROLLUP (y)",
            "SELECT country, country COLLATE \"C\", count(*) FROM authors
             GROUP BY GROUPING SETS ((1), (2))",
        ],
        |sql| twin.agrees(sql),
    );
}

#[test]
fn set_operations_convert_in_the_local_time_zone() {
    let twin = Twin::new(
        "CREATE TABLE days AS SELECT date '2020-01-01' AS day, timestamptz '2020-01-05Z' AS at",
    );
    twin.both("SET TimeZone = 'Pacific/Chatham'");
    twin.goes_whole("SELECT ARRAY[day] FROM days UNION SELECT ARRAY[at] FROM days");
    twin.agrees("SELECT day FROM days UNION SELECT day FROM days UNION SELECT at FROM days");
}

#[test]
fn nested_cases_name_their_operand_once() {
    let twin = library();
    let step = |inner, _| format!("CASE {inner} WHEN 1 THEN 2 WHEN 2 THEN 3 WHEN 3 THEN 1 END");
    let sql = format!("SELECT id FROM loans WHERE {} = 2", (0..6).fold("reader".to_owned(), step));
    twin.goes_whole(&sql);
    assert_eq!(remote_sql(&twin.local.plan(&sql)).matches("reader").count(), 1);
}
