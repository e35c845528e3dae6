//! Makes nodes, in the current memory context.

use super::*;
use crate::pg::{List, datum, handle::Null, memory::allocate};

functions! {
    fn var(index: u32, attnum: i16, type_id: Oid, typmod: i32, collation: Oid) -> Var =
        makeVar(index as i32, attnum, type_id, typmod, collation, 0);
    fn null_like(node: Node) -> Node = makeNullConst(node.type_id(), node.typmod(), node.collation());
    fn bytes_constant(bytes: &[u8]) -> Node =
        makeConst(sys::BYTEAOID, -1, Oid::INVALID, -1, datum::varlena(bytes), false, false);
}

/// A target list of these expressions.
pub fn target_list(exprs: &[Node]) -> List<TargetEntry> {
    // SAFETY: an entry needs no name.
    exprs
        .iter()
        .zip(1_i16..)
        .map(|(expr, number)| unsafe {
            Ref::from_c(call!(makeTargetEntry(*expr, number, Null, false)))
        })
        .collect()
}

impl TargetEntry {
    pub fn with_expr(self, expr: Node) -> Self {
        allocate(sys::TargetEntry { expr: expr.as_ptr().cast(), ..*self })
    }
}

impl Node {
    /// The same relabelings as this node has, around another.
    pub fn with_relabeled(self, inner: Self) -> Self {
        let Some(relabel) = self.cast::<RelabelType>() else { return inner };
        allocate(sys::RelabelType {
            arg: relabel.arg().with_relabeled(inner).as_ptr().cast(),
            ..*relabel
        })
        .node()
    }

    /// A copy in which each column that is among `columns` is just as it is there.
    pub fn with_columns_from(self, columns: List<Self>) -> Self {
        // SAFETY: any expression can be copied.
        let copy = unsafe { Self::from_c(call!(copyObjectImpl(self))) };
        copy.walk(|part| {
            let is_same =
                |var: Var, other: &Var| (var.varno, var.varattno) == (other.varno, other.varattno);
            if let Some(var) = part.cast::<Var>()
                && let Some(model) =
                    columns.iter().filter_map(Self::cast::<Var>).find(|other| is_same(var, other))
            {
                // SAFETY: nothing else refers to the copy yet.
                unsafe { var.as_ptr().write(*model) };
            }
            Step::Into
        });
        copy
    }
}
