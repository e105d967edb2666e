extends RefCounted
## Applies a server's updates to the tree, and then emits its instances' signals.

const Poses := preload("poses.gd")
const Values := preload("values.gd")

const WORLD: int = 1
const PLAYERS: int = 2
const RESOURCES: int = 3

## By number.
var instances: Dictionary = {}
## Rises whenever an instance comes, goes or moves.
var revision: int = 0
var _values := Values.new(instances)
var _poses: Poses
var _property_names: Array
var _defaults: Dictionary = {}
## Of the update that is being applied: what it has added, and the signals that it is to emit.
var _added: Dictionary = {}
var _notices: Array[Array] = []


func _init(welcome: Dictionary) -> void:
	_poses = Poses.new(welcome.get("position_precision", 0.0))
	_property_names = welcome.get("properties", [])
	for kind: Dictionary in welcome.get("classes", []):
		_defaults[kind.get("name")] = _values.decode({"table": {"entries": kind.get("defaults", [])}})
	_add(OutriggerInstance.new(), {"id": WORLD, "class_name": "World", "name": "world"})
	_add(OutriggerInstance.new(), {"id": PLAYERS, "class_name": "Folder", "name": "players"})
	_add(OutriggerInstance.new(), {"id": RESOURCES, "class_name": "Folder", "name": "resources"})


## Gives whether the update is sound. What is going is announced first, while it can still be read.
func apply(update: Dictionary, make: Callable) -> bool:
	_added = {}
	_notices = []
	for entry: Dictionary in update.get("added", []):
		_added[_add(make.call(entry.get("class_name", "")), entry)] = true
	var links: Array = update.get("added", []) + update.get("moved", [])
	var runs: Array = update.get("poses", [])
	if not (links.all(_place) and update.get("columns", []).all(_write_column) and runs.all(_poses.read.bind(_write))):
		return false
	for number: int in update.get("out_of_range", []):
		if number in instances:
			instances[number].out_of_range = true
	remove(update.get("removed", []) + update.get("out_of_range", []))
	for notice: Array in _notices:
		if WORLD in instances:
			notice[0].callv("emit_signal", notice.slice(1))
	return true


func remove(numbers: Array) -> void:
	var doomed: Dictionary = {}
	for number: int in numbers.filter(func(it: int) -> bool: return it in instances):
		doomed[instances[number]] = instances[number].parent
	for instance: OutriggerInstance in doomed:
		instance.destroying.emit()
	for instance: OutriggerInstance in doomed:
		instance._place(null, 0)
		instance.destroyed = true
		instances.erase(instance.number)
		_poses.forget(instance.number)
		revision += 1
	for instance: OutriggerInstance in doomed:
		instance._children_changed.emit()
		if doomed[instance] and not doomed[instance].destroyed:
			doomed[instance].child_removed.emit(instance)


func _add(instance: OutriggerInstance, entry: Dictionary) -> OutriggerInstance:
	instance.number = entry.get("id", 0)
	instance.kind = entry.get("class_name", "")
	instance._properties = _defaults.get(instance.kind, {}).merged({"name": entry.get("name", "")}, true)
	instances[instance.number] = instance
	return instance


func _place(link: Dictionary) -> bool:
	var child: OutriggerInstance = instances.get(link.get("id"))
	var to: OutriggerInstance = instances.get(link.get("parent"))
	if not child or not to:
		return false
	var from: OutriggerInstance = child.parent
	child._place(to, link.get("order", child.number))
	revision += 1
	if from != to and not (child in _added and to in _added):
		if from:
			_notices.append([from, "child_removed", child])
		_notices.append_array([[to, "child_added", child], [to, "_children_changed"]])
	return true


func _write_column(column: Dictionary) -> bool:
	var position: int = column.get("property", 0)
	var values: Array = column.get("numbers", []) + column.get("values", []).map(_values.decode)
	var xyz: Array = column.get("vec3s", [])
	var xyzw: Array = column.get("quats", [])
	for at: int in range(0, xyz.size() - 2, 3):
		values.append(Vector3(xyz[at], xyz[at + 1], xyz[at + 2]))
	for at: int in range(0, xyzw.size() - 3, 4):
		values.append(Quaternion(xyzw[at], xyzw[at + 1], xyzw[at + 2], xyzw[at + 3]))
	if position > _property_names.size() or values.size() != column.get("instances", []).size():
		return false
	var name: String = _property_names[position - 1] if position > 0 else column.get("name", "")
	for index: int in values.size():
		if column.get("attribute"):
			_write_attribute(instances.get(column.instances[index]), name, values[index])
			continue
		_write(column.instances[index], name, values[index])
		_poses.note(column.instances[index], name, values[index])
	return true


func _write(number: int, property: String, value: Variant) -> void:
	var instance: OutriggerInstance = instances.get(number)
	if not instance:
		return
	instance._properties[property] = value
	if not instance in _added:
		_notices.append([instance, "changed", property])
		if property == "name" and instance.parent:
			_notices.append([instance.parent, "_children_changed"])


func _write_attribute(instance: OutriggerInstance, attribute: String, value: Variant) -> void:
	if not instance:
		return
	instance._attributes[attribute] = value
	if typeof(value) == TYPE_NIL:
		instance._attributes.erase(attribute)
	if not instance in _added:
		_notices.append([instance, "attribute_changed", attribute])
