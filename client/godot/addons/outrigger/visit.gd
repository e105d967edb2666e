extends RefCounted
## The client's half of one visit, across the sockets that carry it, with no I/O.

const Wire := preload("wire.gd")

const PROTOCOL_VERSION: int = 1
## The server is told what has been read after this many bytes, so that it can let go of them.
const ACK_BYTES: int = 64 << 10
## On a slow link the server's pings are stuck behind its other frames, and it has to hear from us all the same.
const ACK_MSEC: int = 3500
const BACKLOG_BYTES: int = 16 << 20

var url: String
var is_malformed: bool = false
var _ticket: String
var _resume_token: String = ""
## The frames of an update that is not yet whole, merged, and the pieces of such a frame.
var _partial: Dictionary = {}
var _pieces := PackedByteArray()
var _received: int = 0
var _replied_at: int = 0
var _unacknowledged_bytes: int = 0
## A hello, a pong or an acknowledgement that is waiting to be sent.
var _reply: Dictionary = {}
## The frames after the acknowledged ones.
var _kept: Array[PackedByteArray] = []
var _kept_bytes: int = 0
var _acknowledged: int = 0
## How many of those this socket has carried. It is negative until the server has said where to go on from.
var _sent: int = -1


func _init(seat: Dictionary) -> void:
	_ticket = seat.get("ticket", "")
	url = seat.get("url", "")


## Call it for each new socket.
func greet() -> void:
	var hello: Dictionary = {"protocol_version": PROTOCOL_VERSION, "resumable": true, "takes_pieces": true}
	hello.merge({"resume_token": _resume_token, "received": _received} if _resume_token else {"ticket": _ticket})
	_reply = {"hello": hello}
	_sent = -1


func keep(frame: PackedByteArray) -> void:
	_kept.append(frame)
	_kept_bytes += frame.size()


func is_flooding() -> bool:
	return _kept_bytes > BACKLOG_BYTES


## The next frame for the socket, which is empty if there is none.
func next_frame() -> PackedByteArray:
	var frame := PackedByteArray()
	if _reply:
		frame = Wire.encode("ClientFrame", _reply)
		_reply = {}
	elif _sent >= 0 and _sent < _kept.size():
		frame = _kept[_sent]
		_sent += 1
	return frame


## Gives a whole update or a goodbye, if this frame completes one.
func receive(bytes: PackedByteArray) -> Dictionary:
	var frame: Dictionary = _decode(bytes)
	if is_malformed or "goodbye" in frame:
		return frame
	if "status" in frame:
		_take_status(frame.status)
		return {}
	_received += 1
	_unacknowledged_bytes += bytes.size()
	if _unacknowledged_bytes >= ACK_BYTES or Time.get_ticks_msec() - _replied_at >= ACK_MSEC:
		_acknowledge()
	if "piece" in frame:
		_pieces.append_array(frame.piece)
		if not frame.get("is_last_piece"):
			return {}
		frame = _decode(_pieces)
		_pieces = PackedByteArray()
	for key: String in frame:
		if key in _partial and frame[key] is Array:
			_partial[key].append_array(frame[key])
		else:
			_partial[key] = frame[key]
	var whole: Dictionary = _partial if _partial.get("tick") else {}
	_partial = {} if whole else _partial
	return whole


func _decode(bytes: PackedByteArray) -> Dictionary:
	var wire := Wire.new(bytes)
	var frame: Dictionary = wire.read("ServerFrame")
	is_malformed = wire.is_malformed
	return {} if is_malformed else frame


func _take_status(status: Dictionary) -> void:
	_resume_token = status.get("resume_token", _resume_token)
	var count: int = clampi(status.get("received", 0) - _acknowledged, 0, _kept.size())
	for frame: PackedByteArray in _kept.slice(0, count):
		_kept_bytes -= frame.size()
	_kept = _kept.slice(count)
	_acknowledged += count
	_sent = maxi(0, _sent - count)
	_reply.pong = status.get("ping", 0)
	_acknowledge()


func _acknowledge() -> void:
	_reply.received = _received
	_unacknowledged_bytes = 0
	_replied_at = Time.get_ticks_msec()
