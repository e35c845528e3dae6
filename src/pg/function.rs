//! Functions that are called from SQL.

use std::ffi::c_char;

use pgrx::pg_sys as sys;

use super::{
    Datum, Oid, Ref, datum,
    handle::{FromC, ToC},
    text,
};

pub type Call = Ref<sys::FunctionCallInfoBaseData>;

/// Exports functions for `LANGUAGE c`. Each body gets a [`Call`] and gives a `Result<Datum>`.
#[macro_export]
macro_rules! sql_functions {
    ($($(#[$meta:meta])* fn $name:ident($call:ident) $body:block)*) => {$(
        $crate::callbacks! {
            $(#[$meta])*
            #[unsafe(no_mangle)]
            fn $name($call: pgrx::pg_sys::FunctionCallInfo as $crate::pg::function::Call) -> $crate::pg::Datum $body
        }

        const _: () = {
            #[allow(unsafe_code)]
            #[unsafe(export_name = concat!("pg_finfo_", stringify!($name)))]
            extern "C" fn calling_convention() -> &'static pgrx::pg_sys::Pg_finfo_record {
                &pgrx::pg_sys::Pg_finfo_record { api_version: 1 }
            }
        };
    )*};
}

impl Call {
    /// The function must be strict.
    pub fn argument(self, index: usize) -> Datum {
        // SAFETY: there are `nargs` arguments.
        unsafe { self.args.as_slice(self.nargs as usize)[index].value }
    }

    pub fn flag(self, index: usize) -> bool {
        self.argument(index).value() as u8 != 0
    }

    pub fn oid(self, index: usize) -> Oid {
        (self.argument(index).value() as u32).into()
    }

    pub fn text(self, index: usize) -> String {
        datum::with_bytes(self.argument(index), text::decode)
    }

    /// Returns a set of rows, given as the text of their columns.
    pub fn return_rows(self, rows: impl IntoIterator<Item = Vec<Option<String>>>) -> Datum {
        // SAFETY: this raises unless a set is expected, and each row is checked to fit it.
        unsafe {
            call!(InitMaterializedSRF(self, 0));
            let result = Ref::<sys::ReturnSetInfo>::from_c(self.resultinfo);
            let input = call!(TupleDescGetAttInMetadata(result.setDesc));
            for row in rows {
                assert_eq!(
                    row.len(),
                    (*result.setDesc).natts as usize,
                    "the function's declaration matches its rows"
                );
                let mut values: Vec<*mut c_char> =
                    row.iter().map(|value| value.as_deref().to_c()).collect();
                call!(tuplestore_puttuple(
                    result.setResult,
                    call!(BuildTupleFromCStrings(input, values.as_mut_ptr()))
                ));
            }
        }
        Datum::null()
    }
}
