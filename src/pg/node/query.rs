//! A parsed query and its clauses.

use pgrx::pg_sys as sys;

use super::*;
use crate::pg::{
    IntList, List, Oid, OidList, Ref,
    catalog::Row,
    handle::FromC,
    memory::{Memory, allocate},
    relation::{self, Attribute},
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RteKind {
    Relation,
    Subquery,
    Join,
    Function,
    Values,
    CommonTable,
    /// From version 18, the group keys have an entry of their own.
    Group,
    Other,
}

fields! {
    Query {
        rtable: List<RangeTblEntry<'mcx>>,
        targets = targetList: List<TargetEntry<'mcx>>,
        returning = returningList: List<TargetEntry<'mcx>>,
        common_tables = cteList: List<CommonTableExpr<'mcx>>,
        join_tree = jointree: Option<Ref<'mcx, sys::FromExpr>>,
        group_clause = groupClause: List<SortGroupClause<'mcx>>,
        grouping_sets = groupingSets: List<GroupingSet<'mcx>>,
        having = havingQual: Option<Node<'mcx>>,
        windows = windowClause: List<WindowClause<'mcx>>,
        distinct_clause = distinctClause: List<SortGroupClause<'mcx>>,
        sort_clause = sortClause: List<SortGroupClause<'mcx>>,
        limit = limitCount: Option<Node<'mcx>>,
        offset_or_fence = limitOffset: Option<Node<'mcx>>,
        row_marks = rowMarks: List<RowMarkClause<'mcx>>,
        set_operations = setOperations: Option<SetOperationStmt<'mcx>>,
        on_conflict = onConflict: Option<OnConflictExpr<'mcx>>,
        commandType: sys::CmdType::Type,
        overriding = override_: sys::OverridingKind::Type,
        groupDistinct: bool,
        hasDistinctOn: bool,
        limitOption: sys::LimitOption::Type,
        hasRecursive: bool,
        resultRelation: i32,
        hasTargetSRFs: bool,
        hasSubLinks: bool,
        hasWindowFuncs: bool,
        hasAggs: bool,
        hasModifyingCTE: bool,
        canSetTag: bool,
    }
    FromExpr { items = fromlist: List<Node<'mcx>>, quals: Option<Node<'mcx>> }
    JoinExpr {
        left = larg: Node<'mcx>,
        right = rarg: Node<'mcx>,
        quals: Option<Node<'mcx>>,
        jointype: sys::JoinType::Type,
        rtindex: i32,
    }
    RangeTblEntry {
        subquery: Query<'mcx>,
        names = eref: Ref<'mcx, sys::Alias>,
        cte_name = ctename: String,
        join_alias_vars = joinaliasvars: List<Option<Node<'mcx>>>,
        functions: List<RangeTblFunction<'mcx>>,
        values = values_lists: List<List<Node<'mcx>>>,
        column_collations = colcollations: OidList<'mcx>,
        security_quals = securityQuals: List<Node<'mcx>>,
        relid: Oid,
        inh: bool,
        lateral: bool,
        security_barrier: bool,
        ctelevelsup: u32,
        funcordinality: bool,
        sample = tablesample: Option<TableSampleClause<'mcx>>,
    }
    TableSampleClause {
        method = tsmhandler: Oid,
        args: List<Node<'mcx>>,
        repeatable: Option<Node<'mcx>>,
    }
    Alias { name = aliasname: String }
    RangeTblFunction { expr = funcexpr: Node<'mcx> }
    CommonTableExpr {
        name = ctename: String,
        query = ctequery: Query<'mcx>,
        column_types = ctecoltypes: OidList<'mcx>,
        cterecursive: bool,
        ctematerialized: sys::CTEMaterialize::Type,
        cterefcount: i32,
    }
    SetOperationStmt {
        left = larg: Node<'mcx>,
        right = rarg: Node<'mcx>,
        column_types = colTypes: OidList<'mcx>,
        column_collations = colCollations: OidList<'mcx>,
        group_clauses = groupClauses: List<SortGroupClause<'mcx>>,
        op: sys::SetOperation::Type,
        all: bool,
    }
    WindowClause {
        partition = partitionClause: List<SortGroupClause<'mcx>>,
        order = orderClause: List<SortGroupClause<'mcx>>,
        start_offset = startOffset: Option<Node<'mcx>>,
        end_offset = endOffset: Option<Node<'mcx>>,
        winref: u32,
        frameOptions: i32,
        startInRangeFunc: Oid,
        endInRangeFunc: Oid,
    }
    OnConflictExpr {
        arbiter = arbiterElems: List<InferenceElem<'mcx>>,
        arbiter_where = arbiterWhere: Option<Node<'mcx>>,
        set = onConflictSet: List<TargetEntry<'mcx>>,
        condition = onConflictWhere: Option<Node<'mcx>>,
        constraint: Oid,
        exclRelIndex: i32,
        action: sys::OnConflictAction::Type,
    }
    InferenceElem { expr: Node<'mcx>, inferopclass: Oid, infercollid: Oid }
    RangeTblRef { rtindex: i32 }
    GroupingSet { kind: sys::GroupingSetKind::Type }
    RowMarkClause {
        rti: u32,
        strength: sys::LockClauseStrength::Type,
        waitPolicy: sys::LockWaitPolicy::Type,
    }
}

/// Tells a fence from an OFFSET that was written, and survives the planner's copying.
const FENCE_LOCATION: i32 = -2;

impl<'mcx> Query<'mcx> {
    /// Whether a policy or a view checks the rows that it writes.
    pub fn has_check_options(self) -> bool {
        !field!(self.withCheckOptions).is_null()
    }

    pub fn rt_fetch(self, index: u32) -> RangeTblEntry<'mcx> {
        self.rtable().at(index as usize - 1)
    }

    /// The table that it changes.
    pub fn target(self) -> Option<RangeTblEntry<'mcx>> {
        (self.resultRelation() > 0).then(|| self.rt_fetch(self.resultRelation() as u32))
    }

    pub fn sources(self) -> List<Node<'mcx>> {
        self.join_tree().map_or(List::NIL, |tree| tree.items())
    }

    /// FROM and WHERE, of a statement that is no utility.
    pub fn from(self) -> Ref<'mcx, sys::FromExpr> {
        self.join_tree().expect("the query has a join tree")
    }

    /// Its outputs, without those that it only sorts or groups by.
    pub fn shown(self) -> impl Iterator<Item = TargetEntry<'mcx>> {
        self.targets().iter().filter(|entry| !entry.resjunk())
    }

    /// The expressions of its GROUP BY.
    pub fn group_exprs(self) -> List<Node<'mcx>> {
        match self.rtable().iter().find(|entry| entry.kind() == RteKind::Group) {
            Some(step) => step.group_exprs(),
            None => {
                self.group_clause().iter().map(|key| key.entry(self.targets()).expr()).collect()
            }
        }
    }

    /// Whether it uses columns that are not grouped by, since their table's primary key is.
    pub fn relies_on_a_primary_key(self) -> bool {
        !field!(self.constraintDeps).is_null()
    }

    pub fn is_grouped(self) -> bool {
        self.hasAggs()
            || self.having().is_some()
            || !(self.group_clause().is_empty() && self.grouping_sets().is_empty())
    }

    pub fn where_clause(self) -> Option<Node<'mcx>> {
        self.join_tree()?.quals()
    }

    pub fn offset(self) -> Option<Node<'mcx>> {
        let is_fence =
            |node: Node| node.cast::<Const>().is_some_and(|c| field!(c.location) == FENCE_LOCATION);
        self.offset_or_fence().filter(|node| !is_fence(*node))
    }

    /// Whether the planner leaves an outer query's conditions outside of it.
    pub fn takes_no_conditions(self) -> bool {
        self.limit().or(self.offset_or_fence()).is_some()
    }

    /// Gives it an OFFSET of nothing, which only the planner sees.
    pub fn put_up_fence(self) {
        assert!(!self.takes_no_conditions());
        // SAFETY: a null offset means none, and the planner may change the query that it is given.
        unsafe {
            let fence = call!(makeNullConst(sys::INT8OID, -1, Oid::INVALID));
            (*fence).location = FENCE_LOCATION;
            (*self.as_ptr()).limitOffset = fence.cast();
        }
    }

    /// The owner of the view through which the table is reached, if there is one.
    pub fn check_as(self, entry: RangeTblEntry) -> Option<Oid> {
        let role = cfg_select! {
            feature = "pg15" => { field!(entry.checkAsUser) }
            _ => {{
                // SAFETY: the list holds this query's permission records.
                let records = unsafe { List::<Ref<sys::RTEPermissionInfo>>::from_c(field!(self.rteperminfos)) };
                let record = records.get((field!(entry.perminfoindex) as usize).checked_sub(1)?)?;
                field!(record.checkAsUser)
            }}
        };
        (role != Oid::INVALID).then_some(role)
    }

    /// Whether its nodes still have their locations, which a rule or a stored body has lost.
    pub fn is_as_parsed(self) -> bool {
        field!(self.querySource) == sys::QuerySource::QSRC_ORIGINAL
            && field!(self.stmt_location) >= 0
    }

    /// A mark that survives the planner's copying. Only a subquery's ID is free to hold one.
    pub fn tag(self) -> usize {
        field!(self.queryId) as usize
    }

    pub fn set_tag(self, tag: usize) {
        // SAFETY: the planner may change the query that it is given.
        unsafe { (*self.as_ptr()).queryId = tag as _ }
    }
}

