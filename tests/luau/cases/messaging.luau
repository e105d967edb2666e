--- handlers run at once, in order, with the value itself
--: shared/board.luau
local message, heard = { callback = print }, {}
for _, name in { "first", "second" } do
	messaging:subscribe("topic", function(got, from)
		assert(got == message)
		table.insert(heard, `{name} {from}`)
	end)
end
messaging:publish("topic", message)
messaging:publish("nobody listens", message)
return heard
--: server
same(require("@shared/board"), { "first server-1", "second server-1" })
--: client
same(require("@shared/board"), { "first nil", "second nil" })

--- subscribing twice subscribes twice, and each unsubscribe drops one
--: server
local count = 0
local function handler()
	count += 1
end
local first, second = messaging:subscribe("t", handler), messaging:subscribe("t", handler)
messaging:publish("t")
first:unsubscribe()
first:unsubscribe()
messaging:publish("t")
second:unsubscribe()
messaging:publish("t")
same(count, 3)

--- a topic is 1 to 1,024 characters, none of them special
--: server
local heard = {}
for _, topic in { string.rep("é", 1024), "*", "a*", "a b\n\0{x}" } do
	messaging:subscribe(topic, function(message)
		table.insert(heard, message)
	end)
	messaging:publish(topic, #topic)
end
messaging:publish("ab", 0)
same(heard, { 2048, 1, 2, 8 })
for _, verb in { "publish", "publishLocal", "subscribe" } do
	fails("cannot be empty", messaging[verb], messaging, "", print)
	fails("1024 characters", messaging[verb], messaging, string.rep("é", 1025), print)
	fails("expected a string", messaging[verb], messaging, nil, print)
end

--- a subscription made during a publish misses it, and one ended during it hears no more
--@ error boom
--: server
local heard, later = {}, nil
messaging:subscribe("t", function()
	later:unsubscribe()
	messaging:subscribe("t", function(n)
		table.insert(heard, `new {n}`)
	end)
	error("boom")
end)
later = messaging:subscribe("t", function(n)
	table.insert(heard, `ended {n}`)
end)
messaging:publish("t", 1)
messaging:publish("t", 2)
same(heard, { "new 2" })

--- publishes nest 64 deep
--@ error nested too deep
--: server
local deepest = 0
messaging:subscribe("t", function(depth)
	deepest = depth
	messaging:publish("t", depth + 1)
end)
messaging:publish("t", 1)
same(deepest, 64)

--- in a fleet, what cannot be stored is an error before any handler runs
--@ fleet
--: server
local function nested(levels)
	return if levels == 0 then true else { nested(levels - 1) }
end
local heard, cyclic = {}, {}
cyclic.me = cyclic
messaging:subscribe("t", function(message)
	table.insert(heard, message)
end)
for expected, message in
	{
		["message.at[1]: a thread is not allowed"] = { at = { coroutine.running() } },
		["message: a function"] = print,
		["message[1]: an Instance"] = { world },
		["message[a key]: a function"] = { [print] = 1 },
		["message.me: the table contains itself"] = cyclic,
		["the limit is 32 levels"] = nested(33),
		["the limit is 256 KB"] = string.rep("x", 256 * 1024 - 1),
	}
do
	fails(expected, messaging.publish, messaging, "t", message)
end
same(heard, {})
local deep = nested(32)
messaging:publish("t", deep)
messaging:publish("t", string.rep("x", 256 * 1024 - 2))
messaging:publishLocal("t", print)
assert(heard[1] == deep and heard[3] == print)
--: client
messaging:publish("t", print)
