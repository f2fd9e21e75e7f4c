//! Bounds the memory that one session's unsettled deliveries take.

use std::sync::Arc;

use crossdock_session::DeliveryId;

use super::client::Context;
use super::held::Unsettled;
use crate::engine::Core;
use crate::queue::Queue;

/// About what an unsettled delivery takes once its body has been shed.
const HELD_WEIGHT: usize = 512;

/// As many as fit the limit on memory, and no fewer than AMQP's largest prefetch.
pub(super) fn usual_max_unsettled(core: &Core) -> usize {
    (core.memory.limit() / HELD_WEIGHT).clamp(u16::MAX.into(), u32::MAX as usize)
}

/// A client that settles late or never would otherwise bring a whole backlog into memory. Sheds the bodies of the
/// latest deliveries if need be, and gives the session's new limit, of which `used` is taken.
#[inline]
pub(super) fn curb_hoarding(
    cx: &mut Context<'_, '_>,
    unsettled: &mut Unsettled,
    queue: &Arc<Queue>,
    latest: DeliveryId,
    weight_of_each: usize,
    used: usize,
) -> usize {
    let core = cx.work.core;
    let held = unsettled.weight().max(unsettled.len_with_pledged().saturating_mul(weight_of_each));
    if held <= core.memory.sizes().ahead / 4 || !core.can_page || core.memory.is_relieved() {
        return usual_max_unsettled(core);
    }
    queue.lighten(cx.work, unsettled.shed_from(latest, core, &cx.client.mailbox));
    let more = core.memory.largest_hoard().saturating_sub(unsettled.weight()).div_ceil(weight_of_each.max(1));
    (used + more).clamp(1, usual_max_unsettled(core))
}
