extends Node3D
## Plays examples/arena. A gateway's address may follow [code]--[/code] on the command line.

const MAX_LINES: int = 8

var _lines := PackedStringArray()
var _since_steering: float = 0

@onready var _client: OutriggerClient = $Client
@onready var _sync: OutriggerSync = $Sync
@onready var _scores: Label = $Scores
@onready var _chat: Label = $Chat
@onready var _say: LineEdit = $Say


func _ready() -> void:
	if OS.get_cmdline_user_args():
		_client.gateways = [OS.get_cmdline_user_args()[0]]
	_client.arrived.connect(_play)
	_client.closed.connect(func(_code: String, message: String) -> void: _show(message))
	_client.undelivered.connect(_tell_of_undelivered)
	_say.text_submitted.connect(_send)
	_client.join()


func _process(delta: float) -> void:
	var game: OutriggerGame = _client.game
	_since_steering += delta
	if _client.status != OutriggerClient.Status.PLAYING:
		_scores.text = "" if _client.status == OutriggerClient.Status.CLOSED else "Connecting…"
	elif _since_steering >= 1.0 / game.tick_rate:
		_since_steering = 0
		var keys := Vector2.ZERO if _say.has_focus() else Input.get_vector("ui_left", "ui_right", "ui_up", "ui_down")
		(game.world.find("steer") as OutriggerRemote).fire_server([Vector3(keys.x, 0, keys.y)])
		_scores.text = "On server " + game.server_id
		for score: OutriggerInstance in game.world.find("scores").children():
			for player: OutriggerInstance in game.players():
				if player.get("id") == score.name:
					_scores.text += "\n%s  %d" % [player.name, score.get("value")]


## Runs for each server that the player arrives at, as a client script would.
func _play(game: OutriggerGame) -> void:
	_sync.follow(game, game.world, _make_node)
	game.chatted.connect(func(_speaker: OutriggerInstance, notice: String) -> void: _show(notice))
	(game.world.find("heard") as OutriggerRemote).on_client.connect(_hear)


func _make_node(instance: OutriggerInstance) -> Node3D:
	if not instance.is_a("Part"):
		return null
	var is_body: bool = instance.is_a("Character")
	var material := StandardMaterial3D.new()
	material.albedo_color = Color.SKY_BLUE if is_body else instance.get("color")
	var node := MeshInstance3D.new()
	node.mesh = CapsuleMesh.new() if is_body else SphereMesh.new()
	node.material_override = material
	for player: OutriggerInstance in _client.game.players():
		if player.get("character") == instance:
			var tag := Label3D.new()
			tag.text = player.name
			tag.position.y = 2
			tag.pixel_size = 0.035
			tag.billboard = BaseMaterial3D.BILLBOARD_ENABLED
			node.add_child(tag)
	return node


func _hear(args: Array) -> void:
	_show("%s%s: %s" % [args[0], "" if args[2] == _client.game.server_id else " (on %s)" % args[2], args[1]])


func _send(text: String) -> void:
	if _client.game and not _client.game.chat(text):
		_say.clear()
		_say.release_focus()


func _tell_of_undelivered(messages: Array[Dictionary]) -> void:
	for message: Dictionary in messages:
		_show("This may not have been sent: " + message.args[0])


func _show(line: String) -> void:
	_lines.append(line)
	_lines = _lines.slice(maxi(0, _lines.size() - MAX_LINES))
	_chat.text = "\n".join(_lines)