impl<'mcx> RangeTblEntry<'mcx> {
    /// [Tags](Self::tag) with a meaning of their own, and the first that has none.
    pub const INPUT: u32 = 1;
    pub const GATED: u32 = 2;
    pub const THINNED: u32 = 3;
    pub const CLAIMED: u32 = 4;
    /// Of a partitioned table, to have only one kind of its partitions read.
    pub const ONLY_LOCAL: u32 = 5;
    pub const ONLY_FOREIGN: u32 = 6;
    /// Of a UNION ALL whose members have grouped their rows.
    pub const GROUPS: u32 = 7;
    pub const FIRST_FREE_TAG: u32 = 8;

    pub fn kind(self) -> RteKind {
        match field!(self.rtekind) {
            sys::RTEKind::RTE_RELATION => RteKind::Relation,
            sys::RTEKind::RTE_SUBQUERY => RteKind::Subquery,
            sys::RTEKind::RTE_JOIN => RteKind::Join,
            sys::RTEKind::RTE_FUNCTION => RteKind::Function,
            sys::RTEKind::RTE_VALUES => RteKind::Values,
            sys::RTEKind::RTE_CTE => RteKind::CommonTable,
            #[cfg(feature = "pg18")]
            sys::RTEKind::RTE_GROUP => RteKind::Group,
            _ => RteKind::Other,
        }
    }

