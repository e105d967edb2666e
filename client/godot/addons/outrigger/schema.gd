# Made from proto/ by client/generate.js.

## Each message's fields by number: the name, the type, and whether it repeats.
const MESSAGES: Dictionary = {
	"JoinResponse":
	{
		1: ["ticket", "string", false],
		2: ["url", "string", false],
		3: ["server_id", "string", false],
	},
	"Value":
	{
		1: ["flag", "bool", false],
		2: ["number", "double", false],
		3: ["text", "string", false],
		4: ["buffer", "bytes", false],
		5: ["vec2", "Vec2", false],
		6: ["vec3", "Vec3", false],
		7: ["vec4", "Vec4", false],
		8: ["quat", "Quat", false],
		9: ["cframe", "CFrame", false],
		10: ["color", "Color", false],
		11: ["udim2", "UDim2", false],
		12: ["instance", "uint64", false],
		13: ["player", "uint64", false],
		14: ["list", "Values", false],
		15: ["table", "Table", false],
	},
	"Values":
	{
		1: ["values", "Value", true],
	},
	"Table":
	{
		1: ["entries", "EntriesEntry", true],
	},
	"EntriesEntry":
	{
		1: ["key", "string", false],
		2: ["value", "Value", false],
	},
	"Vec2":
	{
		1: ["x", "double", false],
		2: ["y", "double", false],
	},
	"Vec3":
	{
		1: ["x", "float", false],
		2: ["y", "float", false],
		3: ["z", "float", false],
	},
	"Vec4":
	{
		1: ["x", "double", false],
		2: ["y", "double", false],
		3: ["z", "double", false],
		4: ["w", "double", false],
	},
	"Quat":
	{
		1: ["x", "float", false],
		2: ["y", "float", false],
		3: ["z", "float", false],
		4: ["w", "float", false],
	},
	"CFrame":
	{
		1: ["position", "Vec3", false],
		2: ["rotation", "Quat", false],
	},
	"Color":
	{
		1: ["r", "double", false],
		2: ["g", "double", false],
		3: ["b", "double", false],
		4: ["a", "double", false],
	},
	"UDim2":
	{
		1: ["x_scale", "double", false],
		2: ["x_offset", "double", false],
		3: ["y_scale", "double", false],
		4: ["y_offset", "double", false],
	},
	"ClientFrame":
	{
		1: ["hello", "Hello", false],
		2: ["tick", "uint64", false],
		3: ["messages", "Message", true],
		4: ["pong", "uint32", false],
		5: ["goodbye", "bool", false],
		6: ["received", "uint64", false],
		7: ["run", "uint32", false],
	},
	"Hello":
	{
		1: ["protocol_version", "uint32", false],
		2: ["ticket", "string", false],
		3: ["resumable", "bool", false],
		4: ["resume_token", "string", false],
		5: ["received", "uint64", false],
		6: ["takes_pieces", "bool", false],
	},
	"ServerFrame":
	{
		1: ["tick", "uint64", false],
		2: ["added", "Added", true],
		3: ["moved", "Moved", true],
		4: ["columns", "Column", true],
		5: ["removed", "uint64", true],
		6: ["messages", "Message", true],
		7: ["welcome", "Welcome", false],
		8: ["files", "SourceFile", true],
		9: ["status", "Status", false],
		10: ["goodbye", "Goodbye", false],
		11: ["digest", "fixed64", false],
		12: ["piece", "bytes", false],
		13: ["is_last_piece", "bool", false],
		14: ["handled", "uint64", false],
		15: ["poses", "bytes", true],
		16: ["out_of_range", "uint64", true],
		17: ["time_ms", "uint64", false],
	},
	"Status":
	{
		1: ["ping", "uint32", false],
		2: ["received", "uint64", false],
		3: ["resume_token", "string", false],
	},
	"Welcome":
	{
		1: ["server_id", "string", false],
		2: ["place", "string", false],
		3: ["player", "uint64", false],
		4: ["tick_rate", "uint32", false],
		5: ["main_script", "string", false],
		6: ["script_timeout_ms", "uint64", false],
		7: ["memory_limit", "uint64", false],
		8: ["classes", "Class", true],
		9: ["run", "uint32", false],
		10: ["aliases", "Alias", true],
		11: ["stream_radius", "float", false],
		12: ["position_precision", "double", false],
		13: ["properties", "string", true],
	},
	"Alias":
	{
		1: ["folder", "string", false],
		2: ["name", "string", false],
		3: ["target", "string", false],
	},
	"Class":
	{
		1: ["name", "string", false],
		2: ["defaults", "DefaultsEntry", true],
	},
	"DefaultsEntry":
	{
		1: ["key", "string", false],
		2: ["value", "Value", false],
	},
	"SourceFile":
	{
		1: ["path", "string", false],
		2: ["source", "string", false],
	},
	"Added":
	{
		1: ["id", "uint64", false],
		2: ["parent", "uint64", false],
		3: ["order", "uint64", false],
		4: ["class_name", "string", false],
		5: ["name", "string", false],
	},
	"Moved":
	{
		1: ["id", "uint64", false],
		2: ["parent", "uint64", false],
		3: ["order", "uint64", false],
	},
	"Column":
	{
		1: ["name", "string", false],
		2: ["attribute", "bool", false],
		3: ["instances", "uint64", true],
		4: ["numbers", "double", true],
		5: ["vec3s", "float", true],
		6: ["quats", "float", true],
		7: ["values", "Value", true],
		8: ["property", "uint32", false],
	},
	"Message":
	{
		1: ["fire", "Fire", false],
		2: ["call", "Call", false],
		3: ["answer", "Answer", false],
		4: ["net_event", "NetEvent", false],
		5: ["chat", "Chat", false],
		6: ["script_error", "string", false],
		7: ["echo", "uint64", false],
	},
	"Fire":
	{
		1: ["remote", "uint64", false],
		2: ["args", "Values", false],
	},
	"Call":
	{
		1: ["remote", "uint64", false],
		2: ["id", "uint64", false],
		3: ["args", "Values", false],
	},
	"Answer":
	{
		1: ["call", "uint64", false],
		2: ["results", "Values", false],
		3: ["error", "string", false],
	},
	"NetEvent":
	{
		1: ["name", "string", false],
		2: ["args", "Values", false],
		3: ["resource", "string", false],
		4: ["resource_run", "uint64", false],
	},
	"Chat":
	{
		1: ["text", "string", false],
		2: ["player", "uint64", false],
	},
	"Goodbye":
	{
		1: ["reason", "enum", false],
		2: ["detail", "string", false],
		3: ["transfer", "JoinResponse", false],
		4: ["handled", "uint64", false],
	},
}

const REASONS: Dictionary = {
	0: "UNSPECIFIED",
	1: "VERSION_MISMATCH",
	2: "BAD_TICKET",
	3: "REFUSED",
	4: "KICKED",
	5: "REPLACED",
	6: "BAD_FRAME",
	7: "FLOODING",
	8: "TOO_SLOW",
	9: "SERVER_CLOSED",
	10: "TRANSFERRED",
}
