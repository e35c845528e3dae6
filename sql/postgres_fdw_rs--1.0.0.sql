\echo Use "CREATE EXTENSION postgres_fdw_rs" to load this file. \quit

CREATE FUNCTION postgres_fdw_rs_handler() RETURNS fdw_handler
    AS 'MODULE_PATHNAME' LANGUAGE c STRICT;

CREATE FUNCTION postgres_fdw_rs_validator(text[], oid) RETURNS void
    AS 'MODULE_PATHNAME' LANGUAGE c STRICT;

CREATE FOREIGN DATA WRAPPER postgres_fdw_rs
    HANDLER postgres_fdw_rs_handler VALIDATOR postgres_fdw_rs_validator;

-- Connections

CREATE FUNCTION postgres_fdw_rs_get_connections(
    check_conn boolean DEFAULT false,
    OUT server_name text, OUT user_name text, OUT valid boolean, OUT used_in_xact boolean,
    OUT closed boolean, OUT remote_backend_pid integer
) RETURNS SETOF record
    AS 'MODULE_PATHNAME' LANGUAGE c STRICT PARALLEL RESTRICTED;

CREATE FUNCTION postgres_fdw_rs_disconnect(server_name text) RETURNS boolean
    AS 'MODULE_PATHNAME' LANGUAGE c STRICT PARALLEL RESTRICTED;

CREATE FUNCTION postgres_fdw_rs_disconnect_all() RETURNS boolean
    AS 'MODULE_PATHNAME' LANGUAGE c STRICT PARALLEL RESTRICTED;

-- Switching from and to postgres_fdw

CREATE FUNCTION postgres_fdw_rs_adopt(server_name text) RETURNS void
    AS 'MODULE_PATHNAME' LANGUAGE c STRICT;

CREATE FUNCTION postgres_fdw_rs_release(server_name text) RETURNS void
    AS 'MODULE_PATHNAME' LANGUAGE c STRICT;

-- Schema changes

CREATE FUNCTION postgres_fdw_rs_drift(foreign_table regclass)
RETURNS TABLE (column_name text, difference text, local_type text, remote_type text)
    AS 'MODULE_PATHNAME' LANGUAGE c STRICT;

CREATE FUNCTION postgres_fdw_rs_refresh(foreign_table regclass) RETURNS integer
    AS 'MODULE_PATHNAME' LANGUAGE c STRICT;

-- Pass-through

CREATE FUNCTION postgres_fdw_rs_query(server_name text, sql text) RETURNS SETOF record
    AS 'MODULE_PATHNAME' LANGUAGE c STRICT;

CREATE FUNCTION postgres_fdw_rs_execute(server_name text, sql text) RETURNS bigint
    AS 'MODULE_PATHNAME' LANGUAGE c STRICT;

REVOKE ALL ON FUNCTION postgres_fdw_rs_query, postgres_fdw_rs_execute FROM PUBLIC;

-- Statistics

CREATE FUNCTION postgres_fdw_rs_get_stats() RETURNS TABLE (
    database_name text, server_name text, round_trips bigint, rows bigint,
    bytes_received bigint, bytes_sent bigint, wait_ms double precision, errors bigint
)
    AS 'MODULE_PATHNAME' LANGUAGE c STRICT PARALLEL RESTRICTED;

CREATE VIEW postgres_fdw_rs_stats AS SELECT * FROM postgres_fdw_rs_get_stats();

GRANT SELECT ON postgres_fdw_rs_stats TO PUBLIC;

CREATE FUNCTION postgres_fdw_rs_stats_reset() RETURNS void
    AS 'MODULE_PATHNAME' LANGUAGE c STRICT;

REVOKE ALL ON FUNCTION postgres_fdw_rs_stats_reset FROM PUBLIC;
