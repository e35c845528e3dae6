//! Expression and query trees.

mod fields;
mod make;
mod query;
mod walk;

pub use make::*;
use pgrx::pg_sys as sys;
pub use query::RteKind;
pub use sys::{
    BoolExprType, CTEMaterialize, CmdType, CoercionForm, GroupingSetKind, JoinType, LimitOption,
    LockClauseStrength, LockWaitPolicy, MinMaxOp, NullTestType, OnConflictAction, ParamKind,
    SetOperation as SetOperationKind, SubLinkType,
};
pub use walk::{Step, conjuncts};

use super::{Oid, Ref, handle::FromC};

pub type Node = Ref<sys::Node>;

/// The parts of a window frame.
pub mod frame {
    pub use pgrx::pg_sys::{
        FRAMEOPTION_END_OFFSET_FOLLOWING as END_OFFSET_FOLLOWING,
        FRAMEOPTION_END_OFFSET_PRECEDING as END_OFFSET_PRECEDING,
        FRAMEOPTION_END_UNBOUNDED_FOLLOWING as END_UNBOUNDED_FOLLOWING,
        FRAMEOPTION_EXCLUDE_CURRENT_ROW as EXCLUDE_CURRENT_ROW,
        FRAMEOPTION_EXCLUDE_GROUP as EXCLUDE_GROUP, FRAMEOPTION_EXCLUDE_TIES as EXCLUDE_TIES,
        FRAMEOPTION_GROUPS as GROUPS, FRAMEOPTION_NONDEFAULT as NONDEFAULT,
        FRAMEOPTION_RANGE as RANGE, FRAMEOPTION_ROWS as ROWS,
        FRAMEOPTION_START_OFFSET_FOLLOWING as START_OFFSET_FOLLOWING,
        FRAMEOPTION_START_OFFSET_PRECEDING as START_OFFSET_PRECEDING,
        FRAMEOPTION_START_UNBOUNDED_PRECEDING as START_UNBOUNDED_PRECEDING,
    };
}

/// A handle to a kind of node.
///
/// # Safety
/// A node with the tag `TAG` must be a `Data`.
pub unsafe trait Tagged {
    type Data;
    const TAG: sys::NodeTag;
}

macro_rules! tagged {
    ($($name:ident $tag:ident),* $(,)?) => {$(
        pub type $name = $crate::pg::Ref<pgrx::pg_sys::$name>;

        // SAFETY: that is the tag of this struct.
        unsafe impl $crate::pg::node::Tagged for $name {
            type Data = pgrx::pg_sys::$name;
            const TAG: pgrx::pg_sys::NodeTag = pgrx::pg_sys::NodeTag::$tag;
        }
    )*};
}
pub(super) use tagged;

tagged! {
    Query T_Query, RangeTblEntry T_RangeTblEntry, TargetEntry T_TargetEntry, CaseWhen T_CaseWhen,
    SortGroupClause T_SortGroupClause, WindowClause T_WindowClause, GroupingSet T_GroupingSet,
    CommonTableExpr T_CommonTableExpr, SetOperationStmt T_SetOperationStmt, DefElem T_DefElem,
    RowMarkClause T_RowMarkClause, RangeTblFunction T_RangeTblFunction,
    OnConflictExpr T_OnConflictExpr, InferenceElem T_InferenceElem,
}

