//! AMQP 0-9-1 for Crossdock, without I/O.
