class_name OutriggerRemote
extends OutriggerInstance
## A [code]Remote[/code] or an [code]UnreliableRemote[/code].

## Up to 64 messages wait for the first handler.
signal on_client(args: Array)

const Outbox := preload("outbox.gd")

const MAX_EARLY: int = 64

## How many messages came before the first handler, beyond those that waited for it.
var dropped: int = 0
var _outbox: Outbox
var _early: Array[Array] = []
var _was_connected: bool = false


## Gives why it cannot be sent, which is also logged, or else nothing.
func fire_server(args: Array = []) -> String:
	var sent: Dictionary = {"kind": "remote", "name": get_full_name()} if kind == "Remote" else {}
	return _outbox.logged(_outbox.send_values("fire", {"remote": number}, args, self, sent))


func _hear(args: Array) -> void:
	if _release_early():
		on_client.emit(args)
	elif _early.size() < MAX_EARLY:
		_early.append(args)
	else:
		dropped += 1


## Gives whether it has had a handler.
func _release_early() -> bool:
	_was_connected = _was_connected or not on_client.get_connections().is_empty()
	while _was_connected and _early:
		on_client.emit(_early.pop_front())
	return _was_connected
