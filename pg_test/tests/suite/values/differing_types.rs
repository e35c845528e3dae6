//! A local column need not have the remote column's type.

use crate::support::*;

#[test]
fn values_convert_as_their_text_would() {
    let Pair { local, remote, .. } = &Pair::new("CREATE TYPE size AS ENUM ('S', 'M')");
    let cases = [
        // The remote type, the local type, a value, and what it reads as.
        ("int4", "int8", "-7", "-7"),
        ("int8", "int2", "-7", "-7"),
        ("int4", "float4", "3", "3"),
        ("float4", "float8", "0.1", "0.1"),
        ("int4", "numeric(5, 2)", "3", "3.00"),
        ("numeric", "numeric(5, 1)", "1.26", "1.3"),
        ("bool", "text", "t", "t"),
        ("char(3)", "text", "a", "a  "),
        ("text", "char(3)", "a", "a  "),
        ("inet", "text", "192.0.2.1", "192.0.2.1"),
        ("size", "text", "M", "M"),
        ("text", "int4", "12", "12"),
        ("jsonb", "json", "[1,2]", "[1, 2]"),
        ("int2[]", "int8[]", "{1,NULL}", "{1,NULL}"),
        ("date", "timestamp", "2024-02-03", "2024-02-03 00:00:00"),
        ("timestamp", "timestamp(0)", "2024-02-03 04:05:06.7", "2024-02-03 04:05:07"),
    ];
    each(cases.iter().enumerate(), |(n, (remote_type, local_type, value, expected))| {
        remote.run(&format!("CREATE TABLE t{n} AS SELECT '{value}'::{remote_type} AS v"));
        local.run(&format!("CREATE FOREIGN TABLE t{n} (v {local_type}) SERVER far"));
        assert_eq!(local.value(&format!("TABLE t{n}")), *expected);
        if !local_type.contains("numeric(5, 2)") {
            assert_eq!(
                local.value(&format!("INSERT INTO t{n} VALUES ('{value}') RETURNING v")),
                *expected
            );
            assert_eq!(
                local.rows(&format!("UPDATE t{n} SET v = opaque(v) RETURNING v")),
                [*expected; 2]
            );
        }
    });
}

#[test]
fn a_value_that_does_not_fit_is_an_error_that_names_the_column() {
    let Pair { local, .. } = &Pair::new(
        "CREATE TABLE t AS SELECT 70000 AS number, 'long' AS word, NULL::int AS nothing",
    );
    local.run("CREATE DOMAIN small AS int CHECK (VALUE < 10); CREATE DOMAIN given AS int NOT NULL");
    each(
        [
            ("number", "int2", "22003"),
            ("number", "small", "23514"),
            ("number", "numeric(3)", "22003"),
            ("word", "varchar(3)", "22001"),
            ("word", "int4", "22P02"),
            ("nothing", "given", "23502"),
        ],
        |(column, local_type, sqlstate)| {
            local.run(&format!(
                "DROP FOREIGN TABLE t; CREATE FOREIGN TABLE t ({column} {local_type}) SERVER far"
            ));
            local.fails_with(sqlstate, "TABLE t").mentions(&format!("\"{column}\""));
        },
    );
}

#[test]
fn expressions_follow_the_local_type() {
    let pair = Pair::new(
        "CREATE TYPE size AS ENUM ('small', 'large');
         CREATE SCHEMA hidden;
         CREATE TABLE hidden.t (n int4, digits int4, size size);
         INSERT INTO hidden.t VALUES (2000000000, 9, 'small'), (3, 10, 'large')",
    );
    let columns = "t (n int8, digits text, size text)";
    pair.local
        .run(&format!("CREATE FOREIGN TABLE {columns} SERVER far OPTIONS (schema_name 'hidden')"));
    let twin = Twin::beside(
        pair,
        &format!(
            "CREATE TABLE {columns};
             INSERT INTO t VALUES (2000000000, 9, 'small'), (3, 10, 'large')"
        ),
    );
    each(
        [
            "SELECT n FROM t WHERE n + n > 10",
            "SELECT n FROM t WHERE n <> 5000000000",
            "SELECT sum(n * n) FROM t",
            "SELECT digits FROM t ORDER BY digits LIMIT 1",
            "SELECT n FROM t WHERE size = 'small'",
            "SELECT n FROM t WHERE size = 'no such label'",
            "SELECT min(size) FROM t WHERE size LIKE '%l%'",
            "UPDATE t SET size = 'large' WHERE n > 3 RETURNING *",
        ],
        |sql| twin.agrees(sql),
    );
}

#[test]
fn the_remote_type_may_change_between_executions() {
    let Pair { local, remote, .. } = &Pair::new("CREATE TABLE t AS SELECT 5 AS v");
    local.run("PREPARE get AS SELECT DISTINCT v FROM t; PREPARE put AS INSERT INTO t VALUES (5)");
    // `float4` is as wide as `int4`, so only the type tells their binary forms apart.
    for remote_type in ["int4", "float4", "int8", "numeric", "text"] {
        remote.run(&format!("ALTER TABLE t ALTER v TYPE {remote_type}"));
        assert_eq!(local.value("EXECUTE get"), "5", "from {remote_type}");
        local.run("EXECUTE put");
        assert_eq!(remote.value("SELECT DISTINCT v FROM t"), "5", "into {remote_type}");
    }
}

#[test]
fn a_malformed_reply_is_an_error() {
    let Pair { local, proxy, .. } = &Pair::new(
        "CREATE TABLE t AS SELECT 'marker'::text AS word, '[\"beacon\"]'::jsonb AS document",
    );
    local.run("TABLE t");
    let forgeries: [(&[u8], &[u8]); 4] = [
        (b"marker", b"mar\xff\xfer"),
        (b"[\"beacon\"]", b"[\"beacon\"{"),
        (b"\0\0\0\x06marker", b"\0\0\x7f\x06marker"),
        (b"\0\x02\0\0\0\x06marker", b"\0\x09\0\0\0\x06marker"),
    ];
    each(forgeries, |(genuine, forged)| {
        proxy.forge(genuine, forged);
        assert_ne!(local.error("TABLE t").code, "");
        assert_eq!(local.value("TABLE t"), "marker|[\"beacon\"]");
    });
}

#[test]
fn the_remote_pads_a_string_as_the_local_column_does() {
    each(["text", "char(2)"], |remote_type| {
        let pair = Pair::new(&format!("CREATE TABLE codes AS SELECT 'ab'::{remote_type} AS code"));
        pair.local.run("ALTER FOREIGN TABLE codes ALTER code TYPE char(4)");
        let twin = Twin::beside(pair, "CREATE TABLE codes AS SELECT 'ab'::char(4) AS code");
        twin.goes_whole("SELECT count(*) FROM codes WHERE code LIKE 'ab'");
        twin.goes_whole("SELECT array_agg(code), max(octet_length(code)) FROM codes");
    });
}
