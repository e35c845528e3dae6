//! Installs our hooks, each of which also calls the one that was there before.

use std::{
    ffi::{c_char, c_int, c_void},
    sync::OnceLock,
};

use pgrx::pg_sys as sys;

use super::{
    Datum, List, Oid, Ref, Result,
    cache::{self, Change},
    entry,
    executor::QueryDesc,
    guard::guard,
    handle::{FromC, Null, Raw},
    node::{Node, Query, RangeTblEntry},
    plan_cache,
    planner::{Join, PlannedStmt, Planner, Rel, Root},
    portal,
    routine::{self, CustomMethods},
    running,
    statistics::StatisticsRequest,
    transaction::{Subtransaction, XactEvent},
};

pub struct Hooks {
    pub routine: &'static sys::FdwRoutine,
    pub custom_scans: &'static [&'static CustomMethods],
    /// Its second argument has the cursor options, unless the plan is for one set of parameters.
    pub around_planner:
        for<'mcx> fn(Query<'mcx>, Option<c_int>, Planner<'_, 'mcx>) -> PlannedStmt<'mcx>,
    pub relation_info: for<'mcx> fn(Root<'mcx>, Rel<'mcx>),
    pub join_paths: for<'mcx> fn(Root<'mcx>, Join<'mcx>),
    pub final_paths: for<'mcx> fn(Root<'mcx>, Rel<'mcx>),
    pub statistics: for<'mcx> fn(Root<'mcx>, StatisticsRequest<'mcx>) -> bool,
    /// Its second argument has the executor's flags.
    pub before_start: fn(QueryDesc<'_>, c_int) -> Result<()>,
    pub after_start: fn(QueryDesc<'_>) -> Result<()>,
    /// Its second argument is how many rows are asked for, unless that is all of them.
    pub before_run: fn(QueryDesc<'_>, Option<u64>) -> Result<()>,
    /// Its second argument tells whether a client sent the statement by itself.
    pub before_utility: for<'mcx> fn(Node<'mcx>, bool) -> Result<Option<Node<'mcx>>>,
    /// Its arguments are a foreign table that a statement names, and the role whose rights have passed.
    pub check_access: fn(Oid, Oid) -> Result<()>,
    pub transaction: fn(XactEvent) -> Result<()>,
    pub catalog_change: fn(Change),
    pub exit: fn(),
}

struct Installed {
    ours: Hooks,
    planner: sys::planner_hook_type,
    relation_info: sys::get_relation_info_hook_type,
    join_paths: sys::set_join_pathlist_hook_type,
    upper_paths: sys::create_upper_paths_hook_type,
    statistics: sys::get_relation_stats_hook_type,
    start: sys::ExecutorStart_hook_type,
    run: sys::ExecutorRun_hook_type,
    permissions: sys::ExecutorCheckPerms_hook_type,
    utility: sys::ProcessUtility_hook_type,
}

static INSTALLED: OnceLock<Installed> = OnceLock::new();

fn installed() -> &'static Installed {
    INSTALLED.get().expect("the hooks are installed when the library is loaded")
}

