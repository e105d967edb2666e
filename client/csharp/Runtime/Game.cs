#nullable enable
using System;
using System.Collections.Generic;
using System.Linq;
using Outrigger.Proto;

namespace Outrigger
{
    /// <summary>The game as it is on one server. Each server that the player arrives at gives a new one.</summary>
    public sealed class Game
    {
        private const int MaxChars = 1024;
        internal readonly Mirror Mirror;
        internal readonly Outbox Outbox;
        private readonly Events _events;
        private readonly Calls _calls;
        private readonly Smoothing _smoothing;

        /// <summary>The remotes whose messages may be waiting for a first handler.</summary>
        private readonly HashSet<Remote> _unheard = new();

        internal Game(Reader welcome, Reader first, Visit visit, Events events)
        {
            (ServerId, Place, TickRate) = (welcome.Get(WelcomeFields.ServerId), welcome.Get(WelcomeFields.Place),
                (int)welcome.Get(WelcomeFields.TickRate));
            (_events, Mirror, _smoothing) = (events, new(welcome, events), new(TickRate));
            Outbox = new(visit, welcome.Get(WelcomeFields.Run), Mirror.Lookup);
            _calls = new(Outbox);
            Apply(first);
            LocalPlayer = (Player)Mirror.Lookup(welcome.Get(WelcomeFields.Player))!;
            Mirror.Players.ChildAdded += player => events.Raise(PlayerJoined, (Player)player);
            Mirror.Players.ChildRemoved += player => events.Raise(PlayerLeft, (Player)player);
        }

        public event Action<Player>? PlayerJoined, PlayerLeft;

        /// <summary>What Luau sends with <c>Net.SendToPlayer</c>: the event's name and its arguments.</summary>
        public event Action<string, object?[]>? NetEvent;

        /// <summary>A line of chat. The server's own have no speaker.</summary>
        public event Action<Player?, string>? Chatted;

        /// <summary>An uncaught error in the server's scripts, under <c>outrigger dev</c>.</summary>
        public event Action<string>? ScriptError;

        /// <summary>After each of the server's ticks in which it had something to say.</summary>
        public event Action<ulong>? Updated;

        /// <summary>The player is no longer on this server. Everything in its tree is then destroyed.</summary>
        public event Action? Ended;

        public string ServerId { get; }
        public string Place { get; }

        /// <summary>The server's ticks a second.</summary>
        public int TickRate { get; }
        public Player LocalPlayer { get; }
        public Instance World => Mirror.World;
        public IEnumerable<Player> Players => Mirror.Players.Children.OfType<Player>();

        /// <summary>The names of the resources that are running.</summary>
        public IEnumerable<string> Resources => Mirror.Resources.Children.Select(it => it.Name);

        /// <summary>The server's Unix time in seconds.</summary>
        public double ServerTime => _smoothing.ServerTime;

        /// <summary>Where to draw a part now, so that it moves smoothly between the server's ticks.</summary>
        public CFrame Interpolated(Instance part) => _smoothing.Interpolated(part);

        /// <summary>For <c>Net.AddEvent</c>.</summary>
        public void SendNet(string name, params object?[] args)
        {
            Writer values = Outbox.Encode(args, null), message =
                new Writer().Put(NetEventFields.Name, Short("an event's name", name));
            Outbox.Send(MessageFields.NetEvent, message.Put(NetEventFields.Args, values), 0, new("net", name, values));
        }

        public void Chat(string text)
        {
            var sent = new Undelivered("chat", "", Outbox.Encode(new object[] { Short("a chat line", text) }, null));
            Outbox.Send(MessageFields.Chat, new Writer().Put(ChatFields.Text, text), 0, sent);
        }

        internal void Apply(Reader update)
        {
            Outbox.Confirm(update.Get(ServerFrameFields.Handled));
            _smoothing.Hear(update.Get(ServerFrameFields.TimeMs));
            Mirror.Apply(update, className => className switch
            {
                "RemoteFunction" => new RemoteFunction(_calls),
                "Remote" or "UnreliableRemote" => new Remote(Outbox),
                "Player" => new Player(),
                _ => new Instance(),
            });
        }

        internal void Deliver(Reader update)
        {
            foreach (Reader message in update.All(ServerFrameFields.Messages)) Hear(message);
            _events.Raise(Updated, update.Get(ServerFrameFields.Tick));
        }

        internal void Poll()
        {
            _unheard.RemoveWhere(remote => remote.ReleaseEarly() || remote.Destroyed);
            _calls.Poll();
            Outbox.Flush();
        }

        internal IReadOnlyList<Undelivered> End(ulong? handled)
        {
            Outbox.IsClosed = true;
            _calls.Poll();
            _events.Raise(Ended);
            Mirror.Clear();
            return Outbox.End(handled);
        }

        private static string Short(string what, string text) =>
            text.Length - text.Count(char.IsLowSurrogate) <= MaxChars
            ? text
            : throw new ArgumentException($"{what} is too long: the limit is {MaxChars} characters");

        private void Hear(Reader message)
        {
            object?[] Values(Reader list) => Decoder.DecodeAll(list, Mirror.Lookup);
            if (message.Find(MessageFields.Fire) is Reader fire
                && Mirror.Lookup(fire.Get(FireFields.Remote)) is Remote remote)
            {
                remote.Hear(Values(fire.Get(FireFields.Args)));
                _unheard.Add(remote);
            }
            else if (message.Find(MessageFields.Call) is Reader call)
            {
                _calls.Answer(call.Get(CallFields.Id), Mirror.Lookup(call.Get(CallFields.Remote)) as RemoteFunction,
                    Values(call.Get(CallFields.Args)));
            }
            else if (message.Find(MessageFields.Answer) is Reader answer)
            {
                _calls.Finish(answer.Get(AnswerFields.Call), Values(answer.Get(AnswerFields.Results)),
                    answer.Find(AnswerFields.Error));
            }
            else if (message.Find(MessageFields.NetEvent) is Reader net)
            {
                _events.Raise(NetEvent, net.Get(NetEventFields.Name), Values(net.Get(NetEventFields.Args)));
            }
            else if (message.Find(MessageFields.Chat) is Reader chat)
            {
                _events.Raise(Chatted, Mirror.Lookup(chat.Get(ChatFields.Player)) as Player, chat.Get(ChatFields.Text));
            }
            else if (message.Find(MessageFields.ScriptError) is string error)
            {
                _events.Raise(ScriptError, error);
            }
        }
    }
}
