class_name OutriggerClient
extends Node
## Keeps one player in the fleet, through dropped connections, transfers and deploys.
##
## It leaves the game when it leaves the scene tree, so make it an autoload if your scenes change.

## The player is on a server: the first, or a later one. Its messages follow once the handlers have run.
signal arrived(game: OutriggerGame)
signal status_changed(status: Status)
## As a game ends: the reliable messages sent through it that may not have arrived, oldest first. Each has a
## [code]kind[/code], a [code]name[/code], [code]args[/code] and [code]is_lost[/code].
signal undelivered(messages: Array[Dictionary])
## The end. The code is such as [code]KICKED[/code], and the message is for the player. After [method leave]
## both are empty.
signal closed(code: String, message: String)
signal _settled

## While it is resuming, what you send is kept, and the game stays the same.
enum Status { CLOSED, JOINING, PLAYING, RESUMING }

const Gateways := preload("gateways.gd")
const Link := preload("link.gd")
const Schema := preload("schema.gd")
const Visit := preload("visit.gd")

const RESUME_MSEC: int = 15_000
## How long a first join goes on trying, and how long goodbyes may take.
const PATIENCE_MSEC: int = 15_000
const PARTING_MSEC: int = 2000
## What no later attempt could change.
const FINAL: Array[String] = [
	"UNAUTHENTICATED", "PERMISSION_DENIED", "NOT_FOUND", "INVALID_ARGUMENT", "FAILED_PRECONDITION"
]
const WORTH_GOING_ON: Array[String] = ["TRANSFERRED", "SERVER_CLOSED", "BAD_TICKET"]

## The URLs of gateways' ports for players.
@export var gateways: PackedStringArray = ["http://127.0.0.1:7770"]
## In place of a token, where guests are allowed.
@export var guest_name: String = ""
## [code]main[/code] if it is empty.
@export var place: String = ""

## A JWT from your login service, or a [Callable] that gives one at each join and may wait.
var token: Variant = ""
## A secret of at least 16 characters, which fixes a guest's id.
var guest_key: String = Crypto.new().generate_random_bytes(16).hex_encode()
## This server and no other, for the first join.
var server_id: String = ""
## Only a server whose [code]info[/code] has these values.
var filter: Dictionary = {}
## What server scripts get as [code]player.joinData[/code].
var data: Variant = null

var status: Status = Status.CLOSED
## The game on the current server, if the player is on one.
var game: OutriggerGame

var _gateways := Gateways.new()
var _link: Link
var _has_played: bool
## The code and the message, once the end is decided.
var _ending: Array[String] = []


func _init() -> void:
	process_mode = Node.PROCESS_MODE_ALWAYS
	add_child(_gateways, false, Node.INTERNAL_MODE_FRONT)


func _exit_tree() -> void:
	leave()
	if _link:
		_link.write(true)
	_end_game({})


## Gives the first server's game, or [code]null[/code] if [signal closed] comes first.
func join() -> OutriggerGame:
	if status == Status.CLOSED:
		_run()
	if status != Status.CLOSED and not game:
		await _settled
	return game


## Sends what is queued, and says goodbye.
func leave() -> void:
	if game:
		game._outbox.flush()
	_end("", "")


## The public servers that take players, as the result's values. Each has a [code]serverId[/code],
## [code]place[/code], [code]players[/code], [code]maxPlayers[/code] and [code]info[/code].
func list_servers(of_place: String = "") -> OutriggerResult:
	if status == Status.CLOSED:
		_gateways.set_addresses(gateways)
	var answer: Dictionary = await _gateways.ask("/v1/servers?place=" + of_place.uri_encode())
	var result := OutriggerResult.failure(answer.get("message", ""))
	result.values = answer.get("servers", [])
	return result


func _run() -> void:
	_gateways.set_addresses(gateways)
	_ending = []
	_has_played = false
	var request: Dictionary = {
		"place": place, "serverId": server_id, "filter": filter, "data": data
	}
	var seat: Dictionary = {}
	while not _ending:
		_set_status(Status.JOINING)
		seat = seat if seat else await _find_seat(request)
		var goodbye: Dictionary = await _see_out(Visit.new(seat))
		_end_game(goodbye)
		var reason: String = Schema.REASONS.get(goodbye.get("reason"), "UNKNOWN")
		if goodbye and not reason in WORTH_GOING_ON:
			_end(reason, goodbye.get("detail", ""))
		seat = goodbye.get("transfer", {})
		if not seat and not _ending:
			await _gateways.back_off()
	_set_status(Status.CLOSED)
	closed.emit(_ending[0], _ending[1])
	_settled.emit()


