#nullable enable
using System;
using System.Collections.Concurrent;
using System.IO;
using System.Net.Http;
using System.Net.WebSockets;
using System.Text;
using System.Threading;
using System.Threading.Tasks;

namespace Outrigger
{
    /// <summary>The network through .NET's own classes.</summary>
    public sealed class SystemNetwork : INetwork
    {
        private static readonly HttpClient Http = new();

        public async Task<(int Status, string Body)> RequestAsync(Uri url, string? json, CancellationToken cancellation)
        {
            using var request = new HttpRequestMessage(json == null ? HttpMethod.Get : HttpMethod.Post, url);
            request.Content = json == null ? null : new StringContent(json, Encoding.UTF8, "application/json");
            using var response = await Http.SendAsync(request, cancellation).ConfigureAwait(false);
            return ((int)response.StatusCode, await response.Content.ReadAsStringAsync().ConfigureAwait(false));
        }

        public ISocket Open(Uri url) => new Socket(url);

        private sealed class Socket : ISocket
        {
            private const int MaxMessageBytes = 2 << 20;
            private static readonly TimeSpan PartingTime = TimeSpan.FromSeconds(2);
            private readonly ConcurrentQueue<byte[]> _incoming = new(), _outgoing = new();
            private readonly SemaphoreSlim _queued = new(0);
            private readonly CancellationTokenSource _end = new();
            private readonly Task _running;

            public Socket(Uri url) => _running = Task.Run(() => RunAsync(url));

            public bool IsClosed => _running.IsCompleted;

            public byte[]? Receive() => _incoming.TryDequeue(out byte[] message) ? message : null;

            public void Send(byte[] message)
            {
                _outgoing.Enqueue(message);
                _queued.Release();
            }

            public void Dispose()
            {
                _queued.Release();
                _end.CancelAfter(PartingTime);
                // A foreground thread keeps a program that is ending alive until its goodbye has left.
                new Thread(() => Task.WaitAny(_running)) { IsBackground = false }.Start();
            }

            private async Task RunAsync(Uri url)
            {
                using var socket = new ClientWebSocket();
                try
                {
                    await socket.ConnectAsync(url, _end.Token);
                    _ = WriteAsync(socket);
                    await ReadAsync(socket);
                }
                catch (Exception error) when (error is WebSocketException or OperationCanceledException or IOException)
                {
                    // The client sees that it has closed, and resumes.
                }
            }

            private async Task ReadAsync(ClientWebSocket socket)
            {
                var (buffer, message) = (new byte[16 << 10], new MemoryStream());
                while (message.Length <= MaxMessageBytes)
                {
                    var part = await socket.ReceiveAsync(new ArraySegment<byte>(buffer), _end.Token);
                    if (part.MessageType == WebSocketMessageType.Close) return;
                    message.Write(buffer, 0, part.Count);
                    if (!part.EndOfMessage) continue;
                    _incoming.Enqueue(message.ToArray());
                    message.SetLength(0);
                }
            }

            /// <summary>If this fails, so does the reading.</summary>
            private async Task WriteAsync(ClientWebSocket socket)
            {
                await _queued.WaitAsync(_end.Token);
                while (_outgoing.TryDequeue(out byte[] message))
                {
                    await socket.SendAsync(new ArraySegment<byte>(message), WebSocketMessageType.Binary, true,
                        _end.Token);
                    await _queued.WaitAsync(_end.Token);
                }
                await socket.CloseOutputAsync(WebSocketCloseStatus.NormalClosure, "", _end.Token);
            }
        }
    }
}
