#nullable enable
using Outrigger.Proto;

namespace Outrigger
{
    /// <summary>A reliable message that may not have reached the game.</summary>
    public sealed class Undelivered
    {
        internal ulong Earlier;
        private readonly Writer _args;

        internal Undelivered(string kind, string name, Writer args) => (Kind, Name, _args) = (kind, name, args);

        /// <summary><c>remote</c>, <c>net</c> or <c>chat</c>.</summary>
        public string Kind { get; }

        /// <summary>The remote's full name, or the event's name.</summary>
        public string Name { get; }

        /// <summary>Instances among them have become null.</summary>
        public object?[] Args => Decoder.DecodeAll(new Reader(_args.ToArray()), _ => null);

        /// <summary>Whether it is known not to have arrived, so that sending it again cannot repeat it.</summary>
        public bool IsLost { get; internal set; }
    }
}
