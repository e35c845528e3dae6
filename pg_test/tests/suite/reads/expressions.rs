//! Filters that reach the remote, and mean the same there.

use crate::support::*;

pub const FILTERS: [&str; 28] = [
    "id IN (1, 5, NULL) OR id BETWEEN 70 AND 72",
    "-id > -4 AND NOT id = 2",
    "price IS NULL",
    "author_id IS NOT DISTINCT FROM 7",
    "title LIKE 'title 12_'",
    "title ~ '^t.* 29.9$'",
    "CASE WHEN pages > 930 THEN 'long' WHEN pages < 45 THEN 'short' END IS NOT NULL",
    "CASE id % 500 WHEN 0 THEN true WHEN 1 THEN NULL ELSE false END",
    "coalesce(price, -1) < 0",
    "nullif(id % 400, 3) IS NULL",
    "greatest(id, pages) < 200 AND least(id, author_id) > 0",
    "in_print IS TRUE",
    "in_print IS UNKNOWN",
    "(pages, id) > (935, 100)",
    "(author_id, binding) = (14, 'cloth')",
    "id::text = '42'",
    "price::int = 49 AND pages::float8 / 3 > 200",
    "details ->> 'isbn' = 'x77'",
    "(details -> 'edition')::int = 5",
    "details @> '{\"edition\": 9}' AND details #>> '{size,1}' = '20'",
    "tags[1] = 'tag3' AND tags && ARRAY['shelf1', title::text]",
    "'tag9' = ANY (tags)",
    "binding = 'leather'",
    "binding > 'cloth'",
    "pages = 53::page_count",
    "published > current_date - 5 OR published + interval '1 day' > now()",
    "id = ANY (string_to_array(current_setting('extra_float_digits') || ',7', ',')::int[])",
    "id = current_setting('extra_float_digits')::int",
];

#[test]
fn filters_are_sent() {
    let twin = library();
    each(FILTERS, |filter| twin.goes_whole(&format!("SELECT id FROM books WHERE {filter}")));
}

#[test]
fn stable_values_are_the_local_ones_at_each_execution() {
    let twin = library();
    twin.both(
        "CREATE FUNCTION me() RETURNS int LANGUAGE plpgsql STABLE
             AS $$ BEGIN RETURN current_setting('app.reader'); END $$;
         SET plan_cache_mode = force_generic_plan;
         PREPARE by_setting AS SELECT id FROM loans
             WHERE reader = current_setting('app.reader')::int;
         PREPARE by_function AS SELECT id FROM loans WHERE reader = me()",
    );
    each([3, 4], |reader| {
        twin.both(&format!("SET app.reader = {reader}"));
        twin.moves_little("EXECUTE by_setting");
        twin.moves_little("EXECUTE by_function");
    });
}

#[test]
fn a_stable_value_in_a_branch_not_taken_raises_no_error() {
    let twin = library();
    twin.agrees(
        "SELECT count(*) FROM books
         WHERE CASE WHEN id < 0 THEN current_setting('no.such_setting') = title ELSE true END",
    );
    twin.both("SET app.floor = 'none'; CREATE TABLE divisors AS VALUES (0), (2)");
    twin.goes_whole(
        "SELECT count(*) FROM books WHERE coalesce(id, current_setting('app.floor')::int) < 5",
    );
    twin.agrees(
        "SELECT count(*) FROM loans
         WHERE CASE WHEN id > 0 THEN true ELSE at > date_trunc(current_setting('app.floor'), now()) END",
    );
    twin.goes_whole("SELECT max(current_setting('app.floor')::int + id) FROM books WHERE id < 0");
    twin.agrees(
        "SELECT (SELECT count(*) FROM books WHERE coalesce(id, 10 / column1) < 5) FROM divisors",
    );
}

#[test]
fn local_settings_decide() {
    let twin = library();
    each(
        [
            "TimeZone = 'Pacific/Chatham'",
            "TimeZone = 'Asia/Kolkata'",
            "DateStyle = 'German'",
            "IntervalStyle = 'sql_standard'",
            "extra_float_digits = -12",
        ],
        |setting| {
            twin.both(&format!("SET {setting}"));
            for sql in [
                "SELECT id FROM loans WHERE at::date = '2020-03-04'",
                "SELECT id FROM loans WHERE at < timestamp '2020-01-02 09:00'",
                "SELECT date_trunc('month', at), count(*) FROM loans GROUP BY 1",
                "SELECT max(extract(hour FROM at)), min(at::text) FROM loans WHERE id < 4",
                "SELECT to_char(at, 'YYYY Mon TZ'), count(*) FROM loans GROUP BY 1",
                "SELECT jsonb_agg(at ORDER BY id) FROM loans WHERE id < 9",
                "SELECT max(at AT TIME ZONE 'IST'), min(date_trunc('day', at, 'IST')) FROM loans",
                "SELECT id FROM books WHERE published::text LIKE '04.01.%'",
                "SELECT DISTINCT (days / 7::float8)::text, (days * interval '-25 h')::text
                 FROM loans",
                "SELECT count(*) FROM loans WHERE days > 1.0000001::float8",
                "SELECT count(*) FROM loans WHERE at - '2020-03-01Z' < interval '-1 day -3 hours'",
            ] {
                twin.agrees(sql);
            }
        },
    );
}

#[test]
fn a_remote_function_of_the_same_name_is_not_used() {
    let twin = library();
    twin.remote.run("CREATE FUNCTION twice(int) RETURNS int IMMUTABLE RETURN 0");
    twin.both(
        "CREATE FUNCTION twice(int) RETURNS int LANGUAGE plpgsql IMMUTABLE
             AS 'BEGIN RETURN $1 * 2; END'",
    );
    twin.agrees("SELECT id FROM books WHERE twice(id) = 10");
}

#[test]
fn dates_are_formatted_on_the_remote() {
    let twin = library();
    twin.both("SET TimeZone = 'Pacific/Chatham'; SET DateStyle = German");
    twin.goes_whole("SELECT to_char(at, 'YYYY-MM'), count(*) FROM loans GROUP BY 1");
    twin.goes_whole("SELECT jsonb_agg(published ORDER BY id) FROM books WHERE id < 9");
    let translated = twin.local.plan("SELECT FROM loans WHERE to_char(at, 'TMMonth') = 'May'");
    assert_lacks(&remote_sql(&translated), "to_char");
}

#[test]
fn a_guard_keeps_what_it_guards_from_failing() {
    let twin = library();
    twin.both("ALTER FUNCTION opaque COST 1");
    twin.agrees("SELECT id FROM books WHERE opaque(title) = '5' AND title::int = 5");
    each(
        [
            "$1 = 'all' OR at >= date_trunc($1, now())",
            "$1 <> 'all' AND at >= $1::timestamptz",
            "CASE WHEN $1 = 'all' THEN true ELSE at >= date_trunc('day', now(), $1) END",
        ],
        |condition| {
            twin.both(&format!(
                "DEALLOCATE ALL; PREPARE q (text) AS SELECT (SELECT count(*) FROM loans WHERE {condition})"
            ));
            twin.agrees("EXECUTE q ('all')");
        },
    );
}
