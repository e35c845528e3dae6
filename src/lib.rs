//! A foreign data wrapper for remote PostgreSQL servers.

pgrx::pg_module_magic!();