pub fn install(ours: Hooks) {
    routine::register(ours.routine, ours.custom_scans);
    // SAFETY: the library is loaded once, and never unloaded.
    unsafe {
        INSTALLED.get_or_init(|| Installed {
            ours,
            planner: (&raw mut sys::planner_hook).replace(Some(plan)),
            relation_info: (&raw mut sys::get_relation_info_hook).replace(Some(add_relation_info)),
            join_paths: (&raw mut sys::set_join_pathlist_hook).replace(Some(add_join_paths)),
            upper_paths: (&raw mut sys::create_upper_paths_hook).replace(Some(add_upper_paths)),
            statistics: (&raw mut sys::get_relation_stats_hook).replace(Some(provide_statistics)),
            start: (&raw mut sys::ExecutorStart_hook).replace(Some(start)),
            run: (&raw mut sys::ExecutorRun_hook).replace(Some(run)),
            permissions: (&raw mut sys::ExecutorCheckPerms_hook).replace(Some(check_permissions)),
            utility: (&raw mut sys::ProcessUtility_hook).replace(Some(process_utility)),
        });
        call!(RegisterXactCallback(Raw(Some(on_transaction as _)), Null));
        call!(RegisterSubXactCallback(Raw(Some(on_subtransaction as _)), Null));
        call!(CacheRegisterRelcacheCallback(Raw(Some(on_relation_change as _)), Datum::null()));
        call!(CacheRegisterSyscacheCallback(
            sys::SysCacheIdentifier::ENUMOID as c_int,
            Raw(Some(on_enum_change as _)),
            Datum::null()
        ));
        for cache in Change::CACHES {
            call!(CacheRegisterSyscacheCallback(
                cache as c_int,
                Raw(Some(on_catalog_change as _)),
                Datum::null()
            ));
        }
    }
}

/// A new backend forgets the exit callbacks of the postmaster, so each must ask for itself.
pub fn call_at_exit() {
    static ASKED: std::sync::Once = std::sync::Once::new();
    // SAFETY: the callback takes no argument.
    ASKED.call_once(|| unsafe { call!(on_proc_exit(Raw(Some(on_exit as _)), Datum::null())) });
}

