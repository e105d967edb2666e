extends SceneTree
## Plays the arena or the manual's script as a person would, and prints what it shows.
## Its arguments are the gateway and the scene or script. With SCREENSHOTS set, it saves a picture there.


func _initialize() -> void:
	var path: String = OS.get_cmdline_user_args()[1]
	var scene: Node
	if path.get_extension() == "tscn":
		scene = load(path).instantiate()
	else:
		var script := GDScript.new()
		script.source_code = FileAccess.get_file_as_string(path).replace("http://127.0.0.1:7770", OS.get_cmdline_user_args()[0])
		script.reload()
		scene = script.new()
	root.add_child(scene)
	await process_frame
	var client: OutriggerClient = scene.get_children().filter(func(it: Node) -> bool: return it is OutriggerClient)[0]
	var sync: OutriggerSync = scene.get_children().filter(func(it: Node) -> bool: return it is OutriggerSync)[0]
	var game: OutriggerGame = await client.join()
	Input.action_press("ui_right")
	var body: OutriggerInstance = game.local_player.get("character")
	while not sync.node_of(body) or sync.node_of(body).position.x < 5:
		await process_frame
	Input.action_release("ui_right")
	print("has run east on %s." % game.server_id)
	if scene.has_node("Say"):
		scene.get_node("Say").text_submitted.emit("hello from Godot")
		var shown: String = await _line_with("browser", scene.get_node("Chat"))
		if OS.has_environment("SCREENSHOTS") and DisplayServer.get_name() != "headless":
			await RenderingServer.frame_post_draw
			root.get_texture().get_image().save_png(OS.get_environment("SCREENSHOTS").path_join("godot.png"))
		print("shows ", shown, ".")


## Bots chat too, so the line that is waited for need not be the last.
func _line_with(word: String, chat: Label) -> String:
	while not word in chat.text:
		await process_frame
	return Array(chat.text.split("\n")).filter(func(line: String) -> bool: return word in line)[0]
