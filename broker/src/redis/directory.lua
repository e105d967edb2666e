-- One call on the directory; `directory.rs` at the crate's root says what each means.
--
-- ARGV: the operation, a time to live in milliseconds, and then the operation's own.
-- A claim is stored as its `since`, a space and its holder. In ARGV it is those two, for each key.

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

local operations = {}

-- KEYS: the leases' values, and when each expires.
function operations.put_lease()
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
function operations.leases()
	local leases, isUnwanted, now = {}, {}, timeBy(KEYS[2])
	for index = 3, #ARGV do
		isUnwanted[ARGV[index]] = true
	end
	local expiries = redis.call("ZRANGE", KEYS[2], 0, -1, "WITHSCORES")
	for index = 1, #expiries, 2 do
		local id, timeLeft = expiries[index], expiries[index + 1] - now
		local value = not isUnwanted[id] and redis.call("HGET", KEYS[1], id)
		if value and timeLeft > 0 then
			table.insert(leases, { id, value, timeLeft })
		end
	end
	return leases
end

function operations.take()
	local oldSince, oldHolder = held(KEYS[1])
	local since = math.max(tonumber(ARGV[3]), (oldSince or 0) + 1)
	hold(KEYS[1], since, ARGV[4])
	return { since, oldHolder or false }
end

function operations.renew()
	local lost = {}
	for index, key in ipairs(KEYS) do
		local since, holder = tonumber(ARGV[2 * index + 1]), ARGV[2 * index + 2]
		local otherSince, other = held(key)
		if other and other ~= holder and otherSince >= since then
			table.insert(lost, index - 1)
		else
			hold(key, since, holder)
		end
	end
	return lost
end

function operations.release()
	for index, key in ipairs(KEYS) do
		if select(2, held(key)) == ARGV[2 * index + 2] then
			redis.call("DEL", key)
		end
	end
end

function operations.holder()
	return (select(2, held(KEYS[1])))
end

return operations[operation]()
