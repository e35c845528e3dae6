//! Memory contexts.
//!
//! A [`Memory`] is never reset by us, so what is allocated in it can have its lifetime. The
//! contexts that we do reset have types of their own, which give out no `Memory`.

use pgrx::pg_sys as sys;

use super::{Ref, handle::FromC};

pub type Memory<'mcx> = Ref<'mcx, sys::MemoryContextData>;

impl<'mcx> Memory<'mcx> {
    /// Lends `body` the current context.
    pub fn with_current<T>(body: impl FnOnce(Memory<'_>) -> T) -> T {
        // SAFETY: there always is a current context, and it outlasts the code that runs in it.
        body(unsafe { Memory::from_c(sys::CurrentMemoryContext) })
    }

    pub fn of_node(node: Ref<'mcx, sys::Node>) -> Self {
        // SAFETY: a node is an allocation of its own.
        unsafe { Self::owning(node) }
    }

    /// The context that a value was allocated in.
    ///
    /// # Safety
    /// The value must be an allocation of its own, as a node is, and no part of a larger one.
    pub(super) unsafe fn owning<T>(value: Ref<'mcx, T>) -> Self {
        // SAFETY: the caller vouches for the allocation, whose context outlasts it.
        unsafe {
            Self::from_c(cfg_select! {
                // An inline function there, which has no symbol.
                feature = "pg15" => { sys::GetMemoryChunkContext(value.as_ptr().cast()) }
                _ => { call!(GetMemoryChunkContext(value.as_ptr())) }
            })
        }
    }

    /// Runs `body` with this as the current context.
    #[inline]
    pub fn run<T>(self, body: impl FnOnce() -> T) -> T {
        struct Restore(sys::MemoryContext);
        impl Drop for Restore {
            fn drop(&mut self) {
                // SAFETY: the context was current a moment ago.
                unsafe { sys::CurrentMemoryContext = self.0 }
            }
        }
        // SAFETY: a handle points at a live context.
        let _restore =
            Restore(unsafe { (&raw mut sys::CurrentMemoryContext).replace(self.as_ptr()) });
        body()
    }

    /// A new context that is deleted with this one.
    pub fn scratch(self) -> Scratch<'mcx> {
        let (first, most) =
            (sys::ALLOCSET_DEFAULT_INITSIZE as usize, sys::ALLOCSET_DEFAULT_MAXSIZE as usize);
        // SAFETY: the name is static, as it must be.
        Scratch(unsafe {
            Self::from_c(call!(AllocSetContextCreateInternal(
                self,
                c"postgres_fdw_rs",
                0,
                first,
                most
            )))
        })
    }
}

/// A context for datums that are soon done with. Its owner resets it.
pub struct Scratch<'mcx>(Memory<'mcx>);

impl Scratch<'_> {
    #[inline]
    pub fn run<T>(&self, body: impl FnOnce() -> T) -> T {
        self.0.run(body)
    }

    pub fn reset(&mut self) {
        // SAFETY: it is not current, since `run` borrows it. Whoever uses a datum vouches for its
        // life.
        unsafe { call!(MemoryContextReset(self.0)) }
    }

    pub fn bytes(&self) -> usize {
        let memory = self.0;
        field!(memory.mem_allocated)
    }
}

/// An expression context's memory for datums, which is reset for each row.
#[derive(Clone, Copy)]
pub struct RowMemory<'mcx>(pub(super) Memory<'mcx>);

impl RowMemory<'_> {
    #[inline]
    pub fn run<T>(self, body: impl FnOnce() -> T) -> T {
        self.0.run(body)
    }
}

/// A copy of `value` in the current context.
pub(super) fn allocate<T>(value: T) -> *mut T {
    // SAFETY: `palloc` aligns for any C type.
    unsafe {
        let pointer = call!(palloc(size_of::<T>())).cast::<T>();
        pointer.write(value);
        pointer
    }
}

/// Runs `body` in a context of its own, for a caller that may repeat it without end.
pub fn temporarily<T: 'static>(body: impl FnOnce() -> T) -> T {
    // SAFETY: there always is a current context, which deletes the new one after an error. A value
    // with no lifetime holds no handle.
    unsafe {
        let Scratch(memory) = Memory::from_c(sys::CurrentMemoryContext).scratch();
        let value = memory.run(body);
        call!(MemoryContextDelete(memory));
        value
    }
}
