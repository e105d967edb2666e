-- Type definitions for what Outrigger gives game scripts. The manual in `docs/` has the rules.

-- Math types

declare extern type Vector3 with
	x: number
	y: number
	z: number
	magnitude: number
	unit: Vector3
	function dot(self, other: Vector3): number
	function cross(self, other: Vector3): Vector3
	function lerp(self, to: Vector3, t: number): Vector3
	function __add(self, other: Vector3): Vector3
	function __sub(self, other: Vector3): Vector3
	function __mul(self, other: Vector3 | number): Vector3
	function __div(self, other: Vector3 | number): Vector3
	function __unm(self): Vector3
end

declare extern type Vector2 with
	x: number
	y: number
	magnitude: number
	unit: Vector2
	function dot(self, other: Vector2): number
	function lerp(self, to: Vector2, t: number): Vector2
	function __add(self, other: Vector2): Vector2
	function __sub(self, other: Vector2): Vector2
	function __mul(self, other: Vector2 | number): Vector2
	function __div(self, other: Vector2 | number): Vector2
	function __unm(self): Vector2
end

declare extern type Vector4 with
	x: number
	y: number
	z: number
	w: number
	magnitude: number
	unit: Vector4
	function dot(self, other: Vector4): number
	function lerp(self, to: Vector4, t: number): Vector4
	function __add(self, other: Vector4): Vector4
	function __sub(self, other: Vector4): Vector4
	function __mul(self, other: Vector4 | number): Vector4
	function __div(self, other: Vector4 | number): Vector4
	function __unm(self): Vector4
end

declare extern type Color with
	r: number
	g: number
	b: number
	a: number
	function lerp(self, to: Color, t: number): Color
	function __add(self, other: Color): Color
	function __sub(self, other: Color): Color
	function __mul(self, other: Color | number): Color
	function __div(self, other: Color | number): Color
end

declare extern type UDim2 with
	xScale: number
	xOffset: number
	yScale: number
	yOffset: number
	function lerp(self, to: UDim2, t: number): UDim2
	function __add(self, other: UDim2): UDim2
	function __sub(self, other: UDim2): UDim2
	function __mul(self, factor: number): UDim2
end

declare extern type Quat with
	x: number
	y: number
	z: number
	w: number
	magnitude: number
	unit: Quat
	function dot(self, other: Quat): number
	function inverse(self): Quat
	function lerp(self, to: Quat, t: number): Quat
	function slerp(self, to: Quat, t: number): Quat
	function __mul(self, other: Quat): Quat
	function __mul(self, other: Vector3): Vector3
end

declare extern type CFrame with
	x: number
	y: number
	z: number
	position: Vector3
	rotation: Quat
	lookVector: Vector3
	rightVector: Vector3
	upVector: Vector3
	function inverse(self): CFrame
	function lerp(self, to: CFrame, t: number): CFrame
	function __add(self, offset: Vector3): CFrame
	function __sub(self, offset: Vector3): CFrame
	function __mul(self, other: CFrame): CFrame
	function __mul(self, other: Vector3): Vector3
end

declare function vec2(x: number, y: number): Vector2
declare function vec3(x: number, y: number, z: number): Vector3
declare function vec4(x: number, y: number, z: number, w: number): Vector4
declare function color(r: number, g: number, b: number, a: number?): Color
declare function udim2(xScale: number, xOffset: number, yScale: number, yOffset: number): UDim2

declare quat: ((x: number, y: number, z: number, w: number) -> Quat) & {
	identity: () -> Quat,
	axisAngle: (axis: Vector3, radians: number) -> Quat,
}

declare cframe: ((position: Vector3, rotation: Quat?) -> CFrame) & ((x: number, y: number, z: number) -> CFrame) & {
	identity: () -> CFrame,
	lookAt: (from: Vector3, to: Vector3, up: Vector3?) -> CFrame,
}

-- Tasks and signals

