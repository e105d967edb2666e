#nullable enable
using System;
using System.Collections.Generic;
using System.Linq;
using System.Numerics;
using Outrigger.Proto;

namespace Outrigger
{
    /// <summary>Reads the short forms in which a place with a <c>position_precision</c> sends moves.</summary>
    internal sealed class Poses
    {
        private const double YawSteps = 65536, TiltSteps = 511;

        /// <summary>Where each part is on the grid, and how it is turned.</summary>
        private readonly Dictionary<ulong, (int X, int Y, int Z)> _places = new();
        private readonly Dictionary<ulong, Quaternion> _rotations = new();
        private readonly double _precision;

        public Poses(double precision) => _precision = precision;

        /// <summary>Hears of a property that has come in a column.</summary>
        public void Note(ulong id, string property, object? value)
        {
            int Steps(float length) => (int)Math.Round(length / _precision);
            if (_precision <= 0) return;
            if (property == "position" && value is Vector3 at) _places[id] = (Steps(at.X), Steps(at.Y), Steps(at.Z));
            if (property == "rotation" && value is Quaternion rotation) _rotations[id] = rotation;
        }

        public void Forget(ulong id)
        {
            _places.Remove(id);
            _rotations.Remove(id);
        }

        public void Read(ArraySegment<byte> run, Action<ulong, string, object> write)
        {
            uint Fixed(int size)
            {
                uint value = 0;
                for (int index = 0; index < size; index++) value |= (uint)run[index] << (8 * index);
                run = run.Slice(size);
                return value;
            }
            int Zigzag()
            {
                ulong value = Reader.TakeVarint(ref run);
                return (int)(value >> 1) ^ -(int)(value & 1);
            }
            for (ulong id = 0; run.Count > 0;)
            {
                ulong head = Reader.TakeVarint(ref run), place = head >> 2 & 3, turn = head & 3;
                id += head >> 4;
                if (place > 0)
                {
                    var from = place < 3 ? _places.GetValueOrDefault(id) : default;
                    (int X, int Y, int Z) by = place == 1 ? ((sbyte)Fixed(1), 0, (sbyte)Fixed(1))
                        : (Zigzag(), Zigzag(), Zigzag());
                    var (x, y, z) = _places[id] = (from.X + by.X, from.Y + by.Y, from.Z + by.Z);
                    write(id, "position",
                        new Vector3((float)(x * _precision), (float)(y * _precision), (float)(z * _precision)));
                }
                if (turn > 0)
                {
                    write(id, "rotation", _rotations[id] = turn switch
                    {
                        1 => Quaternion.CreateFromAxisAngle(Vector3.UnitY, (float)(Fixed(2) / YawSteps * 2 * Math.PI)),
                        2 => Unpack(Fixed(4)),
                        _ => Tilt(_rotations.GetValueOrDefault(id, Quaternion.Identity), () => (sbyte)Fixed(1)),
                    });
                }
            }
        }

        private static Quaternion Unpack(uint bits) =>
            SmallestThree((int)(bits >> 30), new[] { 20, 10, 0 }.Select(shift => (bits >> shift & 1023) - TiltSteps));

        private static Quaternion Tilt(Quaternion last, Func<int> nextStep)
        {
            var parts = new List<float> { last.X, last.Y, last.Z, last.W };
            int largest = parts.IndexOf(parts.Max());
            parts.RemoveAt(largest);
            return SmallestThree(largest, parts.Select(it => Math.Round(it * Math.Sqrt(2) * TiltSteps) + nextStep()));
        }

        private static Quaternion SmallestThree(int largest, IEnumerable<double> steps)
        {
            var parts = steps.Select(it => (float)(it / TiltSteps / Math.Sqrt(2))).ToList();
            parts.Insert(largest, MathF.Sqrt(Math.Max(0, 1 - parts.Sum(it => it * it))));
            return new(parts[0], parts[1], parts[2], parts[3]);
        }
    }
}
