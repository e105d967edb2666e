#nullable enable
using System;
using System.Collections;
using System.Collections.Generic;
using System.Threading;
using System.Threading.Tasks;
using Outrigger.Proto;

namespace Outrigger
{
    /// <summary>While it is resuming, what you send is kept, and the <see cref="Game"/> stays the same.</summary>
    public enum ClientStatus { Closed, Joining, Playing, Resuming }

    /// <summary>
    /// Keeps one player in the fleet, through dropped connections, transfers and deploys. Use it from one thread, and
    /// call <see cref="Poll"/> there in each frame. Events are raised and tasks are completed only inside that call.
    /// </summary>
    public sealed class Client : IDisposable
    {
        /// <summary>
        /// A server sends a status every three seconds, so a socket that is silent for this long is dead.
        /// </summary>
        private const double Silence = 7, ResumeTime = 15;
        private readonly INetwork _network;
        private readonly Joiner _joiner;
        private readonly Events _events = new();
        private readonly TaskCompletionSource<Game> _first = new();
        private readonly CancellationTokenSource _leaving = new();
        private CancellationToken _cancellation;
        private IEnumerator? _running;
        private Reader? _goodbye;
        private bool _isPolling;

        public Client(ClientOptions options) => (_network, _joiner) = (options.Network, new(options));

        /// <summary>
        /// The player is on a server: the first, or a later one. Its messages follow once the handlers have run.
        /// </summary>
        public event Action<Game>? Arrived;
        public event Action<ClientStatus>? StatusChanged;

        /// <summary>
        /// As a game ends: the reliable messages sent through it that may not have arrived, oldest first.
        /// </summary>
        public event Action<IReadOnlyList<Undelivered>>? Undelivered;

        /// <summary>The end, with the cause unless that was <see cref="Dispose"/>.</summary>
        public event Action<Exception?>? Closed;

        public ClientStatus Status { get; private set; }

        /// <summary>The game on the current server, if the player is on one.</summary>
        public Game? Game { get; private set; }

        /// <summary>Gives the first server's game. Cancelling before then closes the client.</summary>
        public Task<Game> ConnectAsync(CancellationToken cancellation = default)
        {
            if (_running != null || _leaving.IsCancellationRequested)
            {
                throw new InvalidOperationException("a client connects only once");
            }
            (_running, _cancellation, Status) = (Run().GetEnumerator(), cancellation, ClientStatus.Joining);
            return _first.Task;
        }

        /// <summary>
        /// Takes what has come, and sends what is queued. What your handlers throw, it throws at its end.
        /// </summary>
        public void Poll()
        {
            if (_isPolling || Status == ClientStatus.Closed) return;
            _isPolling = true;
            try
            {
                if (_cancellation.IsCancellationRequested && !_first.Task.IsCompleted) _leaving.Cancel();
                if (!_leaving.IsCancellationRequested) _running!.MoveNext();
                Game?.Poll();
                _events.RunPosted();
                if (_leaving.IsCancellationRequested) Close(null);
            }
            catch (Exception cause)
            {
                Close(cause);
            }
            _isPolling = false;
            _events.Rethrow();
        }

        /// <summary>Sends what is queued, and says goodbye. It polls once more for that.</summary>
        public void Dispose()
        {
            _leaving.Cancel();
            Poll();
        }

        /// <summary>Each step of it is one poll's work. It ends only by throwing.</summary>
        private IEnumerable Run()
        {
            _events.Raise(StatusChanged, Status);
            for (Visit? visit = null; ;)
            {
                SetStatus(ClientStatus.Joining);
                if (visit == null)
                {
                    foreach (var wait in _joiner.Join(it => visit = it, _leaving.Token)) yield return wait;
                }
                foreach (var wait in SeeOut(visit!)) yield return wait;
                Reader? goodbye = _goodbye;
                _goodbye = null;
                EndGame(goodbye?.Find(GoodbyeFields.Handled));
                string reason = Reasons.Name(goodbye?.Get(GoodbyeFields.Reason) ?? 0);
                if (goodbye != null && reason is not ("TRANSFERRED" or "SERVER_CLOSED" or "BAD_TICKET"))
                {
                    throw new OutriggerException(reason, goodbye.Get(GoodbyeFields.Detail));
                }
                visit = goodbye?.Find(GoodbyeFields.Transfer) is Reader seat
                    ? new(seat.Get(JoinResponseFields.Ticket), seat.Get(JoinResponseFields.Url)) : null;
                if (visit == null) foreach (var wait in _joiner.BackOff()) yield return wait;
            }
        }

