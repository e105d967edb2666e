-- Type definitions for what Outrigger gives game scripts.
--
-- Editors show the comments that start with three dashes, and the manual's API reference is made from them.

-- # Math types
-- No math value can be changed: each operation gives a new one. `==` compares their contents.

--- A position or a direction, in 32-bit floats. It is Luau's own vector type.
declare extern type Vector3 with
	--- The x component.
	x: number
	--- The y component.
	y: number
	--- The z component.
	z: number
	--- Its length.
	magnitude: number
	--- The same direction with a length of 1. A zero vector gives zero.
	unit: Vector3
	--- Gives the dot product.
	function dot(self, other: Vector3): number
	--- Gives the cross product.
	function cross(self, other: Vector3): Vector3
	--- Gives the value that lies `t` of the way to `to`, where 0 is this one and 1 is that.
	function lerp(self, to: Vector3, t: number): Vector3
	--- Adds each component.
	function __add(self, other: Vector3): Vector3
	--- Subtracts each component.
	function __sub(self, other: Vector3): Vector3
	--- Multiplies each component.
	function __mul(self, other: Vector3 | number): Vector3
	--- Divides each component.
	function __div(self, other: Vector3 | number): Vector3
	--- Gives the opposite direction.
	function __unm(self): Vector3
end

--- Two 64-bit floats.
declare extern type Vector2 with
	--- The x component.
	x: number
	--- The y component.
	y: number
	--- Its length.
	magnitude: number
	--- The same direction with a length of 1. A zero vector gives zero.
	unit: Vector2
	--- Gives the dot product.
	function dot(self, other: Vector2): number
	--- Gives the value that lies `t` of the way to `to`, where 0 is this one and 1 is that.
	function lerp(self, to: Vector2, t: number): Vector2
	--- Adds each component.
	function __add(self, other: Vector2): Vector2
	--- Subtracts each component.
	function __sub(self, other: Vector2): Vector2
	--- Multiplies each component.
	function __mul(self, other: Vector2 | number): Vector2
	--- Divides each component.
	function __div(self, other: Vector2 | number): Vector2
	--- Gives the opposite direction.
	function __unm(self): Vector2
end

--- Four 64-bit floats.
declare extern type Vector4 with
	--- The x component.
	x: number
	--- The y component.
	y: number
	--- The z component.
	z: number
	--- The w component.
	w: number
	--- Its length.
	magnitude: number
	--- The same direction with a length of 1. A zero vector gives zero.
	unit: Vector4
	--- Gives the dot product.
	function dot(self, other: Vector4): number
	--- Gives the value that lies `t` of the way to `to`, where 0 is this one and 1 is that.
	function lerp(self, to: Vector4, t: number): Vector4
	--- Adds each component.
	function __add(self, other: Vector4): Vector4
	--- Subtracts each component.
	function __sub(self, other: Vector4): Vector4
	--- Multiplies each component.
	function __mul(self, other: Vector4 | number): Vector4
	--- Divides each component.
	function __div(self, other: Vector4 | number): Vector4
	--- Gives the opposite direction.
	function __unm(self): Vector4
end

--- A colour, in 64-bit floats that usually run from 0 to 1.
declare extern type Color with
	--- Red.
	r: number
	--- Green.
	g: number
	--- Blue.
	b: number
	--- Opacity.
	a: number
	--- Gives the value that lies `t` of the way to `to`, where 0 is this one and 1 is that.
	function lerp(self, to: Color, t: number): Color
	--- Adds each component.
	function __add(self, other: Color): Color
	--- Subtracts each component.
	function __sub(self, other: Color): Color
	--- Multiplies each component.
	function __mul(self, other: Color | number): Color
	--- Divides each component.
	function __div(self, other: Color | number): Color
end

--- A place or a size on a screen, as a share of its parent plus some pixels, in 64-bit floats.
declare extern type UDim2 with
	--- The share of the parent's width.
	xScale: number
	--- Pixels to add across.
	xOffset: number
	--- The share of the parent's height.
	yScale: number
	--- Pixels to add down.
	yOffset: number
	--- Gives the value that lies `t` of the way to `to`, where 0 is this one and 1 is that.
	function lerp(self, to: UDim2, t: number): UDim2
	--- Adds each component.
	function __add(self, other: UDim2): UDim2
	--- Subtracts each component.
	function __sub(self, other: UDim2): UDim2
	--- Multiplies each component.
	function __mul(self, other: UDim2 | number): UDim2
	--- Divides each component.
	function __div(self, other: UDim2 | number): UDim2
end

--- A rotation, as a quaternion of 32-bit floats.
declare extern type Quat with
	--- The x component.
	x: number
	--- The y component.
	y: number
	--- The z component.
	z: number
	--- The w component.
	w: number
	--- Its length, which is 1 for a rotation.
	magnitude: number
	--- The same quaternion with a length of 1.
	unit: Quat
	--- Gives the dot product.
	function dot(self, other: Quat): number
	--- Gives the rotation that undoes this one.
	function inverse(self): Quat
	--- Gives a rotation about `t` of the way to `to`. It is quicker than `slerp`, and less even.
	function lerp(self, to: Quat, t: number): Quat
	--- Gives the rotation that is `t` of the way to `to`, turning at an even speed.
	function slerp(self, to: Quat, t: number): Quat
	--- Gives the rotation that does `other` first, and then this one.
	function __mul(self, other: Quat): Quat
	--- Rotates a vector.
	function __mul(self, other: Vector3): Vector3
end