export type LeavingReason = "left" | "dropped" | "kicked" | "replaced" | "transferred" | "closed"
export type Handler = (...any) -> ...any

declare extern type Connection with
	connected: boolean
	function disconnect(self): ()
end

export type Signal<Args... = ...any> = {
	connect: (self: any, handler: (Args...) -> ...any) -> Connection,
	once: (self: any, handler: (Args...) -> ...any) -> Connection,
	wait: (self: any, timeout: number?) -> ...any,
}

declare task: {
	spawn: <A...>(action: ((A...) -> ...any) | thread, A...) -> thread,
	defer: <A...>(action: ((A...) -> ...any) | thread, A...) -> thread,
	delay: <A...>(seconds: number, action: ((A...) -> ...any) | thread, A...) -> thread,
	wait: (seconds: number?) -> number,
	cancel: (thread: thread) -> (),
}

declare function require(path: string): any
declare function warn(...: any): ()

-- The tree. A child is reached by its name, as `any`: say what it is with `world.door :: Part`.

type Properties = { [string]: any }

declare extern type Instance with
	name: string
	className: string
	parent: Instance?
	destroyed: boolean
	-- On a client, whether it is being removed, or was, only for being too far away.
	outOfRange: boolean
	changed: Signal<string>
	attributeChanged: Signal<string>
	childAdded: Signal<Instance>
	childRemoved: Signal<Instance>
	destroying: Signal<()>
	[string]: any
	function add(self, class: "Part", ...: Properties): Part
	function add(self, class: "Humanoid", ...: Properties): Humanoid
	function add(self, class: "Character", ...: Properties): Character
	function add(self, class: "BoolValue", ...: Properties): BoolValue
	function add(self, class: "NumberValue", ...: Properties): NumberValue
	function add(self, class: "StringValue", ...: Properties): StringValue
	function add(self, class: "Vector3Value", ...: Properties): Vector3Value
	function add(self, class: "ColorValue", ...: Properties): ColorValue
	function add(self, class: "ObjectValue", ...: Properties): ObjectValue
	function add(self, class: "Remote", ...: Properties): Remote
	function add(self, class: "UnreliableRemote", ...: Properties): UnreliableRemote
	function add(self, class: "RemoteFunction", ...: Properties): RemoteFunction
	function add(self, class: "Script", ...: Properties): Script
	function add(self, class: "LocalScript", ...: Properties): LocalScript
	function add(self, class: "Folder", ...: Properties): Folder
	function add(self, class: "Model", ...: Properties): Model
	function add(self, class: "ServerStorage", ...: Properties): ServerStorage
	function find(self, name: string): Instance?
	function waitForChild(self, name: string): Instance
	function waitForChild(self, name: string, timeout: number): Instance?
	function children(self): { Instance }
	function descendants(self): { Instance }
	function isA(self, class: string): boolean
	function getFullName(self): string
	function clone(self, parent: Instance?): Instance
	function destroy(self): ()
	function setAttribute(self, name: string, value: any): ()
	function getAttribute(self, name: string): any
	function getAttributes(self): { [string]: any }
	function setVisibleTo(self, players: { any }?): ()
	-- The parts under it that are within the radius, nearest first.
	function partsNear(self, position: Vector3, radius: number): { Part }
	-- Has clients draw this tick's move of it, and of the parts under it, without smoothing.
	function markJump(self): ()
	-- On a client, where to draw a part now.
	function interpolated(self): (Vector3, Quat)
end

declare extern type Part extends Instance with
	position: Vector3
	rotation: Quat
	cframe: CFrame
	size: Vector3
	color: Color
	alwaysSent: boolean
	markedJumps: number
end

declare extern type Model extends Instance with
	alwaysSent: boolean
end

declare extern type Humanoid extends Instance with
	health: number
	maxHealth: number
	died: Signal<()>
end

declare extern type Character extends Part with
	owner: string
	humanoid: Humanoid
end

declare extern type BoolValue extends Instance with
	value: boolean
end

