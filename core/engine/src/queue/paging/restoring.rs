//! Puts pages back at a start, from their summaries, so that their messages need not be read.

use roaring::RoaringTreemap;

use super::page::Page;
use crate::queue::Queue;
use crate::store::{MessageId, Object, ObjectId, PageSummary};

impl Queue {
    /// Takes the page's messages out of `unread`, and tells whether the summary still held. `held` are in doubt.
    pub(crate) fn restore_page(
        &self,
        id: ObjectId,
        summary: &PageSummary,
        unread: &mut Object,
        held: Option<&RoaringTreemap>,
    ) -> bool {
        let (mut state, messages) = (self.state.lock(), &summary.messages);
        let Some((first, last)) = messages.min().zip(messages.max()).filter(|_| messages.is_subset(&unread.messages))
        else {
            return false;
        };
        let progress = unread.progress.range(MessageId::of(first)..=MessageId::of(last));
        let progress = progress.filter(|(id, _)| messages.contains(id.get())).map(|(id, progress)| (*id, *progress));
        if summary.priorities != state.settings.priorities()
            || held.is_some_and(|held| !held.is_disjoint(messages))
            || progress.clone().any(|(_, progress)| progress.not_before > state.now)
        {
            return false;
        }
        let page = Page::restored(id, summary, progress, &state.settings);
        state.len += messages.len();
        state.backlog.count_restored(messages.len(), summary.tally.bytes);
        state.backlog.pages_mut(summary.lane).insert(page);
        unread.messages -= messages;
        true
    }

    /// Call before any message is restored.
    pub(crate) fn note_crash(&self, next_message: u64) {
        self.state.lock().paging.crashed_before = if self.is_schedule { 0 } else { next_message };
    }
}
