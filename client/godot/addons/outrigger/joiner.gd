extends RefCounted
## Finds seats through whichever gateway answers, and paces the attempts. Each join of a client has its own.

## The player has a game, or with [code]null[/code] never will.
signal settled(game: OutriggerGame)

const Gateway := preload("gateway.gd")

const FIRST_DELAY_MSEC: float = 100
const LONGEST_DELAY_MSEC: float = 1000
## How long a first join goes on trying.
const PATIENCE_MSEC: int = 15_000
## What no later attempt could change.
const FINAL: Array[String] = [
	"UNAUTHENTICATED", "PERMISSION_DENIED", "NOT_FOUND", "INVALID_ARGUMENT", "FAILED_PRECONDITION"
]

## A player who has lost a server takes any other, and waits out whatever may pass.
var has_played: bool = false
var _gateways: Array
var _request: Dictionary
var _delay: float = FIRST_DELAY_MSEC
var _busy_until: float = 0
var _deadline: float = INF


func _init(gateways: PackedStringArray, request: Dictionary) -> void:
	_gateways = Array(gateways).map(Gateway.url_of) if gateways else [""]
	_request = request


func gateway() -> String:
	return _gateways[0]


## Whether it is neither asking nor backing off.
func is_ready() -> bool:
	return Time.get_ticks_msec() >= _busy_until


## Gives a seat, or a [code]code[/code] and a [code]message[/code], or nothing if it is worth another try.
func ask_for_seat(parent: Node, token: Variant) -> Dictionary:
	_busy_until = INF
	_deadline = minf(_deadline, Time.get_ticks_msec() + PATIENCE_MSEC)
	var proof: Variant = await token.call() if token is Callable else token
	var has_token: bool = proof is String and proof != ""
	var answer: Dictionary = {"code": "NO_TOKEN", "message": "there is no token to log in with"}
	if (has_token or not token is Callable) and is_instance_valid(parent) and parent.is_inside_tree():
		answer = await Gateway.ask(
			parent, gateway(), "/v1/join", _request.merged({"token": proof} if has_token else {})
		)
	_busy_until = 0
	if not "code" in answer:
		_request.erase("serverId")
	elif _goes_on_after(answer.code):
		back_off()
		return {}
	return answer


## Waits longer each time, unevenly so that clients do not return in step, and moves to the next gateway.
func back_off() -> void:
	_gateways.append(_gateways.pop_front())
	_busy_until = Time.get_ticks_msec() + _delay * randf_range(0.5, 1)
	_delay = minf(LONGEST_DELAY_MSEC, 2 * _delay)


func reset_delay() -> void:
	_delay = FIRST_DELAY_MSEC


## Going on may take a less particular request.
func _goes_on_after(code: String) -> bool:
	if not has_played:
		return code == "UNAVAILABLE" and Time.get_ticks_msec() <= _deadline
	if (_request.place or _request.filter) and code in ["NOT_FOUND", "PERMISSION_DENIED"]:
		_request.merge({"place": "", "filter": {}}, true)
		return true
	return not code in FINAL
