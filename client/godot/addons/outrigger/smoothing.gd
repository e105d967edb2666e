extends RefCounted
## Guesses the server's time, and draws parts a little behind it, between two of their poses. Times are in seconds.

const Values := preload("values.gd")

## How fast the guess falls back while no update confirms it, in case the clocks drift or the route changes.
const DRIFT: float = 0.005
## How long it takes to forget half of how late an update has been.
const HALF_LIFE: float = 10.0
const MAX_LATENESS: float = 0.5
## Drawing allows for so many times that, and this much more.
const HEADROOM: float = 1.25
const SPARE: float = 0.01
## How much faster or slower than real time the drawn time may run, and how far it may be out before it jumps.
const STRETCH: float = 0.1
const MAX_ERROR: float = 1.0
const KEPT_SECONDS: float = 2.0
## A part that has not moved for this many ticks has been at rest.
const RESTING_TICKS: float = 1.5

var _period: float
## The server's time at its last update, and ours when that came.
var _time: float = 0
var _heard_at: float = _now()
## The server's time less ours, going by the quickest update.
var _offset: float = -INF
var _lateness: float = 0
var _drawn_at: float = 0
var _drawn_offset: float = INF
## By the number of each part that has been asked about, its samples, oldest first.
var _tracks: Dictionary = {}


func _init(tick_rate: int) -> void:
	_period = 1.0 / maxi(tick_rate, 1)


## Call it before the update is applied.
func hear(time_ms: int) -> void:
	if time_ms > 0:
		var passed: float = _now() - _heard_at
		_time = time_ms / 1000.0
		_heard_at += passed
		_offset = maxf(_time - _heard_at, _offset - DRIFT * passed)
		_lateness = maxf(_lateness * 0.5 ** (passed / HALF_LIFE), minf(_offset - (_time - _heard_at), MAX_LATENESS))


func server_time() -> float:
	return _now() + _offset


func interpolated(part: OutriggerInstance) -> Transform3D:
	if part.destroyed:
		return _sample(part).pose
	if not part.number in _tracks:
		_tracks[part.number] = [_sample(part)]
		part.changed.connect(_record.bind(weakref(part)))
		part.destroying.connect(_forget.bind(part.number))
	var time: float = _drawn_time()
	var from: Dictionary = _tracks[part.number][0]
	for to: Dictionary in _tracks[part.number]:
		if to.time <= time:
			from = to
		elif from.time <= time and from.jumps == to.jumps:
			return from.pose.interpolate_with(to.pose, inverse_lerp(from.time, to.time, time))
		else:
			break
	return from.pose


func _record(property: String, part: WeakRef) -> void:
	var track: Array = _tracks.get(part.get_ref().number, [])
	if track.is_empty() or not property in ["position", "rotation", "markedJumps"]:
		return
	var last: Dictionary = track.back()
	if _time <= last.time:
		track.pop_back()
	if _time - last.time > RESTING_TICKS * _period:
		track.append(last.merged({"time": _time - _period}, true))
	track.append(_sample(part.get_ref()))
	while track.size() > 1 and track[1].time < _time - KEPT_SECONDS:
		track.pop_front()


func _forget(number: int) -> void:
	_tracks.erase(number)


func _sample(part: OutriggerInstance) -> Dictionary:
	return {
		"time": _time, "pose": Values.pose(part.get("position"), part.get("rotation")), "jumps": part.get("markedJumps")
	}


## It is far enough behind for the next update to have come, however late updates have lately been.
func _drawn_time() -> float:
	var now: float = _now()
	var wanted: float = _offset - _period - HEADROOM * _lateness - SPARE
	var is_close: bool = absf(wanted - _drawn_offset) < MAX_ERROR
	_drawn_offset = move_toward(_drawn_offset, wanted, STRETCH * (now - _drawn_at)) if is_close else wanted
	_drawn_at = now
	return now + _drawn_offset


func _now() -> float:
	return Time.get_ticks_usec() / 1e6