## A player who has lost a server takes any other, and waits out whatever may pass.
func _find_seat(request: Dictionary) -> Dictionary:
	var deadline: int = Time.get_ticks_msec() + PATIENCE_MSEC
	while not _ending:
		var proof: String = await token.call() if token is Callable else token
		var login: Dictionary = {"token": proof} if proof else {"guestName": guest_name, "guestKey": guest_key}
		var answer: Dictionary = await _gateways.ask("/v1/join", request.merged(login))
		var code: String = answer.get("code", "")
		if not code:
			request.erase("serverId")
			return answer
		if _has_played and (request.place or request.filter) and code in ["NOT_FOUND", "PERMISSION_DENIED"]:
			request.merge({"place": "", "filter": {}}, true)
		elif code in FINAL if _has_played else code != "UNAVAILABLE" or Time.get_ticks_msec() > deadline:
			_end(code, answer.get("message", ""))
		if not _ending:
			await _gateways.back_off()
	return {}


## Carries a visit over one socket after another, until it ends or cannot be resumed in time.
func _see_out(visit: Visit) -> Dictionary:
	var deadline: int = Time.get_ticks_msec() + RESUME_MSEC
	var is_direct: bool = true
	while not _ending and Time.get_ticks_msec() < deadline:
		# A gateway can relay to any node, and knows whether that node is gone.
		_link = Link.new(visit, visit.url if is_direct and visit.url else _gateways.current())
		var goodbye: Dictionary = await _carry(visit)
		var was_heard: bool = _link.was_heard
		_link = null
		if goodbye or _ending:
			return goodbye
		is_direct = not is_direct
		if game:
			_set_status(Status.RESUMING)
		if was_heard:
			deadline = Time.get_ticks_msec() + RESUME_MSEC
			_gateways.reset_delay()
		else:
			await _gateways.back_off()
	return {}


## Gives the server's goodbye, or nothing if the socket breaks.
func _carry(visit: Visit) -> Dictionary:
	var goodbye: Dictionary = {}
	var parting_until: float = INF
	while Time.get_ticks_msec() < parting_until:
		var updates: Array[Dictionary] = _link.read()
		if game and _link.was_heard:
			_set_status(Status.PLAYING)
		for update: Dictionary in updates:
			if "goodbye" in update:
				goodbye = update.goodbye.merged({"reason": 0})
			elif not _ending:
				_take(update, visit)
		if visit.is_malformed:
			_end_as_malformed()
		if visit.is_flooding():
			_end("FLOODING", "more was sent than the server could take")
		if game:
			game._poll()
		if goodbye or _ending:
			parting_until = minf(parting_until, Time.get_ticks_msec() + PARTING_MSEC)
		_link.write(parting_until < INF)
		if _link.is_dead() or not is_inside_tree():
			break
		await get_tree().process_frame
	return goodbye


func _take(update: Dictionary, visit: Visit) -> void:
	if "welcome" in update:
		_end_game({})
		game = OutriggerGame.new(update.welcome, visit)
	var current: OutriggerGame = game
	if not current or not current._apply(update):
		_end_as_malformed()
		return
	if "welcome" in update:
		_has_played = true
		_set_status(Status.PLAYING)
		arrived.emit(current)
		_settled.emit()
	current._deliver(update)


func _end_as_malformed() -> void:
	_end("MALFORMED", "the server sent what this client cannot read")


## The first cause is the one that counts.
func _end(code: String, message: String) -> void:
	if not _ending:
		_ending = [code, message]


func _end_game(goodbye: Dictionary) -> void:
	var last: OutriggerGame = game
	game = null
	if last:
		var messages: Array[Dictionary] = last._end(goodbye)
		if messages:
			undelivered.emit(messages)


func _set_status(next: Status) -> void:
	if game:
		game._outbox.set_linked(next == Status.PLAYING)
	if status != next:
		status = next
		status_changed.emit(next)