--- A position and a rotation together, in 32-bit floats.
declare extern type CFrame with
	--- The position's x.
	x: number
	--- The position's y.
	y: number
	--- The position's z.
	z: number
	--- Where it is.
	position: Vector3
	--- How it is turned.
	rotation: Quat
	--- The way that it faces, which is its -Z axis.
	lookVector: Vector3
	--- Its X axis.
	rightVector: Vector3
	--- Its Y axis.
	upVector: Vector3
	--- Gives the frame that undoes this one.
	function inverse(self): CFrame
	--- Gives the frame that is `t` of the way to `to`.
	function lerp(self, to: CFrame, t: number): CFrame
	--- Moves it, without turning it.
	function __add(self, offset: Vector3): CFrame
	--- Moves it the other way.
	function __sub(self, offset: Vector3): CFrame
	--- Places `other` relative to this frame.
	function __mul(self, other: CFrame): CFrame
	--- Turns a point in this frame's own space into one in the world.
	function __mul(self, other: Vector3): Vector3
end

--- Makes a `Vector2`.
declare function vec2(x: number, y: number): Vector2
--- Makes a `Vector3`.
declare function vec3(x: number, y: number, z: number): Vector3
--- Makes a `Vector4`.
declare function vec4(x: number, y: number, z: number, w: number): Vector4
--- Makes a `Color`. It is opaque unless you give `a`.
declare function color(r: number, g: number, b: number, a: number?): Color
--- Makes a `UDim2`.
declare function udim2(xScale: number, xOffset: number, yScale: number, yOffset: number): UDim2

--- Call it as `quat(x, y, z, w)` to make a `Quat` from its components.
declare quat: ((x: number, y: number, z: number, w: number) -> Quat) & {
	--- Gives the rotation that turns nothing.
	identity: () -> Quat,
	--- Gives a turn about an axis.
	axisAngle: (axis: Vector3, radians: number) -> Quat,
}

--- Call it as `cframe(position, rotation?)` or `cframe(x, y, z)` to make a `CFrame`.
declare cframe: ((position: Vector3, rotation: Quat?) -> CFrame) & ((x: number, y: number, z: number) -> CFrame) & {
	--- Gives the frame at the origin that is not turned.
	identity: () -> CFrame,
	--- Gives the frame at `from` that faces `to`.
	lookAt: (from: Vector3, to: Vector3, up: Vector3?) -> CFrame,
}

