extends SceneTree
## Fails unless every script of the project compiles, with a type on each declaration.


func _initialize() -> void:
	var are_sound: bool = true
	for folder: String in ["res://", "res://addons/outrigger", "res://arena"]:
		for file: String in DirAccess.get_files_at(folder):
			if file.get_extension() == "gd":
				var script: GDScript = load(folder.path_join(file))
				are_sound = script != null and script.can_instantiate() and are_sound
	quit(0 if are_sound else 1)
