#nullable enable
using System.Collections.Generic;
using Outrigger.Proto;

namespace Outrigger
{
    /// <summary>The client's half of one visit, across the sockets that carry it, with no I/O.</summary>
    internal sealed class Visit
    {
        private const int ProtocolVersion = 1, BacklogBytes = 16 << 20;

        /// <summary>
        /// The server is told what has been read after this much, even if its pings are stuck behind other
        /// frames.
        /// </summary>
        private const double AckBytes = 64 << 10, AckSeconds = 3.5;

        public readonly string Url;
        private readonly string _ticket;
        private readonly List<byte> _pieces = new();

        /// <summary>The frames after the acknowledged ones.</summary>
        private readonly Queue<byte[]> _kept = new();
        private string _resumeToken = "";
        private Reader _partial = Reader.Empty;
        private ulong _received, _acknowledged;
        private int _keptBytes, _unacknowledgedBytes;
        private double _acknowledgedAt;

        /// <summary>Writes to the socket, once the server has said where to go on from.</summary>
        private ISocket? _socket;

        public Visit(string ticket, string url) => (_ticket, Url) = (ticket, url);

        public bool IsFlooding => _keptBytes > BacklogBytes;

        /// <summary>The first frame of a new socket.</summary>
        public byte[] Hello()
        {
            Writer hello = new Writer().Put(HelloFields.ProtocolVersion, ProtocolVersion)
                .Put(HelloFields.Received, _received)
                .Put(HelloFields.Resumable, true).Put(HelloFields.TakesPieces, true);
            hello = _resumeToken == "" ? hello.Put(HelloFields.Ticket, _ticket)
                : hello.Put(HelloFields.ResumeToken, _resumeToken);
            return new Writer().Put(ClientFrameFields.Hello, hello).ToArray();
        }

        public void Disconnected() => _socket = null;

        /// <summary>Sends a frame with messages, now or after resuming.</summary>
        public void Keep(byte[] frame)
        {
            _kept.Enqueue(frame);
            _keptBytes += frame.Length;
            _socket?.Send(frame);
        }

        /// <summary>Gives a whole update or a goodbye, if this frame completes one.</summary>
        public Reader? Receive(byte[] bytes, ISocket socket)
        {
            var frame = new Reader(bytes);
            if (frame.Find(ServerFrameFields.Goodbye) != null) return frame;
            if (frame.Find(ServerFrameFields.Status) is Reader status)
            {
                TakeStatus(status, socket);
                return null;
            }
            (_received, _unacknowledgedBytes) = (_received + 1, _unacknowledgedBytes + bytes.Length);
            if (_unacknowledgedBytes >= AckBytes || Clock.Now - _acknowledgedAt >= AckSeconds) Acknowledge(0, socket);
            if (frame.Get(ServerFrameFields.Piece) is { Count: > 0 } piece)
            {
                _pieces.AddRange(piece);
                if (frame.Get(ServerFrameFields.IsLastPiece) == 0) return null;
                frame = new Reader(_pieces.ToArray());
                _pieces.Clear();
            }
            _partial.Merge(frame);
            if (frame.Get(ServerFrameFields.Tick) == 0) return null;
            (frame, _partial) = (_partial, Reader.Empty);
            return frame;
        }

        private void TakeStatus(Reader status, ISocket socket)
        {
            _resumeToken = status.Find(StatusFields.ResumeToken) ?? _resumeToken;
            for (; _acknowledged < status.Get(StatusFields.Received); _acknowledged++)
            {
                _keptBytes -= _kept.Dequeue().Length;
            }
            Acknowledge(status.Get(StatusFields.Ping), socket);
            if (_socket != null) return;
            _socket = socket;
            foreach (byte[] frame in _kept) socket.Send(frame);
        }

        private void Acknowledge(ulong pong, ISocket socket)
        {
            (_unacknowledgedBytes, _acknowledgedAt) = (0, Clock.Now);
            socket.Send(new Writer().Put(ClientFrameFields.Pong, pong).Put(ClientFrameFields.Received, _received)
                .ToArray());
        }
    }
}