declare extern type NumberValue extends Instance with
	value: number
end

declare extern type StringValue extends Instance with
	value: string
end

declare extern type Vector3Value extends Instance with
	value: Vector3
end

declare extern type ColorValue extends Instance with
	value: Color
end

declare extern type ObjectValue extends Instance with
	value: any
end

declare extern type Remote extends Instance with
	accepts: string
	maxValues: number
	dropped: number
	onServer: Signal<(Character?, ...any)>
	onServerPlayer: Signal<(Player, ...any)>
	onClient: Signal
	function fireServer(self, ...: any): ()
	function fireClient(self, to: Player | Character, ...: any): ()
	function fireAllClients(self, ...: any): ()
	function fireNear(self, position: Vector3, radius: number, ...: any): ()
end

declare extern type UnreliableRemote extends Remote with
end

declare extern type RemoteFunction extends Instance with
	accepts: string
	maxValues: number
	dropped: number
	timeout: number
	-- Functions. Any narrower type would refuse a handler whose parameters have types.
	onServerInvoke: any
	onClientInvoke: any
	function invokeServer(self, ...: any): ...any
	function invokeClient(self, to: Player | Character, ...: any): ...any
end

declare extern type Script extends Instance with
	source: string
	code: string
	enabled: boolean
end

declare extern type LocalScript extends Script with
	restarts: number
end

declare extern type Folder extends Instance with
end

declare extern type ServerStorage extends Instance with
end

declare world: Instance
declare script: Instance

-- Saved data

declare extern type Session with
	data: any
	active: boolean
	lost: Signal<()>
	onMail: any
	function save(self): ()
	function release(self): ()
end

declare extern type Store with
	function get(self, key: string): any
	function set(self, key: string, value: any): ()
	function update(self, key: string, change: (old: any) -> any): any
	function remove(self, key: string): ()
	function send(self, key: string, message: any): ()
	function session(self, key: string, default: any?): Session
	-- The keys that start with `prefix` and come after `after`, in order. It gives 100 by default.
	function list(self, prefix: string, after: string?, limit: number?): { string }
end

declare function store(name: string): Store

export type ScoreRow = { key: string, score: number, rank: number, data: any }

declare extern type Leaderboard with
	-- Waits until the score is durable. The mode is "best" by default.
	function submit(self, key: string, score: number, mode: ("best" | "set" | "add")?, data: any?): ()
	function top(self, count: number, skip: number?): { ScoreRow }
	-- Ranks count from 1. It gives nothing if the key has no row.
	function rank(self, key: string): (number?, ScoreRow?)
	function around(self, key: string, count: number): { ScoreRow }
	function remove(self, key: string): ()
	-- Removes every row.
	function delete(self): ()
end

declare function leaderboard(name: string, options: { order: ("highest" | "lowest")? }?): Leaderboard

-- Players

declare extern type Player with
	id: string
	name: string
	character: Character?
	claims: { [string]: any }
	joinData: any
	transferData: any
	-- Where they see a streamed world from, if not from their body.
	focus: (Vector3 | Part)?
	attributeChanged: Signal<string>
	function setAttribute(self, name: string, value: any): ()
	function getAttribute(self, name: string): any
	function getAttributes(self): { [string]: any }
	function spawn(self, position: Vector3?): Character
	function kick(self, reason: string?): ()
	function ping(self): number
	function session(self, storeName: string, default: any?): Session
	function GetName(self): string
	function GetUserId(self): string
	function GetNetId(self): number
	function GetPing(self): number
	function Kick(self, reason: string?): ()
end

declare extern type Players with
	joined: Signal<Player>
	spawned: Signal<Player, Character>
	leaving: Signal<Player, LeavingReason?>
	autoSpawn: boolean
	respawnTime: number
	onAdmit: ((player: Player) -> ...any)?
	localPlayer: Player
	function list(self): { Player }
	-- Those whose bodies are within the radius, nearest first.
	function near(self, position: Vector3, radius: number): { Player }
	function byId(self, id: string): Player?
	function playerOf(self, body: Instance?): Player?
	function me(self): Character?