macro_rules! kinds {
    ($($name:ident $tag:ident),* $(,)?) => {
        tagged!($($name $tag),*);

        /// A node, to be matched on.
        #[derive(Clone, Copy)]
        #[allow(dead_code, reason = "some kinds are only told apart")]
        pub enum Kind {
            $($name($name),)*
            DistinctExpr(OpExpr),
            NullIfExpr(OpExpr),
            List,
            /// It has a value only in the place where it stands, as `DEFAULT` or `CURRENT OF` does.
            Contextual,
            SQLValueFunction,
            CaseTest,
            SetToDefault,
            Other,
        }

        impl Node {
            pub fn kind(self) -> Kind {
                use sys::NodeTag::*;
                // SAFETY: each tag goes with its struct, and both of the last are an `OpExpr`.
                unsafe {
                    match self.type_ {
                        $($tag => Kind::$name(self.reinterpret()),)*
                        T_DistinctExpr => Kind::DistinctExpr(self.reinterpret()),
                        T_NullIfExpr => Kind::NullIfExpr(self.reinterpret()),
                        T_List => Kind::List,
                        T_SQLValueFunction => Kind::SQLValueFunction,
                        T_CaseTestExpr => Kind::CaseTest,
                        T_SetToDefault => Kind::SetToDefault,
                        T_CurrentOfExpr | T_CoerceToDomainValue | T_AlternativeSubPlan => Kind::Contextual,
                        _ => Kind::Other,
                    }
                }
            }
        }
    };
}
kinds! {
    Var T_Var, Const T_Const, Param T_Param, PlaceHolderVar T_PlaceHolderVar, FuncExpr T_FuncExpr,
    OpExpr T_OpExpr, ScalarArrayOpExpr T_ScalarArrayOpExpr, RowCompareExpr T_RowCompareExpr,
    BoolExpr T_BoolExpr, NullTest T_NullTest, BooleanTest T_BooleanTest, CollateExpr T_CollateExpr,
    RelabelType T_RelabelType, CoerceViaIO T_CoerceViaIO, ArrayCoerceExpr T_ArrayCoerceExpr,
    CaseExpr T_CaseExpr, CoalesceExpr T_CoalesceExpr, MinMaxExpr T_MinMaxExpr, ArrayExpr T_ArrayExpr,
    SubscriptingRef T_SubscriptingRef, Aggref T_Aggref, WindowFunc T_WindowFunc,
    GroupingFunc T_GroupingFunc, SubLink T_SubLink, SubPlan T_SubPlan, RangeTblRef T_RangeTblRef,
    JoinExpr T_JoinExpr, RowExpr T_RowExpr, FieldSelect T_FieldSelect, NamedArgExpr T_NamedArgExpr,
    CoerceToDomain T_CoerceToDomain,
}

impl<T> Ref<T>
where
    Self: Tagged,
{
    pub fn node(self) -> Node {
        // SAFETY: every tagged struct begins with its tag.
        unsafe { self.reinterpret() }
    }

    pub fn copy(self) -> Self {
        // SAFETY: the copy is of the same kind.
        unsafe { Self::from_c(call!(copyObjectImpl(self))) }
    }
}

mod of {
    use super::{Node, Oid};
    functions! {
        fn type_id(node: Node) -> Oid = exprType(node);
        fn typmod(node: Node) -> i32 = exprTypmod(node);
        fn collation(node: Node) -> Oid = exprCollation(node);
        fn location(node: Node) -> i32 = exprLocation(node);
        fn is_volatile(node: Node) -> bool = contain_volatile_functions(node);
        fn has_subplan(node: Node) -> bool = contain_subplans(node);
        fn is_leaky(node: Node) -> bool = contain_leaked_vars(node);
        fn planned(node: Node) -> Node = expression_planner(node);
        fn equals(one: Node, other: Node) -> bool = equal(one, other);
    }
}

macro_rules! delegate {
    ($($(#[$meta:meta])* $name:ident -> $output:ty,)*) => {$(
        $(#[$meta])*
        pub fn $name(self) -> $output {
            of::$name(self)
        }
    )*};
}

impl Node {
    delegate! {
        type_id -> Oid,
        typmod -> i32,
        collation -> Oid,
        /// Negative if it is nowhere in the query's text.
        location -> i32,
        is_volatile -> bool,
        /// Whether it passes a column to a function that might fail on its value.
        is_leaky -> bool,
        has_subplan -> bool,
        /// A copy that is ready for the executor.
        planned -> Node,
    }

    pub fn equals(self, other: Self) -> bool {
        of::equals(self, other)
    }

    pub fn cast<H: Tagged>(self) -> Option<Ref<H::Data>> {
        // SAFETY: the tag goes with the struct.
        self.is::<H>().then(|| unsafe { self.reinterpret() })
    }

    pub fn is<H: Tagged>(self) -> bool {
        self.type_ == H::TAG
    }

    pub fn without_relabel(self) -> Self {
        self.cast::<RelabelType>().map_or(self, |relabel| relabel.arg().without_relabel())
    }

    /// Whether it is NULL, perhaps coerced to a domain.
    pub fn is_null_constant(self) -> bool {
        // SAFETY: any expression may be stripped.
        let bare = unsafe { Self::from_c(call!(strip_implicit_coercions(self))) };
        bare.cast::<Const>().is_some_and(|constant| constant.constisnull)
    }
}
