class_name OutriggerRemoteFunction
extends OutriggerInstance
## A [code]RemoteFunction[/code].

const Calls := preload("calls.gd")

## Answers the server's calls. It gets their arguments as an array and may wait. It returns an array of
## results, or [method OutriggerResult.failure].
var on_client_invoke: Callable
var _calls: Calls


func invoke_server(args: Array = []) -> OutriggerResult:
	return await _calls.make(self, args)
