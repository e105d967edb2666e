extends RefCounted
## Carries a visit over one WebSocket.

const Visit := preload("visit.gd")
const Wire := preload("wire.gd")

## A server sends a status every three seconds, so a socket that is silent for this long is dead.
const SILENCE_MSEC: int = 7000
## A server sends up to 4 MiB ahead of what has been acknowledged.
const INBOUND_BYTES: int = 8 << 20
const OUTBOUND_BYTES: int = 1 << 20
const PARTING_MSEC: int = 2000

var was_heard: bool = false
var _visit: Visit
var _socket := WebSocketPeer.new()
var _heard_at: int = Time.get_ticks_msec()
var _parting_until: float = INF
var _has_parted: bool = false


func _init(visit: Visit, address: String) -> void:
	_visit = visit
	_socket.inbound_buffer_size = INBOUND_BYTES
	_socket.outbound_buffer_size = OUTBOUND_BYTES
	_socket.max_queued_packets = 1 << 16
	_socket.connect_to_url("ws" + address.trim_prefix("http").trim_suffix("/") + "/play")
	visit.greet()


## The updates that have come, and perhaps a goodbye.
func read() -> Array[Dictionary]:
	var updates: Array[Dictionary] = []
	_socket.poll()
	while _socket.get_available_packet_count() > 0 and not _visit.is_malformed:
		var update: Dictionary = _visit.receive(_socket.get_packet())
		_heard_at = Time.get_ticks_msec()
		was_heard = was_heard or not "goodbye" in update
		if update:
			updates.append(update)
	return updates


func write() -> void:
	while _is_open() and not _has_parted and _socket.get_current_outbound_buffered_amount() < OUTBOUND_BYTES >> 1:
		var frame: PackedByteArray = _visit.next_frame()
		if frame.is_empty() and _parting_until == INF:
			break
		_has_parted = frame.is_empty()
		_socket.send(frame if frame else Wire.encode("ClientFrame", {"goodbye": true}))


## Has a goodbye follow the last frame. Call it again in each frame for as long as it gives true.
func part() -> bool:
	_parting_until = minf(_parting_until, Time.get_ticks_msec() + PARTING_MSEC)
	_socket.poll()
	write()
	return _is_open() and Time.get_ticks_msec() < _parting_until


func is_dead() -> bool:
	return _socket.get_ready_state() > WebSocketPeer.STATE_OPEN or Time.get_ticks_msec() - _heard_at > SILENCE_MSEC


func _is_open() -> bool:
	return _socket.get_ready_state() == WebSocketPeer.STATE_OPEN