    fn has_relkind(self, relkind: u8) -> bool {
        self.kind() == RteKind::Relation && field!(self.relkind) as u8 == relkind
    }

    pub fn is_foreign(self) -> bool {
        self.has_relkind(sys::RELKIND_FOREIGN_TABLE)
    }

    pub fn is_partitioned(self) -> bool {
        self.has_relkind(sys::RELKIND_PARTITIONED_TABLE)
    }

    /// An entry that only carries a view's permissions, or stands for an upsert's EXCLUDED.
    pub fn holds_no_rows(self) -> bool {
        self.has_relkind(sys::RELKIND_VIEW) || self.has_relkind(sys::RELKIND_COMPOSITE_TYPE)
    }

    /// Whether it is a subquery whose rows are computed here, and sent as a statement's input.
    pub fn is_input(self) -> bool {
        self.kind() == RteKind::Subquery && self.ctelevelsup() == Self::INPUT
    }

    /// Whether it is a subquery that is never sent along with the query that reads it.
    pub fn is_gated(self) -> bool {
        self.kind() == RteKind::Subquery && self.ctelevelsup() == Self::GATED
    }

    /// Whether it is a subquery that leaves out rows only to save work. Its reader would take the same
    /// ones from more, so it can be run on each part of its tables by itself.
    pub fn is_thinned(self) -> bool {
        self.kind() == RteKind::Subquery && self.ctelevelsup() == Self::THINNED
    }

