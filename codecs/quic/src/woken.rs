//! Remembers which streams were woken, so that a turn costs nothing for the idle ones.
//!
//! A stream is listed at most once, and in the order of waking, which is what makes turns fair.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Wake, Waker};

#[derive(Clone, Default)]
pub(crate) struct Woken(Arc<Mutex<List>>);

#[derive(Default)]
struct List {
    order: VecDeque<usize>,
    is_listed: Vec<bool>,
    task: Option<Waker>,
}

struct StreamWaker {
    woken: Woken,
    index: usize,
}

impl Woken {
    /// A waker that lists `index` and wakes the task.
    pub(crate) fn waker(&self, index: usize) -> Waker {
        Arc::new(StreamWaker { woken: self.clone(), index }).into()
    }

    /// Lists `index` for a task that is already running.
    pub(crate) fn push(&self, index: usize) {
        self.lock().push(index);
    }

    /// The stream whose turn it is. If there is none, `task` is woken when there is.
    pub(crate) fn pop(&self, task: &Waker) -> Option<usize> {
        let mut list = self.lock();
        let index = list.order.pop_front();
        match index {
            Some(index) => list.is_listed[index] = false,
            None if list.task.as_ref().is_some_and(|known| known.will_wake(task)) => {}
            None => list.task = Some(task.clone()),
        }
        index
    }

    fn lock(&self) -> MutexGuard<'_, List> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl List {
    fn push(&mut self, index: usize) {
        if self.is_listed.len() <= index {
            self.is_listed.resize(index + 1, false);
        }
        if !std::mem::replace(&mut self.is_listed[index], true) {
            self.order.push_back(index);
        }
    }
}

impl Wake for StreamWaker {
    fn wake(self: Arc<Self>) {
        let mut list = self.woken.lock();
        list.push(self.index);
        let task = list.task.take();
        drop(list);
        if let Some(task) = task {
            task.wake();
        }
    }
}
