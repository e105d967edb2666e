extends Node
## Asks whichever gateway answers, and paces the attempts.

const REQUEST_SECONDS: float = 10.0
const FIRST_DELAY: float = 0.1
const LONGEST_DELAY: float = 1.0

var _addresses: Array[String] = []
var _delay: float = FIRST_DELAY


## A bare host is reached as securely as a web export's page was.
func set_addresses(addresses: PackedStringArray) -> void:
	var is_secure: bool = OS.has_feature("web") and JavaScriptBridge.eval("location.protocol") == "https:"
	_addresses.clear()
	for address: String in addresses:
		_addresses.append(
			address.trim_suffix("/") if "://" in address else ("https://" if is_secure else "http://") + address
		)


func current() -> String:
	return _addresses[0] if _addresses else ""


## With a [param body] it is a POST. A failure gives a [code]code[/code] and a [code]message[/code].
func ask(path: String, body: Dictionary = {}) -> Dictionary:
	var gateway: String = current()
	var request := HTTPRequest.new()
	request.timeout = REQUEST_SECONDS
	add_child(request)
	var method: HTTPClient.Method = HTTPClient.METHOD_POST if body else HTTPClient.METHOD_GET
	var text: String = JSON.stringify(body, "", false, true) if body else ""
	var answer: Array = [HTTPRequest.RESULT_CANT_CONNECT, 0, [], PackedByteArray()]
	if request.request(gateway + path, ["Content-Type: application/json"], method, text) == OK:
		answer = await request.request_completed
	request.queue_free()
	var json := JSON.new()
	var status: int = answer[1]
	if json.parse(answer[3].get_string_from_utf8()) == OK and json.data is Dictionary:
		if status == HTTPClient.RESPONSE_OK or "code" in json.data:
			return json.data
	# A proxy in front of the gateways answers in its own way while they are away.
	if answer[0] != HTTPRequest.RESULT_SUCCESS or status >= 500 or status in [408, 429]:
		return {"code": "UNAVAILABLE", "message": "cannot reach " + gateway}
	return {"code": "UNIMPLEMENTED", "message": gateway + " is not a gateway's port for players"}


## Waits longer each time, unevenly so that clients do not return in step, and moves to the next gateway.
func back_off() -> void:
	if _addresses:
		_addresses.append(_addresses.pop_front())
	await get_tree().create_timer(_delay * randf_range(0.5, 1), true, false, true).timeout
	_delay = minf(LONGEST_DELAY, 2 * _delay)


func reset_delay() -> void:
	_delay = FIRST_DELAY
