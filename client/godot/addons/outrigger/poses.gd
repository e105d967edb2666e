extends RefCounted
## Reads the short forms in which a place with a [code]position_precision[/code] sends moves.

const Wire := preload("wire.gd")

const YAW_STEPS: float = 65536.0
const TILT_STEPS: float = 511.0

var _precision: float
## Where each part is on the grid.
var _places: Dictionary = {}


func _init(precision: float) -> void:
	_precision = precision


## Hears of a position that has come in a column.
func note(number: int, at: Vector3) -> void:
	if _precision > 0:
		_places[number] = Vector3i(roundi(at.x / _precision), roundi(at.y / _precision), roundi(at.z / _precision))


func forget(number: int) -> void:
	_places.erase(number)


## Calls [param write] with each part's number, a property and its value. Gives whether the run is sound.
func read(run: PackedByteArray, write: Callable) -> bool:
	var wire := Wire.new(run)
	var number: int = 0
	while wire.at < run.size() and not wire.is_malformed:
		var head: int = wire.varint()
		var place: int = head >> 2 & 3
		number += head >> 4
		if place > 0:
			var steps: Vector3i = _places.get(number, Vector3i.ZERO) if place < 3 else Vector3i.ZERO
			if place == 1:
				steps += Vector3i((wire.fixed(1) ^ 128) - 128, 0, (wire.fixed(1) ^ 128) - 128)
			else:
				steps += Vector3i(_zigzag(wire), _zigzag(wire), _zigzag(wire))
			_places[number] = steps
			write.call(number, "position", Vector3(steps.x * _precision, steps.y * _precision, steps.z * _precision))
		match head & 3:
			1:
				write.call(number, "rotation", Quaternion(Vector3.UP, wire.fixed(2) / YAW_STEPS * TAU))
			2:
				write.call(number, "rotation", _smallest_three(wire.fixed(4)))
			3:
				return false
	return not wire.is_malformed


static func _zigzag(wire: Wire) -> int:
	var value: int = wire.varint()
	return value >> 1 ^ -(value & 1)


static func _smallest_three(bits: int) -> Quaternion:
	var rest := (Vector3(bits >> 20 & 1023, bits >> 10 & 1023, bits & 1023) / TILT_STEPS - Vector3.ONE) / sqrt(2)
	var parts: Array[float] = [rest.x, rest.y, rest.z]
	parts.insert(bits >> 30, sqrt(maxf(0, 1 - rest.length_squared())))
	return Quaternion(parts[0], parts[1], parts[2], parts[3])
