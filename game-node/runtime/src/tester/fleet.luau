--!strict
-- `fleet`, through which a test drives its simulated fleet. Each method sends one command, and waits.

type Command = { [string]: any }
type AnyFunction = (...any) -> ...any

local ask: (Command) -> any, excerpt: (AnyFunction, number) -> (string, string), spawn: (() -> ()) -> () = ...

local function expect(kind: string, what: string, value: any): any
	if type(value) ~= kind then
		error(`{what} must be a {kind}, not {typeof(value)}. Is the method called with a colon?`, 3)
	elseif kind == "number" and not (value >= 0 and value < math.huge) then
		error(`{what} must be finite, and at least 0`, 3)
	end
	return value
end

local function checkOptions(options: any, known: { string }): Command
	for name in options or {} do
		if not table.find(known, name) then
			error(`there is no option "{name}"; there are {table.concat(known, ", ")}`, 3)
		end
	end
	return options or {}
end

local function run(command: Command, action: AnyFunction, ...: any): ...any
	command.path, command.source = excerpt(expect("function", "what is run", action), math.max(debug.info(1, "l"), 0))
	command.arguments = table.pack(...)
	local results = ask(command)
	return table.unpack(results, 1, results.n)
end

local servers: { [string]: any } = {}

local function serverOf(found: { id: string, place: string }?): any
	if not found then
		return nil
	end
	local id = found.id
	servers[id] = servers[id]
		or table.freeze({
			id = id,
			place = found.place,
			run = function(_: any, action: AnyFunction, ...: any): ...any
				return run({ verb = "runOnServer", server = id }, action, ...)
			end,
			isOpen = function(): boolean
				return ask({ verb = "isOpen", server = id })
			end,
			drain = function()
				ask({ verb = "drain", server = id })
			end,
			crash = function()
				ask({ verb = "crash", server = id })
			end,
			pause = function(_: any, seconds: number)
				ask({ verb = "pause", server = id, seconds = expect("number", "the time", seconds) })
			end,
		})
	return servers[id]
end

local fleet = {}

function fleet.start(_: any, place: nil): any
	if place ~= nil then
		error("start takes no place: use reserve for a private server, or join with a place", 2)
	end
	return serverOf(ask({ verb = "start" }))
end

function fleet.reserve(_: any, place: string, options: any): any
	local given = checkOptions(options, { "data", "players" })
	return serverOf(ask({ verb = "reserve", place = expect("string", "the place", place), data = given.data, players = given.players }))
end

function fleet.join(_: any, id: string, options: any): any
	expect("string", "the player's id", id)
	local given = checkOptions(options, { "name", "claims", "data", "place", "server" })
	local server = if type(given.server) == "table" then (given.server :: any).id else given.server
	local player = ask({ verb = "join", id = id, name = given.name, claims = given.claims, data = given.data, place = given.place, server = server })
	return table.freeze({
		id = id,
		run = function(_: any, action: AnyFunction, ...: any): ...any
			return run({ verb = "runOnClient", player = player }, action, ...)
		end,
		server = function(): any
			return serverOf(ask({ verb = "serverOf", player = player }))
		end,
		goodbye = function(): string?
			return ask({ verb = "goodbye", player = player })
		end,
		leave = function()
			ask({ verb = "leave", player = player })
		end,
		crash = function()
			ask({ verb = "crashClient", player = player })
		end,
	})
end

function fleet.servers(): { any }
	local list = ask({ verb = "servers" })
	for index, found in list do
		list[index] = serverOf(found)
	end
	return list
end

function fleet.read(_: any, store: string, key: string): any
	return ask({ verb = "read", store = store, key = key })
end

function fleet.write(_: any, store: string, key: string, value: any)
	ask({ verb = "write", store = store, key = key, value = value })
end

function fleet.readMail(_: any, store: string, key: string): { any }
	return ask({ verb = "readMail", store = store, key = key })
end

function fleet.readService(_: any, service: string, key: string): any
	return ask({ verb = "readService", service = service, key = key })
end

function fleet.emptyBroker()
	ask({ verb = "emptyBroker" })
end

function fleet.cutBroker()
	ask({ verb = "cutBroker" })
end

function fleet.restoreBroker()
	ask({ verb = "restoreBroker" })
end

function fleet.deploy(_: any, files: { [string]: string }?)
	ask({ verb = "deploy", files = if files and next(files) then files else nil })
end

function fleet.reload(_: any, files: { [string]: string }?)
	ask({ verb = "reload", files = if files and next(files) then files else nil })
end

local fake: AnyFunction? = nil

function fleet.fakeHttp(_: any, handler: AnyFunction)
	local isServing = fake ~= nil
	fake = expect("function", "the fake", handler)
	if isServing then
		return
	end
	spawn(function()
		while true do
			for _, taken in ask({ verb = "takeRequests" }) do
				spawn(function()
					local response = (fake :: AnyFunction)(taken.request)
					local given = checkOptions(response, { "status", "headers", "body" })
					local headers = if given.headers and next(given.headers) then given.headers else nil
					ask({ verb = "respond", id = taken.id, response = response and { status = given.status or 200, headers = headers, body = given.body } })
				end)
			end
		end
	end)
end

function fleet.logs(): { string }
	return ask({ verb = "logs" })
end

function fleet.allowError(_: any, text: string)
	ask({ verb = "allowError", text = expect("string", "the text", text) })
end

function fleet.setMaxServers(_: any, count: number)
	ask({ verb = "setMaxServers", count = expect("number", "the count", count) // 1 })
end

function fleet.setStoreDelay(_: any, seconds: number)
	ask({ verb = "setStoreDelay", seconds = expect("number", "the time", seconds) })
end

function fleet.skipTime(_: any, seconds: number)
	ask({ verb = "skipTime", seconds = expect("number", "the time", seconds) })
end

function fleet.setTimeLimit(_: any, seconds: number)
	ask({ verb = "setTimeLimit", seconds = expect("number", "the time", seconds) })
end

return table.freeze(fleet)
