#nullable enable
using System;
using System.Collections.Generic;
using System.Linq;
using System.Security.Cryptography;
using System.Threading;
using System.Threading.Tasks;

namespace Outrigger
{
    public sealed class ClientOptions
    {
        /// <summary>Takes the URLs of gateways' ports for players.</summary>
        public ClientOptions(params string[] gateways) =>
            Gateways = gateways.Length > 0 ? gateways : throw new ArgumentException("give at least one gateway");

        public IReadOnlyList<string> Gateways { get; }

        /// <summary>A JWT from your login service.</summary>
        public string? Token { get; set; }

        /// <summary>In place of <see cref="Token"/>, it is asked at each join, so that it can renew one.</summary>
        public Func<CancellationToken, Task<string>>? GetToken { get; set; }

        /// <summary>In place of a token, where guests are allowed.</summary>
        public string? Name { get; set; }

        /// <summary>A secret of at least 16 characters, which fixes a guest's id.</summary>
        public string GuestKey { get; set; } =
            string.Concat(new int[4].Select(_ => $"{RandomNumberGenerator.GetInt32(int.MaxValue):x8}"));

        /// <summary><c>main</c> if it is left out.</summary>
        public string? Place { get; set; }

        /// <summary>This server and no other, for the first join.</summary>
        public string? ServerId { get; set; }

        /// <summary>Only a server whose <c>info</c> has these values.</summary>
        public Dictionary<string, object?>? Filter { get; set; }

        /// <summary>
        /// What server scripts get as <c>player.joinData</c>: text, a number, or lists and dictionaries of those.
        /// </summary>
        public object? Data { get; set; }

        public INetwork Network { get; set; } = new SystemNetwork();
    }
}
