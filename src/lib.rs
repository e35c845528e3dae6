//! A foreign data wrapper for remote PostgreSQL servers. `docs/architecture.md` is the map.
//!
//! Each module imports only from those declared before it.

#[macro_use]
mod pg;

mod pq;

mod query;

mod options;

mod codec;

mod wire;

mod session;

mod catalog;

mod deparse;

mod planned;

mod plan;

mod exec;

mod admin;

mod fdw;

mod custom_scans;

#[cfg(feature = "pg_test")]
mod backend_tests;

pgrx::pg_module_magic!();

callbacks! {
    #[unsafe(no_mangle)]
    fn _PG_init() {
        options::settings::register();
        pg::shared::reserve(&session::SHARED_MEMORY);
        session::resolver::register();
        admin::lock::note_earlier_locks();
        pg::hooks::install(pg::hooks::Hooks {
            routine: &fdw::ROUTINE,
            custom_scans: &custom_scans::ALL,
            around_planner: |query, options, plan| plan::around_planner(query, options, plan),
            relation_info: plan::hide_if_of_other_piece,
            join_paths: |root, join| plan::lookup::add_paths(root, join, &custom_scans::LOOKUP_JOIN),
            final_paths: |root, rel| {
                plan::planner_hook::finish(root);
                plan::add_whole_query_path(root, rel);
                plan::routed_write::add_path(root, rel, &custom_scans::ROUTED_WRITE);
            },
            statistics: plan::statistics::provide,
            before_start: |query, flags| {
                plan::late_routing::before_start(query, flags);
                plan::revalidate::before_start(query, flags);
                admin::lock::catch_up()
            },
            after_start: exec::after_start,
            before_run: exec::before_run,
            before_utility: admin::utility::before_utility,
            check_access: admin::check_access,
            transaction: session::on_transaction_event,
            catalog_change: session::pool::on_catalog_change,
            exit: session::on_exit,
        });
        Ok(())
    }
}

/// What pgrx-tests needs to start its server.
#[cfg(all(test, feature = "pg_test"))]
mod pg_test {
    pub fn setup(_options: Vec<&str>) {}

    pub fn postgresql_conf_options() -> Vec<&'static str> {
        vec!["shared_preload_libraries = 'postgres_fdw_rs'"]
    }
}
