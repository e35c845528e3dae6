//! Rows in the form of `pg_statistic`, for the planner's estimators to read.

use std::{
    ffi::c_void,
    ptr::null_mut,
    time::{Duration, SystemTime},
};

use pgrx::pg_sys::{self as sys, SysCacheIdentifier as Id};

use super::{
    Datum, Oid, Ref,
    catalog::{self, Row},
    datum::PortableFormats,
    guard::unless_invalid,
    handle::{FromC, Null},
    node::{RangeTblEntry, RteKind},
    planner::{Rel, Root},
    privilege,
    relation::{self, Attribute},
    types,
};

/// A column's line of `pg_stats`, with its arrays as text.
#[derive(Clone, Default)]
pub struct Distribution {
    pub null_fraction: f32,
    pub width: i32,
    pub distinct: f32,
    pub correlation: Option<String>,
    /// The values, and their frequencies.
    pub common: Option<(String, String)>,
    pub histogram: Option<String>,
    /// The histogram's bounds come from several tables, and only their type can put them in order.
    pub is_unsorted: bool,
}

/// What the last local ANALYZE of a table left.
pub struct Analysis {
    pub rows: f64,
    /// `None` on a standby, after a crash, and for statistics that were restored from a dump.
    pub time: Option<SystemTime>,
}

impl Analysis {
    pub fn rows_of(table: Oid) -> Option<f64> {
        let row = Row::find(Id::RELOID, &[table.into()])?;
        // SAFETY: that is this cache's form.
        let rows = unsafe { row.form::<sys::FormData_pg_class>() }.reltuples;
        (rows >= 0.0).then_some(rows.into())
    }

    pub fn of(table: Oid) -> Option<Self> {
        /// The year 2000, in Unix time.
        const POSTGRES_EPOCH: Duration = Duration::from_secs(946_684_800);
        let rows = Self::rows_of(table)?;
        // SAFETY: any OID may be looked up, and an entry lasts until the statistics are next read.
        let entry = unsafe { call!(pgstat_fetch_stat_tabentry(table)).as_ref() };
        let microseconds = entry.map_or(0, |entry| {
            cfg_select! {
                feature = "pg15" => { entry.analyze_timestamp }
                _ => { entry.last_analyze_time }
            }
        });
        let since_epoch = (microseconds > 0).then(|| Duration::from_micros(microseconds as u64));
        Some(Self {
            rows,
            time: since_epoch.map(|it| SystemTime::UNIX_EPOCH + POSTGRES_EPOCH + it),
        })
    }
}

/// The bytes of a heap tuple.
pub struct StatisticsRow(Vec<u8>);

fn array(text: &str, element: Oid) -> Option<Datum> {
    let _formats = PortableFormats::new();
    // SAFETY: `array_in` takes the type of the elements as its parameter.
    unless_invalid(|| unsafe {
        call!(OidInputFunctionCall(Oid::from(sys::F_ARRAY_IN), text, element, -1))
    })
}

