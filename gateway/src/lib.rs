//! A fast, durable message broker for AMQP 0-9-1, STOMP and WebSocket clients.
