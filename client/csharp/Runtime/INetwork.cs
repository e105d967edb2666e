#nullable enable
using System;
using System.Threading;
using System.Threading.Tasks;

namespace Outrigger
{
    /// <summary>All of a client's I/O. Give your own where .NET has no sockets, as in WebGL.</summary>
    public interface INetwork
    {
        /// <summary>A GET, or with <paramref name="json"/> a POST. It fails only if no response comes.</summary>
        Task<(int Status, string Body)> RequestAsync(Uri url, string? json, CancellationToken cancellation);

        /// <summary>Begins to open a WebSocket, and returns at once.</summary>
        ISocket Open(Uri url);
    }

    /// <summary>
    /// A WebSocket of binary messages. It is used only from the game's thread, and must never block it.
    /// </summary>
    public interface ISocket : IDisposable
    {
        /// <summary>
        /// Whether it has failed or closed, so that no more messages will be added to those that have come.
        /// </summary>
        bool IsClosed { get; }

        /// <summary>Queues a message, also while it is still opening. Disposing lets what is queued go first.</summary>
        void Send(byte[] message);

        /// <summary>The next message that has come, or null.</summary>
        byte[]? Receive();
    }
}
