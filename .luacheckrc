-- The scripts that run inside Redis.
std = "lua51"
read_globals = { "redis", "KEYS", "ARGV", "HISTORY", "ROSTER_LEASE", "PAGE_BYTES", "CLOCK_GRAIN", "SEPARATOR", "FEED_MS", "FEED_PAGE" }