fields! {
    VariableStatData { rel: Option<Rel<'mcx>> }
}

impl Distribution {
    /// How many distinct values it stands for in a table of so many rows.
    pub fn distinct_among(&self, rows: f64) -> f64 {
        f64::from(self.distinct) * if self.distinct < 0.0 { -rows } else { 1.0 }
    }

    /// Values that are not of the column's type are left out.
    pub fn to_row(&self, column: &Attribute) -> StatisticsRow {
        const SLOTS: usize = sys::STATISTIC_NUM_SLOTS as usize;
        const FIXED: usize = 6;
        let base = types::base(column.type_id);
        let operators = types::operators(base);
        // Any other type's input function might look something up, or lock it.
        let is_plain = operators.less != Oid::INVALID
            && (catalog::is_builtin(base) || types::is_enum(base))
            && types::element(base).is_none()
            && !types::is_object_identifier(base);
        let values = |text: &str| is_plain.then(|| array(text, base)).flatten();
        let numbers = |text: &str| array(text, types::FLOAT4);
        let common = self.common.as_ref().and_then(|(common, frequencies)| {
            let (frequencies, common) = (numbers(frequencies)?, values(common)?);
            (length(frequencies) == length(common)).then_some((
                sys::STATISTIC_KIND_MCV,
                operators.equal,
                Some(frequencies),
                Some(common),
            ))
        });
        let histogram =
            self.histogram.as_deref().and_then(values).filter(|bounds| length(*bounds).is_some());
        let in_order = |bounds| match self.is_unsorted {
            true => sorted(bounds, base, column.collation),
            false => bounds,
        };
        let histogram = histogram
            .map(in_order)
            .map(|bounds| (sys::STATISTIC_KIND_HISTOGRAM, operators.less, None, Some(bounds)));
        let correlation =
            self.correlation.as_ref().and_then(|value| numbers(&format!("{{{value}}}")));
        let correlation = correlation
            .map(|value| (sys::STATISTIC_KIND_CORRELATION, operators.less, Some(value), None));

        // After the fixed columns come five each of kinds, operators, collations, numbers and values.
        let mut row = [Some(Datum::null()); FIXED + 5 * SLOTS];
        row[FIXED + 3 * SLOTS..].fill(None);
        (row[3], row[4], row[5]) = (
            Some(self.null_fraction.to_bits().into()),
            Some(self.width.into()),
            Some(self.distinct.to_bits().into()),
        );
        for (slot, (kind, operator, numbers, values)) in
            [common, histogram, correlation].into_iter().flatten().enumerate()
        {
            let parts = [
                Some(kind.into()),
                Some(operator.into()),
                Some(column.collation.into()),
                numbers,
                values,
            ];
            parts
                .into_iter()
                .enumerate()
                .for_each(|(part, value)| row[FIXED + part * SLOTS + slot] = value);
        }
        let (mut datums, mut nulls) =
            (row.map(|value| value.unwrap_or(Datum::null())), row.map(|value| value.is_none()));
        let catalog = relation::open_catalog(sys::StatisticRelationId);
        // SAFETY: the arrays match the catalog's columns, and a tuple has `t_len` bytes.
        unsafe {
            let tuple = &*call!(heap_form_tuple(
                catalog.relation().descriptor(),
                datums.as_mut_ptr(),
                nulls.as_mut_ptr()
            ));
            StatisticsRow(
                std::slice::from_raw_parts(tuple.t_data.cast(), tuple.t_len as usize).to_vec(),
            )
        }
    }
}

/// The length of an array of one dimension with no NULLs, which is what the estimators assume.
fn length(array: Datum) -> Option<i32> {
    let header = array.cast_mut_ptr::<sys::ArrayType>();
    // SAFETY: `array_in` gives a flat array, whose dimensions follow its header.
    unsafe {
        ((*header).ndim == 1 && (*header).dataoffset == 0)
            .then(|| header.add(1).cast::<i32>().read())
    }
}

/// A sorted copy of an array that has a [`length`], and whose elements have a default order.
fn sorted(array: Datum, element: Oid, collation: Oid) -> Datum {
    let (mut size, mut by_value, mut align) = (0_i16, false, 0);
    let (mut values, mut count): (*mut Datum, i32) = (null_mut(), 0);
    // SAFETY: the array is of that type and has no NULLs, and an entry of the type cache is never freed.
    unsafe {
        call!(get_typlenbyvalalign(element, &raw mut size, &raw mut by_value, &raw mut align));
        let (array, size) = (array.cast_mut_ptr::<sys::ArrayType>(), i32::from(size));
        let (out, out_count) = (&raw mut values, &raw mut count);
        call!(deconstruct_array(array, element, size, by_value, align, out, Null, out_count));
        let entry = call!(lookup_type_cache(element, sys::TYPECACHE_CMP_PROC_FINFO as i32));
        let compare = &raw mut (*entry).cmp_proc_finfo;
        std::slice::from_raw_parts_mut(values, count as usize).sort_by(|one, other| {
            (call!(FunctionCall2Coll(compare, collation, *one, *other)).value() as i32).cmp(&0)
        });
        call!(construct_array(values, count, element, size, by_value, align)).into()
    }
}

/// The planner wants the statistics of one column.
#[derive(Clone, Copy)]
pub struct StatisticsRequest<'mcx> {
    pub(super) entry: RangeTblEntry<'mcx>,
    pub attnum: i16,
    pub(super) data: Ref<'mcx, sys::VariableStatData>,
}

impl<'mcx> StatisticsRequest<'mcx> {
    /// The relation, if it could be or hold a foreign table.
    pub fn rel(self, root: Root<'mcx>) -> Option<Rel<'mcx>> {
        (self.entry.is_foreign() || self.entry.is_partitioned()).then_some(())?;

        // When the planner looks through a subquery, that field still names the subquery.
        let is_it = |rel: &Rel| {
            root.base_rel(rel.relid()) == Some(*rel) && root.rt_fetch(rel.relid()) == self.entry
        };
        self.data.rel().filter(is_it).or_else(|| root.base_rels().find(is_it))
    }

    /// Has the column of a [union of groups](RangeTblEntry::GROUPS) count as unique, and tells whether it is one.
    /// That is too many by a factor of the members at most. The planner would assume 200 values.
    pub fn answer_for_groups(self) -> bool {
        let is_of_groups =
            self.entry.kind() == RteKind::Subquery && self.entry.tag() == RangeTblEntry::GROUPS;
        // SAFETY: a plain field, which only estimates depend on.
        unsafe { (*self.data.as_ptr()).isunique |= is_of_groups }
        is_of_groups
    }

    pub fn column_name(self) -> String {
        // SAFETY: the attribute exists.
        unsafe { String::from_c(call!(get_attname(self.entry.relid(), self.attnum, false))) }
    }

    pub fn has_local_statistics(self) -> bool {
        Row::find(
            Id::STATRELATTINH,
            &[self.entry.relid().into(), self.attnum.into(), self.entry.inh().into()],
        )
        .is_some()
    }

    pub fn answer(self, root: Root, rel: Rel, row: &StatisticsRow) {
        unsafe extern "C-unwind" fn free(tuple: sys::HeapTuple) {
            // SAFETY: it was allocated below, in one piece.
            unsafe {
                super::entry(|| {
                    call!(pfree(tuple.cast::<c_void>()));
                    Ok(())
                })
            }
        }
        let role = rel.check_as().unwrap_or_else(catalog::current_user);
        // SAFETY: the tuple's bytes follow its aligned header, and the planner calls `free`.
        unsafe {
            let start = size_of::<sys::HeapTupleData>().next_multiple_of(8);
            let tuple = call!(palloc0(start + row.0.len())).cast::<sys::HeapTupleData>();
            (*tuple).t_len = row.0.len() as u32;
            (*tuple).t_data = tuple.byte_add(start).cast();
            (*tuple).t_data.cast::<u8>().copy_from_nonoverlapping(row.0.as_ptr(), row.0.len());
            let data = self.data.as_ptr();
            (*data).statsTuple = tuple;
            (*data).freefunc = Some(free);
            // Otherwise only leakproof operators are shown the values.
            (*data).acl_ok = privilege::may_read_all_rows(self.entry.relid(), role)
                && field!(root.qual_security_level) == 0;
        }
    }
}
