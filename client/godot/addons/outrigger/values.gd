extends RefCounted
## Values to and from the wire. What a server would refuse is a problem here, where it is sent.

const Wire := preload("wire.gd")

const MAX_ARGUMENTS: int = 16
const MAX_LEVELS: int = 8
const MAX_VALUES: int = 256
const MAX_BYTES: int = 32 << 10
## The kinds that are only numbers, with the names of those on the wire and in Godot.
const NUMBERS: Dictionary = {
	"vec2": ["x", "y"],
	"vec3": ["x", "y", "z"],
	"vec4": ["x", "y", "z", "w"],
	"quat": ["x", "y", "z", "w"],
	"color": ["r", "g", "b", "a"],
	"udim2": ["x_scale", "x_offset", "y_scale", "y_offset"],
}
const KINDS: Dictionary = {
	TYPE_BOOL: "flag",
	TYPE_INT: "number",
	TYPE_FLOAT: "number",
	TYPE_STRING: "text",
	TYPE_STRING_NAME: "text",
	TYPE_PACKED_BYTE_ARRAY: "buffer",
	TYPE_VECTOR2: "vec2",
	TYPE_VECTOR3: "vec3",
	TYPE_VECTOR4: "vec4",
	TYPE_QUATERNION: "quat",
	TYPE_TRANSFORM3D: "cframe",
	TYPE_COLOR: "color",
	TYPE_ARRAY: "list",
	TYPE_DICTIONARY: "table",
}

## Why the last values could not be encoded, or empty.
var problem: String
var _instances: Dictionary
var _count: int
var _max_values: int


func _init(instances: Dictionary) -> void:
	_instances = instances


static func pose(position: Vector3, rotation: Quaternion) -> Transform3D:
	return Transform3D(Basis(rotation.normalized()) if rotation.length_squared() > 0 else Basis(), position)


func decode_all(list: Dictionary) -> Array:
	return list.get("values", []).map(decode)


func decode(wire: Dictionary) -> Variant:
	if wire.is_empty():
		return null
	var kind: String = wire.keys().back()
	var value: Variant = wire[kind]
	match kind:
		"flag":
			value = value != 0
		"instance", "player":
			value = _instances.get(value)
		"list":
			value = decode_all(value)
		"cframe":
			value = pose(_numbers("vec3", value.get("position", {})), _numbers("quat", value.get("rotation", {})))
		"table":
			value = {}
			for entry: Dictionary in wire[kind].get("entries", []):
				value[entry.get("key", "")] = decode(entry.get("value", {}))
		_:
			value = _numbers(kind, value) if kind in NUMBERS else value
	return value


## With a [param remote], they must fit what it takes.
func encode_all(args: Array, remote: OutriggerInstance = null, is_answer: bool = false) -> Dictionary:
	problem = "too many arguments: the limit is %d" % MAX_ARGUMENTS if args.size() > MAX_ARGUMENTS else ""
	_count = 0
	_max_values = remote.get("maxValues") if remote else MAX_VALUES
	var values: Array = []
	for index: int in args.size():
		values.append(_encode(args[index], "argument %d" % (index + 1), 0))
	if not problem and Wire.encode("Values", {"values": values}).size() > MAX_BYTES:
		problem = "too large: the limit is 32 KB"
	if not problem and remote and not is_answer:
		_check_accepts(remote.get("accepts"), values)
	return {"values": values}


func _encode(value: Variant, path: String, level: int) -> Dictionary:
	_count += 1
	if _count > _max_values:
		_refuse("too many values: the limit is %d" % _max_values)
	if problem or typeof(value) == TYPE_NIL:
		return {}
	if value is OutriggerInstance:
		# After a move to another server, the same number is some other instance's.
		var number: int = value.number if _instances.get(value.number) == value else 0
		return {"player" if value.is_a("Player") else "instance": number}
	var kind: String = "udim2" if value is OutriggerUDim2 else KINDS.get(typeof(value), "")
	match kind:
		"":
			return _refuse("%s: a value of the type %s cannot be sent" % [path, type_string(typeof(value))])
		"list", "table":
			return _encode_table(value, path, level)
		"number":
			if value is int and clampi(value, -(1 << 53), 1 << 53) != value:
				_refuse("%s: Luau would round %d, so send it as text" % [path, value])
			value = _finite(value, path)
		"cframe":
			var position: Dictionary = _parts("vec3", value.origin, path)
			value = {"position": position, "rotation": _parts("quat", value.basis.get_rotation_quaternion(), path)}
		_:
			value = _parts(kind, value, path) if kind in NUMBERS else value
	return {kind: value}


func _encode_table(table: Variant, path: String, level: int) -> Dictionary:
	if level == MAX_LEVELS:
		return _refuse("%s: nested too deep: the limit is %d levels" % [path, MAX_LEVELS])
	var items: Array = []
	for key: Variant in range(table.size()) if table is Array else table.keys():
		if table is Array:
			items.append(_encode(table[key], "%s[%d]" % [path, key], level + 1))
			if items.back().is_empty():
				return _refuse("%s: a list cannot hold null" % path)
		elif not (key is String or key is StringName):
			return _refuse("%s: a dictionary's keys must be text" % path)
		elif typeof(table[key]) != TYPE_NIL:
			items.append({"key": key, "value": _encode(table[key], "%s.%s" % [path, key], level + 1)})
	return {"table": {"entries": items}} if table is Dictionary and items else {"list": {"values": items}}


func _check_accepts(accepts: String, values: Array) -> void:
	var wanted: PackedStringArray = RegEx.create_from_string("\\s").sub(accepts, "", true).split(",", false)
	for index: int in maxi(wanted.size(), values.size()):
		var want: String = wanted[index] if index < wanted.size() else "nil"
		var value: Dictionary = values[index] if index < values.size() else {}
		var got: String = value.keys()[0].replace("flag", "bool").replace("text", "string") if value else "nil"
		var is_empty_table: bool = got == "list" and value.list["values"].is_empty() and want.begins_with("table")
		if not (got == want.trim_suffix("?") or is_empty_table or (got == "nil" and want.ends_with("?"))):
			_refuse('argument %d must be %s, got %s: the remote accepts "%s"' % [index + 1, want, got, accepts])


func _numbers(kind: String, wire: Dictionary) -> Variant:
	var blanks: Dictionary = {
		"vec2": Vector2(), "vec3": Vector3(), "vec4": Vector4(), "quat": Quaternion(), "color": Color()
	}
	var value: Variant = blanks[kind] if kind in blanks else OutriggerUDim2.new()
	for part: String in NUMBERS[kind]:
		value[part] = wire.get(part, 0.0)
	return value


func _parts(kind: String, value: Variant, path: String) -> Dictionary:
	var wire: Dictionary = {}
	for part: String in NUMBERS[kind]:
		wire[part] = _finite(value[part], path)
	return wire


func _finite(number: float, path: String) -> float:
	if not is_finite(number):
		_refuse("%s: NaN and infinity cannot be sent" % path)
	return number


func _refuse(why: String) -> Dictionary:
	problem = problem if problem else why
	return {}
