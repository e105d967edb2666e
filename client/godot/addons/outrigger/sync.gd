class_name OutriggerSync
extends Node
## Keeps a node of yours for each instance under a root, and moves those of parts smoothly.

## For a [Node2D], which is put at its part's x and z as seen from above.
@export var pixels_per_unit: float = 1.0

var _game: OutriggerGame
var _root: OutriggerInstance
var _make: Callable
var _revision: int = -1
## By instance, its node or null.
var _nodes: Dictionary = {}


func _process(_delta: float) -> void:
	if _game and _revision != _game._mirror.revision:
		_revision = _game._mirror.revision
		_keep_only(_root.descendants())
	for instance: OutriggerInstance in _nodes:
		if is_instance_valid(_nodes[instance]) and instance.is_a("Part"):
			_move(_nodes[instance], _game.interpolated(instance))


## [param make] gets each instance, and gives a new node or [code]null[/code]. The nodes become children of
## this one, and are freed when their instances go.
func follow(game: OutriggerGame, root: OutriggerInstance, make: Callable) -> void:
	_keep_only([])
	_game = game
	_root = root
	_make = make
	_revision = -1


func node_of(instance: OutriggerInstance) -> Node:
	return _nodes[instance] if is_instance_valid(_nodes.get(instance)) else null


func _keep_only(instances: Array[OutriggerInstance]) -> void:
	var gone: Dictionary = _nodes
	_nodes = {}
	for instance: OutriggerInstance in instances:
		if instance in gone:
			_nodes[instance] = gone[instance]
			gone.erase(instance)
		else:
			_nodes[instance] = _make.call(instance)
			if _nodes[instance]:
				add_child(_nodes[instance])
	for node: Variant in gone.values():
		if is_instance_valid(node):
			node.queue_free()


func _move(node: Node, pose: Transform3D) -> void:
	if node is Node3D:
		node.position = pose.origin
		node.quaternion = pose.basis.get_rotation_quaternion()
	elif node is Node2D:
		node.position = Vector2(pose.origin.x, pose.origin.z) * pixels_per_unit
		node.rotation = -pose.basis.get_euler().y
