#nullable enable
using System;
using System.Collections;
using System.Collections.Generic;
using System.Linq;
using System.Threading;
using System.Threading.Tasks;

namespace Outrigger
{
    /// <summary>
    /// Finds a seat through whichever gateway answers, and paces the attempts. Its sequences yield while they
    /// wait.
    /// </summary>
    internal sealed class Joiner
    {
        private const double FirstDelay = 0.1, LongestDelay = 1, Patience = 15;

        /// <summary>A player who has lost a server takes any other, and waits out whatever may pass.</summary>
        public bool HasPlayed;
        private readonly ClientOptions _options;
        private readonly Dictionary<string, object?> _request;
        private readonly Queue<Uri> _gateways;
        private readonly Random _random = new();
        private double _delay = FirstDelay;

        public Joiner(ClientOptions options)
        {
            (_options, _gateways) = (options, new(options.Gateways.Select(Gateway.UrlOf)));
            _request = new()
            {
                ["place"] = options.Place,
                ["serverId"] = options.ServerId,
                ["filter"] =
                options.Filter,
                ["data"] = options.Data
            };
            if (options.Name != null) (_request["guestName"], _request["guestKey"]) = (options.Name, options.GuestKey);
        }

        public Uri Current => _gateways.Peek();

        public IEnumerable Join(Action<Visit> take, CancellationToken leaving)
        {
            for (double deadline = Clock.Now + Patience; ;)
            {
                Task<string>? token = AskForToken(leaving);
                while (token?.IsCompleted == false) yield return null;
                if (HasPlayed && token?.IsCompletedSuccessfully == false)
                {
                    foreach (var wait in BackOff()) yield return wait;
                    continue;
                }
                _request["token"] = token?.GetAwaiter().GetResult() ?? _options.Token;
                using var abandon = CancellationTokenSource.CreateLinkedTokenSource(leaving);
                var url = new Uri(Current, "/v1/join");
                var given = _request.Where(it => it.Value != null).ToDictionary(it => it.Key, it => it.Value);
                var request = _options.Network.RequestAsync(url, Json.Write(given), abandon.Token);
                for (double until = Clock.Now + Gateway.RequestTime; !request.IsCompleted && Clock.Now < until;)
                {
                    yield return null;
                }
                abandon.Cancel();
                try
                {
                    var seat = Gateway.Read(url, request);
                    _request.Remove("serverId");
                    take(new($"{seat.GetValueOrDefault("ticket")}", $"{seat.GetValueOrDefault("url")}"));
                    yield break;
                }
                catch (OutriggerException error) when (GoesOnAfter(error.Code, deadline))
                {
                }
                foreach (var wait in BackOff()) yield return wait;
            }
        }

        /// <summary>
        /// Waits longer each time, unevenly so that clients do not return in step, and moves to the next gateway.
        /// </summary>
        public IEnumerable BackOff()
        {
            _gateways.Enqueue(_gateways.Dequeue());
            for (double until = Clock.Now + _delay * (1 + _random.NextDouble()) / 2; Clock.Now < until;)
            {
                yield return null;
            }
            _delay = Math.Min(LongestDelay, 2 * _delay);
        }

        public void ResetDelay() => _delay = FirstDelay;

        private Task<string>? AskForToken(CancellationToken leaving)
        {
            try
            {
                return _options.GetToken?.Invoke(leaving);
            }
            catch (Exception error)
            {
                return Task.FromException<string>(error);
            }
        }

        /// <summary>Going on may take a less particular request.</summary>
        private bool GoesOnAfter(string code, double deadline)
        {
            if (!HasPlayed) return code == "UNAVAILABLE" && Clock.Now <= deadline;
            if (code is not ("NOT_FOUND" or "PERMISSION_DENIED"))
            {
                return code is not ("UNAUTHENTICATED" or "INVALID_ARGUMENT" or "FAILED_PRECONDITION");
            }
            bool wasParticular = (_request["place"] ?? _request["filter"]) != null;
            _request["place"] = _request["filter"] = null;
            return wasParticular;
        }
    }
}
