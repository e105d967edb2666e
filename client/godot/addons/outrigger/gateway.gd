extends RefCounted
## A gateway's JSON calls.

const REQUEST_SECONDS: float = 10.0


## A bare host is reached as securely as a web export's page was.
static func url_of(address: String) -> String:
	if "://" in address:
		return address.trim_suffix("/")
	var is_secure: bool = OS.has_feature("web") and JavaScriptBridge.eval("location.protocol") == "https:"
	return ("https://" if is_secure else "http://") + address


## With a [param body] it is a POST. A failure gives a [code]code[/code] and a [code]message[/code].
static func ask(parent: Node, gateway: String, path: String, body: Dictionary = {}) -> Dictionary:
	var request := HTTPRequest.new()
	request.timeout = REQUEST_SECONDS
	parent.add_child(request, false, Node.INTERNAL_MODE_BACK)
	var method: HTTPClient.Method = HTTPClient.METHOD_POST if body else HTTPClient.METHOD_GET
	var text: String = JSON.stringify(body, "", false, true) if body else ""
	var answer: Array = [HTTPRequest.RESULT_CANT_CONNECT, 0, [], PackedByteArray()]
	if request.request(gateway + path, ["Content-Type: application/json"], method, text) == OK:
		# A request that leaves the scene tree is cancelled, and would not say so.
		request.tree_exited.connect(request.request_completed.emit.bindv(answer))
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