crate::callbacks! {
    fn plan(query: *mut sys::Query as Query, text: *const c_char, options: c_int, params: sys::ParamListInfo) -> *mut sys::PlannedStmt {
        // SAFETY: the next planner gets a query with the other arguments that we were given, and gives
        // a plan.
        let next = |query: Query| unsafe {
            match installed().planner {
                Some(previous) => Ref::from_c(guard(|| previous(query.as_ptr(), text, options, params))),
                None => Ref::from_c(call!(standard_planner(query, text, options, params))),
            }
        };
        Ok((installed().ours.around_planner)(query, params.is_null().then_some(options), &next))
    }

    fn add_relation_info(root: *mut sys::PlannerInfo as Root, table: Oid, is_parent: bool, rel: *mut sys::RelOptInfo as Rel) {
        if let Some(previous) = installed().relation_info {
            // SAFETY: the previous hook gets the arguments that we were given.
            unsafe { guard(|| previous(root.as_ptr(), table, is_parent, rel.as_ptr())) };
        }
        (installed().ours.relation_info)(root, rel);
        Ok(())
    }

    fn add_join_paths(
        root: *mut sys::PlannerInfo as Root,
        rel: *mut sys::RelOptInfo as Rel,
        outer: *mut sys::RelOptInfo as Rel,
        inner: *mut sys::RelOptInfo as Rel,
        kind: sys::JoinType::Type,
        extra: *mut sys::JoinPathExtraData as Ref<sys::JoinPathExtraData>,
    ) {
        if let Some(previous) = installed().join_paths {
            // SAFETY: the previous hook gets the arguments that we were given.
            unsafe { guard(|| previous(root.as_ptr(), rel.as_ptr(), outer.as_ptr(), inner.as_ptr(), kind, extra.as_ptr())) };
        }
        (installed().ours.join_paths)(root, Join { rel, outer, inner, kind, extra });
        Ok(())
    }

    fn add_upper_paths(
        root: *mut sys::PlannerInfo as Root,
        stage: sys::UpperRelationKind::Type,
        input: *mut sys::RelOptInfo,
        output: *mut sys::RelOptInfo as Rel,
        extra: *mut c_void,
    ) {
        if let Some(previous) = installed().upper_paths {
            // SAFETY: the previous hook gets the arguments that we were given.
            unsafe { guard(|| previous(root.as_ptr(), stage, input, output.as_ptr(), extra)) };
        }
        if stage == sys::UpperRelationKind::UPPERREL_FINAL {
            (installed().ours.final_paths)(root, output);
        }
        Ok(())
    }

    fn provide_statistics(
        root: *mut sys::PlannerInfo as Root,
        entry: *mut sys::RangeTblEntry as RangeTblEntry,
        attnum: i16,
        data: *mut sys::VariableStatData as Ref<sys::VariableStatData>,
    ) -> bool {
        // SAFETY: the previous hook gets the arguments that we were given.
        let ask = |previous: unsafe extern "C-unwind" fn(_, _, _, _) -> _| unsafe {
            guard(|| previous(root.as_ptr(), entry.as_ptr(), attnum, data.as_ptr()))
        };
        Ok(installed().statistics.is_some_and(ask)
            || (installed().ours.statistics)(root, StatisticsRequest { entry, attnum, data }))
    }

    fn on_transaction(event: sys::XactEvent::Type, _argument: *mut c_void) {
        (installed().ours.transaction)(match event {
            sys::XactEvent::XACT_EVENT_PRE_COMMIT | sys::XactEvent::XACT_EVENT_PARALLEL_PRE_COMMIT => XactEvent::PreCommit,
            sys::XactEvent::XACT_EVENT_PRE_PREPARE => XactEvent::PrePrepare,
            sys::XactEvent::XACT_EVENT_ABORT | sys::XactEvent::XACT_EVENT_PARALLEL_ABORT => {
                running::abort(Subtransaction::TOP);
                XactEvent::Aborted
            }
            _ => XactEvent::Committed,
        })
    }

    fn on_subtransaction(event: sys::SubXactEvent::Type, level: u32, parent: u32, _argument: *mut c_void) {
        let (level, parent) = (Subtransaction(level), Subtransaction(parent));
        match event {
            sys::SubXactEvent::SUBXACT_EVENT_COMMIT_SUB => (installed().ours.transaction)(XactEvent::SubCommit { parent }),
            sys::SubXactEvent::SUBXACT_EVENT_ABORT_SUB => {
                running::abort(level);
                (installed().ours.transaction)(XactEvent::SubAbort { level })
            }
            _ => Ok(()),
        }
    }

    fn on_relation_change(_argument: Datum, relation: Oid) {
        cache::invalidate_relation(relation);
        Ok(())
    }

    fn on_catalog_change(_argument: Datum, cache: c_int, hash: u32) {
        cache::invalidate_relation(Oid::INVALID);
        (installed().ours.catalog_change)(Change { cache, hash });
        Ok(())
    }

    fn on_enum_change(_argument: Datum, _cache: c_int, _hash: u32) {
        // A plan spells out labels, and has compared them with the remote's, which are likely to
        // have changed too.
        plan_cache::start_generation();
        cache::invalidate_relation(Oid::INVALID);
        Ok(())
    }

    fn on_exit(_code: c_int, _argument: Datum) {
        (installed().ours.exit)();
        Ok(())
    }
}

unsafe extern "C-unwind" fn check_permissions(
    rtable: *mut sys::List,
    #[cfg(not(feature = "pg15"))] records: *mut sys::List,
    raises: bool,
) -> bool {
    // SAFETY: the lists are a statement's. Nothing is left to drop, so an error may jump over us.
    unsafe {
        let is_granted = entry(|| {
            let check = |entry: RangeTblEntry| {
                let role = cfg_select! {
                    feature = "pg15" => { (field!(entry.requiredPerms) != 0).then(|| field!(entry.checkAsUser)) }
                    _ => {
                        (field!(entry.perminfoindex) as usize).checked_sub(1).map(|position| {
                            List::<Ref<sys::RTEPermissionInfo>>::from_c(records).at(position).read().checkAsUser
                        })
                    }
                };
                role.map_or(Ok(()), |role| (installed().ours.check_access)(entry.relid(), role))
            };
            let verdict = List::<RangeTblEntry>::from_c(rtable)
                .iter()
                .filter(|it| it.is_foreign())
                .try_for_each(check);
            if raises { verdict.map(|()| true) } else { Ok(verdict.is_ok()) }
        });
        is_granted
            && installed().permissions.is_none_or(|previous| {
                previous(
                    rtable,
                    #[cfg(not(feature = "pg15"))]
                    records,
                    raises,
                )
            })
    }
}

