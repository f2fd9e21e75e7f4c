//! Crossdock's journal and memory stores.
