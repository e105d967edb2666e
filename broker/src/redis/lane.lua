-- One call from a lane; `lane/protocol.rs` says what each means. Times are in microseconds.
--
-- KEYS: the epoch, the roster's four sorted sets, and then the operation's own. A topic's channel
-- has the name of its stream.
-- ARGV: the caller's epoch, PUBLISH or SPUBLISH, the operation, and then the operation's own.
-- HISTORY, ROSTER_LEASE, PAGE_BYTES and SEPARATOR are defined in front of this text.

local epochKey, joinedKey, aliveKey, goneKey, missingKey = KEYS[1], KEYS[2], KEYS[3], KEYS[4], KEYS[5]
local publish = ARGV[2]

local time = redis.call("TIME")
local now = time[1] * 1000000 + time[2]
local stamp = string.format("%.0f", now) .. SEPARATOR
local oldest = math.floor((now - HISTORY) / 1000)
local keepMs = HISTORY / 1000

-- A restart or a failover changes the replication id, and a flush removes the key.
local replication = string.match(redis.call("INFO", "replication"), "master_replid:(%x+)")
local epoch = redis.call("GET", epochKey)
if not epoch or string.match(epoch, "^%x+") ~= replication then
	-- A full Redis lets a script write once it has deleted something.
	redis.call("DEL", joinedKey, aliveKey, goneKey, missingKey)
	epoch = string.format("%s:%.0f", replication, now)
	redis.call("SET", epochKey, epoch, "PX", keepMs)
end

local operations = {}

function operations.probe()
	local origin, standing, since = ARGV[4], ARGV[5], ARGV[6]
	-- This write comes first: a full Redis allows it, and a demoted primary does not.
	redis.call("PEXPIRE", epochKey, keepMs)
	for _, member in ipairs(redis.call("ZRANGEBYSCORE", goneKey, "-inf", now - HISTORY)) do
		redis.call("ZREM", goneKey, member)
		redis.call("ZREM", joinedKey, member)
	end
	for _, member in ipairs(redis.call("ZRANGEBYSCORE", aliveKey, "-inf", now - ROSTER_LEASE)) do
		redis.call("ZREM", aliveKey, member)
		redis.call("ZADD", goneKey, now, member)
		redis.call("ZADD", missingKey, now, member)
	end
	redis.call("ZREMRANGEBYSCORE", missingKey, "-inf", now - HISTORY)
	for index = 7, #ARGV do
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
	for index = 1, #KEYS - 5 do
		local stream, entry = KEYS[5 + index], stamp .. ARGV[3 + index]
		-- Only a script's first write is refused for memory, so a call is stored whole or not at all.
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
	local origin = ARGV[4]
	redis.call("PEXPIRE", epochKey, keepMs)
	for index = 6, #KEYS, 2 do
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
	for index = 6, #KEYS, 2 do
		local ms, tieBreaker = ARGV[index - 2], ARGV[index - 1]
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
if ARGV[1] == epoch then
	kind, body = operations[ARGV[3]]()
end
return { now, epoch, tonumber(string.match(epoch, "%d+$")), kind, body }
