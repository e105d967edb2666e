extends RefCounted
## Reads and writes protobuf messages as dictionaries, which have only the fields that are set.

const Schema := preload("schema.gd")

const MAX_DEPTH: int = 64
const VARINT: int = 0
const DELIMITED: int = 2
## Any other type is a message.
const WIRE_TYPES: Dictionary = {
	"bool": 0, "enum": 0, "uint32": 0, "uint64": 0, "double": 1, "fixed64": 1, "string": 2, "bytes": 2, "float": 5
}
const SIZES: Dictionary = {1: 8, 5: 4}

var is_malformed: bool = false
var at: int = 0
var _bytes: PackedByteArray


func _init(bytes: PackedByteArray) -> void:
	_bytes = bytes


static func encode(type: String, message: Dictionary) -> PackedByteArray:
	var out := StreamPeerBuffer.new()
	var fields: Dictionary = Schema.MESSAGES[type]
	for number: int in fields:
		var field: Array = fields[number]
		if message.has(field[0]):
			for value: Variant in message[field[0]] if field[2] else [message[field[0]]]:
				_put(out, number, field[1], value)
	return out.data_array


func read(type: String) -> Dictionary:
	return _message(type, _bytes.size(), 0)


## The next [param size] bytes, as a little-endian number with no sign.
func fixed(size: int) -> int:
	var value: int = 0
	is_malformed = is_malformed or at + size > _bytes.size()
	for index: int in 0 if is_malformed else size:
		value |= _bytes[at + index] << 8 * index
	at += size
	return value


func varint() -> int:
	var value: int = 0
	var shift: int = 0
	while at < _bytes.size() and shift < 64:
		var byte: int = _bytes[at]
		at += 1
		value |= (byte & 127) << shift
		if byte < 128:
			return value
		shift += 7
	is_malformed = true
	return 0


func _message(type: String, end: int, depth: int) -> Dictionary:
	var message: Dictionary = {}
	var fields: Dictionary = Schema.MESSAGES[type]
	while at < end and not is_malformed:
		var tag: int = varint()
		var wire_type: int = tag & 7
		var number: int = varint() if wire_type == VARINT or wire_type == DELIMITED else 0
		var size: int = number if wire_type == DELIMITED else 0 if wire_type == VARINT else SIZES.get(wire_type, -1)
		var stop: int = at + size
		var field: Array = fields.get(tag >> 3, [])
		if size < 0 or size > end - at or depth > MAX_DEPTH:
			is_malformed = true
		elif field and wire_type == WIRE_TYPES.get(field[1], DELIMITED):
			var value: Variant = number if wire_type == VARINT else _value(field[1], stop, depth)
			if field[2]:
				message.get_or_add(field[0], []).append(value)
			else:
				message[field[0]] = value
		elif field and field[2] and wire_type == DELIMITED:
			message.get_or_add(field[0], []).append_array(_packed(field[1], stop))
		elif field:
			is_malformed = true
		at = stop
	return message


func _value(type: String, stop: int, depth: int) -> Variant:
	match type:
		"float":
			return _bytes.decode_float(at)
		"double":
			return _bytes.decode_double(at)
		"bytes", "fixed64":
			return _bytes.slice(at, stop)
		"string":
			return _text(_bytes.slice(at, stop))
	return _message(type, stop, depth + 1)


func _packed(type: String, stop: int) -> Array:
	var values: Array = []
	if WIRE_TYPES[type] == VARINT:
		while at < stop and not is_malformed:
			values.append(varint())
	elif (stop - at) % SIZES[WIRE_TYPES[type]] != 0:
		is_malformed = true
	elif type == "float":
		values = _bytes.slice(at, stop).to_float32_array()
	else:
		values = _bytes.slice(at, stop).to_float64_array()
	return values


## Godot would drop a byte-order mark at the start, and all that follows a zero, which it cannot hold.
static func _text(bytes: PackedByteArray) -> String:
	var pieces := PackedStringArray()
	var start: int = 0
	while start <= bytes.size():
		var zero: int = bytes.find(0, start)
		var end: int = bytes.size() if zero < 0 else zero
		pieces.append((PackedByteArray([32]) + bytes.slice(start, end)).get_string_from_utf8().substr(1))
		start = end + 1
	return "\ufffd".join(pieces)


static func _put(out: StreamPeerBuffer, number: int, type: String, value: Variant) -> void:
	var wire_type: int = WIRE_TYPES.get(type, DELIMITED)
	_put_varint(out, number << 3 | wire_type)
	if wire_type == VARINT:
		_put_varint(out, int(value))
	elif type == "float":
		out.put_float(value)
	elif type == "double":
		out.put_double(value)
	else:
		var bytes: PackedByteArray = (
			value if value is PackedByteArray else value.to_utf8_buffer() if type == "string" else encode(type, value)
		)
		_put_varint(out, bytes.size())
		out.put_data(bytes)


static func _put_varint(out: StreamPeerBuffer, value: int) -> void:
	while value > 127:
		out.put_u8(value & 127 | 128)
		value >>= 7
	out.put_u8(value)
