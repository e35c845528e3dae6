//! The server's own libpq, made safe. Nothing here blocks, and nothing here calls PostgreSQL.

#![allow(unsafe_code)]

mod cancel;
mod connection;
mod ffi;
mod outcome;

pub use cancel::Cancel;
pub use connection::{Connection, Poll, Statement, keywords};
pub use outcome::{Outcome, Status};

pub use crate::pg::wait::Interest;

/// libpq's message about a connection that failed.
#[derive(Debug)]
pub struct Failure(pub Vec<u8>);
