class_name OutriggerResult
extends RefCounted
## How a call has ended.

signal _finished

## All that the other side returned.
var values: Array = []
## Why it has failed, or empty.
var error: String = ""
var _remote: OutriggerInstance
var _deadline: float = INF


static func failure(why: String) -> OutriggerResult:
	var result := OutriggerResult.new()
	result.error = why
	return result
