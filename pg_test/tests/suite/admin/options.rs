//! Options are checked when they are set.

use pg_test::{STOCK, wrapper};

use crate::support::*;

const SERVER: &str = "ALTER SERVER {} OPTIONS";
const MAPPING: &str = "ALTER USER MAPPING FOR CURRENT_USER SERVER {} OPTIONS";
const TABLE: &str = "ALTER FOREIGN TABLE {}_table OPTIONS";
const COLUMN: &str = "ALTER FOREIGN TABLE {}_table ALTER n OPTIONS";
const PLACES: [&str; 4] = [SERVER, MAPPING, TABLE, COLUMN];

/// The server `far` and the stock server `old`, each with a table.
fn servers() -> Pair {
    let pair = Pair::new("");
    pair.local.link("old", &pair.remote).wrapper(STOCK).create();
    pair.local.run(
        "CREATE FOREIGN TABLE far_table (n int) SERVER far;
         CREATE FOREIGN TABLE old_table (n int) SERVER old",
    );
    pair
}

fn set(pair: &Pair, server: &str, place: &str, option: &str) -> Result<(), pg_test::Failure> {
    let result = pair.local.try_run(&format!("BEGIN; {} ({option})", place.replace("{}", server)));
    pair.local.run("ROLLBACK");
    result.map(drop)
}

#[test]
fn stock_options_take_the_same_values_in_the_same_places() {
    let pair = servers();
    let names =
        "fetch_size batch_size fdw_startup_cost fdw_tuple_cost use_remote_estimate updatable
        truncatable async_capable parallel_commit keep_connections extensions password_required
        schema_name table_name column_name password sslmode sslcert sslpassword connect_timeout
        options application_name client_encoding fallback_application_name replication";
    let from_16 =
        ["parallel_abort", "analyze_sampling"].into_iter().filter(|_| pair.local.major() >= 16);
    let values =
        ["1", "0", "-1", "1e3", "0x10", " 7 ", "1.5", "9999999999", "", "of", "auto", "a b"];
    each(names.split_whitespace().chain(from_16), |name| {
        for place in PLACES {
            for value in values {
                let option = format!("{name} '{value}'");
                let [ours, stock] = ["far", "old"]
                    .map(|server| set(&pair, server, place, &option).map_err(|error| error.code));
                assert_eq!(ours, stock, "{place} ({option})");
            }
        }
    });
}

#[test]
fn new_options_have_one_place_and_are_checked() {
    let pair = servers();
    each(
        [
            (SERVER, "read_committed"),
            (SERVER, "two_phase_commit"),
            (COLUMN, "key"),
            (COLUMN, "remote_default"),
        ],
        |&(home, name)| {
            for place in PLACES {
                assert_eq!(
                    set(&pair, "far", place, &format!("{name} 'on'")).is_ok(),
                    place == home
                );
            }
            set(&pair, "far", home, &format!("{name} 'perhaps'")).unwrap_err().mentions(name);
        },
    );
}

#[test]
fn a_wrong_name_is_named_with_the_nearest_right_one() {
    let pair = servers();
    each(
        [
            (SERVER, "fech_size", "fetch_size"),
            (SERVER, "sslmod", "sslmode"),
            (MAPPING, "pasword", "password"),
            (TABLE, "tablename", "table_name"),
            (COLUMN, "colum_name", "column_name"),
        ],
        |(place, wrong, right)| {
            let error = set(&pair, "far", place, &format!("{wrong} 'x'")).unwrap_err();
            assert_eq!(error.code, "HV00D");
            assert_has(&error.message, wrong);
            assert_has(&error.hint, right);
        },
    );
}

#[test]
fn a_wrong_value_is_named() {
    let pair = servers();
    each(["fetch_size", "fdw_tuple_cost", "analyze_sampling"], |name| {
        let error = set(&pair, "far", SERVER, &format!("{name} 'plenty'")).unwrap_err();
        error.mentions(name).mentions("plenty");
    });
}

#[test]
fn a_missing_extension_is_a_warning() {
    let pair = servers();
    set(&pair, "far", SERVER, "extensions 'absent'").unwrap();
    assert_has(&pair.local.notices().concat(), "absent");
}

#[test]
fn the_wrapper_itself_takes_no_option() {
    let sql = format!("ALTER FOREIGN DATA WRAPPER {} OPTIONS (fetch_size '1')", wrapper());
    servers().local.fails_with("HV00D", &sql);
}
