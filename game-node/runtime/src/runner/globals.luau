--!strict
-- What a service has in place of a server's `messaging`, `store` and `game`, and the members of `self`.

type AnyFunction = (...any) -> ...any
type Native = { publish: AnyFunction, send: AnyFunction, after: AnyFunction, cancelTimer: AnyFunction }

local native: Native, servers: any = ...

local function only(what: string, members: { [string]: any }): unknown
	local function lacks(_: any, name: any)
		error(`in a service, {what} has no member "{name}"`, 2)
	end
	return table.freeze(setmetatable(members, { __index = lacks }))
end

local function passOn(object: any, method: string): AnyFunction
	return function(_: any, ...: any): ...any
		return object[method](object, ...)
	end
end

local globals: { [string]: unknown } = {}

globals.messaging = only("messaging", {
	request = passOn(servers.messaging, "request"),
	publish = function(_: any, topic: string, message: any)
		native.publish(topic, message)
	end,
})

globals.store = function(name: string, options: unknown): unknown
	local whole = servers.store(name, options)
	return only("a store", {
		get = passOn(whole, "get"),
		list = passOn(whole, "list"),
		send = function(_: any, key: string, message: any)
			native.send(name, key, message)
		end,
	})
end

globals.game = only("game", {
	now = passOn(servers.game, "now"),
	log = passOn(servers.game, "log"),
	warn = passOn(servers.game, "warn"),
	version = servers.game.version,
	isServer = true,
	isClient = false,
	fleet = only("game.fleet", {
		servers = passOn(servers.game.fleet, "servers"),
		find = passOn(servers.game.fleet, "find"),
		reserve = passOn(servers.game.fleet, "reserve"),
	}),
})

local function cancelTimer(_: any, timer: string)
	native.cancelTimer(timer)
end

local function metatableFor(module: any): unknown
	local function after(_: any, seconds: number, method: string, ...: any): string
		if type(seconds) ~= "number" or type(method) ~= "string" then
			error("self:after takes a number of seconds and the name of a method", 2)
		elseif type(rawget(module, method)) ~= "function" then
			error(`the service has no method "{method}"`, 2)
		end
		return native.after(seconds, method, ...)
	end
	return { __index = setmetatable({ after = after, cancelTimer = cancelTimer }, { __index = module }) }
end

return globals, metatableFor