end

-- The game and its fleet

export type ServerListing = {
	serverId: string,
	place: string,
	players: number,
	maxPlayers: number,
	info: { [string]: any },
}

export type TransferOptions = { place: string?, serverId: string?, data: any? }

export type TicketStatus = "waiting" | "matched" | "cancelled" | "left" | "moved" | "timeout"
export type TicketOptions = { skill: number?, pool: string?, data: any? }
export type QueueStats = { tickets: number, players: number, vacancies: number, longestWait: number, typicalWait: number? }

declare extern type Ticket with
	id: string
	status: TicketStatus
	-- Why it has ended, or what last kept its match from starting.
	reason: string?
	-- The match's server.
	serverId: string?
	-- Waits until it has ended, and gives the status and the reason.
	function wait(self): (TicketStatus, string)
	-- Gives false if it is too late, and its players have gone to a match.
	function cancel(self): boolean
end

declare extern type Queue with
	-- Takes a player or an id, or a list of them for a party.
	function join(self, players: any, options: TicketOptions?): Ticket
	-- Asks for players to be sent to this server, ahead of any new match.
	function backfill(self, team: number, seats: number, options: TicketOptions?): Ticket
	function stats(self): QueueStats
end

declare extern type Fleet with
	function queue(self, name: string): Queue
	function servers(self, place: string?): { ServerListing }
	function setInfo(self, info: { [string]: any }): ()
	function find(self, playerId: string): string?
	function reserve(self, place: string, options: { data: any?, players: { string }? }?): string
	function transfer(self, players: Player | { Player }, options: TransferOptions?): boolean
end

declare extern type Game with
	world: Instance
	players: Players
	fleet: Fleet
	isServer: boolean
	isClient: boolean
	serverId: string
	place: string
	tick: number
	version: string
	reservedData: any
	stepped: Signal<number>
	draining: Signal<()>
	function now(self): number
	function serverTime(self): number
	function log(self, message: string, fields: { [string]: any }?): ()
	function warn(self, message: string, fields: { [string]: any }?): ()
	function close(self): ()
	function bindToClose(self, action: () -> ...any): ()
end

declare game: Game

-- Topics

declare extern type Subscription with
	function unsubscribe(self): ()
end

declare extern type Messaging with
	gap: Signal<string>
	function subscribe(self, topic: string, handler: Handler): Subscription
	function publish(self, topic: string, message: any?): ()
	function publishLocal(self, topic: string, message: any?): ()
	-- Answers other servers' requests of this name. The handler gets the message, the sender, and the player
	-- whom the request was for.
	function handle(self, name: string, handler: any): ()
	-- Asks one server, and waits for what its handler returns. The timeout is 10 s by default.
	function request(self, to: { serverId: string?, playerId: string? }, name: string, message: any?, timeout: number?): ...any
end

declare messaging: Messaging

-- Services

-- What each of a service's methods is given first.
export type ServiceSelf<Data = any> = {
	data: Data,
	read key: string,
	-- It is the same if the call has to be run again.
	read callId: string,
	-- Has a method of this key called later, and gives the timer's id.
	after: (self: any, seconds: number, method: string, ...any) -> string,
	cancelTimer: (self: any, timer: string) -> (),
	[string]: any,
}

-- One key of the service in `services/NAME.luau`. Each of its methods waits for the answer.
declare function service(name: string, key: string, options: { saveFirst: boolean? }?): { [string]: (...any) -> ...any }

-- The world outside

-- It cannot be read. Join it to text with `..`.
declare extern type Secret with
end

declare function secret(name: string): any

export type HttpRequest = {
	-- A string, a secret, or both joined. So is each header's value.
	url: any,
	-- It is "GET" by default, or "POST" with a body.
	method: string?,
	headers: { [string]: any }?,
	body: string?,
	json: any?,
	-- It is 10 s by default.
	timeout: number?,
}
export type HttpResponse = { status: number, headers: { [string]: string }, body: string }

