//! The message: original bytes and annotations behind one reference count.

use bytes::Bytes;
use triomphe::Arc;

use crate::body::Apart;
use crate::{Annotations, Body, BodyBuilder, BodyKind, Extent, Extras, Format, FormatTag, Properties};

/// Cloning shares everything, so a message costs the same in one queue as in a thousand.
#[derive(Clone, Debug)]
pub struct Message(Arc<Inner>);

#[derive(Clone, Debug)]
struct Inner {
    annotations: Annotations,
    format: &'static dyn Format,
    /// The encoded properties, and then the body if it is inline.
    bytes: Box<[u8]>,
    apart: Option<Box<Apart>>,
    properties_len: usize,
    body_len: usize,
    body_kind: BodyKind,
}

impl Message {
    /// Copies `body`, which suits one under [`SHARE_FROM`](crate::SHARE_FROM) bytes.
    #[inline(always)]
    pub fn new(annotations: Annotations, format: &'static dyn Format, properties: &[u8], body: &[u8]) -> Self {
        Self::from_parts(annotations, format, properties, body, None)
    }

    pub fn from_builder(
        annotations: Annotations,
        format: &'static dyn Format,
        properties: &[u8],
        body: BodyBuilder,
    ) -> Self {
        let (inline, apart) = body.finish();
        Self::from_parts(annotations, format, properties, &inline, apart)
    }

    /// The same message with another body, of the same kind.
    #[must_use]
    pub fn with_body(&self, body: BodyBuilder) -> Self {
        let (inline, apart) = body.finish();
        self.with_parts(&inline, apart)
    }

    /// The same message, with its body somewhere else.
    #[must_use]
    pub fn with_extent(&self, extent: Extent) -> Self {
        self.with_parts(&[], Some(Apart::Extent { extent, is_text: false }))
    }

    fn with_parts(&self, inline: &[u8], apart: Option<Apart>) -> Self {
        Self::from_parts(self.annotations().clone(), self.0.format, self.encoded_properties(), inline, apart)
            .with_body_kind(self.0.body_kind)
    }

    #[inline(always)]
    fn from_parts(
        annotations: Annotations,
        format: &'static dyn Format,
        properties: &[u8],
        inline: &[u8],
        apart: Option<Apart>,
    ) -> Self {
        let body_len = match &apart {
            None => inline.len(),
            Some(Apart::Chunks(chunks)) => chunks.iter().map(Bytes::len).sum(),
            Some(Apart::Extent { extent, .. }) => extent.len,
        };
        let mut bytes = Vec::with_capacity(properties.len() + inline.len());
        bytes.extend_from_slice(properties);
        bytes.extend_from_slice(inline);
        Self(Arc::new(Inner {
            annotations,
            format,
            bytes: bytes.into(),
            properties_len: properties.len(),
            body_len,
            body_kind: BodyKind::Bytes,
            apart: apart.map(Box::new),
        }))
    }

    #[must_use]
    pub fn with_body_kind(mut self, kind: BodyKind) -> Self {
        Arc::make_mut(&mut self.0).body_kind = kind;
        self
    }

    pub fn annotations(&self) -> &Annotations {
        &self.0.annotations
    }

    /// Other holders of the message keep the annotations that they had.
    #[inline]
    pub fn annotations_mut(&mut self) -> &mut Annotations {
        &mut Arc::make_mut(&mut self.0).annotations
    }

    pub fn format(&self) -> FormatTag {
        self.0.format.tag()
    }

    /// What [`Message::decode`] needs, to read this message back.
    pub fn decoder(&self) -> &'static dyn Format {
        self.0.format
    }

    /// The properties as the producer's codec gave them, for passing on in the same protocol.
    ///
    /// They need the [`Amendments`](crate::Amendments) of a message that [is amended](Annotations::is_amended).
    pub fn encoded_properties(&self) -> &[u8] {
        &self.0.bytes[..self.0.properties_len]
    }

    /// Decodes the properties, with the headers that the broker has added. This allocates: keep it off the hot path.
    pub fn properties(&self) -> Properties {
        let mut properties = self.0.format.decode(self.encoded_properties());
        if self.annotations().is_amended() {
            let amendments = self.annotations().amendments();
            amendments.removed.iter().for_each(|name| properties.headers.remove(name));
            amendments.added.into_iter().for_each(|(name, value)| properties.headers.set(name, value));
        }
        properties
    }

    #[inline]
    pub fn body(&self) -> Body<'_> {
        let Inner { bytes, apart, properties_len, body_len, body_kind, .. } = &*self.0;
        Body { inline: &bytes[*properties_len..], apart: apart.as_deref(), len: *body_len, kind: *body_kind }
    }

    /// Roughly the memory that holding this message takes, in bytes.
    #[inline]
    pub fn weight(&self) -> usize {
        self.size() - self.body().extent().map_or(0, |extent| extent.len)
    }

    /// Its weight, if its body were in memory.
    #[inline]
    pub fn size(&self) -> usize {
        let extras = self.0.annotations.extras.as_deref().map_or(0, Extras::weight);
        size_of::<Inner>() + extras + self.0.properties_len + self.0.body_len
    }
}
