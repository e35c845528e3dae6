//! No plan rescans a pushed-down UPDATE, so the test drives the executor itself.

use std::ptr::null_mut;

use pgrx::{pg_sys as sys, prelude::*};

#[pg_test(error = "a pushed-down INSERT, UPDATE or DELETE cannot be rescanned")]
fn a_pushed_down_update_asserts_on_rescan() {
    Spi::run(
        "DO $$ BEGIN EXECUTE format(
             'CREATE SERVER here FOREIGN DATA WRAPPER postgres_fdw_rs
                  OPTIONS (host ''127.0.0.1'', port %L, dbname %L)',
             current_setting('port'), current_database());
         END $$;
         CREATE USER MAPPING FOR CURRENT_USER SERVER here;
         CREATE FOREIGN TABLE counters (n int) SERVER here",
    )
    .unwrap();
    let sql = c"UPDATE counters SET n = n + 1".as_ptr();
    // SAFETY: these are the steps by which PostgreSQL starts a statement, and its one node's
    // child is the Foreign Scan. The error's abort releases the executor.
    unsafe {
        let first = |list: *mut sys::List| (*(*list).elements).ptr_value;
        let parsed = first(sys::pg_parse_query(sql)).cast();
        let queries =
            sys::pg_analyze_and_rewrite_fixedparams(parsed, sql, null_mut(), 0, null_mut());
        let plan = sys::pg_plan_query(first(queries).cast(), sql, 0, null_mut());
        let (snapshot, nowhere) = (sys::GetActiveSnapshot(), sys::None_Receiver);
        let query = sys::CreateQueryDesc(
            plan,
            sql,
            snapshot,
            null_mut(),
            nowhere,
            null_mut(),
            null_mut(),
            0,
        );
        sys::ExecutorStart(query, 0);
        sys::ExecReScan((*(*query).planstate).lefttree);
    }
}
