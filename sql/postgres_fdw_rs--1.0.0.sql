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

-- Atomic commit

-- The library reads and writes it directly, so it must have no index and no other column.
CREATE TABLE postgres_fdw_rs_decisions (gid text NOT NULL, server oid NOT NULL) USING heap;

CREATE FUNCTION postgres_fdw_rs_resolve() RETURNS bigint
    AS 'MODULE_PATHNAME' LANGUAGE c STRICT;

CREATE FUNCTION postgres_fdw_rs_list_in_doubt(OUT server_name text, OUT gid text, OUT decision text)
    RETURNS SETOF record
    AS 'MODULE_PATHNAME' LANGUAGE c STRICT;

CREATE VIEW postgres_fdw_rs_in_doubt AS SELECT * FROM postgres_fdw_rs_list_in_doubt();

REVOKE ALL ON FUNCTION postgres_fdw_rs_resolve(), postgres_fdw_rs_list_in_doubt() FROM PUBLIC;

-- Default privileges may have granted the table to anybody, and a row in it is an order to commit.
DO $$
DECLARE
    grantee text;
BEGIN
    FOR grantee IN
        SELECT DISTINCT CASE acl.grantee WHEN 0::oid THEN 'PUBLIC' ELSE acl.grantee::regrole::text END
        FROM pg_catalog.pg_class, pg_catalog.aclexplode(relacl) acl
        WHERE oid = 'postgres_fdw_rs_decisions'::regclass::oid AND acl.grantee <> relowner
    LOOP
        EXECUTE pg_catalog.concat('REVOKE ALL ON postgres_fdw_rs_decisions FROM ', grantee);
    END LOOP;
END
$$;
