//! The selector language, through its public interface alone.

mod errors;
mod fields;
mod fixture;
mod language;
mod limits;
mod reference;
