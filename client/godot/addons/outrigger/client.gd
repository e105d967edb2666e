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

## While it is resuming, what you send is kept, and the game stays the same.
enum Status { CLOSED, JOINING, PLAYING, RESUMING }

const Gateway := preload("gateway.gd")
const Joiner := preload("joiner.gd")
const Link := preload("link.gd")
const Schema := preload("schema.gd")
const Visit := preload("visit.gd")

const RESUME_MSEC: int = 15_000
const WORTH_GOING_ON: Array[String] = ["TRANSFERRED", "SERVER_CLOSED", "BAD_TICKET"]

## The URLs of gateways' ports for players.
@export var gateways: PackedStringArray = ["http://127.0.0.1:7770"]
## In place of a token, where guests are allowed.
@export var guest_name: String = ""
## [code]main[/code] if it is empty.
@export var place: String = ""

## A JWT from your login service, or a [Callable] that gives one, or nothing, at each join and may wait.
var token: Variant = ""
## A secret of at least 16 characters, which fixes a guest's id.
var guest_key: String = Crypto.new().generate_random_bytes(16).hex_encode()
## This server and no other, for the first join.
var server_id: String = ""
## Only a server whose [code]info[/code] has these values.
var filter: Dictionary = {}
## What server scripts get as [code]player.joinData[/code]. It is sent as JSON, so it cannot hold a vector.
var data: Variant = null

var status: Status = Status.CLOSED
## The game on the current server, if the player is on one.
var game: OutriggerGame

## It is there from a join until the end.
var _joiner: Joiner
var _visit: Visit
var _link: Link
## Whether the next socket goes straight to the node, and until when the visit can be resumed.
var _is_direct: bool
var _deadline: int
## The links whose goodbyes are still on their way.
var _parting: Array[Link] = []


func _init() -> void:
	process_mode = Node.PROCESS_MODE_ALWAYS


func _exit_tree() -> void:
	leave()


func _process(_delta: float) -> void:
	_parting = _parting.filter(func(link: Link) -> bool: return link.part())
	if game:
		game._poll()
	if _link:
		_carry(_link)
	elif _joiner and _joiner.is_ready():
		_connect()


## Gives the first server's game, or [code]null[/code] if [signal closed] comes first.
func join() -> OutriggerGame:
	if not _joiner:
		var request: Dictionary = {"place": place, "serverId": server_id, "filter": filter, "data": data}
		_joiner = Joiner.new(
			gateways, request.merged({"guestName": guest_name, "guestKey": guest_key} if guest_name else {})
		)
		_set_status(Status.JOINING)
	return await _joiner.settled if _joiner and not game else game


## Sends what is queued, and says goodbye.
func leave() -> void:
	if game:
		game._outbox.flush()
	_close("", "")


## The public servers that take players, as the result's values. Each has a [code]serverId[/code],
## [code]place[/code], [code]players[/code], [code]maxPlayers[/code] and [code]info[/code].
func list_servers(of_place: String = "") -> OutriggerResult:
	var gateway: String = _joiner.gateway() if _joiner else Gateway.url_of(gateways[0])
	var answer: Dictionary = await Gateway.ask(self, gateway, "/v1/servers?place=" + of_place.uri_encode())
	var result := OutriggerResult.failure(answer.get("message", ""))
	result.values = answer.get("servers", [])
	return result


func _connect() -> void:
	var joiner: Joiner = _joiner
	if not _visit:
		var answer: Dictionary = await joiner.ask_for_seat(self, token)
		if joiner == _joiner and "code" in answer:
			_close(answer.code, answer.get("message", ""))
		elif joiner == _joiner and answer:
			_begin_visit(answer)
	elif Time.get_ticks_msec() < _deadline:
		# A gateway can relay to any node, and knows whether that node is gone.
		_link = Link.new(_visit, _visit.url if _is_direct and _visit.url else joiner.gateway())
		_is_direct = not _is_direct
	else:
		_move_on({})


func _begin_visit(seat: Dictionary) -> void:
	_visit = Visit.new(seat)
	_is_direct = true
	_deadline = Time.get_ticks_msec() + RESUME_MSEC


## Any handler may close the client, after which the link is no longer its own.
func _carry(link: Link) -> void:
	var updates: Array[Dictionary] = link.read()
	if game and link.was_heard:
		_set_status(Status.PLAYING)
	for update: Dictionary in updates:
		if link == _link and "goodbye" in update:
			_hear_goodbye(update.goodbye)
		elif link == _link:
			_take(update)
	if link != _link:
		return
	if game:
		game._outbox.flush()
	link.write()
	if _visit.is_malformed:
		_close_as_malformed()
	elif _visit.is_flooding():
		_close("FLOODING", "more was sent than the server could take")
	elif link.is_dead():
		_lose_link()


func _lose_link() -> void:
	if _link.was_heard:
		_deadline = Time.get_ticks_msec() + RESUME_MSEC
		_joiner.reset_delay()
	else:
		_joiner.back_off()
	_link = null
	if game:
		_set_status(Status.RESUMING)


func _take(update: Dictionary) -> void:
	var joiner: Joiner = _joiner
	if "welcome" in update:
		_end_game({})
	if "welcome" in update and joiner == _joiner:
		game = OutriggerGame.new(update.welcome, _visit)
	var current: OutriggerGame = game
	if not current or not current._apply(update):
		_close_as_malformed()
		return
	if "welcome" in update:
		joiner.has_played = true
		joiner.reset_delay()
		_set_status(Status.PLAYING)
	if "welcome" in update and current == game:
		arrived.emit(current)
		joiner.settled.emit(game)
	current._deliver(update)


func _hear_goodbye(goodbye: Dictionary) -> void:
	var reason: String = Schema.REASONS.get(goodbye.get("reason"), "UNKNOWN")
	if reason in WORTH_GOING_ON:
		_move_on(goodbye)
	else:
		_close(reason, goodbye.get("detail", ""), goodbye)


func _move_on(goodbye: Dictionary) -> void:
	_end_visit()
	if "transfer" in goodbye:
		_begin_visit(goodbye.transfer)
	else:
		_joiner.back_off()
	_end_game(goodbye)
	if _joiner:
		_set_status(Status.JOINING)


func _close_as_malformed() -> void:
	_close("MALFORMED", "the server sent what this client cannot read")


func _close(code: String, message: String, goodbye: Dictionary = {}) -> void:
	var joiner: Joiner = _joiner
	_joiner = null
	if joiner:
		_end_visit()
		_end_game(goodbye)
		if not _joiner:
			_set_status(Status.CLOSED)
		closed.emit(code, message)
		joiner.settled.emit(null)


func _end_visit() -> void:
	if _link and _link.part():
		_parting.append(_link)
	_link = null
	_visit = null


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
