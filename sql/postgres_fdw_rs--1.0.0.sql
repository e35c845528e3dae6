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