unsafe extern "C-unwind" fn start(query: *mut sys::QueryDesc, flags: c_int) {
    unsafe extern "C-unwind" {
        fn standard_ExecutorStart(query: *mut sys::QueryDesc, flags: c_int);
    }
    // SAFETY: the query has its plan. Nothing is left to drop, so an error may jump over us.
    unsafe {
        entry(|| (installed().ours.before_start)(Ref::from_c(query), flags));
        installed().start.unwrap_or(standard_ExecutorStart)(query, flags);
        entry(|| (installed().ours.after_start)(Ref::from_c(query)));
    }
}

unsafe extern "C-unwind" fn run(
    query: *mut sys::QueryDesc,
    direction: sys::ScanDirection::Type,
    count: u64,
    #[cfg(not(feature = "pg18"))] once: bool,
) {
    unsafe extern "C-unwind" {
        fn standard_ExecutorRun(
            query: *mut sys::QueryDesc,
            direction: sys::ScanDirection::Type,
            count: u64,
            #[cfg(not(feature = "pg18"))] once: bool,
        );
    }
    // SAFETY: the query has been started. Nothing is left to drop, so an error may jump over us.
    unsafe {
        let depth = entry(|| {
            let query = Ref::from_c(query);
            let depth = running::enter(query);
            // A count of zero means all rows, but FETCH 0 has one too, and does not move at all.
            if direction == sys::ScanDirection::ForwardScanDirection {
                (installed().ours.before_run)(query, (count > 0).then_some(count))?;
            }
            Ok(depth)
        });
        installed().run.unwrap_or(standard_ExecutorRun)(
            query,
            direction,
            count,
            #[cfg(not(feature = "pg18"))]
            once,
        );
        running::leave(depth);
    }
}

#[allow(clippy::too_many_arguments, reason = "the signature is PostgreSQL's")]
unsafe extern "C-unwind" fn process_utility(
    planned: *mut sys::PlannedStmt,
    text: *const c_char,
    is_read_only: bool,
    context: sys::ProcessUtilityContext::Type,
    params: sys::ParamListInfo,
    environment: *mut sys::QueryEnvironment,
    receiver: *mut sys::DestReceiver,
    completion: *mut sys::QueryCompletion,
) {
    #[allow(clashing_extern_declarations)]
    unsafe extern "C-unwind" {
        fn standard_ProcessUtility(
            planned: *mut sys::PlannedStmt,
            text: *const c_char,
            is_read_only: bool,
            context: sys::ProcessUtilityContext::Type,
            params: sys::ParamListInfo,
            environment: *mut sys::QueryEnvironment,
            receiver: *mut sys::DestReceiver,
            completion: *mut sys::QueryCompletion,
        );
    }
    let is_top_level = context == sys::ProcessUtilityContext::PROCESS_UTILITY_TOPLEVEL;
    // SAFETY: the statement is a utility one, and a copy of its wrapper lasts for the call. Nothing is
    // left to drop, so an error may jump over us.
    unsafe {
        let statement = entry(|| {
            let given = Node::from_c((*planned).utilityStmt);
            portal::note_utility(
                is_top_level && field!(given.type_) == sys::NodeTag::T_ExecuteStmt,
            );
            Ok((installed().ours.before_utility)(given, is_top_level)?.map(Ref::as_ptr))
        });
        let Some(statement) = statement else { return };
        let mut changed = sys::PlannedStmt { utilityStmt: statement, ..*planned };
        installed().utility.unwrap_or(standard_ProcessUtility)(
            if statement == (*planned).utilityStmt { planned } else { &raw mut changed },
            text,
            is_read_only,
            context,
            params,
            environment,
            receiver,
            completion,
        );
    }
}
