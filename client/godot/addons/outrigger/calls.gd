extends RefCounted
## Calls in both directions. Each one that is made ends, with an answer or with an error.

const Outbox := preload("outbox.gd")

const MAX_ERROR_LENGTH: int = 1024

var _outbox: Outbox
var _waiting: Dictionary = {}
var _last_id: int = 0


func _init(outbox: Outbox) -> void:
	_outbox = outbox


func make(remote: OutriggerInstance, args: Array) -> OutriggerResult:
	_last_id += 1
	var result := OutriggerResult.failure(
		_outbox.send_values("call", {"remote": remote.number, "id": _last_id}, args, remote)
	)
	if not result.error:
		result._remote = remote
		if remote.get("timeout") > 0:
			result._deadline = Time.get_ticks_msec() + 1000.0 * remote.get("timeout")
		_waiting[_last_id] = result
		await result._finished
	return result


func finish(id: int, values: Array, error: String) -> void:
	var result: OutriggerResult = _waiting.get(id)
	if _waiting.erase(id):
		result.values = values
		result.error = error
		result._finished.emit()


## Ends those that can no longer be answered.
func review() -> void:
	for id: int in _waiting.keys():
		var result: OutriggerResult = _waiting.get(id)
		if _outbox.is_closed:
			finish(id, [], "the player has left the server")
		elif result and result._remote.destroyed:
			finish(id, [], 'the remote "%s" is destroyed' % result._remote.name)
		elif result and Time.get_ticks_msec() >= result._deadline:
			finish(id, [], "the call timed out after %s s" % result._remote.get("timeout"))


func answer(id: int, remote: OutriggerInstance, handler: Callable, args: Array) -> void:
	var reply: Dictionary = {"error": "nothing is assigned to onClientInvoke"}
	if handler.is_valid():
		var results: Variant = await handler.call(args)
		if results is OutriggerResult and not results.error:
			results = results.values
		if results is Array:
			var encoded: Dictionary = _outbox.values.encode_all(results, remote, true)
			reply = {"error": _outbox.values.problem} if _outbox.values.problem else {"results": encoded}
		elif results is OutriggerResult:
			reply = {"error": results.error.left(MAX_ERROR_LENGTH)}
		else:
			reply = {"error": "onClientInvoke must return a list of results"}
	_outbox.send("answer", reply.merged({"call": id}))
