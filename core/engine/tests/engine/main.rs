//! The engine's promises, shown through the session interface on a clock and a store that the tests own.

mod access;
mod admin;
mod consumers;
mod dead_letters;
mod duplicates;
mod durability;
mod fixture;
mod hooks;
mod limits;
mod multiplexing;
mod policies;
mod redelivery;
mod resending;
mod routing;
mod rules;
mod scheduling;
mod selecting;
mod subscriptions;
mod topology;
mod transactions;
mod xa;
