//! How a message's headers differ from those that its producer sent. The original bytes are never rewritten.

use crate::directive::X_DELAY;
use crate::{Annotations, Directive, Table};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Amendments {
    /// These replace any of the same names.
    pub added: Table,
    pub removed: Vec<&'static str>,
    /// The message no longer expires as its properties say.
    pub expiry_cleared: bool,
}

impl Amendments {
    pub fn replaces(&self, name: &[u8]) -> bool {
        let ours = self.added.iter().map(|(name, _)| name.as_str()).chain(self.removed.iter().copied());
        ours.map(str::as_bytes).any(|ours| ours == name)
    }
}

impl Annotations {
    /// If not, the original properties can be passed on as they are.
    #[inline]
    pub fn is_amended(&self) -> bool {
        self.extras.as_ref().is_some_and(|extras| {
            extras.history.is_some() || extras.served_delay.is_some() || !extras.added_headers.is_empty()
        })
    }

    pub fn amendments(&self) -> Amendments {
        let (extras, mut amendments) = (self.extras(), Amendments::default());
        if let Some(history) = &extras.history {
            amendments.added = history.to_headers();
            amendments.removed.extend(extras.copy_keys.is_empty().then_some("CC"));
            amendments.expiry_cleared = true;
        }
        // Or a consumer that passes the message on would have it scheduled again.
        if let Some(millis) = extras.served_delay {
            amendments.removed.extend(Directive::scheduling_headers());
            if millis > 0 {
                amendments.added.push(X_DELAY, -millis);
            }
        }
        for (name, value) in extras.added_headers.iter() {
            if !amendments.replaces(name.as_bytes()) {
                amendments.added.push(name.clone(), value.clone());
            }
        }
        amendments
    }
}
