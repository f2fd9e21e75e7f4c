// What the broker answers, as far as the console reads it. /v1/openapi.json has the whole. No browser loads this file.

/** @typedef {{ name: string, may_administer: boolean, may_monitor: boolean, vhosts: string[] }} Identity */

/**
 * @typedef {object} Broker
 * @property {string} version
 * @property {number} uptime_ms
 * @property {number} memory
 * @property {number} memory_limit
 * @property {{resource: "memory" | "disk" | "store"}[]} alarms
 * @property {{ protocol: string, address: string }[]} listeners
 * @property {Record<string, number>} connections
 */

/** @typedef {Record<"published" | "delivered" | "acknowledged" | "redelivered" | "dead_lettered", number>} Flow */
/** @typedef {Flow & { depth: number }} Rates */
/** @typedef {Flow & { expired: number, duplicates: number }} Totals */
/** @typedef {{ time: number, ready: number, unacknowledged: number, rates: Rates }} Sample */
/** @typedef {{ queues: number, ready: number, unacknowledged: number, consumers: number, rates: Rates }} Host */

/**
 * @typedef {object} Queue
 * @property {string} name
 * @property {boolean} durable
 * @property {boolean} exclusive
 * @property {boolean} auto_delete
 * @property {Record<string, unknown>} arguments
 * @property {string | null} policy
 * @property {boolean} paused
 * @property {number} ready
 * @property {number} ready_bytes
 * @property {number} delayed
 * @property {number} unacknowledged
 * @property {number} consumers
 * @property {number | null} oldest_age_ms
 * @property {Totals} totals
 * @property {Rates} rates
 */

/** @typedef {{ total: number, items: Queue[] }} Queues */
/** @typedef {{ tag: string, connection: string, protocol: string, user: string, prefetch: number | null }} Consumer */
/** @typedef {{ queue: string, reason: string, count: number, time: number }} Death */

/**
 * @typedef {object} Message
 * @property {string} id
 * @property {string} body
 * @property {"text" | "base64"} encoding
 * @property {number} size
 * @property {boolean} truncated
 * @property {string | null} content_type
 * @property {string | null} content_encoding
 * @property {string | null} type
 * @property {string | null} user_id
 * @property {string | null} app_id
 * @property {unknown} message_id
 * @property {unknown} correlation_id
 * @property {string | null} reply_to
 * @property {string} exchange
 * @property {string} routing_key
 * @property {number | null} priority
 * @property {boolean} persistent
 * @property {number} timestamp
 * @property {number | null} expires_at
 * @property {number | null} not_before
 * @property {number} attempts
 * @property {boolean} redelivered
 * @property {Record<string, unknown>} headers
 * @property {Death[]} deaths The latest first.
 */

/** @typedef {{ done: number, skipped: number, cause: string | null }} Acted */
/** @typedef {{ name: string, type: string, published: number, unroutable: number, rates: Rates }} Exchange */
/** @typedef {{ xid: string, global: string, branch: string, sends: number, settlements: number }} Branch */

/**
 * @typedef {object} Subscription
 * @property {string} name
 * @property {string | null} client_id
 * @property {string | null} topic
 * @property {string | null} selector
 * @property {string} queue
 * @property {number} ready
 * @property {number} consumers
 */

/**
 * @typedef {object} Connection
 * @property {number} id
 * @property {string} name
 * @property {string} protocol
 * @property {string | null} peer
 * @property {string} user
 * @property {string} vhost
 * @property {string | null} client_id
 * @property {string | null} client_name
 * @property {boolean} encrypted
 * @property {boolean} blocked
 * @property {number} connected_at
 * @property {number} channels
 * @property {number} consumers
 * @property {number} sent
 * @property {number} delivered
 */

/**
 * @typedef {object} Bridge
 * @property {string} name
 * @property {"connecting" | "running" | "paused" | "failed" | "stopped"} state
 * @property {string} source
 * @property {string} source_broker
 * @property {string} target
 * @property {string} target_broker
 * @property {string} quality
 * @property {number} forwarded
 * @property {number} refused
 * @property {number} dead_lettered
 * @property {number} possibly_lost
 * @property {number} held
 * @property {number} outages
 * @property {string | null} last_error
 */

/**
 * @typedef {object} Member
 * @property {string} name
 * @property {string} address
 * @property {"leader" | "follower" | "joining"} role
 * @property {boolean | null} reachable
 * @property {number | null} lag How many entries of the log it lacks, in the engine where that is most.
 * @property {number[]} [leads] The engines that it leads, if there are several.
 * @property {(number | null)[]} [lags] By engine, if there are several.
 */

/**
 * @typedef {object} Engine
 * @property {number} number
 * @property {string | null} leader
 * @property {number} term
 */

/**
 * @typedef {object} Cluster
 * @property {string | null} node Null for a broker that is in no cluster.
 * @property {string | null} leader
 * @property {number} term
 * @property {Member[]} members
 * @property {Engine[]} [engines] Only if there are several.
 */

export {};
