-- One call on the directory; `directory.rs` at the crate's root says what each means.
--
-- ARGV: the operation, a time to live in milliseconds, and then the operation's own.
-- A claim is stored as its `since`, a space and its holder. In ARGV it is those two, for each key.
-- FEED_MS and FEED_PAGE are defined in front of this text.

local operation, ttl = ARGV[1], tonumber(ARGV[2])

-- Tells the time from a key that expires, since some Redis services forbid TIME in a script.
local function timeBy(key)
	return redis.call("PEXPIRETIME", key) - redis.call("PTTL", key)
end

local function held(key)
	local since, holder = string.match(redis.call("GET", key) or "", "^(%d+) (.*)$")
	return tonumber(since), holder
end

local function hold(key, since, holder)
	-- A full Redis lets a script write once it has deleted something.
	redis.call("DEL", key)
	redis.call("SET", key, string.format("%.0f %s", since, holder), "PX", ttl)
end

-- `clock` is any key that expires.
local function announce(feed, clock, field, value)
	redis.call("XADD", feed, "MINID", string.format("%.0f", timeBy(clock) - FEED_MS), "*", field, value)
	redis.call("PEXPIRE", feed, FEED_MS)
end

local operations = {}

-- KEYS: the notes' values, and when each expires.
function operations.put_note()
	redis.call("HDEL", KEYS[1], ARGV[3])
	redis.call("HSET", KEYS[1], ARGV[3], ARGV[4])
	redis.call("ZADD", KEYS[2], 0, ARGV[3])
	for _, key in ipairs(KEYS) do
		if redis.call("PTTL", key) < ttl then
			redis.call("PEXPIRE", key, ttl)
		end
	end
	local now = timeBy(KEYS[2])
	redis.call("ZADD", KEYS[2], now + ttl, ARGV[3])
	for _, expired in ipairs(redis.call("ZRANGEBYSCORE", KEYS[2], "-inf", now)) do
		redis.call("HDEL", KEYS[1], expired)
		redis.call("ZREM", KEYS[2], expired)
	end
end

-- ARGV: the ids to leave out.
function operations.notes()
	local notes, isUnwanted, now = {}, {}, timeBy(KEYS[2])
	for index = 3, #ARGV do
		isUnwanted[ARGV[index]] = true
	end
	local expiries = redis.call("ZRANGE", KEYS[2], 0, -1, "WITHSCORES")
	for index = 1, #expiries, 2 do
		local id, timeLeft = expiries[index], expiries[index + 1] - now
		local value = not isUnwanted[id] and redis.call("HGET", KEYS[1], id)
		if value and timeLeft > 0 then
			table.insert(notes, { id, value, timeLeft })
		end
	end
	return notes
end

-- KEYS: the feed, and the claim's.
function operations.take()
	local oldSince, oldHolder = held(KEYS[2])
	local since = math.max(tonumber(ARGV[3]), (oldSince or 0) + 1)
	hold(KEYS[2], since, ARGV[4])
	if oldHolder and oldHolder ~= ARGV[4] then
		announce(KEYS[1], KEYS[2], "loser", oldHolder)
	end
	return { since, oldHolder or false }
end

-- KEYS: the writer's last number, the feed, and those of the claims and then of the releases.
-- ARGV: the number, the entry, how many claims there are, and the claims and releases.
function operations.write()
	local wasWhole = (redis.call("GET", KEYS[1]) or 0) + 1 == tonumber(ARGV[3])
	redis.call("DEL", KEYS[1])
	redis.call("SET", KEYS[1], ARGV[3], "PX", FEED_MS)
	if ARGV[4] ~= "" then
		announce(KEYS[2], KEYS[1], "written", ARGV[4])
	end
	local lastClaim = 2 + ARGV[5]
	for index = 3, #KEYS do
		local key, since, holder = KEYS[index], tonumber(ARGV[2 * index]), ARGV[2 * index + 1]
		local otherSince, other = held(key)
		if index > lastClaim then
			if other == holder then
				redis.call("DEL", key)
			end
		elseif not other or other == holder then
			hold(key, since, holder)
		elseif otherSince >= since then
			announce(KEYS[2], KEYS[1], "loser", holder)
		else
			announce(KEYS[2], KEYS[1], "loser", other)
			hold(key, since, holder)
		end
	end
	return wasWhole and 1 or 0
end

-- KEYS: the feed. ARGV: a position. A Redis that lacks it may have another's clock, so it is read from the start.
function operations.read()
	local after, now, entries = ARGV[3], timeBy(KEYS[1]), {}
	local isKnown = after ~= "" and #redis.call("XRANGE", KEYS[1], after, after) == 1
	for index, entry in ipairs(redis.call("XRANGE", KEYS[1], isKnown and "(" .. after or "-", "+", "COUNT", FEED_PAGE)) do
		entries[index] = { entry[1], math.max(0, now - string.match(entry[1], "^%d+")), unpack(entry[2]) }
	end
	return entries
end

function operations.holder()
	return (select(2, held(KEYS[1])))
end

return operations[operation]()