        /// <summary>
        /// Carries a visit over one socket after another, until it ends or cannot be resumed in time.
        /// </summary>
        private IEnumerable SeeOut(Visit visit)
        {
            double deadline = Clock.Now + ResumeTime;
            for (bool isDirect = true; Clock.Now < deadline; isDirect = !isDirect)
            {
                // A gateway can relay to any node, and knows whether that node is gone.
                Uri address = isDirect && visit.Url != "" ? new(visit.Url) : _joiner.Current;
                bool wasHeard = false;
                var url = new Uri($"ws{new Uri(address, "/play").AbsoluteUri[4..]}");
                foreach (var wait in Carry(visit, url, () => wasHeard = true)) yield return wait;
                if (_goodbye != null) yield break;
                if (Game != null) SetStatus(ClientStatus.Resuming);
                if (wasHeard) deadline = Clock.Now + ResumeTime;
                else foreach (var wait in _joiner.BackOff()) yield return wait;
            }
        }

        private IEnumerable Carry(Visit visit, Uri url, Action onHeard)
        {
            using ISocket socket = _network.Open(url);
            bool isBroken = false;
            try
            {
                socket.Send(visit.Hello());
                for (double heardAt = Clock.Now; !isBroken;)
                {
                    yield return null;
                    bool isClosed = socket.IsClosed;
                    while (!_leaving.IsCancellationRequested && socket.Receive() is byte[] frame)
                    {
                        Hear(visit, frame, socket);
                        if (_goodbye != null) yield break;
                        heardAt = Clock.Now;
                        onHeard();
                    }
                    if (visit.IsFlooding)
                    {
                        throw new OutriggerException("FLOODING", "more was sent than the server could take");
                    }
                    isBroken = isClosed || Clock.Now - heardAt > Silence;
                }
            }
            finally
            {
                visit.Disconnected();
                if (!isBroken) socket.Send(new Writer().Put(ClientFrameFields.Goodbye, true).ToArray());
            }
        }

        private void Hear(Visit visit, byte[] frame, ISocket socket)
        {
            try
            {
                Reader? update = visit.Receive(frame, socket);
                if ((_goodbye = update?.Find(ServerFrameFields.Goodbye)) != null) return;
                _joiner.ResetDelay();
                if (Game != null) SetStatus(ClientStatus.Playing);
                if (update != null) Take(update, visit);
            }
            catch (Exception cause)
            {
                throw new OutriggerException("MALFORMED", "the server sent what this client cannot read", cause);
            }
        }

        private void Take(Reader update, Visit visit)
        {
            if (update.Find(ServerFrameFields.Welcome) is Reader welcome)
            {
                EndGame(null);
                (Game, _joiner.HasPlayed) = (new(welcome, update, visit, _events), true);
                SetStatus(ClientStatus.Playing);
                _events.Raise(Arrived, Game);
                _first.TrySetResult(Game);
            }
            else
            {
                Game!.Apply(update);
            }
            Game.Deliver(update);
        }

        private void Close(Exception? cause)
        {
            (_running as IDisposable)?.Dispose();
            EndGame(null);
            SetStatus(ClientStatus.Closed);
            _events.Raise(Closed, cause);
            _ = cause == null ? _first.TrySetCanceled() : _first.TrySetException(cause);
        }

        private void EndGame(ulong? handled)
        {
            Game? game = Game;
            Game = null;
            if (game?.End(handled) is { Count: > 0 } messages) _events.Raise(Undelivered, messages);
        }

        private void SetStatus(ClientStatus status)
        {
            Game?.Outbox.SetLinked(status == ClientStatus.Playing);
            if (Status != status) _events.Raise(StatusChanged, Status = status);
        }
    }
}
