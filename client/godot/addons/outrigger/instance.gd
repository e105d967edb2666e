class_name OutriggerInstance
extends RefCounted
## One instance in the mirror of the server's tree. Only the server changes it.
##
## Read its properties by their names in Luau, as in [code]part.get("position")[/code].

signal changed(property: String)
signal attribute_changed(attribute: String)
## A subtree arrives whole, with one of these for its top.
signal child_added(child: OutriggerInstance)
signal child_removed(child: OutriggerInstance)
## It is about to be destroyed, hidden or left behind, and can still be read.
signal destroying
signal _children_changed

## Its number on this server.
var number: int
## Its class in Luau, such as [code]"Part"[/code].
var kind: String
var name: String:
	get:
		return _properties.get("name", "")
var parent: OutriggerInstance
var destroyed: bool = false
## Whether it is being removed, or was, only for being too far away. It then comes back as a new instance.
var out_of_range: bool = false

var _properties: Dictionary = {}
var _attributes: Dictionary = {}
var _order: int
var _children: Dictionary = {}
var _sorted: Array[OutriggerInstance] = []


func _get(property: StringName) -> Variant:
	return _properties.get(String(property))


func _to_string() -> String:
	return name


func get_attribute(attribute: String) -> Variant:
	return _attributes.get(attribute)


func get_attributes() -> Dictionary:
	return _attributes.duplicate(true)


## Its path from the top, such as [code]world.dock.crate[/code].
func get_full_name() -> String:
	return "%s.%s" % [parent.get_full_name(), name] if parent else name


func is_a(wanted: String) -> bool:
	return wanted == kind or (wanted == "Part" and kind == "Character")


func children() -> Array[OutriggerInstance]:
	if _sorted.size() != _children.size():
		_sorted = []
		_sorted.assign(_children.keys())
		_sorted.sort_custom(func(a: OutriggerInstance, b: OutriggerInstance) -> bool: return a._order < b._order)
		_sorted.make_read_only()
	return _sorted


## Parents come before their children.
func descendants() -> Array[OutriggerInstance]:
	var found: Array[OutriggerInstance] = []
	var waiting: Array[OutriggerInstance] = [self]
	while waiting:
		var next: OutriggerInstance = waiting.pop_back()
		found.append(next)
		for index: int in next.children().size():
			waiting.append(next.children()[-1 - index])
	return found.slice(1)


## The first child of that name, or [code]null[/code].
func find(child_name: String) -> OutriggerInstance:
	for child: OutriggerInstance in children():
		if child.name == child_name:
			return child
	return null


## Gives [code]null[/code] if this instance is destroyed first.
func wait_for_child(child_name: String) -> OutriggerInstance:
	while not destroyed and not find(child_name):
		await _children_changed
	return find(child_name)


func _place(under: OutriggerInstance, order: int) -> void:
	if parent:
		parent._children.erase(self)
		parent._sorted = []
	parent = under
	_order = order
	if under:
		under._children[self] = true
		under._sorted = []
