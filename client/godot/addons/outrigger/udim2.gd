class_name OutriggerUDim2
extends RefCounted
## Luau's [code]UDim2[/code], which Godot has no type for.

var x_scale: float
var x_offset: float
var y_scale: float
var y_offset: float


func _init(scale_of_x: float = 0, offset_of_x: float = 0, scale_of_y: float = 0, offset_of_y: float = 0) -> void:
	x_scale = scale_of_x
	x_offset = offset_of_x
	y_scale = scale_of_y
	y_offset = offset_of_y
