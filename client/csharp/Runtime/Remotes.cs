#nullable enable
using System;
using System.Collections.Generic;
using System.Threading;
using System.Threading.Tasks;
using Outrigger.Proto;

namespace Outrigger
{
    /// <summary>A <c>Remote</c> or an <c>UnreliableRemote</c>.</summary>
    public sealed class Remote : Instance
    {
        private const int MaxEarly = 64;
        private readonly Outbox _outbox;
        private Queue<object?[]>? _early = new();

        internal Remote(Outbox outbox) => _outbox = outbox;

        /// <summary>Up to 64 messages wait for the first handler.</summary>
        public event Action<object?[]>? OnClient;

        /// <summary>How many messages came before the first handler, beyond those that waited for it.</summary>
        public int Dropped { get; private set; }

        public void FireServer(params object?[] args)
        {
            Writer values = _outbox.Encode(args, this);
            Undelivered? sent = ClassName == "Remote" ? new("remote", FullName, values) : null;
            _outbox.Send(MessageFields.Fire, new Writer().Put(FireFields.Remote, Id).Put(FireFields.Args, values), Id,
                sent);
        }

        internal void Hear(object?[] args)
        {
            if (ReleaseEarly()) Events.Raise(OnClient, args);
            else if (_early!.Count < MaxEarly) _early.Enqueue(args);
            else Dropped++;
        }

        /// <summary>Gives whether it has had a handler.</summary>
        internal bool ReleaseEarly()
        {
            if (_early == null || OnClient == null) return _early == null;
            while (_early.TryDequeue(out object?[] args)) Events.Raise(OnClient, args);
            _early = null;
            return true;
        }
    }

    public sealed class RemoteFunction : Instance
    {
        private readonly Calls _calls;

        internal RemoteFunction(Calls calls) => _calls = calls;

        /// <summary>Answers the server's calls, with a list of results. What it throws, the server is told.</summary>
        public Func<object?[], Task<object?[]>>? OnClientInvoke { get; set; }

        /// <summary>
        /// Gives all that the server's handler returned. A failure is an <see cref="OutriggerException"/>.
        /// </summary>
        public Task<object?[]> InvokeServerAsync(params object?[] args) => _calls.Make(this, args, default);

        /// <summary>Cancelling ends the wait, though the server may still run the call.</summary>
        public Task<object?[]> InvokeServerAsync(CancellationToken cancellation, params object?[] args) =>
            _calls.Make(this, args, cancellation);
    }
}
