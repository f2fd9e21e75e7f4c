//! The engine's promises, shown through the session interface on a clock and a store that the tests own.

mod consumers;
mod dead_letters;
mod durability;
mod fixture;
mod limits;
mod routing;
mod topology;
mod transactions;
