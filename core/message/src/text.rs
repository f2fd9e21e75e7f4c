//! Tells whether bytes that come in pieces are UTF-8 without NUL.

#[derive(Debug, Default)]
pub(crate) struct TextCheck {
    /// The start of a character that the end of a piece has cut.
    cut_character: Vec<u8>,
    has_failed: bool,
}

impl TextCheck {
    pub(crate) fn add(&mut self, piece: &[u8]) {
        self.has_failed = self.has_failed || piece.contains(&0) || !self.continues_with(piece);
    }

    pub(crate) fn has_passed(&self) -> bool {
        !self.has_failed && self.cut_character.is_empty()
    }

    fn continues_with(&mut self, mut piece: &[u8]) -> bool {
        while !self.cut_character.is_empty()
            && let Some(byte) = piece.split_off_first()
        {
            self.cut_character.push(*byte);
            match str::from_utf8(&self.cut_character) {
                Ok(_) => self.cut_character.clear(),
                Err(error) if error.error_len().is_some() => return false,
                Err(_) => {}
            }
        }
        match str::from_utf8(piece) {
            Ok(_) => {}
            Err(error) if error.error_len().is_some() => return false,
            Err(error) => self.cut_character.extend_from_slice(&piece[error.valid_up_to()..]),
        }
        true
    }
}
