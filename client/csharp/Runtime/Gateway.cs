#nullable enable
using System;
using System.Collections.Generic;
using System.Linq;
using System.Threading;
using System.Threading.Tasks;

namespace Outrigger
{
    public sealed class ServerListing
    {
        private readonly Dictionary<string, object?> _fields;

        internal ServerListing(Dictionary<string, object?> fields) => _fields = fields;

        public string ServerId => (string)_fields["serverId"]!;
        public string Place => (string)_fields["place"]!;
        public int Players => (int)(double)_fields["players"]!;
        public int MaxPlayers => (int)(double)_fields["maxPlayers"]!;

        /// <summary>What the game gave <c>game.fleet:setInfo</c>.</summary>
        public IReadOnlyDictionary<string, object?> Info => _fields["info"] as Dictionary<string, object?> ?? new();
    }

    /// <summary>A gateway's JSON calls.</summary>
    public static class Gateway
    {
        internal const double RequestTime = 10;

        /// <summary>The public servers that take players.</summary>
        public static async Task<IReadOnlyList<ServerListing>> ListServersAsync(
            string gateway, string place = "", INetwork? network = null, CancellationToken cancellation = default)
        {
            var url = new Uri(UrlOf(gateway), $"/v1/servers?place={Uri.EscapeDataString(place)}");
            using var patience = CancellationTokenSource.CreateLinkedTokenSource(cancellation);
            patience.CancelAfter(TimeSpan.FromSeconds(RequestTime));
            Task<(int, string)> request = (network ?? new SystemNetwork()).RequestAsync(url, null, patience.Token);
            await Task.WhenAny(request);
            cancellation.ThrowIfCancellationRequested();
            return ((object?[])Read(url, request)["servers"]!)
                .Select(it => new ServerListing((Dictionary<string, object?>)it!)).ToList();
        }

        internal static Uri UrlOf(string address) => new(address.Contains("://") ? address : $"http://{address}");

        /// <summary>
        /// Gives the answer to a request that has ended or has been given up, or throws why there is none.
        /// </summary>
        internal static Dictionary<string, object?> Read(Uri url, Task<(int Status, string Body)> request)
        {
            var (status, text) = request.IsCompletedSuccessfully ? request.Result : (503, "");
            var body = Json.ReadObject(text);
            if (status == 200 && body != null) return body;
            if (body?.GetValueOrDefault("code") is string code)
            {
                throw new OutriggerException(code, $"{body.GetValueOrDefault("message")}");
            }
            // A proxy in front of the gateways answers in its own way while they are away.
            throw status is >= 500 or 408 or 429
                ? new OutriggerException("UNAVAILABLE", $"cannot reach {url.Authority}",
                    request.Exception?.InnerException)
                : new OutriggerException("UNIMPLEMENTED", $"{url.Authority} is not a gateway's port for players");
        }
    }
}
