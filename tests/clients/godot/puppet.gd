extends SceneTree
## The Godot client, as the suite drives it.
@warning_ignore_start("untyped_declaration")

const SHAPES = {"vec2": Vector2(), "vec3": Vector3(), "vec4": Vector4(), "quat": Quaternion(), "color": Color()}
const Values = preload("res://addons/outrigger/values.gd")

var socket = StreamPeerTCP.new()
var unread = PackedByteArray()
var client = OutriggerClient.new()
var sync = OutriggerSync.new()
var last_status
var code = ""


func _initialize():
	root.add_child(client)
	root.add_child(sync)
	socket.connect_to_host("127.0.0.1", int(OS.get_cmdline_user_args()[0]))
	client.arrived.connect(watch)
	client.closed.connect(on_closed)
	client.status_changed.connect(on_status)
	client.undelivered.connect(func(all): tell("undelivered", all.map(func(it): return [it.kind, it.is_lost])))


func _process(_delta):
	socket.poll()
	if socket.get_status() == StreamPeerTCP.STATUS_CONNECTED:
		unread.append_array(socket.get_data(socket.get_available_bytes())[1])
	while unread.has(10):
		var line = unread.slice(0, unread.find(10))
		unread = unread.slice(line.size() + 1)
		obey(JSON.parse_string(line.get_string_from_utf8()))
	return socket.get_status() in [StreamPeerTCP.STATUS_NONE, StreamPeerTCP.STATUS_ERROR]


func on_closed(why, message):
	code = why
	tell("closed", [why, message if why == "KICKED" else ""])


func on_status(status):
	if status == client.Status.RESUMING or (status == client.Status.PLAYING and last_status == client.Status.RESUMING):
		tell("link", status == client.Status.PLAYING)
	last_status = status


func tell(what, details):
	socket.put_data((JSON.stringify([what, details], "", false, true) + "\n").to_utf8_buffer())


func watch(game):
	tell("arrived", game.place)
	game.net_event.connect(func(event, args): tell("net", [event, to_json(args)]))
	game.chatted.connect(func(speaker, text): tell("chat", [to_json(speaker), text]))
	game.player_joined.connect(func(player): tell("joined", player.name))
	game.player_left.connect(func(player): tell("left", player.name))
	game.world.find("news").on_client.connect(func(args): tell("fired", to_json(args)))
	game.world.find("ask").on_client_invoke = answer
	var stage = game.world.find("stage")
	stage.child_added.connect(watch_child)
	stage.child_removed.connect(func(child): tell("removed", [child.name, child.out_of_range]))
	sync.follow(game, stage, func(_instance): return Node3D.new())


func watch_child(child):
	tell("added", child.name)
	child.changed.connect(func(property): tell("changed", property))
	child.attribute_changed.connect(func(attribute): tell("attribute", attribute))


func answer(args):
	await process_frame
	return args[0] if args[0] else OutriggerResult.failure("no luck")


func obey(order):
	var target = client.game.world if client.game else null
	for step in order.get("path", []):
		target = target.find(step) if target else null
	var args = from_json(order.get("args", []))
	var result = OutriggerResult.new()
	match order.do:
		"join":
			client.gateways = [order.gateway]
			client.guest_name = order.get("name", "")
			client.token = order.get("token", "")
			client.place = order.get("place", "")
			client.data = order.get("data")
			result.error = "" if await client.join() else code
		"servers":
			client.gateways = [order.gateway]
			result.values = (await client.list_servers()).values.map(func(it): return it.place)
		"fire":
			result.error = target.fire_server(args)
		"invoke":
			result = await target.invoke_server(args)
		"net":
			result.error = client.game.send_net(order.name, args)
		"chat":
			result.error = client.game.chat(order.text)
		"property":
			result.values = [target.get(order.name)]
		"attribute":
			result.values = [target.get_attribute(order.name)]
		"children":
			result.values = target.children().map(str)
		"drawn":
			result.values = [sync.node_of(target).position if sync.node_of(target) else Vector3.ZERO]
		"time":
			result.values = [client.game.server_time()]
		"leave":
			client.leave()
	tell("reply", {"error": result.error} if result.error else to_json(result.values))


func from_json(value):
	if not value is Dictionary:
		return value.map(from_json) if value is Array else value
	var kind = value.keys()[0]
	var inner = value[kind]
	match kind:
		"table":
			value = {}
			for key in inner:
				value[key] = from_json(inner[key])
		"number":
			value = NAN if inner == "nan" else INF
		"buffer":
			value = PackedByteArray(inner)
		"instance":
			value = client.game.world.find(inner)
		"player":
			value = client.game.local_player
		"cframe":
			value = Values.pose(from_json({"vec3": inner.slice(0, 3)}), from_json({"quat": inner.slice(3)}))
		_:
			value = SHAPES.get(kind, OutriggerUDim2.new())
			for index in inner.size():
				value[Values.NUMBERS[kind][index]] = inner[index]
	return value


func to_json(value):
	if value is OutriggerInstance:
		return {"player" if value.is_a("Player") else "instance": value.name}
	var kind = "udim2" if value is OutriggerUDim2 else Values.KINDS.get(typeof(value))
	match kind:
		"list":
			return value.map(to_json)
		"table":
			var entries = {}
			for key in value:
				entries[key] = to_json(value[key])
			return {kind: entries}
		"buffer":
			return {kind: Array(value)}
		"cframe":
			return {kind: to_json(value.origin).vec3 + to_json(value.basis.get_rotation_quaternion()).quat}
	return {kind: Values.NUMBERS[kind].map(func(part): return value[part])} if kind in Values.NUMBERS else value
