//! Cuts frames into records, and joins the records that span frames.
//!
//! A record within one frame is lent straight from the input. One that is cut reserves its announced size, so that all
//! that has been admitted can be finished, but takes memory only as it arrives.

use bytes::{Buf, BytesMut};
use crossdock_message::{BodyBuilder, Spool};
use crossdock_session::SessionId;
use foldhash::HashMap;

use crate::error::Result;
use crate::field::MAX_NUMBER_BYTES;
use crate::frame::{HEADER_BYTES, Head, Header};
use crate::record::Recent;

/// Limits on records that span frames, in bytes.
#[derive(Clone, Copy, Default)]
pub(crate) struct Bounds {
    pub(crate) fields: usize,
    pub(crate) body: usize,
    /// The most of one body that is held in memory.
    pub(crate) unspooled: usize,
    /// What all the connection's unfinished records together may hold there.
    pub(crate) unfinished: usize,
}

pub(crate) struct Record<'a> {
    pub(crate) session: SessionId,
    pub(crate) head: Head,
    pub(crate) fields: &'a [u8],
    pub(crate) body: Payload<'a>,
    pub(crate) recent: &'a mut Recent,
}

pub(crate) enum Payload<'a> {
    Lent(&'a [u8]),
    Joined(BodyBuilder),
    /// The record was out of [`Bounds`]. Of its fields, only enough for a request id have been kept.
    Dropped,
}

#[derive(Default)]
pub(crate) struct Reader {
    unfinished: HashMap<SessionId, Unfinished>,
    reserved: usize,
    recent: Recent,
}

struct Unfinished {
    head: Head,
    admitted: bool,
    reserved: usize,
    fields_missing: usize,
    body_missing: usize,
    fields: Vec<u8>,
    body: BodyBuilder,
}

impl Reader {
    /// Consumes the frame that `header` starts, all of which is in `input`.
    #[inline]
    pub(crate) fn read_frame(
        &mut self,
        Header { mut len, session }: Header,
        input: &mut BytesMut,
        bounds: Bounds,
        spool: Option<&dyn Spool>,
        mut handle: impl FnMut(Record<'_>) -> Result<()>,
    ) -> Result<()> {
        input.advance(HEADER_BYTES);
        if !self.unfinished.is_empty() {
            len -= self.resume(session, input, len, spool, &mut handle)?;
        }

        self.recent.forget();
        let (mut rest, mut cut) = (&input[..len], None);
        while !rest.is_empty() {
            let head = Head::decode(&mut rest)?;
            let Some(contents) = rest.split_off(..head.len()) else {
                cut = Some(head);
                break;
            };
            let (fields, body) = contents.split_at(head.fields_len);
            handle(Record { session, head, fields, body: Payload::Lent(body), recent: &mut self.recent })?;
        }
        let left = rest.len();
        input.advance(len - left);
        if let Some(head) = cut {
            self.begin(session, head, bounds);
            self.resume(session, input, left, spool, &mut handle)?;
        }
        Ok(())
    }

    fn begin(&mut self, session: SessionId, head: Head, bounds: Bounds) {
        let held = head.fields_len.saturating_add(head.body_len.min(bounds.unspooled));
        let admitted = head.fields_len <= bounds.fields
            && head.body_len <= bounds.body
            && self.reserved.saturating_add(held) <= bounds.unfinished;
        let reserved = if admitted { held } else { 0 };
        self.reserved += reserved;
        let (fields_missing, body_missing) = (head.fields_len, head.body_len);
        let (fields, body) = Default::default();
        self.unfinished
            .insert(session, Unfinished { head, admitted, reserved, fields_missing, body_missing, fields, body });
    }

    /// Gives up to `available` bytes to the session's unfinished record, if it has one, and tells how many it took.
    fn resume(
        &mut self,
        session: SessionId,
        input: &mut BytesMut,
        available: usize,
        spool: Option<&dyn Spool>,
        handle: &mut dyn FnMut(Record<'_>) -> Result<()>,
    ) -> Result<usize> {
        let Some(record) = self.unfinished.get_mut(&session) else { return Ok(0) };
        let taken = record.take_from(input, available);
        record.body.spool_if_large(spool);
        if (record.fields_missing, record.body_missing) == (0, 0)
            && let Some(Unfinished { head, admitted, reserved, fields, body, .. }) = self.unfinished.remove(&session)
        {
            self.reserved -= reserved;
            self.recent.forget();
            let body = if admitted { Payload::Joined(body) } else { Payload::Dropped };
            handle(Record { session, head, fields: &fields, body, recent: &mut self.recent })?;
        }
        Ok(taken)
    }
}

impl Unfinished {
    fn take_from(&mut self, input: &mut BytesMut, available: usize) -> usize {
        let of_fields = available.min(self.fields_missing);
        let of_body = (available - of_fields).min(self.body_missing);
        self.fields_missing -= of_fields;
        self.body_missing -= of_body;
        if self.admitted {
            self.fields.extend_from_slice(&input[..of_fields]);
            input.advance(of_fields);
            self.body.take_from(input, of_body);
        } else {
            self.fields.extend_from_slice(&input[..of_fields.min(MAX_NUMBER_BYTES - self.fields.len())]);
            input.advance(of_fields + of_body);
        }
        of_fields + of_body
    }
}
