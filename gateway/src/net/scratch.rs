//! Buffers that belong to a thread, and that a connection borrows while it runs.
//!
//! So an idle connection holds none, and a busy one works in memory that is already in the cache.

use std::cell::RefCell;
use std::mem::{swap, take};

use bytes::BytesMut;
use crossdock_session::{Event, Output, Request};

/// Unread input up to this size is copied out, so that the buffer can go back.
const MAX_COPIED: usize = 16 * 1024;
/// A buffer that one large batch has stretched past this is not kept.
const MAX_KEPT: usize = 1024 * 1024;

#[derive(Default)]
struct Scratch {
    input: BytesMut,
    output: BytesMut,
    requests: Vec<Request>,
    events: Vec<Event>,
}

thread_local! {
    static SCRATCH: RefCell<Scratch> = RefCell::default();
}

/// One connection's buffers.
#[derive(Default)]
pub(super) struct Buffers {
    pub(super) input: BytesMut,
    pub(super) out: Output,
    pub(super) events: Vec<Event>,
}

impl Buffers {
    pub(super) fn borrow(&mut self) {
        SCRATCH.with_borrow_mut(|scratch| {
            if self.input.len() <= MAX_COPIED {
                scratch.input.extend_from_slice(&self.input);
                self.input = take(&mut scratch.input);
            }
            if self.out.wire.is_empty() {
                swap(self.out.wire.buffer(), &mut scratch.output);
            }
            if self.out.requests.is_empty() {
                swap(&mut self.out.requests, &mut scratch.requests);
            }
            swap(&mut self.events, &mut scratch.events);
        });
    }

    pub(super) fn give_back(&mut self) {
        SCRATCH.with_borrow_mut(|scratch| {
            if self.input.len() <= MAX_COPIED {
                let unread = BytesMut::from(&self.input[..]);
                keep_bytes(&mut scratch.input, std::mem::replace(&mut self.input, unread));
            }
            if self.out.wire.is_empty() {
                keep_bytes(&mut scratch.output, take(self.out.wire.buffer()));
            }
            keep_items(&mut scratch.requests, &mut self.out.requests);
            keep_items(&mut scratch.events, &mut self.events);
        });
    }
}

fn keep_bytes(kept: &mut BytesMut, mut buffer: BytesMut) {
    buffer.clear();
    // Reclaiming undoes any advance, so that the capacity is the whole allocation's.
    let _ = buffer.try_reclaim(buffer.capacity() + 1);
    if (kept.capacity()..=MAX_KEPT).contains(&buffer.capacity()) {
        *kept = buffer;
    }
}

fn keep_items<T>(kept: &mut Vec<T>, items: &mut Vec<T>) {
    if items.is_empty() {
        *kept = Some(take(items)).filter(|items| items.capacity() * size_of::<T>() <= MAX_KEPT).unwrap_or_default();
    }
}
