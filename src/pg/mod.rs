//! PostgreSQL's internals, made safe. Every difference between its versions lives here.
//!
//! - A handle, [`Ref`], is a pointer with a lifetime. A callback cannot name that as `'static`, so
//!   a handle outlasts the call only as [`private`] state, which is dropped with its memory.
//! - A handle gives no reference to what it points at, which C may write. Fields are read by value.
//! - What we close, free or reset belongs to a guard that is not `Copy`.
//! - A [`Datum`] has no type and no lifetime, so whatever follows one is `unsafe`.
//!
//! These are still taken on trust from safe code, as they are in C:
//!
//! 1. **What is stored in a node lasts as long as the node.** Lifetimes are covariant, so a node's
//!    can be shortened to fit a local borrow, or a handle that a guard lends. Neither may go into a
//!    field or into private state.
//! 2. **The current memory context lasts as long as the handles in use.** A copy, a list or a set
//!    is allocated there, but has the lifetime of what it was made from. So one that is made within
//!    the `run` of a [`Scratch`](memory::Scratch) or a [`RowMemory`](memory::RowMemory) must stay
//!    there.
//! 3. **PostgreSQL does not free it early.** The planner frees a path that a new one beats, and a
//!    slot's row lasts only until its node is run again.
//! 4. **Handles that are used together belong together,** and the callback is one in which
//!    PostgreSQL allows the call: a slot has the row type of the relation, store or expression that
//!    is given it.
//! 5. **A callback's declaration is right** about the types that PostgreSQL passes.
//! 6. **The backend has one thread.**

#![allow(unsafe_code)]

#[macro_use]
mod macros;

pub mod alter;
pub mod backend;
pub mod cache;
pub mod catalog;
pub mod constraints;
pub mod convert;
pub mod datum;
pub mod ddl;
pub mod doubt;
mod error;
pub mod executor;
pub mod explain;
pub mod extension;
#[macro_use]
pub mod function;
pub mod error_context;
mod guard;
pub mod handle;
pub mod heap;
pub mod hooks;
pub mod inventory;
mod list;
pub mod lock;
pub mod memory;
pub mod node;
pub mod notice;
pub mod partition;
pub mod plan_cache;
pub mod planner;
pub mod portal;
#[macro_use]
pub mod private;
pub mod privilege;
pub mod progress;
mod prune;
pub mod relation;
pub mod replan;
pub mod routine;
pub mod running;
pub mod settings;
#[macro_use]
pub mod shared;
pub mod snapshot;
pub mod spi;
pub mod spool;
pub mod statistics;
pub mod subtransaction;
mod systable;
pub mod table_text;
pub mod text;
pub mod text_search;
pub mod transaction;
pub mod types;
pub mod utility;
pub mod wait;
pub mod worker;
pub mod zone;

use std::{cell::RefCell, ops::Deref};

pub use error::{Error, Result, Severity, SqlState};
pub use guard::entry;
pub use handle::{Array, Ref};
pub use list::{Bitmapset, IntList, List, OidList};
pub use pgrx::pg_sys::{Datum, Oid};

pub const MAJOR_VERSION: i32 = pgrx::pg_sys::PG_VERSION_NUM as i32 / 10_000;
pub const PAGE_SIZE: u32 = pgrx::pg_sys::BLCKSZ;

functions! {
    fn check_stack_depth() = check_stack_depth();
}

pub fn max_stack_bytes() -> usize {
    // SAFETY: only the backend's one thread sets it.
    unsafe { pgrx::pg_sys::max_stack_depth as usize * 1024 }
}

/// State that lasts as long as the backend. Unlike a thread-local, it is not dropped during exit,
/// when PostgreSQL has already shut down what it refers to.
pub struct Backend<T>(RefCell<T>);

// SAFETY: a backend has one thread that runs our code.
unsafe impl<T> Sync for Backend<T> {}

impl<T> Backend<T> {
    pub const fn new(value: T) -> Self {
        Self(RefCell::new(value))
    }
}

impl<T> Deref for Backend<T> {
    type Target = RefCell<T>;

    fn deref(&self) -> &RefCell<T> {
        &self.0
    }
}
