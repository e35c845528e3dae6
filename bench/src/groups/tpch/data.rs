//! The tables of TPC-H, and their rows.

use std::fmt::Display;

use pg_test::Session;
use tpchgen::generators::{
    CustomerGenerator, LineItemGenerator, NationGenerator, OrderGenerator, PartGenerator,
    PartSuppGenerator, RegionGenerator, SupplierGenerator,
};

use crate::Size;

pub const TABLES: &str = include_str!("tables.sql");
pub const INDEXES: &str = include_str!("indexes.sql");

pub fn scale(size: Size) -> f64 {
    if size == Size::Full { 0.1 } else { 0.01 }
}

pub fn fill(session: &Session, scale: f64) {
    copy(session, "region", RegionGenerator::new(scale, 1, 1));
    copy(session, "nation", NationGenerator::new(scale, 1, 1));
    copy(session, "supplier", SupplierGenerator::new(scale, 1, 1));
    copy(session, "customer", CustomerGenerator::new(scale, 1, 1));
    copy(session, "part", PartGenerator::new(scale, 1, 1));
    copy(session, "partsupp", PartSuppGenerator::new(scale, 1, 1));
    copy(session, "orders", OrderGenerator::new(scale, 1, 1));
    copy(session, "lineitem", LineItemGenerator::new(scale, 1, 1));
}

fn copy(session: &Session, table: &str, rows: impl IntoIterator<Item: Display>) {
    // The generator ends each row with a delimiter too.
    let lines = rows.into_iter().map(|row| format!("{}\n", row.to_string().trim_end_matches('|')));
    let data: String = lines.collect();
    let sql = format!("COPY {table} FROM STDIN (DELIMITER '|')");
    session.copy_in(&sql, data.as_bytes()).expect(&sql);
}
