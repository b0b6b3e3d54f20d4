//! The list of started plans, which every wait and poll advances.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

/// A run that has been started and not finished.
pub(crate) trait Task {
    /// Goes on without waiting. False once there is nothing more to do.
    fn advance(&self) -> bool;
}

#[derive(Default)]
pub(crate) struct WorkList {
    tasks: RefCell<Vec<Rc<dyn Task>>>,
    plans: Cell<usize>,
    is_advancing: Cell<bool>,
}

impl WorkList {
    /// Makes room for one more plan, so that starting it allocates nothing.
    pub(crate) fn reserve(&self) {
        self.plans.set(self.plans.get() + 1);
        let mut tasks = self.tasks.borrow_mut();
        let more = self.plans.get() - tasks.len();
        tasks.reserve(more);
    }

    pub(crate) fn release(&self) {
        self.plans.set(self.plans.get() - 1);
    }

    #[inline]
    pub(crate) fn add(&self, task: Rc<dyn Task>) {
        self.tasks.borrow_mut().push(task);
    }

    #[inline]
    pub(crate) fn remove(&self, task: &dyn Task) {
        let mut tasks = self.tasks.borrow_mut();
        if let Some(index) = tasks.iter().rposition(|it| std::ptr::addr_eq(&**it, task)) {
            tasks.swap_remove(index);
        }
    }

    /// No borrow is held while a task runs or drops, since both may run the user's code.
    #[inline]
    pub(super) fn advance(&self) {
        let task = |index: usize| self.tasks.borrow().get(index).cloned();
        let len = self.tasks.borrow().len();
        for task in (0..len).rev().filter_map(task) {
            let outer = self.is_advancing.replace(true);
            let goes_on = task.advance();
            self.is_advancing.set(outer);
            if !goes_on {
                self.remove(&*task);
            }
        }
    }

    /// Whether a task is running, and so perhaps a closure of the user's.
    pub(super) fn is_advancing(&self) -> bool {
        self.is_advancing.get()
    }

    pub(crate) fn take_all(&self) -> Vec<Rc<dyn Task>> {
        self.tasks.take()
    }
}
