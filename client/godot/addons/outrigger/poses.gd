extends RefCounted
## Reads the short forms in which a place with a [code]position_precision[/code] sends moves.

const Wire := preload("wire.gd")

const YAW_STEPS: float = 65536.0
const TILT_STEPS: float = 511.0

var _precision: float
## Where each part is on the grid, and how it is turned.
var _places: Dictionary = {}
var _rotations: Dictionary = {}


func _init(precision: float) -> void:
	_precision = precision


## Hears of a property that has come in a column.
func note(number: int, property: String, value: Variant) -> void:
	if _precision > 0 and property == "position" and value is Vector3:
		var at: Vector3 = value
		_places[number] = Vector3i(roundi(at.x / _precision), roundi(at.y / _precision), roundi(at.z / _precision))
	elif _precision > 0 and property == "rotation" and value is Quaternion:
		_rotations[number] = value


func forget(number: int) -> void:
	_places.erase(number)
	_rotations.erase(number)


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
				steps += Vector3i(_signed(wire), 0, _signed(wire))
			else:
				steps += Vector3i(_zigzag(wire), _zigzag(wire), _zigzag(wire))
			_places[number] = steps
			write.call(number, "position", Vector3(steps.x * _precision, steps.y * _precision, steps.z * _precision))
		if head & 3:
			var last: Quaternion = _rotations.get(number, Quaternion.IDENTITY)
			_rotations[number] = _turn(head & 3, last, wire)
			write.call(number, "rotation", _rotations[number])
	return not wire.is_malformed


static func _turn(form: int, last: Quaternion, wire: Wire) -> Quaternion:
	if form == 1:
		return Quaternion(Vector3.UP, wire.fixed(2) / YAW_STEPS * TAU)
	if form == 2:
		var bits: int = wire.fixed(4)
		var steps := Vector3(bits >> 20 & 1023, bits >> 10 & 1023, bits & 1023) - Vector3.ONE * TILT_STEPS
		return _smallest_three(bits >> 30, steps)
	var parts: Array[float] = [last.x, last.y, last.z, last.w]
	var largest: int = Vector4(last.x, last.y, last.z, last.w).max_axis_index()
	parts.remove_at(largest)
	var from := (Vector3(parts[0], parts[1], parts[2]) * sqrt(2) * TILT_STEPS).round()
	return _smallest_three(largest, from + Vector3(_signed(wire), _signed(wire), _signed(wire)))


static func _signed(wire: Wire) -> int:
	return (wire.fixed(1) ^ 128) - 128


static func _zigzag(wire: Wire) -> int:
	var value: int = wire.varint()
	return value >> 1 ^ -(value & 1)


static func _smallest_three(largest: int, steps: Vector3) -> Quaternion:
	var rest := steps / TILT_STEPS / sqrt(2)
	var parts: Array[float] = [rest.x, rest.y, rest.z]
	parts.insert(largest, sqrt(maxf(0, 1 - rest.length_squared())))
	return Quaternion(parts[0], parts[1], parts[2], parts[3])
