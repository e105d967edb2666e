class_name OutriggerGame
extends RefCounted
## The game as it is on one server. Each server that the player arrives at gives a new one.

signal player_joined(player: OutriggerInstance)
signal player_left(player: OutriggerInstance)
## What Luau sends with [code]Net.SendToPlayer[/code].
signal net_event(event: String, args: Array)
## A line of chat. The server's own have no speaker.
signal chatted(speaker: OutriggerInstance, text: String)
## An uncaught error in the server's scripts, under [code]outrigger dev[/code].
signal script_error(message: String)
## After each of the server's ticks in which it had something to say.
signal updated(tick: int)
## The player is no longer on this server. Everything in its tree is then destroyed.
signal ended

const Calls := preload("calls.gd")
const Mirror := preload("mirror.gd")
const Outbox := preload("outbox.gd")
const Smoothing := preload("smoothing.gd")
const Visit := preload("visit.gd")

const MAX_CHARS: int = 1024

var server_id: String
var place: String
## The server's ticks a second.
var tick_rate: int
var world: OutriggerInstance
var local_player: OutriggerInstance

var _mirror: Mirror
var _outbox: Outbox
var _calls: Calls
var _smoothing: Smoothing
var _players: OutriggerInstance
var _resources: OutriggerInstance
## The remotes whose messages are waiting for a first handler.
var _unheard: Dictionary = {}


func _init(welcome: Dictionary, visit: Visit) -> void:
	server_id = welcome.get("server_id", "")
	place = welcome.get("place", "")
	tick_rate = welcome.get("tick_rate", 0)
	_mirror = Mirror.new(welcome)
	_outbox = Outbox.new(visit, welcome.get("run", 0), _mirror.instances)
	_calls = Calls.new(_outbox)
	_smoothing = Smoothing.new(tick_rate)
	world = _mirror.instances[Mirror.WORLD]
	_players = _mirror.instances[Mirror.PLAYERS]
	_resources = _mirror.instances[Mirror.RESOURCES]
	_players.child_added.connect(player_joined.emit)
	_players.child_removed.connect(player_left.emit)


## Each has the properties [code]id[/code] and [code]character[/code].
func players() -> Array[OutriggerInstance]:
	return _players.children()


## The names of the resources that are running.
func resources() -> PackedStringArray:
	return _resources.children().map(str)


## The server's Unix time in seconds.
func server_time() -> float:
	return _smoothing.server_time()


## Where to draw a part now, so that it moves smoothly between the server's ticks.
func interpolated(part: OutriggerInstance) -> Transform3D:
	if part and part.is_a("Part"):
		return _smoothing.interpolated(part)
	_outbox.logged("only a Part has a position to interpolate")
	return Transform3D()


## For [code]Net.AddEvent[/code]. Gives why it cannot be sent, which is also logged, or else nothing.
func send_net(event: String, args: Array = []) -> String:
	if event.length() > MAX_CHARS:
		return _outbox.logged("an event's name is too long: the limit is %d characters" % MAX_CHARS)
	return _outbox.logged(_outbox.send_values("net_event", {"name": event}, args, null, {"kind": "net", "name": event}))


## Gives why it cannot be sent, which is also logged, or else nothing.
func chat(text: String) -> String:
	if text.length() > MAX_CHARS:
		return _outbox.logged("a chat line is too long: the limit is %d characters" % MAX_CHARS)
	return _outbox.logged(_outbox.send("chat", {"text": text}, {"kind": "chat", "name": "", "args": [text]}))


## Gives whether the update is sound.
func _apply(update: Dictionary) -> bool:
	_outbox.confirm(update.get("handled", 0))
	_smoothing.hear(update.get("time_ms", 0))
	var is_sound: bool = _mirror.apply(update, _make)
	if "welcome" in update:
		local_player = _mirror.instances.get(update.welcome.get("player"))
	return is_sound


func _deliver(update: Dictionary) -> void:
	for message: Dictionary in update.get("messages", []):
		for kind: String in message:
			if not _outbox.is_closed:
				_hear(kind, message[kind])
	if not _outbox.is_closed:
		updated.emit(update.tick)


func _poll() -> void:
	for remote: OutriggerRemote in _unheard.keys():
		if remote._release_early() or remote.destroyed:
			_unheard.erase(remote)
	_calls.review()
	_outbox.flush()


func _end(goodbye: Dictionary) -> Array[Dictionary]:
	_outbox.is_closed = true
	_calls.review()
	ended.emit()
	_mirror.remove(_mirror.instances.keys())
	return _outbox.undelivered(goodbye)


func _make(kind: String) -> OutriggerInstance:
	if kind == "RemoteFunction":
		var function := OutriggerRemoteFunction.new()
		function._calls = _calls
		return function
	if kind.ends_with("Remote"):
		var remote := OutriggerRemote.new()
		remote._outbox = _outbox
		return remote
	return OutriggerInstance.new()


func _hear(kind: String, message: Variant) -> void:
	if kind == "script_error":
		script_error.emit(message)
	if not message is Dictionary:
		return
	var args: Array = _outbox.values.decode_all(message.get("args", message.get("results", {})))
	var remote: OutriggerInstance = _mirror.instances.get(message.get("remote"))
	match kind:
		"fire" when remote is OutriggerRemote:
			remote._hear(args)
			_unheard[remote] = true
		"call":
			var handler: Callable = remote.on_client_invoke if remote is OutriggerRemoteFunction else Callable()
			_calls.answer(message.get("id", 0), remote, handler, args)
		"answer":
			var error: String = message.get("error", "")
			_calls.finish(message.get("call", 0), args, "failed" if "error" in message and not error else error)
		"net_event":
			net_event.emit(message.get("name", ""), args)
		"chat":
			chatted.emit(_mirror.instances.get(message.get("player")), message.get("text", ""))