declare http: {
	request: (self: any, request: HttpRequest) -> HttpResponse,
}

declare json: {
	encode: (value: any) -> string,
	decode: (text: string) -> any,
}

declare base64: {
	encode: (data: string) -> string,
	decode: (text: string) -> string,
}

declare crypto: {
	sha256: (data: string, form: ("hex" | "base64")?) -> string,
	hmac: (key: string | Secret, data: string, form: ("hex" | "base64")?) -> string,
	randomId: () -> string,
}

-- Events and resources

declare Event: {
	Add: (name: string, handler: Handler) -> (boolean, string?),
	Remove: (name: string) -> (boolean, string?),
	Fire: (name: string, ...any) -> boolean,
	Cancel: () -> (),
}

declare Net: {
	AddEvent: (name: string, handler: Handler) -> (boolean, string?),
	RemoveEvent: (name: string) -> (boolean, string?),
	Send: (name: string, ...any) -> (),
	SendToPlayer: (player: Player, name: string, ...any) -> (),
	SendToPlayers: (players: { Player }, name: string, ...any) -> (),
	Broadcast: (name: string, ...any) -> (),
	Sender: () -> Player?,
}

declare extern type Timer with
end

declare Timer: {
	Set: (action: Handler, milliseconds: number, times: number?, ...any) -> Timer,
	Kill: (timer: Timer) -> (),
}

declare Chat: {
	Send: (text: string) -> (),
	Broadcast: (text: string) -> (),
}

declare World: {
	GetPlayers: () -> { Player },
}

declare extern type ResourceHandle with
	function GetName(self): string
	function GetStatus(self): "stopped" | "starting" | "running" | "stopping"
end

declare Resource: {
	Name: string,
}

declare Resources: {
	Start: (name: string) -> (boolean, string?),
	Stop: (name: string) -> (boolean, string?),
	Restart: (name: string) -> (boolean, string?),
	GetAll: () -> { ResourceHandle },
}

-- Only tests have what follows.

export type TestServer = {
	read id: string,
	read place: string,
	run: <A..., R...>(self: TestServer, action: (A...) -> R..., A...) -> R...,
	isOpen: (self: TestServer) -> boolean,
	drain: (self: TestServer) -> (),
	crash: (self: TestServer) -> (),
	pause: (self: TestServer, seconds: number) -> (),
}

export type TestPlayer = {
	read id: string,
	run: <A..., R...>(self: TestPlayer, action: (A...) -> R..., A...) -> R...,
	server: (self: TestPlayer) -> TestServer?,
	goodbye: (self: TestPlayer) -> string?,
	leave: (self: TestPlayer) -> (),
	crash: (self: TestPlayer) -> (),
}

export type TestLogin = { name: string?, claims: { [string]: any }?, data: any?, place: string?, server: (TestServer | string)? }

declare extern type TestFleet with
	function start(self): TestServer
	function reserve(self, place: string, options: { data: any, players: { string }? }?): TestServer
	function join(self, id: string, options: TestLogin?): TestPlayer
	function servers(self): { TestServer }
	function read(self, store: string, key: string): any
	function write(self, store: string, key: string, value: any): ()
	function readService(self, service: string, key: string): any
	function emptyBroker(self): ()
	function cutBroker(self): ()
	function restoreBroker(self): ()
	function deploy(self, files: { [string]: string }?): ()
	function reload(self, files: { [string]: string }?): ()
	-- The function answers each of the game's requests with `{ status, headers, body }`, and may wait.
	function fakeHttp(self, handler: Handler): ()
	function logs(self): { string }
	function allowError(self, text: string): ()
	function setMaxServers(self, count: number): ()
	function setStoreDelay(self, seconds: number): ()
	function setTimeLimit(self, seconds: number): ()
end

declare fleet: TestFleet
