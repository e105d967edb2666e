#nullable enable
using System.Diagnostics;

namespace Outrigger
{
    internal static class Clock
    {
        /// <summary>Seconds, by a steady clock.</summary>
        public static double Now => Stopwatch.GetTimestamp() / (double)Stopwatch.Frequency;
    }
}