-- # Tasks and signals
-- [Scripting](scripting.md#tasks-and-signals) explains these.

--- Any function.
export type Handler = (...any) -> ...any

--- One handler's place on a signal.
declare extern type Connection with
	--- Whether the handler will still be called.
	connected: boolean
	--- Stops the handler from being called again.
	function disconnect(self): ()
end

--- Something that happens from time to time, and that scripts can react to.
export type Signal<Args... = ...any> = {
	--- Has the handler called each time, in a thread of its own.
	connect: (self: any, handler: (Args...) -> ...any) -> Connection,
	--- Has the handler called the next time only.
	once: (self: any, handler: (Args...) -> ...any) -> Connection,
	--- Waits for the next time, and gives its arguments, or `true` if it has none. Gives `nil` if the timeout, in seconds, runs out first.
	wait: (self: any, timeout: number?) -> ...any,
}

--- Starts threads, and pauses them.
declare task: {
	--- Runs a function in a new thread straight away, and gives the thread.
	spawn: <A...>(action: ((A...) -> ...any) | thread, A...) -> thread,
	--- Runs a function in a new thread later in this tick.
	defer: <A...>(action: ((A...) -> ...any) | thread, A...) -> thread,
	--- Runs a function in a new thread after some seconds.
	delay: <A...>(seconds: number, action: ((A...) -> ...any) | thread, A...) -> thread,
	--- Pauses this thread for some seconds, or until the next tick. Gives how long that really took.
	wait: (seconds: number?) -> number,
	--- Ends a thread.
	cancel: (thread: thread) -> (),
}

--- Loads a module, such as `"./coins"` or `"@shared/rules"`, and gives what it returns.
declare function require(path: string): any
--- Like `print`, but the line is logged as a warning.
declare function warn(...: any): ()

-- # The tree
-- [Scripting](scripting.md#the-tree) explains the tree, and [Remotes](remotes.md) the remotes in it.

type Properties = { [string]: any }

--- Anything in the tree. You can reach a child by its name, which gives `any`: say what it is with `world.door :: Part`.
declare extern type Instance with
	--- Its name, which starts as that of its class. Several children may have the same one.
	name: string
	--- Its class, such as `"Part"`.
	className: string
	--- What it is in. Assign this to move it. Players do not get an instance that has no parent.
	parent: Instance?
	--- Whether it has been destroyed. You can then still read it, but not change it.
	destroyed: boolean
	--- On a client, whether it is being removed, or was, only for being too far away.
	outOfRange: boolean
	--- Fires with a property's name when that gets a different value.
	changed: Signal<string>
	--- Fires with an attribute's name when that gets a different value.
	attributeChanged: Signal<string>
	--- Fires with each new child, whose properties are already set.
	childAdded: Signal<Instance>
	--- Fires with each child that is moved away or destroyed.
	childRemoved: Signal<Instance>
	--- Fires just before it is destroyed.
	destroying: Signal<()>
	[string]: any
	--- Makes a new child of that class, with any properties that you give, and gives it.
	function add(self, class: "Part", ...: Properties): Part
	--- Makes a new child of that class, with any properties that you give, and gives it.
	function add(self, class: "Humanoid", ...: Properties): Humanoid
	--- Makes a new child of that class, with any properties that you give, and gives it.
	function add(self, class: "Character", ...: Properties): Character
	--- Makes a new child of that class, with any properties that you give, and gives it.
	function add(self, class: "BoolValue", ...: Properties): BoolValue
	--- Makes a new child of that class, with any properties that you give, and gives it.
	function add(self, class: "NumberValue", ...: Properties): NumberValue
	--- Makes a new child of that class, with any properties that you give, and gives it.
	function add(self, class: "StringValue", ...: Properties): StringValue
	--- Makes a new child of that class, with any properties that you give, and gives it.
	function add(self, class: "Vector3Value", ...: Properties): Vector3Value
	--- Makes a new child of that class, with any properties that you give, and gives it.
	function add(self, class: "ColorValue", ...: Properties): ColorValue
	--- Makes a new child of that class, with any properties that you give, and gives it.
	function add(self, class: "ObjectValue", ...: Properties): ObjectValue
	--- Makes a new child of that class, with any properties that you give, and gives it.
	function add(self, class: "Remote", ...: Properties): Remote
	--- Makes a new child of that class, with any properties that you give, and gives it.
	function add(self, class: "UnreliableRemote", ...: Properties): UnreliableRemote
	--- Makes a new child of that class, with any properties that you give, and gives it.
	function add(self, class: "RemoteFunction", ...: Properties): RemoteFunction
	--- Makes a new child of that class, with any properties that you give, and gives it.
	function add(self, class: "Script", ...: Properties): Script
	--- Makes a new child of that class, with any properties that you give, and gives it.
	function add(self, class: "LocalScript", ...: Properties): LocalScript
	--- Makes a new child of that class, with any properties that you give, and gives it.
	function add(self, class: "Folder", ...: Properties): Folder
	--- Makes a new child of that class, with any properties that you give, and gives it.
	function add(self, class: "Model", ...: Properties): Model
	--- Makes a new child of that class, with any properties that you give, and gives it.
	function add(self, class: "ServerStorage", ...: Properties): ServerStorage
	--- Gives the first child of that name, or `nil`.
	function find(self, name: string): Instance?
	--- Gives the first child of that name, and waits for one if there is none yet.
	function waitForChild(self, name: string): Instance
	--- Waits for a child of that name, and gives `nil` if the timeout, in seconds, runs out first.
	function waitForChild(self, name: string, timeout: number): Instance?
	--- Lists its children, in the order in which they were put there.
	function children(self): { Instance }
	--- Lists everything that is under it, at any depth.
	function descendants(self): { Instance }
	--- Says whether it is of that class. A `Character` is also a `Part`, and no other class counts as a second one.
	function isA(self, class: string): boolean
	--- Gives its path, such as `"world.dock.crate"`.
	function getFullName(self): string
	--- Copies it with all that is under it, and puts the copy in `parent` if you give one.
	function clone(self, parent: Instance?): Instance
	--- Removes it for good, with all that is under it.
	function destroy(self): ()
	--- Keeps a value of your own on it, which players get too. `nil` removes the attribute.
	function setAttribute(self, name: string, value: any): ()
	--- Gives an attribute's value, or `nil`.
	function getAttribute(self, name: string): any
	--- Gives all its attributes, by name.
	function getAttributes(self): { [string]: any }
	--- On the server, hides it and what is under it from all but these players. `nil` shows it to everyone again.
	function setVisibleTo(self, players: { any }?): ()
	--- On the server, lists the parts under it that are within the radius, nearest first.
	function partsNear(self, position: Vector3, radius: number): { Part }
	--- On the server, has clients draw this tick's move of it, and of the parts under it, without smoothing.
	function markJump(self): ()
	--- On a client, gives the position and the rotation at which to draw a part now, between two ticks.
	function interpolated(self): (Vector3, Quat)
end

--- A thing that is somewhere. Nothing moves it but your scripts.
declare extern type Part extends Instance with
	--- Where it is.
	position: Vector3
	--- How it is turned.
	rotation: Quat
	--- Its position and its rotation at once.
	cframe: CFrame
	--- How large your client should draw it. It starts as 1, 1, 1.
	size: Vector3
	--- The colour in which your client should draw it. It starts as white.
	color: Color
	--- On the server, whether players get it however far away they are, in a streamed place.
	alwaysSent: boolean
	--- How many times `markJump` has been called for it. It cannot be assigned.
	markedJumps: number
end

--- A group of parts that is streamed as one piece.
declare extern type Model extends Instance with
	--- On the server, whether players get it however far away they are.
	alwaysSent: boolean
end

--- Hit points.
declare extern type Humanoid extends Instance with
	--- It starts at 100, and stays between 0 and `maxHealth`.
	health: number
	--- It starts at 100. Lowering it does not count as damage.
	maxHealth: number
	--- Fires when `health` reaches 0.
	died: Signal<()>
end

--- A player's body.
declare extern type Character extends Part with
	--- The id of its player.
	owner: string
	--- Its hit points. It is `nil` in a `Character` that you have added yourself, until you give that a `Humanoid`.
	humanoid: Humanoid
end

--- Holds `true` or `false`.
declare extern type BoolValue extends Instance with
	--- It starts as `false`.
	value: boolean
end

--- Holds a number.
declare extern type NumberValue extends Instance with
	--- It starts at 0.
	value: number
end

--- Holds some text.
declare extern type StringValue extends Instance with
	--- It must be UTF-8, and starts empty.
	value: string
end

--- Holds a `Vector3`.
declare extern type Vector3Value extends Instance with
	--- It starts at 0, 0, 0.
	value: Vector3
end

--- Holds a `Color`.
declare extern type ColorValue extends Instance with
	--- It starts as white.
	value: Color
end

--- Holds a reference to an instance or a player.
declare extern type ObjectValue extends Instance with
	--- It reads as `nil` on a client that does not have what it refers to.
	value: any
end

--- Carries messages between the server and its clients, in both directions.
declare extern type Remote extends Instance with
	--- The types of its arguments, such as `"vec3, string?"`. A remote takes none until you set this.
	accepts: string
	--- How many values one message may have, counting each entry of its tables.
	maxValues: number
	--- How many of its messages this side has dropped.
	dropped: number
	--- On the server, fires with the sender's body, or `nil` if they have none, and then the arguments.
	onServer: Signal<(Character?, ...any)>
	--- On the server, fires with the player who sent a message, and then its arguments.
	onServerPlayer: Signal<(Player, ...any)>
	--- On a client, fires with the arguments of each message from the server.
	onClient: Signal
	--- On a client, sends a message to the server.
	function fireServer(self, ...: any): ()
	--- On the server, sends a message to one player.
	function fireClient(self, to: Player | Character, ...: any): ()
	--- On the server, sends a message to every player who can see the remote.
	function fireAllClients(self, ...: any): ()
	--- On the server, sends a message to the players whose bodies are within the radius.
	function fireNear(self, position: Vector3, radius: number, ...: any): ()
end

--- A remote that drops messages when they are late. Use it where the next one makes the last one useless.
declare extern type UnreliableRemote extends Remote with
end

--- Carries calls, each of which waits for an answer from the other side.
declare extern type RemoteFunction extends Instance with
	--- The types of a call's arguments, such as `"vec3, string?"`. It takes none until you set this.
	accepts: string
	--- How many values one call or answer may have, counting each entry of its tables.
	maxValues: number
	--- How many of its calls this side has dropped.
	dropped: number
	--- How many seconds a call waits for its answer. It starts at 30, and 0 means for ever.
	timeout: number
	-- Any narrower type for these two would refuse a handler whose parameters have types.

	--- On the server, assign the function that answers calls. It gets the player, and then the arguments.
	onServerInvoke: any
	--- On a client, assign the function that answers the server's calls.
	onClientInvoke: any
	--- On a client, calls the server and waits for what it returns.
	function invokeServer(self, ...: any): ...any
	--- On the server, calls a client and waits for what it returns. Use `pcall`, since a client may never answer.
	function invokeClient(self, to: Player | Character, ...: any): ...any
end

--- Code that runs on the server while it is enabled and in the world.
declare extern type Script extends Instance with
	--- The path of one of the game's files to run.
	source: string
	--- The text to run, in place of `source`.
	code: string
	--- Set it to `false` to stop the script, and back to `true` to start it over.
	enabled: boolean
end

--- Code that runs on each client that can see it.
declare extern type LocalScript extends Script with
	--- The engine counts this up to have clients start the script over. It cannot be assigned.
	restarts: number
end

--- Groups other instances.
declare extern type Folder extends Instance with
end

--- A folder that no player ever gets, nor anything in it.
declare extern type ServerStorage extends Instance with
end

--- The top of the tree.
declare world: Instance
--- In a `Script` or a `LocalScript`, that instance. In a file, a table with its `name`, and its path in `source`.
declare script: Instance

-- # Saved data
-- Only servers have these. [Saved data](store.md) and [Leaderboards](matchmaking.md#leaderboards) explain them.

--- A key that this server has locked, and whose data it saves by itself.
declare extern type Session with
	--- The key's value. Change it as you would any table.
	data: any
	--- Whether changes to `data` will still be saved. Check it before a trade or a payment.
	active: boolean
	--- Fires if another server has taken the key.
	lost: Signal<()>
	--- Assign the function that takes each letter sent to this key. It cannot wait.
	onMail: any
	--- Saves now, and waits until the database has the data.
	function save(self): ()
	--- Saves, and ends this handle. The key is unlocked once it has no handle left.
	function release(self): ()
end

--- A set of keys that all servers share, and that outlast them. Each method waits for the database.
declare extern type Store with
	--- Gives the key's last saved value, or `nil`.
	function get(self, key: string): any
	--- Replaces the key's value.
	function set(self, key: string, value: any): ()
	--- Writes what `change` makes of the old value, and gives that. `change` cannot wait, may be run more than once, and returns `nil` to write nothing.
	function update(self, key: string, change: (old: any) -> any): any
	--- Removes the key.
	function remove(self, key: string): ()
	--- Leaves a letter for the key's session, wherever and whenever that is open.
	function send(self, key: string, message: any): ()
	--- Locks the key to this server and loads it. If nothing is saved, its data is a copy of `default`.
	function session(self, key: string, default: any?): Session
	--- Lists the keys that start with `prefix` and come after `after`, in order. It gives 100 unless you set `limit`.
	function list(self, prefix: string, after: string?, limit: number?): { string }
end

--- A letter that gives back what was paid for a write, a score or a call of a service.
export type Refund = {
	--- The name of the store to send it in.
	store: string,
	--- The key to send it to.
	key: string,
	--- What that key's `onMail` gets.
	letter: any,
}

--- Gives the store of that name. With a `refund`, the object takes one `set`, `update`, `remove` or `send`. If that is not made, the refund is mailed.
declare function store(name: string, options: { refund: Refund? }?): Store

--- One row of a leaderboard.
export type ScoreRow = {
	--- Whose score it is, which is usually a player's id.
	key: string,
	--- The score.
	score: number,
	--- Its place, counting from 1.
	rank: number,
	--- What was submitted with it.
	data: any,
}

--- Scores in exact order. Each method waits for the database.
declare extern type Leaderboard with
	--- Records a score. `"best"`, the default, keeps the better of the old and the new, `"set"` replaces, and `"add"` adds.
	function submit(self, key: string, score: number, mode: ("best" | "set" | "add")?, data: any?): ()
	--- Gives the first rows, after leaving out `skip` of them.
	function top(self, count: number, skip: number?): { ScoreRow }
	--- Gives the key's rank and its row, or nothing if it has no score.
	function rank(self, key: string): (number?, ScoreRow?)
	--- Gives that many rows, with the key's in the middle unless it is near an end.
	function around(self, key: string, count: number): { ScoreRow }
	--- Removes the key's row.
	function remove(self, key: string): ()
	--- Removes every row.
	function delete(self): ()
end

--- Gives the leaderboard of that name. The highest score ranks first, unless `order` is `"lowest"`. With a `refund`, the object takes one change. If that fails, the refund is mailed. A score that is not the best has not failed.
declare function leaderboard(name: string, options: { order: ("highest" | "lowest")?, refund: Refund? }?): Leaderboard

-- # Players
-- [Scripting](scripting.md#players) follows a player from joining to leaving.

--- Why a player has left a server.
export type LeavingReason = "left" | "dropped" | "kicked" | "replaced" | "transferred" | "closed"

--- Somebody who is on this server. Once they have left, you can still read it, but not change it.
declare extern type Player with
	--- Their id, which is the same on every server. Save their data under this.
	id: string
	--- The name to show. Two players may have the same one.
	name: string
	--- Their body, if they have one now.
	character: Character?
	--- On the server, what their login token says of them.
	claims: { [string]: any }
	--- On the server, what their client gave as it joined. It is only the client's word.
	joinData: any
	--- On the server, the `data` of the transfer that brought them here. No client can see or change it.
	transferData: any
	--- On the server, where they see a streamed world from. While it is `nil`, that is their body.
	focus: (Vector3 | Part)?
	--- Fires with an attribute's name when that gets a different value.
	attributeChanged: Signal<string>
	--- Keeps a value of your own on the player, which all of this server's players get too.
	function setAttribute(self, name: string, value: any): ()
	--- Gives an attribute's value, or `nil`.
	function getAttribute(self, name: string): any
	--- Gives all their attributes, by name.
	function getAttributes(self): { [string]: any }
	--- On the server, gives them a new body in place of any that they have.
	function spawn(self, position: Vector3?): Character
	--- On the server, sends them away. They are shown the reason.
	function kick(self, reason: string?): ()
	--- On the server, gives the round trip to their client, in seconds.
	function ping(self): number
	--- On the server, opens the session whose key is their id. It is released when they leave.
	function session(self, storeName: string, default: any?): Session
	--- The same as `name`.
	function GetName(self): string
	--- The same as `id`.
	function GetUserId(self): string
	--- Gives a small number that is theirs until they leave, and may then be somebody else's.
	function GetNetId(self): number
	--- Like `ping`, in milliseconds.
	function GetPing(self): number
	--- The same as `kick`.
	function Kick(self, reason: string?): ()
end

--- The type of `game.players`.
declare extern type Players with
	--- Fires with each player who arrives. On a client, that is only those who come later than its own.
	joined: Signal<Player>
	--- Fires with a player and their new body.
	spawned: Signal<Player, Character>
	--- Fires with each player who goes. The server is also told why.
	leaving: Signal<Player, LeavingReason?>
	--- On the server, whether players get a body as they join and after they die. It starts as `true`.
	autoSpawn: boolean
	--- On the server, the seconds from a death to the next body. It starts at 5.
	respawnTime: number
	--- On the server, assign a function that decides who gets in. It may wait, and returns `false` and a reason to refuse.
	onAdmit: ((player: Player) -> ...any)?
	--- On a client, its own player.
	localPlayer: Player
	--- Lists this server's players.
	function list(self): { Player }
	--- On the server, lists the players whose bodies are within the radius, nearest first.
	function near(self, position: Vector3, radius: number): { Player }
	--- Gives the player with that id, if they are on this server.
	function byId(self, id: string): Player?
	--- Gives the player whose body that is.
	function playerOf(self, body: Instance?): Player?
	--- On a client, gives its own player's body, if they have one now.
	function me(self): Character?
end

-- # The game and its fleet
-- See [Matches and transfers](fleet-scripts.md) and [Queues](matchmaking.md#queues).

--- A public server, as `game.fleet:servers` lists it.
export type ServerListing = {
	--- Its id, which you can transfer players to.
	serverId: string,
	--- The place that it runs.
	place: string,
	--- How many players it has.
	players: number,
	--- How many it has seats for.
	maxPlayers: number,
	--- What its scripts last gave to `setInfo`.
	info: { [string]: any },
}

--- Where a transfer goes. With neither `place` nor `serverId`, it is another server of this place, or of `main` if this one is private.
export type TransferOptions = {
	--- Any server of this place.
	place: string?,
	--- This one server.
	serverId: string?,
	--- What each player arrives with, as `transferData`.
	data: any?,
}

--- Whether a ticket is still waiting, or how it has ended.
export type TicketStatus = "waiting" | "matched" | "cancelled" | "left" | "moved" | "timeout"

--- What a queue matches a ticket by.
export type TicketOptions = {
	--- One number for all its players. It is 0 by default.
	skill: number?,
	--- A region or a mode. Only tickets of one pool meet.
	pool: string?,
	--- Anything storable, which the match gets.
	data: any?,
}

--- How a queue stands across the fleet.
export type QueueStats = {
	--- How many tickets are waiting.
	tickets: number,
	--- How many players are in those.
	players: number,
	--- How many seats running matches have asked to have filled.
	vacancies: number,
	--- How many seconds the oldest ticket has waited.
	longestWait: number,
	--- The median wait, in seconds, of the last 100 tickets to be matched.
	typicalWait: number?,
}

--- A player's or a party's place in a queue.
declare extern type Ticket with
	--- Its id, which the match is told too.
	id: string
	--- `"waiting"`, or how it has ended.
	status: TicketStatus
	--- Why it has ended, or what last kept its match from starting.
	reason: string?
	--- The match's server, once it is matched.
	serverId: string?
	--- Waits until it has ended, and gives the status and the reason.
	function wait(self): (TicketStatus, string)
	--- Takes it out of the queue. Gives `false` if that is too late, and its players have gone to a match.
	function cancel(self): boolean
end

--- One of the queues in `game.toml`.
declare extern type Queue with
	--- Puts a player in the queue, or a list of them as a party. Ids work too, for players on other servers.
	function join(self, players: any, options: TicketOptions?): Ticket
	--- In a match, asks for more players for one of its teams. They are found ahead of any new match.
	function backfill(self, team: number, seats: number, options: TicketOptions?): Ticket
	--- Gives how many are waiting, and for how long.
	function stats(self): QueueStats
end

--- The type of `game.fleet`, through which a server reaches the others.
declare extern type Fleet with
	--- Gives the queue of that name.
	function queue(self, name: string): Queue
	--- Waits, and lists the public servers that take players: all of them, or those of one place.
	function servers(self, place: string?): { ServerListing }
	--- Sets what listings show of this server, such as its map. Players can read it.
	function setInfo(self, info: { [string]: any }): ()
	--- Waits, and gives the id of the server that a player is on, or `nil`.
	function find(self, playerId: string): string?
	--- Opens a private server, waits until it is ready, and gives its id. It gets `data` as `game.reservedData`, and the ids in `players` may join it by themselves.
	function reserve(self, place: string, options: { data: any?, players: { string }? }?): string
	--- Moves a player or a party to another server, and gives `true` once they all have seats. If it raises an error, nobody has moved.
	function transfer(self, players: Player | { Player }, options: TransferOptions?): boolean
end

--- The type of `game`.
declare extern type Game with
	--- The same as the global `world`.
	world: Instance
	--- The players on this server.
	players: Players
	--- On the server, the rest of the fleet.
	fleet: Fleet
	--- Whether this script runs on the server.
	isServer: boolean
	--- Whether this script runs on a client.
	isClient: boolean
	--- This server's id, which no other server ever gets.
	serverId: string
	--- The place that this server runs, such as `"main"`.
	place: string
	--- How many ticks this side has run.
	tick: number
	--- On the server, a hash of the game's scripts and settings.
	version: string
	--- On a private server, the `data` that it was opened with.
	reservedData: any
	--- Fires at the end of each tick, with the seconds since the last.
	stepped: Signal<number>
	--- On the server, fires once nobody new will come and the server is going to close.
	draining: Signal<()>
	--- Gives the Unix time in seconds, as of when this tick began or this message came.
	function now(self): number
	--- Gives the server's Unix time in seconds, on either side.
	function serverTime(self): number
	--- Writes a line to the log, with fields that you can search by.
	function log(self, message: string, fields: { [string]: any }?): ()
	--- Like `log`, as a warning.
	function warn(self, message: string, fields: { [string]: any }?): ()
	--- On the server, closes it, and moves anybody who is left to `main`. It does not wait.
	function close(self): ()
	--- On the server, has a function run as the server closes, after its players have gone. It may wait.
	function bindToClose(self, action: () -> ...any): ()
end

--- This server, or on a client the server that it is playing on.
declare game: Game

-- # Topics, requests and services
-- See [Topics](scripting.md#topics) and [Requests and services](services.md).

--- One handler's place on a topic.
declare extern type Subscription with
	--- Stops the handler from being called again.
	function unsubscribe(self): ()
end

--- The type of `messaging`.
declare extern type Messaging with
	--- Fires with a topic's name when some of its messages may never come.
	gap: Signal<string>
	--- Has the handler called with each message on a topic, and the id of the server that it came from.
	function subscribe(self, topic: string, handler: Handler): Subscription
	--- Sends a storable message to the topic's subscribers on every server. This server's are called before it returns.
	function publish(self, topic: string, message: any?): ()
	--- Sends any value to the topic's subscribers on this server alone.
	function publishLocal(self, topic: string, message: any?): ()
	--- Answers requests of this name. The handler gets the message, the sender's id, and the player whom the request was for. `nil` removes it.
	function handle(self, name: string, handler: any): ()
	--- Asks one server, or the one that a player is on, and waits for what its handler returns. The timeout is 10 s by default.
	function request(self, to: { serverId: string?, playerId: string? }, name: string, message: any?, timeout: number?): ...any
end

--- Messages between servers.
declare messaging: Messaging

--- What each of a service's methods is given first. The service's other methods are in it too.
export type ServiceSelf<Data = any> = {
	--- The key's data, which is saved when the method returns. Set it to `nil` to remove the key.
	data: Data,
	--- The key's name.
	read key: string,
	--- Names this call. It is the same if the call has to be run again.
	read callId: string,
	--- Has one of this key's methods called later, exactly once, and gives the timer's id.
	after: (self: any, seconds: number, method: string, ...any) -> string,
	--- Removes a timer that has yet to run.
	cancelTimer: (self: any, timer: string) -> (),
	[string]: any,
}

--- Gives one key of the service in `services/NAME.luau`. Call its methods with a colon, and each waits for its answer. With a `refund`, it is for one call, and that letter is sent if the call fails. With `saveFirst = false`, calls do not wait for this server's sessions to be saved.
declare function service(name: string, key: string, options: { refund: Refund?, saveFirst: boolean? }?): { [string]: (...any) -> ...any }

-- # The world outside
-- [HTTP and secrets](http.md) explains these.

--- A password or a key that scripts can use and cannot read. Join it to text with `..`.
declare extern type Secret with
end

--- Gives the secret that the node has as `OUTRIGGER_GAME_SECRET_` and the name in capitals.
declare function secret(name: string): any

--- What `http:request` sends.
export type HttpRequest = {
	--- A whole `https://` or `http://` URL. Its host must be allowed in `game.toml`. A secret may be joined to it.
	url: any,
	--- It is `"GET"` by default, or `"POST"` if there is a body.
	method: string?,
	--- Names and values. A value may be a secret, or text that is joined to one.
	headers: { [string]: any }?,
	--- The body, as it is to be sent.
	body: string?,
	--- A value to send as JSON, in place of `body`.
	json: any?,
	--- Seconds for the whole request. It is 10 by default.
	timeout: number?,
}

--- What `http:request` gives.
export type HttpResponse = {
	--- Such as 200 or 404.
	status: number,
	--- Their names are in lower case.
	headers: { [string]: string },
	--- The whole body.
	body: string,
}

--- Calls web services, from a server or a service.
declare http: {
	--- Sends one request, and waits for the response. A status such as 404 is a response and not an error.
	request: (self: any, request: HttpRequest) -> HttpResponse,
}

--- Reads and writes JSON.
declare json: {
	--- Gives a value's JSON, and raises an error for what JSON cannot hold.
	encode: (value: any) -> string,
	--- Gives the value that some JSON stands for. `null` becomes `nil`.
	decode: (text: string) -> any,
}

--- Reads and writes standard Base64, with padding.
declare base64: {
	--- Turns bytes into text.
	encode: (data: string) -> string,
	--- Turns the text back into bytes.
	decode: (text: string) -> string,
}

--- Hashes and ids.
declare crypto: {
	--- Gives the SHA-256, in hex unless you ask for Base64.
	sha256: (data: string, form: ("hex" | "base64")?) -> string,
	--- Gives the HMAC-SHA-256, in hex unless you ask for Base64. The key may be a secret.
	hmac: (key: string | Secret, data: string, form: ("hex" | "base64")?) -> string,
	--- Gives a random UUID that nobody can guess.
	randomId: () -> string,
}

-- # Events and resources
-- [Events, Net and resources](events.md) explains these.

--- Named events between the scripts of one side.
declare Event: {
	--- Sets this file's handler for an event. Gives `false` and why if it has one already.
	Add: (name: string, handler: Handler) -> (boolean, string?),
	--- Removes this file's handler. Gives `false` and why if it has none.
	Remove: (name: string) -> (boolean, string?),
	--- Calls every handler of the event. Gives `false` if one of them has cancelled it.
	Fire: (name: string, ...any) -> boolean,
	--- In a handler that has not waited, makes `Fire` give `false`.
	Cancel: () -> (),
}

--- Named events between the server and its clients.
declare Net: {
	--- Like `Event.Add`, and the other side may fire it too.
	AddEvent: (name: string, handler: Handler) -> (boolean, string?),
	--- Removes this file's handler.
	RemoveEvent: (name: string) -> (boolean, string?),
	--- On a client, fires an event on the server.
	Send: (name: string, ...any) -> (),
	--- On the server, fires an event on one player's client.
	SendToPlayer: (player: Player, name: string, ...any) -> (),
	--- On the server, fires an event on these players' clients.
	SendToPlayers: (players: { Player }, name: string, ...any) -> (),
	--- On the server, fires an event on every client.
	Broadcast: (name: string, ...any) -> (),
	--- In a handler on the server, gives the player who fired the event.
	Sender: () -> Player?,
}

--- What `Timer.Set` gives and `Timer.Kill` takes.
declare extern type Timer with
end

--- Calls functions again and again.
declare Timer: {
	--- Calls a function at this interval, `times` times. That is once by default, and 0 means until it is killed.
	Set: (action: Handler, milliseconds: number, times: number?, ...any) -> Timer,
	--- Stops a timer.
	Kill: (timer: Timer) -> (),
}

--- The chat of one server. Listen to it with the event `OnChat`.
declare Chat: {
	--- On a client, says something.
	Send: (text: string) -> (),
	--- On the server, sends a line to all its players.
	Broadcast: (text: string) -> (),
}

--- The players, in the style of `Event` and `Net`.
declare World: {
	--- The same as `game.players:list()`.
	GetPlayers: () -> { Player },
}

--- One of the game's resources.
declare extern type ResourceHandle with
	--- Gives the name of its folder.
	function GetName(self): string
	--- Gives whether it is running.
	function GetStatus(self): "stopped" | "starting" | "running" | "stopping"
end

--- The resource that this script belongs to.
declare Resource: {
	--- Its name, or `"main"` outside any resource.
	Name: string,
}

--- Starts and stops resources. The server is in charge, and clients follow it.
declare Resources: {
	--- Starts a resource. Gives `false` and why if it cannot.
	Start: (name: string) -> (boolean, string?),
	--- Stops a resource, and removes what it has made. Gives `false` and why if it cannot.
	Stop: (name: string) -> (boolean, string?),
	--- Stops a resource, and starts it again.
	Restart: (name: string) -> (boolean, string?),
	--- Lists the resources, running or not.
	GetAll: () -> { ResourceHandle },
}

-- # Tests
-- Only tests have these. [Testing your game](game-tests.md) explains them.

--- A server of the simulated fleet.
export type TestServer = {
	--- Its `game.serverId`.
	read id: string,
	--- The place that it runs.
	read place: string,
	--- Runs a function on it, and gives the results or raises the error. The function cannot see the test's locals, so pass them as arguments.
	run: <A..., R...>(self: TestServer, action: (A...) -> R..., A...) -> R...,
	--- Says whether its scripts are still running.
	isOpen: (self: TestServer) -> boolean,
	--- Drains it as a deploy would, and waits until it has closed, saved, and sent what it published.
	drain: (self: TestServer) -> (),
	--- Ends it at once, with nothing saved.
	crash: (self: TestServer) -> (),
	--- Freezes its node for some seconds, and returns at once.
	pause: (self: TestServer, seconds: number) -> (),
}

--- A player of the simulated fleet.
export type TestPlayer = {
	--- Their `player.id`.
	read id: string,
	--- Runs a function among their client scripts, and gives the results or raises the error.
	run: <A..., R...>(self: TestPlayer, action: (A...) -> R..., A...) -> R...,
	--- Gives their server, or `nil` once they are out of the game. It waits while they are between two.
	server: (self: TestPlayer) -> TestServer?,
	--- Gives what they were last told on being sent away, such as `"kicked: be nice"`, or `nil`.
	goodbye: (self: TestPlayer) -> string?,
	--- Has them say goodbye and leave.
	leave: (self: TestPlayer) -> (),
	--- Ends their client with no goodbye, so that the server keeps their seat as it would after a broken link.
	crash: (self: TestPlayer) -> (),
}

--- How a player of the simulated fleet joins.
export type TestLogin = {
	--- Their `player.name`. It is their id by default.
	name: string?,
	--- Their `player.claims`.
	claims: { [string]: any }?,
	--- Their `player.joinData`.
	data: any?,
	--- The place to join, in place of `main`.
	place: string?,
	--- The one server to join.
	server: (TestServer | string)?,
}

--- The type of `fleet`. Each method waits for a tick or more, while the fleet plays on.
declare extern type TestFleet with
	--- Starts a standing server of `main`, and gives it once it is open.
	function start(self): TestServer
	--- Opens a private server, as `game.fleet:reserve` does.
	function reserve(self, place: string, options: { data: any, players: { string }? }?): TestServer
	--- Gives a player who is in the game and running its client scripts. A server is opened if none has room, and a refusal is an error.
	function join(self, id: string, options: TestLogin?): TestPlayer
	--- Lists the servers that are open, oldest first.
	function servers(self): { TestServer }
	--- Gives a key's last saved value, straight from the database.
	function read(self, store: string, key: string): any
	--- Puts a value straight in the database. It raises `locked:` while a session has the key.
	function write(self, store: string, key: string, value: any): ()
	--- Lists the letters that wait for a key, oldest first. One that a session has taken stays until its next save.
	function readMail(self, store: string, key: string): { any }
	--- Gives the saved data of a service's key, or `nil`.
	function readService(self, service: string, key: string): any
	--- Restarts Redis with no data.
	function emptyBroker(self): ()
	--- Takes Redis away.
	function cutBroker(self): ()
	--- Brings Redis back.
	function restoreBroker(self): ()
	--- Has servers that open from now on run the game with these files changed, each given by its path and its text. Drain the old ones to finish the update.
	function deploy(self, files: { [string]: string }?): ()
	--- Reloads every server that is not closing, as a save under `outrigger dev` does.
	function reload(self, files: { [string]: string }?): ()
	--- Has a function answer the game's HTTP requests. It gets `{ url, method, headers, body }`, may wait, and returns `{ status, headers, body }`, or `nil` to break the connection.
	function fakeHttp(self, handler: Handler): ()
	--- Gives the latest lines of the logs, each as `[source] text`. The source is a server's id or a player's.
	function logs(self): { string }
	--- Lets the game's uncaught errors pass if their message holds this text.
	function allowError(self, text: string): ()
	--- Opens no server for a join, a transfer or a `reserve` while there are this many.
	function setMaxServers(self, count: number): ()
	--- Makes each round trip to the database take this many seconds.
	function setStoreDelay(self, seconds: number): ()
	--- Moves the date on by some seconds at once. Services' timers and schedules that are then due run, but no tick passes, so `task.wait` and queues are not affected. Do it while no call of a service is under way.
	function skipTime(self, seconds: number): ()
	--- Sets how many seconds of game time the test may take.
	function setTimeLimit(self, seconds: number): ()
end

--- The simulated fleet that a test drives.
declare fleet: TestFleet
