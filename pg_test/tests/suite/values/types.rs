//! Every built-in type survives reading, filtering, writing and `COPY`.

use pg_test::Database;

use crate::support::*;

/// A type, and awkward values of it.
const SAMPLES: &[(&str, &[&str])] = &[
    ("bool", &["t", "f"]),
    ("int2", &["-32768", "0", "32767"]),
    ("int4", &["-2147483648", "2147483647"]),
    ("int8", &["-9223372036854775808", "9223372036854775807"]),
    ("float4", &["-0", "1e-45", "3.4028235e38", "0.1", "NaN", "-Infinity"]),
    ("float8", &["-0", "5e-324", "1.7976931348623157e308", "0.30000000000000004", "NaN"]),
    ("numeric", &["0.000", "-1e-40", "1e60", "1.10", "NaN", "Infinity", "-Infinity"]),
    ("numeric(6, 2)", &["-9999.99", "0"]),
    ("money", &["-92233720368547758.08", "0.01"]),
    ("text", &["", " ", "NULL", r"\N", "it's \"q\" \\ %s $1", "a\tb\r\nc", "żółć 🦀", r"\."]),
    ("varchar(4)", &["", "ab  ", "éééé"]),
    ("char(4)", &["", "a", "éé"]),
    ("\"char\"", &["", "x", r"\\"]),
    ("name", &["", "Mixed Case"]),
    ("bytea", &[r"\x", r"\x00ff5c27"]),
    ("bit(3)", &["101"]),
    ("varbit", &["", "100000001"]),
    ("date", &["4713-01-01 BC", "2000-01-01", "2024-02-03", "5874897-12-31", "infinity"]),
    ("time", &["00:00", "23:59:59.999999", "24:00"]),
    ("timetz", &["01:02:03+15:59", "12:00-03:30:15"]),
    ("timestamp", &["0001-02-03 04:05 BC", "1999-12-31 23:59:59.999999", "-infinity"]),
    ("timestamp(0)", &["2024-02-03 04:05:06"]),
    ("timestamptz", &["1880-01-01 00:00+05:17", "2024-03-10 02:30-08", "infinity"]),
    ("interval", &["0", "-1 day -2 hours", "1 mon -1 day 0.000001 s", "-178000000 years"]),
    ("uuid", &["f81d4fae-7dec-11d0-a765-00a0c91e6bf6"]),
    ("json", &["{\"b\":  1, \"b\": [null]}", "null", "\"\\u00e9\""]),
    ("jsonb", &["{\"é\": [1.50, {}]}", "null", "\"\""]),
    ("jsonpath", &["$.a[*] ? (@ > 1)"]),
    ("xml", &["<a b=\"é\"/>", "loose <i>content</i>"]),
    ("inet", &["192.0.2.1", "192.0.2.1/24", "2001:db8::1"]),
    ("cidr", &["192.0.2.0/24", "::/0"]),
    ("macaddr", &["00:00:5e:00:53:01"]),
    ("macaddr8", &["00:00:5e:ef:10:00:00:01"]),
    ("point", &["(0.1,-1e300)"]),
    ("line", &["{1,-2,0.1}"]),
    ("lseg", &["[(0,0),(1,0.1)]"]),
    ("box", &["(2,2),(0,0.1)"]),
    ("path", &["[(0,0),(1,1)]", "((0,0),(1,1),(2,0))"]),
    ("polygon", &["((0,0),(1,1),(2,0))"]),
    ("circle", &["<(1,2),0.1>"]),
    ("tsvector", &["", "'it''s':1A été:2,3"]),
    ("tsquery", &["a & !b:* <2> été"]),
    ("int4range", &["empty", "[1,5)", "(,)"]),
    ("int8range", &["[1,)"]),
    ("numrange", &["(1.50,2.5]"]),
    ("daterange", &["[2024-02-03,infinity)"]),
    ("tsrange", &["[2024-02-03 04:05,)"]),
    ("tstzrange", &["(,2024-02-03 04:05+06]"]),
    ("int4multirange", &["{}", "{[1,2),[5,)}"]),
    ("int8multirange", &["{[1,2)}"]),
    ("nummultirange", &["{(1.5,2.5]}"]),
    ("datemultirange", &["{[2024-02-03,)}"]),
    ("tsmultirange", &["{[2024-02-03,)}"]),
    ("tstzmultirange", &["{[2024-02-03 00:00+01,)}"]),
    ("oid", &["0", "4294967295"]),
    ("tid", &["(4294967295,65535)"]),
    ("xid", &["42"]),
    ("xid8", &["18446744073709551615"]),
    ("cid", &["7"]),
    ("pg_lsn", &["FFFFFFFF/1"]),
    ("pg_snapshot", &["10:20:12,15"]),
    ("txid_snapshot", &["10:20:"]),
    ("int2vector", &["1 2 3"]),
    ("oidvector", &["1 2"]),
    ("refcursor", &["portal"]),
    ("aclitem", &["postgres=r*w/postgres"]),
    ("regclass", &["pg_class", "public.landmark"]),
    ("regtype", &["integer", "public.mood"]),
    ("regproc", &["now"]),
    ("regprocedure", &["abs(integer)"]),
    ("regoper", &["||/"]),
    ("regoperator", &["+(integer,integer)"]),
    ("regnamespace", &["public"]),
    ("regrole", &["postgres"]),
    ("regcollation", &["\"C\""]),
    ("regconfig", &["english"]),
    ("regdictionary", &["simple"]),
    ("mood", &["", "so, so", "é"]),
    ("positive", &["1"]),
    ("pair", &["(,)", "(1,\"so, so\")"]),
    ("floatrange", &["[0.1,0.2)"]),
    ("int4[]", &["{}", "{{1,NULL},{3,4}}", "[-2:-1]={5,6}"]),
    ("text[]", &[r#"{NULL,"NULL","","a,b","\\\""}"#]),
];

/// Their OIDs differ between the two databases.
const OWN_TYPES: &str = "
    CREATE TYPE mood AS ENUM ('so, so', '', 'é');
    CREATE DOMAIN positive AS int CHECK (VALUE > 0);
    CREATE TYPE pair AS (n int, mood mood);
    CREATE TYPE floatrange AS RANGE (subtype = float8);
    CREATE SEQUENCE landmark";

/// Puts the samples through a table with a column of the type and one of its array type.
fn round_trip(twin: &Twin, number: usize, name: &str, samples: &[&str]) {
    let table = format!("t{number}");
    let (array, columns) = (format!("{name}[]"), "id, v, vs");
    let definition = format!("{table} (id int, v {name}, vs {array})");
    let literals = samples.iter().map(|text| format!("$v${text}$v$")).chain(["NULL".into()]);
    let literals: Vec<_> = literals.map(|literal| format!("{literal}::{name}")).collect();
    let rows = literals.iter().enumerate().map(|(id, v)| format!("({id}, {v}, ARRAY[{v}])"));
    let insert = format!("INSERT INTO {table} VALUES {}", rows.collect::<Vec<_>>().join(", "));

    twin.remote.run(&format!("CREATE TABLE {definition}; {insert}"));
    twin.plain.run(&format!("CREATE TABLE {definition}; {insert}"));
    twin.local.run(&format!("CREATE FOREIGN TABLE {definition} SERVER far"));
    twin.agrees(&format!("TABLE {table}"));

    // Not every type has an equality operator.
    if twin.plain.try_run(&format!("SELECT FROM {table} WHERE v = v")).is_ok() {
        twin.both(&format!("PREPARE {table} ({name}) AS SELECT id FROM {table} WHERE v = $1"));
        for literal in &literals {
            twin.agrees(&format!("SELECT id FROM {table} WHERE v = {literal}"));
            twin.agrees(&format!("EXECUTE {table} ({literal})"));
        }
    }

    twin.agrees(&format!("{insert} RETURNING {columns}"));
    twin.agrees(&format!("UPDATE {table} SET v = opaque(v), vs = opaque(vs) RETURNING {columns}"));
    twin.agrees(&format!("UPDATE {table} SET v = {} WHERE id = 1", literals[0]));
    // Before 18, a server cannot read the zone LMT that it prints in other styles.
    twin.plain.run("BEGIN; SET LOCAL DateStyle = ISO");
    let data = twin.plain.copy_out(&format!("COPY {table} TO STDOUT"));
    twin.plain.run("COMMIT");
    for session in [&twin.plain, &twin.local] {
        session.copy_in(&format!("COPY {table} FROM STDIN"), &data).unwrap();
    }
    twin.agrees(&format!("TABLE {table}"));
}

fn all_round_trip(twin: &Twin) {
    twin.both("SET plan_cache_mode = force_generic_plan");
    each(SAMPLES.iter().enumerate(), |&(number, (name, samples))| {
        round_trip(twin, number, name, samples);
    });
}

#[test]
fn with_default_settings() {
    all_round_trip(&Twin::with("", OWN_TYPES, ""));
}

#[test]
fn with_awkward_settings_on_both_sides() {
    let remote = Database::remote();
    for setting in [
        "DateStyle = 'SQL, DMY'",
        "IntervalStyle = sql_standard",
        "TimeZone = 'Asia/Kathmandu'",
        "extra_float_digits = -5",
        "bytea_output = escape",
        "array_nulls = off",
        "xmloption = document",
        "standard_conforming_strings = off",
        "transform_null_equals = on",
    ] {
        remote.run(&format!("ALTER DATABASE {} SET {setting}", remote.name));
    }
    let twin = Twin::between(Database::local(), remote, "", OWN_TYPES, "");
    twin.both("SET DateStyle = 'Postgres, MDY'; SET IntervalStyle = iso_8601");
    twin.both("SET TimeZone = 'America/St_Johns'");
    all_round_trip(&twin);
}

#[test]
fn no_built_in_type_lacks_samples() {
    let listed: Vec<_> = SAMPLES.iter().map(|(name, _)| format!("'{name}'::regtype")).collect();
    let local = Database::local();
    local.run(OWN_TYPES);
    let missing = local.rows(&format!(
        "SELECT typname FROM pg_type
         WHERE typtype IN ('b', 'r', 'm') AND typname !~ '^_' AND oid NOT IN ({})
           AND typnamespace = 'pg_catalog'::regnamespace
           AND typname !~ '^(pg_(node_tree|ndistinct|dependencies|mcv_list|brin_.*)|gtsvector)$'",
        listed.join(", ")
    ));
    assert_eq!(missing, NO_ROWS);
}

#[test]
fn large_and_toasted_values() {
    let twin = Twin::new("CREATE TABLE scrolls (body text, bytes bytea, numbers int[])");
    twin.both(
        "CREATE TABLE source AS
         SELECT string_agg(md5(n::text), '') AS body, repeat('ab', 900000)::bytea, array_agg(n)
         FROM generate_series(1, 50000) n;
         INSERT INTO scrolls TABLE source",
    );
    twin.agrees("SELECT md5(opaque(scrolls)::text) FROM scrolls");
}
