//! Runs SQL on the local server.

use pgrx::pg_sys as sys;

use super::{Error, List, Result, SqlState, datum::TemporarySetting, handle::FromC, node::Node};

/// While it lives, names outside `pg_catalog` are neither found nor printed without their schemas.
pub fn system_search_path() -> TemporarySetting {
    TemporarySetting::new("search_path", "pg_catalog, pg_temp")
}

/// Runs one statement as the current user, and gives the text of its rows.
pub fn run(sql: &str) -> Result<Vec<Vec<Option<String>>>> {
    let _path = system_search_path();
    // SAFETY: the rows are copied before SPI frees them. After an error, the abort ends SPI.
    unsafe {
        // Parts of it may have come from a remote server.
        if List::<Node>::from_c(call!(pg_parse_query(sql))).len() != 1 {
            return Err(Error::new(SqlState::SYNTAX_ERROR, "expected one statement").detail(sql));
        }
        call!(SPI_connect());
        assert!(call!(SPI_execute(sql, false, 0)) > 0, "SPI can run the statement");
        let rows = sys::SPI_tuptable.as_ref().map_or_else(Vec::new, |table| {
            let row = |index| {
                let tuple = *table.vals.add(index);
                let value = |column: i32| call!(SPI_getvalue(tuple, table.tupdesc, column));
                (1..=(*table.tupdesc).natts).map(|column| Option::from_c(value(column))).collect()
            };
            (0..table.numvals as usize).map(row).collect()
        });
        call!(SPI_finish());
        Ok(rows)
    }
}
