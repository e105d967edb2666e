#nullable enable
using System;
using System.Collections.Generic;
using Outrigger.Proto;

namespace Outrigger
{
    /// <summary>
    /// Gathers messages into frames, and keeps the reliable ones until the server has run them. Each frame is stamped
    /// as a tick of its own, and holds no more of a remote's messages than a tick may. So a burst waits its turn on
    /// the server, and none of it is dropped for its rate.
    /// </summary>
    internal sealed class Outbox
    {
        private const int PerRemote = 6, MaxMessages = 1024, MaxBytes = 60 << 10;
        public readonly Func<ulong, Instance?> Lookup;
        public bool IsClosed;
        private readonly Visit _visit;
        private readonly ulong _run;
        private readonly Dictionary<ulong, int> _counts = new();
        private readonly Queue<Undelivered> _unconfirmed = new();
        private Writer _frame = new();
        private int _messages;
        private ulong _tick, _sent;

        /// <summary>While there is no socket, how many had been sent when it broke.</summary>
        private ulong? _sentWithLink;

        public Outbox(Visit visit, ulong run, Func<ulong, Instance?> lookup) =>
            (_visit, _run, Lookup) = (visit, run, lookup);

        /// <summary>A null in place of the list is one argument, as C# passes a lone null that way.</summary>
        public Writer Encode(object?[]? args, Instance? remote)
        {
            if (IsClosed) throw new InvalidOperationException("the player has left this server: use the client's Game");
            if (remote?.Destroyed == true)
            {
                throw new InvalidOperationException($"the remote \"{remote.Name}\" is destroyed");
            }
            return new Encoder(Lookup, remote).EncodeAll(args ?? new object?[1], remote?.Get<string>("accepts"));
        }

        /// <summary><paramref name="sent"/> describes it, if the game is to be told should it not arrive.</summary>
        public void Send(MessageField kind, Writer fields, ulong remote = 0, Undelivered? sent = null)
        {
            bool isFull = _messages == MaxMessages || _frame.Length + fields.Length > MaxBytes;
            if (isFull || _counts.GetValueOrDefault(remote) == PerRemote) Flush();
            _frame.Put(ClientFrameFields.Messages, new Writer().Put(kind, fields));
            if (remote != 0) _counts[remote] = _counts.GetValueOrDefault(remote) + 1;
            if (sent != null)
            {
                sent.Earlier = _sent;
                _unconfirmed.Enqueue(sent);
            }
            (_messages, _sent) = (_messages + 1, _sent + 1);
        }

        public void Flush()
        {
            if (_messages == 0) return;
            _visit.Keep(_frame.Put(ClientFrameFields.Tick, ++_tick).Put(ClientFrameFields.Run, _run).ToArray());
            (_frame, _messages) = (new(), 0);
            _counts.Clear();
        }

        public void Confirm(ulong handled)
        {
            while (_unconfirmed.TryPeek(out Undelivered first) && first.Earlier < handled) _unconfirmed.Dequeue();
        }

        public void SetLinked(bool isLinked) => _sentWithLink = isLinked ? null : _sentWithLink ?? _sent;

        /// <summary>Takes the goodbye's count, if there was one.</summary>
        public IReadOnlyList<Undelivered> End(ulong? handled)
        {
            Confirm(handled ?? 0);
            foreach (Undelivered message in _unconfirmed)
            {
                message.IsLost = message.Earlier >= (handled ?? _sentWithLink);
            }
            return _unconfirmed.ToArray();
        }
    }
}
