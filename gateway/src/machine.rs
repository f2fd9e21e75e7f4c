//! What the machine has to offer.

use std::fs;

/// Where the machine will not say how much it has.
const ASSUMED_MEMORY: u64 = 4 << 30;

/// The memory, in bytes, that this process can hope to use: the machine's, or its container's if that is less.
pub(crate) fn memory() -> u64 {
    let kibibytes = |info: String| info.strip_prefix("MemTotal:")?.split_whitespace().next()?.parse::<u64>().ok();
    let physical = fs::read_to_string("/proc/meminfo").ok().and_then(kibibytes).map(|size| size * 1024);
    let container_limits = ["/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"];
    let container = container_limits.iter().filter_map(|path| fs::read_to_string(path).ok()?.trim().parse().ok());
    container.chain(physical).min().unwrap_or(ASSUMED_MEMORY)
}
