#nullable enable
using System;

namespace Outrigger
{
    /// <summary>Why a player could not join or was sent away, or why a call has failed.</summary>
    public sealed class OutriggerException : Exception
    {
        public OutriggerException(string code, string message, Exception? cause = null) : base(message, cause) =>
            Code = code;

        /// <summary>
        /// A failed join's gRPC code, a goodbye's reason such as <c>KICKED</c>, or <c>CALL_FAILED</c>.
        /// </summary>
        public string Code { get; }
    }
}
