extends RefCounted
## Gathers messages into frames, and keeps the reliable ones until the server has run them.
##
## Each frame is stamped as a tick of its own, and holds no more of a remote's messages than a tick may.
## So a burst waits its turn on the server, and none of it is dropped for its rate.

const Values := preload("values.gd")
const Visit := preload("visit.gd")
const Wire := preload("wire.gd")

const PER_REMOTE: int = 6
const MAX_MESSAGES: int = 1024
## Of a frame's 64 KiB, this leaves room for each message's tag and length.
const MAX_BYTES: int = 56 << 10

var values: Values
var is_closed: bool = false
var _visit: Visit
var _run: int
var _tick: int = 0
var _messages: Array[PackedByteArray] = []
var _bytes: int = 0
var _counts: Dictionary = {}
var _sent: int = 0
## Each has how many messages were sent before it.
var _unconfirmed: Array[Dictionary] = []
## While there is no socket, how many had been sent when it broke.
var _sent_with_link: float = INF


func _init(visit: Visit, run: int, instances: Dictionary) -> void:
	_visit = visit
	_run = run
	values = Values.new(instances)


func logged(problem: String) -> String:
	if problem:
		push_error("Outrigger: " + problem)
	return problem


## Gives why it cannot be sent, or nothing. [param sent] describes it, if the game is to be told should it not arrive.
func send_values(
	kind: String, fields: Dictionary, args: Array, remote: OutriggerInstance, sent: Dictionary = {}
) -> String:
	if remote and remote.destroyed and not is_closed:
		return 'the remote "%s" is destroyed' % remote.name
	fields.args = values.encode_all(args, remote)
	if values.problem:
		return values.problem
	return send(kind, fields, sent.merged({"args": Wire.encode("Values", fields.args)}) if sent else {})


func send(kind: String, fields: Dictionary, sent: Dictionary = {}) -> String:
	if is_closed:
		return "the player has left this server: use the client's game"
	var message: PackedByteArray = Wire.encode("Message", {kind: fields})
	var remote: int = fields.get("remote", 0)
	if _messages.size() == MAX_MESSAGES or _bytes + message.size() > MAX_BYTES or _counts.get(remote) == PER_REMOTE:
		flush()
	_messages.append(message)
	_bytes += message.size()
	if remote:
		_counts[remote] = _counts.get(remote, 0) + 1
	if sent:
		_unconfirmed.append(sent.merged({"earlier": _sent}))
	_sent += 1
	return ""


func flush() -> void:
	if _messages:
		_tick += 1
		_visit.keep(Wire.encode("ClientFrame", {"tick": _tick, "messages": _messages, "run": _run}))
	_messages = []
	_bytes = 0
	_counts.clear()


func confirm(handled: int) -> void:
	if handled > 0:
		_unconfirmed = _unconfirmed.filter(func(it: Dictionary) -> bool: return it.earlier >= handled)


func set_linked(is_linked: bool) -> void:
	_sent_with_link = INF if is_linked else minf(_sent_with_link, _sent)


## Takes the goodbye, if there was one, and gives what may not have arrived. Call it once the mirror is empty.
func undelivered(goodbye: Dictionary) -> Array[Dictionary]:
	confirm(goodbye.get("handled", 0))
	for message: Dictionary in _unconfirmed:
		message.is_lost = message.earlier >= goodbye.get("handled", _sent_with_link)
		message.erase("earlier")
		if message.args is PackedByteArray:
			message.args = values.decode_all(Wire.new(message.args).read("Values"))
	return _unconfirmed
