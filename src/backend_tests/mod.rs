//! Tests that run inside a backend, of what no SQL statement can bring about.

#![allow(unsafe_code)]

mod decoders;
mod rescan;
