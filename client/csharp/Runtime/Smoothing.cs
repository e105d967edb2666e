#nullable enable
using System;
using System.Collections.Generic;
using System.Numerics;

namespace Outrigger
{
    /// <summary>
    /// Guesses the server's time, and draws parts a little behind it, between two of their poses. Times are in
    /// seconds.
    /// </summary>
    internal sealed class Smoothing
    {
        /// <summary>
        /// How fast the guess falls back while no update confirms it, in case the clocks drift or the route
        /// changes.
        /// </summary>
        private const double Drift = 0.005;

        /// <summary>
        /// Half of how late an update has been is forgotten in this time. Drawing allows for a little more than
        /// what is left.
        /// </summary>
        private const double HalfLife = 10, MaxLateness = 0.5, Headroom = 1.25, Spare = 0.01;

        /// <summary>
        /// How much faster or slower than real time the drawn time may run, and how far it may be out before it
        /// jumps.
        /// </summary>
        private const double Stretch = 0.1, MaxError = 1;

        /// <summary>A part that has not moved for this many ticks has been at rest.</summary>
        private const double RestingTicks = 1.5, KeptSeconds = 2;

        /// <summary>Only for the parts that have been asked about. Each is oldest first.</summary>
        private readonly Dictionary<Instance, List<(double Time, CFrame Pose, double Jumps)>> _tracks = new();
        private readonly double _period;

        /// <summary>The server's time at its last update, and ours when that came.</summary>
        private double _time, _heardAt = Clock.Now;

        /// <summary>The server's time less ours, going by the quickest update.</summary>
        private double _offset = double.NegativeInfinity;
        private double _lateness, _drawnAt, _drawnOffset = double.PositiveInfinity;

        public Smoothing(int tickRate) => _period = 1.0 / Math.Max(tickRate, 1);

        public double ServerTime => Clock.Now + _offset;

        /// <summary>Call it before the update is applied.</summary>
        public void Hear(ulong timeMs)
        {
            if (timeMs == 0) return;
            double passed = Clock.Now - _heardAt;
            (_time, _heardAt) = (timeMs / 1000.0, _heardAt + passed);
            _offset = Math.Max(_time - _heardAt, _offset - Drift * passed);
            _lateness = Math.Max(_lateness * Math.Pow(0.5, passed / HalfLife),
                Math.Min(_offset - (_time - _heardAt), MaxLateness));
        }

        public CFrame Interpolated(Instance part)
        {
            if (part.Destroyed) return Sample(part).Pose;
            var (track, time) = (_tracks.GetValueOrDefault(part) ?? Follow(part), DrawnTime());
            int next = 0;
            while (next < track.Count && track[next].Time <= time) next++;
            var (from, to) = (track[Math.Max(next - 1, 0)], track[Math.Min(next, track.Count - 1)]);
            if (from.Time == to.Time || from.Jumps != to.Jumps) return from.Pose;
            float share = (float)((time - from.Time) / (to.Time - from.Time));
            return new(Vector3.Lerp(from.Pose.Position, to.Pose.Position, share),
                Quaternion.Lerp(from.Pose.Rotation, to.Pose.Rotation, share));
        }

        private (double Time, CFrame Pose, double Jumps) Sample(Instance part) =>
            (_time, new(part.Get<Vector3>("position"), part.Get<Quaternion>("rotation")),
                part.Get<double>("markedJumps"));

        private List<(double Time, CFrame Pose, double Jumps)> Follow(Instance part)
        {
            var track = _tracks[part] = new() { Sample(part) };
            part.Destroying += () => _tracks.Remove(part);
            part.Changed += property =>
            {
                if (property is not ("position" or "rotation" or "markedJumps")) return;
                var last = track[^1];
                if (_time <= last.Time) track.RemoveAt(track.Count - 1);
                if (_time - last.Time > RestingTicks * _period) track.Add((_time - _period, last.Pose, last.Jumps));
                track.Add(Sample(part));
                while (track.Count > 1 && track[1].Time < _time - KeptSeconds) track.RemoveAt(0);
            };
            return track;
        }

        /// <summary>
        /// It is far enough behind for the next update to have come, however late updates have lately been.
        /// </summary>
        private double DrawnTime()
        {
            double now = Clock.Now, wanted = _offset - _period - Headroom * _lateness - Spare, most =
                Stretch * (now - _drawnAt);
            _drawnOffset = Math.Abs(wanted - _drawnOffset) < MaxError
                ? Math.Clamp(wanted, _drawnOffset - most, _drawnOffset + most) : wanted;
            _drawnAt = now;
            return now + _drawnOffset;
        }
    }
}
