//! STOMP 1.0 to 1.2 for Crossdock, without I/O.
