#nullable enable
using System;
using System.Collections.Generic;
using System.Linq;
using System.Threading;
using System.Threading.Tasks;
using Outrigger.Proto;

namespace Outrigger
{
    /// <summary>Calls in both directions. Each one that is made ends, with an answer or with an error.</summary>
    internal sealed class Calls
    {
        private const int MaxErrorLength = 1024;
        private readonly Dictionary<ulong, (Instance Remote, double Deadline, CancellationToken Cancellation,
            TaskCompletionSource<object?[]> Outcome)> _waiting = new();
        private readonly List<(ulong Id, Instance? Remote, Task<object?[]> Results)> _answering = new();
        private readonly Outbox _outbox;
        private ulong _lastId;

        public Calls(Outbox outbox) => _outbox = outbox;

        public Task<object?[]> Make(Instance remote, object?[] args, CancellationToken cancellation)
        {
            if (cancellation.IsCancellationRequested) return Task.FromCanceled<object?[]>(cancellation);
            Writer call = new Writer().Put(CallFields.Remote, remote.Id).Put(CallFields.Id, ++_lastId);
            _outbox.Send(MessageFields.Call, call.Put(CallFields.Args, _outbox.Encode(args, remote)), remote.Id);
            double deadline = remote.Get<double>("timeout") is > 0 and var seconds ? Clock.Now + seconds
                : double.MaxValue;
            _waiting[_lastId] = (remote, deadline, cancellation, new());
            return _waiting[_lastId].Outcome.Task;
        }

        public void Finish(ulong id, object?[] results, string? error)
        {
            if (!_waiting.Remove(id, out var call)) return;
            if (call.Cancellation.IsCancellationRequested) call.Outcome.TrySetCanceled(call.Cancellation);
            else if (error == null) call.Outcome.SetResult(results);
            else call.Outcome.SetException(new OutriggerException("CALL_FAILED", error));
        }

        public void Answer(ulong id, RemoteFunction? remote, object?[] args)
        {
            try
            {
                var handler = remote?.OnClientInvoke
                    ?? throw new InvalidOperationException("nothing is assigned to onClientInvoke");
                _answering.Add((id, remote, handler(args) ?? Task.FromResult(Array.Empty<object?>())));
            }
            catch (Exception error)
            {
                _answering.Add((id, remote, Task.FromException<object?[]>(error)));
            }
        }

        /// <summary>Ends the calls that can no longer be answered, and sends the answers that are ready.</summary>
        public void Poll()
        {
            foreach (var (id, (remote, deadline, cancellation, _)) in _waiting.ToList())
            {
                string? error = _outbox.IsClosed ? "the player has left the server"
                    : remote.Destroyed ? $"the remote \"{remote.Name}\" is destroyed"
                    : Clock.Now >= deadline ? $"the call timed out after {remote.Get<double>("timeout")} s"
                    : null;
                if (error != null || cancellation.IsCancellationRequested) Finish(id, Array.Empty<object?>(), error);
            }
            _answering.RemoveAll(it =>
                _outbox.IsClosed || (it.Results.IsCompleted && Send(it.Id, it.Remote, it.Results)));
        }

        private bool Send(ulong id, Instance? remote, Task<object?[]> results)
        {
            Writer answer = new Writer().Put(AnswerFields.Call, id);
            try
            {
                answer.Put(AnswerFields.Results, new Encoder(_outbox.Lookup, remote)
                    .EncodeAll(results.GetAwaiter().GetResult()));
            }
            catch (Exception error)
            {
                answer.Put(AnswerFields.Error, error.Message[..Math.Min(error.Message.Length, MaxErrorLength)]);
            }
            _outbox.Send(MessageFields.Answer, answer);
            return true;
        }
    }
}
