// The C# client, as the suite drives it.

using System.Collections.Concurrent;
using System.Net.Sockets;
using System.Numerics;
using System.Text.Json;
using System.Text.Json.Nodes;
using Outrigger;

using var socket = new TcpClient("127.0.0.1", int.Parse(args[^1])) { NoDelay = true };
var output = TextWriter.Synchronized(new StreamWriter(socket.GetStream()) { AutoFlush = true });
var orders = new BlockingCollection<string>();
var thread = Thread.CurrentThread;
Client? client = null;
SceneSync<Vector3[]>? sync = null;
new Thread(() =>
{
    for (var input = new StreamReader(socket.GetStream()); input.ReadLine() is string line;) orders.Add(line);
    orders.CompleteAdding();
}).Start();
while (!orders.IsCompleted)
{
    if (orders.TryTake(out string? order, 5)) Obey(JsonNode.Parse(order)!);
    client?.Poll();
    sync?.Update();
}

void Tell(string what, object? details)
{
    if (what != "reply" && Thread.CurrentThread != thread) Environment.FailFast($"{what} came on another thread");
    output.WriteLine(JsonSerializer.Serialize(new[] { what, details }));
}

async void Obey(JsonNode order)
{
    try
    {
        Tell("reply", ToJson(await Do(order)));
    }
    catch (Exception error)
    {
        Tell("reply", new { error = (string?)order["do"] == "join" ? ((OutriggerException)error).Code : error.Message });
    }
}

async Task<object?[]> Do(JsonNode order)
{
    Game game = client?.Game!;
    Instance target = (order["path"]?.AsArray() ?? []).Aggregate(game?.World, (above, step) => above?.Find((string)step!))!;
    var (values, name) = ((object?[]?)FromJson(order["args"]) ?? [], (string)order["name"]!);
    switch ((string)order["do"]!)
    {
        case "join":
            var options = new ClientOptions((string)order["gateway"]!) { Name = name, Place = (string?)order["place"], Data = (string?)order["data"] };
            if ((string?)order["token"] is string token) options.GetToken = _ => Task.FromResult(token);
            await Watched(client = new Client(options)).ConnectAsync();
            break;
        case "servers": return [.. (await Gateway.ListServersAsync((string)order["gateway"]!)).Select(it => it.Place)];
        case "fire": ((Remote)target).FireServer(values); break;
        case "invoke": return await ((RemoteFunction)target).InvokeServerAsync(values);
        case "net": game!.SendNet(name, values); break;
        case "chat": game!.Chat((string)order["text"]!); break;
        case "property": return [target.Get<object?>(name)];
        case "attribute": return [target.GetAttribute(name)];
        case "children": return [.. target.Children.Select(it => it.Name)];
        case "drawn": return [sync![target]?[0] ?? Vector3.Zero];
        case "time": return [game!.ServerTime];
        case "leave": client!.Dispose(); break;
    }
    return [];
}

Client Watched(Client it)
{
    var last = ClientStatus.Joining;
    it.Arrived += Watch;
    it.Closed += cause => Tell("closed", new[] { (cause as OutriggerException)?.Code ?? "", cause is OutriggerException { Code: "KICKED" } ? cause.Message : "" });
    it.Undelivered += all => Tell("undelivered", all.Select(one => new object[] { one.Kind, one.IsLost }));
    it.StatusChanged += status =>
    {
        if ((last, status) is (_, ClientStatus.Resuming) or (ClientStatus.Resuming, ClientStatus.Playing)) Tell("link", status == ClientStatus.Playing);
        last = status;
    };
    return it;
}

void Watch(Game game)
{
    Tell("arrived", game.Place);
    game.NetEvent += (name, values) => Tell("net", ToJson(new object[] { name, values }));
    game.Chatted += (speaker, text) => Tell("chat", ToJson(new object?[] { speaker, text }));
    game.PlayerJoined += player => Tell("joined", player.Name);
    game.PlayerLeft += player => Tell("left", player.Name);
    game.World.Child<Remote>("news").OnClient += values => Tell("fired", ToJson(values));
    game.World.Child<RemoteFunction>("ask").OnClientInvoke = async values =>
    {
        await Task.Delay(10);
        return values[0] is object?[] { Length: > 0 } results ? results : throw new InvalidOperationException("no luck");
    };
    Instance stage = game.World.Child<Instance>("stage");
    stage.ChildRemoved += child => Tell("removed", new object[] { child.Name, child.OutOfRange });
    stage.ChildAdded += child =>
    {
        Tell("added", child.Name);
        child.Changed += property => Tell("changed", property);
        child.AttributeChanged += name => Tell("attribute", name);
    };
    sync = new(game, stage, _ => new Vector3[1], (it, pose) => it[0] = pose.Position, _ => { });
}

object? FromJson(JsonNode? node)
{
    if (node is JsonArray items) return items.Select(FromJson).ToArray();
    if (node is not JsonObject tagged) return node?.GetValueKind() switch { null => null, JsonValueKind.Number => (double)node, JsonValueKind.String => (string?)node, _ => (bool)node };
    var (kind, inner) = tagged.Single();
    double[] n = inner is JsonArray numbers ? [.. numbers.Select(it => (double)it!)] : [];
    float[] f = [.. n.Select(it => (float)it)];
    return kind switch
    {
        "table" => inner!.AsObject().ToDictionary(it => it.Key, it => FromJson(it.Value)),
        "number" => (string?)inner == "nan" ? double.NaN : double.PositiveInfinity,
        "buffer" => n.Select(it => (byte)it).ToArray(),
        "instance" => client!.Game!.World.Find((string)inner!),
        "player" => client!.Game!.LocalPlayer,
        "vec2" => new Vec2(n[0], n[1]),
        "vec3" => new Vector3(f),
        "vec4" => new Vec4(n[0], n[1], n[2], n[3]),
        "quat" => new Quaternion(f[0], f[1], f[2], f[3]),
        "cframe" => new CFrame(new(f), new(f[3], f[4], f[5], f[6])),
        "color" => new Rgba(n[0], n[1], n[2], n[3]),
        _ => new UDim2(n[0], n[1], n[2], n[3]),
    };
}

static object? ToJson(object? value)
{
    static object Tag(string kind, params double[] numbers) => new Dictionary<string, object> { [kind] = numbers };
    return value switch
    {
        object?[] it => it.Select(ToJson).ToArray(),
        Dictionary<string, object?> it => new { table = it.ToDictionary(entry => entry.Key, entry => ToJson(entry.Value)) },
        byte[] it => Tag("buffer", [.. it.Select(one => (double)one)]),
        Player it => new { player = it.Name },
        Instance it => new { instance = it.Name },
        Vec2 it => Tag("vec2", it.X, it.Y),
        Vector3 it => Tag("vec3", it.X, it.Y, it.Z),
        Vec4 it => Tag("vec4", it.X, it.Y, it.Z, it.W),
        Quaternion it => Tag("quat", it.X, it.Y, it.Z, it.W),
        CFrame { Position: var p, Rotation: var q } => Tag("cframe", p.X, p.Y, p.Z, q.X, q.Y, q.Z, q.W),
        Rgba it => Tag("color", it.R, it.G, it.B, it.A),
        UDim2 it => Tag("udim2", it.XScale, it.XOffset, it.YScale, it.YOffset),
        _ => value,
    };
}
