-- One call from a lane; `lane/protocol.rs` says what each means. Times are in microseconds.
--
-- KEYS: the epoch, the roster's four sorted sets, each origin's last call, a key that never exists,
-- and then the operation's own. A topic's channel has the name of its stream. The key that never exists
-- makes a cluster refuse the call for as long as the slot is migrating.
-- ARGV: PUBLISH or SPUBLISH, the operation, the caller's four fields, and then the operation's own.
-- HISTORY, ROSTER_LEASE, PAGE_BYTES, CLOCK_GRAIN and SEPARATOR are defined in front of this text.
--
-- Some Redis services forbid TIME and INFO in a script. A full Redis refuses only a script's first
-- write, and never DEL or PEXPIRE.

local epochKey, joinedKey, aliveKey, goneKey, missingKey, callsKey = unpack(KEYS, 1, 6)
local publish, operation, origin, callersEpoch, number, confirmed = unpack(ARGV, 1, 6)
local OWN = 7 -- So many keys, and one argument fewer, come before the operation's own.
local keepMs = HISTORY / 1000

local function generation(name)
	return tonumber(string.match(name, "^(%d+)%-"))
end

-- Whether this Redis has all that the caller has seen.
local function isWhole(stored)
	if stored == callersEpoch then
		return tonumber(redis.call("ZSCORE", callsKey, origin) or 0) >= tonumber(confirmed)
	end
	-- An epoch with no number is of a process that tells a loss by other means. It would answer a new
	-- epoch with another of its own, without end.
	return (generation(stored) or math.huge) > (generation(callersEpoch) or 0)
end

local epoch = redis.call("GET", epochKey)
-- It is empty if a call has failed as it began an epoch.
if not epoch or epoch == "" or not isWhole(epoch) then
	redis.call("DEL", joinedKey, aliveKey, goneKey, missingKey, callsKey)
	redis.call("SET", epochKey, "", "PX", keepMs)
	epoch = nil
end
local now = 1000 * (redis.call("PEXPIRETIME", epochKey) - redis.call("PTTL", epochKey))
if not epoch then
	epoch = string.format("%.0f-%s:%.0f", (generation(callersEpoch) or 0) + 1, origin, now)
	redis.call("SET", epochKey, epoch, "PX", keepMs)
end

local stamp = string.format("%.0f", now + CLOCK_GRAIN) .. SEPARATOR
local oldest = math.floor((now - HISTORY) / 1000)

local operations = {}

function operations.probe()
	local standing, since = ARGV[OWN], ARGV[OWN + 1]
	redis.call("PEXPIRE", epochKey, keepMs)
	for _, member in ipairs(redis.call("ZRANGEBYSCORE", goneKey, "-inf", now - HISTORY)) do
		redis.call("ZREM", goneKey, member)
		redis.call("ZREM", joinedKey, member)
		redis.call("ZREM", callsKey, member)
	end
	for _, member in ipairs(redis.call("ZRANGEBYSCORE", aliveKey, "-inf", now - ROSTER_LEASE)) do
		redis.call("ZREM", aliveKey, member)
		redis.call("ZADD", goneKey, now, member)
		redis.call("ZADD", missingKey, now, member)
	end
	redis.call("ZREMRANGEBYSCORE", missingKey, "-inf", now - HISTORY)
	for index = OWN + 2, #ARGV do
		if not redis.call("ZSCORE", joinedKey, ARGV[index]) then
			redis.call("ZADD", missingKey, "NX", now, ARGV[index])
		end
	end
	if standing ~= "restoring" and redis.call("ZADD", aliveKey, now, origin) == 1 then
		redis.call("ZADD", joinedKey, now, origin)
		redis.call("ZREM", goneKey, origin)
		redis.call("ZREM", missingKey, origin)
	end
	if standing == "leaving" then
		redis.call("ZREM", aliveKey, origin)
		redis.call("ZADD", goneKey, now, origin)
	end
	for _, key in ipairs({ joinedKey, aliveKey, goneKey, missingKey }) do
		redis.call("PEXPIRE", key, keepMs)
	end

	local origins, times = {}, {}
	local joined = redis.call("ZRANGEBYSCORE", joinedKey, since, "+inf", "WITHSCORES")
	for index = 1, #joined, 2 do
		table.insert(origins, joined[index])
		table.insert(times, tonumber(joined[index + 1]))
	end
	local gone = redis.call("ZRANGEBYSCORE", goneKey, since, "+inf")
	return "probed", { origins, times, gone, redis.call("ZRANGEBYSCORE", missingKey, since, "+inf") }
end

function operations.append()
	local positions = {}
	for index = 1, #KEYS - OWN do
		local stream, entry = KEYS[OWN + index], stamp .. ARGV[OWN - 1 + index]
		-- This is the call's first write, so it is stored whole or not at all.
		local position = redis.pcall("XADD", stream, "MINID", "~", oldest, "*", "r", entry)
		if type(position) == "table" then
			if not string.find(position.err, "OOM") then
				error(position)
			end
			redis.call("XTRIM", stream, "MINID", oldest)
			return "full", {}
		end
		redis.call("PEXPIRE", stream, keepMs)
		redis.call(publish, stream, entry)
		positions[index] = position
	end
	return "appended", positions
end

function operations.forget()
	redis.call("PEXPIRE", epochKey, keepMs)
	for index = OWN + 1, #KEYS, 2 do
		local stream, tombstones, tombstone = KEYS[index], KEYS[index + 1], stamp .. ARGV[index]
		for position in string.gmatch(ARGV[index - 1], "%S+") do
			redis.call("XDEL", stream, position)
		end
		if redis.call("HSET", tombstones, origin, tombstone) == 1 then
			local all = redis.call("HGETALL", tombstones)
			for field = 1, #all, 2 do
				if tonumber(string.match(all[field + 1], "^%d+")) < now - HISTORY then
					redis.call("HDEL", tombstones, all[field])
				end
			end
		end
		redis.call("PEXPIRE", tombstones, keepMs)
		redis.call(publish, stream, tombstone)
	end
	return "forgot", {}
end

function operations.read()
	local pages, bytes = {}, 0
	for index = OWN + 1, #KEYS, 2 do
		local ms, tieBreaker = ARGV[index - 1], ARGV[index]
		local after = tonumber(ms) < oldest and string.format("%.0f-0", oldest) or ms .. "-" .. tieBreaker
		local positions, entries = {}, {}
		repeat
			local found = redis.call("XRANGE", KEYS[index], "(" .. after, "+", "COUNT", 8)
			for _, entry in ipairs(found) do
				after, bytes = entry[1], bytes + #entry[2][2]
				table.insert(positions, after)
				table.insert(entries, entry[2][2])
			end
		until #found < 8 or bytes >= PAGE_BYTES
		local complete = bytes < PAGE_BYTES
		table.insert(pages, { complete and 1 or 0, redis.call("HVALS", KEYS[index + 1]), positions, entries })
		if not complete then
			break
		end
	end
	return "read", pages
end

local kind, body = "stale", {}
if callersEpoch == epoch then
	kind, body = operations[operation]()
end
if kind ~= "stale" and kind ~= "full" then
	redis.call("PEXPIRE", callsKey, keepMs)
	if redis.call("ZADD", callsKey, "GT", number, origin) == 1 then
		redis.call("PEXPIRE", callsKey, keepMs)
	end
end
return { now, epoch, tonumber(string.match(epoch, "%d+$")), kind, body }
