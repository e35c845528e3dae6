//! The `postgres_fdw_rs.*` settings.

use std::ffi::{CStr, CString};

use pgrx::{GucContext::*, GucFlags, GucRegistry, GucSetting};

use crate::pg;

pub static APPLICATION_NAME: GucSetting<Option<CString>> = GucSetting::<Option<CString>>::new(None);
pub static CATALOG_TTL: GucSetting<i32> = GucSetting::<i32>::new(60);
pub static LOG_MIN_DURATION: GucSetting<i32> = GucSetting::<i32>::new(-1);

macro_rules! switches {
    ($($constant:ident $name:literal $default:literal $description:literal;)*) => {
        $(pub static $constant: GucSetting<bool> = GucSetting::<bool>::new($default);)*
        static SWITCHES: &[(&GucSetting<bool>, &CStr, &CStr)] =
            &[$((&$constant, $name, $description)),*];
    };
}

switches! {
    JOINS c"postgres_fdw_rs.enable_join_pushdown" true
        c"Sends joins between tables of one server to that server.";
    AGGREGATES c"postgres_fdw_rs.enable_aggregate_pushdown" true
        c"Sends grouping and aggregates to the remote server.";
    PARTIAL_AGGREGATES c"postgres_fdw_rs.enable_partial_aggregates" true
        c"Computes parts of an aggregate on each shard.";
    SORTS c"postgres_fdw_rs.enable_sort_pushdown" true
        c"Asks the remote server for sorted rows.";
    LIMITS c"postgres_fdw_rs.enable_limit_pushdown" true
        c"Sends LIMIT and OFFSET to the remote server, and to each shard.";
    WHOLE_QUERIES c"postgres_fdw_rs.enable_query_pushdown" true
        c"Sends subqueries, DISTINCT, window functions, set operations and CTEs.";
    STABLE_VALUES c"postgres_fdw_rs.enable_stable_pushdown" true
        c"Computes stable expressions locally and sends their values.";
    LOOKUP_JOINS c"postgres_fdw_rs.enable_lookup_join" true
        c"Sends the keys of a join's other side to the remote server in batches.";
    INPUTS c"postgres_fdw_rs.enable_local_input" true
        c"Sends local rows along with a query, or aggregates remote ones before they are joined.";
    ROUTING c"postgres_fdw_rs.enable_routing" true
        c"Sends a query to its one shard, or a piece of it to each shard or branch of a UNION ALL.";
    DIRECT_MODIFY c"postgres_fdw_rs.enable_direct_modify" true
        c"Sends an INSERT, UPDATE or DELETE as one statement where it can.";
    REMOTE_STATISTICS c"postgres_fdw_rs.enable_remote_statistics" true
        c"Estimates with the remote server's statistics, unless local ones are newer.";
    PARTITIONWISE c"postgres_fdw_rs.enable_partitionwise" true
        c"Joins and aggregates shard by shard, unless PostgreSQL's own settings for that are set.";
    FORCE_REWRITE c"postgres_fdw_rs.debug_force_rewrite" false
        c"Uses inputs, routing and split scans wherever they are possible, however little they save.";
    EXPLAIN_REMOTE_PLAN c"postgres_fdw_rs.explain_remote_plan" false
        c"Makes EXPLAIN VERBOSE show the remote server's plan.";
}

pub fn register() {
    for (setting, name, description) in SWITCHES {
        GucRegistry::define_bool_guc(name, description, c"", setting, Userset, GucFlags::default());
    }
    GucRegistry::define_string_guc(
        c"postgres_fdw_rs.application_name",
        c"Sets the application name that remote servers see.",
        c"",
        &APPLICATION_NAME,
        Userset,
        GucFlags::default(),
    );
    GucRegistry::define_int_guc(
        c"postgres_fdw_rs.catalog_ttl",
        c"Sets how long a remote table's definition and statistics are cached.",
        c"",
        &CATALOG_TTL,
        0,
        i32::MAX,
        Userset,
        GucFlags::UNIT_S,
    );
    GucRegistry::define_int_guc(
        c"postgres_fdw_rs.log_min_duration",
        c"Logs remote statements that take at least this long.",
        c"-1 logs none.",
        &LOG_MIN_DURATION,
        -1,
        i32::MAX,
        Suset,
        GucFlags::UNIT_MS,
    );
    pg::settings::reserve_prefix("postgres_fdw_rs");
}
