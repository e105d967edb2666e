// Plays examples/arena: it runs for the nearest coin, and says in the chat what you type.

using System.Collections.Concurrent;
using System.Numerics;
using Outrigger;

using var client = new Client(new ClientOptions(args.FirstOrDefault("http://127.0.0.1:7770")) { Name = "dotnet" });
var typed = new ConcurrentQueue<string>();
new Thread(() => { while (Console.ReadLine() is string line) typed.Enqueue(line); }) { IsBackground = true }.Start();

client.Arrived += async game =>
{
    Console.WriteLine($"On server {game.ServerId}");
    game.World.Child<Remote>("heard").OnClient += line => Console.WriteLine($"{line[0]}: {line[1]}");
    if (await game.World.Child<Instance>("scores").WaitForChildAsync(game.LocalPlayer.PlayerId) is Instance score)
    {
        score.Changed += _ => Console.WriteLine($"Score: {score.Get<double>("value")}");
    }
};
client.Closed += cause => Console.Error.WriteLine(cause?.Message);
_ = client.ConnectAsync();

while (client.Status != ClientStatus.Closed)
{
    if (client.Status == ClientStatus.Playing && client.Game is { LocalPlayer.Character: Instance body } game)
    {
        var ways = game.World.Child<Instance>("coins")
            .Children.Select(coin => coin.Get<Vector3>("position") - body.Get<Vector3>("position"));
        game.World.Child<Remote>("steer").FireServer(ways.MinBy(way => way.Length()));
        if (typed.TryDequeue(out string? line)) game.Chat(line);
    }
    client.Poll();
    Thread.Sleep(50);
}
return 1;
