extends SceneTree
## Joins and leaves at awkward moments. Its argument is the gateway.

var _client := OutriggerClient.new()
var _endings: Array[String] = []


func _initialize() -> void:
	_client.gateways = [OS.get_cmdline_user_args()[0]]
	_client.guest_name = "ann"
	_client.closed.connect(func(code: String, _message: String) -> void: _endings.append(code))
	root.add_child.call_deferred(_client)
	var first: OutriggerGame = await _client.join()
	assert(first, "a join may come before the client is in the tree")

	_client.leave()
	assert(first.world.destroyed and await _client.join() not in [first, null], "a join may follow a leave at once")

	_client.leave()
	_client.join()
	for _frame: int in 2:
		await process_frame
	root.remove_child(_client)
	root.add_child(_client)
	assert(await _client.join() and _endings.size() == 3, "leaving the tree ends a join that is under way")

	_client.leave.call_deferred()
	await _client.closed
	assert(await _client.join(), "a handler of closed may join")

	_client.leave()
	_client.token = func() -> Variant: return null
	assert(not await _client.join() and _endings.back() == "NO_TOKEN", "a missing token does not make a guest")

	_client.token = ""
	_client.arrived.connect(func(_game: OutriggerGame) -> void: _client.leave(), CONNECT_ONE_SHOT)
	assert(not await _client.join() and await _client.join(), "a handler of arrived may leave")
	print("is sound")
	quit()