    /// Whether it is a table whose rows are read for a later statement to change, as a target's are.
    pub fn is_claimed(self) -> bool {
        self.kind() == RteKind::Relation && self.ctelevelsup() == Self::CLAIMED
    }

    pub fn alias(self) -> String {
        self.names().name()
    }

    pub fn column_name(self, attnum: i16) -> String {
        // SAFETY: the attribute exists.
        unsafe { String::from_c(call!(get_rte_attribute_name(self, attnum))) }
    }

    pub fn group_exprs(self) -> List<Node<'mcx>> {
        cfg_select! {
            // SAFETY: the list holds expressions.
            feature = "pg18" => { unsafe { List::from_c(field!(self.groupexprs)) } }
            _ => { List::NIL }
        }
    }
}

impl CommonTableExpr<'_> {
    pub fn searches_or_detects_cycles(self) -> bool {
        !field!(self.search_clause).is_null() || !field!(self.cycle_clause).is_null()
    }
}

impl SetOperationStmt<'_> {
    /// The range-table index of its first member, whose columns stand for the result's.
    pub fn leftmost(self) -> u32 {
        match self.left().cast::<Self>() {
            Some(nested) => nested.leftmost(),
            None => {
                self.left().cast::<RangeTblRef>().expect("a leaf names a subquery").rtindex() as u32
            }
        }
    }
}

impl<'mcx> GroupingSet<'mcx> {
    /// The sort-group references of a simple or empty set.
    pub fn references(self) -> IntList<'mcx> {
        assert!(self.kind() <= GroupingSetKind::GROUPING_SET_SIMPLE);
        // SAFETY: those kinds hold integers.
        unsafe { List::from_c(field!(self.content)) }
    }

    pub fn members(self) -> List<Self> {
        assert!(self.kind() > GroupingSetKind::GROUPING_SET_SIMPLE);
        // SAFETY: the other kinds hold sets.
        unsafe { List::from_c(field!(self.content)) }
    }
}

/// What ON CONFLICT ON CONSTRAINT names.
pub struct NamedConstraint {
    pub name: String,
    pub attnums: Vec<i16>,
    is_unique: bool,
}

impl OnConflictExpr<'_> {
    pub fn named_constraint(self) -> Option<NamedConstraint> {
        const PG_CONSTRAINT: Oid = Oid::from_u32(2606);
        let id = Some(self.constraint()).filter(|id| *id != Oid::INVALID)?;
        let row = Row::of(sys::SysCacheIdentifier::CONSTROID, id);
        let field = |name| row.field(PG_CONSTRAINT, name).unwrap_or_default();
        let attnums = field("conkey").split(['{', ',', '}']).flat_map(str::parse).collect();
        let is_unique = ["p", "u"].contains(&field("contype").as_str());
        Some(NamedConstraint { name: field("conname"), attnums, is_unique })
    }

    /// Names the columns of a primary key or a unique constraint in its place. The clause knows `table`
    /// by the range-table index `target`.
    pub fn spell_out_key(self, table: Oid, target: u32) {
        let Some(key) = self.named_constraint().filter(|it| it.is_unique) else { return };
        let (memory, table) = (Memory::of_node(self.node()), relation::open(table));
        let element = |column: Attribute| {
            let Attribute { number, type_id, typmod, collation, .. } = column;
            let mut element = sys::InferenceElem::default();
            element.xpr.type_ = sys::NodeTag::T_InferenceElem;
            element.expr = var(memory, target, number, type_id, typmod, collation).node().as_ptr();
            // SAFETY: the node is new, and has its tag.
            unsafe { InferenceElem::from_c(allocate(element)) }
        };
        let columns = table.relation().attributes().into_iter();
        let elements: List<_> =
            columns.filter(|column| key.attnums.contains(&column.number)).map(element).collect();
        self.clear_arbiter();
        // SAFETY: the planner may change the query that it is given.
        unsafe { (*self.as_ptr()).arbiterElems = elements.as_ptr() }
    }

    pub fn clear_arbiter(self) {
        // SAFETY: the planner may change the query that it is given.
        unsafe {
            ((*self.as_ptr()).arbiterElems, (*self.as_ptr()).arbiterWhere) = Default::default();
            (*self.as_ptr()).constraint = Oid::INVALID;
        }
    }
}
